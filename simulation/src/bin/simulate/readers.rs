//! Readers, which go on from their cursors on any node. Each event is checked as it is seen.

use std::sync::Arc;

use parking_lot::Mutex;
use runstream_host::{HostError, SessionBatch, Tenant};
use runstream_protocol::{
    RunId,
    api::{RunStatus, SessionEvent},
};
use runstream_simulation::{note, store::Database};
use runstream_store::SessionKey;
use tokio::time::sleep;

use crate::{
    cluster::{Answer, cluster, database, ledger},
    ledger::{KnownRun, KnownSession},
    machine::Process,
    messages::LARGE_BYTES,
    runner::{ensure, fail},
    scenario::{one_in, pick, up_to},
};

const ON_DISK: &str = "An event is on disk before any reader sees it, and never changes";
const ONCE_IN_ORDER: &str = "A reader gets each later event once, in order";
const SESSION_STREAM: &str = "A session's stream has each event once, from any cursor";

/// How far one reader has come in a session's stream.
#[derive(Debug, Default)]
pub(crate) struct Watch {
    cursor: Option<String>,
    /// Each turn, and its latest event.
    turns: Vec<(RunId, u64)>,
    /// Of the latest state: the head, and how many messages wait.
    state: Option<(Option<RunId>, usize)>,
    has_ended: bool,
}

/// Reads a run to its end, from its start or from somewhere in it.
pub(crate) fn follow_run(KnownRun { id, user, .. }: KnownRun) {
    let last_seq = database().ever(&id).map_or(0, |run| run.row.info.last_seq);
    let cursor = Arc::new(Mutex::new(pick(&[0, fastrand::u64(..=last_seq)])));
    follow(user, id.clone(), move |me| {
        let (id, cursor) = (id.clone(), cursor.clone());
        async move {
            let after = *cursor.lock();
            note!(Process::current_name(), "has a reader of {id} after {after}");
            let mut reader = me.read(&id, after).await?;
            while let Some(batch) = reader.next().await? {
                batch.iter().for_each(|(seq, json)| see(&me, &id, &mut cursor.lock(), seq, json));
                if one_in(16) {
                    sleep(up_to(400)).await;
                }
            }
            let (cursor, database) = (*cursor.lock(), database());
            let run = database.ever(&id).filter(|run| run.status().is_finished());
            let end = run.map(|run| run.row.info.last_seq);
            ensure!(end == Some(cursor), ONCE_IN_ORDER, "A reader of {id} ended after {cursor}.");
            Ok(())
        }
    });
}

/// Waits until a run has ended or paused.
pub(crate) fn wait_for_run(KnownRun { id, user, .. }: KnownRun) {
    follow(user, id.clone(), move |me| {
        let id = id.clone();
        async move {
            let status = me.wait(&id).await?.status;
            let is_at_rest = status.is_finished() || status == RunStatus::Paused;
            ensure!(is_at_rest, "A wait lasts until the run is at rest", "{id} was {status}.");
            Ok(())
        }
    });
}

/// Asks one node after another, until one has seen the request through or the run has been erased.
fn follow<F>(
    user: Option<&'static str>,
    run: RunId,
    request: impl Fn(Tenant) -> F + Clone + Send + 'static,
) where
    F: Future<Output = Result<(), HostError>> + Send,
{
    ledger().followers += 1;
    tokio::spawn(async move {
        loop {
            match cluster().ask(user, request.clone()).await {
                Answer::Done(()) => break,
                Answer::Unknown | Answer::Refused(HostError::ShuttingDown) => reconnect().await,
                Answer::Refused(refusal) => {
                    let is_erased = database().ever(&run).is_some_and(|run| run.is_erased);
                    ensure!(is_erased, ONCE_IN_ORDER, "A reader of {run} was told: {refusal}");
                    break;
                }
            }
        }
        ledger().followers -= 1;
    });
}

async fn reconnect() {
    database().count("readers that resumed");
    sleep(up_to(pick(&[20, 500]))).await;
}

fn see(me: &Tenant, run: &RunId, cursor: &mut u64, seq: u64, json: &[u8]) {
    ensure!(seq == *cursor + 1, ONCE_IN_ORDER, "Event {seq} of {run} came after {cursor}.");
    *cursor = seq;
    let database = database();
    let commit = database.ever(run).and_then(|run| run.commit_of(seq));
    let stored = commit.and_then(|commit| commit.lines.iter().find(|line| line.seq == seq));
    // The stored line has a reference in place of most of a large message.
    let is_stored = stored.is_some_and(|stored| match me.has_references(stored.json) {
        true => json.len() > LARGE_BYTES && json[..1000] == stored.json[..1000],
        false => json == stored.json,
    });
    ensure!(is_stored, ON_DISK, "A reader of {run} saw {:.300}", String::from_utf8_lossy(json));
}

/// Reads a session's stream until the session is deleted.
pub(crate) fn follow_session() {
    let KnownSession { id, user, .. } = pick(&ledger().sessions);
    let place = ledger().watches.len();
    ledger().watches.push(Watch::default());
    let read = async move |me: Tenant| {
        let cursor = ledger().watches[place].cursor.clone();
        note!(Process::current_name(), "has a reader of {id} after {cursor:?}");
        let mut reader = me.read_session(&id, cursor.as_deref()).await?;
        while let Some(batch) = reader.next().await? {
            ledger().watches[place].take(&me, &batch);
        }
        Ok(())
    };
    tokio::spawn(async move {
        while let Answer::Unknown | Answer::Refused(HostError::ShuttingDown) =
            cluster().ask(user, read.clone()).await
        {
            reconnect().await;
        }
        let watch = &mut ledger().watches[place];
        let is_deleted = watch.session().is_none_or(|key| database().session_at(key).deleted);
        ensure!(
            is_deleted,
            SESSION_STREAM,
            "The stream of a session that is there ended: {watch:?}"
        );
        watch.has_ended = true;
    });
}

impl Watch {
    fn session(&self) -> Option<SessionKey> {
        self.cursor.as_ref()?.split('.').next()?.parse().ok().map(SessionKey)
    }

    fn take(&mut self, me: &Tenant, batch: &SessionBatch) {
        for (cursor, json) in batch.iter() {
            self.cursor = Some(cursor.to_string());
            match (serde_json::from_slice(json), self.turns.last_mut()) {
                (Ok(SessionEvent::Run(event)), Some((run, seen))) => {
                    see(me, run, seen, event.seq, json)
                }
                (Ok(SessionEvent::TurnStarted { run }), _) => self.turns.push((run.id, 0)),
                (Ok(SessionEvent::SessionUpdated { session, waiting }), _) => {
                    self.state = Some((session.head, waiting.len()));
                }
                (Ok(SessionEvent::SessionDeleted {}), _) => {}
                _ => fail(SESSION_STREAM, &String::from_utf8_lossy(json)),
            }
        }
    }

    /// Whether it has had all of a session that is at rest, each turn once and in order.
    pub(crate) fn has_caught_up(&self, database: &Database) -> bool {
        let Some(key) = self.session().filter(|_| !self.has_ended) else { return self.has_ended };
        let (session, turns) = (database.session_at(key), database.turns(key));
        let whole = turns.iter().filter_map(|(_, id)| database.ever(id));
        let seen = self.turns.iter().filter(|(id, _)| turns.iter().any(|(_, turn)| turn == id));
        (!session.deleted && self.state == Some((session.info.head.clone(), 0)))
            && seen.cloned().eq(whole.map(|run| (run.id().clone(), run.row.info.last_seq)))
    }
}
