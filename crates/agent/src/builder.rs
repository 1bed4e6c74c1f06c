//! Describing an agent in Rust.

mod compile;
mod hooks;
mod outside;

use std::{fmt, path::Path, sync::Arc, time::Duration};

use runstream_protocol::{Budget, Decision, InputRequest};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;

pub(crate) use self::compile::{ask_for_json, check_budget, check_settings, compile_output_schema};
pub(crate) use self::outside::check_outside_options;
use crate::{
    Agent, AgentSpec, BeforeTool, BuildError, Guardrail, Model, ReasoningEffort, Tool, ToolChoice,
    Toolset, Upstream,
    agent::Setup,
    hook::{Hook, Hooks},
    run::Dependencies,
    schema_for,
};

/// Describes an [`Agent`]. Mistakes are reported by [`AgentBuilder::build`].
#[must_use]
pub struct AgentBuilder {
    spec: AgentSpec,
    setup: Setup,
    tools: Vec<Arc<dyn Tool>>,
    toolsets: Vec<Arc<dyn Toolset>>,
    delegates: Vec<Agent>,
    inherited_deny: Vec<(String, Arc<Path>)>,
    /// The last of the hooks before a call.
    permission: Option<Hook<BeforeTool>>,
}

impl AgentBuilder {
    /// The most levels of sub-agents below an agent.
    pub const MAX_DEPTH: usize = 4;

    pub(crate) fn new(model: Arc<dyn Model>, upstream: Option<Arc<dyn Upstream>>) -> Self {
        Self {
            spec: AgentSpec::default(),
            setup: Setup {
                model,
                upstream,
                models: Vec::new(),
                fallbacks: Vec::new(),
                hooks: Hooks::default(),
                dependencies: Dependencies::default(),
                compaction_model: None,
                guardrails: Vec::new(),
                input_handler: None,
                rule_root: None,
                validate_output: None,
            },
            tools: Vec::new(),
            toolsets: Vec::new(),
            delegates: Vec::new(),
            inherited_deny: Vec::new(),
            permission: None,
        }
    }

