use std::{fmt, path::Path, sync::Arc};

use futures_util::future::BoxFuture;
use runstream_protocol::{
    CallId, CallPhase, Decision, EventKind, Input, InputRequest, Message, Role, RunState,
    ToolDefinition, Usage,
};
use serde_json::Value;
use tokio_util::sync::CancellationToken;

pub(crate) use crate::toolbox::{Entry, Runner, Toolbox};
use crate::{
    AgentBuilder, AgentSpec, Guardrail, Model, Response, Run, RunError, RunRequest, Upstream,
    engine::{UNCHECKED, steering_events},
    guardrail::Guards,
    hook::Hooks,
    permission::Gate,
    run::Dependencies,
    schema::Schema,
    template::Template,
    upstream::NoModel,
};

/// A model, its instructions and its tools. It holds no conversation, so one agent can serve any
/// number of runs at once, and cloning it is cheap.
#[derive(Clone)]
pub struct Agent(pub(crate) Arc<Definition>);

pub(crate) type InputHandler =
    Arc<dyn Fn(InputRequest) -> BoxFuture<'static, Option<Decision>> + Send + Sync>;

pub(crate) type OutputValidator =
    Arc<dyn Fn(String) -> BoxFuture<'static, Result<(), String>> + Send + Sync>;

pub(crate) struct Definition {
    pub(crate) spec: AgentSpec,
    pub(crate) setup: Setup,
    pub(crate) toolbox: Toolbox,
    /// Each with the tools that `toolbox` has of it.
    pub(crate) toolsets: Vec<(Arc<dyn crate::Toolset>, crate::ToolList)>,
    /// It has a toolset, or so many tools that its model searches for them.
    pub(crate) has_varying_tools: bool,
    pub(crate) gate: Gate,
    pub(crate) output_schema: Option<Schema>,
    /// Those of the spec. Every run's log shares this copy.
    pub(crate) instructions: Arc<str>,
    /// The same, without the request to fit the output schema.
    pub(crate) plain_instructions: String,
    pub(crate) template: Option<Template>,
    /// How many levels of sub-agents lie below it.
    pub(crate) depth: usize,
    /// See [`Agent::keeps_state`].
    pub(crate) keeps_state: bool,
}

/// The parts of an agent that are code, and so in no [`AgentSpec`].
pub(crate) struct Setup {
    pub(crate) model: Arc<dyn Model>,
    /// Present if the agent runs elsewhere.
    pub(crate) upstream: Option<Arc<dyn Upstream>>,
    /// The others that a run or a hook may choose.
    pub(crate) models: Vec<Arc<dyn Model>>,
    pub(crate) fallbacks: Vec<Arc<dyn Model>>,
    pub(crate) compaction_model: Option<Arc<dyn Model>>,
    pub(crate) guardrails: Vec<Arc<dyn Guardrail>>,
    pub(crate) hooks: Hooks,
    pub(crate) dependencies: Dependencies,
    pub(crate) input_handler: Option<InputHandler>,
    /// Where the paths in its deny rules start, when they bind a sub-agent.
    pub(crate) rule_root: Option<Arc<Path>>,
    /// What an answer must pass besides its schema.
    pub(crate) validate_output: Option<OutputValidator>,
}

impl Agent {
    /// Begins an agent that runs on `model`.
    pub fn builder(model: impl Model) -> AgentBuilder {
        AgentBuilder::new(Arc::new(model), None)
    }

    /// Begins an agent that runs elsewhere.
    #[doc(hidden)]
    pub fn outside(upstream: impl Upstream) -> AgentBuilder {
        let upstream = Arc::new(upstream);
        AgentBuilder::new(Arc::new(NoModel(upstream.clone())), Some(upstream))
    }

    /// Starts a run, or continues one. Nothing happens until the stream is polled, which must be
    /// within a Tokio runtime.
    pub fn start(&self, request: RunRequest) -> Run {
        Run::start(self, request, None)
    }

    /// Runs on a prompt or a whole conversation, as a stream of events. The user messages at the
    /// end of a conversation are this turn's input, and the rest is its history.
    pub fn run_stream(&self, conversation: impl Into<Input>) -> Run {
        self.start(next_turn(conversation.into()))
    }

    /// As [`Agent::run_stream`], and `token` cancels the run. Unlike dropping the stream, that
    /// leaves the caller the partial text, the usage and a history fit for the next turn.
    pub fn run_stream_cancellable(
        &self,
        conversation: impl Into<Input>,
        token: CancellationToken,
    ) -> Run {
        self.start(next_turn(conversation.into()).cancel_token(token))
    }

    /// Runs to the end, or to a pause, and gives the response.
    pub async fn run(&self, conversation: impl Into<Input>) -> Result<Response, RunError> {
        self.run_stream(conversation).finish().await
    }

    /// The name that events and parent agents know it by.
    pub fn name(&self) -> &str {
        &self.0.spec.name
    }

    /// What it is for.
    pub fn description(&self) -> &str {
        &self.0.spec.description
    }

