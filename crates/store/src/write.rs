//! What the rules ask a store to write.

use runstream_protocol::{RunId, SessionId, Timestamp};
use serde_json::{Map, Value};

use crate::{Blob, CommandRow, IdempotencyKey, RunRow, SessionKey};

/// Changes to rows that are made together, and only if the rows are still as they were read.
#[derive(Clone, Debug, Default)]
pub struct Write {
    /// Whose rows they are.
    pub owner: String,
    /// The session, if there is one. Its version rises.
    pub session: Option<SessionWrite>,
    /// The run that the request is about, which is new if there is a `new_run`.
    pub subject: Option<RunId>,
    /// The subject, to be queued in `session`.
    pub new_run: Option<NewRunRow>,
    /// Changes to unfinished runs.
    pub runs: Vec<RunWrite>,
    /// Runs to take out of `session`, or a run that is outside any.
    pub removal: Option<Removal>,
    /// A change to a user's row.
    pub user: Option<UserWrite>,
    /// A key that must be unused, and from now on names the subject.
    pub key: Option<IdempotencyKey>,
    /// The blobs that the subject now refers to.
    pub blobs: Vec<(Holder, Blob)>,
}

/// A session's row, as it is to be.
#[derive(Clone, Debug)]
pub struct SessionWrite {
    /// Its id.
    pub id: SessionId,
    /// The key and version that it must still have. With `None` it must not exist, and is made.
    pub seen: Option<(SessionKey, u64)>,
    /// Its agent, for making it.
    pub agent: String,
    /// Its user, for making it.
    pub user: Option<String>,
    /// New metadata.
    pub metadata: Option<Map<String, Value>>,
    /// Its context, for making it.
    pub context: Option<Value>,
    /// For making a fork: a session, the version that it must still have, and those of its runs that
    /// take the fork's first turns.
    pub inherits: Option<(SessionKey, u64, Vec<RunId>)>,
    /// A new title.
    pub title: Option<String>,
    /// Its head.
    pub head: Option<RunId>,
    /// See [`SessionRow::turns`](crate::SessionRow::turns).
    pub turns: u64,
    /// See [`SessionRow::deleted`](crate::SessionRow::deleted).
    pub deleted: bool,
    /// It becomes the most recently used.
    pub is_used: bool,
}

impl SessionWrite {
    /// The words of its new title, by which a search finds it.
    pub fn title_words(&self) -> Option<String> {
        self.title.as_deref().map(|title| crate::words::index(title).unwrap_or_default())
    }
}

/// Moves runs into a new session that is already deleted, so that a purge erases them as it does any
/// other. Those that the session had only inherited stay where they are.
#[derive(Clone, Debug)]
pub struct Removal {
    /// An id for the new session, which no caller can give.
    pub into: SessionId,
    /// The runs.
    pub runs: Vec<RunId>,
    /// The session's title was taken from one of them, and goes too.
    pub clears_title: bool,
}

/// A user's row, as it is to be.
#[derive(Clone, Debug)]
pub struct UserWrite {
    /// The user.
    pub id: String,
    /// The [version](crate::UserRow::version) that it must still have. With `None` it must not exist.
    pub seen: Option<u64>,
    /// Begins a new window at this time, with nothing used.
    pub window: Option<Timestamp>,
    /// Adds one to the runs of its window.
    pub counts_run: bool,
}

/// A queued run. Its fields are those of [`RunRow`] and [`Origin`](crate::Origin).
#[derive(Clone, Debug)]
#[expect(missing_docs, reason = "the fields are described where they are read")]
pub struct NewRunRow {
    pub user: Option<String>,
    pub share: String,
    pub agent: String,
    pub queue: String,
    pub terms: String,
    pub parent: Option<RunId>,
    pub turn: Option<u64>,
    pub interrupts: bool,
    pub claimable: bool,
    pub request: String,
    pub request_bytes: u64,
    pub history: Option<String>,
    /// It is refused if this many runs are queued, beyond those for which a member has room if it
    /// is claimable.
    pub max_queued: usize,
    /// It is refused if the stored requests are already larger than this.
    pub max_queued_bytes: Option<u64>,
}

/// An unfinished run's row, as it is to be.
#[derive(Clone, Debug, PartialEq)]
pub struct RunWrite {
    /// Its id.
    pub id: RunId,
    /// The [`RunRow::revision`] that it must still have.
    pub revision: u64,
    /// Its parent.
    pub parent: Option<RunId>,
    /// See [`RunRow::turn`]. A queued run that loses its turn becomes claimable.
    pub turn: Option<u64>,
    /// See [`RunRow::queue`].
    pub queue: Option<String>,
    /// See [`RunRow::cancelled`].
    pub cancelled: bool,
    /// Commands to add, with their JSON. A paused run that gets one is queued and claimable.
    pub commands: Vec<(CommandRow, String)>,
    /// The numbers of commands to erase.
    pub erased: Vec<u64>,
}

/// What of a run refers to a blob. The blob is erased with the last of its holders.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Holder {
    /// Its log or its history, which last as long as it does.
    Run,
    /// Its request.
    Request,
    /// Its command with this number.
    Command(u64),
}

impl Holder {
    /// The form in which it is stored.
    pub fn number(self) -> i64 {
        match self {
            Self::Run => 0,
            Self::Request => -1,
            Self::Command(number) => number as i64,
        }
    }
}

/// What became of a [`Write`].
#[derive(Clone, Debug, PartialEq)]
pub enum Written {
    /// It is on disk. This is its subject, as it left it.
    Applied(Option<Box<RunRow>>),
    /// A row has changed since it was read. Nothing was written.
    Conflict,
}
