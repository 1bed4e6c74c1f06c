use std::{error::Error, time::Duration};

use reqwest::StatusCode;
use runstream_protocol::{ErrorInfo, Status};
use serde::Deserialize;

/// The server refused a request or could not be reached, or a run failed or was cancelled.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}", info.message)]
pub struct ClientError {
    info: ErrorInfo,
    origin: Origin,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Origin {
    /// Trying again would give the same.
    Client,
    /// No connection was made, so the request had no effect.
    Connecting,
    Network,
    /// With the seconds of its `Retry-After`.
    Response(StatusCode, Option<u64>),
    Run(Status),
}

impl ClientError {
    /// A fixed name for the kind of failure: the server's or the run's own, or `unreachable`,
    /// `connection_lost`, `bad_response` or `invalid_client`.
    pub fn code(&self) -> &str {
        &self.info.code
    }

    /// The cause, and what to do about it.
    pub fn message(&self) -> &str {
        &self.info.message
    }

    /// The HTTP status, if the server refused a request.
    pub fn status(&self) -> Option<u16> {
        match self.origin {
            Origin::Response(status, _) => Some(status.as_u16()),
            _ => None,
        }
    }

    /// How long the server asks its caller to wait, as until a user's quota is renewed.
    pub fn retry_after(&self) -> Option<Duration> {
        match self.origin {
            Origin::Response(_, seconds) => seconds.map(Duration::from_secs),
            _ => None,
        }
    }

    /// Whether the run was cancelled.
    pub fn is_cancelled(&self) -> bool {
        self.origin == Origin::Run(Status::Cancelled)
    }

    pub(crate) fn is_transient(&self) -> bool {
        match self.origin {
            Origin::Connecting | Origin::Network => true,
            Origin::Response(..) if self.code() == "quota_exceeded" => false,
            Origin::Response(status, _) => matches!(status.as_u16(), 408 | 429 | 500..),
            Origin::Client | Origin::Run(_) => false,
        }
    }

    pub(crate) fn never_connected(&self) -> bool {
        self.origin == Origin::Connecting
    }

    pub(crate) fn invalid(message: String) -> Self {
        Self { info: ErrorInfo::new("invalid_client", message), origin: Origin::Client }
    }

    /// A request that was not sent, because no server would take it.
    pub(crate) fn invalid_request(message: String) -> Self {
        Self { info: ErrorInfo::new("invalid_request", message), origin: Origin::Client }
    }

    pub(crate) fn lost(why: impl std::fmt::Display) -> Self {
        let message = format!("The connection to the server was lost: {why}.");
        Self { info: ErrorInfo::new("connection_lost", message), origin: Origin::Network }
    }

    pub(crate) fn unreadable(error: serde_json::Error) -> Self {
        let message = format!("The response is not that of a Runstream server: {error}.");
        Self { info: ErrorInfo::new("bad_response", message), origin: Origin::Client }
    }

    pub(crate) fn of_network(error: reqwest::Error) -> Self {
        let mut cause: &dyn Error = &error;
        while let Some(source) = cause.source() {
            cause = source;
        }
        match error.url().filter(|_| error.is_connect()) {
            None => Self::lost(cause),
            Some(url) => {
                let server = url.origin().ascii_serialization();
                let message = format!("Cannot reach {server}: {cause}. Is the server running?");
                Self { info: ErrorInfo::new("unreachable", message), origin: Origin::Connecting }
            }
        }
    }

    /// The body may be a proxy's page rather than the server's JSON.
    pub(crate) fn of_response(status: StatusCode, retry_after: Option<u64>, body: &[u8]) -> Self {
        #[derive(Deserialize)]
        struct Body {
            error: ErrorInfo,
        }
        let info = serde_json::from_slice(body).map_or_else(
            |_| ErrorInfo::new("bad_response", format!("The server answered {status}.")),
            |Body { error }| error,
        );
        Self { info, origin: Origin::Response(status, retry_after) }
    }

    /// The error of a run that ended in this way, if it has one.
    pub(crate) fn of_ending(status: Status, error: Option<&ErrorInfo>) -> Option<Self> {
        let cancelled = || ErrorInfo::new("cancelled", "The run was cancelled.");
        let info = error.cloned().or_else(|| (status == Status::Cancelled).then(cancelled))?;
        Some(Self { info, origin: Origin::Run(status) })
    }
}
