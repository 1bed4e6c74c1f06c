use std::{fmt, path::Path, sync::Arc, time::Duration};

use runstream_protocol::{Budget, Decision, InputRequest, Usage};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::{
    Agent, Guardrail, Model, ModelSettings, Permission, PermissionRequest, ReasoningEffort, Tool,
    ToolChoice, ToolSpec,
    agent::{Definition, Runner, Setup, Toolbox},
    permission::{Callback, Gate, Rule, check_reach},
    schema::Schema,
    schema_for,
};

const MAX_DELEGATION_DEPTH: usize = 4;
pub(crate) const MIN_TOOL_OUTPUT: usize = 512;

/// An agent, a rule or a guardrail cannot be built as it was described.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct BuildError(pub(crate) String);

/// Describes an [`Agent`]. Mistakes are reported by [`AgentBuilder::build`].
#[must_use]
pub struct AgentBuilder {
    setup: Setup,
    tools: Vec<Arc<dyn Tool>>,
    delegates: Vec<Agent>,
    allow: Vec<String>,
    ask: Vec<String>,
    deny: Vec<String>,
    inherited_deny: Vec<(String, Arc<Path>)>,
    callback: Option<Callback>,
    output_schema: Option<Value>,
}

impl AgentBuilder {
    pub(crate) fn new(model: Arc<dyn Model>) -> Self {
        let setup = Setup {
            name: "default".into(),
            description: String::new(),
            instructions: String::new(),
            model,
            fallbacks: Vec::new(),
            settings: ModelSettings::default(),
            max_steps: 50,
            max_steps_message: "I reached the step limit before I could finish.".into(),
            max_retries: None,
            retry_delay: Duration::from_millis(500),
            max_parallel_tools: 8,
            tool_timeout: Duration::from_secs(600),
            max_tool_output: 64 * 1024,
            budget: Budget::default(),
            context_window: None,
            compaction: true,
            compaction_model: None,
            guardrails: Vec::new(),
            input_handler: None,
            rule_root: None,
            validate_output: None,
        };
        let (tools, delegates, allow, ask, deny, inherited_deny) = Default::default();
        Self {
            setup,
            tools,
            delegates,
            allow,
            ask,
            deny,
            inherited_deny,
            callback: None,
            output_schema: None,
        }
    }

