use std::time::Duration;

use runstream_protocol::{CallId, InputReason, RunId, SessionId};
use runstream_store::{Refusal, StoreError, words::MAX_SEARCH_WORDS};

/// Why a host did not do what it was asked. Nothing has changed, unless it is `Store`.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum HostError {
    /// The request is wrong in itself.
    #[error("{0}")]
    Invalid(String),
    /// No agent has that name.
    #[error("There is no agent named `{name}`. The agents are: {}.", known.join(", "))]
    UnknownAgent {
        /// The name asked for.
        name: String,
        /// The names there are.
        known: Vec<String>,
    },
    /// The owner has no such run.
    #[error("There is no run `{0}`.")]
    UnknownRun(RunId),
    /// The owner has no such session.
    #[error("There is no session `{0}`.")]
    UnknownSession(SessionId),
    /// A session of that id is there already, with another agent, user or context.
    #[error(
        "Session `{0}` already exists, with another agent, user or context. Choose another id."
    )]
    SessionExists(SessionId),
    /// The session has this unfinished run.
    #[error("The session is busy with run `{0}`. Wait for it to end, or cancel it.")]
    SessionBusy(RunId),
    /// A run that several sessions share was to be deleted, with none of them named.
    #[error(
        "Run `{0}` is shared with a fork. Name the session to delete it from, as `session_id`."
    )]
    RunShared(RunId),
    /// The idempotency key came with another request before.
    #[error("This idempotency key was used for a different request. Use a new key.")]
    KeyReused,
    /// The run has ended, is being cancelled, or has no step left in which to answer.
    #[error("The run has ended or is ending, and takes no more input.")]
    RunClosed,
    /// The call is unknown, or has been decided.
    #[error("Call `{0}` is not waiting for a decision.")]
    NotPending(CallId),
    /// The call needs another kind of decision.
    #[error("Call `{}` waits for {}.", .0, .1.actions())]
    WrongAction(CallId, InputReason),
    /// This many runs, or steering messages, are already waiting.
    #[error("The queue is full, at its limit of {0}. Try again shortly.")]
    QueueFull(usize),
    /// The input that waits would pass this many bytes.
    #[error("The queue is full, at its limit of {} MiB of waiting input. Try again shortly.", .0 >> 20)]
    QueueTooLarge(u64),
    /// The steering message with this id has joined its run, or has been withdrawn.
    #[error("Steering message {0} is not waiting. The run may have taken it up.")]
    NotWaiting(u64),
    /// The user has reached a quota, as this sentence says. It may pass after this long.
    #[error("{0}")]
    QuotaExceeded(String, Option<Duration>),
    /// There is no such upload within the caller's reach.
    #[error(
        "There is no upload `{0}`. An upload can be named for 24 hours, and only for its own user."
    )]
    UnknownFile(String),
    /// The user has no such secret.
    #[error("The user has no secret `{0}`.")]
    UnknownSecret(String),
    /// A file is too large, as this sentence says.
    #[error("{0}")]
    TooLarge(String),
    /// The host is shutting down.
    #[error("The host is shutting down. Try again shortly.")]
    ShuttingDown,
    /// The store failed, for this reason.
    #[error("{0}")]
    Store(String),
}

/// The sort of a [`HostError`], by what the caller should do next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorClass {
    /// Change the request.
    Invalid,
    /// Send less.
    TooLarge,
    /// What it names is not there.
    NotFound,
    /// It does not fit the present state.
    Conflict,
    /// Slow down and try again.
    Overloaded,
    /// Try again later; the fault is not the caller's.
    Unavailable,
}

