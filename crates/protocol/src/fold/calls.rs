//! The state of each call in the latest response.

use serde_json::Value;

use super::RunState;
use crate::{
    Answered, Decision, DelegationId, EventKind, FailureKind, InputReason, InputRequest, Status,
    StopReason, Timestamp, ToolCall, ToolResult,
};

/// One call of the latest response.
#[derive(Clone, Debug)]
pub struct Call {
    /// The call as the model made it.
    pub request: ToolCall,
    /// Arguments that a hook or an approval put in place of the model's.
    pub edited: Option<Value>,
    /// How far it has come.
    pub phase: CallPhase,
    /// When it last started, or was last put to someone outside.
    pub since: Timestamp,
    /// What its tool asked and was told, until the call starts again.
    pub answered: Option<Box<Answered>>,
}

/// How far a call has come.
#[derive(Clone, Debug)]
pub enum CallPhase {
    /// Nothing has been logged about it.
    New,
    /// It waits for a decision.
    Waiting(InputRequest),
    /// It has a decision that has not been acted on.
    Decided(Decision),
    /// It has started.
    Running {
        /// It may be started again after a crash.
        retry_safe: bool,
    },
    /// It was running when its process died.
    Interrupted {
        /// It may be started again.
        retry_safe: bool,
    },
    /// A sub-agent works on it.
    Delegated(Box<Delegation>),
    /// It has its result.
    Done(ToolResult),
}

/// A sub-agent's run, folded from the events that its parent wrapped.
#[derive(Clone, Debug)]
pub struct Delegation {
    /// Names the task.
    pub id: DelegationId,
    /// What the sub-agent was asked.
    pub task: String,
    /// The sub-agent's own state.
    pub state: RunState,
    /// `delegation_completed` has been logged.
    pub reported: bool,
}

impl Call {
    /// The arguments that the tool is given.
    pub fn arguments(&self) -> &Value {
        self.edited.as_ref().unwrap_or(&self.request.arguments)
    }

    /// Whether its arguments are settled: a person has approved them as they were shown, or it has
    /// started with them. Until then a hook may change them.
    pub fn has_final_arguments(&self) -> bool {
        !matches!(
            self.phase,
            CallPhase::New | CallPhase::Decided(Decision::Approve { arguments: Some(_), .. })
        )
    }

    /// Whether it has no result yet.
    pub fn is_open(&self) -> bool {
        !matches!(self.phase, CallPhase::Done(_))
    }

    /// Its open requests for input, at every depth.
    pub fn pending(&self) -> Vec<InputRequest> {
        match &self.phase {
            CallPhase::Waiting(request) => vec![request.clone()],
            CallPhase::Delegated(delegation) => delegation.state.pending(),
            _ => Vec::new(),
        }
    }

    /// The event that fails this call at `now`.
    pub fn failure(
        &self,
        kind: FailureKind,
        message: impl Into<String>,
        now: Timestamp,
    ) -> EventKind {
        let (call_id, tool) = (self.request.call_id.clone(), &self.request.tool);
        EventKind::tool_failure(call_id, tool, kind, message, self.duration_ms(now))
    }

    /// The event that fails this call because its process died while it ran.
    pub fn outcome_unknown(&self) -> EventKind {
        let message = "The process stopped while this call was running, so its outcome is \
            unknown. It may have taken effect, or still be about to. Check before repeating it.";
        self.failure(FailureKind::OutcomeUnknown, message, self.since)
    }

    /// The event that fails this call because its run has ended for this reason. It says how far the
    /// call may have come.
    pub fn unfinished(&self, why: StopReason) -> EventKind {
        let (kind, when) = match self.phase {
            CallPhase::Running { .. } | CallPhase::Interrupted { .. } => {
                return self.outcome_unknown();
            }
            _ if self.is_half_done() => (
                FailureKind::Cancelled,
                "while this call waited for the user. It may have done part of its work",
            ),
            _ if self.is_with_client() => {
                (FailureKind::Cancelled, "before the client gave a result. The call may have run")
            }
            _ => (FailureKind::NotStarted, "before this call started. It did not run"),
        };
        self.failure(kind, format!("The run ended ({why}) {when}."), self.since)
    }