    /// Names it in events, and as a tool when it is a sub-agent. The default is `default`.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.spec.name = name.into();
        self
    }

    /// Says what it is for. A parent agent's model reads this to decide what to delegate.
    pub fn description(mut self, description: impl Into<String>) -> Self {
        self.spec.description = description.into();
        self
    }

    /// Sets the system prompt.
    pub fn instructions(mut self, instructions: impl Into<String>) -> Self {
        self.spec.instructions = instructions.into();
        self
    }

    /// Sets text that follows the instructions, with `{{ user }}`, `{{ today }}` and
    /// `{{ context.NAME }}` filled in for each run. A run that lacks one fails with `missing_value`.
    pub fn instructions_template(mut self, template: impl Into<String>) -> Self {
        self.spec.instructions_template = template.into();
        self
    }

    /// Adds models that a run's options or a hook may choose, by name, in place of its own.
    pub fn models<M: Model>(mut self, models: impl IntoIterator<Item = M>) -> Self {
        self.setup.models.extend(models.into_iter().map(|model| Arc::new(model) as Arc<dyn Model>));
        self
    }

    /// Adds a tool.
    pub fn tool(mut self, tool: impl Tool) -> Self {
        self.tools.push(Arc::new(tool));
        self
    }

    /// Adds several tools.
    pub fn tools<T: Tool>(self, tools: impl IntoIterator<Item = T>) -> Self {
        tools.into_iter().fold(self, Self::tool)
    }

    /// Has the model's provider run a tool of its own, such as
    /// [`ProviderTool::web_search`](crate::ProviderTool::web_search). Each of the agent's models and
    /// fallbacks must have it.
    pub fn provider_tool(mut self, tool: crate::ProviderTool) -> Self {
        self.spec.model_settings.add_provider_tool(tool);
        self
    }

    /// Adds tools that may change, or differ from user to user, such as those of an MCP server.
    pub fn toolset(mut self, toolset: impl Toolset) -> Self {
        self.toolsets.push(Arc::new(toolset));
        self
    }

    /// Sets how many MCP tools the model is told of. With more, it gets a tool that searches them.
    /// The default is 50.
    pub fn tool_search_threshold(mut self, tools: usize) -> Self {
        self.spec.tool_search_threshold = tools;
        self
    }

    /// Offers another agent to the model, as a tool of that agent's name that takes a `task`.
    pub fn delegate(mut self, agent: Agent) -> Self {
        self.delegates.push(agent);
        self
    }

    /// Adds a model to turn to, for the rest of the run, once the one before it has used up its
    /// retries or its quota.
    pub fn fallback(mut self, model: impl Model) -> Self {
        self.setup.fallbacks.push(Arc::new(model));
        self
    }

    /// Sets the sampling temperature.
    pub fn temperature(mut self, temperature: f64) -> Self {
        self.spec.model_settings.temperature = Some(temperature);
        self
    }

    /// Limits each response, reasoning included.
    pub fn max_output_tokens(mut self, tokens: u32) -> Self {
        self.spec.model_settings.max_output_tokens = Some(tokens);
        self
    }

    /// Sets how hard the model thinks.
    pub fn reasoning_effort(mut self, effort: ReasoningEffort) -> Self {
        self.spec.model_settings.reasoning_effort = Some(effort);
        self
    }

    /// Forbids calls, or asks for one in the first step.
    pub fn tool_choice(mut self, choice: ToolChoice) -> Self {
        self.spec.model_settings.tool_choice = choice;
        self
    }

    /// Merges a field into every request body. `null` removes the field.
    pub fn extra_body(mut self, field: impl Into<String>, value: impl Into<Value>) -> Self {
        self.spec.model_settings.extra_body.insert(field.into(), value.into());
        self
    }

    /// Sends a header with every request, to fallback models too.
    pub fn extra_header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.spec.model_settings.extra_headers.push((name.into(), value.into()));
        self
    }

    /// Limits the model's responses in one run. The default is 50.
    pub fn max_steps(mut self, steps: u32) -> Self {
        self.spec.max_steps = steps;
        self
    }

    /// Sets the output of a run that reaches the step limit.
    pub fn max_steps_message(mut self, message: impl Into<String>) -> Self {
        self.spec.max_steps_message = message.into();
        self
    }

    /// Limits how often one step is tried again on one model. By default that is 3 times, and
    /// a rate limit is waited out for over a minute if there is no fallback model.
    pub fn max_retries(mut self, retries: u32) -> Self {
        self.spec.max_retries = Some(retries);
        self
    }

    /// Sets the wait before the first retry, which doubles each time. The default is 500 ms.
    pub fn retry_delay(mut self, delay: Duration) -> Self {
        self.spec.retry_delay = delay;
        self
    }

    /// Limits how many of a step's reads and sub-agents run at once. The default is 8.
    pub fn max_parallel_tools(mut self, calls: usize) -> Self {
        self.spec.max_parallel_tools = calls;
        self
    }

    /// Sets the time-out of tools that have none of their own. The default is 10 minutes.
    pub fn tool_timeout(mut self, timeout: Duration) -> Self {
        self.spec.tool_timeout = timeout;
        self
    }

    /// Limits the bytes of one call's result; the calls of one step share four times as much.
    /// The default is 64 KiB.
    pub fn max_tool_output(mut self, bytes: usize) -> Self {
        self.spec.max_tool_output = bytes;
        self
    }

    /// Lets calls that match a rule run without approval: `name`, `name(pattern)` or
    /// `name.argument(pattern)`, where `*` stands for any text.
    pub fn allow(mut self, rule: impl Into<String>) -> Self {
        self.spec.allow.push(rule.into());
        self
    }

    /// Has calls that match a rule approved, even if an allow rule matches too.
    pub fn ask(mut self, rule: impl Into<String>) -> Self {
        self.spec.ask.push(rule.into());
        self
    }

    /// Refuses calls that match a rule, whatever else allows them, in sub-agents too.
    pub fn deny(mut self, rule: impl Into<String>) -> Self {
        self.spec.deny.push(rule.into());
        self
    }

    /// Sets the folder where the paths in its deny rules start when they bind a sub-agent. The
    /// default is the root of its own file tools, or with none, of the sub-agent's.
    pub fn rule_root(mut self, folder: impl AsRef<Path>) -> Self {
        self.setup.rule_root = Some(real(folder.as_ref()));
        self
    }

    /// Adds a deny rule of the agent that works in `root`, as if this one were its sub-agent.
    #[doc(hidden)]
    pub fn inherit_deny(mut self, rule: impl Into<String>, root: &Path) -> Self {
        self.inherited_deny.push((rule.into(), real(root)));
        self
    }

    /// Decides requests for input in process, those of sub-agents too, while other calls go on.
    /// A request for which it returns `None` is left to the run's handle, or pauses the run.
    pub fn on_input<F, D>(
        mut self,
        handler: impl Fn(InputRequest) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = D> + Send + 'static,
        D: Into<Option<Decision>>,
    {
        self.setup.input_handler = Some(Arc::new(move |request| {
            let decision = handler(request);
            Box::pin(async { decision.await.into() })
        }));
        self
    }

    /// Adds a guardrail. Those on tool output and on the answer bind sub-agents too.
    pub fn guardrail(mut self, guardrail: impl Guardrail) -> Self {
        self.setup.guardrails.push(Arc::new(guardrail));
        self
    }

    /// Limits the tokens, cost and time of each run.
    pub fn budget(mut self, budget: Budget) -> Self {
        self.spec.budget = budget;
        self
    }

    /// Sets the size, in tokens, that compaction keeps a run within, in place of the model's own.
    pub fn context_window(mut self, tokens: u64) -> Self {
        self.spec.context_window = Some(tokens);
        self
    }

    /// Turns the summarising of older steps on or off. It is on by default.
    pub fn compaction(mut self, on: bool) -> Self {
        self.spec.compaction = on;
        self
    }

    /// Has another model write the summaries.
    pub fn compaction_model(mut self, model: impl Model) -> Self {
        self.setup.compaction_model = Some(Arc::new(model));
        self
    }

    /// Requires the answer to be JSON that fits `T`. Read it with
    /// [`Response::parse`](crate::Response::parse).
    pub fn output<T: JsonSchema + DeserializeOwned>(self) -> Self {
        self.output_schema(schema_for::<T>()).validate_output(|answer| {
            let read = serde_json::from_str::<T>(&answer);
            std::future::ready(read.map(drop).map_err(|error| error.to_string()))
        })
    }

    /// Requires the answer to be JSON that fits a schema. On a mismatch the model is asked again,
    /// twice at most.
    pub fn output_schema(mut self, schema: Value) -> Self {
        self.spec.output_schema = Some(schema);
        self.setup.validate_output = None;
        self
    }

    /// Sets what an answer must pass besides its schema. The model is told the error and asked
    /// again. Call it after [`AgentBuilder::output_schema`], which removes it.
    pub fn validate_output<F>(
        mut self,
        validate: impl Fn(String) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<(), String>> + Send + 'static,
    {
        self.setup.validate_output = Some(Arc::new(move |answer| Box::pin(validate(answer))));
        self
    }

    /// Replaces all of its settings. Its models, tools and functions stay.
    pub fn spec(mut self, spec: AgentSpec) -> Self {
        self.spec = spec;
        self
    }

    /// Checks the description and makes the agent.
    pub fn build(self) -> Result<Agent, BuildError> {
        self.compile().map(|definition| Agent(Arc::new(definition)))
    }
}

fn real(folder: &Path) -> Arc<Path> {
    let real = folder.canonicalize().or_else(|_| std::path::absolute(folder));
    real.map_or_else(|_| folder.into(), Arc::from)
}

impl fmt::Debug for AgentBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AgentBuilder").field("name", &self.spec.name).finish_non_exhaustive()
    }
}
