//! What is read from a store.

use bytes::Bytes;
use runstream_protocol::{
    CallId, Message, RunId,
    api::{CallDecision, RunInfo, SessionInfo},
};
use serde::{Deserialize, Serialize};

use crate::{Amount, Lines, Progress};

/// A blob is stored and read in parts of this size.
pub const BLOB_PART_BYTES: usize = 64 << 10;

/// A run, with all that the rules need to know of it.
#[derive(Clone, Debug, PartialEq)]
pub struct RunRow {
    /// What is shown of it.
    pub info: RunInfo,
    /// Only a host that offers this queue takes it. A run of format 1 has none, and goes by its
    /// agent's name.
    pub queue: Option<String>,
    /// See [`Terms`](crate::Terms). A run of format 1 has none.
    pub terms: Option<String>,
    /// The runs of a session go one at a time, in the order of these. A withdrawn run has none.
    pub turn: Option<u64>,
    /// It went ahead of its session's other queued runs.
    pub interrupts: bool,
    /// It is queued, and waits for no other run.
    pub claimable: bool,
    /// A cancel has been stored.
    pub cancelled: bool,
    /// See [`Progress::refuses_steering`].
    pub refuses_steering: bool,
    /// See [`Progress::last_steering`].
    pub last_steering: u64,
    /// Rises when it is given a command, when it ends, and when its pending calls or
    /// `refuses_steering` change.
    pub revision: u64,
    /// The number of its latest command.
    pub last_command: u64,
    /// The size of its request, until it begins.
    pub request_bytes: Option<u64>,
    /// Its commands that no commit has consumed, in order.
    pub commands: Vec<CommandRow>,
}

impl RunRow {
    /// Fills in the rest of `info`. A call for which a decision waits is no longer pending.
    pub fn with_progress(mut self, progress: Progress) -> Self {
        self.last_steering = progress.last_steering;
        let Progress { title, mut pending, summary, stop_reason, error, output, .. } = progress;
        let decided: Vec<_> = self.commands.iter().filter_map(|it| it.call_id.as_ref()).collect();
        pending.retain(|request| !decided.contains(&&request.call_id));
        let withdrawn = self.info.session_id.is_some() && self.turn.is_none();
        let info = &mut self.info;
        (info.title, info.pending, info.summary, info.output) = (title, pending, summary, output);
        (info.stop_reason, info.error, info.withdrawn) = (stop_reason, error, withdrawn);
        self
    }

    /// Its steering messages that wait.
    pub fn steering(&self) -> impl Iterator<Item = &CommandRow> {
        self.commands.iter().filter(|command| command.steers)
    }
}

/// A command, without its content.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct CommandRow {
    /// See [`StoredCommand::number`].
    pub number: u64,
    /// It is a [`Command::Steer`].
    pub steers: bool,
    /// The call that it decides.
    pub call_id: Option<CallId>,
    /// Its size in bytes, blobs included.
    pub size: u64,
}

/// Names one session in the whole store. A session that is made again under its id has another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SessionKey(pub i64);

/// A session, with all that the rules need to know of it.
#[derive(Clone, Debug, PartialEq)]
pub struct SessionRow {
    /// Its key.
    pub key: SessionKey,
    /// What is shown of it.
    pub info: SessionInfo,
    /// Rises with each [`Write`](crate::Write) to it, and when one of its runs begins, consumes a
    /// command or ends.
    pub version: u64,
    /// The highest [`RunRow::turn`] that it has given.
    pub turns: u64,
    /// It takes nothing more, and is being erased.
    pub deleted: bool,
    /// Its unfinished runs by turn, those with none last, as far as they were asked for. They are read
    /// after `version`.
    pub unfinished: Vec<RunRow>,
    /// The number of the unfinished runs that [`Runs::First`] leaves out, and the size of their requests.
    pub others: Amount,
}

/// Which of a session's unfinished runs to read with it. It can have a thousand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Runs {
    /// None of them.
    None,
    /// The first, and a count of the others.
    First,
    /// All of them.
    All,
}

impl Runs {
    #[cfg(any(feature = "postgres", feature = "sqlite"))]
    pub(crate) fn limit(self) -> i64 {
        match self {
            Self::None => 0,
            Self::First => 1,
            Self::All => i64::MAX,
        }
    }
}

/// How far back [`Store::path`](crate::Store::path) goes, if it does not reach the root first.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PathEnd {
    /// All the way.
    Root,
    /// To the nearest run that has a snapshot.
    Snapshot,
    /// To this run.
    Run(RunId),
}

/// A large string, which is stored once however many runs refer to it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Blob {
    /// Letters and digits. Two blobs with the same id have the same content.
    pub id: String,
    /// Its content, or nothing for one that is stored already and only gets another holder.
    pub content: Bytes,
}

/// A value, and the large strings that it refers to.
#[derive(Clone, Debug, PartialEq)]
pub struct Encoded<T> {
    /// The value, with references in place of the blobs.
    pub value: T,
    /// The blobs.
    pub blobs: Vec<Blob>,
    /// The size of its JSON, blobs included.
    pub size: u64,
}

/// A caller's name for one request.
#[derive(Clone, Debug)]
pub struct IdempotencyKey {
    /// The name, among those of its owner.
    pub key: String,
    /// A hash of the request.
    pub fingerprint: [u8; 32],
}

/// The request that has used an [`IdempotencyKey`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KeyUse {
    /// The run that took it.
    pub run: RunId,
    /// It became a command for that run.
    pub steered: bool,
    /// See [`IdempotencyKey::fingerprint`].
    pub fingerprint: Vec<u8>,
}

/// Something that a run is told from outside.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Command {
    /// Stop.
    Cancel,
    /// Settle a pending call.
    Decide(CallDecision),
    /// Take this message into the conversation.
    Steer(Message),
    /// The steering message with this number has been taken back, and is no longer stored.
    Withdraw(u64),
}

/// A command that no commit has consumed.
#[derive(Clone, Debug, PartialEq)]
pub struct StoredCommand {
    /// 1, 2, 3… within the run, in the order of their commits.
    pub number: u64,
    /// The command.
    pub command: Command,
}

/// What a run was started with, in the host's own encoding.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Origin {
    /// The input, which no guardrail has seen. It is erased with the commit of the first event.
    pub request: Option<String>,
    /// The conversation before it, if the caller supplied one.
    pub history: Option<String>,
    /// The run whose conversation it continues. A withdrawn run continues none.
    pub parent: Option<RunId>,
    /// A fork has inherited it.
    pub is_shared: bool,
}

/// A stretch of a log, and where the log stood when it was read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Chunk {
    /// The events. Empty only if there are none after the cursor.
    pub lines: Lines,
    /// Where the log ends.
    pub last_seq: u64,
    /// Nothing will be added.
    pub finished: bool,
}

/// The runs that have no owner and have not ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Backlog {
    /// Those that wait for their turn.
    pub queued: u64,
    /// Those that wait for input.
    pub paused: u64,
}
