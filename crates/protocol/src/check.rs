//! The rules that every log obeys.

use std::collections::HashSet;

use crate::{
    CallId, CallPhase, Decision, Event, EventKind, Finish, RunState, Scope, Status, Supersedes,
};

/// The first place where a log breaks a rule.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("event {seq}: {problem}")]
#[non_exhaustive]
pub struct LogFault {
    /// The `seq` of the event at fault.
    pub seq: u64,
    /// The rule that it breaks.
    pub problem: String,
}

/// Checks a log that may not have ended: its numbering, the order of its events, and that no call
/// starts or is answered twice. The logs of sub-agents are checked in the same way.
pub fn check_log(events: &[Event]) -> Result<(), LogFault> {
    fold_checked(events).map(drop)
}

/// As [`check_log`], and the log must end with `run_completed`.
pub fn check_finished_log(events: &[Event]) -> Result<(), LogFault> {
    let state = fold_checked(events)?;
    let problem = "the log does not end with run_completed".to_owned();
    state.ending().map(drop).ok_or(LogFault { seq: state.last_seq(), problem })
}

fn fold_checked(events: &[Event]) -> Result<RunState, LogFault> {
    let run_id = events.first().map_or("".into(), |event| event.run_id.clone());
    let mut state = RunState::new(run_id, Vec::new());
    let mut issued = HashSet::new();
    for event in events {
        check(&state, event, &mut issued).map_err(|problem| LogFault {
            seq: event.seq,
            problem: format!("{}: {problem}", event.kind.innermost().type_name()),
        })?;
        state.apply(event);
    }
    Ok(state)
}

fn require(holds: bool, problem: &'static str) -> Result<(), &'static str> {
    if holds { Ok(()) } else { Err(problem) }
}

fn check(
    state: &RunState,
    event: &Event,
    issued: &mut HashSet<CallId>,
) -> Result<(), &'static str> {
    require(event.seq == state.last_seq() + 1, "seq does not follow the one before")?;
    require(event.run_id == *state.run_id(), "it belongs to another run")?;
    require(state.ending().is_none(), "it follows run_completed")?;
    let starts = matches!(event.kind, EventKind::RunStarted { .. });
    require(starts == (event.seq == 1), "run_started must be first, and only first")?;
    let in_step = state.usage_in_flight().is_some();
    let between_steps = !in_step && state.calls().is_empty();
    // An outside agent does not wait for its calls before it writes on.
    let may_write = state.calls().is_empty() || state.is_outside();
    match &event.kind {
        EventKind::StepStarted { step, continues, .. } => {
            require(state.status() != Status::Paused, "the run is paused")?;
            require(!in_step && may_write, "the step before is not over")?;
            require(!continues || state.is_outside(), "only an outside agent continues a step")?;
            let number = state.steps_answered() + u32::from(!continues);
            require(*step == number, "its number is out of order")
        }
        // The message at the step limit is text with no step.
        EventKind::TextDelta { .. } => require(may_write, "calls are open"),
        kind if kind.provisional_scope() == Some(Scope::Attempt) => {
            require(in_step, "no step is in flight")
        }
        EventKind::AssistantMessage { message, finish, .. } => {
            require(may_write, "calls are open")?;
            let broken_off = matches!(finish, Finish::Error | Finish::Cancelled);
            message.tool_calls().try_for_each(|call| {
                require(!broken_off, "a broken-off response holds a call")?;
                require(issued.insert(call.call_id.clone()), "a call id is used again")
            })
        }
        EventKind::ContextCompacted { .. } => require(between_steps, "a step is not over"),
        EventKind::StepDiscarded { .. } | EventKind::ContextSetAside { .. } => {
            require(in_step, "no step is in flight")
        }
        EventKind::RunPaused { pending } => {
            require(state.waits_only_for_input(), "something could still go on")?;
            require(*pending == state.pending(), "pending is not the open requests")
        }
        EventKind::RunSummary { usage, .. } => {
            require(between_steps, "a step or a call is left open")?;
            require(*usage == state.summary().usage, "usage is not the sum of the log's")
        }
        EventKind::RunCompleted { status, output, error, .. } => {
            require(state.is_summarised(), "no run_summary comes before it")?;
            require(between_steps, "a step or a call is left open")?;
            require(error.is_some() == (*status == Status::Failed), "error and status disagree")?;
            require(output == state.output(), "output is not the last step's text")
        }
        EventKind::DelegationEvent { delegation_id, .. }
        | EventKind::DelegationCompleted { delegation_id, .. } => {
            let mut delegations = state.calls().iter().filter_map(|call| match &call.phase {
                CallPhase::Delegated(delegation) if !delegation.reported => Some(delegation),
                _ => None,
            });
            let found = delegations.find(|delegation| delegation.id == *delegation_id);
            let child = &found.ok_or("no such delegation is open")?.state;
            match &event.kind {
                EventKind::DelegationEvent { event, .. } => check(child, event, issued),
                _ => require(child.ending().is_some(), "the sub-agent has not ended"),
            }
        }
        _ => check_call(state, &event.kind),
    }
}

fn check_call(state: &RunState, kind: &EventKind) -> Result<(), &'static str> {
    let scope = kind.provisional_scope().or(kind.supersedes().map(Supersedes::scope));
    let call_id = match (kind, scope) {
        (
            EventKind::InputRequested { call_id, .. }
            | EventKind::InputReceived { call_id, .. }
            | EventKind::ToolCalled { call_id, .. }
            | EventKind::DelegationStarted { call_id, .. },
            _,
        ) => call_id,
        (_, Some(Scope::Call(call_id))) => call_id,
        _ => return Ok(()),
    };
    let call = state.calls().iter().find(|call| call.request.call_id == *call_id && call.is_open());
    let call = call.ok_or("no such call is open")?;
    let may_start = matches!(
        call.phase,
        CallPhase::New
            | CallPhase::Decided(Decision::Approve { .. })
            | CallPhase::Interrupted { retry_safe: true }
    );
    match (kind, &call.phase) {
        // What an outside agent does with a call is known only as far as it says.
        (
            EventKind::InputRequested { .. }
            | EventKind::ToolOutputDelta { .. }
            | EventKind::ToolCompleted { .. },
            _,
        ) if state.is_outside() => Ok(()),
        (EventKind::InputRequested { reason, .. }, phase) if reason.is_from_tool() => {
            require(matches!(phase, CallPhase::Running { .. }), "the call is not running")
        }
        (EventKind::InputRequested { .. }, _) => require(may_start, "the call is under way"),
        (EventKind::InputReceived { decision, .. }, CallPhase::Waiting(request)) => {
            require(decision.fits(request.reason), "the decision does not fit the request")
        }
        (EventKind::InputReceived { .. }, _) => Err("the call waits for no decision"),
        (EventKind::ToolCalled { arguments, .. }, _) => {
            require(may_start, "the call may not start, or start again")?;
            let is_allowed = !call.has_final_arguments() || arguments == call.arguments();
            require(is_allowed, "the arguments are not the approved ones")
        }
        (EventKind::ToolOutputDelta { .. } | EventKind::DelegationStarted { .. }, phase) => {
            require(matches!(phase, CallPhase::Running { .. }), "the call is not running")
        }
        (_, CallPhase::Delegated(delegation)) => {
            require(delegation.reported, "the delegation is still open")
        }
        (EventKind::ToolCompleted { .. }, phase) => require(
            matches!(
                phase,
                CallPhase::Running { .. } | CallPhase::Decided(Decision::Answer { .. })
            ),
            "the call never ran",
        ),
        _ => Ok(()),
    }
}
