//! Which connection or thread does each of a store's jobs.

use std::{
    ops::Range,
    path::Path,
    sync::{Arc, atomic::Ordering, mpsc},
    time::Duration,
};

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::stream;
use runstream_protocol::{
    RunId, SessionId,
    api::{Page, RunQuery, RunStatus, SessionInfo, SessionQuery, UsageTotal},
};
use tokio::sync::broadcast;

use super::{
    SqliteStore, blobs, claim, deliveries, runs, search, sessions,
    sql::Sql,
    uploads, users,
    write::total,
    writer::{Announcement, Job, Member},
};
use crate::{
    Amount, Append, Appended, Backlog, Chunk, Claim, Claimed, Delivery, KeyUse, Lease, Membership,
    NodeId, Notice, Origin, PathEnd, Result, RunRow, Runs, SecretId, SecretRow, SecretWrite,
    SessionKey, SessionRow, Store, StoredCommand, UploadRow, Uploads, UsageFilter, UserRow,
    Waiting, Write, Written, packing::pack_parts,
};

/// A scrub that a reader is in the way of is tried this often, with this pause, in which commits go on.
const SCRUB_RETRIES: (u32, Duration) = (50, Duration::from_millis(5));

/// A node is a member for as long as this lives.
struct Subscription {
    node: NodeId,
    jobs: mpsc::Sender<Job>,
    notices: broadcast::Receiver<Announcement>,
}

impl Subscription {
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

impl Drop for Subscription {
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
        let subscription =
            Subscription { node, jobs: self.jobs.clone(), notices: self.notices.subscribe() };
        let member = Member { capacity, queues: [].into(), last_claim: None };
        self.alone(move |writer| Ok(writer.members.insert(node, member))).await?;
        let notices = Box::pin(stream::unfold(subscription, Subscription::next));
        let commit_interval = Duration::from_millis(10);
        // A read keeps a core busy.
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let reads_per_caller = cores.min(super::READ_CONNECTIONS).div_ceil(2);
        Ok(Membership { node, secret: self.secret, commit_interval, reads_per_caller, notices })
    }

    async fn write(&self, write: Write) -> Result<Written> {
        match write.removal.is_some() || write.session.as_ref().is_some_and(|it| it.deleted) {
            true => self.delete(move |change| change.write(&write)).await,
            false => self.change(move |change| change.write(&write)).await,
        }
    }

    async fn claim(&self, claim: Claim) -> Result<Vec<Claimed>> {
        self.alone(move |writer| writer.claim(&claim)).await
    }

    async fn confirm(&self, lease: &Lease) -> Result<bool> {
        Ok(self.owned.read().get(&lease.run).is_some_and(|run| run.claimed.lease == *lease))
    }

    async fn commit(&self, appends: Arc<[Append]>) -> Result<Vec<Appended>> {
        self.alone(move |writer| writer.commit(&appends).inspect_err(|_| writer.make_room())).await
    }

    /// Memory learns of a commit just after the file does. So if the request has only just gone, this
    /// waits for the writer, and the log then has the event that took its place.
    async fn origin(&self, run: &RunId) -> Result<Origin> {
        let id = run.clone();
        let origin = self.query(move |db, _| runs::origin(db, &id)).await?;
        let looks_new = self.owned.read().get(run).is_some_and(|run| run.last_seq == 0);
        if origin.request.is_none() && looks_new {
            self.alone(|_| Ok(())).await?;
        }
        Ok(origin)
    }

    async fn commands(&self, run: &RunId, after: u64) -> Result<Vec<StoredCommand>> {
        let run = run.clone();
        self.query(move |db, _| runs::commands(db, &run, after)).await
    }

    async fn read(&self, run: &RunId, after: u64) -> Result<Chunk> {
        let run = run.clone();
        self.query(move |db, owned| runs::read(db, owned, &run, after)).await
    }

