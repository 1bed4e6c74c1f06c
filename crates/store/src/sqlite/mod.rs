//! The store in one SQLite file.

mod admit;
mod anchor;
mod claim;
mod commit;
mod erase;
mod journal;
mod open;
mod owned;
mod runs;
mod segments;
mod sessions;
mod sql;
mod writer;

use std::{
    fmt,
    fs::File,
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
        mpsc,
    },
    thread::JoinHandle,
    time::Duration,
};

use async_trait::async_trait;
use futures_util::stream;
use parking_lot::Mutex;
use runstream_protocol::{
    RunId, SessionId,
    api::{MessageQuery, Page, RunInfo, RunQuery, RunStatus, SessionInfo, SessionQuery},
};
use rusqlite::Connection;
use serde_json::Value;
use tokio::{
    sync::{Semaphore, broadcast, oneshot},
    task::JoinSet,
};

use crate::{
    Admission, Append, Appended, Backlog, Chunk, Claim, Claimed, Command, IdempotencyKey, Lease,
    Membership, NodeId, Notice, Origin, Result, Store, StoreError, StoredCommand, Submission, Turn,
};
use anchor::Anchor;
use owned::OwnedRuns;
use sql::Sql;
use writer::{Announcement, Change, Job, Member, Writer};

const READ_CONNECTIONS: usize = 4;
/// A member that falls this far behind is told that it has missed some.
const NOTICE_BACKLOG: usize = 1024;

/// A store in one SQLite file, which one process holds at a time. Dropping it closes the file.
pub struct SqliteStore {
    path: PathBuf,
    anchor: Arc<Anchor>,
    secret: [u8; 32],
    owned: Arc<OwnedRuns>,
    idle_readers: Arc<Mutex<Vec<Connection>>>,
    read_permits: Arc<Semaphore>,
    /// Each job has a caller who waits for it, which bounds their number.
    jobs: mpsc::Sender<Job>,
    notices: broadcast::Sender<Announcement>,
    nodes: AtomicU64,
    writer: Option<JoinHandle<()>>,
    _lock: File,
}

impl SqliteStore {
    /// Opens the file, or makes it. This blocks while an earlier process's work is recovered.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, StoreError> {
        let path = path.as_ref();
        Self::start(path).map_err(|why| why.on_opening(path.display()))
    }

    fn start(path: &Path) -> Result<Self> {
        let open::Opened { path, db, lock, secret } = open_at_rest(path)?;
        let (owned, notices) =
            (Arc::<OwnedRuns>::default(), broadcast::Sender::new(NOTICE_BACKLOG));
        let anchor = Arc::new(Anchor::new(&path));
        let writer = Writer::new(db, anchor.clone(), owned.clone(), notices.clone());
        let (jobs, queue) = mpsc::channel();
        let thread = std::thread::Builder::new().name("runstream-store".into());
        let writer = thread
            .spawn(move || writer.serve(&queue))
            .map_err(|error| StoreError::Failed(format!("Its thread did not start: {error}.")))?;
        Ok(Self {
            path,
            anchor,
            secret,
            owned,
            idle_readers: Arc::default(),
            read_permits: Arc::new(Semaphore::new(READ_CONNECTIONS)),
            jobs,
            notices,
            nodes: AtomicU64::new(0),
            writer: Some(writer),
            _lock: lock,
        })
    }

    async fn send<T>(&self, job: impl FnOnce(oneshot::Sender<Result<T>>) -> Job) -> Result<T> {
        let (reply, outcome) = oneshot::channel();
        self.jobs.send(job(reply)).map_err(|_| StoreError::Closed)?;
        outcome.await.unwrap_or(Err(StoreError::Closed))
    }

    async fn change<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Change<'_>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.send(|reply| Job::shared(work, reply)).await
    }

    async fn write<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Writer) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let checked = |writer: &mut Writer| writer.check_files().and_then(|()| work(writer));
        self.send(|reply| Job::Alone(Box::new(|writer| drop(reply.send(checked(writer)))))).await
    }

    /// The wait for a connection is a task of its own. A caller that is not polled, such as the
    /// reader of a stalled client, would otherwise be handed a permit and keep it from everyone.
    async fn query<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Connection, &OwnedRuns) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let permits = self.read_permits.clone();
        let (idle, owned, anchor) =
            (self.idle_readers.clone(), self.owned.clone(), self.anchor.clone());
        let read = move |permit| {
            let pooled = idle.lock().pop();
            let db = pooled.map_or_else(|| open::connect(anchor.path()?), Ok)?;
            let outcome = work(&db, &owned);
            idle.lock().push(db);
            drop(permit);
            outcome
        };
        let mut task = JoinSet::new();
        task.spawn(async move {
            let permit = permits.acquire_owned().await;
            tokio::task::spawn_blocking(move || read(permit)).await
        });
        let outcome = task.join_next().await.and_then(|joined| joined.ok()?.ok());
        outcome.unwrap_or(Err(StoreError::Closed))
    }
}

