//! Each log by itself.

use runstream_protocol::{
    EventKind, FailureKind, ResumeReason, api::RunStatus, check_finished_log, check_log,
};

use super::{Facts, Log};
use crate::{agents::OUTSIDE_AGENT, runner::ensure};

pub(super) const SOUND: &str = "Every log is sound, and ends once";

pub(super) fn check(facts: &Facts<'_>) {
    for log @ Log { run, events } in &facts.logs {
        let id = run.id();
        let check = if run.status().is_finished() { check_finished_log } else { check_log };
        let outcome = check(events);
        ensure!(outcome.is_ok(), SOUND, "{id}: {outcome:?}");
        let is_in_order = events.is_sorted_by_key(|event| event.time);
        ensure!(is_in_order, "A run's times never go backwards", "Those of {id} do.");
        if let Some(EventKind::RunCompleted { status, output, error, .. }) =
            events.last().map(|event| &event.kind)
        {
            let agrees =
                run.status() == (*status).into() && run.progress.output.as_ref() == Some(output);
            ensure!(agrees, "A run is described as its log has it", "{id} is {}.", run.status());
            let is_due = error.as_ref().is_none_or(|error| is_due(facts, log, &error.code));
            ensure!(is_due, "A fault of a node or of the store fails no run", "{id}: {error:?}");
        }
    }
}

/// Whether the run could rightly fail with this code.
fn is_due(facts: &Facts<'_>, log: &Log<'_>, code: &str) -> bool {
    let is_resumed = log.run.evictions > 0 || facts.database.counts.contains_key("shutdowns");
    match code {
        "crash_loop" => log.run.evictions >= facts.scenario.max_crashes,
        "quota_exceeded" => facts.scenario.quota_of_tokens.is_some() && log.run.row.info.user.is_some(),
        "interrupted" => log.run.row.info.agent == OUTSIDE_AGENT && is_resumed,
        _ => log.kinds().any(|(kind, _)| matches!(kind, EventKind::StepDiscarded { error, .. } if error.code == code)),
    }
}

/// What shows that the histories reach the places where promises are hard to keep.
pub(super) fn remarkable(facts: &Facts<'_>) -> Vec<&'static str> {
    let of_events = facts.logs.iter().flat_map(Log::kinds).filter_map(|(kind, _)| match kind {
        EventKind::RunResumed { reason: ResumeReason::Crash, .. } => Some("runs recovered"),
        EventKind::RunSuspended { .. } => Some("runs handed over"),
        EventKind::ToolFailed { kind: FailureKind::OutcomeUnknown, .. } => {
            Some("tools with an unknown outcome")
        }
        EventKind::UserMessage { unanswered: true, .. } => {
            Some("steering messages left unanswered")
        }
        EventKind::InputReceived { .. } => Some("decisions"),
        EventKind::RunCompleted { error: Some(error), .. } => match error.code.as_str() {
            "crash_loop" => Some("crash loops"),
            "quota_exceeded" => Some("runs stopped by a quota"),
            _ => None,
        },
        _ => None,
    });
    let cancelled = facts.logs.iter().filter(|log| log.run.status() == RunStatus::Cancelled);
    let of_runs = facts.logs.iter().map(|_| "runs").chain(cancelled.map(|_| "runs cancelled"));
    of_events.chain(of_runs).collect()
}
