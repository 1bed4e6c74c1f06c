//! The one thread that writes.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        mpsc::{Receiver, RecvTimeoutError},
    },
    time::{Duration, Instant},
};

use runstream_protocol::RunId;
use rusqlite::Connection;
use tokio::sync::{broadcast, oneshot};

use super::{
    files::OpenFiles,
    open::BUSY_TIMEOUT,
    owned::OwnedRuns,
    space::Reserve,
    sql::{Sql, transaction},
};
use crate::{NodeId, Notice, Result, StoreError};

/// After this long without work, the writer tidies up and looks whether its files are there.
const IDLE: Duration = Duration::from_secs(1);
/// However busy it is, erased input stays in the write-ahead log no longer than this.
const SCRUB_WITHIN: Duration = Duration::from_secs(30);
/// How long that scrub waits for readers to finish, while commits wait for it.
const SCRUB_TIMEOUT: Duration = Duration::from_millis(250);
const JOBS_PER_ROUND: usize = 256;

/// A notice, and the node that caused it and need not hear it.
pub(super) type Announcement = (Option<NodeId>, Notice);
type Reply = Box<dyn FnOnce(Result<()>)>;
pub(super) type SharedWork = Box<dyn FnOnce(&mut Change<'_>) -> Reply + Send>;

pub(super) enum Job {
    /// It changes only rows, so it can share a transaction and an fsync with others.
    Shared(SharedWork),
    Alone(Box<dyn FnOnce(&mut Writer) + Send>),
    Close,
}

/// What a shared job works with.
pub(super) struct Change<'a> {
    pub(super) db: &'a Connection,
    pub(super) owned: &'a OwnedRuns,
    /// How many runs the members can work on together.
    pub(super) capacity: usize,
    /// Sent once the transaction is committed.
    pub(super) notices: Vec<Notice>,
    /// Runs that have been erased under their owners, who lose them once that is committed.
    pub(super) fenced: Vec<RunId>,
    /// The write-ahead log now holds something that was erased.
    pub(super) has_erased: bool,
    failure: Option<StoreError>,
}

/// Work whose outcome is sent once its transaction has been committed.
pub(super) fn shared<T: Send + 'static>(
    work: impl FnOnce(&mut Change<'_>) -> Result<T> + Send + 'static,
    reply: oneshot::Sender<Result<T>>,
) -> SharedWork {
    Box::new(move |change| {
        let outcome = change.attempt(work);
        Box::new(move |committed| drop(reply.send(committed.and(outcome))))
    })
}

impl Change<'_> {
    /// A refusal undoes this job alone. A failure undoes the whole transaction.
    fn attempt<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.failure.clone().map_or(Ok(()), Err)?;
        let outcome = self.db.change("SAVEPOINT job", []).and_then(|_| {
            let outcome = work(self);
            match outcome {
                Ok(_) => {}
                Err(StoreError::Refused(_) | StoreError::Damaged(_)) => {
                    self.db.change("ROLLBACK TO job", []).map(drop)?
                }
                Err(_) => return outcome,
            }
            self.db.change("RELEASE job", []).and(outcome)
        });
        if let Err(error @ StoreError::Failed(_)) = &outcome {
            self.failure = Some(error.clone());
        }
        outcome
    }
}

pub(super) struct Member {
    pub(super) capacity: usize,
    /// Those from which it takes any run.
    pub(super) queues: Arc<[String]>,
    /// The serial of its latest claim that took any runs.
    pub(super) last_claim: Option<u64>,
}

pub(super) struct Writer {
    pub(super) db: Connection,
    pub(super) files: Arc<OpenFiles>,
    pub(super) reserve: Reserve,
    /// What every write is told while the files are gone.
    pub(super) loss: Option<StoreError>,
    pub(super) owned: Arc<OwnedRuns>,
    notices: broadcast::Sender<Announcement>,
    pub(super) members: HashMap<NodeId, Member>,
    /// Some runs are still owned by a node that has left.
    pub(super) has_orphans: bool,
    pub(super) journal_end: i64,
    /// Where the journal ended when it was last trimmed.
    pub(super) trimmed_at: i64,
    /// Runs whose tails are to be sealed, a few with each commit.
    pub(super) due: Vec<RunId>,
    /// Since when the write-ahead log has held something that was erased.
    pub(super) unscrubbed: Option<Instant>,
}

