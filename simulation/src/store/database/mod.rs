//! The rows, and what each statement does to them. A file here follows the one of the same name in
//! the store's `postgres/functions`.
//!
//! What is erased is only marked, so that a history can be checked against all that was ever committed.

mod erase;
mod leases;
mod logs;
mod reads;
mod usage;
mod users;
mod write;

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, Instant},
};

use bytes::Bytes;
use runstream_protocol::{
    RunId, Timestamp,
    api::{RunStatus, SessionInfo},
};
use runstream_store::{
    Holder, KeyUse, Lines, NodeId, Notice, Progress, Refusal, Result, RunRow, SessionKey, UserRow,
};

use leases::Node;
pub(super) use leases::lease_is_short;
use usage::Spent;
use users::Webhook;

/// All that a simulated store holds.
pub struct Database {
    /// Every run, the oldest first.
    pub runs: Vec<Run>,
    /// Every session, the oldest first.
    pub sessions: Vec<Session>,
    /// Rises with each append that is applied.
    pub commits: u64,
    /// Rises with each claim of a run whose owner was evicted.
    pub takeovers: u64,
    /// How often rare things have happened.
    pub counts: Counts,
    /// How far its clock has been moved.
    pub skew_ms: i64,
    places: BTreeMap<RunId, usize>,
    nodes: BTreeMap<u64, Node>,
    names: Vec<Arc<str>>,
    keys: BTreeMap<(String, String), KeyUse>,
    blobs: BTreeMap<String, Bytes>,
    users: BTreeMap<(String, String), UserRow>,
    usage: Vec<Spent>,
    webhooks: BTreeMap<i64, Webhook>,
    notices: Vec<(Notice, Option<NodeId>)>,
    /// Gives numbers that only have to rise.
    sequence: i64,
    lease_ms: i64,
    opened: Instant,
    started_at: i64,
}

/// How often each of some things has happened, by its name.
pub type Counts = BTreeMap<&'static str, u64>;

/// A run, with its log.
pub struct Run {
    /// Its columns. Those that follow from its progress are not filled in.
    pub row: RunRow,
    /// Whose it is.
    pub owner: String,
    /// The key of the session that it is in now.
    pub session: Option<SessionKey>,
    /// The key of the session that it was started in.
    pub first_session: Option<SessionKey>,
    /// The appends that held events.
    pub log: Vec<Commit>,
    /// What its owner last said of it.
    pub progress: Progress,
    /// The member that owns it.
    pub node: Option<NodeId>,
    /// How many owners it has lost to eviction.
    pub evictions: u32,
    /// How many other runs of its user were queued or running as it was admitted, and had never paused.
    pub admitted_beside: u64,
    /// It is no longer stored.
    pub is_erased: bool,
    share: String,
    request: Option<String>,
    history: Option<String>,
    commands: BTreeMap<u64, String>,
    blobs: Vec<(Holder, String)>,
    words: Vec<String>,
    snapshot: Option<Vec<u8>>,
    token: u64,
    claim_serial: u64,
    log_version: u32,
    attempts: u32,
    crashes: u32,
    lost_by: Option<NodeId>,
    has_paused: bool,
}

/// One append to a log.
pub struct Commit {
    /// Its events.
    pub lines: Lines,
    /// [`Database::commits`] once it was applied.
    pub number: u64,
    /// The tokens in the window of the run's user, with its own.
    pub user_tokens: u64,
}

/// A session.
pub struct Session {
    /// Its key, which is its place among the sessions.
    pub key: SessionKey,
    /// Whose it is.
    pub owner: String,
    /// Its columns, without the active run.
    pub info: SessionInfo,
    /// The runs that it shares with the session that it was forked from, by their turns.
    pub inherited: BTreeMap<u64, RunId>,
    /// It takes nothing more.
    pub deleted: bool,
    /// It is no longer stored.
    pub is_erased: bool,
    title_words: Option<String>,
    version: u64,
    turns: u64,
    used: i64,
}

impl Run {
    /// Its id.
    pub fn id(&self) -> &RunId {
        &self.row.info.id
    }

    /// Its status.
    pub fn status(&self) -> RunStatus {
        self.row.info.status
    }

