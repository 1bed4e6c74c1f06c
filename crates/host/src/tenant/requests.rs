//! What callers ask a host for.

use runstream_protocol::{SessionId, api::RunInfo};
use serde_json::{Map, Value};

/// The run that took a request.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Started {
    /// The run, as it stands.
    pub run: RunInfo,
    /// The idempotency key had been used, and this is the first request's run.
    pub repeated: bool,
    /// The input steered a run that was already there.
    pub steered: bool,
}

/// A session to make.
#[derive(Clone, Debug)]
#[must_use]
pub struct NewSession {
    pub(crate) agent: String,
    pub(crate) id: Option<SessionId>,
    pub(crate) context: Option<Value>,
    pub(crate) user: Option<String>,
    pub(crate) metadata: Map<String, Value>,
}

impl NewSession {
    /// A session with the named agent, and a new id.
    pub fn new(agent: impl Into<String>) -> Self {
        Self { agent: agent.into(), id: None, context: None, user: None, metadata: Map::new() }
    }

    /// Names it, with 1 to 128 letters, digits and `_-.:@`. Making the same session again changes
    /// nothing.
    pub fn id(self, id: impl Into<SessionId>) -> Self {
        Self { id: Some(id.into()), ..self }
    }

    /// Says which of the owner's users it belongs to, as do all its runs.
    pub fn user(self, user: impl Into<String>) -> Self {
        Self { user: Some(user.into()), ..self }
    }

    /// Keeps up to 16 KiB of the application's own notes with it.
    pub fn metadata(self, metadata: Map<String, Value>) -> Self {
        Self { metadata, ..self }
    }

    /// Gives the tools of its runs data that the model cannot see.
    pub fn context(self, context: impl Into<Option<Value>>) -> Self {
        Self { context: context.into(), ..self }
    }
}
