use std::fmt;

use runstream_protocol::ToolChoice;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::ProviderTool;

/// How hard a model thinks before it answers. Each dialect sends the nearest thing it has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, strum::Display, strum::EnumString)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
#[non_exhaustive]
pub enum ReasoningEffort {
    /// No reasoning.
    None,
    /// As little as the model allows.
    Minimal,
    /// A little.
    Low,
    /// A fair amount.
    Medium,
    /// A lot.
    High,
    /// More than `High`, on models that have such a level.
    XHigh,
}

/// Settings for each request. What is not set is left to the provider.
#[derive(Clone, Default, PartialEq)]
#[non_exhaustive]
pub struct ModelSettings {
    /// The sampling temperature.
    pub temperature: Option<f64>,
    /// The most tokens that one response may have, reasoning included.
    pub max_output_tokens: Option<u32>,
    /// How hard the model thinks.
    pub reasoning_effort: Option<ReasoningEffort>,
    /// Whether it must call a tool.
    pub tool_choice: ToolChoice,
    /// The tools that the provider is to run itself.
    pub provider_tools: Vec<ProviderTool>,
    /// Merged into the request body last, object by object. `null` removes a field.
    pub extra_body: Map<String, Value>,
    /// Sent with each request, in place of headers of the same name.
    pub extra_headers: Vec<(String, String)>,
}

impl ModelSettings {
    /// A tool that is named again keeps its options, unless it is given new ones.
    pub(crate) fn add_provider_tool(&mut self, tool: ProviderTool) {
        match self.provider_tools.iter_mut().find(|known| known.name == tool.name) {
            Some(known) if tool.options().next().is_some() => *known = tool,
            Some(_) => {}
            None => self.provider_tools.push(tool),
        }
    }
}

impl fmt::Debug for ModelSettings {
    /// Extra fields and headers may hold keys, so only their names are shown.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let headers: Vec<_> = self.extra_headers.iter().map(|(name, _)| name).collect();
        f.debug_struct("ModelSettings")
            .field("temperature", &self.temperature)
            .field("max_output_tokens", &self.max_output_tokens)
            .field("reasoning_effort", &self.reasoning_effort)
            .field("tool_choice", &self.tool_choice)
            .field("provider_tools", &self.provider_tools)
            .field("extra_body", &self.extra_body.keys().collect::<Vec<_>>())
            .field("extra_headers", &headers)
            .finish()
    }
}