impl HostError {
    /// A fixed name for the kind of failure, such as `session_busy`.
    pub fn code(&self) -> &'static str {
        self.sorted().0
    }

    /// What the caller should do next.
    pub fn class(&self) -> ErrorClass {
        self.sorted().1
    }

    /// How long to wait before the same request could succeed, if that is known.
    pub fn retry_after(&self) -> Option<Duration> {
        if let Self::QuotaExceeded(_, wait) = self { *wait } else { None }
    }

    fn sorted(&self) -> (&'static str, ErrorClass) {
        match self {
            Self::Invalid(_) => ("invalid_request", ErrorClass::Invalid),
            Self::WrongAction(..) => ("wrong_action", ErrorClass::Invalid),
            Self::UnknownAgent { .. } => ("agent_not_found", ErrorClass::NotFound),
            Self::UnknownRun(_) => ("run_not_found", ErrorClass::NotFound),
            Self::UnknownSession(_) => ("session_not_found", ErrorClass::NotFound),
            Self::SessionExists(_) => ("session_exists", ErrorClass::Conflict),
            Self::SessionBusy(_) => ("session_busy", ErrorClass::Conflict),
            Self::RunShared(_) => ("run_shared", ErrorClass::Conflict),
            Self::KeyReused => ("idempotency_conflict", ErrorClass::Conflict),
            Self::RunClosed => ("run_closed", ErrorClass::Conflict),
            Self::NotPending(_) => ("not_pending", ErrorClass::Conflict),
            Self::NotWaiting(_) => ("not_waiting", ErrorClass::Conflict),
            Self::QueueFull(_) | Self::QueueTooLarge(_) => ("queue_full", ErrorClass::Overloaded),
            Self::QuotaExceeded(..) => ("quota_exceeded", ErrorClass::Overloaded),
            Self::UnknownFile(_) => ("file_not_found", ErrorClass::NotFound),
            Self::UnknownSecret(_) => ("secret_not_found", ErrorClass::NotFound),
            Self::TooLarge(_) => ("body_too_large", ErrorClass::TooLarge),
            Self::ShuttingDown => ("shutting_down", ErrorClass::Unavailable),
            Self::Store(_) => ("store_unavailable", ErrorClass::Unavailable),
        }
    }
}

impl From<StoreError> for HostError {
    fn from(error: StoreError) -> Self {
        match error {
            StoreError::Refused(refusal) => match refusal {
                Refusal::UnknownRun(id) => Self::UnknownRun(id),
                Refusal::UnknownSession(id) => Self::UnknownSession(id),
                Refusal::SessionExists(id) => Self::SessionExists(id),
                Refusal::SessionBusy(id) => Self::SessionBusy(id),
                Refusal::KeyReused => Self::KeyReused,
                Refusal::RunClosed => Self::RunClosed,
                Refusal::NotPending(id) => Self::NotPending(id),
                Refusal::WrongAction(id, reason) => Self::WrongAction(id, reason),
                Refusal::QueueFull(limit) => Self::QueueFull(limit),
                Refusal::QueueTooLarge(limit) => Self::QueueTooLarge(limit),
                Refusal::NotWaiting(number) => Self::NotWaiting(number),
                Refusal::UnknownBlob => {
                    Self::Store("A file was erased while it was being read. Try again.".into())
                }
                Refusal::QuotaExceeded(why, wait) => Self::QuotaExceeded(why, wait),
                Refusal::Conflict => Self::Store("The store changed meanwhile. Try again.".into()),
                Refusal::UnknownGrouping(word) => Self::Invalid(format!(
                    "`by` takes `user`, `agent`, `model` and `day`, and not `{word}`."
                )),
                Refusal::SearchTooLong => Self::Invalid(format!(
                    "`q` can have at most {MAX_SEARCH_WORDS} different words."
                )),
                Refusal::BadCursor => Self::Invalid(
                    "The cursor is not valid. Use the `next_cursor` of the page before, or start \
                     again if the session has switched to another branch."
                        .into(),
                ),
            },
            StoreError::Closed => Self::ShuttingDown,
            StoreError::Failed(_) | StoreError::Damaged(_) => Self::Store(error.to_string()),
        }
    }
}
