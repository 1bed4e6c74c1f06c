//! Every way in which an exchange fails, and the one place where it is put into words.

use std::{error::Error, time::Duration};

use reqwest::Url;
use runstream_agent::{ModelError, ModelErrorKind as Kind};

use super::{reader::MOST_UNSEEN, sse::LONGEST_EVENT};
use crate::{
    cloud::NoCredentials,
    endpoint::Endpoint,
    failure::{self, Sent},
    profile,
    secrets::Secrets,
    window::Window,
    wire::Fault,
};

/// The text in these may echo a key.
#[derive(Debug)]
pub(super) enum Trouble {
    NoClient(reqwest::Error),
    NoCredentials(NoCredentials),
    Unreachable(reqwest::Error),
    Redirected(Option<Box<Url>>),
    /// An HTTP error, or with no status an error in a successful response.
    Refused {
        status: Option<u16>,
        body: String,
        retry_after: Option<Duration>,
        sent: Sent,
    },
    /// The server would cut the prompt to this many tokens, or has done so.
    Cut(u64),
    /// The response gave this as its reason for stopping.
    GaveUp(Kind, String),
    NoFirstToken(Duration),
    Stalled(Duration),
    Broken(reqwest::Error),
    Unfinished,
    Empty,
    /// A body that is neither an event stream nor a response in this dialect.
    Foreign(String),
    Malformed(serde_json::Error),
    TooLarge,
    Endless,
}

impl From<Fault> for Trouble {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::Malformed(error) => Self::Malformed(error),
            Fault::Reported(body) => {
                Self::Refused { status: None, body, retry_after: None, sent: Sent::default() }
            }
            Fault::GaveUp(kind, reason) => Self::GaveUp(kind, reason),
        }
    }
}

pub(super) struct Explainer<'a> {
    pub(super) endpoint: &'a Endpoint,
    pub(super) secrets: &'a Secrets,
    /// Is told of a limit that a refusal states.
    pub(super) window: &'a Window,
}

