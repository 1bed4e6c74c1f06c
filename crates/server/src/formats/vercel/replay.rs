//! The AI SDK can take back only a whole step. To take back less, the rest is sent again.

use serde_json::{Value, json};

/// The chunks that made the parts of the current step.
#[derive(Default)]
pub(super) struct Replay(Vec<Value>);

impl Replay {
    pub(super) fn record(&mut self, chunks: &[Value]) {
        for chunk in chunks {
            let last = self.0.last_mut().filter(|last| last["type"] == chunk["type"]);
            let text =
                last.filter(|last| last["id"] == chunk["id"]).and_then(|it| it.get_mut("delta"));
            match (chunk["type"].as_str().unwrap_or_default(), text) {
                ("start-step" | "reset-step", _) => self.0.clear(),
                // Whole arguments follow, and progress makes no part.
                ("tool-input-delta" | "data-runstream", _) => {}
                (_, Some(Value::String(text))) => *text += chunk["delta"].as_str().unwrap_or(""),
                _ => self.0.push(chunk.clone()),
            }
        }
    }

    /// Takes back the chunks of the step that are not to be kept. `frames` are those of the current
    /// event, which have not been recorded yet.
    pub(super) fn reset(&mut self, frames: &mut Vec<Value>, keep: impl Fn(&Value) -> bool) {
        self.record(frames);
        frames.push(json!({"type": "reset-step"}));
        for mut chunk in self.0.drain(..).filter(keep) {
            // The client must not run a call of its own a second time.
            if let Some(by_server) = chunk.get_mut("providerExecuted") {
                *by_server = true.into();
            }
            frames.push(chunk);
        }
    }
}
