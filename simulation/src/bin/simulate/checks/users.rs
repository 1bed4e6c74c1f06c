//! Quotas, usage and webhooks.

use runstream_protocol::{EventKind, RunState};

use super::{Facts, Log};
use crate::runner::ensure;

const QUOTA: &str = "A quota holds across nodes";

pub(super) fn check(facts: &Facts<'_>) {
    // Erasing a user begins their window anew.
    for user in ["ann", "bob"].into_iter().filter(|user| !facts.ledger.deletions.contains(*user)) {
        let logs = facts.logs.iter().filter(|log| log.run.row.info.user.as_deref() == Some(user));
        let runs = logs.inspect(|log| check_quota(facts, log)).count() as u64;
        let is_within = facts.scenario.quota_of_runs.is_none_or(|most| runs <= most);
        ensure!(is_within, QUOTA, "{user} has started {runs} runs.");
    }
    let (logged, counted) =
        (facts.logs.iter().map(tokens_in).sum::<u64>(), facts.database.tokens());
    ensure!(
        logged == counted,
        "Usage is that of the logs",
        "They hold {logged} tokens, not {counted}."
    );
    if facts.scenario.has_webhook {
        facts
            .logs
            .iter()
            .filter(|log| !log.run.is_erased)
            .for_each(|log| check_webhooks(facts, log));
    }
}

fn check_quota(facts: &Facts<'_>, log: &Log<'_>) {
    let (id, beside) = (log.run.id(), log.run.admitted_beside);
    let is_within = facts.scenario.quota_at_once.is_none_or(|most| beside < most);
    ensure!(is_within, QUOTA, "{id} was admitted beside {beside} others.");
    let Some(most) = facts.scenario.quota_of_tokens else { return };
    for step in
        log.events.iter().filter(|it| matches!(it.kind.innermost(), EventKind::StepStarted { .. }))
    {
        let used = log.run.commit_of(step.seq - 1).map_or(0, |commit| commit.user_tokens);
        let seq = step.seq;
        ensure!(
            used < most,
            "No model call begins past a quota",
            "Event {seq} of {id} did, at {used}."
        );
    }
}

fn tokens_in(log: &Log<'_>) -> u64 {
    let mut state = RunState::new(log.run.id().clone(), Vec::new());
    log.events.iter().for_each(|event| state.apply(event));
    state.summary().usage.total_tokens()
}

fn check_webhooks(facts: &Facts<'_>, log: &Log<'_>) {
    for event in &log.events {
        let is_due = matches!(event.kind, EventKind::RunCompleted { .. })
            || matches!(event.kind.innermost(), EventKind::InputRequested { .. });
        let (id, seq) = (log.run.id(), event.seq);
        let is_taken = facts.ledger.webhooks.contains(&(id.clone(), seq));
        ensure!(
            is_due == is_taken,
            "A webhook is sent until it is taken",
            "Not for event {seq} of {id}."
        );
    }
}
