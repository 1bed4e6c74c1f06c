use runstream_protocol::{
    AskMode, Budget, CallId, Decision, Event, EventKind, Input, LOG_VERSION, Message, RunId,
    RunOptions, SessionId, ToolDefinition,
};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use tokio_util::sync::CancellationToken;

use super::Resources;
use crate::{
    Agent, ConversationScope, Secrets,
    nesting::{MAX_NESTING, nests_too_deep},
};

/// All that is needed to continue a run in another process. It serialises as JSON.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Checkpoint {
    /// The log format's version.
    pub version: u32,
    /// The history that the run started from.
    pub history: Vec<Message>,
    /// The run's events so far. Provisional ones may be left out, except at the very end.
    pub events: Vec<Event>,
}

impl Checkpoint {
    /// A checkpoint from events that the caller saved as they came, such as before a crash.
    pub fn new(history: Vec<Message>, events: Vec<Event>) -> Self {
        Self { version: LOG_VERSION, history, events }
    }

    /// Checks that it can be continued, and that `request` sets nothing which it has already fixed.
    fn check(&self, request: &RunRequest) -> Result<(), String> {
        let Some(Event {
            kind: EventKind::RunStarted { version, options, context, session_id, user, .. },
            run_id,
            ..
        }) = self.events.first()
        else {
            return Err("The checkpoint's events do not begin with run_started.".into());
        };
        let version = self.version.max(*version);
        if version > LOG_VERSION {
            return Err(format!(
                "The checkpoint has version {version}, and this Runstream continues only up to \
                 version {LOG_VERSION}. Upgrade it."
            ));
        }
        let mut last_seq = 0;
        for Event { seq, run_id: of, .. } in &self.events {
            if of != run_id || *seq <= std::mem::replace(&mut last_seq, *seq) {
                return Err(format!(
                    "The checkpoint's event {seq} is out of order, or not this run's."
                ));
            }
        }

        let mut changed = changed_options(&request.options, options);
        let others = [
            ("history", !request.history.is_empty() && request.history != self.history),
            ("context", request.context.is_some() && request.context != *context),
            ("user", request.user.is_some() && request.user != *user),
            ("run_id", request.run_id.as_ref().is_some_and(|id| id != run_id)),
            ("session_id", request.session_id.is_some() && request.session_id != *session_id),
        ];
        changed.extend(others.iter().filter(|(_, differs)| *differs).map(|it| it.0.to_owned()));
        match changed.is_empty() {
            true => Ok(()),
            false => Err(format!(
                "A continued run keeps what it began with. Leave out `{}`.",
                changed.join("`, `")
            )),
        }
    }
}

/// The names of the options that `given` sets to something other than `logged` has.
fn changed_options(given: &RunOptions, logged: &RunOptions) -> Vec<String> {
    let mut given = given.clone();
    given.approved.retain(|rule| !logged.approved.contains(rule));
    // An option that is not set is left out of the JSON.
    let (Value::Object(given), logged) = (json!(given), json!(logged)) else { return Vec::new() };
    given.into_iter().filter(|(name, value)| logged[name] != *value).map(|(name, _)| name).collect()
}

/// What [`Agent::start`](crate::Agent::start) is to do: begin a turn, or continue a run.
///
/// A continued run keeps the history, options, context and user that it began with. A request that
/// sets others is refused with `invalid_run`.
#[derive(Debug, Default)]
#[must_use]
pub struct RunRequest {
    pub(crate) history: Vec<Message>,
    pub(crate) input: Vec<Message>,
    pub(crate) options: RunOptions,
    pub(crate) context: Option<Value>,
    pub(crate) user: Option<String>,
    pub(crate) resources: Resources,
    pub(crate) run_id: Option<RunId>,
    pub(crate) session_id: Option<SessionId>,
    pub(crate) checkpoint: Option<Checkpoint>,
    pub(crate) decisions: Vec<(CallId, Decision)>,
    pub(crate) token: Option<CancellationToken>,
}

impl RunRequest {
    /// Begins a turn with this input.
    pub fn new(input: impl Into<Input>) -> Self {
        Self { input: input.into().into_messages(), ..Self::default() }
    }

    /// Continues a run that paused, was suspended, or whose process died.
    pub fn resume(checkpoint: Checkpoint) -> Self {
        Self { checkpoint: Some(checkpoint), ..Self::default() }
    }

    /// Sets the conversation before this turn.
    pub fn history(self, history: Vec<Message>) -> Self {
        Self { history, ..self }
    }

    /// Decides one of the checkpoint's pending calls. Those left undecided stay pending.
    pub fn decide(mut self, call_id: impl Into<CallId>, decision: Decision) -> Self {
        self.decisions.push((call_id.into(), decision));
        self
    }

    /// Has `token` cancel the run. The run never cancels the token itself.
    pub fn cancel_token(self, token: CancellationToken) -> Self {
        Self { token: Some(token), ..self }
    }

    /// Gives tools, hooks, templates and sub-agents data that the model cannot change, such as the
    /// user's plan. It is logged in `run_started`.
    pub fn context(self, context: Value) -> Self {
        Self { context: Some(context), ..self }
    }

    /// Gives tools and outside agents what the front end sent beside its messages.
    pub fn fields(mut self, fields: Map<String, Value>) -> Self {
        self.options.fields = fields;
        self
    }

    /// Says which of your users the run is for. It is logged in `run_started`.
    pub fn user(self, user: impl Into<String>) -> Self {
        Self { user: Some(user.into()), ..self }
    }

    /// Gives the user's credentials to the run's models, tools and hooks, and to its sub-agents.
    /// They are never logged, so a request that continues the run must give them again.
    pub fn secrets(mut self, secrets: Secrets) -> Self {
        self.resources.secrets = secrets;
        self
    }

    /// Gives this run's tools, hooks and sub-agents a live value, in place of the agent's of that
    /// type. It is never logged, so a request that continues the run must give it again.
    pub fn dependency(mut self, value: impl std::any::Any + Send + Sync) -> Self {
        self.resources.dependencies.add(value, true);
        self
    }

    /// Adds text to the agent's instructions, for this run alone.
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

    /// Sets every option at once.
    pub fn options(self, options: RunOptions) -> Self {
        Self { options, ..self }
    }

    /// Sets what happens when a call needs input. The default is to pause.
    pub fn ask(mut self, mode: AskMode) -> Self {
        self.options.ask = mode;
        self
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
        self
    }

    /// Names the run. By default it gets a new id.
    pub fn run_id(self, id: impl Into<RunId>) -> Self {
        Self { run_id: Some(id.into()), ..self }
    }

    /// Records which conversation the run belongs to.
    pub fn session_id(self, id: impl Into<SessionId>) -> Self {
        Self { session_id: Some(id.into()), ..self }
    }

    /// Gives the run a scope, if its agent needs one and it has none.
    pub(crate) fn ensure_scope(
        &mut self,
        agent: &Agent,
        scope: impl FnOnce() -> ConversationScope,
    ) {
        let dependencies = &mut self.resources.dependencies;
        if agent.keeps_state() && dependencies.get::<ConversationScope>().is_none() {
            dependencies.add(scope(), true);
        }
    }

    /// Finds the mistakes that no agent could run with.
    pub(super) fn check(&self) -> Result<(), String> {
        if self.context.as_ref().is_some_and(nests_too_deep) {
            return Err(format!("The context has more than {MAX_NESTING} levels of JSON."));
        }
        self.checkpoint.as_ref().map_or(Ok(()), |checkpoint| checkpoint.check(self))
    }
}
