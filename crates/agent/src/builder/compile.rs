//! From a description to an agent, with the checks that need its models and tools.

use std::sync::Arc;

use runstream_protocol::{Budget, Usage};
use serde_json::{Value, json};

use super::AgentBuilder;
use crate::{
    Agent, BuildError, ModelSettings, SettingPath, ToolChoice, ToolSpec,
    agent::{Definition, Runner, Toolbox},
    permission::{Gate, Rule, check_reach},
    schema::Schema,
    spec::{cost_budget_path, validate_budget, validate_model_settings},
    template::join,
};

impl AgentBuilder {
    pub(super) fn compile(self) -> Result<Definition, BuildError> {
        if self.setup.upstream.is_some() {
            self.check_outside()?;
        }
        let Self { mut spec, mut setup, tools, toolsets, delegates, inherited_deny, permission } =
            self;
        spec.validate()?;
        let depth = delegates.iter().map(|agent| agent.0.depth + 1).max().unwrap_or(0);
        if depth > Self::MAX_DEPTH {
            let (name, limit) = (&spec.name, Self::MAX_DEPTH);
            let why = format!(
                "Agent `{name}` has {depth} levels of sub-agents, and the limit is {limit}."
            );
            return Err(BuildError::new("delegates", why));
        }

        let tools_root =
            || tools.iter().find_map(|tool| tool.spec().root.as_deref().map(Arc::from));
        setup.rule_root = setup.rule_root.or_else(tools_root);
        let mut toolbox = Toolbox::default();
        tools.into_iter().try_for_each(|tool| toolbox.add_tool(tool))?;
        let toolsets: Vec<_> = toolsets.into_iter().map(|it| (it.clone(), it.known())).collect();
        for (_, list) in &toolsets {
            if let Some(name) = toolbox.merge(&list.0) {
                let why = format!("Two tools are named `{name}`. Rename one.");
                return Err(BuildError::new("tools", why));
            }
        }
        let has_varying_tools =
            !toolsets.is_empty() || toolbox.count_searchable() > spec.tool_search_threshold;
        for (index, agent) in delegates.into_iter().enumerate() {
            let added = toolbox.add(delegate_spec(&agent), Runner::Agent(agent));
            added
                .map_err(|why| BuildError::new(SettingPath::from("delegates").index(index), why))?;
        }
        check_settings(&spec.model_settings, &toolbox)?;
        toolbox.provider_tools =
            spec.model_settings.provider_tools.iter().map(|it| it.name.to_string()).collect();

        for (index, model) in setup.models.iter().enumerate() {
            if setup.models[..index].iter().any(|earlier| earlier.name() == model.name()) {
                let why = format!("Two of the `models` are named `{}`. Keep one.", model.name());
                return Err(BuildError::new(SettingPath::from("models").index(index), why));
            }
        }
        setup.hooks.before_tool.extend(permission);

        let output_schema = spec.output_schema.clone().map(compile_output_schema).transpose()?;
        let (plain_instructions, template) = (spec.instructions.clone(), spec.template()?);
        spec.instructions = output_schema.iter().fold(spec.instructions, ask_for_json);
        let instructions = spec.instructions.as_str().into();

        let gate = Gate::new(&spec.allow, &spec.ask, &spec.deny);
        let mut gate = gate.map_err(BuildError::without_path)?;
        for ((path, _), rule) in spec.rules().zip(gate.rules()) {
            check_reach(rule, &toolbox).map_err(|why| BuildError::new(path, why))?;
        }
        for (rule, root) in inherited_deny {
            let rule: Rule = rule.parse().map_err(BuildError::without_path)?;
            gate.deny.push(rule.starting_at(Some(&root)));
        }

        let keeps_state =
            toolbox.companions().next().is_some() || toolbox.delegates().any(Agent::keeps_state);
        let definition = Definition {
            keeps_state,
            spec,
            setup,
            toolbox,
            toolsets,
            has_varying_tools,
            gate,
            output_schema,
            instructions,
            plain_instructions,
            template,
            depth,
        };
        check_provider_tools(&definition)?;
        check_budget(&definition.spec.budget, &definition)?;
        Ok(definition)
    }
}

