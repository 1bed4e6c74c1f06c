//! Turns, branches, forks and what may be erased.

use runstream_host::{HostError, Tenant};
use runstream_protocol::{Conversation, EventKind, Role, SessionId, api::MessageQuery};

use super::{Facts, Log};
use crate::{
    cluster::{Answer, cluster},
    ledger::{Prompt, marks},
    runner::ensure,
};

const WHOLE: &str = "Deleting a fork or its origin leaves the other whole";

pub(super) fn check(facts: &Facts<'_>) {
    for log in &facts.logs {
        check_turn(facts, log);
        let (id, is_kept) = (log.run.id(), !log.run.is_erased);
        ensure!(is_kept || may_be_erased(facts, log), "Nothing is deleted unasked", "{id} was.");
    }
    facts.ledger.prompts.iter().for_each(|prompt| check_history(facts, prompt));
    for session in facts.database.sessions.iter().filter(|session| !session.deleted) {
        let turns = Vec::from_iter(facts.database.turns(session.key).into_iter().map(|it| it.1));
        let parents = turns.iter().filter_map(|id| facts.log(id).run.row.info.parent.as_ref());
        for id in turns.iter().chain(parents).chain(&session.info.head) {
            let is_there = turns.contains(id) && !facts.log(id).run.is_erased;
            ensure!(is_there, WHOLE, "Session {} has lost {id}.", session.info.id);
        }
    }
}

/// No other run of its session wrote between its first commit and its last, unless one was withdrawn.
fn check_turn(facts: &Facts<'_>, log: &Log<'_>) {
    let span = |log: &Log<'_>| {
        let commits = &log.run.log;
        log.run.row.turn.and(Some((commits.first()?.number, commits.last()?.number)))
    };
    let Some((first, last)) = span(log) else { return };
    for other in facts.logs.iter().filter(|it| it.run.first_session == log.run.first_session) {
        let overlaps = span(other).is_some_and(|(begins, _)| first < begins && begins < last);
        let (one, two) = (log.run.id(), other.run.id());
        ensure!(!overlaps, "The runs of a session take turns", "{two} began during {one}.");
    }
}

fn may_be_erased(facts: &Facts<'_>, log: &Log<'_>) -> bool {
    let is_asked = |name: &str| facts.ledger.deletions.contains(name);
    let mut sessions = log.run.first_session.iter().chain(&log.run.session);
    facts.scenario.retention.is_some()
        || log.run.row.info.user.as_deref().is_some_and(is_asked)
        || sessions.any(|key| is_asked(facts.database.session_at(*key).info.id.as_str()))
        || facts.ancestry(log.run.id()).any(|log| is_asked(log.run.id().as_str()))
}

/// A prompt is the fold of the logs on its run's branch, and then only what that run has logged.
fn check_history(facts: &Facts<'_>, prompt: &Prompt) {
    let mut branch = Vec::from_iter(facts.ancestry(&prompt.run));
    let (own, mut before) = (branch.remove(0), Conversation::default());
    branch.iter().rev().for_each(|log| _ = before.add(&log.events));
    let history = marks(&before.history);
    let logged = marks(own.events.iter().flat_map(|event| match &event.kind {
        EventKind::RunStarted { input, .. } => &input[..],
        EventKind::UserMessage { message, .. } | EventKind::AssistantMessage { message, .. } => {
            std::slice::from_ref(message)
        }
        _ => &[],
    }));
    let rest = prompt.marks.strip_prefix(&history[..]);
    let mut in_order = logged.iter();
    let fits = rest.is_some_and(|rest| {
        rest.first() == logged.first() && rest.iter().all(|mark| in_order.any(|it| it == mark))
    });
    let promise = "The model gets what a fresh session with only that branch would give it";
    ensure!(fits, promise, "{} got {:?}, after {history:?}.", prompt.run, prompt.marks);
}

/// For each session, what users have said on the branch of its head.
pub(super) fn branches(facts: &Facts<'_>) -> Vec<(SessionId, Vec<String>)> {
    let sessions = facts.database.sessions.iter().filter(|session| !session.deleted);
    let branch = |session: &runstream_simulation::store::Session| {
        let logs = Vec::from_iter(session.info.head.iter().flat_map(|head| facts.ancestry(head)));
        (session.info.id.clone(), logs.into_iter().rev().flat_map(Log::said).collect())
    };
    sessions.map(branch).collect()
}

/// Any node lists just that, unless the session has expired by now.
pub(super) async fn check_reading(branches: Vec<(SessionId, Vec<String>)>) {
    for (id, said) in branches {
        let session = id.clone();
        let list = async move |me: Tenant| me.messages(&session, MessageQuery::default()).await;
        let listed = cluster().ask(None, list).await.map(|page| {
            let by_users =
                page.data.iter().filter(|it| it.message.role == Role::User && !it.notice);
            marks(by_users.map(|entry| &entry.message))
        });
        let has_expired = cluster().scenario.retention.is_some()
            && matches!(
                listed,
                Answer::Refused(HostError::UnknownSession(_) | HostError::UnknownRun(_))
            );
        let is_right = has_expired || matches!(&listed, Answer::Done(listed) if *listed == said);
        ensure!(
            is_right,
            "A session's messages are those of its branch",
            "{id}: {listed:?}, not {said:?}"
        );
    }
}
