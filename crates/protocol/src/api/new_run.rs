//! Asking for a stored run, of a host in this process or of a server.

use serde::Serialize;
use serde_json::Value;

use super::{OnBusy, Parent};
use crate::{Input, Message, RunId, RunOptions, SessionId, TraceContext};

/// A run to start, on its own or as a turn of a session.
///
/// Stores know a repeated request by a hash of its JSON, so a new field is left out of that while
/// it has its default.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
#[must_use]
pub struct NewRun {
    /// The agent's name, if it is not left to the session.
    pub agent: Option<String>,
    /// See [`NewRun::session`].
    pub session: Option<SessionId>,
    /// This turn's messages.
    pub input: Vec<Message>,
    /// See [`NewRun::history`].
    pub history: Vec<Message>,
    /// See [`NewRun::options`].
    pub options: RunOptions,
    /// See [`NewRun::context`].
    pub context: Option<Value>,
    /// See [`NewRun::on_busy`].
    pub on_busy: OnBusy,
    /// See [`NewRun::parent`].
    #[serde(skip_serializing_if = "Parent::is_head")]
    pub parent: Parent,
    /// See [`NewRun::regenerate`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub regenerates: Option<RunId>,
    /// See [`NewRun::user`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user: Option<String>,
    /// See [`NewRun::files`].
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub files: Vec<String>,
    /// See [`NewRun::idempotency_key`].
    #[serde(skip)]
    pub idempotency_key: Option<String>,
    /// See [`NewRun::trace`].
    #[serde(skip)]
    pub trace: Option<TraceContext>,
}

impl NewRun {
    /// A run of the named agent.
    pub fn new(agent: impl Into<String>, input: impl Into<Input>) -> Self {
        Self { agent: Some(agent.into()), input: input.into().into_messages(), ..Self::default() }
    }

    /// The next turn of a session that exists, with the session's agent.
    pub fn in_session(session: impl Into<SessionId>, input: impl Into<Input>) -> Self {
        Self { input: input.into().into_messages(), ..Self::default() }.session(session)
    }

    /// Another answer to the input of `run`: a sibling with its parent and context, and its options
    /// unless others are set. For a run that a fork has inherited, name the fork with
    /// [`NewRun::session`].
    pub fn regenerate(run: impl Into<RunId>) -> Self {
        Self { regenerates: Some(run.into()), ..Self::default() }
    }

    /// Makes it a turn of this session. After [`NewRun::new`], a host in this process makes the
    /// session on first use.
    pub fn session(self, id: impl Into<SessionId>) -> Self {
        Self { session: Some(id.into()), ..self }
    }

    /// Continues the session from this run, or from its start, in place of its head. To edit a
    /// message, send the new text with the `parent` of that message's run.
    pub fn parent(self, parent: impl Into<Parent>) -> Self {
        Self { parent: parent.into(), ..self }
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

    /// Says which of the owner's users the run is for. A turn of a session is for that session's user.
    pub fn user(self, user: impl Into<String>) -> Self {
        Self { user: Some(user.into()), ..self }
    }

    /// Sends the uploads with these ids along with the last user message.
    pub fn files(self, ids: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { files: ids.into_iter().map(Into::into).collect(), ..self }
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
    pub fn idempotency_key(self, key: impl Into<OptionalKey>) -> Self {
        Self { idempotency_key: key.into().0, ..self }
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
