//! Text and reasoning, whether they are streamed or come only in a snapshot.

use std::collections::HashSet;

use runstream_agent::UpstreamEvent;
use serde_json::Value;

use super::{Frames, Out};
use crate::{
    ag_ui::{
        frame::{Span, echo, kept, remove, required, text},
        transcript::{calls_of, is_own},
    },
    decode::Fault,
};

/// The message that our deltas of one kind go to.
pub(super) struct Writing {
    id: String,
    block: usize,
}

/// The format has no frame for a model's step. One ends at a result, or at a second text.
#[derive(Default)]
pub(super) struct Step {
    has_text: bool,
    pub(super) has_result: bool,
}

impl Step {
    pub(super) fn make_room(&mut self, span: Span, out: &mut Out) {
        if self.has_result || self.has_text && span != Span::CALL {
            *self = Self::default();
            out.push(UpstreamEvent::Step);
        }
    }
}

impl Frames {
    pub(super) fn take_text(
        &mut self,
        span: Span,
        kind: &str,
        mut frame: Value,
        out: &mut Out,
    ) -> Result<(), Fault> {
        let key = (span, required(&frame, span.id)?.to_owned());
        let id = key.1.clone();
        if kind == span.start {
            self.open(key, is_own(&frame))?;
            self.known.forget(&id);
            if !is_own(&frame) {
                self.log(kept(frame), out);
                return Ok(());
            }
            self.step.make_room(span, out);
            self.write_to(span, Some(id), out);
            self.log(echo(frame), out);
            return Ok(());
        }
        let is_ours = self.is_ours(&key)?;
        let is_writing = self.writing.get(&span).is_some_and(|writing| writing.id == id);
        if kind == span.end {
            self.open.remove(&key);
            if is_writing {
                self.write_to(span, None, out);
            }
            self.log(if is_ours { echo(frame) } else { kept(frame) }, out);
            return Ok(());
        }
        let delta = required(&frame, "delta")?.to_owned();
        if !is_ours {
            if !delta.is_empty() {
                self.log(kept(frame), out);
            }
            return Ok(());
        }
        remove(&mut frame, "timestamp");
        let says_more = frame.as_object().is_some_and(|fields| fields.len() > 3);
        if !is_writing || says_more {
            self.write_to(span, Some(id.clone()), out);
            self.known.forget(&id);
            frame["delta"] = "".into();
            out.push(UpstreamEvent::Data(echo(frame)));
        }
        if let Some(block) =
            self.writing.get(&span).map(|it| it.block).filter(|_| !delta.is_empty())
        {
            self.log_extras(out);
            if span == Span::TEXT {
                self.spoken.insert(id);
                self.note_text();
            }
            out.push(match span {
                Span::TEXT => UpstreamEvent::Text { block, text: delta },
                _ => UpstreamEvent::Reasoning { block, text: delta },
            });
        }
        Ok(())
    }

    fn note_text(&mut self) {
        self.step.has_text = true;
        self.calls.note_text();
    }

    /// A block holds the text of one message, so a change of message ends it.
    fn write_to(&mut self, span: Span, id: Option<String>, out: &mut Out) {
        if self.writing.get(&span).map(|writing| &writing.id) == id.as_ref() {
            return;
        }
        out.extend(
            self.writing.remove(&span).map(|it| UpstreamEvent::BlockEnd { block: it.block }),
        );
        if let Some(id) = id {
            let block = self.new_block();
            self.writing.insert(span, Writing { id, block });
        }
    }

    pub(super) fn take_snapshot(&mut self, mut frame: Value, out: &mut Out) -> Result<(), Fault> {
        let Some(Value::Array(messages)) = remove(&mut frame, "messages") else {
            return Err(Fault::Malformed("`messages` is not a list".into()));
        };
        messages.iter().try_for_each(|message| required(message, "id").map(drop))?;
        let turn = messages.iter().rposition(|it| it["role"] == "user").map_or(0, |at| at + 1);
        let is_new = |it: &&Value| !self.known.has(text(it, "id")) && it["subagentRunId"].is_null();
        let new: Vec<_> = messages[turn..].iter().filter(is_new).cloned().collect();
        // If the snapshot has given streamed text another id, we cannot tell which text is new.
        let ids: HashSet<_> = messages.iter().map(|message| text(message, "id")).collect();
        let keeps_ids = self.spoken.iter().all(|id| ids.contains(id.as_str()));
        self.write_to(Span::TEXT, None, out);
        self.write_to(Span::REASONING, None, out);
        frame["messages"] = self.known.shorten(&messages);
        self.extras.insert("messages".into(), messages.into());
        self.log(echo(frame), out);
        for message in &new {
            self.take_unstreamed(message, keeps_ids, out);
        }
        self.spoken.clear();
        Ok(())
    }

    /// Gives readers of other formats what was not streamed, as with a model that does not stream.
    fn take_unstreamed(&mut self, message: &Value, keeps_ids: bool, out: &mut Out) {
        let said = text(message, "content");
        match text(message, "role") {
            "tool" => self.settle(text(message, "toolCallId"), &message["content"], out),
            "assistant" => {
                if keeps_ids && !said.is_empty() && !self.spoken.contains(text(message, "id")) {
                    self.step.make_room(Span::TEXT, out);
                    let block = self.new_block();
                    out.push(UpstreamEvent::Text { block, text: said.into() });
                    out.push(UpstreamEvent::BlockEnd { block });
                    self.note_text();
                }
                calls_of(message).for_each(|call| self.take_whole_call(call, out));
            }
            _ => {}
        }
    }
}
