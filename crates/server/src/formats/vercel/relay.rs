//! The run of an outside agent that speaks this format, as the chunks that it sent.

use runstream_protocol::{Event, EventKind, StopReason};
use runstream_upstream::{
    ai_sdk::{BlockKind, Encoder},
    endpoint_id,
};
use serde_json::{Value, json};

use super::replay::Replay;
use crate::formats::{content::without_nulls, follow::End};

/// It adds no metadata and no part, since the page may check those against the app's own schemas.
#[derive(Default)]
pub(super) struct Relay {
    encoder: Encoder,
    replay: Replay,
    /// The id that the endpoint gave its message. Pages are given the run's.
    pub(super) message_id: Option<String>,
    /// A run may have several responses, and a stream has one end.
    finish_reason: Value,
    abort: Option<Value>,
    is_in_flight: bool,
}

impl Relay {
    pub(super) fn event(&mut self, event: &Event, frames: &mut Vec<Value>) {
        let (encoder, chunks) = (&mut self.encoder, &mut Vec::new());
        match &event.kind {
            EventKind::TextDelta { text, .. } => encoder.delta(BlockKind::Text, text, chunks),
            EventKind::ReasoningDelta { text, .. } => {
                encoder.delta(BlockKind::Reasoning, text, chunks);
            }
            EventKind::ToolInputDelta { call_id, text, .. } => {
                encoder.arguments(endpoint_id(call_id), text, chunks);
            }
            EventKind::Data { data, .. } => encoder.data(data, chunks),
            EventKind::InputReceived { call_id, decision, .. } => {
                encoder.decision(endpoint_id(call_id), decision, chunks);
            }
            EventKind::ToolFailed { call_id, error, .. } => {
                encoder.failure(endpoint_id(call_id), &error.message);
            }
            EventKind::ToolDenied { call_id, reason, .. } => {
                encoder.failure(endpoint_id(call_id), reason);
            }
            EventKind::RunPaused { .. } | EventKind::RunSummary { .. } => encoder.close(chunks),
            kind if kind.supersedes_all() => self.end_attempt(kind, frames),
            _ => {}
        }
        let first = frames.len();
        chunks.drain(..).for_each(|chunk| self.pass_on(chunk, frames));
        self.replay.record(&frames[first..]);
    }

    fn end_attempt(&mut self, kind: &EventKind, frames: &mut Vec<Value>) {
        if self.is_in_flight && kind.voids_attempt() && self.replay.has_attempt() {
            let mut reset = Vec::new();
            self.replay.void(&mut reset, |_| false);
            self.encoder.reset(&reset);
            self.replay.record(&reset);
            frames.append(&mut reset);
        }
        self.is_in_flight = matches!(kind, EventKind::StepStarted { .. });
        self.replay.begin_attempt();
    }

    fn pass_on(&mut self, mut chunk: Value, frames: &mut Vec<Value>) {
        match chunk["type"].as_str().unwrap_or_default() {
            "start" => {
                let id = chunk.as_object_mut().and_then(|it| it.shift_remove("messageId"));
                let id = id.as_ref().and_then(Value::as_str).map(str::to_owned);
                self.message_id = id.or(self.message_id.take());
                frames.extend(chunk.get("messageMetadata").is_some().then_some(chunk));
            }
            "finish" => {
                self.finish_reason = chunk["finishReason"].take();
                let metadata = chunk.get_mut("messageMetadata").map(Value::take);
                frames.extend(
                    metadata.map(|it| json!({"type": "message-metadata", "messageMetadata": it})),
                );
            }
            "abort" => self.abort = Some(chunk),
            _ => frames.push(chunk),
        }
    }

    pub(super) fn end(&mut self, end: &End, frames: &mut Vec<Value>) {
        let reason = match end {
            End::Stopped(StopReason::Cancelled) => {
                let cancelled = || json!({"type": "abort", "reason": "cancelled"});
                frames.push(self.abort.take().unwrap_or_else(cancelled));
                "interrupted".into()
            }
            End::Failed(error) => {
                frames.push(json!({"type": "error", "errorText": error.message}));
                "error".into()
            }
            End::Paused(_) | End::Stopped(_) => self.finish_reason.take(),
        };
        frames.push(without_nulls(json!({"type": "finish", "finishReason": reason})));
    }
}
