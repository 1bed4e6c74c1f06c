//! Assembles a model's events into its response, and into the provisional events that show it.

mod attach;
mod message;
mod rewrite;
mod sources;
mod stop_sequences;

use std::collections::VecDeque;

use runstream_protocol::{CallId, EventKind, Finish, Part, PartKind, ProviderData, Usage};

use sources::Sourcing;
use stop_sequences::StopSequences;

use crate::{
    ModelError, ModelErrorKind, ModelEvent,
    engine::Stop,
    guardrail::{Checks, Screen},
    ids::new_call_id,
    nesting::{MAX_NESTING, nests_too_deep},
};

const MAX_RESPONSE_BYTES: usize = 128 << 20;
const MAX_BLOCKS: usize = 4096;
const MAX_CALLS: usize = 256;

/// Why a response is not whole.
pub(crate) enum AttemptError {
    Failed(ModelError),
    Stopped(Stop),
}

impl From<ModelError> for AttemptError {
    fn from(error: ModelError) -> Self {
        Self::Failed(error)
    }
}

impl From<Stop> for AttemptError {
    fn from(stop: Stop) -> Self {
        Self::Stopped(stop)
    }
}

fn blocked(reason: String) -> AttemptError {
    Stop::blocked("answer", &reason).into()
}

fn too_large(limit: String) -> AttemptError {
    let message = format!("The model's response has more than {limit}. Set an output limit.");
    ModelError::new(ModelErrorKind::ResponseTooLarge, message).into()
}

