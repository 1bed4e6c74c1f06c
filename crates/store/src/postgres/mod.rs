//! The store in a PostgreSQL database, which any number of nodes share.
//!
//! Every write is one statement, which calls a function in `functions`. So it needs nothing more
//! from a node once it is sent, and a node that freezes or is cut off holds up no other.

mod commit;
#[cfg(feature = "sqlite")]
mod copy;
mod database;
mod digest;
mod logs;
mod member;
mod notices;
mod pieces;
mod queues;
mod runs;
mod schema;
mod search;
mod sessions;
mod settings;
mod sql;
mod tls;
mod uploads;
mod users;
mod write;

use std::{fmt, ops::Range, sync::Arc, time::Duration};

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::future::join_all;
use runstream_protocol::{
    RunId, SessionId,
    api::{Page, RunQuery, SessionInfo, SessionQuery, UsageTotal},
};
use tokio::sync::mpsc;

#[cfg(feature = "sqlite")]
pub use copy::{Copied, copy};
pub(crate) use settings::Settings;

use crate::{
    Amount, Append, Appended, Backlog, Chunk, Claim, Claimed, Delivery, KeyUse, Lease, Location,
    Membership, NodeId, Origin, PathEnd, Result, RunRow, Runs, SecretId, SecretRow, SecretWrite,
    SessionKey, SessionRow, Store, StoreError, StoredCommand, UploadRow, Uploads, UsageFilter,
    UserRow, Waiting, Write, Written, packing::unpack_all,
};
use database::{Database, Lane};
use sql::{name, number, params};

const EXPIRED_PER_ROUND: i64 = 64;
const PURGED_PER_ROUND: i64 = 16;
/// Older than anything stored, and yet within the range of PostgreSQL's times.
const LONGEST_AGE: Duration = Duration::from_secs(1000 * 365 * 24 * 60 * 60);

/// A store in the schema `runstream` of a PostgreSQL database, which many hosts can share.
pub struct PostgresStore {
    label: String,
    db: Arc<Database>,
    secret: [u8; 32],
    digest_key: Arc<digest::DigestKey>,
    tails: commit::Tails,
    reads: mpsc::UnboundedSender<logs::ReadRequest>,
    leaving: member::Leaving,
}

impl PostgresStore {
    /// Connects to a URL such as `postgres://user@host/database?sslmode=verify-full`, and makes or
    /// upgrades the schema. The store works for as long as the current Tokio runtime does.
    pub async fn connect(url: &str) -> Result<Self, StoreError> {
        let (settings, label) = (Settings::parse(url)?, Location::Postgres(url).to_string());
        let db = Database::new(settings).map_err(|why| why.on_opening(&label))?;
        let secret = schema::prepare(&db).await.map_err(|why| why.on_opening(&label))?;
        let (reads, queue) = mpsc::unbounded_channel();
        tokio::spawn(logs::follow(db.clone(), queue));
        let (tails, leaving) = (commit::Tails::default(), member::Leaving::default());
        let digest_key = Arc::new(digest::DigestKey::new(&secret)?);
        Ok(Self { label, db, secret, digest_key, tails, reads, leaving })
    }
}

impl fmt::Debug for PostgresStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PostgresStore").field("url", &self.label).finish_non_exhaustive()
    }
}

#[async_trait]
impl Store for PostgresStore {
    async fn join(&self, capacity: usize) -> Result<Membership> {
        self.admit_member(capacity).await
    }

    async fn write(&self, write: Write) -> Result<Written> {
        self.write_rows(write).await
    }

    async fn claim(&self, claim: Claim) -> Result<Vec<Claimed>> {
        self.take_runs(claim).await
    }

    async fn confirm(&self, lease: &Lease) -> Result<bool> {
        self.check_lease(lease).await
    }

    async fn commit(&self, appends: Arc<[Append]>) -> Result<Vec<Appended>> {
        self.append_all(&appends).await
    }

    async fn origin(&self, run: &RunId) -> Result<Origin> {
        self.find_origin(run).await
    }

    async fn commands(&self, run: &RunId, after: u64) -> Result<Vec<StoredCommand>> {
        self.find_commands(run, after).await
    }

    async fn read(&self, run: &RunId, after: u64) -> Result<Chunk> {
        self.read_log(run, after).await
    }

    async fn blob(&self, id: &str, parts: Range<u32>) -> Result<Vec<u8>> {
        let sql = "SELECT data FROM runstream.blob_parts
            WHERE blob = $1 AND number >= $2 AND number < $3 ORDER BY number";
        let params = params![id.to_owned(), number(parts.start), number(parts.end)];
        let rows = self.db.all(sql, params).await?;
        unpack_all(&rows.iter().map(|row| row.get("data")).collect::<Result<Vec<&[u8]>>>()?)
    }

    async fn run(&self, owner: &str, run: &RunId) -> Result<RunRow> {
        self.find_run(owner, run).await
    }

    async fn runs(&self, owner: &str, query: RunQuery) -> Result<Page<RunRow>> {
        self.list_runs(owner, query).await
    }

    async fn key_use(&self, owner: &str, key: &str) -> Result<Option<KeyUse>> {
        self.find_key_use(owner, key).await
    }

    async fn session(&self, owner: &str, id: &SessionId, runs: Runs) -> Result<Option<SessionRow>> {
        self.find_session(owner, id, runs).await
    }

    async fn sessions(&self, owner: &str, query: SessionQuery) -> Result<Page<SessionInfo>> {
        self.list_sessions(owner, query).await
    }

    async fn has_run(&self, session: SessionKey, run: &RunId) -> Result<bool> {
        self.holds_run(session, run).await
    }

