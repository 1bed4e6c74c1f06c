//! Assembles a model's events into its response, and into the provisional events that show it.

use std::collections::VecDeque;

use runstream_protocol::{
    CallId, ErrorInfo, EventKind, Finish, Message, Part, PartKind, ProviderData, Role, ToolCall,
    Usage, estimate_tokens,
};
use serde_json::{Map, Value};

use super::{Stop, output::unwrap_json, stop_sequences::StopSequences};
use crate::{
    Model, ModelError, ModelErrorKind, ModelEvent,
    guardrail::{Checks, Screen},
    ids::new_call_id,
    nesting::{MAX_NESTING, nests_too_deep},
};

const MAX_RESPONSE_BYTES: usize = 128 << 20;
const MAX_BLOCKS: usize = 4096;
const MAX_CALLS: usize = 256;

/// Why a response is not whole.
pub(super) enum Break {
    Failed(ModelError),
    Stopped(Stop),
}

impl From<ModelError> for Break {
    fn from(error: ModelError) -> Self {
        Self::Failed(error)
    }
}

impl From<Stop> for Break {
    fn from(stop: Stop) -> Self {
        Self::Stopped(stop)
    }
}

fn blocked(reason: String) -> Break {
    Stop::blocked("answer", &reason).into()
}

fn too_large(limit: String) -> Break {
    let message = format!("The model's response has more than {limit}. Set an output limit.");
    ModelError::new(ModelErrorKind::ResponseTooLarge, message).into()
}

pub(super) struct Draft {
    blocks: Vec<Block>,
    events: VecDeque<EventKind>,
    checks: Checks,
    /// One screen for all text blocks, since the output joins them.
    screen: Screen,
    stops: Option<Box<StopSequences>>,
    bytes: usize,
    calls: usize,
    reported: Option<Usage>,
    /// How many bytes had been written when the usage was reported.
    reported_at: usize,
    is_unpriced: bool,
    finish: Option<Finish>,
}

struct Block {
    number: usize,
    content: Content,
    text: String,
    ended: bool,
    provider: Option<ProviderData>,
}

enum Content {
    Text,
    Reasoning(Box<Thinking>),
    Call(CallId, String),
    Opaque,
}

/// Reasoning as guardrails let it be shown. The block's own text is kept as it came, since a
/// provider that signed it wants it back unchanged.
struct Thinking {
    screen: Screen,
    shown: String,
    announced: usize,
}

impl Draft {
    pub(super) fn new(checks: &Checks) -> Self {
        Self {
            blocks: Vec::new(),
            events: VecDeque::new(),
            checks: checks.clone(),
            screen: Screen::new(checks),
            stops: None,
            bytes: 0,
            calls: 0,
            reported: None,
            reported_at: 0,
            is_unpriced: false,
            finish: None,
        }
    }

    pub(super) fn stopping_at(self, sequences: &[String]) -> Self {
        let stops = (!sequences.is_empty()).then(|| Box::new(StopSequences::new(sequences)));
        Self { stops, ..self }
    }

    /// Whether a stop sequence has ended the response, so that no more of it is to be read.
    pub(super) fn has_met_stop(&self) -> bool {
        self.stops.as_ref().is_some_and(|stops| stops.is_met)
    }

    /// Whether the model has written anything.
    pub(super) fn has_begun(&self) -> bool {
        self.bytes > 0 || self.calls > 0
    }

    /// Keeps only what the usage is worked out from.
    pub(super) fn forget_content(&mut self) {
        self.blocks.clear();
        self.events.clear();
    }

    pub(super) fn next_event(&mut self) -> Option<EventKind> {
        self.events.pop_front()
    }

    pub(super) fn push(&mut self, event: ModelEvent) -> Result<(), Break> {
        match event {
            ModelEvent::Text { block, text } => {
                let index = self.find_or_open(block, |_| Content::Text)?;
                self.extend(index, text)?;
            }
            ModelEvent::Reasoning { block, text } => {
                let index = self.find_or_open(block, |checks| {
                    let screen = Screen::scanners_only(checks);
                    Content::Reasoning(Box::new(Thinking {
                        screen,
                        shown: String::new(),
                        announced: 0,
                    }))
                })?;
                self.extend(index, text)?;
            }
            ModelEvent::ToolCall { block, tool } => {
                self.find_or_open(block, |_| Content::Call(new_call_id(), tool))?;
                self.calls += 1;
                if self.calls > MAX_CALLS {
                    return Err(too_large(format!("{MAX_CALLS} tool calls")));
                }
            }
            ModelEvent::ToolInput { block, text } => {
                let index = self.find_or_open(block, |_| Content::Opaque)?;
                self.extend(index, text)?;
            }
            ModelEvent::ProviderData { data, .. } if nests_too_deep(&data.data) => {
                return Err(too_large(format!("{MAX_NESTING} levels of JSON in a block")));
            }
            ModelEvent::ProviderData { block, data } => {
                let index = self.find_or_open(block, |_| Content::Opaque)?;
                self.blocks[index].provider = Some(data);
            }
            ModelEvent::BlockEnd { block } => {
                if let Some(index) = self.find(block) {
                    self.blocks[index].ended = true;
                    self.end_reasoning(index)?;
                }
            }
            ModelEvent::Usage(usage) => {
                (self.reported, self.reported_at) = (Some(usage), self.bytes)
            }
            ModelEvent::Unpriced => self.is_unpriced = true,
            ModelEvent::Finish(finish) => self.finish = Some(finish),
        }
        Ok(())
    }

