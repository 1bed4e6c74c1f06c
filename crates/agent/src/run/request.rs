use runstream_protocol::{
    AskMode, Budget, CallId, Decision, Event, EventKind, Input, LOG_VERSION, Message, RunId,
    RunOptions, RunState, SessionId, ToolDefinition,
};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio_util::sync::CancellationToken;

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

    pub(crate) fn fold(&self) -> Result<RunState, String> {
        let Some(Event { kind: EventKind::RunStarted { version, .. }, run_id, .. }) =
            self.events.first()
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
        let mut state = RunState::new(run_id.clone(), self.history.clone());
        for event in &self.events {
            if event.run_id != *run_id || event.seq <= state.last_seq() {
                let seq = event.seq;
                return Err(format!(
                    "The checkpoint's event {seq} is out of order, or not this run's."
                ));
            }
            state.apply(event);
        }
        Ok(state)
    }
}

/// What [`Agent::start`](crate::Agent::start) is to do: begin a turn, or continue a run.
///
/// A continued run keeps the history, options and context that it began with.
#[derive(Debug, Default)]
#[must_use]
pub struct RunRequest {
    pub(crate) history: Vec<Message>,
    pub(crate) input: Vec<Message>,
    pub(crate) options: RunOptions,
    pub(crate) context: Option<Value>,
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

    /// Gives tools, permission callbacks and sub-agents data that the model can neither see nor
    /// change, such as who is logged in. It is logged in `run_started`.
    pub fn context(self, context: Value) -> Self {
        Self { context: Some(context), ..self }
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
}
