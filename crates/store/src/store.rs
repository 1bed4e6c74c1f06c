use std::{ops::Range, path::Path, sync::Arc, time::Duration};

use async_trait::async_trait;
use bytes::Bytes;
use runstream_protocol::{
    RunId, SessionId,
    api::{Page, RunQuery, SessionInfo, SessionQuery, UsageTotal},
};

use crate::{
    Amount, Append, Appended, Backlog, Chunk, Claim, Claimed, Delivery, KeyUse, Lease, Membership,
    NodeId, Origin, PathEnd, Result, RunRow, Runs, SecretId, SecretRow, SecretWrite, SessionKey,
    SessionRow, StoredCommand, UploadRow, Uploads, UsageFilter, UserRow, Waiting, Write, Written,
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
    async fn session(&self, owner: &str, id: &SessionId, runs: Runs) -> Result<Option<SessionRow>>;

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

    /// Saves a snapshot, unless the run has one or has gone, and erases the one that it `replaces`.
    async fn save_snapshot(
        &self,
        run: &RunId,
        snapshot: Vec<u8>,
        replaces: Option<RunId>,
    ) -> Result<()>;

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

    /// The runs of these queues that wait for room, the oldest first, and at most `each` of one share.
    async fn waiting(&self, queues: Arc<[String]>, each: usize) -> Result<Vec<Waiting>>;

    /// Adds up at most `most` of the queued runs of an owner, or of one of its shares.
    async fn queued(&self, owner: &str, share: Option<&str>, most: usize) -> Result<Amount>;

    /// Notes which folder a member keeps its workspaces in, and says whether another has a different one.
    async fn compare_workspaces(&self, node: NodeId, folder: &str) -> Result<bool>;

    /// One user.
    async fn user(&self, owner: &str, user: &str) -> Result<Option<UserRow>>;

    /// Erases a user's row and secrets, and moves its usage to that of no user.
    async fn erase_user(&self, owner: &str, user: &str) -> Result<()>;

    /// A page of totals, in the order of what they are by.
    async fn usage(&self, owner: &str, filter: UsageFilter) -> Result<Page<UsageTotal>>;

    /// A user's secrets, by name.
    async fn secrets(&self, owner: &str, user: &str) -> Result<Vec<SecretRow>>;

    /// Some of the secrets of every owner: those whose ids follow this one, in order.
    async fn secrets_after(&self, id: SecretId) -> Result<Vec<SecretRow>>;

    /// Says whether it has changed anything.
    async fn write_secret(&self, id: SecretId, write: SecretWrite) -> Result<bool>;

    /// Stores an upload that has no `content`, or gives a stored one its `content`. False if that has
    /// been erased meanwhile.
    async fn write_upload(&self, upload: UploadRow) -> Result<bool>;

    /// Stores these bytes as the parts of an upload's blob from this number on, if it is still there.
    async fn write_upload_parts(&self, id: &str, first: u32, content: Bytes) -> Result<()>;

    /// One upload, of any owner.
    async fn upload(&self, id: &str) -> Result<Option<UploadRow>>;

    /// Adds up the uploads of a user, or those of the owner that have none.
    async fn uploaded(&self, owner: &str, user: Option<&str>) -> Result<Amount>;

    /// Erases a little of these uploads, and says whether it found any.
    async fn erase_uploads(&self, which: Uploads) -> Result<bool>;

    /// Gives an owner's deliveries that are due, the oldest first, and has them due again after `lease`.
    async fn take_deliveries(
        &self,
        owner: &str,
        most: usize,
        lease: Duration,
    ) -> Result<Vec<Delivery>>;

    /// Has a delivery due after this long, or erases it.
    async fn settle_delivery(&self, key: i64, retry_in: Option<Duration>) -> Result<()>;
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
    session(owner: &str, id: &SessionId, runs: Runs) -> Option<SessionRow>;
    sessions(owner: &str, query: SessionQuery) -> Page<SessionInfo>;
    has_run(session: SessionKey, run: &RunId) -> bool;
    turn(session: SessionKey, from: u64) -> Option<(u64, RunId)>;
    path(run: &RunId, end: PathEnd) -> Vec<RunId>;
    snapshot(run: &RunId) -> Option<Vec<u8>>;
    save_snapshot(run: &RunId, snapshot: Vec<u8>, replaces: Option<RunId>) -> ();
    unindexed() -> Vec<RunId>;
    index(runs: Vec<(RunId, Vec<String>)>) -> ();
    expire(age: Duration) -> usize;
    purge(session: Option<SessionKey>) -> bool;
    offered_queues() -> Vec<String>;
    unfinished_by_agent() -> Vec<(String, u32)>;
    scrub() -> ();
    backlog() -> Backlog;
    waiting(queues: Arc<[String]>, each: usize) -> Vec<Waiting>;
    queued(owner: &str, share: Option<&str>, most: usize) -> Amount;
    compare_workspaces(node: NodeId, folder: &str) -> bool;
    user(owner: &str, user: &str) -> Option<UserRow>;
    erase_user(owner: &str, user: &str) -> ();
    usage(owner: &str, filter: UsageFilter) -> Page<UsageTotal>;
    secrets(owner: &str, user: &str) -> Vec<SecretRow>;
    secrets_after(id: SecretId) -> Vec<SecretRow>;
    write_secret(id: SecretId, write: SecretWrite) -> bool;
    write_upload(upload: UploadRow) -> bool;
    write_upload_parts(id: &str, first: u32, content: Bytes) -> ();
    upload(id: &str) -> Option<UploadRow>;
    uploaded(owner: &str, user: Option<&str>) -> Amount;
    erase_uploads(which: Uploads) -> bool;
    take_deliveries(owner: &str, most: usize, lease: Duration) -> Vec<Delivery>;
    settle_delivery(key: i64, retry_in: Option<Duration>) -> ();
}