/// Opens the file with every event in a segment, and no run owned.
pub(crate) fn open_at_rest(path: &Path) -> Result<open::Opened> {
    let opened = open::open(path)?;
    let db = &opened.db;
    sql::transaction(db, || journal::recover(db).and_then(|()| claim::requeue_all(db)))?;
    Ok(opened)
}

impl Drop for SqliteStore {
    fn drop(&mut self) {
        self.idle_readers.lock().clear();
        self.jobs.send(Job::Close).ok();
        self.writer.take().map(JoinHandle::join);
    }
}

impl fmt::Debug for SqliteStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SqliteStore").field("path", &self.path).finish_non_exhaustive()
    }
}

/// A node is a member for as long as this lives.
struct Presence {
    node: NodeId,
    jobs: mpsc::Sender<Job>,
    notices: broadcast::Receiver<Announcement>,
}

impl Presence {
    async fn next(mut self) -> Option<(Notice, Self)> {
        loop {
            match self.notices.recv().await {
                Ok((from, _)) if from == Some(self.node) => {}
                Ok((_, notice)) => return Some((notice, self)),
                Err(broadcast::error::RecvError::Lagged(_)) => return Some((Notice::Missed, self)),
                Err(broadcast::error::RecvError::Closed) => return None,
            }
        }
    }
}

impl Drop for Presence {
    fn drop(&mut self) {
        let node = self.node;
        self.jobs.send(Job::Alone(Box::new(move |writer| writer.leave(node)))).ok();
    }
}

#[async_trait]
impl Store for SqliteStore {
    fn file(&self) -> Option<&Path> {
        Some(&self.path)
    }

    async fn join(&self, capacity: usize) -> Result<Membership> {
        let node = NodeId(self.nodes.fetch_add(1, Ordering::Relaxed));
        let presence =
            Presence { node, jobs: self.jobs.clone(), notices: self.notices.subscribe() };
        let member = Member { capacity, last_claim: None };
        self.write(move |writer| Ok(writer.members.insert(node, member))).await?;
        let notices = Box::pin(stream::unfold(presence, Presence::next));
        let commit_interval = Duration::from_millis(5);
        Ok(Membership { node, secret: self.secret, commit_interval, notices })
    }

    async fn submit(&self, submission: Submission) -> Result<Admission> {
        self.change(move |change| change.submit(&submission)).await
    }

    async fn command(
        &self,
        owner: &str,
        run: &RunId,
        commands: Vec<Command>,
        key: Option<IdempotencyKey>,
    ) -> Result<RunInfo> {
        let (owner, run) = (owner.to_owned(), run.clone());
        self.change(move |change| change.command(&owner, &run, &commands, key.as_ref())).await
    }

    async fn claim(&self, claim: Claim) -> Result<Vec<Claimed>> {
        self.write(move |writer| writer.claim(&claim)).await
    }

