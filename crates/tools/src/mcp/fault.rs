//! Why a request has no result.

use std::{fmt, io};

use rmcp::{
    ErrorData, ServiceError,
    model::ErrorCode,
    transport::{DynamicTransportError, streamable_http_client::StreamableHttpError},
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{content::MIB, remote::explain};

pub(super) const MAX_MESSAGE_BYTES: usize = 32 * MIB;

/// Our transports sort each failure where it arises, and hand it to the MCP client as the `data`
/// of an error that answers the request.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) enum Fault {
    /// The request did not reach the server.
    Unsent(String),
    /// The connection ended before the reply.
    Lost(String),
    /// The reply came, and cannot be read.
    Unreadable(String),
    /// The server answered with a JSON-RPC error, an HTTP status that is no success, or both.
    Error { status: Option<u16>, message: String, data: Value },
    /// The server wants OAuth consent, or more of it. It is only given where we could get that.
    Challenge(Challenge),
}

/// A refusal that a token might lift.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Challenge {
    /// The token is good, and lacks a scope.
    pub(super) lacks_scope: bool,
    /// `WWW-Authenticate`.
    pub(super) header: Option<String>,
}

/// Why a connection or a call has failed, as a sentence.
pub(super) struct Failure {
    pub(super) message: String,
    pub(super) challenge: Option<Challenge>,
}

impl From<String> for Failure {
    fn from(message: String) -> Self {
        Self { message, challenge: None }
    }
}

impl From<Fault> for Failure {
    fn from(fault: Fault) -> Self {
        const ADVICE: &str = "it needs authorization; give it a valid Authorization header";
        match fault {
            Fault::Challenge(challenge) => {
                Self { message: ADVICE.into(), challenge: Some(challenge) }
            }
            fault if fault.needs_authorization() => ADVICE.to_owned().into(),
            fault => fault.to_string().into(),
        }
    }
}

impl Fault {
    pub(super) fn closed() -> Self {
        Self::Lost("it closed the connection".into())
    }

    pub(super) fn too_large() -> Self {
        Self::Unreadable(format!("it is larger than {} MiB", MAX_MESSAGE_BYTES / MIB))
    }

    pub(super) fn status(&self) -> Option<u16> {
        match self {
            Self::Error { status, .. } => *status,
            _ => None,
        }
    }

    pub(super) fn needs_authorization(&self) -> bool {
        matches!(self.status(), Some(401 | 403)) || matches!(self, Self::Challenge(_))
    }

    /// Whether both are the same HTTP refusal, and so one that does not depend on the request.
    /// A 404 is what the protocol prescribes for a session that has ended, whatever its text.
    pub(super) fn is_same_refusal(&self, other: &Self) -> bool {
        match self.status() {
            Some(404) => other.status() == Some(404),
            Some(400..500) => self.to_string() == other.to_string(),
            _ => false,
        }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unsent(cause) | Self::Lost(cause) => f.write_str(cause),
            Self::Challenge(_) => f.write_str("it needs authorization"),
            Self::Unreadable(why) => write!(f, "its reply cannot be read, for {why}"),
            Self::Error { status: None, message, .. } => f.write_str(message),
            Self::Error { status: Some(status), message, .. } => match message.as_str() {
                "" => write!(f, "HTTP {status}"),
                _ => write!(f, "HTTP {status}: {message}"),
            },
        }
    }
}

impl std::error::Error for Fault {}

impl From<Fault> for ErrorData {
    fn from(fault: Fault) -> Self {
        Self::new(ErrorCode::INTERNAL_ERROR, "The request failed.", Some(json!(fault)))
    }
}

impl From<ErrorData> for Fault {
    /// An error that holds no fault is the MCP client's own, for a stream that it lost.
    fn from(error: ErrorData) -> Self {
        let fault = error.data.and_then(|data| serde_json::from_value(data).ok());
        fault.unwrap_or_else(|| Self::Lost(error.message.into_owned()))
    }
}

impl From<reqwest::Error> for Fault {
    fn from(error: reqwest::Error) -> Self {
        let kind = if error.is_connect() { Self::Unsent } else { Self::Lost };
        kind(explain(&error.without_url()))
    }
}

impl From<DynamicTransportError> for Fault {
    fn from(error: DynamicTransportError) -> Self {
        if let Some(fault) = error.error.downcast_ref::<Self>() {
            return fault.clone();
        }
        // Only the pipe to a stdio server fails in this way, and then nothing reads it.
        if error.error.is::<io::Error>() {
            return Self::Unsent("it closed the connection".into());
        }
        match error.error.downcast_ref::<StreamableHttpError<reqwest::Error>>() {
            // The MCP client does not give this error as a source.
            Some(StreamableHttpError::Client(error)) => Self::Lost(explain(error)),
            _ => Self::Lost(explain(&*error.error)),
        }
    }
}

impl From<ServiceError> for Fault {
    fn from(error: ServiceError) -> Self {
        match error {
            ServiceError::McpError(error) => error.into(),
            ServiceError::TransportSend(error) => error.into(),
            ServiceError::TransportClosed => Self::closed(),
            other => Self::Unreadable(format!("it does not fit the request ({other})")),
        }
    }
}
