//! A run as a chat completion.

use runstream_protocol::{
    ErrorInfo, Event, EventKind, InputRequest, RunId, StopReason, Usage, api::RunInfo,
};
use serde_json::{Value, json};

use super::{error_body, status_of};
use crate::formats::{
    follow::{End, Format},
    usage_of,
};

#[derive(Clone, Copy)]
pub(super) struct Delivery {
    pub(super) streamed: bool,
    pub(super) with_usage: bool,
}

/// Streamed, its frames are chunks. Otherwise its one frame is the whole completion.
pub(super) struct Completion {
    run: RunId,
    model: String,
    created: i64,
    delivery: Delivery,
    /// Text has been sent, at all and in this step.
    has_spoken: bool,
    step_has_spoken: bool,
    last_text: String,
    usage: Usage,
}

/// Names the run and the call's place among those that it paused for, in at most 40 characters.
fn public_id(run: &RunId, index: usize) -> String {
    format!("call_{}_{index}", run.as_str().trim_start_matches("run_"))
}

/// The inverse of [`public_id`].
pub(super) fn origin_of(id: &str) -> Option<(RunId, usize)> {
    let (run, index) = id.strip_prefix("call_")?.split_once('_')?;
    Some((format!("run_{run}").into(), index.parse().ok()?))
}

/// The format has no finish reason for a run that failed or was cancelled.
pub(super) fn failure(end: &End) -> Option<ErrorInfo> {
    match end {
        End::Failed(error) => Some(error.clone()),
        End::Stopped(StopReason::Cancelled) => {
            Some(ErrorInfo::new("cancelled", "The run was cancelled before it had answered."))
        }
        _ => None,
    }
}

impl Completion {
    pub(super) fn new(run: &RunInfo, delivery: Delivery) -> Self {
        Self {
            run: run.id.clone(),
            model: run.agent.clone(),
            created: run.created_at.unix_millis() / 1000,
            delivery,
            has_spoken: false,
            step_has_spoken: false,
            last_text: String::new(),
            usage: Usage::default(),
        }
    }

    fn frame(&self, choices: Value, usage: Value) -> Value {
        let object =
            if self.delivery.streamed { "chat.completion.chunk" } else { "chat.completion" };
        let mut frame = json!({
            "id": format!("chatcmpl-{}", self.run),
            "object": object,
            "created": self.created,
            "model": self.model,
        });
        frame["choices"] = choices;
        if self.delivery.with_usage {
            frame["usage"] = usage;
        }
        frame
    }

    fn chunk(&self, delta: Value, finish: Option<&str>) -> Value {
        let choice = json!({"index": 0, "delta": delta, "logprobs": null, "finish_reason": finish});
        self.frame(Value::Array(vec![choice]), Value::Null)
    }

    fn say(&mut self, text: &str, frames: &mut Vec<Value>) {
        if self.delivery.streamed && !text.is_empty() {
            let gap = if self.has_spoken && !self.step_has_spoken { "\n\n" } else { "" };
            frames.push(self.chunk(json!({"content": format!("{gap}{text}")}), None));
            (self.has_spoken, self.step_has_spoken) = (true, true);
        }
    }

    fn call(&self, index: usize, request: &InputRequest) -> Value {
        let function = json!({"name": request.tool, "arguments": request.arguments.to_string()});
        json!({"id": public_id(&self.run, index), "type": "function", "function": function})
    }

    fn usage(&self) -> Value {
        json!({
            "prompt_tokens": self.usage.input_tokens,
            "completion_tokens": self.usage.output_tokens,
            "total_tokens": self.usage.total_tokens(),
            "prompt_tokens_details": {"cached_tokens": self.usage.cache_read_tokens},
            "completion_tokens_details": {"reasoning_tokens": self.usage.reasoning_tokens},
        })
    }
}

impl Format for Completion {
    fn begin(&mut self, frames: &mut Vec<Value>) {
        if self.delivery.streamed {
            frames.push(self.chunk(json!({"role": "assistant", "content": ""}), None));
        }
    }

    fn event(&mut self, event: &Event, frames: &mut Vec<Value>) -> Result<(), ErrorInfo> {
        self.usage += usage_of(event);
        match &event.kind {
            EventKind::TextDelta { text, .. } => self.say(text, frames),
            EventKind::AssistantMessage { message, .. } => {
                self.last_text = message.text();
                if !self.step_has_spoken {
                    self.say(&message.text(), frames);
                }
                self.step_has_spoken = false;
            }
            // Text that has been sent cannot be taken back, so it is not tried again.
            EventKind::StepDiscarded { error, .. } if self.step_has_spoken => {
                return Err(error.clone());
            }
            EventKind::RunResumed { .. } if self.step_has_spoken => {
                return Err(ErrorInfo::new("truncated", "The answer was cut off by a restart."));
            }
            _ => {}
        }
        Ok(())
    }

    fn end(&mut self, end: &End, frames: &mut Vec<Value>) {
        if let Some(error) = failure(end) {
            return frames.push(error_body(status_of(&error), &error));
        }
        let (finish, pending) = match end {
            End::Paused(pending) => ("tool_calls", pending.as_slice()),
            End::Stopped(StopReason::Length | StopReason::MaxSteps) => ("length", &[][..]),
            End::Stopped(StopReason::Refusal) => ("content_filter", &[][..]),
            _ => ("stop", &[][..]),
        };
        let calls = pending.iter().enumerate().map(|(index, request)| self.call(index, request));
        if self.delivery.streamed {
            for (index, mut call) in calls.enumerate() {
                call["index"] = index.into();
                frames.push(self.chunk(json!({"tool_calls": [call]}), None));
            }
            frames.push(self.chunk(json!({}), Some(finish)));
            frames.extend(self.delivery.with_usage.then(|| self.frame(json!([]), self.usage())));
        } else {
            let content = Some(&self.last_text).filter(|it| !it.is_empty() || pending.is_empty());
            let mut message = json!({"role": "assistant", "content": content, "refusal": null});
            if !pending.is_empty() {
                message["tool_calls"] = calls.collect();
            }
            let choice =
                json!({"index": 0, "message": message, "logprobs": null, "finish_reason": finish});
            frames.push(self.frame(json!([choice]), self.usage()));
        }
    }
}