    fn find(&self, number: usize) -> Option<usize> {
        self.blocks.iter().rposition(|block| block.number == number)
    }

    fn find_or_open(
        &mut self,
        number: usize,
        content: impl FnOnce(&Checks) -> Content,
    ) -> Result<usize, Break> {
        if let Some(index) = self.find(number) {
            return Ok(index);
        }
        if self.blocks.len() == MAX_BLOCKS {
            return Err(too_large(format!("{MAX_BLOCKS} blocks")));
        }
        if let Some(last) = self.blocks.len().checked_sub(1) {
            self.end_reasoning(last)?;
        }
        let content = content(&self.checks);
        self.blocks.push(Block {
            number,
            content,
            text: String::new(),
            ended: false,
            provider: None,
        });
        Ok(self.blocks.len() - 1)
    }

    fn extend(&mut self, index: usize, text: String) -> Result<(), Break> {
        self.bytes += text.len();
        if self.bytes > MAX_RESPONSE_BYTES {
            return Err(too_large(format!("{} MiB", MAX_RESPONSE_BYTES >> 20)));
        }
        let block = &mut self.blocks[index];
        match &mut block.content {
            Content::Text => {
                let text = match &mut self.stops {
                    Some(stops) => stops.push(&text),
                    None => text,
                };
                let text = self.screen.push(text).map_err(blocked)?;
                self.show_text(index, text);
            }
            Content::Reasoning(thinking) => {
                block.text.push_str(&text);
                let text = thinking.screen.push(text).map_err(blocked)?;
                thinking.show(text, &mut self.events);
            }
            Content::Call(call_id, tool) if !text.is_empty() => {
                block.text.push_str(&text);
                self.events.push_back(EventKind::new_tool_input_delta(
                    call_id.clone(),
                    &*tool,
                    text,
                ));
            }
            Content::Call(..) | Content::Opaque => {}
        }
        Ok(())
    }

    fn show_text(&mut self, index: usize, text: String) {
        if !text.is_empty() {
            self.blocks[index].text.push_str(&text);
            self.events.push_back(EventKind::new_text_delta(text));
        }
    }

    fn end_reasoning(&mut self, index: usize) -> Result<(), Break> {
        let Content::Reasoning(thinking) = &mut self.blocks[index].content else { return Ok(()) };
        let rest = thinking.screen.flush().map_err(blocked)?;
        thinking.show(rest, &mut self.events);
        let fresh = &thinking.shown[thinking.announced..];
        if !fresh.is_empty() {
            self.events.push_back(EventKind::new_reasoning_completed(fresh));
            thinking.announced = thinking.shown.len();
        }
        Ok(())
    }

    /// Releases what was held back, now that the model's stream has ended.
    pub(super) async fn complete(&mut self) -> Result<(), Break> {
        if self.finish.is_none() && !self.has_met_stop() {
            let message = "The model's response stopped before its end.";
            return Err(ModelError::new(ModelErrorKind::Truncated, message).into());
        }
        (0..self.blocks.len()).try_for_each(|index| self.end_reasoning(index))?;
        let mut rest = String::new();
        if let Some(stops) = &mut self.stops {
            rest = self.screen.push(stops.finish()).map_err(blocked)?;
        }
        rest += &self.screen.finish().await.map_err(blocked)?;
        if let Some(last) = self.blocks.iter().rposition(|b| matches!(b.content, Content::Text)) {
            self.show_text(last, rest);
        }
        Ok(())
    }

    /// Fails a whole response that ended by itself with neither text nor a call.
    pub(super) fn check_is_answer(&self) -> Result<(), Break> {
        let is_text = |block: &&Block| matches!(block.content, Content::Text);
        let has_text = self.blocks.iter().filter(is_text).any(|it| !it.text.trim().is_empty());
        let (kind, message) = match self.finish {
            _ if has_text => return Ok(()),
            Some(Finish::Refusal) => (ModelErrorKind::ContentFilter, "The model declined."),
            Some(Finish::Stop | Finish::ToolCalls) if self.calls == 0 => {
                (ModelErrorKind::EmptyResponse, "The model's response had no text and no call.")
            }
            _ => return Ok(()),
        };
        Err(ModelError::new(kind, message).into())
    }

    pub(super) fn finish(&self) -> Option<Finish> {
        self.finish
    }