pub(crate) fn check_settings(
    settings: &ModelSettings,
    toolbox: &Toolbox,
) -> Result<(), BuildError> {
    validate_model_settings(settings)?;
    match &settings.tool_choice {
        ToolChoice::Tool(name) if toolbox.get(name).is_none() => {
            let why = format!("tool_choice names `{name}`, and the agent has no such tool.");
            Err(BuildError::new("tool_choice", why))
        }
        _ => Ok(()),
    }
}

/// A provider runs its tools unasked, so a rule that would stop their calls cannot be kept.
fn check_rule_holds(rule: &Rule, toolbox: &Toolbox) -> Result<(), BuildError> {
    let Some(name) = toolbox.provider_tools.iter().find(|name| rule.names(name)) else {
        return toolbox.delegates().try_for_each(|agent| check_rule_holds(rule, &agent.0.toolbox));
    };
    let why = format!(
        "The provider runs `{name}` without asking, so the rule `{rule}` cannot hold for it. Leave \
         the tool out of `provider_tools`, or narrow the rule."
    );
    Err(BuildError::new("provider_tools", why))
}

fn check_provider_tools(agent: &Definition) -> Result<(), BuildError> {
    let mut stopping = agent.gate.ask.iter().chain(&agent.gate.deny);
    stopping.try_for_each(|rule| check_rule_holds(rule, &agent.toolbox))?;
    for (index, tool) in agent.spec.model_settings.provider_tools.iter().enumerate() {
        let (name, path) = (tool.name.into(), SettingPath::from("provider_tools").index(index));
        let refuse = |why: String| Err(BuildError::new(path.clone(), why));
        if agent.toolbox.get(name).is_some() {
            return refuse(format!("Two tools are named `{name}`. Rename the agent's own."));
        }
        for model in agent.models().chain(&agent.setup.fallbacks) {
            if let Err(why) = model.check_provider_tool(tool, !agent.toolbox.definitions.is_empty())
            {
                return refuse(format!("The model `{}` cannot run `{name}`. {why}", model.name()));
            }
        }
    }
    Ok(())
}

pub(crate) fn compile_output_schema(schema: Value) -> Result<Schema, BuildError> {
    Schema::compile(schema).map_err(|why| {
        BuildError::new("output_schema", format!("The output schema is not valid: {why}"))
    })
}

/// The instructions, with the rule that the answer must fit the schema.
pub(crate) fn ask_for_json(instructions: String, schema: &Schema) -> String {
    let rule = "Your final answer must be JSON and nothing else, and fit this JSON Schema:";
    join([instructions.trim_start(), &format!("{rule}\n{}", schema.json)])
}

/// A cost budget that could not count some model's calls would be no limit at all.
pub(crate) fn check_budget(budget: &Budget, agent: &Definition) -> Result<(), BuildError> {
    validate_budget(budget)?;
    if budget.cost_usd.is_none() {
        return Ok(());
    }
    let setup = &agent.setup;
    let mut models = agent.models().chain(&setup.fallbacks).chain(&setup.compaction_model);
    match models.find(|model| model.cost_usd(&Usage::new(1, 1)).is_none()) {
        Some(model) => Err(BuildError::new(
            cost_budget_path(),
            format!(
                "A cost budget is set, and the price of `{}` is not known. Give the model a price, \
             or budget in tokens.",
                model.name()
            ),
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
    let read_only =
        agent.format().is_none() && agent.0.toolsets.is_empty() && agent.0.toolbox.only_reads();
    ToolSpec { read_only, retry_safe: true, ..ToolSpec::new(agent.name(), description, parameters) }
}
