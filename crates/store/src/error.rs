use std::time::Duration;

use runstream_protocol::{CallId, InputReason, RunId, SessionId};

/// What a store's methods return.
pub type Result<T, E = StoreError> = std::result::Result<T, E>;

/// Why a store did not do what it was asked.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum StoreError {
    /// The request does not fit what is stored. Nothing has changed.
    #[error("The store refused the request: {0:?}")]
    Refused(Refusal),
    /// The store has been closed.
    #[error("The store is closed.")]
    Closed,
    /// Something stored cannot be read, and trying again will not help.
    #[error("Stored data is damaged ({0}). Restore the store from a backup.")]
    Damaged(String),
    /// The store failed, for this reason. A write may have taken effect all the same.
    #[error("{0}")]
    Failed(String),
}

/// How a request does not fit what is stored.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// The owner has no such run.
    UnknownRun(RunId),
    /// The owner has no such session.
    UnknownSession(SessionId),
    /// The session is there already, with another agent, user or context.
    SessionExists(SessionId),
    /// The session has this unfinished run.
    SessionBusy(RunId),
    /// The idempotency key came with another request before.
    KeyReused,
    /// The run takes no more input.
    RunClosed,
    /// The call is unknown, or has been decided.
    NotPending(CallId),
    /// The call needs another kind of decision.
    WrongAction(CallId, InputReason),
    /// The run has no steering message with this number that still waits.
    NotWaiting(u64),
    /// This many runs, or steering messages, are already waiting.
    QueueFull(usize),
    /// The input that waits would pass this many bytes.
    QueueTooLarge(u64),
    /// The user has reached a quota, as this sentence says. It may pass after this long.
    QuotaExceeded(String, Option<Duration>),
    /// A row has changed since it was read. A store gives this as [`Written::Conflict`](crate::Written).
    Conflict,
    /// Usage cannot be totalled by this.
    UnknownGrouping(String),
    /// The blob has been erased, with all that referred to it.
    UnknownBlob,
    /// A search has too many words.
    SearchTooLong,
    /// The cursor is not one that this list gave.
    BadCursor,
}

impl StoreError {
    #[cfg(any(feature = "postgres", feature = "sqlite"))]
    pub(crate) fn on_opening(self, store: impl std::fmt::Display) -> Self {
        Self::Failed(format!("The store {store} cannot be opened. {self}"))
    }
}

impl From<Refusal> for StoreError {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}

impl From<serde_json::Error> for StoreError {
    fn from(error: serde_json::Error) -> Self {
        Self::Damaged(error.to_string())
    }
}