    /// What the provider reported, with estimates for what it did not. Only a request that was
    /// turned down before any output counts as nothing, and that is marked as an estimate too.
    pub(super) fn usage(
        &self,
        model: &dyn Model,
        prompt: u64,
        outcome: &Result<(), Break>,
    ) -> Usage {
        let mut usage = self.reported.unwrap_or_default();
        let accepted = match outcome {
            Err(Break::Failed(error)) => {
                self.finish.is_some()
                    || matches!(error.kind, ModelErrorKind::Timeout | ModelErrorKind::Truncated)
            }
            _ => true,
        };
        // A report that follows all the content stands, unless it has only one of its figures.
        let stands = self.bytes > 0
            && self.reported_at == self.bytes
            && (usage.input_tokens == 0) == (usage.output_tokens == 0);
        if !stands && usage.input_tokens == 0 {
            usage.input_tokens = if accepted || !self.blocks.is_empty() { prompt } else { 0 };
            usage.estimated = true;
        }
        // Figures sent before the end of a response may not cover all of it.
        let written = estimate_tokens(self.bytes);
        let may_be_short = self.finish.is_none() || usage.output_tokens == 0;
        if !stands && may_be_short && usage.output_tokens < written {
            (usage.output_tokens, usage.estimated, usage.cost_usd) = (written, true, None);
        }
        usage.cost_usd =
            usage.cost_usd.or_else(|| model.cost_usd(&usage)).filter(|_| !self.is_unpriced);
        usage
    }

    /// The `assistant_message` of a whole response.
    pub(super) fn into_response(self, usage: Usage, wants_json: bool) -> EventKind {
        let label = self.finish.unwrap_or(Finish::Stop);
        let (mut parts, mut cut_off) = (Vec::new(), Vec::new());
        for Block { content, text, ended, provider, .. } in self.blocks {
            let mut part = match content {
                Content::Text if text.is_empty() && provider.is_none() => continue,
                Content::Text => Part::text(text),
                Content::Reasoning(_) if provider.is_some() => Part::reasoning(text),
                Content::Reasoning(thinking) if thinking.shown.is_empty() => continue,
                Content::Reasoning(thinking) => Part::reasoning(thinking.shown),
                Content::Opaque if provider.is_none() => continue,
                Content::Opaque => PartKind::Opaque.into(),
                Content::Call(..) if label == Finish::Refusal => continue,
                Content::Call(call_id, tool) => {
                    let unbegun = text.trim().is_empty() && !ended;
                    let call = parse_call(call_id, tool, text);
                    if label == Finish::Length && (unbegun || call.unparsed_arguments.is_some()) {
                        cut_off.push(call.tool);
                        continue;
                    }
                    call.into()
                }
            };
            part.provider = provider;
            parts.push(part);
        }
        let mut message = Message::new(Role::Assistant, parts);
        let finish = match label {
            Finish::Length | Finish::Refusal => label,
            _ if message.tool_calls().next().is_some() => Finish::ToolCalls,
            Finish::Continue => label,
            _ => Finish::Stop,
        };
        if wants_json && finish == Finish::Stop {
            unwrap_json(&mut message);
        }
        EventKind::new_assistant_message(message, finish, usage, false, cut_off, None)
    }

    /// The `assistant_message` of a request that was declined.
    pub(super) fn into_refusal(self, usage: Usage, error: Option<ErrorInfo>) -> EventKind {
        let said = self.into_partial();
        EventKind::new_assistant_message(said, Finish::Refusal, usage, false, Vec::new(), error)
    }

    /// What was shown of a broken-off response. It has no calls, and no provider data, which a
    /// provider takes back only as part of a whole response.
    pub(super) fn into_partial(self) -> Message {
        let parts = self.blocks.into_iter().filter_map(|block| match block.content {
            Content::Text if !block.text.is_empty() => Some(Part::text(block.text)),
            Content::Reasoning(thinking) if !thinking.shown.is_empty() => {
                Some(Part::reasoning(thinking.shown))
            }
            _ => None,
        });
        Message::new(Role::Assistant, parts.collect())
    }
}

impl Thinking {
    fn show(&mut self, text: String, events: &mut VecDeque<EventKind>) {
        if !text.is_empty() {
            self.shown.push_str(&text);
            events.push_back(EventKind::new_reasoning_delta(text));
        }
    }
}

/// Broken JSON is kept as it was written, never repaired.
fn parse_call(call_id: CallId, tool: String, written: String) -> ToolCall {
    let mut call = ToolCall::new(call_id, tool, Value::Object(Map::new()));
    match serde_json::from_str(&written) {
        Ok(arguments @ Value::Object(_)) if !nests_too_deep(&arguments) => {
            call.arguments = arguments
        }
        Ok(Value::Null) => {}
        _ if written.trim().is_empty() => {}
        _ => call.unparsed_arguments = Some(written),
    }
    call
}