    async fn turn(&self, session: SessionKey, from: u64) -> Result<Option<(u64, RunId)>> {
        self.find_turn(session, from).await
    }

    async fn path(&self, run: &RunId, end: PathEnd) -> Result<Vec<RunId>> {
        self.find_path(run, end).await
    }

    async fn snapshot(&self, run: &RunId) -> Result<Option<Vec<u8>>> {
        self.find_snapshot(run).await
    }

    async fn save_snapshot(
        &self,
        run: &RunId,
        snapshot: Vec<u8>,
        replaces: Option<RunId>,
    ) -> Result<()> {
        self.insert_snapshot(run, &snapshot, replaces).await
    }

    async fn unindexed(&self) -> Result<Vec<RunId>> {
        self.unindexed_runs().await
    }

    async fn index(&self, runs: Vec<(RunId, Vec<String>)>) -> Result<()> {
        self.backfill(runs).await
    }

    async fn expire(&self, age: Duration) -> Result<usize> {
        let params = params![age.min(LONGEST_AGE).as_secs_f64(), EXPIRED_PER_ROUND];
        let row = self.db.one(Lane::Requests, "SELECT runstream.expire($1, $2)", params).await?;
        Ok(row.count("expire")? as usize)
    }

    async fn purge(&self, session: Option<SessionKey>) -> Result<bool> {
        let params = params![session.map(|key| key.0), PURGED_PER_ROUND];
        self.db.one(Lane::Requests, "SELECT runstream.purge($1, $2)", params).await?.get("purge")
    }

    async fn offered_queues(&self) -> Result<Vec<String>> {
        let sql =
            "SELECT DISTINCT unnest(queues) AS queue FROM runstream.nodes WHERE expires_at > now()";
        self.db.all(sql, params![]).await?.iter().map(|row| row.name("queue")).collect()
    }

    async fn unfinished_by_agent(&self) -> Result<Vec<(String, u32)>> {
        let sql = "SELECT agent, count(*) FROM runstream.runs
            WHERE ended_at IS NULL AND agent = coalesce(queue, agent) GROUP BY agent ORDER BY agent";
        let rows = self.db.all(sql, params![]).await?;
        rows.iter().map(|row| Ok((row.name("agent")?, row.count("count")? as u32))).collect()
    }

    /// PostgreSQL clears deleted rows when it vacuums.
    async fn scrub(&self) -> Result<()> {
        let leaving = std::mem::take(&mut *self.leaving.lock());
        join_all(leaving).await;
        Ok(())
    }

    async fn backlog(&self) -> Result<Backlog> {
        let sql = "SELECT count(*) FILTER (WHERE status = 'queued') AS queued,
            count(*) FILTER (WHERE status = 'paused') AS paused
            FROM runstream.runs WHERE ended_at IS NULL";
        let row = self.db.one(Lane::Requests, sql, params![]).await?;
        Ok(Backlog { queued: row.count("queued")?, paused: row.count("paused")? })
    }

    async fn waiting(&self, queues: Arc<[String]>, each: usize) -> Result<Vec<Waiting>> {
        self.find_waiting(&queues, each).await
    }

    async fn queued(&self, owner: &str, share: Option<&str>, most: usize) -> Result<Amount> {
        self.total_queued(owner, share, most).await
    }

    async fn compare_workspaces(&self, node: NodeId, folder: &str) -> Result<bool> {
        let params = || params![number(node.0), name(folder)];
        // In two statements, so that of two nodes that ask at once, at least one sees the other.
        self.db.all("UPDATE runstream.nodes SET workspaces = $2 WHERE id = $1", params()).await?;
        let sql = "SELECT FROM runstream.nodes WHERE id <> $1 AND workspaces <> $2 AND expires_at > now()";
        Ok(!self.db.all(sql, params()).await?.is_empty())
    }

    async fn user(&self, owner: &str, user: &str) -> Result<Option<UserRow>> {
        self.find_user(owner, user).await
    }

    async fn erase_user(&self, owner: &str, user: &str) -> Result<()> {
        self.db
            .all("SELECT runstream.erase_user($1, $2)", params![name(owner), name(user)])
            .await
            .map(drop)
    }

    async fn usage(&self, owner: &str, filter: UsageFilter) -> Result<Page<UsageTotal>> {
        self.total_usage(owner, filter).await
    }

    async fn secrets(&self, owner: &str, user: &str) -> Result<Vec<SecretRow>> {
        self.find_secrets(owner, user).await
    }

    async fn secrets_after(&self, id: SecretId) -> Result<Vec<SecretRow>> {
        self.find_secrets_after(id).await
    }

    async fn write_secret(&self, id: SecretId, write: SecretWrite) -> Result<bool> {
        self.change_secret(id, write).await
    }

    async fn write_upload(&self, upload: UploadRow) -> Result<bool> {
        self.put_upload(upload).await
    }

    async fn write_upload_parts(&self, id: &str, first: u32, content: Bytes) -> Result<()> {
        self.put_upload_parts(id, first, &content).await
    }

    async fn upload(&self, id: &str) -> Result<Option<UploadRow>> {
        self.find_upload(id).await
    }

    async fn uploaded(&self, owner: &str, user: Option<&str>) -> Result<Amount> {
        self.total_uploads(owner, user).await
    }

    async fn erase_uploads(&self, which: Uploads) -> Result<bool> {
        self.erase_upload(which).await
    }

    async fn take_deliveries(
        &self,
        owner: &str,
        most: usize,
        lease: Duration,
    ) -> Result<Vec<Delivery>> {
        self.lease_deliveries(owner, most, lease).await
    }

    async fn settle_delivery(&self, key: i64, retry_in: Option<Duration>) -> Result<()> {
        self.settle(key, retry_in).await
    }
}