    async fn blob(&self, id: &str, parts: Range<u32>) -> Result<Vec<u8>> {
        let id = id.to_owned();
        self.query(move |db, _| blobs::read(db, &id, parts)).await
    }

    async fn run(&self, owner: &str, run: &RunId) -> Result<RunRow> {
        let (owner, run) = (owner.to_owned(), run.clone());
        self.query(move |db, owned| runs::one(db, owned, &owner, &run)).await
    }

    async fn runs(&self, owner: &str, query: RunQuery) -> Result<Page<RunRow>> {
        let owner = owner.to_owned();
        self.query(move |db, owned| runs::list(db, owned, &owner, &query)).await
    }

    async fn key_use(&self, owner: &str, key: &str) -> Result<Option<KeyUse>> {
        let (owner, key) = (owner.to_owned(), key.to_owned());
        self.query(move |db, _| runs::key_use(db, &owner, &key)).await
    }

    async fn session(&self, owner: &str, id: &SessionId, runs: Runs) -> Result<Option<SessionRow>> {
        let (owner, id) = (owner.to_owned(), id.clone());
        self.query(move |db, owned| sessions::one(db, owned, &owner, &id, runs)).await
    }

    async fn sessions(&self, owner: &str, query: SessionQuery) -> Result<Page<SessionInfo>> {
        let owner = owner.to_owned();
        self.query(move |db, _| sessions::list(db, &owner, &query)).await
    }

    async fn has_run(&self, session: SessionKey, run: &RunId) -> Result<bool> {
        let run = run.clone();
        self.query(move |db, _| sessions::has_run(db, session, &run)).await
    }

    async fn turn(&self, session: SessionKey, from: u64) -> Result<Option<(u64, RunId)>> {
        self.query(move |db, _| sessions::turn(db, session, from)).await
    }

    async fn path(&self, run: &RunId, end: PathEnd) -> Result<Vec<RunId>> {
        let run = run.clone();
        self.query(move |db, _| sessions::path(db, &run, &end)).await
    }

    async fn snapshot(&self, run: &RunId) -> Result<Option<Vec<u8>>> {
        let run = run.clone();
        self.query(move |db, _| sessions::snapshot(db, &run)).await
    }

    async fn save_snapshot(
        &self,
        run: &RunId,
        snapshot: Vec<u8>,
        replaces: Option<RunId>,
    ) -> Result<()> {
        let run = run.clone();
        self.change(move |change| sessions::save_snapshot(change.db, &run, &snapshot, replaces))
            .await
    }

    async fn unindexed(&self) -> Result<Vec<RunId>> {
        self.query(|db, _| search::unindexed(db)).await
    }

    async fn index(&self, runs: Vec<(RunId, Vec<String>)>) -> Result<()> {
        self.change(move |change| {
            runs.iter().try_for_each(|(run, words)| search::backfill(change.db, run, words))
        })
        .await
    }

    async fn expire(&self, age: Duration) -> Result<usize> {
        self.delete(move |change| change.expire(age)).await
    }

    async fn purge(&self, session: Option<SessionKey>) -> Result<bool> {
        self.delete(move |change| change.purge(session)).await
    }

    async fn offered_queues(&self) -> Result<Vec<String>> {
        self.alone(|writer| {
            Ok(writer.members.values().flat_map(|member| member.queues.to_vec()).collect())
        })
        .await
    }

    async fn unfinished_by_agent(&self) -> Result<Vec<(String, u32)>> {
        let sql = "SELECT agent, count(*) FROM runs INDEXED BY runs_unfinished
            WHERE ended_at IS NULL AND agent = coalesce(queue, agent) GROUP BY agent ORDER BY agent";
        self.query(|db, _| db.all(sql, [], |row| row.try_into())).await
    }

    async fn scrub(&self) -> Result<()> {
        let scrub = || self.alone(|writer| writer.scrub(Duration::ZERO));
        for _ in 0..SCRUB_RETRIES.0 {
            if scrub().await.is_ok() {
                return Ok(());
            }
            tokio::time::sleep(SCRUB_RETRIES.1).await;
        }
        scrub().await
    }

