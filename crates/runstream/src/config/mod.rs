//! Agents assembled from `runstream.toml` and the environment.

mod agent_section;
mod agents;
mod binding;
mod briefing;
mod check;
mod file;
mod guardrails;
mod mcp;
mod model_sections;
mod models;
mod outside;
mod source;
mod tools;
mod trust;
mod validate;

use std::{
    collections::HashMap,
    fmt,
    path::{Path, PathBuf},
    sync::Arc,
};

use indexmap::IndexMap;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::Mutex;
use toml::Spanned;

use self::{
    agent_section::AgentSection,
    file::File,
    source::{Source, suggest},
};
pub use self::{
    briefing::Briefing,
    check::Finding,
    file::{Sharing, Variable},
    source::ConfigError,
};
use crate::{Agent, AgentBuilder, McpConnection, Part, Workspace};

const FILE_NAME: &str = "runstream.toml";
const DEFAULT_AGENT: &str = "default";

type Environment = Arc<dyn Fn(&str) -> Option<String> + Send + Sync>;

/// Describes agents: a `runstream.toml` or none, the environment, and overrides of both.
///
/// A file that defines no agent, like no file, gives one named `default` with the built-in tools.
/// Agents made from one `Config` or its clones share their MCP servers and embedded models.
#[derive(Clone)]
pub struct Config {
    source: Arc<Source>,
    file: Arc<File>,
    imported: Arc<mcp::Imported>,
    overrides: Overrides,
    environment: Environment,
    started: Arc<Started>,
}

#[derive(Clone, Default)]
struct Overrides {
    model: Option<String>,
    last_resort_model: Option<String>,
    supplied_models: HashMap<String, Arc<dyn crate::Model>>,
    base_url: Option<String>,
    root: Option<PathBuf>,
    allow: Vec<String>,
    /// For the spec of the agent that is asked for, in order.
    settings: Vec<(String, Value)>,
    max_retries: Option<u32>,
    download_progress: bool,
    /// Leaves an embedded model to load on its first use.
    loads_lazily: bool,
    hidden_variables: Vec<String>,
    /// Folders of skills for the agent that is asked for.
    skills: Vec<PathBuf>,
    is_at_terminal: bool,
    /// The agent is described in code, and gets nothing that the code has not asked for.
    is_bare: bool,
    /// The folder of a file that was found above the current one. It stands in for that.
    found_in: Option<PathBuf>,
}

/// What is made once and then shared.
#[derive(Default)]
struct Started {
    #[cfg(feature = "local")]
    embedded_models: Mutex<HashMap<String, crate::LocalModel>>,
    connections: Mutex<IndexMap<String, McpConnection>>,
    /// By agent and root.
    workspaces: Mutex<HashMap<(String, PathBuf), Workspace>>,
}

impl Config {
    /// The environment alone, with no file.
    pub fn from_env() -> Self {
        Self::assemble(Source::default(), File::default(), mcp::Imported::default())
    }

