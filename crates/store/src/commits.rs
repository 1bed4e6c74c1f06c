//! What the owner of a run writes.

use runstream_protocol::{ErrorInfo, InputRequest, StopReason, Summary, api::RunStatus};
use serde::{Deserialize, Serialize};

use crate::{Blob, Lease, Lines, Spending};

/// One run's part of a commit. All of it takes effect, or none.
#[derive(Clone, Debug)]
pub struct Append {
    /// The right to write.
    pub lease: Lease,
    /// The events, if any. They follow the end of the log.
    pub lines: Lines,
    /// The large strings that the events refer to.
    pub blobs: Vec<Blob>,
    /// For each event that holds a message, what [`words::index`](crate::words::index) gave.
    pub words: Vec<String>,
    /// What they add to the totals, and to the window of the user's quota.
    pub spending: Vec<Spending>,
    /// The bodies of the webhooks that they cause, each of which becomes a [`Delivery`].
    pub webhooks: Vec<String>,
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
    /// The run's `title`, as it is shown.
    pub title: Option<String>,
    /// The open requests, though a decision may be waiting for some of them.
    pub pending: Vec<InputRequest>,
    /// The run's `summary`, as it is shown.
    pub summary: Summary,
    /// The run's `stop_reason`, as it is shown.
    pub stop_reason: Option<StopReason>,
    /// The run's `error`, as it is shown.
    pub error: Option<ErrorInfo>,
    /// The run's `output`, as it is shown.
    pub output: Option<String>,
    /// The number of the latest steering message in the log. They are logged in order, so a withdrawal
    /// of this or an earlier one that no commit has consumed came too late.
    pub last_steering: u64,
    /// The run could not answer a steering message. It is kept in a column of its own.
    #[serde(skip)]
    pub refuses_steering: bool,
}

/// Why an owner gives up a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Release {
    /// It is queued for another owner, with its commands.
    Handover,
    /// It waits for a command.
    Pause,
    /// It has ended with this status. Its commands are erased, and the run of its session that
    /// has the next turn can be claimed.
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

impl Append {
    /// One that adds these events, and does nothing else.
    pub fn new(lease: Lease, lines: Lines) -> Self {
        Self {
            lease,
            lines,
            blobs: Vec::new(),
            words: Vec::new(),
            spending: Vec::new(),
            webhooks: Vec::new(),
            progress: None,
            attempts: None,
            commands_read: 0,
            consumed: Vec::new(),
            release: None,
        }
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

/// A webhook that has not been delivered.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Delivery {
    /// Names it in the whole store.
    pub key: i64,
    /// What is to be sent.
    pub body: String,
    /// How often it has been taken, this time included.
    pub attempts: u32,
}
