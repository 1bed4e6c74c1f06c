//! An agent's built-in, HTTP and client tools, and the folder that it works in.

use std::{path::Path, sync::Arc};

use serde_json::json;
use toml::Spanned;

use super::{
    Config, ConfigError,
    file::{Sharing, ToolSection},
    models::Choice,
    set,
};
use crate::{FunctionTool, HttpTool, Part, Tool, Workspace};

impl Config {
    /// What an agent's `tools` can list.
    pub(super) fn tool_names(&self) -> impl Iterator<Item = &str> {
        Workspace::TOOL_NAMES.iter().copied().chain(self.file.tools.keys().map(String::as_str))
    }

    pub(super) async fn tools_of(
        &self,
        agent: &str,
        model: &Choice,
        root: &Path,
    ) -> Result<Vec<Arc<dyn Tool>>, ConfigError> {
        let section = self.section(agent)?.get_ref();
        let mut workspace = self.workspace(agent, root).await?;
        set!(workspace {
            shell_background: section.shell.background.or(model.is_embedded().then_some(0))
        });
        let mut tools = Vec::new();
        for name in section.tools.iter().map(Spanned::get_ref) {
            tools.push(match self.file.tools.get(name) {
                Some(tool) => Arc::new(self.declared_tool(name, tool)?),
                None => workspace.tool(name).map_err(ConfigError::new)?,
            });
        }
        Ok(tools)
    }

    pub(super) fn declared_tool(
        &self,
        name: &str,
        section: &Spanned<ToolSection>,
    ) -> Result<FunctionTool, ConfigError> {
        let given = section.get_ref();
        let parameters = given.parameters.clone().map(Into::into);
        let parameters = parameters.unwrap_or_else(|| json!({"type": "object", "properties": {}}));
        let mut tool = match &given.url {
            None => FunctionTool::client(name, &given.description, parameters),
            Some(url) => {
                let mut tool = HttpTool::new(name, &given.description, parameters, url);
                set!(tool {
                    secret: given.secret_env.as_ref().map(|it| self.secret(it)).transpose()?
                });
                for (name, value) in self.headers(&given.headers, &given.headers_env)? {
                    tool = tool.header(name, value);
                }
                for (name, secret) in &given.headers_secret {
                    tool = tool.header_secret(name, &secret.0);
                }
                tool.build().map_err(|why| self.source.at(section.span(), why))?
            }
        };
        set!(tool { timeout: given.timeout.map(|time| time.0) });
        let tool = if given.needs_approval { tool.needs_approval() } else { tool };
        let tool = if given.read_only { tool.read_only() } else { tool };
        Ok(if given.retry_safe { tool.retry_safe() } else { tool })
    }

    pub(super) async fn workspace(
        &self,
        agent: &str,
        root: &Path,
    ) -> Result<Workspace, ConfigError> {
        let key = (agent.to_owned(), root.to_owned());
        let mut opened = self.started.workspaces.lock().await;
        if let Some(workspace) = opened.get(&key) {
            return Ok(workspace.clone());
        }
        let section = self.section(agent)?.get_ref();
        let mut workspace = Workspace::open(root).map_err(|why| match &section.root {
            Some(named) if self.source.resolve(named.get_ref()) == root => {
                self.source.at(named.span(), why)
            }
            _ => ConfigError::new(why),
        })?;
        let shell = &section.shell;
        set!(workspace {
            shell_timeout: shell.timeout.map(|time| time.0),
            shell_background_idle: shell.background_idle.map(|time| time.0),
            sandbox: shell.sandbox,
            network: shell.network,
            shell_memory: shell.memory.map(|size| size.0),
            shell_processes: shell.processes.map(u32::from),
        });
        // These two hold for the agents under it too.
        let lineage = self.lineage(agent)?;
        let sharing = lineage.iter().find_map(|(_, section)| section.workspace);
        workspace = workspace.shared(sharing == Some(Sharing::Shared));
        let secrets = lineage.iter().rev().flat_map(|(_, section)| &section.secret_files);
        workspace = workspace.secret_files(secrets.map(|it| &it.0)).map_err(ConfigError::new)?;
        let absolute = |path| {
            let path = self.source.resolve(path);
            std::path::absolute(&path).unwrap_or(path)
        };
        workspace = section.readable.iter().map(absolute).fold(workspace, Workspace::readable);
        workspace = shell.writable.iter().map(absolute).fold(workspace, Workspace::writable);
        workspace = shell.readable.iter().map(absolute).fold(workspace, Workspace::shell_readable);
        let own_file = self.path().and_then(|path| std::path::absolute(path).ok());
        let imported = self.file.mcp_files.iter().map(Spanned::get_ref).map(absolute);
        let settings: Vec<_> = own_file.into_iter().chain(imported).collect();
        workspace = settings.iter().fold(workspace, Workspace::runs_later);
        let instructions = self.file.agents.values().flat_map(|it| &it.get_ref().instructions_file);
        let instructions = instructions.map(Spanned::get_ref).map(absolute);
        workspace =
            settings.into_iter().chain(instructions).fold(workspace, Workspace::operator_only);
        let hidden = self.secret_variables().into_iter().chain(shell.hide_env.iter().cloned());
        workspace = hidden.fold(workspace, Workspace::hide_env);
        workspace = shell.pass_env.iter().fold(workspace, Workspace::pass_env);
        for (name, value) in &shell.env {
            workspace = workspace.env(name, value);
        }
        opened.insert(key, workspace.clone());
        Ok(workspace)
    }

    /// The agent's workspace, if it has `read_file` to open the rest of a long attachment with.
    pub(super) async fn reading_workspace(
        &self,
        agent: &str,
    ) -> Result<Option<Workspace>, ConfigError> {
        let tools = &self.section(agent)?.get_ref().tools;
        match tools.iter().any(|tool| tool.get_ref() == "read_file") {
            true => self.workspace(agent, &self.top_root(agent)?).await.map(Some),
            false => Ok(None),
        }
    }

    pub(super) async fn attach_file(&self, agent: &str, path: &Path) -> Result<Part, ConfigError> {
        /// Above every limit on attachments, so that each is refused by its own.
        const MOST_BYTES: u64 = 64 << 20;
        if let Some(workspace) = self.reading_workspace(agent).await? {
            return workspace.attach(path).map_err(ConfigError::new);
        }
        let (name, mut bytes) = (path.to_string_lossy(), Vec::new());
        std::fs::File::open(path)
            .and_then(|file| {
                std::io::Read::read_to_end(&mut std::io::Read::take(file, MOST_BYTES), &mut bytes)
            })
            .map_err(|why| ConfigError::new(format!("Cannot attach {name:?}: {why}.")))?;
        crate::inline_attachment(&name, &bytes).map_err(ConfigError::new)
    }
}