    /// Whether it is stored, and has not ended.
    pub fn is_unfinished(&self) -> bool {
        !self.is_erased && !self.status().is_finished()
    }

    /// The append that holds this event.
    pub fn commit_of(&self, seq: u64) -> Option<&Commit> {
        self.log.get(self.log.partition_point(|commit| commit.lines.last() < seq))
    }

    fn queue(&self) -> &String {
        self.row.queue.as_ref().unwrap_or(&self.row.info.agent)
    }

    /// Erases its request or one of its commands.
    fn erase_input(&mut self, holder: Holder) {
        match holder {
            Holder::Command(number) => {
                self.commands.remove(&number);
                self.row.commands.retain(|command| command.number != number);
            }
            _ => (self.request, self.row.request_bytes) = (None, None),
        }
        self.blobs.retain(|(held_by, _)| *held_by != holder);
    }
}

impl Database {
    pub(super) fn new(lease: Duration) -> Self {
        Self {
            runs: Vec::new(),
            sessions: Vec::new(),
            commits: 0,
            takeovers: 0,
            counts: Counts::new(),
            skew_ms: 0,
            places: BTreeMap::new(),
            nodes: BTreeMap::new(),
            names: Vec::new(),
            keys: BTreeMap::new(),
            blobs: BTreeMap::new(),
            users: BTreeMap::new(),
            usage: Vec::new(),
            webhooks: BTreeMap::new(),
            notices: Vec::new(),
            sequence: 0,
            lease_ms: lease.as_millis() as i64,
            opened: Instant::now(),
            started_at: 0,
        }
    }

    /// A run, even one that has been erased.
    pub fn ever(&self, id: &RunId) -> Option<&Run> {
        self.places.get(id).map(|place| &self.runs[*place])
    }

    /// The runs that have not been erased.
    pub fn stored(&self) -> impl DoubleEndedIterator<Item = &Run> {
        self.runs.iter().filter(|run| !run.is_erased)
    }

    /// The session that has this id now.
    pub fn find_session(&self, owner: &str, id: &str) -> Option<&Session> {
        self.sessions
            .iter()
            .find(|it| !it.is_erased && it.owner == owner && it.info.id.as_str() == id)
    }

    /// The session that has or had this key.
    pub fn session_at(&self, key: SessionKey) -> &Session {
        &self.sessions[key.0 as usize]
    }

    /// Takes note that something has happened once more.
    pub fn count(&mut self, what: &'static str) {
        *self.counts.entry(what).or_default() += 1;
    }

    pub(super) fn take_notices(&mut self) -> Vec<(Notice, Option<NodeId>)> {
        std::mem::take(&mut self.notices)
    }

    pub(super) fn note_start(&mut self) {
        self.started_at = self.now();
    }

    pub(super) fn next_ticket(&mut self) -> i64 {
        self.sequence += 1;
        self.sequence
    }

    fn announce(&mut self, notice: Notice) {
        self.notices.push((notice, None));
    }

    fn now(&self) -> i64 {
        self.opened.elapsed().as_millis() as i64 + self.skew_ms
    }

    fn time(&self) -> Timestamp {
        Timestamp::from_unix_millis(super::EPOCH_MILLIS + self.now())
    }

    fn place(&self, id: &RunId) -> Option<usize> {
        self.places.get(id).copied().filter(|place| !self.runs[*place].is_erased)
    }

    fn find(&self, id: &RunId) -> Result<&Run> {
        Ok(&self.runs[self.place(id).ok_or_else(|| Refusal::UnknownRun(id.clone()))?])
    }

    fn session_mut(&mut self, key: SessionKey) -> &mut Session {
        &mut self.sessions[key.0 as usize]
    }

    /// The session's unfinished runs by turn, those with none last.
    fn unfinished_in(&self, session: SessionKey) -> Vec<&Run> {
        let runs = self.runs.iter().filter(|run| run.session == Some(session));
        let mut runs = Vec::from_iter(runs.filter(|run| run.is_unfinished()));
        runs.sort_by_key(|run| run.row.turn.unwrap_or(u64::MAX));
        runs
    }

    fn active_in(&self, session: SessionKey) -> Option<RunId> {
        let first = self.unfinished_in(session).into_iter().next();
        first.filter(|run| run.row.turn.is_some()).map(|run| run.id().clone())
    }
}