    /// The event that fails this call because its outside agent has not said what became of it.
    pub fn unreported(&self) -> EventKind {
        let message = "The agent gave no result for this call, so its outcome is unknown. It may \
            have taken effect, or still be about to. Check before repeating it.";
        self.failure(FailureKind::OutcomeUnknown, message, self.since)
    }

    /// The result that a denial or an answer gives this call.
    pub fn decided_result(&self, now: Timestamp) -> Option<EventKind> {
        let (call_id, tool) = (self.request.call_id.clone(), &self.request.tool);
        match &self.phase {
            CallPhase::Decided(Decision::Deny { reason, .. }) => {
                let reason = reason.as_deref().unwrap_or("The user refused this call.");
                Some(EventKind::new_tool_denied(call_id, tool, reason))
            }
            CallPhase::Decided(Decision::Answer { output, is_error, .. }) => {
                let text = output.as_str().map_or_else(|| output.to_string(), str::to_owned);
                Some(if *is_error {
                    self.failure(FailureKind::Error, text, now)
                } else {
                    let duration_ms = self.duration_ms(now);
                    EventKind::new_tool_completed(call_id, tool, text, Vec::new(), duration_ms)
                })
            }
            _ => None,
        }
    }

    /// How long it has run at `now`; 0 if it never started.
    pub fn duration_ms(&self, now: Timestamp) -> u64 {
        match &self.phase {
            CallPhase::Running { .. } | CallPhase::Decided(Decision::Answer { .. }) => {
                now.millis_since(self.since)
            }
            CallPhase::Delegated(delegation) => delegation.state.summary.duration_ms,
            _ => 0,
        }
    }

    pub(super) fn waits_only_for_input(&self) -> bool {
        match &self.phase {
            CallPhase::Waiting(_) => true,
            CallPhase::Delegated(delegation) => delegation.state.waits_only_for_input(),
            _ => false,
        }
    }

    pub(super) fn is_under_way(&self) -> bool {
        match &self.phase {
            CallPhase::Running { .. } => true,
            CallPhase::Delegated(delegation) => !delegation.state.waits_only_for_input(),
            _ => false,
        }
    }

    /// Whether it has been let through and started before, so that it needs no permission again.
    pub fn is_restarting(&self) -> bool {
        matches!(self.phase, CallPhase::Interrupted { .. })
            || self.answered.as_ref().is_some_and(|it| it.request.tool == self.request.tool)
    }

    /// Whether its tool broke off its work to ask the user something.
    pub fn is_half_done(&self) -> bool {
        let asked = match &self.phase {
            CallPhase::Waiting(request) => Some(request),
            _ => self.answered.as_ref().map(|answered| &answered.request),
        };
        asked.is_some_and(|request| request.reason == InputReason::Elicitation)
    }

    /// Whether a client was asked to run it, and so may have.
    pub(super) fn is_with_client(&self) -> bool {
        matches!(&self.phase, CallPhase::Waiting(request) if request.reason == InputReason::ClientTool)
    }
}

impl Delegation {
    /// The `delegation_completed` event, once the sub-agent has ended and until that is logged.
    pub fn report(&self) -> Option<EventKind> {
        let status = self.state.ending().filter(|_| !self.reported)?.status();
        let (id, usage) = (self.id.clone(), self.state.summary.usage);
        Some(EventKind::new_delegation_completed(id, status, self.state.output(), usage))
    }

    /// What the parent's model is told, once the sub-agent has ended. Only a whole answer is a
    /// success, so that the parent cannot mistake a cut or refused one for it.
    pub fn result(&self) -> Option<Result<String, (FailureKind, String)>> {
        let ending = self.state.ending()?;
        let output = self.state.output();
        let why = match &ending.error {
            _ if ending.stop_reason == StopReason::Answer => return Some(Ok(output.to_owned())),
            Some(error) => format!("The sub-agent failed: {}", error.message),
            None => format!("The sub-agent stopped early ({}).", ending.stop_reason),
        };
        let cancelled = ending.status() == Status::Cancelled;
        let kind = if cancelled { FailureKind::Cancelled } else { FailureKind::Error };
        let message = if output.is_empty() { why } else { format!("{why} It said: {output}") };
        Some(Err((kind, message)))
    }
}