pub(crate) struct ResponseBuilder {
    blocks: Vec<Block>,
    events: VecDeque<EventKind>,
    checks: Checks,
    /// One screen for all text blocks, since the output joins them.
    screen: Screen,
    stops: Option<Box<StopSequences>>,
    sourcing: Option<Box<Sourcing>>,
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

impl Block {
    fn whole(part: Part) -> Self {
        let (content, text) = (Content::Whole(Box::new(part)), String::new());
        Self { number: usize::MAX, content, text, ended: true, provider: None }
    }
}

enum Content {
    Text,
    Reasoning(Box<Thinking>),
    Call(CallId, String),
    Opaque,
    /// A part that came whole.
    Whole(Box<Part>),
}

/// Reasoning as guardrails let it be shown. The block's own text is kept as it came, since a
/// provider that signed it wants it back unchanged.
struct Thinking {
    screen: Screen,
    shown: String,
    announced: usize,
}

impl ResponseBuilder {
    pub(crate) fn new(checks: &Checks) -> Self {
        Self {
            blocks: Vec::new(),
            events: VecDeque::new(),
            checks: checks.clone(),
            screen: Screen::new(checks),
            stops: None,
            sourcing: Sourcing::for_checks(checks),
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
    pub(crate) fn has_begun(&self) -> bool {
        self.bytes > 0 || self.calls > 0 || self.whole_parts().next().is_some()
    }

    /// Keeps only what the usage is worked out from.
    pub(crate) fn forget_content(&mut self) {
        self.blocks.clear();
        self.events.clear();
    }

    pub(crate) fn next_event(&mut self) -> Option<EventKind> {
        self.events.pop_front()
    }

    pub(crate) fn push(&mut self, event: ModelEvent) -> Result<(), AttemptError> {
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
            ModelEvent::ToolCall { block, tool } => self.open_call(block, new_call_id(), tool)?,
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
            ModelEvent::Part(part) => self.take_part(part)?,
            ModelEvent::Source { source, span } => self.cite(*source, span),
            ModelEvent::Usage(usage) => {
                (self.reported, self.reported_at) = (Some(usage), self.bytes)
            }
            ModelEvent::Unpriced => self.is_unpriced = true,
            ModelEvent::Finish(finish) => self.finish = Some(finish),
        }
        Ok(())
    }

    pub(crate) fn open_call(
        &mut self,
        block: usize,
        call_id: CallId,
        tool: String,
    ) -> Result<(), AttemptError> {
        self.find_or_open(block, |_| Content::Call(call_id, tool))?;
        self.calls += 1;
        match self.calls > MAX_CALLS {
            true => Err(too_large(format!("{MAX_CALLS} tool calls"))),
            false => Ok(()),
        }
    }

    /// Puts this JSON in place of the pieces that a call has had.
    pub(crate) fn replace_arguments(&mut self, block: usize, json: String) {
        if let Some(index) = self.find(block) {
            self.blocks[index].text = json;
        }
    }

    /// Leaves a block out of the message.
    pub(crate) fn remove(&mut self, block: usize) {
        self.blocks.retain(|it| it.number != block);
    }

    /// Adds a part that came whole. It does not end the reasoning before it, which may go on.
    pub(crate) fn add_part(&mut self, part: Part) -> Result<(), AttemptError> {
        if self.blocks.len() >= MAX_BLOCKS {
            return Err(too_large(format!("{MAX_BLOCKS} blocks")));
        }
        self.blocks.push(Block::whole(part));
        Ok(())
    }

    /// Whether it has half as many blocks as it can take.
    pub(crate) fn is_crowded(&self) -> bool {
        self.blocks.len() >= MAX_BLOCKS / 2
    }

    fn find(&self, number: usize) -> Option<usize> {
        self.blocks.iter().rposition(|block| block.number == number)
    }

    fn find_or_open(
        &mut self,
        number: usize,
        content: impl FnOnce(&Checks) -> Content,
    ) -> Result<usize, AttemptError> {
        if let Some(index) = self.find(number) {
            return Ok(index);
        }
        if self.blocks.len() == MAX_BLOCKS {
            return Err(too_large(format!("{MAX_BLOCKS} blocks")));
        }
        if let Some(last) = self.blocks.len().checked_sub(1) {
            self.end_reasoning(last)?;
        } else {
            // Most responses need no more, and every live run holds these.
            self.blocks.reserve_exact(1);
            self.events.reserve_exact(1);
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

    fn extend(&mut self, index: usize, text: String) -> Result<(), AttemptError> {
        self.bytes += text.len();
        if self.bytes > MAX_RESPONSE_BYTES {
            return Err(too_large(format!("{} MiB", MAX_RESPONSE_BYTES >> 20)));
        }
        let block = &mut self.blocks[index];
        match &mut block.content {
            Content::Text => {
                if let Some(original) = self.sourcing.as_mut().and_then(|it| it.original.as_mut()) {
                    original.note_written(&text);
                }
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
            Content::Call(..) | Content::Opaque | Content::Whole(_) => {}
        }
        Ok(())
    }

    fn show_text(&mut self, index: usize, text: String) {
        if !text.is_empty() {
            if let Some(original) = self.sourcing.as_mut().and_then(|it| it.original.as_mut()) {
                original.note_shown(&text);
            }
            self.blocks[index].text.push_str(&text);
            self.events.push_back(EventKind::new_text_delta(text));
        }
    }

    fn end_reasoning(&mut self, index: usize) -> Result<(), AttemptError> {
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
    pub(crate) async fn complete(&mut self) -> Result<(), AttemptError> {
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
        if self.has_waiting_sources() {
            Box::pin(self.release_sources()).await;
        }
        Ok(())
    }

    /// Fails a whole response that ended by itself with no text, file or call.
    pub(crate) fn check_is_answer(&self) -> Result<(), AttemptError> {
        let is_text = |block: &&Block| matches!(block.content, Content::Text);
        let has_text = self.blocks.iter().filter(is_text).any(|it| !it.text.trim().is_empty());
        let has_file = self.whole_parts().any(|part| matches!(part.kind, PartKind::File(_)));
        let (kind, message) = match self.finish {
            _ if has_text || has_file => return Ok(()),
            Some(Finish::Refusal) => (ModelErrorKind::ContentFilter, "The model declined."),
            Some(Finish::Stop | Finish::ToolCalls) if self.calls == 0 => {
                (ModelErrorKind::EmptyResponse, "The model's response had no text and no call.")
            }
            _ => return Ok(()),
        };
        Err(ModelError::new(kind, message).into())
    }

    pub(crate) fn finish(&self) -> Option<Finish> {
        self.finish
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
