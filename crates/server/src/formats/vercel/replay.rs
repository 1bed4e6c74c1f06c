//! The AI SDK can take back only a whole step. To take back less, the rest is sent again.

use serde_json::{Value, json};

/// The chunks that made the parts of the current step.
#[derive(Default)]
pub(super) struct Replay {
    chunks: Vec<Value>,
    /// How many of them came before the attempt in flight. An outside agent's step may be logged
    /// in pieces, each of which is an attempt.
    before_attempt: usize,
}

impl Replay {
    pub(super) fn record(&mut self, chunks: &[Value]) {
        for chunk in chunks {
            let last = self.chunks[self.before_attempt..].last_mut();
            let last = last.filter(|it| it["type"] == chunk["type"] && it["id"] == chunk["id"]);
            let text = last.and_then(|it| it.get_mut("delta"));
            match (chunk["type"].as_str().unwrap_or_default(), text) {
                ("start-step" | "reset-step", _) => *self = Self::default(),
                // Whole arguments follow.
                ("tool-input-delta", _) => {}
                (_, Some(Value::String(text))) => *text += chunk["delta"].as_str().unwrap_or(""),
                _ if chunk["transient"] == true || chunk["preliminary"] == true => {}
                _ => self.chunks.push(chunk.clone()),
            }
        }
    }

    pub(super) fn begin_attempt(&mut self) {
        self.before_attempt = self.chunks.len();
    }

    pub(super) fn has_attempt(&self) -> bool {
        self.chunks.len() > self.before_attempt
    }

    /// As [`Self::reset`], and what came before the attempt is kept too.
    pub(super) fn void(&mut self, frames: &mut Vec<Value>, keep: impl Fn(&Value) -> bool) {
        self.record(frames);
        let attempt = self.chunks.split_off(self.before_attempt);
        self.chunks.extend(attempt.into_iter().filter(keep));
        self.resend(frames);
    }

    /// Takes back the chunks of the step that are not to be kept. `frames` are those of the current
    /// event, which have not been recorded yet.
    pub(super) fn reset(&mut self, frames: &mut Vec<Value>, keep: impl Fn(&Value) -> bool) {
        self.record(frames);
        self.chunks.retain(keep);
        self.resend(frames);
    }

    fn resend(&mut self, frames: &mut Vec<Value>) {
        frames.push(json!({"type": "reset-step"}));
        for mut chunk in std::mem::take(self).chunks {
            // The client must not run a call of its own a second time.
            if let Some(by_server) = chunk.get_mut("providerExecuted") {
                *by_server = true.into();
            }
            frames.push(chunk);
        }
    }
}
