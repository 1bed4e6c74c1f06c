//! The settings that an agent which runs elsewhere cannot honour. Each is refused by its name.

use runstream_protocol::RunOptions;

use super::AgentBuilder;
use crate::{AgentSpec, BuildError, Upstream};

impl AgentBuilder {
    pub(super) fn check_outside(&self) -> Result<(), BuildError> {
        let (spec, usual, setup) = (&self.spec, AgentSpec::default(), &self.setup);
        let (model, usual_model, hooks) =
            (&spec.model_settings, &usual.model_settings, &setup.hooks);
        let may_retry = setup.upstream.as_ref().is_some_and(|it| it.is_retry_safe());
        if !may_retry && spec.max_retries.is_some_and(|retries| retries > 0) {
            let why = "`max_retries` needs `retry_safe = true`, or no request is sent again.";
            return Err(BuildError::new("max_retries", why));
        }
        refuse(&[
            ("instructions", !spec.instructions.is_empty()),
            ("instructions_template", !spec.instructions_template.is_empty()),
            ("tools", !self.tools.is_empty() || !self.toolsets.is_empty()),
            ("tool_search_threshold", spec.tool_search_threshold != usual.tool_search_threshold),
            ("delegates", !self.delegates.is_empty()),
            ("models", !setup.models.is_empty()),
            ("fallbacks", !setup.fallbacks.is_empty()),
            ("compaction_model", setup.compaction_model.is_some()),
            ("allow", !spec.allow.is_empty()),
            ("ask", !spec.ask.is_empty()),
            ("deny", !spec.deny.is_empty()),
            ("permission", self.permission.is_some()),
            ("before_model", !hooks.before_model.is_empty()),
            ("before_tool", !hooks.before_tool.is_empty()),
            ("after_tool", !hooks.after_tool.is_empty()),
            ("output_schema", spec.output_schema.is_some() || setup.validate_output.is_some()),
            ("temperature", model.temperature.is_some()),
            ("max_output_tokens", model.max_output_tokens.is_some()),
            ("reasoning_effort", model.reasoning_effort.is_some()),
            ("tool_choice", model.tool_choice != usual_model.tool_choice),
            ("provider_tools", !model.provider_tools.is_empty()),
            ("extra_body", !model.extra_body.is_empty()),
            ("extra_headers", !model.extra_headers.is_empty()),
            ("max_steps", spec.max_steps != usual.max_steps),
            ("max_steps_message", spec.max_steps_message != usual.max_steps_message),
            ("max_parallel_tools", spec.max_parallel_tools != usual.max_parallel_tools),
            ("tool_timeout", spec.tool_timeout != usual.tool_timeout),
            ("context_window", spec.context_window.is_some()),
        ])
    }
}

pub(crate) fn check_outside_options(
    upstream: &dyn Upstream,
    options: &RunOptions,
) -> Result<(), BuildError> {
    if !upstream.takes_model_settings() {
        refuse(&[
            ("instructions", options.instructions.is_some()),
            ("temperature", options.temperature.is_some()),
            ("max_output_tokens", options.max_output_tokens.is_some()),
            ("reasoning_effort", options.reasoning_effort.is_some()),
            ("tool_choice", options.tool_choice.is_some()),
        ])?;
    }
    refuse(&[
        ("model", options.model.is_some()),
        ("tools", options.tools.is_some()),
        ("approved", !options.approved.is_empty()),
        ("max_steps", options.max_steps.is_some()),
        ("compact", options.compact),
        ("stop", !options.stop.is_empty()),
        ("output_schema", options.output_schema.is_some()),
    ])
}

fn refuse(settings: &[(&str, bool)]) -> Result<(), BuildError> {
    let Some((name, _)) = settings.iter().find(|(_, is_set)| *is_set) else { return Ok(()) };
    let why = format!("`{name}` cannot be set for an agent that runs elsewhere. Leave it out.");
    Err(BuildError::new(*name, why))
}
