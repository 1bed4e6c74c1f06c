use std::time::Duration;

use runstream_protocol::ErrorInfo;

/// Why a model call failed, sorted by what the loop does about it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum ModelErrorKind {
    /// The provider could not be reached. Retried.
    Connection,
    /// A deadline passed. Retried.
    Timeout,
    /// The response stopped before its end. Retried.
    Truncated,
    /// The provider asks for fewer requests. Retried.
    RateLimited,
    /// The provider is overloaded or failed. Retried.
    Server,
    /// The response could not be understood. Retried.
    InvalidResponse,
    /// The response was whole, and held neither text nor a call. Retried.
    EmptyResponse,
    /// The prompt does not fit the model. The loop makes it smaller and tries again.
    ContextTooLong,
    /// The provider's filter declined the prompt. The run ends with `stop_reason: refusal`, unless
    /// the cause lies in an earlier turn or a tool's result, which the loop then sets aside.
    ContentFilter,
    /// The account is out of credit. Only a fallback model is tried.
    Quota,
    /// The key is missing, wrong or not permitted. The run fails.
    Auth,
    /// The provider refuses the request as it is. The loop tries it without the parts of the
    /// conversation that may be the cause, and fails if none of them is.
    InvalidRequest,
    /// The response is over a size limit. The run fails.
    ResponseTooLarge,
    /// The provider needs a secret that the run's user does not have. The run fails.
    MissingSecret,
}

/// A failed model call.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
#[non_exhaustive]
pub struct ModelError {
    /// The kind of failure. Its name is the error's code in the log.
    pub kind: ModelErrorKind,
    /// The cause and what to do about it. It is logged, so it holds no key.
    pub message: String,
    /// How long the provider asks the caller to wait.
    pub retry_after: Option<Duration>,
    /// The HTTP status, if there was one.
    pub status: Option<u16>,
}

impl ModelError {
    /// A failure that asks for no particular wait.
    pub fn new(kind: ModelErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), retry_after: None, status: None }
    }

    /// Sets the wait that the provider asks for.
    pub fn retry_after(self, wait: Duration) -> Self {
        Self { retry_after: Some(wait), ..self }
    }
}

impl From<ModelError> for ErrorInfo {
    fn from(error: ModelError) -> Self {
        Self::new(error.kind.to_string(), error.message)
    }
}
