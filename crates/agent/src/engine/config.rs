//! The agent as one run's options have changed it.

use std::{
    borrow::Cow,
    hash::{DefaultHasher, Hash, Hasher},
    sync::Arc,
};

use runstream_protocol::{AskMode, Budget, Message, Role, RunOptions};

use super::{Engine, offer::VaryingTools, step::StepPlan};
use crate::{
    Model, ModelSettings, ToolChoice,
    agent::{Definition, Toolbox},
    builder::{check_budget, check_outside_options, check_settings, compile_output_schema},
    nesting::{MAX_NESTING, nests_too_deep},
    schema::Schema,
};

const MAX_STOP_SEQUENCES: usize = 16;
const MAX_STOP_BYTES: usize = 256;

pub(crate) struct RunConfig {
    pub(super) ask: AskMode,
    pub(super) budget: Budget,
    pub(super) max_steps: u32,
    overrides: Option<Box<Overrides>>,
    /// `None` while the steps are given just what the agent and the overrides say.
    pub(super) plan: Option<Box<StepPlan>>,
    /// `None` for an agent whose tools are fixed, and few enough to list.
    pub(super) varying: Option<Box<VaryingTools>>,
}

impl RunConfig {
    /// The error says why the agent cannot run with these options.
    pub(crate) fn new(agent: &Definition, options: &RunOptions) -> Result<Self, String> {
        check_budget(&options.budget, agent)?;
        if options.fields.values().any(nests_too_deep) {
            return Err(format!("`fields` has more than {MAX_NESTING} levels of JSON."));
        }
        if let Some(upstream) = &agent.setup.upstream {
            check_outside_options(&**upstream, options)?;
        }
        Ok(Self {
            ask: options.ask,
            budget: options.budget.or(agent.spec.budget),
            max_steps: options.max_steps.unwrap_or(agent.spec.max_steps),
            overrides: Overrides::new(agent, options)?,
            plan: None,
            varying: None,
        })
    }
}

/// Each is `None` where the agent's own stands.
struct Overrides {
    toolbox: Option<Toolbox>,
    settings: Option<ModelSettings>,
    output_schema: Option<Schema>,
    model: Option<Arc<dyn Model>>,
}

impl Overrides {
    /// `None` for options that change nothing, so that most runs stay small.
    fn new(agent: &Definition, options: &RunOptions) -> Result<Option<Box<Self>>, String> {
        let is_legal = |stop: &String| (1..=MAX_STOP_BYTES).contains(&stop.len());
        if options.stop.len() > MAX_STOP_SEQUENCES || !options.stop.iter().all(is_legal) {
            return Err(format!(
                "stop takes at most {MAX_STOP_SEQUENCES} texts, of 1 to {MAX_STOP_BYTES} bytes each."
            ));
        }
        let toolbox = agent.toolbox.for_run(options)?;
        let settings = settings(agent, options, toolbox.as_ref().unwrap_or(&agent.toolbox))?;
        let output_schema = options.output_schema.clone().map(compile_output_schema).transpose()?;
        let model = options.model.as_ref().map(|name| agent.model_named(name).cloned());
        let model = model.transpose().map_err(|why| format!("model: {why}"))?;
        let differs =
            toolbox.is_some() || settings.is_some() || output_schema.is_some() || model.is_some();
        Ok(differs.then(|| Box::new(Self { toolbox, settings, output_schema, model })))
    }
}

fn settings(
    agent: &Definition,
    options: &RunOptions,
    toolbox: &Toolbox,
) -> Result<Option<ModelSettings>, String> {
    let own = &agent.spec.model_settings;
    let tool_choice = match (&own.tool_choice, &options.tool_choice) {
        (ToolChoice::None, Some(ToolChoice::Required | ToolChoice::Tool(_))) => {
            return Err("tool_choice asks for a call, and the agent may make none.".into());
        }
        (_, Some(ToolChoice::Required)) if toolbox.definitions.is_empty() => {
            return Err("tool_choice asks for a call, and there are no tools.".into());
        }
        (ToolChoice::Tool(name), None) => ToolChoice::Tool(toolbox.offered_name(name).into()),
        (ToolChoice::None, _) | (_, None) => own.tool_choice.clone(),
        (_, Some(wanted)) => wanted.clone(),
    };
    let effort = options.reasoning_effort.as_deref().map(str::parse).transpose();
    let effort = effort.map_err(
        |_| "reasoning_effort must be `none`, `minimal`, `low`, `medium`, `high` or `xhigh`.",
    )?;
    let settings = ModelSettings {
        temperature: options.temperature.or(own.temperature),
        reasoning_effort: effort.or(own.reasoning_effort),
        max_output_tokens: options.max_output_tokens.into_iter().chain(own.max_output_tokens).min(),
        tool_choice,
        ..own.clone()
    };
    check_settings(&settings, toolbox)?;
    Ok((settings != *own).then_some(settings))
}