    /// Its settings. With an output schema, the instructions end with the request to fit it.
    pub fn spec(&self) -> &AgentSpec {
        &self.0.spec
    }

    /// The name of its first-choice model.
    pub fn model_name(&self) -> &str {
        self.0.setup.model.name()
    }

    /// The format that it speaks, such as `ai-sdk`, if it runs elsewhere.
    pub fn format(&self) -> Option<&str> {
        self.0.setup.upstream.as_deref().map(Upstream::format)
    }

    /// Its tools and sub-agents, as the model sees them.
    pub fn tools(&self) -> &[ToolDefinition] {
        &self.0.toolbox.definitions
    }

    /// Its permission rules that name no tool of its own or of a sub-agent: most likely slips.
    pub fn unused_rules(&self) -> Vec<String> {
        let rules = self.0.gate.rules();
        let unused = rules.filter(|rule| !self.has_tool(&|name| rule.names(name)));
        unused.map(ToString::to_string).filter(|rule| !self.may_gain_tool(rule)).collect()
    }

    /// Whether it or a sub-agent could have a tool of this name once a user has signed in.
    #[doc(hidden)]
    pub fn may_gain_tool(&self, name: &str) -> bool {
        let toolbox = &self.0.toolbox;
        toolbox.stand_in(name).is_some() || toolbox.delegates().any(|it| it.may_gain_tool(name))
    }

    /// Checks edited arguments against the schema of a call of `state`, at any depth. A call or
    /// tool that is not there passes.
    pub fn check_edit(&self, state: &RunState, id: &CallId, edit: &Value) -> Result<(), String> {
        let toolbox = self.0.toolbox.for_run(state.options())?;
        let toolbox = toolbox.as_ref().unwrap_or(&self.0.toolbox);
        state.calls().iter().try_for_each(|call| {
            let entry = toolbox.get(&call.request.tool);
            match (&call.phase, entry.map(|entry| &entry.runner)) {
                (CallPhase::Delegated(task), Some(Runner::Agent(agent))) => {
                    agent.check_edit(&task.state, id, edit)
                }
                _ if call.request.call_id != *id => Ok(()),
                _ if !edit.is_object() => Err("they are not a JSON object".into()),
                _ => entry.map_or(Ok(()), |entry| entry.schema.check(edit)),
            }
        })
    }

    /// For whoever ends a log with no loop: the events that keep steering which has come too late.
    /// The guardrails have until `deadline` is ready to check it.
    pub async fn unanswered(
        &self,
        messages: Vec<Message>,
        deadline: impl Future,
    ) -> Vec<EventKind> {
        let guards = Guards::default().with(&self.0.setup.guardrails);
        let checked = tokio::select! {
            biased;
            checked = guards.input.input(messages) => checked,
            _ = deadline => Err(UNCHECKED.into()),
        };
        steering_events(checked, true)
    }

    /// Whether it or a sub-agent has a tool whose name matches.
    pub fn has_tool(&self, matches: &dyn Fn(&str) -> bool) -> bool {
        self.tools().iter().any(|tool| matches(&tool.name))
            || self.0.toolbox.delegates().any(|agent| agent.has_tool(matches))
    }

    /// Whether a tool of its own or of a sub-agent can leave something going after a call.
    #[doc(hidden)]
    pub fn keeps_state(&self) -> bool {
        self.0.keeps_state
    }
}

impl Definition {
    /// The models that a run or a hook may choose among.
    pub(crate) fn models(&self) -> impl Iterator<Item = &Arc<dyn Model>> {
        std::iter::once(&self.setup.model).chain(&self.setup.models)
    }

    pub(crate) fn model_named(&self, name: &str) -> Result<&Arc<dyn Model>, String> {
        self.models().find(|model| model.name() == name).ok_or_else(|| {
            let known: Vec<_> = self.models().map(|model| model.name()).collect();
            format!("`{name:.200}` is not one of the agent's `models`: {}.", known.join(", "))
        })
    }

    /// The cost of some usage of the model with this name, be it this agent's or a sub-agent's.
    pub(crate) fn price(&self, model: &str, usage: &Usage) -> Option<f64> {
        let mut own = self.models().chain(&self.setup.fallbacks);
        match own.find(|it| it.name() == model) {
            Some(model) => model.cost_usd(usage),
            None => self.toolbox.delegates().find_map(|agent| agent.0.price(model, usage)),
        }
    }
}

/// The user messages at the end of a conversation as a turn's input, and the rest as its history.
pub fn next_turn(conversation: Input) -> RunRequest {
    let mut history = conversation.into_messages();
    let turn = history.iter().rposition(|message| message.role != Role::User);
    let input = history.split_off(turn.map_or(0, |last| last + 1));
    RunRequest::new(input).history(history)
}

impl fmt::Debug for Agent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let tools: Vec<_> = self.tools().iter().map(|tool| &tool.name).collect();
        f.debug_struct("Agent")
            .field("name", &self.name())
            .field("model", &self.model_name())
            .field("tools", &tools)
            .finish_non_exhaustive()
    }
}
