//! Lets a language binding describe an agent in code, with the settings that a file has.

use std::sync::Arc;

use serde_json::Value;
use toml::Spanned;

use super::{
    Config, ConfigError, DEFAULT_AGENT, agent_section::AgentSection, file::File, source::Source,
};
use crate::{Model, SettingPath};

#[doc(hidden)]
impl Config {
    /// No file, and an agent with just these built-in tools. `workspace` has their settings.
    pub fn with_builtins(tools: Vec<String>, workspace: Value) -> Result<Self, ConfigError> {
        let tools = tools.into_iter().map(|name| Spanned::new(0..0, name)).collect();
        let section = serde_path_to_error::deserialize(workspace).map_err(|error| {
            ConfigError::wrong_value(SettingPath::default(), error.path(), error.inner())
        })?;
        let agent = Spanned::new(0..0, AgentSection { tools, ..section });
        let file = File { agents: [(DEFAULT_AGENT.into(), agent)].into(), ..File::default() };
        let mut config = Self::assemble(Source::default(), file, Default::default());
        config.overrides.is_bare = true;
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
}
