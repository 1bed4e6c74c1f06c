//! A request for a stored run, of a host in this process or of a server.

use runstream_protocol::{Input, SessionId, TraceContext, api::OnBusy};

use super::Request;

/// A run for a host or a server to start, on its own or as a turn of a session. Most of its methods are
/// those of every [`Request`].
pub type NewRun = Request<Stored>;

/// The part of a [`NewRun`] that only a host can honour.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Stored {
    /// The agent's name, if it is not left to the session.
    pub agent: Option<String>,
    /// See [`NewRun::on_busy`].
    pub on_busy: OnBusy,
    /// See [`NewRun::files`].
    pub files: Vec<String>,
    /// See [`NewRun::idempotency_key`].
    pub idempotency_key: Option<String>,
    /// See [`NewRun::trace`].
    pub trace: Option<TraceContext>,
}

impl NewRun {
    /// A run of the named agent.
    pub fn new(agent: impl Into<String>, input: impl Into<Input>) -> Self {
        Self::default().agent(agent).input(input)
    }

    /// The next turn of a session that exists, with the session's agent.
    pub fn in_session(session: impl Into<SessionId>, input: impl Into<Input>) -> Self {
        Self::default().session(session).input(input)
    }

    /// Names the agent that is to answer.
    pub fn agent(mut self, name: impl Into<String>) -> Self {
        self.target.agent = Some(name.into());
        self
    }

    /// Sends the uploads with these ids along with the last user message.
    pub fn files(mut self, ids: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.target.files = ids.into_iter().map(Into::into).collect();
        self
    }

    /// Makes the run a child of this span, wherever and whenever it runs.
    pub fn trace(mut self, parent: impl Into<Option<TraceContext>>) -> Self {
        self.target.trace = parent.into();
        self
    }

    /// Says what happens if the session has an unfinished run.
    pub fn on_busy(mut self, on_busy: OnBusy) -> Self {
        self.target.on_busy = on_busy;
        self
    }

    /// Has a repeat of this request attach to the first. A key has 1 to 255 bytes, belongs to its
    /// owner, and lasts as long as its run is stored.
    pub fn idempotency_key(mut self, key: impl Into<OptionalKey>) -> Self {
        self.target.idempotency_key = key.into().0;
        self
    }
}

/// An idempotency key or none, made from any string or an `Option<String>`.
#[derive(Clone, Debug)]
pub struct OptionalKey(Option<String>);

impl From<Option<String>> for OptionalKey {
    fn from(key: Option<String>) -> Self {
        Self(key)
    }
}

impl From<String> for OptionalKey {
    fn from(key: String) -> Self {
        Self(Some(key))
    }
}

impl From<&String> for OptionalKey {
    fn from(key: &String) -> Self {
        key.clone().into()
    }
}

impl From<&str> for OptionalKey {
    fn from(key: &str) -> Self {
        key.to_owned().into()
    }
}