    /// Names it in events, and as a tool when it is a sub-agent. The default is `default`.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.setup.name = name.into();
        self
    }

    /// Says what it is for. A parent agent's model reads this to decide what to delegate.
    pub fn description(mut self, description: impl Into<String>) -> Self {
        self.setup.description = description.into();
        self
    }

    /// Sets the system prompt.
    pub fn instructions(mut self, instructions: impl Into<String>) -> Self {
        self.setup.instructions = instructions.into();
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
        self.setup.settings.temperature = Some(temperature);
        self
    }

    /// Limits each response, reasoning included.
    pub fn max_output_tokens(mut self, tokens: u32) -> Self {
        self.setup.settings.max_output_tokens = Some(tokens);
        self
    }

    /// Sets how hard the model thinks.
    pub fn reasoning_effort(mut self, effort: ReasoningEffort) -> Self {
        self.setup.settings.reasoning_effort = Some(effort);
        self
    }

    /// Forbids calls, or asks for one in the first step.
    pub fn tool_choice(mut self, choice: ToolChoice) -> Self {
        self.setup.settings.tool_choice = choice;
        self
    }

    /// Merges a field into every request body. `null` removes the field.
    pub fn extra_body(mut self, field: impl Into<String>, value: impl Into<Value>) -> Self {
        self.setup.settings.extra_body.insert(field.into(), value.into());
        self
    }

    /// Sends a header with every request, to fallback models too.
    pub fn extra_header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.setup.settings.extra_headers.push((name.into(), value.into()));
        self
    }

    /// Limits the model's responses in one run. The default is 50.
    pub fn max_steps(mut self, steps: u32) -> Self {
        self.setup.max_steps = steps;
        self
    }

    /// Sets the output of a run that reaches the step limit.
    pub fn max_steps_message(mut self, message: impl Into<String>) -> Self {
        self.setup.max_steps_message = message.into();
        self
    }

    /// Limits how often one step is tried again on one model. By default that is 3 times, and
    /// a rate limit is waited out for over a minute if there is no fallback model.
    pub fn max_retries(mut self, retries: u32) -> Self {
        self.setup.max_retries = Some(retries);
        self
    }

    /// Sets the wait before the first retry, which doubles each time. The default is 500 ms.
    pub fn retry_delay(mut self, delay: Duration) -> Self {
        self.setup.retry_delay = delay;
        self
    }

    /// Limits how many of a step's reads and sub-agents run at once. The default is 8.
    pub fn max_parallel_tools(mut self, calls: usize) -> Self {
        self.setup.max_parallel_tools = calls;
        self
    }

    /// Sets the time-out of tools that have none of their own. The default is 10 minutes.
    pub fn tool_timeout(mut self, timeout: Duration) -> Self {
        self.setup.tool_timeout = timeout;
        self
    }

    /// Limits the bytes of one call's result; the calls of one step share four times as much.
    /// The default is 64 KiB.
    pub fn max_tool_output(mut self, bytes: usize) -> Self {
        self.setup.max_tool_output = bytes;
        self
    }

    /// Lets calls that match a rule run without approval: `name`, `name(pattern)` or
    /// `name.argument(pattern)`, where `*` stands for any text.
    pub fn allow(mut self, rule: impl Into<String>) -> Self {
        self.allow.push(rule.into());
        self
    }

    /// Has calls that match a rule approved, even if an allow rule matches too.
    pub fn ask(mut self, rule: impl Into<String>) -> Self {
        self.ask.push(rule.into());
        self
    }

    /// Refuses calls that match a rule, whatever else allows them, in sub-agents too.
    pub fn deny(mut self, rule: impl Into<String>) -> Self {
        self.deny.push(rule.into());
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

    /// Has the last word on every call that no deny rule matches.
    pub fn permission<F>(
        mut self,
        callback: impl Fn(PermissionRequest) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Permission> + Send + 'static,
    {
        self.callback = Some(Arc::new(move |request| Box::pin(callback(request))));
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
        self.setup.budget = budget;
        self
    }

    /// Sets the size, in tokens, that compaction keeps a run within, in place of the model's own.
    pub fn context_window(mut self, tokens: u64) -> Self {
        self.setup.context_window = Some(tokens);
        self
    }

    /// Turns the summarising of older steps on or off. It is on by default.
    pub fn compaction(mut self, on: bool) -> Self {
        self.setup.compaction = on;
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
        (self.output_schema, self.setup.validate_output) = (Some(schema), None);
        self
    }

    /// For language bindings: sets what an answer must pass besides the schema, which is set first.
    #[doc(hidden)]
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

    /// Checks the description and makes the agent.
    pub fn build(self) -> Result<Agent, BuildError> {
        self.define().map(|definition| Agent(Arc::new(definition))).map_err(BuildError)
    }

    fn define(self) -> Result<Definition, String> {
        let Self {
            mut setup,
            tools,
            delegates,
            allow,
            ask,
            deny,
            inherited_deny,
            callback,
            output_schema,
        } = self;
        check_limits(&setup)?;
        let depth = delegates.iter().map(|agent| agent.0.depth + 1).max().unwrap_or(0);
        if depth > MAX_DELEGATION_DEPTH {
            return Err(format!(
                "Agent `{}` has {depth} levels of sub-agents, and the limit is \
                 {MAX_DELEGATION_DEPTH}.",
                setup.name
            ));
        }
        let tools_root =
            || tools.iter().find_map(|tool| tool.spec().root.as_deref().map(Arc::from));
        setup.rule_root = setup.rule_root.or_else(tools_root);
        let mut toolbox = Toolbox::default();
        tools.into_iter().try_for_each(|tool| toolbox.add_tool(tool))?;
        for agent in delegates {
            toolbox.add(delegate_spec(&agent), Runner::Agent(agent))?;
        }
        check_settings(&setup.settings, &toolbox)?;
        let asked = output_schema.map(|schema| ask_for_json(&setup.instructions, schema));
        let (output_schema, instructions) = asked.transpose()?.unzip();
        setup.instructions = instructions.unwrap_or(setup.instructions);
        let mut gate = Gate::new(&allow, &ask, &deny, callback)?;
        gate.rules().try_for_each(|rule| check_reach(rule, &toolbox))?;
        for (rule, root) in inherited_deny {
            gate.deny.push(rule.parse::<Rule>()?.starting_at(Some(&root)));
        }
        let definition = Definition { setup, toolbox, gate, output_schema, depth };
        check_budget(&definition.setup.budget, &definition)?;
        Ok(definition)
    }
}

fn real(folder: &Path) -> Arc<Path> {
    let real = folder.canonicalize().or_else(|_| std::path::absolute(folder));
    real.map_or_else(|_| folder.into(), Arc::from)
}

fn check_limits(setup: &Setup) -> Result<(), String> {
    let faults = [
        (setup.max_steps == 0, "max_steps must be at least 1."),
        (setup.max_steps_message.trim().is_empty(), "max_steps_message must not be blank."),
        (setup.max_parallel_tools == 0, "max_parallel_tools must be at least 1."),
        (setup.tool_timeout.is_zero(), "tool_timeout must be more than 0."),
        (setup.max_tool_output < MIN_TOOL_OUTPUT, "max_tool_output must be at least 512 bytes."),
        (
            setup.context_window.is_some_and(|size| size < 256),
            "context_window must be at least 256.",
        ),
    ];
    faults.iter().find(|(at_fault, _)| *at_fault).map_or(Ok(()), |(_, why)| Err((*why).into()))
}

pub(crate) fn check_settings(settings: &ModelSettings, toolbox: &Toolbox) -> Result<(), String> {
    match &settings.tool_choice {
        _ if settings.max_output_tokens == Some(0) => {
            Err("max_output_tokens must be at least 1.".into())
        }
        _ if !(0.0..f64::INFINITY).contains(&settings.temperature.unwrap_or(0.0)) => {
            Err("temperature must be 0 or more.".into())
        }
        ToolChoice::Tool(name) if toolbox.get(name).is_none() => {
            Err(format!("tool_choice names `{name}`, and the agent has no such tool."))
        }
        _ => Ok(()),
    }
}

/// The compiled schema, and the instructions with the rule that the answer must fit it.
pub(crate) fn ask_for_json(instructions: &str, schema: Value) -> Result<(Schema, String), String> {
    let schema = Schema::compile(schema);
    let schema = schema.map_err(|why| format!("The output schema is not valid: {why}"))?;
    let rule = "Your final answer must be JSON and nothing else, and fit this JSON Schema:";
    let whole = format!("{instructions}\n\n{rule}\n{}", schema.json);
    Ok((schema, whole.trim_start().to_owned()))
}

/// A cost budget that could not count some model's calls would be no limit at all.
pub(crate) fn check_budget(budget: &Budget, agent: &Definition) -> Result<(), String> {
    let Some(dollars) = budget.cost_usd else { return Ok(()) };
    if dollars.is_nan() || dollars < 0.0 {
        return Err("The cost budget must be 0 or more.".into());
    }
    let setup = &agent.setup;
    let mut models =
        [&setup.model].into_iter().chain(&setup.fallbacks).chain(&setup.compaction_model);
    match models.find(|model| model.cost_usd(&Usage::new(1, 1)).is_none()) {
        Some(model) => Err(format!(
            "A cost budget is set, and the price of `{}` is not known. Give the model a price, \
             or budget in tokens.",
            model.name()
        )),
        None => agent.toolbox.delegates().try_for_each(|agent| check_budget(budget, &agent.0)),
    }
}

fn delegate_spec(agent: &Agent) -> ToolSpec {
    let description = match agent.description() {
        "" => format!("Gives a task to the agent `{}` and returns its answer.", agent.name()),
        description => description.to_owned(),
    };
    let task = "What to do, in full. The agent sees nothing else of this conversation.";
    let parameters = json!({
        "type": "object",
        "properties": {"task": {"type": "string", "description": task}},
        "required": ["task"],
    });
    let read_only = agent.0.toolbox.only_reads();
    ToolSpec { read_only, retry_safe: true, ..ToolSpec::new(agent.name(), description, parameters) }
}

impl fmt::Debug for AgentBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AgentBuilder").field("name", &self.setup.name).finish_non_exhaustive()
    }
}
