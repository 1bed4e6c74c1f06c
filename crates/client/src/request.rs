use runstream_protocol::{Input, Message, RunOptions, SessionId, api::OnBusy};
use serde::Serialize;
use serde_json::Value;

/// A run for a server to start, on its own or as the next turn of a session.
#[derive(Clone, Debug)]
#[must_use]
pub struct RemoteRequest {
    pub(crate) target: Target,
    pub(crate) body: Body,
    pub(crate) idempotency_key: Option<String>,
}

#[derive(Clone, Debug)]
pub(crate) enum Target {
    Agent(String),
    Session(SessionId),
}

#[derive(Clone, Debug, Default, Serialize)]
pub(crate) struct Body {
    input: Vec<Message>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    history: Vec<Message>,
    #[serde(skip_serializing_if = "Option::is_none")]
    context: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    options: Option<RunOptions>,
    #[serde(skip_serializing_if = "Option::is_none")]
    on_busy: Option<OnBusy>,
}

impl RemoteRequest {
    /// A run of the named agent.
    pub fn new(agent: impl Into<String>, input: impl Into<Input>) -> Self {
        Self::to(Target::Agent(agent.into()), input.into())
    }

    /// The next turn of a session.
    pub fn in_session(session: impl Into<SessionId>, input: impl Into<Input>) -> Self {
        Self::to(Target::Session(session.into()), input.into())
    }

    fn to(target: Target, input: Input) -> Self {
        let body = Body { input: input.into_messages(), ..Body::default() };
        Self { target, body, idempotency_key: None }
    }

    /// Sets the conversation before this turn, for a run outside any session.
    pub fn history(mut self, history: Vec<Message>) -> Self {
        self.body.history = history;
        self
    }

    /// Gives tools data that the model cannot see.
    pub fn context(mut self, context: Value) -> Self {
        self.body.context = Some(context);
        self
    }

    /// Sets client tools, limits and what ask means.
    pub fn options(mut self, options: RunOptions) -> Self {
        self.body.options = Some(options);
        self
    }

    /// Says what happens if the session has an unfinished run.
    pub fn on_busy(mut self, on_busy: OnBusy) -> Self {
        self.body.on_busy = Some(on_busy);
        self
    }

    /// Has a repeat of this request attach to the first, from any process. Without it, a random
    /// key covers the client's own retries.
    pub fn idempotency_key(mut self, key: impl Into<String>) -> Self {
        self.idempotency_key = Some(key.into());
        self
    }
}
