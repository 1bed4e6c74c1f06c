//! How a response ends.

use runstream_protocol::{InputReason, InputRequest, StopReason};
use serde_json::{Value, json};

use super::Events;
use crate::formats::{ag_ui::agent::interrupt, content::without_nulls, follow::End};

impl Events {
    /// `RUN_FINISHED` or `RUN_ERROR`. What must come before it is added to `frames`.
    pub(super) fn last_frame(&self, end: &End, frames: &mut Vec<Value>) -> Value {
        let finished = |outcome: Value, result: Option<&String>| {
            without_nulls(json!({
                "type": "RUN_FINISHED",
                "threadId": self.thread_id,
                "runId": self.run_id,
                "outcome": outcome,
                "result": result,
            }))
        };
        let mut last = match end {
            End::Paused(pending) => finished(self.pause(pending, frames), None),
            End::Stopped(StopReason::Cancelled) => finished(json!({"type": "cancelled"}), None),
            // The format has no outcome for it, and a success with no text would show nothing.
            End::Stopped(StopReason::Refusal)
                if self.output.as_ref().is_none_or(String::is_empty) =>
            {
                let message = "The model's provider declined to answer.";
                json!({"type": "RUN_ERROR", "code": "refusal", "message": message})
            }
            End::Stopped(_) => finished(json!({"type": "success"}), self.output.as_ref()),
            End::Failed(error) => {
                json!({"type": "RUN_ERROR", "code": error.code, "message": error.message})
            }
        };
        last["usage"] = json!([{
            "inputTokens": self.usage.input_tokens,
            "outputTokens": self.usage.output_tokens,
            "totalTokens": self.usage.total_tokens(),
            "reasoningTokens": self.usage.reasoning_tokens,
            "cachedInputTokens": self.usage.cache_read_tokens,
            "cacheWriteInputTokens": self.usage.cache_write_tokens,
        }]);
        last
    }

    /// Suspends the sub-agents, and gives the run's outcome.
    fn pause(&self, pending: &[InputRequest], frames: &mut Vec<Value>) -> Value {
        let (calls, asks): (Vec<_>, Vec<_>) =
            pending.iter().partition(|request| request.reason == InputReason::ClientTool);
        let mut interrupts = Vec::new();
        for agent in self.agents.iter().rev() {
            let own: Vec<_> = asks.iter().filter(|it| agent.asked.contains(&it.call_id)).collect();
            interrupts.extend(own.iter().map(|request| agent.attribute(interrupt(request))));
            if agent.subagent.is_some() {
                let ids: Vec<_> = own.iter().map(|request| &request.call_id).collect();
                let outcome = json!({"type": "suspended", "interruptIds": ids});
                frames.push(
                    agent.attribute(json!({"type": "SUBAGENT_FINISHED", "outcome": outcome})),
                );
            }
        }
        if interrupts.is_empty() {
            let ids: Vec<_> = calls.iter().map(|request| &request.call_id).collect();
            return json!({"type": "success", "pendingToolCallIds": ids});
        }
        json!({"type": "interrupt", "interrupts": interrupts})
    }
}