    async fn backlog(&self) -> Result<Backlog> {
        self.query(|db, _| {
            Ok(Backlog {
                queued: total(db, RunStatus::Queued)?,
                paused: total(db, RunStatus::Paused)?,
            })
        })
        .await
    }

    async fn waiting(&self, queues: Arc<[String]>, each: usize) -> Result<Vec<Waiting>> {
        self.query(move |db, _| claim::waiting(db, &queues, each)).await
    }

    async fn queued(&self, owner: &str, share: Option<&str>, most: usize) -> Result<Amount> {
        let (owner, share) = (owner.to_owned(), share.map(String::from));
        self.query(move |db, _| claim::queued(db, &owner, share.as_deref(), most)).await
    }

    /// All of its members are in one process.
    async fn compare_workspaces(&self, _: NodeId, _: &str) -> Result<bool> {
        Ok(false)
    }

    async fn user(&self, owner: &str, user: &str) -> Result<Option<UserRow>> {
        let (owner, user) = (owner.to_owned(), user.to_owned());
        self.query(move |db, _| users::one(db, &owner, &user)).await
    }

    async fn erase_user(&self, owner: &str, user: &str) -> Result<()> {
        let (owner, user) = (owner.to_owned(), user.to_owned());
        self.delete(move |change| change.erase_user(&owner, &user)).await
    }

    async fn usage(&self, owner: &str, filter: UsageFilter) -> Result<Page<UsageTotal>> {
        let owner = owner.to_owned();
        self.query(move |db, _| users::usage(db, &owner, &filter)).await
    }

    async fn secrets(&self, owner: &str, user: &str) -> Result<Vec<SecretRow>> {
        let (owner, user) = (owner.to_owned(), user.to_owned());
        self.query(move |db, _| users::secrets(db, &owner, &user)).await
    }

    async fn secrets_after(&self, id: SecretId) -> Result<Vec<SecretRow>> {
        self.query(move |db, _| users::secrets_after(db, &id)).await
    }

    async fn write_secret(&self, id: SecretId, write: SecretWrite) -> Result<bool> {
        self.change(move |change| change.write_secret(&id, &write)).await
    }

    async fn write_upload(&self, upload: UploadRow) -> Result<bool> {
        self.change(move |change| uploads::write(change.db, &upload)).await
    }

    async fn write_upload_parts(&self, id: &str, first: u32, content: Bytes) -> Result<()> {
        let (id, parts) = (id.to_owned(), pack_parts(&content).collect::<Result<_>>()?);
        self.change(move |change| uploads::write_parts(change.db, &id, first, parts)).await
    }

    async fn upload(&self, id: &str) -> Result<Option<UploadRow>> {
        let id = id.to_owned();
        self.query(move |db, _| uploads::one(db, &id)).await
    }

    async fn uploaded(&self, owner: &str, user: Option<&str>) -> Result<Amount> {
        let (owner, user) = (owner.to_owned(), user.map(String::from));
        self.query(move |db, _| uploads::total(db, &owner, user.as_deref())).await
    }

    async fn erase_uploads(&self, which: Uploads) -> Result<bool> {
        self.delete(move |change| change.erase_upload(&which)).await
    }

    async fn take_deliveries(
        &self,
        owner: &str,
        most: usize,
        lease: Duration,
    ) -> Result<Vec<Delivery>> {
        let (owner, asked) = (owner.to_owned(), owner.to_owned());
        // This is asked every second, and the writer tidies up only while it has no jobs.
        if !self.query(move |db, _| deliveries::has_due(db, &asked)).await? {
            return Ok(Vec::new());
        }
        self.change(move |change| deliveries::take(change.db, &owner, most, lease)).await
    }

    async fn settle_delivery(&self, key: i64, retry_in: Option<Duration>) -> Result<()> {
        self.change(move |change| deliveries::settle(change.db, key, retry_in)).await
    }
}
