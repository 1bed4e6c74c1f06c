//! Lets a language binding describe an agent in code, with the settings that a file has.

use std::sync::Arc;

use serde_json::Value;
use toml::Spanned;

use super::{
    Config, ConfigError, DEFAULT_AGENT,
    agents::with_settings,
    file::{AgentSection, File},
    source::{Source, explain},
};
use crate::{AgentBuilder, Model};

fn section(settings: Value) -> Result<AgentSection, ConfigError> {
    serde_path_to_error::deserialize(settings).map_err(|error| {
        ConfigError::new(format!("`{}`: {}", error.path(), explain(&error.inner().to_string())))
    })
}

#[doc(hidden)]
impl Config {
    /// No file, and an agent with just these built-in tools. `workspace` has their settings.
    pub fn with_builtins(tools: Vec<String>, workspace: Value) -> Result<Self, ConfigError> {
        let tools = tools.into_iter().map(|name| Spanned::new(0..0, name)).collect();
        let agent = Spanned::new(0..0, AgentSection { tools, ..section(workspace)? });
        let file = File { agents: [(DEFAULT_AGENT.into(), agent)].into(), ..File::default() };
        let config = Self::assemble(Source::default(), file, Vec::new());
        config.validate().map(|()| config)
    }

    /// Has `name` stand for a model that is already made.
    #[must_use]
    pub fn supply_model(mut self, name: impl Into<String>, model: Arc<dyn Model>) -> Self {
        self.overrides.supplied_models.insert(name.into(), model);
        self
    }

    /// A model by its name, as `agent` would open it for a fallback.
    pub async fn other_model(
        &self,
        agent: &str,
        name: &str,
    ) -> Result<Arc<dyn Model>, ConfigError> {
        self.open_model(&super::models::Choice::given(name), self.top_model(agent)?.provider())
            .await
    }

    /// Applies those settings of an `[agents]` section that name nothing else in a file.
    pub fn tune(builder: AgentBuilder, settings: Value) -> Result<AgentBuilder, ConfigError> {
        Ok(with_settings(builder, &section(settings)?))
    }
}
