//! What a host and its store say to each other.

use std::{sync::Arc, time::Duration};

use futures_util::stream::BoxStream;
use runstream_protocol::{
    ErrorInfo, InputRequest, Message, RunId, SessionId, StopReason, Summary, Timestamp,
    api::{CallDecision, OnBusy, RunInfo, RunStatus},
};
use serde::{Deserialize, Serialize};

use crate::{Lines, StoreError};

/// Names one host for as long as it is a member. It is never used again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct NodeId(pub u64);

/// A host's place among those that share a store.
pub struct Membership {
    /// Its name.
    pub node: NodeId,
    /// Random, and the same for every member and restart.
    pub secret: [u8; 32],
    /// How long to gather deltas for one commit, given what a commit costs this store.
    pub commit_interval: Duration,
    /// The store keeps the node's leases alive until this is dropped or the process dies. Its runs
    /// are then queued for another owner.
    pub notices: BoxStream<'static, Notice>,
}

/// A hint that something has been committed. It may come twice, or without cause.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Notice {
    /// There may be a run to claim.
    Claimable,
    /// The run has a new command.
    Command(RunId),
    /// Another node has added to the run's log.
    Appended(RunId),
    /// Another node has let go of the run, and may have added to its log.
    Released(RunId),
    /// `Appended` and `Released` may have been lost, for any run.
    Unheard,
    /// The node's lease cannot be renewed, for this reason.
    Unreachable(StoreError),
    /// Notices may have been lost, or leases: look at everything again.
    Missed,
}

/// A run to queue.
#[derive(Clone, Debug)]
pub struct Submission {
    /// Whose it is.
    pub owner: Arc<str>,
    /// A new id.
    pub id: RunId,
    /// The agent's name, which must be the session's too.
    pub agent: String,
    /// The conversation that it is a turn of.
    pub session: Option<SessionId>,
    /// Make the session if it is not there.
    pub make_session: bool,
    /// What happens if the session has an unfinished run.
    pub on_busy: OnBusy,
    /// The input as one message, for [`OnBusy::Steer`].
    pub steering: Option<Message>,
    /// If set, no other run is steered, and the submission is queued instead.
    pub steers_only: Option<RunId>,
    /// See [`Origin::request`].
    pub request: String,
    /// See [`Origin::history`].
    pub history: Option<String>,
    /// What a repeat is known by.
    pub key: Option<IdempotencyKey>,
    /// How many runs may wait, beyond those for which a member has room.
    pub max_queued: usize,
}

/// A caller's name for one request.
#[derive(Clone, Debug)]
pub struct IdempotencyKey {
    /// The name, among those of its owner.
    pub key: String,
    /// A hash of the request.
    pub fingerprint: [u8; 32],
}

/// The run that took a [`Submission`].
#[derive(Clone, Debug, PartialEq)]
pub struct Admission {
    /// The run, as it stands.
    pub run: RunInfo,
    /// The key had been used, and nothing has changed.
    pub repeated: bool,
    /// The input became a command for a run that was already there.
    pub steered: bool,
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
}

/// A command that no commit has consumed.
#[derive(Clone, Debug, PartialEq)]
pub struct StoredCommand {
    /// 1, 2, 3… within the run, in the order of their commits.
    pub number: u64,
    /// The command.
    pub command: Command,
}

/// A node's request for queued runs: those that were cancelled, then the others, oldest first.
#[derive(Clone, Debug)]
pub struct Claim {
    /// Who asks.
    pub node: NodeId,
    /// Rises with each claim that was answered. A repeat gives the runs that the first one took.
    pub serial: u64,
    /// The most runs to take. Cancelled ones need no room, and no known agent.
    pub room: usize,
    /// The agents that the node has.
    pub agents: Arc<[String]>,
    /// The newest log format that it can continue. A run that has not begun takes this one.
    pub log_version: u32,
    /// Take only these runs, and others of their sessions.
    pub only: Option<Vec<RunId>>,
    /// Taking a run adds one to its attempts, if it has had fewer than this.
    pub attempts_cap: u32,
}

/// The right to add to one run's log.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Lease {
    /// The run.
    pub run: RunId,
    /// The fencing token. It rises whenever the run is claimed or orphaned.
    pub token: u64,
}

/// A run that a node now owns.
#[derive(Clone, Debug, PartialEq)]
pub struct Claimed {
    /// The right to write.
    pub lease: Lease,
    /// Whose it is.
    pub owner: String,
    /// The agent's name.
    pub agent: String,
    /// Its conversation.
    pub session: Option<SessionId>,
    /// Where its log ends.
    pub last_seq: u64,
    /// Its attempts before this one, none of which ended in a [`Release`].
    pub crashes: u32,
    /// When it was asked for.
    pub created_at: Timestamp,
}

/// What a run was started with, in the host's own encoding.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Origin {
    /// The input, which no guardrail has seen. It is erased with the commit of the first event.
    pub request: Option<String>,
    /// The conversation before it, if the caller supplied one.
    pub history: Option<String>,
}

/// One run's part of a commit. All of it takes effect, or none.
#[derive(Clone, Debug)]
pub struct Append {
    /// The right to write.
    pub lease: Lease,
    /// The events, if any. They follow the end of the log.
    pub lines: Lines,
    /// Where the run stands after them. It comes with every event that is not provisional.
    pub progress: Option<Box<Progress>>,
    /// Sets the [`Claimed::crashes`] of the next owner, should this one die.
    pub attempts: Option<u32>,
    /// The number of the latest command that the owner has read.
    pub commands_read: u64,
    /// The commands that these events answer.
    pub consumed: Vec<u64>,
    /// Gives up the lease.
    pub release: Option<Release>,
}

/// What a store keeps of a run's state, so that it never has to fold a log.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Progress {
    /// See [`RunInfo::title`].
    pub title: Option<String>,
    /// The open requests. The store leaves out those for which it holds a decision.
    pub pending: Vec<InputRequest>,
    /// See [`RunInfo::summary`].
    pub summary: Summary,
    /// See [`RunInfo::stop_reason`].
    pub stop_reason: Option<StopReason>,
    /// See [`RunInfo::error`].
    pub error: Option<ErrorInfo>,
    /// See [`RunInfo::output`].
    pub output: Option<String>,
    /// The run has no step left in which to answer a steering message.
    pub on_last_step: bool,
}

/// Why an owner gives up a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Release {
    /// It is queued for another owner, with its commands.
    Handover,
    /// It waits for a command.
    Pause,
    /// It has ended with this status. Its commands are erased, and its session moves on.
    End(RunStatus),
}

/// What became of an [`Append`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Appended {
    /// It is on disk.
    Committed {
        /// There is a command that the owner has not read. It need not be looked for
        /// if the append has events and all of them are provisional.
        unread: bool,
    },
    /// It would pause or end the run past an unread command. Nothing was written.
    Overtaken,
    /// The lease is not the run's latest. Nothing was written.
    Fenced,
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

/// One run of a session whose turn has come.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Turn {
    /// The run.
    pub run: RunId,
    /// Its events that are not provisional.
    pub outline: Vec<Lines>,
}

/// The runs that have no owner and have not ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Backlog {
    /// Those that wait for their turn.
    pub queued: u64,
    /// Those that wait for input.
    pub paused: u64,
}
