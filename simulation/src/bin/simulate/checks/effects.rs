//! What nodes did outside the store: the tools that they started, and the requests that they sent.

use runstream_protocol::{CallId, EventKind, FailureKind};

use super::{Facts, Log};
use crate::{
    agents::{LOOK_UP, OUTSIDE_AGENT, PAY},
    ledger::Effect,
    runner::{ensure, fail},
};

const ON_DISK_FIRST: &str = "A tool starts only once that is on disk";
const TRUTHFUL: &str = "The model is told the truth about each call";

pub(super) fn check(facts: &Facts<'_>) {
    let effects = &facts.ledger.effects;
    for (place, effect) in effects.iter().enumerate() {
        let earlier = effects[..place].iter().filter(|other| other.call == effect.call).count();
        check_start(facts, effect, earlier);
    }
    let has_run = |call: &CallId| effects.iter().any(|effect| effect.call == *call);
    for (kind, _) in facts.logs.iter().flat_map(Log::kinds) {
        match kind {
            EventKind::ToolCompleted { call_id, output, .. } if output == "Done." => {
                ensure!(has_run(call_id), TRUTHFUL, "{call_id} completed, and never started.");
            }
            EventKind::ToolDenied { call_id, .. }
            | EventKind::ToolFailed { call_id, kind: FailureKind::NotStarted, .. } => {
                ensure!(!has_run(call_id), TRUTHFUL, "{call_id} ran, and is said not to have.");
            }
            _ => {}
        }
    }
    facts.logs.iter().for_each(|log| check_prompts(facts, log));
}

fn check_start(facts: &Facts<'_>, effect: &Effect, earlier_starts: usize) {
    let Effect { call, node, commits, foreign_runs } = effect;
    let announcements = facts.logs.iter().flat_map(|log| {
        log.kinds().filter_map(move |(kind, commit)| match kind {
            EventKind::ToolCalled { call_id, tool, .. } if call_id == call => {
                Some((log, tool, commit))
            }
            _ => None,
        })
    });
    let mut on_disk = announcements.filter(|(.., commit)| commit <= commits);
    let Some((log, tool, commit)) = on_disk.nth(earlier_starts) else {
        fail(
            ON_DISK_FIRST,
            &format!("{node} started {call} with no `tool_called` for that start."),
        );
    };
    let run = log.run.id();
    let is_first = earlier_starts == 0 || tool == LOOK_UP;
    ensure!(is_first, "A tool starts again only if it is `retry_safe`", "{call} did.");
    // A lease is a time on the store's clock.
    let is_owner = !foreign_runs.contains(run) || facts.ledger.has_store_clock_jumped;
    ensure!(is_owner, "Only a run's owner starts its tools", "{node} started {call} of {run}.");
    let is_stopped = facts.ledger.cancels.get(run).is_some_and(|cancelled| commit > *cancelled);
    ensure!(!is_stopped, "A cancel stops the tools", "{call} was announced and started after one.");
    let mut decisions = facts.ledger.decisions.iter();
    let is_approved =
        decisions.any(|it| it.call == *call && it.approves && !it.answer.is_refused());
    ensure!(
        tool != PAY || is_approved,
        "A call that needs approval waits for it",
        "{call} did not."
    );
}

/// Each request to a model or an outside agent has a `step_started` of its own on disk.
fn check_prompts(facts: &Facts<'_>, log: &Log<'_>) {
    let (id, is_outside) = (log.run.id(), log.run.row.info.agent == OUTSIDE_AGENT);
    let prompts = facts.ledger.prompts.iter().filter(|prompt| prompt.run == *id);
    let steps = log.kinds().filter(|(kind, _)| matches!(kind, EventKind::StepStarted { .. }));
    let steps = Vec::from_iter(steps.map(|(_, commit)| commit));
    let mut before = None;
    for (place, prompt) in prompts.enumerate() {
        let is_on_disk = steps.get(place).is_some_and(|commit| *commit <= prompt.commits);
        ensure!(
            is_on_disk,
            "A step is on disk before it starts",
            "Request {place} of {id} was not."
        );
        let is_repeat = before.replace(&prompt.marks) == Some(&prompt.marks);
        ensure!(
            !is_outside || !is_repeat,
            "An outside agent gets no request twice",
            "That of {id} did."
        );
    }
}
