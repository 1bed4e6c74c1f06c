//! Asking for a run: of an agent, a session, a host or a server.

mod direct;
mod regenerate;
mod stored;

use runstream_protocol::{
    AskMode, Budget, Input, Message, RunId, RunOptions, SessionId, ToolDefinition, api::Parent,
};
use serde_json::{Map, Value, json};

pub use direct::{Direct, RunRequest};
pub use stored::{NewRun, OptionalKey, Stored};

/// What a run is asked to do. It is made under one of two names, by where the run is to live:
///
/// - A [`RunRequest`] is for an [`Agent`](crate::Agent) or a [`Session`](crate::Session). The caller
///   pulls the run, and can give it live values such as a cancellation token.
/// - A [`NewRun`] is for a host or a server. It is stored, so it names its agent and holds only data.
///
/// All other methods are the same for both, and a function can take either:
///
/// ```
/// use runstream_agent::{NewRun, Request, RunRequest};
///
/// fn brief<Target>(request: Request<Target>) -> Request<Target> {
///     request.instructions("Answer in one line.").max_steps(5)
/// }
///
/// let direct = brief(RunRequest::new("Hello."));
/// let stored = brief(NewRun::new("helper", "Hello."));
/// assert_eq!(direct.options, stored.options);
/// ```
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
#[must_use]
pub struct Request<Target> {
    /// See [`Request::input`].
    pub input: Vec<Message>,
    /// See [`Request::history`].
    pub history: Vec<Message>,
    /// See [`Request::options`].
    pub options: RunOptions,
    /// The options that were set to their default, as JSON. `options` cannot tell them from those that were
    /// not set, and a [regenerated](Request::regenerate) run takes only the latter from its original.
    pub default_options: Map<String, Value>,
    /// See [`Request::context`].
    pub context: Option<Value>,
    /// See [`Request::user`].
    pub user: Option<String>,
    /// See [`Request::session`].
    pub session: Option<SessionId>,
    /// See [`Request::parent`].
    pub parent: Parent,
    /// See [`Request::regenerate`].
    pub regenerates: Option<RunId>,
    /// What only a [`Direct`] or only a [`Stored`] run has.
    pub target: Target,
}

impl<Target> Request<Target> {
    /// Sets this turn's messages.
    pub fn input(self, input: impl Into<Input>) -> Self {
        Self { input: input.into().into_messages(), ..self }
    }

    /// Sets the conversation before this turn. A session keeps its own, and refuses this.
    pub fn history(self, history: Vec<Message>) -> Self {
        Self { history, ..self }
    }

    /// Says which session the run belongs to. A host makes the session on first use if the request
    /// names an agent. An [`Agent`](crate::Agent) only logs the id.
    pub fn session(self, id: impl Into<SessionId>) -> Self {
        Self { session: Some(id.into()), ..self }
    }

    /// Continues the session from this run, or from its start, in place of its head. To edit a
    /// message, send the new text with the `parent` of that message's run.
    pub fn parent(self, parent: impl Into<Parent>) -> Self {
        Self { parent: parent.into(), ..self }
    }

    /// Gives tools, hooks, templates and sub-agents data that the model cannot change, such as the
    /// user's plan. It takes the place of a stored session's, and is logged in `run_started`.
    pub fn context(self, context: impl Into<Option<Value>>) -> Self {
        Self { context: context.into(), ..self }
    }

    /// Says which of your users the run is for. A turn of a session is for that session's user. It is
    /// logged in `run_started`.
    pub fn user(self, user: impl Into<String>) -> Self {
        Self { user: Some(user.into()), ..self }
    }

    /// Sets every option at once, including those that the methods below have set. One that it leaves at
    /// its default counts as not set.
    pub fn options(self, options: RunOptions) -> Self {
        Self { options, default_options: Map::new(), ..self }
    }

    /// Sets the text that follows the agent's instructions, for this run alone.
    pub fn instructions(mut self, text: impl Into<String>) -> Self {
        self.options.instructions = Some(text.into());
        self
    }

    /// Runs on one of the agent's [`models`](crate::AgentBuilder::models), by its name.
    pub fn model(mut self, name: impl Into<String>) -> Self {
        self.options.model = Some(name.into());
        self
    }

    /// Offers only these of the agent's tools and sub-agents. A call of any other is refused.
    pub fn tools(mut self, names: impl IntoIterator<Item: Into<String>>) -> Self {
        self.options.tools = Some(names.into_iter().map(Into::into).collect());
        self
    }

    /// Sets what happens when a call needs input. The default is to pause, and a stored run also
    /// pauses where it would wait.
    pub fn ask(mut self, mode: AskMode) -> Self {
        self.options.ask = mode;
        self.note_default("ask", mode == AskMode::default(), json!(AskMode::default()))
    }

    /// Limits this run's steps, in place of the agent's limit.
    pub fn max_steps(mut self, steps: u32) -> Self {
        self.options.max_steps = Some(steps);
        self
    }

    /// Limits this run. Each limit set here takes the place of the agent's.
    pub fn budget(mut self, budget: Budget) -> Self {
        self.options.budget = budget;
        self
    }

    /// Offers one more tool, whose results the caller supplies.
    pub fn client_tool(mut self, tool: ToolDefinition) -> Self {
        self.options.client_tools.push(tool);
        self
    }

    /// Counts calls that match these rules as approved, such as an earlier turn's
    /// [`Response::approved`](crate::Response::approved).
    pub fn approved(mut self, rules: impl IntoIterator<Item = String>) -> Self {
        self.options.approved.extend(rules);
        let is_default = self.options.approved.is_empty();
        self.note_default("approved", is_default, json!([]))
    }

    /// Gives tools and outside agents what the front end sent beside its messages.
    pub fn fields(mut self, fields: Map<String, Value>) -> Self {
        let is_default = fields.is_empty();
        self.options.fields = fields;
        self.note_default("fields", is_default, json!({}))
    }

    fn note_default(mut self, name: &str, is_default: bool, default: Value) -> Self {
        if is_default && self.regenerates.is_some() {
            self.default_options.insert(name.into(), default);
        }
        self
    }
}
