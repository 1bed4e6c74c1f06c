//! Spells out the frames that stand for others, as a client does before it reads them: chunks, and
//! the `THINKING` frames of older versions.

use serde_json::{Value, json};

use super::frame::{Span, remove, text};
use crate::decode::Fault;

/// The fields of a chunk that describe what it opens.
const OPENING: [&str; 4] = ["role", "name", "toolCallName", "parentMessageId"];

#[derive(Default)]
pub(super) struct Shorthand {
    /// What chunks have opened, with its first frame: at most one for each agent.
    open: Vec<(Span, Value)>,
    /// `THINKING` frames have no ids, so each thought gets this and a number.
    prefix: String,
    thoughts: u32,
}

impl Shorthand {
    pub(super) fn new(request_id: &str) -> Self {
        Self { prefix: request_id.into(), ..Self::default() }
    }

    /// The frames that `frame` stands for. It is an object.
    pub(super) fn expand(&mut self, mut frame: Value) -> Result<Vec<Value>, Fault> {
        let mut frames = Vec::new();
        match text(&frame, "type") {
            "TEXT_MESSAGE_CHUNK" => return self.chunk(Span::TEXT, frame),
            "REASONING_MESSAGE_CHUNK" => return self.chunk(Span::REASONING, frame),
            "TOOL_CALL_CHUNK" => return self.chunk(Span::CALL, frame),
            "RAW"
            | "ACTIVITY_SNAPSHOT"
            | "ACTIVITY_DELTA"
            | "REASONING_ENCRYPTED_VALUE"
            | "SUBAGENT_STARTED" => {}
            "RUN_FINISHED" | "RUN_ERROR" | "MESSAGES_SNAPSHOT" => {
                frames.extend(self.open.drain(..).map(|(span, start)| span.closing(&start)));
            }
            _ => frames.extend(self.close(&frame["subagentRunId"])),
        }
        self.rename_thinking(&mut frame);
        frames.push(frame);
        Ok(frames)
    }

    fn close(&mut self, agent: &Value) -> Option<Value> {
        let at = self.open.iter().position(|(_, start)| start["subagentRunId"] == *agent)?;
        let (span, start) = self.open.remove(at);
        Some(span.closing(&start))
    }

    fn chunk(&mut self, span: Span, mut chunk: Value) -> Result<Vec<Value>, Fault> {
        let mut frames = Vec::new();
        let (id, agent) = (chunk[span.id].clone(), chunk["subagentRunId"].clone());
        let mut open = self.open.iter().filter(|it| it.0 == span).map(|it| &it.1);
        let continued = match id.is_null() {
            true => {
                open.clone().find(|start| start["subagentRunId"] == agent).or_else(|| open.next())
            }
            false => open.find(|start| start[span.id] == id),
        };
        let mut start = match continued {
            Some(start) => start.clone(),
            None if id.is_null() => {
                return Err(Fault::Malformed(format!("the first chunk has no `{}`", span.id)));
            }
            None => {
                let mut start = json!({"type": span.start, span.id: id});
                match span {
                    Span::TEXT => start["role"] = "assistant".into(),
                    Span::REASONING => start["role"] = "reasoning".into(),
                    _ => {}
                }
                for name in OPENING.into_iter().chain(["subagentRunId", "metadata"]) {
                    if !chunk[name].is_null() {
                        start[name] = chunk[name].clone();
                    }
                }
                frames.extend(self.close(&agent));
                frames.push(start.clone());
                self.open.push((span, start.clone()));
                start
            }
        };
        OPENING.iter().for_each(|name| drop(remove(&mut chunk, name)));
        (chunk["type"], chunk[span.id]) = (span.content.into(), start[span.id].take());
        chunk["delta"] = remove(&mut chunk, "delta").unwrap_or("".into());
        if let Some(agent) = remove(&mut start, "subagentRunId") {
            chunk["subagentRunId"] = agent;
        }
        frames.push(chunk);
        Ok(frames)
    }

    fn rename_thinking(&mut self, frame: &mut Value) {
        let kind = match text(frame, "type") {
            "THINKING_START" => Span::THOUGHT.start,
            "THINKING_END" => Span::THOUGHT.end,
            "THINKING_TEXT_MESSAGE_START" => Span::REASONING.start,
            "THINKING_TEXT_MESSAGE_CONTENT" => Span::REASONING.content,
            "THINKING_TEXT_MESSAGE_END" => Span::REASONING.end,
            _ => return,
        };
        if kind == Span::REASONING.start {
            self.thoughts += 1;
            frame["role"] = "reasoning".into();
        }
        let number = if Span::of(kind) == Some(Span::THOUGHT) { 0 } else { self.thoughts };
        frame["type"] = kind.into();
        frame["messageId"] = format!("{}-{number}", self.prefix).into();
    }
}
