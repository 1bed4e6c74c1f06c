//! A real store, with faults put in front of it.

use async_trait::async_trait;
use runstream_store::{Result, *};

use crate::support::*;

pub(crate) enum Op<'a> {
    Commit(&'a [Append]),
    Claim,
    /// What only a tenant asks for.
    Request,
    ReadLog,
    ReadBlob,
    Read,
    Confirm,
}

pub(crate) enum Fault {
    None,
    Fails,
    /// It takes effect, and the caller is told that it failed.
    AnswerLost,
    /// The process dies before it, or just after. Nothing is answered from then on.
    Dies {
        after: bool,
    },
    /// What it reads is damaged.
    Damaged,
    /// The run that it reads has just been erased.
    Erased(RunId),
    /// The run of this append is taken from its owner first.
    Evicted(Append),
    /// This command is stored first.
    Overtaken(RunId, Command),
}

type Plan = Box<dyn FnMut(Op<'_>) -> Fault + Send>;

pub(crate) struct Faulty {
    inner: Arc<SqliteStore>,
    plan: Mutex<Plan>,
    pub(crate) dead: CancellationToken,
}

impl Faulty {
    pub(crate) fn new(
        disk: &Disk,
        plan: impl FnMut(Op<'_>) -> Fault + Send + 'static,
    ) -> Arc<Self> {
        let (inner, plan) = (disk.store.clone(), Mutex::new(Box::new(plan) as Plan));
        Arc::new(Self { inner, plan, dead: CancellationToken::new() })
    }

    async fn pass<T>(&self, op: Op<'_>, work: impl Future<Output = Result<T>>) -> Result<T> {
        let fault = match self.dead.is_cancelled() {
            true => Fault::Dies { after: false },
            false => self.plan.lock()(op),
        };
        let failure = Err(StoreError::Failed("The disk is full.".into()));
        match fault {
            Fault::None => work.await,
            Fault::Fails => failure,
            Fault::AnswerLost => work.await.and(failure),
            Fault::Damaged => Err(StoreError::Damaged("a bad checksum".into())),
            Fault::Erased(run) => Err(Refusal::UnknownRun(run).into()),
            Fault::Evicted(mut append) => {
                (append.lines, append.progress) = (append.lines.slice(0, 0), None);
                (append.consumed, append.release) = (Vec::new(), Some(Release::Handover));
                self.inner.commit([append].into()).await.unwrap();
                work.await
            }
            Fault::Overtaken(run, command) => {
                let list = vec![Encoded { value: command, blobs: Vec::new(), size: 0 }];
                let commands = Commands { list, ..Commands::default() };
                Repository::new(self.inner.clone()).command(OWNER, &run, commands).await.unwrap();
                work.await
            }
            Fault::Dies { after } => {
                if after {
                    work.await?;
                }
                self.dead.cancel();
                std::future::pending().await
            }
        }
    }
}

macro_rules! pass_on {
    ($($method:ident($($name:ident: $type:ty),*) -> $output:ty = $op:expr;)*) => {
        #[async_trait]
        impl Store for Faulty {
            $(async fn $method(&self, $($name: $type),*) -> Result<$output> {
                self.pass($op, self.inner.$method($(Clone::clone(&$name)),*)).await
            })*
        }
    };
}

pass_on! {
    join(capacity: usize) -> Membership = Op::Request;
    write(write: Write) -> Written = Op::Request;
    claim(claim: Claim) -> Vec<Claimed> = Op::Claim;
    confirm(lease: &Lease) -> bool = Op::Confirm;
    commit(appends: Arc<[Append]>) -> Vec<Appended> = Op::Commit(&appends);
    origin(run: &RunId) -> Origin = Op::Read;
    commands(run: &RunId, after: u64) -> Vec<StoredCommand> = Op::Read;
    read(run: &RunId, after: u64) -> Chunk = Op::ReadLog;
    blob(id: &str, parts: std::ops::Range<u32>) -> Vec<u8> = Op::ReadBlob;
    run(owner: &str, run: &RunId) -> RunRow = Op::Request;
    runs(owner: &str, query: RunQuery) -> Page<RunRow> = Op::Read;
    key_use(owner: &str, key: &str) -> Option<KeyUse> = Op::Request;
    session(owner: &str, id: &SessionId, runs: Runs) -> Option<SessionRow> = Op::Request;
    sessions(owner: &str, query: SessionQuery) -> Page<SessionInfo> = Op::Read;
    has_run(session: SessionKey, run: &RunId) -> bool = Op::Request;
    turn(session: SessionKey, from: u64) -> Option<(u64, RunId)> = Op::Read;
    path(run: &RunId, end: PathEnd) -> Vec<RunId> = Op::Read;
    snapshot(run: &RunId) -> Option<Vec<u8>> = Op::Read;
    save_snapshot(run: &RunId, snapshot: Vec<u8>, replaces: Option<RunId>) -> () = Op::Read;
    unindexed() -> Vec<RunId> = Op::Read;
    index(runs: Vec<(RunId, Vec<String>)>) -> () = Op::Request;
    expire(age: Duration) -> usize = Op::Request;
    purge(session: Option<SessionKey>) -> bool = Op::Request;
    offered_queues() -> Vec<String> = Op::Read;
    unfinished_by_agent() -> Vec<(String, u32)> = Op::Request;
    scrub() -> () = Op::Request;
    backlog() -> Backlog = Op::Read;
    waiting(queues: Arc<[String]>, each: usize) -> Vec<Waiting> = Op::Read;
    queued(owner: &str, share: Option<&str>, most: usize) -> Amount = Op::Read;
    compare_workspaces(node: NodeId, folder: &str) -> bool = Op::Read;
    user(owner: &str, user: &str) -> Option<UserRow> = Op::Read;
    erase_user(owner: &str, user: &str) -> () = Op::Read;
    usage(owner: &str, filter: UsageFilter) -> Page<UsageTotal> = Op::Read;
    secrets(owner: &str, user: &str) -> Vec<SecretRow> = Op::Read;
    secrets_after(id: SecretId) -> Vec<SecretRow> = Op::Read;
    write_secret(id: SecretId, write: SecretWrite) -> bool = Op::Read;
    write_upload(upload: UploadRow) -> bool = Op::Read;
    write_upload_parts(id: &str, first: u32, content: bytes::Bytes) -> () = Op::Read;
    upload(id: &str) -> Option<UploadRow> = Op::Read;
    uploaded(owner: &str, user: Option<&str>) -> Amount = Op::Read;
    erase_uploads(which: Uploads) -> bool = Op::Read;
    take_deliveries(owner: &str, most: usize, lease: Duration) -> Vec<Delivery> = Op::Read;
    settle_delivery(key: i64, retry_in: Option<Duration>) -> () = Op::Read;
}

/// Whether one of the appends holds an event of this type, at any depth.
pub(crate) fn carries(appends: &[Append], kind: &str) -> bool {
    let mut lines = appends.iter().flat_map(|append| append.lines.iter());
    lines.any(|line| line.parse().unwrap().kind.innermost().type_name() == kind)
}
