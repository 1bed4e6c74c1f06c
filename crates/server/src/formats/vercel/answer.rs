//! An assistant's UI message as a stream of chunks, whoever wrote it.

use std::collections::HashSet;

use runstream_protocol::{ErrorInfo, Event, EventKind, RunId, api::RunInfo};
use runstream_upstream::ai_sdk::FORMAT;
use serde_json::{Value, json};

use super::{chunks::Chunks, relay::Relay};
use crate::formats::follow::{End, Format};

/// What a stream needs to know beside the log of its run.
pub(super) struct Opening {
    /// The message's id, which is that of the run that began it.
    pub(super) id: RunId,
    /// The chunks that the client lacks of the message's earlier runs.
    pub(super) earlier: Vec<Value>,
    /// The client's own calls that wait no longer, which a page must not run again.
    pub(super) settled: HashSet<String>,
}

impl Opening {
    pub(super) fn new(id: &RunId) -> Self {
        Self { id: id.clone(), earlier: Vec::new(), settled: HashSet::new() }
    }

    /// A settled call gets its input as a delta, for which `useChat` does not call `onToolCall`.
    fn replay(&self, chunks: Vec<Value>, frames: &mut Vec<Value>) {
        for mut chunk in chunks {
            let id = chunk["toolCallId"].as_str().and_then(|id| self.settled.get(id));
            let Some(id) = id.filter(|_| chunk["type"] == "tool-input-available") else {
                frames.push(chunk);
                continue;
            };
            let text = json!(chunk.as_object_mut().and_then(|it| it.shift_remove("input")));
            chunk["type"] = "tool-input-start".into();
            let delta = json!({"type": "tool-input-delta", "toolCallId": id, "inputTextDelta": text.to_string()});
            frames.extend([chunk, delta]);
        }
    }
}

pub(super) struct Answer {
    opening: Opening,
    /// Later events are live.
    opened_at: u64,
    encoding: Encoding,
}

enum Encoding {
    Translated(Box<Chunks>),
    Relayed(Box<Relay>),
}

impl Answer {
    pub(super) fn new(run: &RunInfo, opening: Opening) -> Self {
        let encoding = Encoding::Translated(Box::new(Chunks::new(run)));
        Self { opening, opened_at: run.last_seq, encoding }
    }

    /// The metadata that is ours, as a chunk.
    pub(super) fn metadata(&self) -> Option<Value> {
        let Encoding::Translated(chunks) = &self.encoding else { return None };
        Some(chunks.metadata())
    }

    pub(super) fn endpoints_id(&self) -> Option<String> {
        let Encoding::Relayed(relay) = &self.encoding else { return None };
        relay.message_id.clone()
    }
}

impl Format for Answer {
    fn begin(&mut self, frames: &mut Vec<Value>) {
        frames.push(json!({"type": "start", "messageId": self.opening.id}));
        let earlier = std::mem::take(&mut self.opening.earlier);
        self.opening.replay(earlier, frames);
    }

    fn event(&mut self, event: &Event, frames: &mut Vec<Value>) -> Result<(), ErrorInfo> {
        if let EventKind::RunStarted { format: Some(format), .. } = &event.kind
            && **format == *FORMAT
        {
            self.encoding = Encoding::Relayed(Box::default());
        }
        match &mut self.encoding {
            Encoding::Translated(chunks) => chunks.event(event, frames),
            Encoding::Relayed(relay) if event.seq > self.opened_at => relay.event(event, frames),
            Encoding::Relayed(relay) => {
                let mut chunks = Vec::new();
                relay.event(event, &mut chunks);
                self.opening.replay(chunks, frames);
            }
        }
        Ok(())
    }

    fn end(&mut self, end: &End, frames: &mut Vec<Value>) {
        match &mut self.encoding {
            Encoding::Translated(chunks) => chunks.end(end, frames),
            Encoding::Relayed(relay) => relay.end(end, frames),
        }
    }
}
