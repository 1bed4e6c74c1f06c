//! What every store decides in the same way.

use runstream_protocol::api::{Page, RunInfo, RunStatus, SessionInfo};
use serde_json::Value;

use crate::{Append, Command, Progress, Refusal, Release};

/// About how much of a log one read gives.
pub const CHUNK_BYTES: usize = 128 << 10;
/// The size at which a page of turns ends early.
pub const TURN_PAGE_BYTES: usize = 4 << 20;
/// How many steering messages may wait for one run.
pub const MAX_STEERING: usize = 64;

const DEFAULT_PAGE: u32 = 50;
const MAX_PAGE: u32 = 200;

/// What decides whether a run takes a command.
#[derive(Clone, Debug)]
pub struct Gate {
    /// Where it stands.
    pub status: RunStatus,
    /// A cancel has been stored.
    pub cancelled: bool,
    /// How many steering messages wait.
    pub steering: usize,
    /// Its state, without the requests for which a decision waits.
    pub progress: Progress,
}

/// Whether the command is to be stored, with `gate` changed to match. A cancel of a run that has
/// ended or is ending is no error, and needs no storing.
pub fn admit(gate: &mut Gate, command: &Command) -> Result<bool, Refusal> {
    let closed = gate.cancelled || gate.status.is_finished();
    match command {
        Command::Cancel if closed => return Ok(false),
        Command::Cancel => gate.cancelled = true,
        _ if closed => return Err(Refusal::RunClosed),
        Command::Steer(_) if gate.progress.on_last_step => return Err(Refusal::RunClosed),
        Command::Steer(_) if gate.steering >= MAX_STEERING => {
            return Err(Refusal::QueueFull(MAX_STEERING));
        }
        Command::Steer(_) => gate.steering += 1,
        Command::Decide(decided) => {
            let (pending, call_id) = (&mut gate.progress.pending, &decided.call_id);
            let index = pending.iter().position(|request| request.call_id == *call_id);
            let request =
                pending.remove(index.ok_or_else(|| Refusal::NotPending(call_id.clone()))?);
            if !decided.decision.fits(request.reason) {
                return Err(Refusal::WrongAction(request.call_id, request.reason));
            }
        }
    }
    Ok(true)
}

/// The session that is stored, if it is the one that was asked for.
pub fn same_session(
    stored: SessionInfo,
    agent: &str,
    context: Option<Value>,
) -> Result<SessionInfo, Refusal> {
    match stored.agent == agent && stored.context == context.filter(|context| !context.is_null()) {
        true => Ok(stored),
        false => Err(Refusal::SessionExists(stored.id)),
    }
}

impl Append {
    /// Whether it would pause or end the run past a command, given the number of the latest one that
    /// has not been consumed. What an earlier owner consumed, this one has never read.
    pub fn is_overtaken_by(&self, latest_command: u64) -> bool {
        matches!(self.release, Some(Release::Pause | Release::End(_)))
            && latest_command > self.commands_read
    }

    /// The run's status once it is committed.
    pub fn status(&self) -> RunStatus {
        match self.release {
            None => RunStatus::Running,
            Some(Release::Handover) => RunStatus::Queued,
            Some(Release::Pause) => RunStatus::Paused,
            Some(Release::End(status)) => status,
        }
    }
}

impl Progress {
    /// Fills in what a run's log says about it.
    pub fn describe(self, run: &mut RunInfo) {
        (run.title, run.pending, run.summary) = (self.title, self.pending, self.summary);
        (run.stop_reason, run.error, run.output) = (self.stop_reason, self.error, self.output);
    }
}

/// A [`Membership::secret`](crate::Membership::secret) for a new store.
#[cfg(any(feature = "postgres", feature = "sqlite"))]
pub(crate) fn new_secret() -> crate::Result<[u8; 32]> {
    let mut secret = [0; 32];
    getrandom::fill(&mut secret).map(|()| secret).map_err(|error| {
        crate::StoreError::Failed(format!("No random numbers are to be had: {error}."))
    })
}

/// How many entries a page holds.
pub fn page_size(limit: Option<u32>) -> usize {
    limit.unwrap_or(DEFAULT_PAGE).clamp(1, MAX_PAGE) as usize
}

/// The position that a cursor from [`page`] stands for.
pub fn position(cursor: Option<&str>) -> Result<Option<i64>, Refusal> {
    let parse = |cursor: &str| cursor.parse().ok().filter(|at| *at > 0).ok_or(Refusal::BadCursor);
    cursor.map(parse).transpose()
}

/// A page of `size` entries, from entries with their positions. One more shows that a page follows.
pub fn page<T>(mut entries: Vec<(i64, T)>, size: usize) -> Page<T> {
    let more = entries.len() > size;
    entries.truncate(size);
    let next = entries.last().filter(|_| more).map(|(position, _)| position.to_string());
    Page::new(entries.into_iter().map(|(_, entry)| entry).collect(), next)
}
