//! What callers ask a host for.

use runstream_protocol::{
    Input, Message, RunOptions, SessionId, TraceContext,
    api::{OnBusy, RunInfo},
};
use serde::Serialize;
use serde_json::Value;

use crate::current_trace;

/// A run to start, on its own or as the next turn of a session.
#[derive(Clone, Debug, Default, Serialize)]
#[must_use]
pub struct NewRun {
    pub(crate) agent: Option<String>,
    pub(crate) session: Option<SessionId>,
    pub(crate) input: Vec<Message>,
    pub(crate) history: Vec<Message>,
    pub(crate) options: RunOptions,
    pub(crate) context: Option<Value>,
    pub(crate) on_busy: OnBusy,
    #[serde(skip)]
    pub(crate) idempotency_key: Option<String>,
    /// A repeat of a request has another span, so this is no part of its fingerprint.
    #[serde(skip)]
    pub(crate) trace: Option<TraceContext>,
}

impl NewRun {
    fn of(input: Input) -> Self {
        Self { input: input.into_messages(), trace: current_trace(), ..Self::default() }
    }

    /// A run of the named agent.
    pub fn new(agent: impl Into<String>, input: impl Into<Input>) -> Self {
        Self { agent: Some(agent.into()), ..Self::of(input.into()) }
    }

    /// The next turn of a session that exists, with the session's agent.
    pub fn in_session(session: impl Into<SessionId>, input: impl Into<Input>) -> Self {
        Self { session: Some(session.into()), ..Self::of(input.into()) }
    }

    /// Makes it a turn of this session. After [`NewRun::new`], the session is made on first use.
    pub fn session(self, id: impl Into<SessionId>) -> Self {
        Self { session: Some(id.into()), ..self }
    }

    /// Sets the conversation before this turn, for a run outside any session.
    pub fn history(self, history: Vec<Message>) -> Self {
        Self { history, ..self }
    }

    /// Sets client tools, limits and what ask means. A stored run pauses where it would wait.
    pub fn options(self, options: RunOptions) -> Self {
        Self { options, ..self }
    }

    /// Gives tools data that the model cannot see, in place of the session's.
    pub fn context(self, context: impl Into<Option<Value>>) -> Self {
        Self { context: context.into(), ..self }
    }

    /// Makes the run a child of this span, wherever and whenever it runs.
    pub fn trace(self, parent: impl Into<Option<TraceContext>>) -> Self {
        Self { trace: parent.into(), ..self }
    }

    /// Says what happens if the session has an unfinished run.
    pub fn on_busy(self, on_busy: OnBusy) -> Self {
        Self { on_busy, ..self }
    }

    /// Has a repeat of this request attach to the first. A key has 1 to 255 bytes, belongs to its
    /// owner, and lasts as long as its run is stored.
    pub fn idempotency_key(self, key: impl Into<Option<String>>) -> Self {
        Self { idempotency_key: key.into(), ..self }
    }
}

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
}

impl NewSession {
    /// A session with the named agent, and a new id.
    pub fn new(agent: impl Into<String>) -> Self {
        Self { agent: agent.into(), id: None, context: None }
    }

    /// Names it, with 1 to 128 letters, digits and `_-.:@`. Making the same session again changes
    /// nothing.
    pub fn id(self, id: impl Into<SessionId>) -> Self {
        Self { id: Some(id.into()), ..self }
    }

    /// Gives the tools of its runs data that the model cannot see.
    pub fn context(self, context: impl Into<Option<Value>>) -> Self {
        Self { context: context.into(), ..self }
    }
}