    /// Reads a file and checks what can be checked without starting anything. To name a file is to
    /// trust it: it can start programs and choose where keys are sent.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, ConfigError> {
        let source = Source::read(path.as_ref())?;
        let file = source.parse()?;
        let imported = mcp::import(&source, &file)?;
        let config = Self::assemble(source, file, imported);
        config.validate()?;
        Ok(config)
    }

    /// The nearest `runstream.toml`, or if there is none, the environment alone. It is sought in the
    /// current folder, and then above it, as far as the repository's top. Agents with no `root` work
    /// in its folder.
    ///
    /// A file that would start a program, choose an address or widen a permission is refused until
    /// `runstream trust` has been run in its folder.
    pub fn discover() -> Result<Self, ConfigError> {
        Self::find()?.map_or_else(|| Ok(Self::from_env()), Self::require_trust)
    }

    fn assemble(source: Source, mut file: File, imported: mcp::Imported) -> Self {
        if file.agents.is_empty() {
            let builtin = Workspace::TOOL_NAMES.iter().copied();
            let names = builtin.chain(file.tools.keys().map(String::as_str));
            let servers = file.mcp.keys().map(String::as_str);
            let servers = servers.chain(imported.servers.iter().map(crate::McpServer::name));
            let unplaced = |name: &str| Spanned::new(0..0, name.to_owned());
            let (tools, mcp) = (names.map(unplaced).collect(), servers.map(unplaced).collect());
            let guardrails = file.guardrails.keys().map(|name| unplaced(name)).collect();
            let agent = AgentSection { tools, mcp, guardrails, ..AgentSection::default() };
            file.agents.insert(DEFAULT_AGENT.into(), Spanned::new(0..0, agent));
        }
        Self {
            source: Arc::new(source),
            file: Arc::new(file),
            imported: Arc::new(imported),
            overrides: Overrides::default(),
            environment: Arc::new(|name| std::env::var(name).ok()),
            started: Arc::default(),
        }
    }

    /// Runs the agent that is asked for on this model, written `PROVIDER:NAME`. Sub-agents that
    /// name their own model keep it.
    #[must_use]
    pub fn model(mut self, model: impl Into<String>) -> Self {
        self.overrides.model = Some(model.into());
        self
    }

    /// Uses this model if nothing names one and no vendor's key is set.
    #[doc(hidden)]
    #[must_use]
    pub fn last_resort_model(mut self, model: impl Into<String>) -> Self {
        self.overrides.last_resort_model = Some(model.into());
        self
    }

    /// Reaches the provider of the agent that is asked for at this address.
    #[must_use]
    pub fn base_url(mut self, url: impl Into<String>) -> Self {
        self.overrides.base_url = Some(url.into());
        self
    }

    /// Has the agent that is asked for work in this folder. Sub-agents that name their own keep it.
    #[must_use]
    pub fn root(mut self, folder: impl Into<PathBuf>) -> Self {
        self.overrides.root = Some(folder.into());
        self
    }

    /// Adds an allow rule to the agent that is asked for and to its sub-agents.
    #[must_use]
    pub fn allow(mut self, rule: impl Into<String>) -> Self {
        self.overrides.allow.push(rule.into());
        self
    }

    /// Gives the agent that is asked for the [skills](crate::Skills) in one more folder.
    #[must_use]
    pub fn skills(mut self, folder: impl Into<PathBuf>) -> Self {
        self.overrides.skills.push(folder.into());
        self
    }

    /// For a person at their own terminal: the coding agent gets the skills in their home folder, and
    /// is told which folder they are in.
    #[doc(hidden)]
    #[must_use]
    pub fn at_terminal(mut self) -> Self {
        self.overrides.is_at_terminal = true;
        self
    }

    /// Sets the step limit of the agent that is asked for.
    #[must_use]
    pub fn max_steps(self, steps: u32) -> Self {
        self.set("max_steps", steps)
    }

    /// Gives the agent that is asked for a setting, as [`AgentSpec::set`](crate::AgentSpec::set)
    /// does, after those of the file. A mistake is reported when the agent is made.
    #[must_use]
    pub fn set(mut self, setting: impl Into<String>, value: impl Into<Value>) -> Self {
        self.overrides.settings.push((setting.into(), value.into()));
        self
    }

    /// Sets every agent's retries.
    #[must_use]
    pub fn max_retries(mut self, retries: u32) -> Self {
        self.overrides.max_retries = Some(retries);
        self
    }

    /// Shows the download of an embedded model on standard error.
    #[must_use]
    pub fn download_progress(mut self, show: bool) -> Self {
        self.overrides.download_progress = show;
        self
    }

    /// Keeps one more variable from shell commands and MCP servers. Those that the file names as
    /// holding a secret are kept from them already.
    #[must_use]
    pub fn hide_env(mut self, variable: impl Into<String>) -> Self {
        self.overrides.hidden_variables.push(variable.into());
        self
    }

    /// Looks up keys and `RUNSTREAM_MODEL` with this function, not in the process's environment.
    #[must_use]
    pub fn environment(
        mut self,
        lookup: impl Fn(&str) -> Option<String> + Send + Sync + 'static,
    ) -> Self {
        self.environment = Arc::new(lookup);
        self
    }

    /// The file, if there is one.
    pub fn path(&self) -> Option<&Path> {
        self.source.path.as_deref()
    }

    /// The agents' names, in the file's order.
    pub fn agent_names(&self) -> impl Iterator<Item = &str> {
        self.file.agents.keys().map(String::as_str)
    }

    /// The agent to use when none is named: `default`, or else the only one that is nobody's
    /// sub-agent.
    pub fn default_agent_name(&self) -> Result<&str, ConfigError> {
        if self.file.agents.contains_key(DEFAULT_AGENT) {
            return Ok(DEFAULT_AGENT);
        }
        let delegates = || self.file.agents.values().flat_map(|agent| &agent.get_ref().delegates);
        let mut tops = self.agent_names().filter(|name| delegates().all(|it| it.get_ref() != name));
        match (tops.next(), tops.next()) {
            (Some(only), None) => Ok(only),
            _ => Err(ConfigError::new(format!(
                "No agent is named `default`, so say which to use: {}.",
                self.agent_names().collect::<Vec<_>>().join(", ")
            ))),
        }
    }

    /// Makes an agent with its sub-agents. Their MCP servers are started and embedded models loaded.
    pub async fn agent(&self, name: &str) -> Result<Agent, ConfigError> {
        self.build(name, self.builder(name).await?)
    }

    /// Every agent, in the file's order.
    pub async fn agents(&self) -> Result<Vec<Agent>, ConfigError> {
        let mut agents = Vec::new();
        for name in self.agent_names() {
            agents.push(self.finish(name, self.builder(name).await?)?);
        }
        Ok(agents)
    }

    /// An agent as the file describes it, to which Rust tools, callbacks and the like can be added.
    pub async fn builder(&self, name: &str) -> Result<AgentBuilder, ConfigError> {
        self.top_builder(name).await
    }

    /// Builds what [`Config::builder`] gave. Unlike [`AgentBuilder::build`], it gives a mistake's
    /// place in the file, and refuses a rule that names no tool.
    pub fn build(&self, name: &str, builder: AgentBuilder) -> Result<Agent, ConfigError> {
        let agent = self.finish(name, builder)?;
        self.check_given_rules(&agent)?;
        Ok(agent)
    }

    /// A file as a part of a message for this agent. See [`Workspace::attach`].
    pub async fn attach(&self, agent: &str, path: impl AsRef<Path>) -> Result<Part, ConfigError> {
        self.attach_file(agent, path.as_ref()).await
    }

    /// As [`attach`](Self::attach), for bytes that are in no file. `name` is only a label.
    pub async fn attach_bytes(
        &self,
        agent: &str,
        name: &str,
        bytes: &[u8],
    ) -> Result<Part, ConfigError> {
        match self.reading_workspace(agent).await? {
            Some(workspace) => workspace.attach_bytes(name, bytes),
            None => crate::inline_attachment(name, bytes),
        }
        .map_err(ConfigError::new)
    }

    /// Stops the MCP servers that were started, and returns when their processes are gone.
    pub async fn shutdown(&self) {
        let connections = std::mem::take(&mut *self.started.connections.lock().await);
        futures_util::future::join_all(connections.values().map(McpConnection::shutdown)).await;
    }

    /// Reads the `[server]` section, with errors that point into the file.
    #[doc(hidden)]
    pub fn server_section<T: DeserializeOwned + Default>(&self) -> Result<T, ConfigError> {
        #[derive(serde::Deserialize)]
        struct Only<T> {
            server: Option<T>,
        }
        Ok(self.source.parse::<Only<T>>()?.server.unwrap_or_default())
    }

    /// A path written in the file, as a path from the current folder.
    #[doc(hidden)]
    pub fn resolve_path(&self, path: impl AsRef<Path>) -> PathBuf {
        self.source.resolve(path)
    }

    fn section(&self, agent: &str) -> Result<&Spanned<AgentSection>, ConfigError> {
        self.file.agents.get(agent).ok_or_else(|| {
            let hint = suggest(agent, self.agent_names());
            ConfigError::new(format!("There is no agent named `{agent}`. {hint}"))
        })
    }

    fn secret(&self, variable: &Spanned<Variable>) -> Result<String, ConfigError> {
        let name = &variable.get_ref().0;
        let value = (self.environment)(name).map(|value| value.trim().to_owned());
        value.filter(|value| !value.is_empty()).ok_or_else(|| {
            self.source.at(variable.span(), format!("Set the environment variable {name}."))
        })
    }

    /// The fixed headers, and then those whose values are in the environment.
    fn headers(
        &self,
        fixed: &IndexMap<String, String>,
        from_env: &IndexMap<String, Spanned<Variable>>,
    ) -> Result<Vec<(String, String)>, ConfigError> {
        let fixed = fixed.iter().map(|(name, value)| Ok((name.clone(), value.clone())));
        let read =
            from_env.iter().map(|(name, variable)| Ok((name.clone(), self.secret(variable)?)));
        fixed.chain(read).collect()
    }

    /// The variables that no child process inherits.
    #[doc(hidden)]
    pub fn secret_variables(&self) -> Vec<String> {
        let providers = self.file.providers.values().map(Spanned::get_ref);
        let providers =
            providers.flat_map(|it| it.api_key_env.iter().chain(it.headers_env.values()));
        let tools = self.file.tools.values().map(Spanned::get_ref);
        let tools = tools.flat_map(|it| it.secret_env.iter().chain(it.headers_env.values()));
        let servers = self.file.mcp.values().map(Spanned::get_ref).flat_map(|it| {
            it.headers_env.values().chain(it.oauth.iter().flat_map(|it| &it.client_secret_env))
        });
        let agents = self.file.agents.values().map(|it| &it.get_ref().outside);
        let agents = agents.flat_map(|it| it.secret_env.iter().chain(it.headers_env.values()));
        let named =
            providers.chain(tools).chain(servers).chain(agents).map(|it| it.get_ref().0.clone());
        let usual = crate::Provider::preset_key_variables().map(String::from);
        let named = named.chain(self.servers_secret_variables());
        named.chain(usual).chain(self.overrides.hidden_variables.iter().cloned()).collect()
    }
}

impl fmt::Debug for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Config").field("path", &self.path()).finish_non_exhaustive()
    }
}

/// Applies each setting that is present.
macro_rules! set {
    ($target:ident { $($method:ident: $value:expr),* $(,)? }) => {
        $(if let Some(value) = $value { $target = $target.$method(value); })*
    };
}
use set;
