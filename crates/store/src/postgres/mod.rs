//! The store in a PostgreSQL database, which any number of nodes share.
//!
//! Every write is one statement, which calls a function in `migrations`. So it needs nothing more
//! from a node once it is sent, and a node that freezes or is cut off holds up no other.

mod commit;
#[cfg(feature = "sqlite")]
mod copy;
mod database;
mod logs;
mod member;
mod notices;
mod runs;
mod schema;
mod sessions;
mod settings;
mod sql;
mod tls;

use std::{fmt, sync::Arc, time::Duration};

use async_trait::async_trait;
use futures_util::future::join_all;
use runstream_protocol::{
    RunId, SessionId,
    api::{MessageQuery, Page, RunInfo, RunQuery, SessionInfo, SessionQuery},
};
use serde_json::Value;
use tokio::sync::mpsc;

#[cfg(feature = "sqlite")]
pub use copy::{Copied, copy};
pub(crate) use settings::Settings;

use crate::{
    Admission, Append, Appended, Backlog, Chunk, Claim, Claimed, Command, IdempotencyKey, Lease,
    Location, Membership, Origin, Result, Store, StoreError, StoredCommand, Submission, Turn,
};
use database::{Database, Lane};
use sql::{name, number, params};

const EXPIRED_PER_ROUND: i64 = 64;
/// Older than anything stored, and yet within the range of PostgreSQL's times.
const LONGEST_AGE: Duration = Duration::from_secs(1000 * 365 * 24 * 60 * 60);

/// A store in the schema `runstream` of a PostgreSQL database, which many hosts can share.
pub struct PostgresStore {
    label: String,
    db: Arc<Database>,
    secret: [u8; 32],
    tails: commit::Tails,
    questions: mpsc::UnboundedSender<logs::Question>,
    leaving: member::Leaving,
}

impl PostgresStore {
    /// Connects to a URL such as `postgres://user@host/database?sslmode=verify-full`, and makes or
    /// upgrades the schema. The store works for as long as the current Tokio runtime does.
    pub async fn connect(url: &str) -> Result<Self, StoreError> {
        let (settings, label) = (Settings::parse(url)?, Location::Postgres(url).to_string());
        let db = Database::new(settings).map_err(|why| why.on_opening(&label))?;
        let secret = schema::prepare(&db).await.map_err(|why| why.on_opening(&label))?;
        let (questions, queue) = mpsc::unbounded_channel();
        tokio::spawn(logs::follow(db.clone(), queue));
        let (tails, leaving) = Default::default();
        Ok(Self { label, db, secret, tails, questions, leaving })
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

    async fn submit(&self, submission: Submission) -> Result<Admission> {
        self.take_in(submission).await
    }

    async fn command(
        &self,
        owner: &str,
        run: &RunId,
        commands: Vec<Command>,
        key: Option<IdempotencyKey>,
    ) -> Result<RunInfo> {
        self.tell(owner, run, &commands, key.as_ref()).await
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
        let sql = "SELECT (SELECT request FROM runstream.requests WHERE run = key),
            (SELECT history FROM runstream.histories WHERE run = key)
            FROM runstream.runs WHERE id = $1";
        let row = self.db.first(sql, params![name(run.as_str())]).await?;
        let row = row.ok_or_else(|| logs::unknown(run))?;
        Ok(Origin { request: row.text("request")?, history: row.text("history")? })
    }

    async fn commands(&self, run: &RunId, after: u64) -> Result<Vec<StoredCommand>> {
        let sql = "SELECT number, command FROM runstream.commands
            WHERE run = (SELECT key FROM runstream.runs WHERE id = $1) AND number > $2
            ORDER BY number";
        let rows = self.db.all(sql, params![name(run.as_str()), number(after)]).await?;
        let read = |row: &sql::Fields| {
            Ok(StoredCommand { number: row.count("number")?, command: row.json("command")? })
        };
        rows.iter().map(read).collect()
    }

    async fn read(&self, run: &RunId, after: u64) -> Result<Chunk> {
        self.read_log(run, after).await
    }

    async fn run(&self, owner: &str, run: &RunId) -> Result<RunInfo> {
        runs::describe(&self.find_run(owner, run).await?)
    }

    async fn runs(&self, owner: &str, query: RunQuery) -> Result<Page<RunInfo>> {
        self.list_runs(owner, query).await
    }

    async fn create_session(
        &self,
        owner: &str,
        id: &SessionId,
        agent: &str,
        context: Option<Value>,
    ) -> Result<SessionInfo> {
        self.make_session(owner, id, agent, context).await
    }

    async fn session(&self, owner: &str, id: &SessionId) -> Result<SessionInfo> {
        sessions::describe(&self.find_session(owner, id).await?)
    }

    async fn sessions(&self, owner: &str, query: SessionQuery) -> Result<Page<SessionInfo>> {
        self.list_sessions(owner, query).await
    }

    async fn turns(&self, owner: &str, id: &SessionId, query: MessageQuery) -> Result<Page<Turn>> {
        self.list_turns(owner, id, query).await
    }

    async fn delete_session(&self, owner: &str, id: &SessionId) -> Result<Vec<RunId>> {
        let sql = "SELECT runstream.delete_session($1, $2) AS id";
        let unfinished = self.db.all(sql, params![name(owner), name(id.as_str())]).await?;
        unfinished.iter().map(|row| row.name("id")).collect()
    }

    async fn expire(&self, age: Duration) -> Result<usize> {
        let params = params![age.min(LONGEST_AGE).as_secs_f64(), EXPIRED_PER_ROUND];
        let row = self.db.one(Lane::Requests, "SELECT runstream.expire($1, $2)", params).await?;
        Ok(row.count("expire")? as usize)
    }

    async fn unfinished_by_agent(&self) -> Result<Vec<(String, u32)>> {
        let sql = "SELECT agent, count(*) FROM runstream.runs WHERE ended_at IS NULL GROUP BY agent
            HAVING NOT EXISTS (SELECT FROM runstream.nodes WHERE agent = ANY (agents)) ORDER BY agent";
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
}