    async fn confirm(&self, lease: &Lease) -> Result<bool> {
        Ok(self.owned.read().get(&lease.run).is_some_and(|run| run.claimed.lease == *lease))
    }

    async fn commit(&self, appends: Arc<[Append]>) -> Result<Vec<Appended>> {
        self.write(move |writer| writer.commit(&appends)).await
    }

    async fn origin(&self, run: &RunId) -> Result<Origin> {
        let run = run.clone();
        self.query(move |db, _| runs::origin(db, &run)).await
    }

    async fn commands(&self, run: &RunId, after: u64) -> Result<Vec<StoredCommand>> {
        let run = run.clone();
        self.query(move |db, _| runs::commands(db, &run, after)).await
    }

    async fn read(&self, run: &RunId, after: u64) -> Result<Chunk> {
        let run = run.clone();
        self.query(move |db, owned| runs::read(db, owned, &run, after)).await
    }

    async fn run(&self, owner: &str, run: &RunId) -> Result<RunInfo> {
        let (owner, run) = (owner.to_owned(), run.clone());
        self.query(move |db, owned| runs::one(db, owned, &owner, &run)).await
    }

    async fn runs(&self, owner: &str, query: RunQuery) -> Result<Page<RunInfo>> {
        let owner = owner.to_owned();
        self.query(move |db, owned| runs::list(db, owned, &owner, &query)).await
    }

    async fn create_session(
        &self,
        owner: &str,
        id: &SessionId,
        agent: &str,
        context: Option<Value>,
    ) -> Result<SessionInfo> {
        let (owner, id, agent) = (owner.to_owned(), id.clone(), agent.to_owned());
        self.change(move |change| sessions::create(change.db, &owner, &id, &agent, context)).await
    }

    async fn session(&self, owner: &str, id: &SessionId) -> Result<SessionInfo> {
        let (owner, id) = (owner.to_owned(), id.clone());
        self.query(move |db, _| Ok(sessions::find(db, &owner, &id)?.info)).await
    }

    async fn sessions(&self, owner: &str, query: SessionQuery) -> Result<Page<SessionInfo>> {
        let owner = owner.to_owned();
        self.query(move |db, _| sessions::list(db, &owner, &query)).await
    }

    async fn turns(&self, owner: &str, id: &SessionId, query: MessageQuery) -> Result<Page<Turn>> {
        let (owner, id) = (owner.to_owned(), id.clone());
        self.query(move |db, owned| sessions::turns(db, owned, &owner, &id, &query)).await
    }

    async fn delete_session(&self, owner: &str, id: &SessionId) -> Result<Vec<RunId>> {
        loop {
            let (whose, session) = (owner.to_owned(), id.clone());
            if self.write(move |writer| writer.delete_session(&whose, &session)).await? {
                return Ok(Vec::new());
            }
            let (whose, session) = (owner.to_owned(), id.clone());
            let unfinished = self.change(move |change| change.cancel_all(&whose, &session)).await?;
            if !unfinished.is_empty() {
                return Ok(unfinished);
            }
        }
    }

    async fn expire(&self, age: Duration) -> Result<usize> {
        self.write(move |writer| writer.expire(age)).await
    }

    async fn unfinished_by_agent(&self) -> Result<Vec<(String, u32)>> {
        let sql = "SELECT agent, count(*) FROM runs INDEXED BY runs_unfinished
            WHERE ended_at IS NULL GROUP BY agent ORDER BY agent";
        self.query(|db, _| db.all(sql, [], |row| row.try_into())).await
    }

    async fn scrub(&self) -> Result<()> {
        self.write(Writer::scrub).await
    }

    async fn backlog(&self) -> Result<Backlog> {
        self.query(|db, _| {
            let queued = admit::total(db, RunStatus::Queued)?;
            Ok(Backlog { queued, paused: admit::total(db, RunStatus::Paused)? })
        })
        .await
    }
}
