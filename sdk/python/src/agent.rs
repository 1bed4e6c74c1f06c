//! From Python's description of an agent to the agent.

use std::{collections::BTreeMap, path::PathBuf, sync::Arc};

use pyo3::prelude::*;
use runstream::{
    AgentBuilder, Config, McpConnection, McpOAuth, McpServer, Model, Part, internal::Time,
};
use runstream_server::section::Section;
use serde::Deserialize;
use serde_json::{Map, Value, json};
use tokio::sync::OnceCell;

use crate::{
    callbacks::{self, GuardrailPlan, ToolPlan},
    hooks::HookPlan,
    job::{Channel, Job},
    models::ModelPlan,
    outcome::{Failure, Outcome, read},
    process::Owned,
    turn::{Attachment, Turn, forward_events},
};

/// The name under which a configuration is given a model that Python has made.
const SUPPLIED: &str = "python:model";

#[derive(Deserialize)]
struct Plan {
    source: Source,
    model: Option<ModelPlan>,
    models: Vec<ModelPlan>,
    fallbacks: Vec<ModelPlan>,
    compaction_model: Option<ModelPlan>,
    base_url: Option<String>,
    project_root: Option<PathBuf>,
    skills: Vec<PathBuf>,
    max_retries: Option<u32>,
    tools: Vec<ToolPlan>,
    mcp: Vec<McpPlan>,
    guardrails: Vec<GuardrailPlan>,
    allow: Vec<String>,
    hooks: HookPlan,
    on_input: Option<u64>,
    permission: Option<u64>,
    validate_output: Option<u64>,
    /// What fills its `AgentSpec`.
    settings: Map<String, Value>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Source {
    File { path: Option<PathBuf>, agent: Option<String> },
    Builtins { tools: Vec<String>, workspace: Value },
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum McpPlan {
    File(PathBuf),
    Server(Box<McpServerPlan>),
}

#[derive(Deserialize)]
struct McpServerPlan {
    name: String,
    command: Option<String>,
    args: Vec<String>,
    env: BTreeMap<String, String>,
    cwd: Option<PathBuf>,
    url: Option<String>,
    headers: BTreeMap<String, String>,
    #[serde(default)]
    headers_secret: BTreeMap<String, String>,
    timeout: Option<Time>,
    startup_timeout: Option<Time>,
    only_tools: Option<Vec<String>>,
    except_tools: Vec<String>,
    oauth: Option<OAuthPlan>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct OAuthPlan {
    client_id: Option<String>,
    client_secret: Option<String>,
    client_metadata_url: Option<String>,
    issuer: Option<String>,
    scopes: Vec<String>,
    callback_port: Option<u16>,
    redirect_url: Option<String>,
    shared: bool,
    private_network: bool,
}

impl OAuthPlan {
    fn settings(&self) -> McpOAuth {
        let mut oauth = McpOAuth::new().scopes(&self.scopes).shared(self.shared);
        oauth = self.client_id.iter().fold(oauth, McpOAuth::client_id);
        oauth = self.client_secret.iter().fold(oauth, McpOAuth::client_secret);
        oauth = self.client_metadata_url.iter().fold(oauth, McpOAuth::client_metadata_url);
        oauth = self.issuer.iter().fold(oauth, McpOAuth::issuer);
        oauth = self.callback_port.into_iter().fold(oauth, McpOAuth::callback_port);
        oauth = self.redirect_url.iter().fold(oauth, McpOAuth::redirect_url);
        oauth.private_network(self.private_network)
    }
}

impl McpServerPlan {
    fn server(&self) -> McpServer {
        let mut server = match &self.command {
            Some(command) => McpServer::stdio(&self.name, command).args(&self.args),
            None => McpServer::http(&self.name, self.url.clone().unwrap_or_default()),
        };
        server = self.env.iter().fold(server, |it, (name, value)| it.env(name, value));
        server = self.headers.iter().fold(server, |it, (name, value)| it.header(name, value));
        for (name, secret) in &self.headers_secret {
            server = server.header_secret(name, secret);
        }
        server = self.oauth.iter().map(OAuthPlan::settings).fold(server, McpServer::oauth);
        server = self.cwd.iter().fold(server, McpServer::cwd);
        server = self.timeout.iter().fold(server, |it, time| it.timeout(time.0));
        server = self.startup_timeout.iter().fold(server, |it, time| it.startup_timeout(time.0));
        self.only_tools.iter().fold(server, McpServer::only_tools).except_tools(&self.except_tools)
    }
}

/// All that an agent is made from, and the agent once it has been built.
pub(crate) struct LazyAgent {
    plan: Plan,
    pub(crate) config: Config,
    /// The agent's name in the configuration.
    section: String,
    delegates: Vec<Arc<LazyAgent>>,
    connections: OnceCell<Vec<McpConnection>>,
    built: OnceCell<runstream::Agent>,
}

impl LazyAgent {
    fn new(plan: Plan, delegates: Vec<Arc<Self>>) -> Outcome<Self> {
        let (mut config, section) = match &plan.source {
            Source::File { path: Some(path), agent } => (Config::load(path)?, agent.clone()),
            Source::File { path: None, agent } => {
                let found = Config::find()?.map_or_else(|| Config::load("runstream.toml"), Ok)?;
                (found.require_trust()?, agent.clone())
            }
            Source::Builtins { tools, workspace } => {
                (Config::with_builtins(tools.clone(), workspace.clone())?, None)
            }
        };
        let section = section.map_or_else(|| config.default_agent_name().map(String::from), Ok)?;
        let server: Section = config.server_section()?;
        config = server.key_variables().chain(["PGPASSWORD"]).fold(config, Config::hide_env);
        for server in &plan.mcp {
            if let McpPlan::File(path) = server {
                let (_, variables) = McpServer::with_secret_variables(path)?;
                config = variables.into_iter().fold(config, Config::hide_env);
            }
        }
        config = plan.allow.iter().fold(config, Config::allow);
        config = plan.settings.iter().fold(config, |it, (name, value)| it.set(name, value.clone()));
        config = plan.base_url.iter().fold(config, Config::base_url);
        config = plan.project_root.iter().fold(config, Config::root);
        config = plan.skills.iter().fold(config, Config::skills);
        config = plan.max_retries.into_iter().fold(config, Config::max_retries);
        config = match &plan.model {
            None => config,
            Some(ModelPlan::Named(name)) => config.model(name),
            Some(ModelPlan::Http(http)) => {
                config.supply_model(SUPPLIED, http.open()?).model(SUPPLIED)
            }
            Some(ModelPlan::Script(script)) => {
                config.supply_model(SUPPLIED, Arc::new(script.clone())).model(SUPPLIED)
            }
        };
        Ok(Self {
            plan,
            config,
            section,
            delegates,
            connections: OnceCell::new(),
            built: OnceCell::new(),
        })
    }

    pub(crate) async fn agent(&self) -> Outcome<runstream::Agent> {
        self.built.get_or_try_init(|| self.build()).await.cloned()
    }

    /// Python builds an agent as it makes it, so any that it can name has been built.
    pub(crate) fn built(&self) -> Outcome<runstream::Agent> {
        self.built.get().cloned().ok_or_else(|| Failure::config("The agent has not been built."))
    }

    async fn build(&self) -> Outcome<runstream::Agent> {
        let config = &self.config;
        let mut builder = self.equip(config.builder(&self.section).await?).await?;
        for delegate in &self.delegates {
            builder = builder.delegate(Box::pin(delegate.agent()).await?);
        }
        if let Some(target) = self.plan.validate_output {
            builder =
                builder.validate_output(move |answer| callbacks::validate_output(target, answer));
        }
        Ok(config.build(&self.section, builder)?)
    }

    async fn equip(&self, mut builder: AgentBuilder) -> Outcome<AgentBuilder> {
        let plan = &self.plan;
        builder = plan.hooks.add_to(builder).tools(plan.tools.iter().map(ToolPlan::build));
        for guardrail in &plan.guardrails {
            builder = builder.guardrail(guardrail.build()?);
        }
        for model in &plan.models {
            builder = builder.models([self.open(model).await?]);
        }
        for model in &plan.fallbacks {
            builder = builder.fallback(self.open(model).await?);
        }
        if let Some(model) = &plan.compaction_model {
            builder = builder.compaction_model(self.open(model).await?);
        }
        if let Some(target) = plan.on_input {
            builder = builder.on_input(move |request| callbacks::decision(target, request));
        }
        if let Some(target) = plan.permission {
            builder = builder.permission(move |request| callbacks::permission(target, request));
        }
        let connections = self.connections.get_or_try_init(|| self.connect()).await?;
        Ok(connections.iter().cloned().fold(builder, AgentBuilder::toolset))
    }

    async fn open(&self, model: &ModelPlan) -> Outcome<Arc<dyn Model>> {
        match model {
            ModelPlan::Named(name) => Ok(self.config.other_model(&self.section, name).await?),
            ModelPlan::Http(http) => http.open(),
            ModelPlan::Script(script) => Ok(Arc::new(script.clone())),
        }
    }

    async fn connect(&self) -> Outcome<Vec<McpConnection>> {
        let mut servers = Vec::new();
        for plan in &self.plan.mcp {
            match plan {
                McpPlan::File(path) => servers.extend(McpServer::from_file(path)?),
                McpPlan::Server(plan) => servers.push(plan.server()),
            }
        }
        let hide =
            |server| self.config.secret_variables().into_iter().fold(server, McpServer::hide_env);
        let servers: Vec<_> = servers.into_iter().map(hide).collect();
        Ok(futures_util::future::try_join_all(servers.iter().map(McpServer::connect)).await?)
    }

    pub(crate) async fn attach(&self, (name, bytes): &Attachment) -> Outcome<Part> {
        let part = match bytes {
            Some(bytes) => {
                self.config.attach_bytes(&self.section, &name.to_string_lossy(), bytes).await
            }
            None => self.config.attach(&self.section, name).await,
        };
        part.map_err(|why| Failure::request("invalid_attachment", why))
    }
}

#[pyclass(frozen, module = "runstream._native")]
pub(crate) struct Agent(pub(crate) Owned<Arc<LazyAgent>>);

#[pymethods]
impl Agent {
    #[new]
    fn new(plan: &str, delegates: Vec<PyRef<'_, Self>>) -> PyResult<Self> {
        let delegates = delegates.iter().map(|agent| agent.0.clone()).collect();
        Ok(Self(Owned::new(Arc::new(LazyAgent::new(read(plan)?, delegates)?))))
    }

    /// Starts its MCP servers, checks the description, and says what came of it.
    fn build(&self) -> Job {
        let lazy = self.0.clone();
        Job::once(async move {
            let agent = lazy.agent().await?;
            let mut guarded = lazy.plan.guardrails.iter().flat_map(|plan| &plan.tools);
            if let Some(tool) = guarded
                .find(|name| !agent.has_tool(&|tool| tool == *name) && !agent.may_gain_tool(name))
            {
                let why = format!("A guardrail names `{tool}`, and the agent has no such tool.");
                return Err(Failure::config(why));
            }
            Ok(json!({"name": agent.name(), "model": agent.model_name(), "tools": agent.tools()}))
        })
    }

    fn start(&self, caller: u64, turn: &str, files: Vec<Attachment>) -> PyResult<Job> {
        let (lazy, mut turn) = (self.0.clone(), read::<Turn>(turn)?);
        Ok(Job::new(caller, async move |channel: Arc<Channel>| {
            turn.attach(&lazy, &files).await?;
            forward_events(lazy.built()?.start(turn.into_direct(&channel)), &channel).await
        }))
    }

    /// Stops its MCP servers.
    fn close(&self) -> Job {
        let lazy = self.0.clone();
        Job::once(async move {
            let connections = lazy.connections.get().into_iter().flatten();
            futures_util::future::join_all(connections.map(McpConnection::shutdown)).await;
            lazy.config.shutdown().await;
            Ok(Value::Null)
        })
    }
}
