//! Clients that decide, cancel, take messages back, and reach for what is not theirs.

use runstream_host::{HostError, Tenant};
use runstream_protocol::{
    CallId, Decision, RunId,
    api::{CallDecision, MessageQuery, Parent, SessionUpdate},
};
use runstream_simulation::note;

use crate::{
    cluster::{Answer, OWNER, cluster, database, ledger},
    ledger::{Decided, KnownRun, KnownSession, marks},
    runner::ensure,
    scenario::{one_in, pick},
};

/// The calls that wait for a decision.
pub(crate) fn pending() -> Vec<(RunId, CallId)> {
    let database = database();
    let open =
        database.stored().filter(|run| !run.progress.pending.is_empty() && !run.row.cancelled);
    let calls = open.flat_map(|run| {
        let requests = database.describe(run).info.pending.into_iter();
        requests.map(|request| (run.id().clone(), request.call_id))
    });
    calls.collect()
}

/// Decides a call, now and then from two tabs at once.
pub(crate) async fn decide(run: RunId, call: CallId) {
    let from_one_tab = async || {
        let approves = !one_in(3);
        let decision = if approves { Decision::approve() } else { Decision::deny("No.") };
        note!("client", "{} {call}", if approves { "approves" } else { "denies" });
        let (id, decisions) = (run.clone(), vec![CallDecision::new(call.clone(), decision)]);
        let decide = async move |me: Tenant| me.decide(&id, decisions).await.map(drop);
        let answer = cluster().ask(None, decide).await;
        note!("client", "has for {call}: {answer:?}");
        ledger().decisions.push(Decided { run: run.clone(), call: call.clone(), approves, answer });
    };
    match one_in(3) {
        true => drop(tokio::join!(from_one_tab(), from_one_tab())),
        false => from_one_tab().await,
    }
}

pub(crate) async fn cancel(run: RunId) {
    note!("client", "cancels {run}");
    let id = run.clone();
    let answer = cluster().ask(None, async move |me: Tenant| me.cancel(&id).await.map(drop)).await;
    note!("client", "has for the cancel of {run}: {answer:?}");
    if answer.is_done() {
        let commits = database().commits;
        ledger().cancels.entry(run).or_insert(commits);
    }
}

/// Looks at a session's messages, and takes back a steering message that waits there.
pub(crate) async fn withdraw() {
    let KnownSession { id, user, .. } = pick(&ledger().sessions);
    let list = async move |me: Tenant| me.messages(&id, MessageQuery::default()).await;
    let Answer::Done(page) = cluster().ask(user, list).await else { return };
    let waiting = page.data.into_iter().find_map(|entry| Some((entry.steering_id?, entry)));
    let Some((number, entry)) = waiting else { return };
    let mark = marks([&entry.message]).concat();
    note!("client", "withdraws {mark} from {}", entry.run_id);
    let withdraw = async move |me: Tenant| me.withdraw(&entry.run_id, number).await.map(drop);
    let answer = cluster().ask(user, withdraw).await;
    note!("client", "has for the withdrawal of {mark}: {answer:?}");
    if let Some(sent) = ledger().messages.iter_mut().find(|sent| sent.mark == mark)
        && !answer.is_refused()
    {
        sent.withdrawal = sent.withdrawal.take().filter(Answer::is_done).or(Some(answer));
    }
}

/// Moves a session's head to any of its turns.
pub(crate) async fn switch_branch() {
    let KnownSession { id, user, .. } = pick(&ledger().sessions);
    let head = some_turn(id.as_str());
    note!("client", "moves the head of {id} to {head:?}");
    let update = SessionUpdate::new().head(Parent::from(head));
    cluster().ask(user, async move |me: Tenant| me.update_session(&id, update).await).await;
}

pub(crate) async fn fork() {
    let KnownSession { id, user, .. } = pick(&ledger().sessions);
    let from = some_turn(id.as_str());
    note!("client", "forks {id} from {from:?}");
    let fork = async move |me: Tenant| me.fork_session(&id, from).await;
    if let Answer::Done(fork) = cluster().ask(user, fork).await {
        note!("client", "has the fork {}", fork.id);
        database().count("forks");
        ledger().sessions.push(KnownSession { id: fork.id, user, agent: None });
    }
}

/// A run of the session, as a client would find it in the list of them.
pub(crate) fn some_turn(session: &str) -> Option<RunId> {
    let database = database();
    fastrand::choice(database.turns(database.find_session(OWNER, session)?.key)).map(|it| it.1)
}

/// Tries something on a run as a user whose it is not.
pub(crate) async fn trespass(run: KnownRun) {
    let (id, way) = (run.id.clone(), fastrand::u8(..4));
    let reach = async move |me: Tenant| match way {
        0 => me.cancel(&id).await.map(drop),
        1 => me.steer(&id, "m0 let me in").await.map(drop),
        2 => me.read(&id, 0).await.map(drop),
        _ => me.delete_run(&id).await,
    };
    let answer = cluster().ask(Some("eve"), reach).await;
    let is_kept_out = matches!(answer, Answer::Refused(HostError::UnknownRun(_)) | Answer::Unknown);
    ensure!(is_kept_out, "A user reaches only their own runs", "Of {}: {answer:?}", run.id);
}
