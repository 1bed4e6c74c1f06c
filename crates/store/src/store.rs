use std::{ops::Range, path::Path, sync::Arc, time::Duration};

use async_trait::async_trait;
use runstream_protocol::{
    RunId, SessionId,
    api::{Page, RunQuery, SessionInfo, SessionQuery},
};

use crate::{
    Append, Appended, Backlog, Chunk, Claim, Claimed, KeyUse, Lease, Membership, Origin, PathEnd,
    Result, RunRow, SessionKey, SessionRow, StoredCommand, Write, Written,
};

/// Keeps the rows of runs and sessions for any number of hosts, which meet nowhere else.
///
/// A write is atomic, and on disk when it returns. One that fails, or whose future is dropped, may
/// have taken effect. What belongs to another `owner` is reported as unknown.
///
/// Its methods are internal to Runstream, and change between versions.
#[async_trait]
pub trait Store: Send + Sync + 'static {
    /// The file that it is kept in, if any, which no tool may reach.
    fn file(&self) -> Option<&Path> {
        None
    }

    /// Makes the caller a member that works on up to `capacity` runs at once.
    async fn join(&self, capacity: usize) -> Result<Membership>;

    /// Makes all of the changes, or none if a row is no longer as it was read.
    async fn write(&self, write: Write) -> Result<Written>;

    /// Gives runs an owner. It may give fewer than it could; ask until it gives none.
    async fn claim(&self, claim: Claim) -> Result<Vec<Claimed>>;

    /// Whether the lease holds. It is asked before a tool starts, and fails while the lease is about
    /// to run out.
    async fn confirm(&self, lease: &Lease) -> Result<bool>;

    /// Commits at most one append for each lease, and says what became of each. After a failure
    /// the same appends are sent again, and none is applied twice. With no appends, it tests
    /// whether the store can be written.
    async fn commit(&self, appends: Arc<[Append]>) -> Result<Vec<Appended>>;

    /// What the run was started with.
    async fn origin(&self, run: &RunId) -> Result<Origin>;

    /// The run's unconsumed commands with numbers above `after`, in order.
    async fn commands(&self, run: &RunId, after: u64) -> Result<Vec<StoredCommand>>;

    /// The events that follow `after`: about [`CHUNK_BYTES`](crate::paging::CHUNK_BYTES) of them, if
    /// there are that many.
    async fn read(&self, run: &RunId, after: u64) -> Result<Chunk>;

    /// These parts of a blob, joined. Those past its end are left out.
    async fn blob(&self, id: &str, parts: Range<u32>) -> Result<Vec<u8>>;

    /// One run.
    async fn run(&self, owner: &str, run: &RunId) -> Result<RunRow>;

    /// A page of runs, newest first.
    async fn runs(&self, owner: &str, query: RunQuery) -> Result<Page<RunRow>>;

    /// The request that has used this idempotency key.
    async fn key_use(&self, owner: &str, key: &str) -> Result<Option<KeyUse>>;

    /// One session, even if it is being deleted.
    async fn session(&self, owner: &str, id: &SessionId) -> Result<Option<SessionRow>>;

    /// A page of the sessions that are not being deleted, the most recently used first.
    async fn sessions(&self, owner: &str, query: SessionQuery) -> Result<Page<SessionInfo>>;

    /// Whether the run is the session's own, or inherited by it.
    async fn has_run(&self, session: SessionKey, run: &RunId) -> Result<bool>;

    /// The session's lowest turn from this one on, and its run, which may be inherited.
    async fn turn(&self, session: SessionKey, from: u64) -> Result<Option<(u64, RunId)>>;

    /// The run and its ancestors as far back as `end`, the oldest first.
    async fn path(&self, run: &RunId, end: PathEnd) -> Result<Vec<RunId>>;

    /// The conversation as it stood after a finished run, in the host's own encoding, if that was
    /// saved.
    async fn snapshot(&self, run: &RunId) -> Result<Option<Vec<u8>>>;

    /// Saves a snapshot, unless the run has one or has gone.
    async fn save_snapshot(&self, run: &RunId, snapshot: Vec<u8>) -> Result<()>;

    /// Some of the runs that were stored before there was a full-text index, and are not yet in it.
    async fn unindexed(&self) -> Result<Vec<RunId>>;

    /// Adds the [`Append::words`] of such runs.
    async fn index(&self, runs: Vec<(RunId, Vec<String>)>) -> Result<()>;

    /// Deletes some of the sessions, and of the runs outside any, that have been finished and unused
    /// for `age`, and says how many. Ask until it says 0, and then purge.
    async fn expire(&self, age: Duration) -> Result<usize>;

    /// Erases a little of what has been deleted, in this session or anywhere, and says whether it
    /// found any. A run that a fork has inherited becomes that fork's own.
    ///
    /// A session that is named loses its unfinished runs too, and their owners are fenced. Otherwise
    /// one that has any is passed over.
    async fn purge(&self, session: Option<SessionKey>) -> Result<bool>;

    /// The queues from which some member takes runs.
    async fn offered_queues(&self) -> Result<Vec<String>>;

    /// How many unfinished runs are in the queue of each agent's name, over every owner.
    async fn unfinished_by_agent(&self) -> Result<Vec<(String, u32)>>;

    /// Does now what it would do later: clears its copies of what was erased, and frees the runs of
    /// members that have gone.
    async fn scrub(&self) -> Result<()>;

    /// Counts over every owner.
    async fn backlog(&self) -> Result<Backlog>;
}

macro_rules! forward {
    ($($method:ident($($name:ident: $type:ty),*) -> $output:ty;)*) => {
        #[async_trait]
        impl<S: Store + ?Sized> Store for Arc<S> {
            fn file(&self) -> Option<&Path> {
                (**self).file()
            }

            $(async fn $method(&self, $($name: $type),*) -> Result<$output> {
                (**self).$method($($name),*).await
            })*
        }
    };
}

forward! {
    join(capacity: usize) -> Membership;
    write(write: Write) -> Written;
    claim(claim: Claim) -> Vec<Claimed>;
    confirm(lease: &Lease) -> bool;
    commit(appends: Arc<[Append]>) -> Vec<Appended>;
    origin(run: &RunId) -> Origin;
    commands(run: &RunId, after: u64) -> Vec<StoredCommand>;
    read(run: &RunId, after: u64) -> Chunk;
    blob(id: &str, parts: Range<u32>) -> Vec<u8>;
    run(owner: &str, run: &RunId) -> RunRow;
    runs(owner: &str, query: RunQuery) -> Page<RunRow>;
    key_use(owner: &str, key: &str) -> Option<KeyUse>;
    session(owner: &str, id: &SessionId) -> Option<SessionRow>;
    sessions(owner: &str, query: SessionQuery) -> Page<SessionInfo>;
    has_run(session: SessionKey, run: &RunId) -> bool;
    turn(session: SessionKey, from: u64) -> Option<(u64, RunId)>;
    path(run: &RunId, end: PathEnd) -> Vec<RunId>;
    snapshot(run: &RunId) -> Option<Vec<u8>>;
    save_snapshot(run: &RunId, snapshot: Vec<u8>) -> ();
    unindexed() -> Vec<RunId>;
    index(runs: Vec<(RunId, Vec<String>)>) -> ();
    expire(age: Duration) -> usize;
    purge(session: Option<SessionKey>) -> bool;
    offered_queues() -> Vec<String>;
    unfinished_by_agent() -> Vec<(String, u32)>;
    scrub() -> ();
    backlog() -> Backlog;
}
