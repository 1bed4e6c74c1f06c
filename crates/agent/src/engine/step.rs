//! What each step's model is given: the instructions for this run, and whatever hooks change.
//!
//! `step_started` records it. Another attempt at a step, in this process or after a crash, takes
//! the hooks' word from there and does not ask them again.

use std::sync::Arc;

use runstream_protocol::{EventKind, StepSettings, ToolDefinition};

use super::{Engine, Stop, unless};
use crate::{
    Agent, BeforeModel, Model, ModelSettings,
    agent::Toolbox,
    builder::{ask_for_json, check_settings},
    hook::HOOK_FAILED,
    template::join,
    tool_search,
};

/// Each option is `None` where the run's own stands.
pub(super) struct StepPlan {
    /// The step that hooks made it for, or 0.
    step: u32,
    pub(super) instructions: Arc<str>,
    pub(super) model: Option<Arc<dyn Model>>,
    pub(super) toolbox: Option<Toolbox>,
    pub(super) settings: Option<ModelSettings>,
}

impl Engine {
    pub(super) fn hooks_have_planned(&self, step: u32) -> bool {
        self.config.plan.as_ref().is_some_and(|plan| plan.step == step && step > 0)
    }

    pub(super) fn needs_plan(&self, step: u32) -> bool {
        let options = self.state.options();
        let varies = self.config.plan.is_some()
            || self.agent.template.is_some()
            || !self.agent.setup.hooks.before_model.is_empty()
            || options.instructions.is_some()
            || options.output_schema.is_some()
            || self.toolset_instructions().next().is_some();
        varies && !self.hooks_have_planned(step)
    }

    pub(super) async fn plan_step(&mut self, step: u32) -> Result<(), Stop> {
        self.config.plan = None;
        let filled = self.agent.template.as_ref().map(|it| it.fill(&self.state, self.now()));
        let filled = filled.transpose().map_err(|why| Stop::failed("missing_value", why))?;
        let added = [filled.as_deref(), self.state.options().instructions.as_deref()];
        let added = added.into_iter().flatten().chain(self.toolset_instructions());
        let text = join([&*self.agent.plain_instructions].into_iter().chain(added));
        let plan = if self.agent.setup.hooks.before_model.is_empty() {
            let instructions = self.with_output_rules(text);
            StepPlan { step: 0, instructions, model: None, toolbox: None, settings: None }
        } else {
            self.join_steering().await?;
            unless(self.interruption(), self.ask_hooks(step, text)).await?.map_err(|why| {
                Stop::failed(HOOK_FAILED, format!("A hook before the model call failed: {why}"))
            })?
        };
        self.config.plan = Some(Box::new(plan));
        Ok(())
    }

    fn with_output_rules(&self, instructions: String) -> Arc<str> {
        self.output_schemas().fold(instructions, ask_for_json).into()
    }

    async fn ask_hooks(&self, step: u32, instructions: String) -> Result<StepPlan, String> {
        let own = self.settings();
        let mut call = BeforeModel {
            model: self.first_model().name().to_owned(),
            instructions: instructions.clone(),
            tools: self.toolbox().own_names().cloned().collect(),
            temperature: own.temperature,
            max_output_tokens: own.max_output_tokens,
            reasoning_effort: own.reasoning_effort,
            tool_choice: self.tool_choice(step).clone(),
            run: self.run_context(),
            step,
            messages: self.state.view().into(),
            summary: self.state.summary(),
            agent: Agent(self.agent.clone()),
            has_chosen_model: self.state.options().model.is_some(),
        };
        for hook in &self.agent.setup.hooks.before_model {
            call = hook.call(call).await?;
        }
        if self.resources.secrets.is_added(&instructions, &call.instructions) {
            return Err("It put one of the user's secrets in the instructions.".into());
        }
        let BeforeModel { temperature, max_output_tokens, reasoning_effort, tool_choice, .. } =
            call;
        let settings = ModelSettings {
            temperature,
            max_output_tokens,
            reasoning_effort,
            tool_choice,
            ..own.clone()
        };
        let toolbox = self.toolbox().only(&call.tools)?;
        check_settings(&settings, toolbox.as_ref().unwrap_or(self.toolbox()))?;
        Ok(StepPlan {
            step,
            instructions: self.with_output_rules(call.instructions),
            model: Some(self.agent.model_named(&call.model)?.clone()),
            toolbox,
            settings: Some(settings),
        })
    }

    /// Takes up what hooks made of the log's latest step. Its open calls are held to its tools.
    pub(super) fn restore_plan(&mut self) {
        let given = self.state.given();
        let Some(logged) = given.settings else { return };
        let offered: Vec<ToolDefinition> =
            serde_json::from_str(given.tool_definitions).unwrap_or_default();
        let model = self.agent.model_named(given.model).ok().cloned();
        // Hooks choose again if the agent no longer has the model that they chose.
        let can_repeat = model.is_some() || self.state.fallback() > 0;
        let toolbox = match &logged.tools {
            Some(chosen) => self.toolbox().keeping(chosen),
            None if tool_search::is_among(&offered, self.toolbox()) => None,
            None => self.toolbox().filter(|name| offered.iter().any(|tool| tool.name == name)),
        };
        self.config.plan = Some(Box::new(StepPlan {
            step: if can_repeat { given.step } else { 0 },
            instructions: given.instructions.into(),
            model,
            toolbox,
            settings: Some(ModelSettings {
                temperature: logged.temperature,
                max_output_tokens: logged.max_output_tokens,
                reasoning_effort: logged.reasoning_effort.as_ref().and_then(|it| it.parse().ok()),
                tool_choice: logged.tool_choice.clone(),
                ..self.settings().clone()
            }),
        }));
    }

    /// Adds to a `step_started` event whatever the log does not yet say of the attempt.
    pub(super) fn with_given(&self, mut kind: EventKind, model: &dyn Model) -> EventKind {
        if let EventKind::StepStarted {
            step,
            instructions,
            tool_definitions,
            settings,
            left_out,
            ..
        } = &mut kind
        {
            let before = self.state.given();
            let if_new = |now: &Arc<str>, before: &str| (**now != *before).then(|| now.clone());
            *instructions = if_new(self.instructions(), before.instructions);
            *tool_definitions = if_new(self.toolbox().json(), before.tool_definitions);
            *left_out = self.left_out(model);
            let (used, mut logged) = (self.step_settings(), StepSettings::default());
            logged.temperature = used.temperature;
            logged.max_output_tokens = used.max_output_tokens;
            logged.reasoning_effort = used.reasoning_effort.map(|it| it.to_string());
            logged.tool_choice = used.tool_choice.clone();
            let chosen = self.config.plan.as_ref().and_then(|plan| plan.toolbox.as_ref());
            let chosen = chosen.filter(|_| self.is_searching());
            logged.tools = chosen.map(|toolbox| toolbox.own_names().cloned().collect());
            let is_set = logged != StepSettings::default();
            logged.configured = !self.hooks_have_planned(*step);
            *settings = (is_set || !logged.configured).then(|| Box::new(logged));
        }
        kind
    }
}
