use std::{path::Path, sync::Arc, time::Duration};

use async_trait::async_trait;
use runstream_protocol::{
    RunId, SessionId,
    api::{MessageQuery, Page, RunInfo, RunQuery, SessionInfo, SessionQuery},
};
use serde_json::Value;

use crate::{
    Admission, Append, Appended, Backlog, Chunk, Claim, Claimed, Command, IdempotencyKey, Lease,
    Membership, Origin, Result, StoredCommand, Submission, Turn,
};

/// Keeps runs and sessions for any number of hosts, which meet nowhere else.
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

    /// Queues a run. In a session, only the run whose turn it is can be claimed.
    async fn submit(&self, submission: Submission) -> Result<Admission>;

    /// Stores all of the commands or none, by [`rules::admit`](crate::rules::admit), and queues the
    /// run if it is paused. A cancelled run can be claimed out of its turn, and is then no turn.
    /// With a key that this request has used, it stores nothing, and gives the run as it stands.
    async fn command(
        &self,
        owner: &str,
        run: &RunId,
        commands: Vec<Command>,
        key: Option<IdempotencyKey>,
    ) -> Result<RunInfo>;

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

    /// The events that follow `after`: about [`CHUNK_BYTES`](crate::rules::CHUNK_BYTES) of them, if
    /// there are that many.
    async fn read(&self, run: &RunId, after: u64) -> Result<Chunk>;

    /// One run.
    async fn run(&self, owner: &str, run: &RunId) -> Result<RunInfo>;

    /// A page of runs, newest first.
    async fn runs(&self, owner: &str, query: RunQuery) -> Result<Page<RunInfo>>;

    /// Makes a session, unless the very same one is there.
    async fn create_session(
        &self,
        owner: &str,
        id: &SessionId,
        agent: &str,
        context: Option<Value>,
    ) -> Result<SessionInfo>;

    /// One session.
    async fn session(&self, owner: &str, id: &SessionId) -> Result<SessionInfo>;

    /// A page of sessions, the most recently used first.
    async fn sessions(&self, owner: &str, query: SessionQuery) -> Result<Page<SessionInfo>>;

    /// A page of a session's turns, in order. It ends early once it holds
    /// [`TURN_PAGE_BYTES`](crate::rules::TURN_PAGE_BYTES).
    async fn turns(&self, owner: &str, id: &SessionId, query: MessageQuery) -> Result<Page<Turn>>;

    /// Erases a session with its runs, and returns nothing. If some of them are unfinished, it
    /// cancels and returns those instead.
    async fn delete_session(&self, owner: &str, id: &SessionId) -> Result<Vec<RunId>>;

    /// Erases some of the sessions, and of the runs outside any, that have been finished and unused
    /// for `age`, and says how many. Ask until it says 0.
    async fn expire(&self, age: Duration) -> Result<usize>;

    /// How many unfinished runs each agent has, over every owner. It may leave out the agents whose
    /// runs some member takes.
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
    submit(submission: Submission) -> Admission;
    command(owner: &str, run: &RunId, commands: Vec<Command>, key: Option<IdempotencyKey>) -> RunInfo;
    claim(claim: Claim) -> Vec<Claimed>;
    confirm(lease: &Lease) -> bool;
    commit(appends: Arc<[Append]>) -> Vec<Appended>;
    origin(run: &RunId) -> Origin;
    commands(run: &RunId, after: u64) -> Vec<StoredCommand>;
    read(run: &RunId, after: u64) -> Chunk;
    run(owner: &str, run: &RunId) -> RunInfo;
    runs(owner: &str, query: RunQuery) -> Page<RunInfo>;
    create_session(owner: &str, id: &SessionId, agent: &str, context: Option<Value>) -> SessionInfo;
    session(owner: &str, id: &SessionId) -> SessionInfo;
    sessions(owner: &str, query: SessionQuery) -> Page<SessionInfo>;
    turns(owner: &str, id: &SessionId, query: MessageQuery) -> Page<Turn>;
    delete_session(owner: &str, id: &SessionId) -> Vec<RunId>;
    expire(age: Duration) -> usize;
    unfinished_by_agent() -> Vec<(String, u32)>;
    scrub() -> ();
    backlog() -> Backlog;
}