impl Writer {
    pub(super) fn new(
        db: Connection,
        files: Arc<OpenFiles>,
        reserve: Reserve,
        owned: Arc<OwnedRuns>,
        notices: broadcast::Sender<Announcement>,
    ) -> Self {
        Self {
            db,
            files,
            reserve,
            loss: None,
            owned,
            notices,
            members: HashMap::new(),
            has_orphans: false,
            journal_end: 0,
            trimmed_at: 0,
            due: Vec::new(),
            unscrubbed: None,
        }
    }

    /// A failure to tidy up loses nothing. It is tried again, and the next write reports its cause.
    pub(super) fn serve(mut self, jobs: &Receiver<Job>) {
        let (mut timeout, mut is_tidy) = (IDLE, false);
        loop {
            let first = match jobs.recv_timeout(timeout) {
                Ok(job) => job,
                Err(RecvTimeoutError::Disconnected) => Job::Close,
                Err(RecvTimeoutError::Timeout) => {
                    let tidied = self.check_files().and_then(|()| Ok(is_tidy || self.tidy()?));
                    is_tidy = tidied == Ok(true);
                    timeout = if tidied == Ok(false) { Duration::ZERO } else { IDLE };
                    continue;
                }
            };
            (timeout, is_tidy) = (IDLE, false);
            let (mut shared, mut closing) = (Vec::new(), false);
            for job in std::iter::once(first).chain(jobs.try_iter().take(JOBS_PER_ROUND)) {
                match job {
                    Job::Shared(work) => shared.push(work),
                    Job::Alone(work) => work(&mut self),
                    Job::Close => closing = true,
                }
            }
            if !self.do_together(shared) {
                self.make_room();
            }
            if closing {
                while self.check_files().and_then(|()| self.tidy()) == Ok(false) {}
                self.release_reserve_if_small();
                return;
            }
            if self.unscrubbed.is_some_and(|since| since.elapsed() > SCRUB_WITHIN) {
                self.unscrubbed = Some(Instant::now());
                self.scrub(SCRUB_TIMEOUT).ok();
            }
        }
    }

    /// False if the transaction failed.
    pub(super) fn do_together(&mut self, jobs: Vec<SharedWork>) -> bool {
        if jobs.is_empty() {
            return true;
        }
        let failure = self.check_files().err();
        let capacity = self.members.values().fold(0, |sum, one| one.capacity.saturating_add(sum));
        let (db, owned) = (&self.db, &*self.owned);
        let mut change = Change {
            db,
            owned,
            capacity,
            notices: Vec::new(),
            fenced: Vec::new(),
            has_erased: false,
            failure,
        };
        let (mut jobs, mut replies) = (jobs.into_iter(), Vec::new());
        let committed = transaction(db, || {
            replies.extend(jobs.by_ref().map(|job| job(&mut change)));
            change.failure.clone().map_or(Ok(()), Err)
        });
        change.failure = committed.clone().err();
        replies.extend(jobs.map(|job| job(&mut change)));
        for run in change.fenced.drain(..).filter(|_| committed.is_ok()) {
            owned.write().remove(&run);
            change.notices.extend([Notice::Command(run.clone()), Notice::Released(run)]);
        }
        change.notices.dedup();
        change.notices.into_iter().for_each(|notice| self.announce(None, notice));
        if change.has_erased {
            self.unscrubbed.get_or_insert_with(Instant::now);
        }
        replies.into_iter().for_each(|reply| reply(committed.clone()));
        committed.is_ok()
    }

    pub(super) fn announce(&self, from: Option<NodeId>, notice: Notice) {
        self.notices.send((from, notice)).ok();
    }

    /// Does a short part of emptying the journal and shrinking the file. True when all is done.
    fn tidy(&mut self) -> Result<bool> {
        self.requeue_orphans()?;
        if !self.drain_journal()? {
            return Ok(false);
        }
        if self.shrink(1024)? {
            return Ok(false);
        }
        self.scrub(Duration::ZERO).map(|()| true)
    }

    /// Empties the write-ahead log, which holds the old contents of pages. It fails if anyone, such
    /// as a backup, is still reading them after `timeout`.
    pub(super) fn scrub(&mut self, timeout: Duration) -> Result<()> {
        self.unscrubbed.get_or_insert_with(Instant::now);
        self.db.busy_timeout(timeout)?;
        let blocked = self.db.number("PRAGMA wal_checkpoint(TRUNCATE)", []);
        self.db.busy_timeout(BUSY_TIMEOUT)?;
        if blocked? != 0 {
            return Err(StoreError::Failed("Another program is reading the store.".into()));
        }
        self.unscrubbed = None;
        Ok(())
    }
}
