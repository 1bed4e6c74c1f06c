//! The entries of a run's log.

mod describe;
mod kind;
mod provisional;
mod unknown;

use derive_new::new;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use kind::EventKind;
pub use provisional::{Scope, Supersedes};
pub use unknown::UnknownEvent;

use crate::{
    CallId, ErrorInfo, FailureKind, InputRequest, Message, MessageSource, RunId, Timestamp,
};

/// The version of the log format. A log of a newer version can be read but not continued.
pub const LOG_VERSION: u32 = 1;

/// One entry of a run's log. On the wire it is one flat JSON object.
///
/// Its `Display` is a one-line description, such as `Tool called: bash`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, new)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Event {
    /// 1, 2, 3… within the run, with no gaps.
    pub seq: u64,
    /// The run that it belongs to.
    pub run_id: RunId,
    /// When it was logged.
    pub time: Timestamp,
    /// What happened.
    #[serde(flatten)]
    pub kind: EventKind,
}

impl EventKind {
    /// A `tool_failed` event whose error code is its kind.
    pub fn tool_failure(
        call_id: CallId,
        tool: impl Into<String>,
        kind: FailureKind,
        message: impl Into<String>,
        duration_ms: u64,
    ) -> Self {
        let error = ErrorInfo::new(kind.to_string(), message);
        Self::new_tool_failed(call_id, tool, kind, error, duration_ms)
    }

    /// A `step_started` event with the size of its prompt.
    pub fn step(step: u32, model: &str, fallback: u32, prompt_tokens: u64, is_last: bool) -> Self {
        let mut kind = Self::new_step_started(step, model, fallback);
        if let Self::StepStarted { estimated_input_tokens, last, .. } = &mut kind {
            (*estimated_input_tokens, *last) = (prompt_tokens, is_last);
        }
        kind
    }

    /// Names the model, if this is a `context_compacted` or `compaction_failed` event.
    #[must_use]
    pub fn by_model(mut self, name: &str) -> Self {
        if let Self::ContextCompacted { model, .. } | Self::CompactionFailed { model, .. } =
            &mut self
        {
            name.clone_into(model);
        }
        self
    }

    /// A `user_message` event for steering.
    pub fn steering(message: Message, unanswered: bool) -> Self {
        Self::UserMessage { message, source: MessageSource::User, unanswered }
    }

    /// The `type` on the wire, such as `text_delta`.
    pub fn type_name(&self) -> &str {
        match self {
            Self::Unknown(unknown) => {
                unknown.fields().get("type").and_then(Value::as_str).unwrap_or("")
            }
            known => known.into(),
        }
    }

    /// The event inside any number of `delegation_event` wrappers.
    pub fn innermost(&self) -> &Self {
        match self {
            Self::DelegationEvent { event, .. } => event.kind.innermost(),
            other => other,
        }
    }

    /// Whether what this announces, at any depth, starts only when the next event is asked for.
    pub fn is_barrier(&self) -> bool {
        matches!(
            self.innermost(),
            Self::StepStarted { continues: false, .. }
                | Self::ToolCalled { .. }
                | Self::DelegationStarted { .. }
        )
    }

    /// Whether it changes messages that this run's model has already been shown.
    pub fn rewrites_history(&self) -> bool {
        matches!(self, Self::ContextCompacted { .. } | Self::ContextSetAside { .. })
    }

    /// The request that this event makes, at any depth.
    pub fn input_request(&self) -> Option<InputRequest> {
        let Self::InputRequested { call_id, tool, arguments, reason, rule, caution, prompt } =
            self.innermost()
        else {
            return None;
        };
        let request = InputRequest::new(call_id.clone(), tool, arguments.clone(), *reason);
        Some(InputRequest {
            rule: rule.clone(),
            caution: caution.clone(),
            prompt: prompt.clone(),
            ..request
        })
    }
}

impl From<InputRequest> for EventKind {
    fn from(request: InputRequest) -> Self {
        let InputRequest { call_id, tool, arguments, reason, rule, caution, prompt } = request;
        Self::InputRequested { call_id, tool, arguments, reason, rule, caution, prompt }
    }
}
