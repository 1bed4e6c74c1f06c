//! What an attempt leaves in the log: its usage, and its whole or partial message.

use runstream_protocol::{
    CallId, ErrorInfo, EventKind, Finish, Message, Part, PartKind, Role, ToolCall, Usage,
    estimate_tokens,
};
use serde::de::IgnoredAny;
use serde_json::{Map, Value};

use super::{AttemptError, Block, Content, ResponseBuilder};
use crate::{Model, ModelErrorKind, nesting::nests_too_deep};

impl ResponseBuilder {
    /// What the provider reported, with estimates for what it did not. Only a request that was
    /// turned down before any output counts as nothing, and that is marked as an estimate too.
    pub(crate) fn usage(
        &self,
        model: &dyn Model,
        prompt: u64,
        outcome: &Result<(), AttemptError>,
    ) -> Usage {
        let mut usage = self.reported.unwrap_or_default();
        let accepted = match outcome {
            Err(AttemptError::Failed(error)) => {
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
    pub(crate) fn into_response(mut self, usage: Usage, wants_json: bool) -> EventKind {
        self.attach_sources();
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
                Content::Whole(part) => *part,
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
            part.provider = provider.or(part.provider);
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
    pub(crate) fn into_refusal(self, usage: Usage, error: Option<ErrorInfo>) -> EventKind {
        let said = self.into_partial();
        EventKind::new_assistant_message(said, Finish::Refusal, usage, false, Vec::new(), error)
    }

    /// As [`Self::into_partial`], with the provider data, for an agent that wants all of it back.
    pub(crate) fn into_partial_as_sent(mut self) -> Message {
        self.attach_sources();
        let parts = self.blocks.into_iter().filter_map(|block| {
            let mut part = match block.content {
                Content::Text => Part::text(block.text),
                Content::Reasoning(thinking) => Part::reasoning(thinking.shown),
                Content::Opaque => PartKind::Opaque.into(),
                Content::Whole(part) => *part,
                Content::Call(..) => return None,
            };
            part.provider = block.provider.or(part.provider);
            Some(part)
        });
        Message::new(Role::Assistant, parts.collect())
    }

    /// What was shown of a broken-off response. It has no calls to run, and no provider data, which
    /// a provider takes back only as part of a whole response.
    pub(crate) fn into_partial(mut self) -> Message {
        self.attach_sources();
        let parts = self.blocks.into_iter().filter_map(|block| match block.content {
            Content::Text if !block.text.is_empty() => Some(Part::text(block.text)),
            Content::Reasoning(thinking) if !thinking.shown.is_empty() => {
                Some(Part::reasoning(thinking.shown))
            }
            Content::Whole(part) => Some(part.kind.into()),
            _ => None,
        });
        Message::new(Role::Assistant, parts.collect())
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

/// Leaves only the JSON of an answer that has it in one Markdown code fence.
fn unwrap_json(message: &mut Message) {
    let is_json = |text: &&str| serde_json::from_str::<IgnoredAny>(text).is_ok();
    let answer = message.text();
    let fenced = answer.split_once("```").and_then(|(_, rest)| rest.rsplit_once("```"));
    let json = fenced.map(|(code, _)| {
        code.trim_matches('`').trim_start_matches(|c: char| c.is_ascii_alphabetic()).trim()
    });
    let Some(json) = json.filter(is_json).filter(|_| !is_json(&&*answer)) else { return };
    let mut json = json.to_owned();
    for part in &mut message.parts {
        if let PartKind::Text { text, sources, .. } = &mut part.kind {
            *text = std::mem::take(&mut json);
            sources.iter_mut().for_each(|source| (source.start, source.end) = (None, None));
        }
    }
}
