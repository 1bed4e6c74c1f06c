//! Clients that delete. What they are told has gone must have gone by then.

use runstream_host::Tenant;
use runstream_simulation::{note, store::Run};

use crate::{
    cluster::{OWNER, cluster, database, ledger},
    commands::some_turn,
    ledger::{KnownRun, KnownSession},
    runner::ensure,
    scenario::pick,
};

const GONE: &str = "What has been deleted is gone";

pub(crate) async fn delete_session() {
    let KnownSession { id, user, .. } = pick(&ledger().sessions);
    let key = database().find_session(OWNER, id.as_str()).map(|session| session.key);
    announce(id.as_str());
    let session = id.clone();
    let answer =
        cluster().ask(user, async move |me: Tenant| me.delete_session(&session).await).await;
    note!("client", "has for the deletion of {id}: {answer:?}");
    let is_there = key.is_some_and(|key| !database().session_at(key).is_erased);
    ensure!(!answer.is_done() || !is_there, GONE, "Session {id} is still stored.");
}

pub(crate) async fn delete_run(KnownRun { id, user, session }: KnownRun) {
    announce(id.as_str());
    let run = id.clone();
    let answer = cluster().ask(user, async move |me: Tenant| me.delete_run(&run).await).await;
    note!("client", "has for the deletion of {id}: {answer:?}");
    // A fork that is made meanwhile keeps it.
    let database = database();
    let holder =
        database.ever(&id).filter(|run| !run.is_erased).map(|it| database.describe(it).info);
    let is_there = holder.is_some_and(|run| run.session_id == session || session.is_none());
    ensure!(!answer.is_done() || !is_there, GONE, "{id} is still stored.");
}

/// Deletes a turn from one session, which may share it with others.
pub(crate) async fn delete_turn() {
    let KnownSession { id, user, .. } = pick(&ledger().sessions);
    let Some(run) = some_turn(id.as_str()) else { return };
    announce(run.as_str());
    let (session, turn) = (id.clone(), run.clone());
    let delete = async move |me: Tenant| me.delete_run_in(&session, &turn).await;
    let answer = cluster().ask(user, delete).await;
    note!("client", "has for the deletion of {run} from {id}: {answer:?}");
    let database = database();
    let turns = database.find_session(OWNER, id.as_str()).map(|it| database.turns(it.key));
    let is_there = turns.into_iter().flatten().any(|(_, turn)| turn == run);
    ensure!(!answer.is_done() || !is_there, GONE, "{run} is still a turn of {id}.");
}

pub(crate) async fn erase_user() {
    let user = pick(&["ann", "bob"]);
    let before = database().runs.len();
    announce(user);
    let answer = cluster().ask(None, async move |me: Tenant| me.erase_user(user).await).await;
    note!("client", "has for the deletion of {user}: {answer:?}");
    let is_left = |run: &&Run| !run.is_erased && run.row.info.user.as_deref() == Some(user);
    let left = database().runs[..before].iter().find(is_left).map(|run| run.id().clone());
    ensure!(
        !answer.is_done() || left.is_none(),
        "Erasing a user leaves nothing of them",
        "{left:?} is left."
    );
}

fn announce(what: &str) {
    note!("client", "deletes {what}");
    ledger().deletions.insert(what.into());
}