impl Engine {
    /// The step's plan comes before the run's options, and those before the agent.
    fn choice<'a, T>(
        &'a self,
        of_step: impl FnOnce(&'a StepPlan) -> &'a Option<T>,
        of_run: impl FnOnce(&'a Overrides) -> &'a Option<T>,
    ) -> Option<&'a T> {
        let planned = self.config.plan.as_deref().and_then(|plan| of_step(plan).as_ref());
        planned.or_else(|| of_run(self.config.overrides.as_deref()?).as_ref())
    }

    pub(super) fn toolbox(&self) -> &Toolbox {
        let varying = self.config.varying.as_deref();
        (varying.and_then(|tools| tools.searched.as_ref()))
            .or_else(|| self.config.plan.as_ref()?.toolbox.as_ref())
            .or_else(|| varying?.current.as_ref())
            .or_else(|| self.config.overrides.as_ref()?.toolbox.as_ref())
            .unwrap_or(&self.agent.toolbox)
    }

    pub(super) fn settings(&self) -> &ModelSettings {
        let own = &self.agent.spec.model_settings;
        self.choice(|step| &step.settings, |run| &run.settings).unwrap_or(own)
    }

    /// The model to ask until the run turns to a fallback.
    pub(super) fn first_model(&self) -> &Arc<dyn Model> {
        self.choice(|step| &step.model, |run| &run.model).unwrap_or(&self.agent.setup.model)
    }

    pub(super) fn instructions(&self) -> &Arc<str> {
        self.config.plan.as_ref().map_or(&self.agent.instructions, |plan| &plan.instructions)
    }

    /// The schemas that the answer must fit: the agent's, and then the run's.
    pub(super) fn output_schemas(&self) -> impl Iterator<Item = &Schema> {
        let of_run = self.config.overrides.as_ref().and_then(|run| run.output_schema.as_ref());
        self.agent.output_schema.iter().chain(of_run)
    }

    /// What the model is asked for in this step. A call is required only until it has been made, so
    /// that the model can answer. The agent's own choice is a nudge, and holds for the first step.
    pub(super) fn tool_choice(&self, step: u32) -> &ToolChoice {
        let mut calls = self.state.new_messages().iter().flat_map(Message::tool_calls);
        // A caller that has tools, and requires a call, waits for a call of one of them.
        let wanted = &self.state.options().client_tools;
        let is_wanted = |name: &str| wanted.is_empty() || wanted.iter().any(|it| it.name == name);
        match &self.settings().tool_choice {
            _ if step > self.config.max_steps => &ToolChoice::None,
            ToolChoice::None => &ToolChoice::None,
            choice if self.hooks_have_planned(step) => choice,
            _ if step > 1 && self.state.options().tool_choice.is_none() => &ToolChoice::Auto,
            ToolChoice::Required if calls.any(|call| is_wanted(&call.tool)) => &ToolChoice::Auto,
            ToolChoice::Tool(name) if calls.any(|call| call.tool == *name) => &ToolChoice::Auto,
            choice => choice,
        }
    }

    /// What the latest response is held to. A caller that requires a call relies on getting one.
    pub(super) fn binding_tool_choice(&self) -> &ToolChoice {
        match self.tool_choice(self.state.steps_answered()) {
            choice if *choice == ToolChoice::None || self.state.options().tool_choice.is_some() => {
                choice
            }
            _ => &ToolChoice::Auto,
        }
    }

    pub(super) fn step_settings(&self) -> Cow<'_, ModelSettings> {
        let (settings, choice) =
            (self.settings(), self.tool_choice(self.state.steps_answered() + 1));
        let offered = &self.toolbox().provider_tools;
        if *choice == settings.tool_choice && offered.len() == settings.provider_tools.len() {
            return Cow::Borrowed(settings);
        }
        let mut settings = ModelSettings { tool_choice: choice.clone(), ..settings.clone() };
        settings.provider_tools.retain(|tool| offered.contains(&tool.name.to_string()));
        Cow::Owned(settings)
    }

    /// A conversation with no session is known by its first message.
    pub(super) fn cache_key(&self) -> String {
        let mut hasher = DefaultHasher::new();
        self.agent.spec.name.hash(&mut hasher);
        match self.state.session_id() {
            Some(session) => session.as_str().hash(&mut hasher),
            None => {
                let first = self.state.view().iter().find(|message| message.role != Role::System);
                first.map(Message::text).hash(&mut hasher);
            }
        }
        format!("{:016x}", hasher.finish())
    }
}
