//! The hosts that share a store, what they hear from it, and which of them owns each run.

use std::{sync::Arc, time::Duration};

use futures_util::stream::BoxStream;
use runstream_protocol::{RunId, SessionId, Timestamp};

use crate::{Lines, SessionKey, StoreError};

/// Names one host for as long as it is a member. It is never used again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct NodeId(pub u64);

/// A host's place among those that share a store.
pub struct Membership {
    /// Its name.
    pub node: NodeId,
    /// Random, and the same for every member and restart.
    pub secret: [u8; 32],
    /// How long a busy host gathers deltas for one commit, given what a commit costs this store.
    pub commit_interval: Duration,
    /// How many reads one caller may have under way, and still leave the store free for others.
    pub reads_per_caller: usize,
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
    /// Another node has committed these events. Unlike the other notices, it never comes without cause.
    Committed {
        /// Whose log they are in.
        run: RunId,
        /// The events.
        lines: Lines,
        /// Whether the log ends with them.
        finished: bool,
    },
    /// Another node has added to the run's log.
    Appended(RunId),
    /// Another node has let go of the run, and may have added to its log.
    Released(RunId),
    /// The session has a new [`version`](crate::SessionRow::version), or has gone.
    Session(SessionKey),
    /// The four notices above may have been lost, for any run or session.
    Unheard,
    /// The node's lease cannot be renewed, for this reason.
    Unreachable(StoreError),
    /// Notices may have been lost, or leases: look at everything again.
    Missed,
}

/// A node's request for queued runs: those that were cancelled, then the others, oldest first.
#[derive(Clone, Debug)]
pub struct Claim {
    /// Who asks.
    pub node: NodeId,
    /// Rises with each claim that was answered. A repeat gives the runs that the first one took.
    pub serial: u64,
    /// The most runs to take. Cancelled ones need no room, and may be of any queue.
    pub room: usize,
    /// The [queues](crate::RunRow::queue) that the node offers.
    pub queues: Arc<[String]>,
    /// The newest log format that it can continue. A run that has not begun takes this one.
    pub log_version: u32,
    /// Take only these runs, and others of their sessions.
    pub only: Option<Vec<RunId>>,
    /// Of the runs that need room, take only these.
    pub chosen: Option<Vec<RunId>>,
    /// Taking a run adds one to its attempts, if it has had fewer than this.
    pub attempts_cap: u32,
}

/// A run that could be claimed, and needs room.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Waiting {
    /// The run.
    pub run: RunId,
    /// Whose it is.
    pub owner: String,
    /// See [`Submission::share`](crate::Submission::share).
    pub share: String,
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
    /// The user that it is for.
    pub user: Option<String>,
    /// See [`Submission::share`](crate::Submission::share).
    pub share: String,
    /// The agent's name.
    pub agent: String,
    /// The queue that it was taken from.
    pub queue: String,
    /// Its conversation.
    pub session: Option<SessionId>,
    /// Where its log ends.
    pub last_seq: u64,
    /// Its attempts before this one, none of which ended in a [`Release`].
    pub crashes: u32,
    /// When it was asked for.
    pub created_at: Timestamp,
}

/// From the system, and so fit for a [`Membership::secret`].
#[cfg(any(feature = "postgres", feature = "sqlite"))]
pub(crate) fn random_bytes<const N: usize>() -> crate::Result<[u8; N]> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes)
        .map(|()| bytes)
        .map_err(|error| StoreError::Failed(format!("No random numbers are to be had: {error}.")))
}