impl Explainer<'_> {
    pub(super) fn explain(&self, trouble: Trouble) -> ModelError {
        let (name, address) = (&self.endpoint.name, self.endpoint.address());
        let dialect = self.endpoint.target.dialect;
        let check_url = format!("Check the base URL, and that {address} speaks {dialect}.");
        let (kind, what) = match trouble {
            Trouble::Refused { status, body, retry_after, sent } => {
                return self.refusal(status, &body, retry_after, sent);
            }
            Trouble::Cut(window) => (
                Kind::ContextTooLong,
                format!(
                    "holds {window} tokens, and its server cuts a longer prompt such as this one. Shorten the input, or start the server with a larger window (for Ollama, set OLLAMA_CONTEXT_LENGTH)."
                ),
            ),
            Trouble::NoClient(error) => (
                Kind::InvalidRequest,
                format!(
                    "cannot be called: {}. Install the system's root certificates.",
                    self.cause(error)
                ),
            ),
            Trouble::NoCredentials(NoCredentials { kind, why }) => {
                (kind, format!("got no credentials: {}", self.sentence(&why)))
            }
            Trouble::Unreachable(error) if error.is_timeout() => (
                Kind::Timeout,
                format!(
                    "took no connection at {address} within {:?}. Check the base URL and the network.",
                    self.endpoint.deadlines.connect
                ),
            ),
            Trouble::Unreachable(error) => (
                Kind::Connection,
                format!(
                    "could not be reached at {address}: {}. Check the base URL and that the server is running.",
                    self.cause(error)
                ),
            ),
            Trouble::Redirected(to) => {
                let to = to.map(|to| format!("{}{}", to.origin().ascii_serialization(), to.path()));
                let to = self.secrets.quote(to.as_deref().unwrap_or("another address"));
                let advice =
                    "Redirects are not followed; if you trust that address, change the base URL.";
                (Kind::InvalidRequest, format!("redirects to {to}. {advice}"))
            }
            Trouble::GaveUp(kind, reason) => (kind, format!("gave up: {}", self.sentence(&reason))),
            Trouble::NoFirstToken(limit) => (
                Kind::Timeout,
                format!(
                    "sent no token within {limit:?}. If it needs longer, raise `first_token_timeout`."
                ),
            ),
            Trouble::Stalled(limit) => (
                Kind::Timeout,
                format!(
                    "stalled for {limit:?} in mid-response. If it needs longer, raise `idle_timeout`."
                ),
            ),
            Trouble::Broken(error) => (
                Kind::Truncated,
                format!("lost its connection in mid-response: {}.", self.cause(error)),
            ),
            Trouble::Unfinished => (
                Kind::Truncated,
                "sent a truncated response, with no finish reason or end marker.".into(),
            ),
            Trouble::Empty => {
                (Kind::Truncated, format!("answered with an empty body. {check_url}"))
            }
            Trouble::Foreign(body) => (
                Kind::InvalidResponse,
                format!(
                    "did not answer as a model, but with: {} {check_url}",
                    self.sentence(&body)
                ),
            ),
            Trouble::Malformed(error) => (
                Kind::InvalidResponse,
                format!(
                    "sent what cannot be read as {dialect}: {}",
                    self.sentence(&error.to_string())
                ),
            ),
            Trouble::TooLarge => (
                Kind::ResponseTooLarge,
                format!(
                    "sent one event of more than {} MiB, which is the limit.",
                    LONGEST_EVENT >> 20
                ),
            ),
            Trouble::Endless => (
                Kind::ResponseTooLarge,
                format!(
                    "sent more than {} MiB that is not part of its answer, which is the limit.",
                    MOST_UNSEEN >> 20
                ),
            ),
        };
        ModelError::new(kind, format!("{name} {what}"))
    }

    fn refusal(
        &self,
        status: Option<u16>,
        body: &str,
        retry_after: Option<Duration>,
        sent: Sent,
    ) -> ModelError {
        let failure = failure::sort(status, body, sent);
        if let Some(tokens) = failure.window {
            self.window.learn(tokens);
        }
        let advice = match (failure.kind, status) {
            (Kind::Auth, _) => self.endpoint.key_advice.clone(),
            (Kind::Quota, _) => {
                "Check the account's credit and limits, or use another model.".into()
            }
            (Kind::ContextTooLong, _) => {
                "Shorten the input, or use a model with a larger window.".into()
            }
            (Kind::InvalidRequest, Some(404 | 405)) => {
                format!(
                    "Check the model's name and the base URL; the request went to {}.",
                    self.endpoint.address()
                )
            }
            (Kind::InvalidRequest, _) if failure.names_no_model() => {
                "Check the model's name.".into()
            }
            (Kind::InvalidRequest, _) => profile::advice(&failure.words)
                .unwrap_or("Check the model's name and settings.")
                .into(),
            _ => String::new(),
        };
        let what = status.map_or("reported an error".into(), |status| format!("answered {status}"));
        let message =
            format!("{} {what}: {} {advice}", self.endpoint.name, self.sentence(&failure.said));
        let mut error = ModelError::new(failure.kind, message.trim_end());
        (error.retry_after, error.status) = (retry_after.or(failure.retry_after), status);
        error
    }

    fn sentence(&self, text: &str) -> String {
        let quoted = if text.trim_start().starts_with('<') {
            let title =
                text.split_once("<title>").and_then(|(_, rest)| rest.split_once("</title>"));
            let title =
                title.map(|(title, _)| format!(" titled \"{}\"", self.secrets.quote(title)));
            format!("an HTML page{}", title.unwrap_or_default())
        } else {
            self.secrets.quote(text)
        };
        match quoted.chars().last() {
            None => "no reason given.".into(),
            Some('.' | '!' | '?' | '…') => quoted,
            Some(_) => quoted + ".",
        }
    }

    /// reqwest's own message says little; the reason is at the end of its chain.
    fn cause(&self, error: reqwest::Error) -> String {
        let error = error.without_url();
        let chain = std::iter::successors(Some(&error as &dyn Error), |&error| error.source());
        self.secrets.quote(&chain.last().map(ToString::to_string).unwrap_or_default())
    }
}
