//! Mistakes in a file that show without reading a secret or starting anything.

use toml::Spanned;

use super::{Config, ConfigError, agent_section::AgentSection, file::Name, suggest};
use crate::{AgentBuilder, Workspace};

const MAX_DEPTH: usize = AgentBuilder::MAX_DEPTH;

impl Config {
    pub(super) fn validate(&self) -> Result<(), ConfigError> {
        for (name, section) in &self.file.providers {
            self.bare_provider(name, section)?;
        }
        self.validate_models()?;
        self.validate_tools()?;
        self.validate_servers()?;
        for (name, section) in &self.file.guardrails {
            self.declared_guardrails(name, section)?;
            let is_mcp = |tool: &&Name| {
                self.server_names().any(|server| tool.get_ref().starts_with(&format!("{server}__")))
            };
            let tools = section.get_ref().tools.iter().filter(|tool| !is_mcp(tool));
            self.require("tool", tools, self.tool_names().chain(self.agent_names()))?;
        }
        for (name, agent) in &self.file.agents {
            self.validate_kind(name, agent.get_ref())?;
            self.validate_agent(agent.get_ref())?;
            agent.get_ref().spec.validate().map_err(|why| self.locate(name, &why))?;
        }
        self.agent_names().try_for_each(|name| self.validate_team(&mut vec![name]))
    }

    fn validate_models(&self) -> Result<(), ConfigError> {
        for (name, section) in &self.file.models {
            self.split_model_name(&(&Spanned::new(section.span(), name.clone())).into())?;
            let Some(price) = &section.get_ref().price else { continue };
            let given = price.get_ref();
            let figures =
                [Some(given.input), Some(given.output), given.cache_read, given.cache_write];
            let fees = [given.web_search, given.code_execution, given.image];
            if figures
                .iter()
                .chain(&fees)
                .flatten()
                .any(|figure| !(0.0..f64::INFINITY).contains(figure))
            {
                return Err(self.source.at(price.span(), "A price must be 0 or more."));
            }
        }
        Ok(())
    }

    fn validate_tools(&self) -> Result<(), ConfigError> {
        for (name, section) in &self.file.tools {
            let fault = match (&section.get_ref().url, section.get_ref().client) {
                _ if Workspace::TOOL_NAMES.contains(&name.as_str()) => {
                    "is built in. Choose another name"
                }
                (None, false) | (Some(_), true) => "needs either a `url` or `client = true`",
                (None, true) if !section.get_ref().headers_secret.is_empty() => {
                    "is run by the client, so it takes no `headers_secret`"
                }
                _ => continue,
            };
            return Err(self.source.at(section.span(), format!("Tool `{name}` {fault}.")));
        }
        Ok(())
    }

    fn validate_servers(&self) -> Result<(), ConfigError> {
        for (name, section) in &self.file.mcp {
            let given = section.get_ref();
            let for_a_process = !given.args.is_empty()
                || !given.env.is_empty()
                || !given.pass_env.is_empty()
                || given.cwd.is_some();
            let for_http = !(given.headers.is_empty()
                && given.headers_env.is_empty()
                && given.headers_secret.is_empty());
            let fault = match (&given.command, &given.url) {
                (None, None) | (Some(_), Some(_)) => "needs either a `command` or a `url`",
                (Some(_), None) if for_http => "has a `command`, so it takes no headers",
                _ if given
                    .oauth
                    .as_ref()
                    .is_some_and(|it| it.client_secret_env.is_some() && it.client_id.is_none()) =>
                {
                    "has an `oauth.client_secret_env`, so it needs an `oauth.client_id`"
                }
                (None, Some(_)) if for_a_process => {
                    "has a `url`, so it takes no `args`, `env` or `cwd`"
                }
                _ => continue,
            };
            return Err(self.source.at(section.span(), format!("MCP server `{name}` {fault}.")));
        }
        Ok(())
    }

    fn validate_agent(&self, agent: &AgentSection) -> Result<(), ConfigError> {
        for model in agent.model.iter().filter(|_| !agent.is_outside()).chain(agent.other_models())
        {
            self.split_model_name(&model.into())?;
        }
        for tool in &agent.tools {
            let name = tool.get_ref().as_str();
            let list = match self.tool_names().any(|known| known == name) {
                false if self.server_names().any(|server| server == name) => "mcp",
                false if self.file.agents.contains_key(name) => "delegates",
                _ => continue,
            };
            return Err(self
                .source
                .at(tool.span(), format!("List `{name}` in `{list}`, not in `tools`.")));
        }
        self.require("tool", &agent.tools, self.tool_names())?;
        self.require("MCP server", &agent.mcp, self.server_names())?;
        self.require("agent", &agent.delegates, self.agent_names())?;
        for name in
            agent.guardrails.iter().filter(|it| !self.file.guardrails.contains_key(it.get_ref()))
        {
            self.guardrails(name)?;
        }
        Ok(())
    }

    /// `chain` runs from a top agent down to the one whose sub-agents are checked.
    fn validate_team<'a>(&'a self, chain: &mut Vec<&'a str>) -> Result<(), ConfigError> {
        let parent = chain.last().copied().unwrap_or_default();
        for delegate in &self.section(parent)?.get_ref().delegates {
            let is_circle = chain.contains(&delegate.get_ref().as_str());
            chain.push(delegate.get_ref());
            if is_circle || chain.len() > MAX_DEPTH + 1 {
                let fault = match is_circle {
                    true => "An agent cannot delegate to itself".into(),
                    false => format!("Sub-agents nest at most {MAX_DEPTH} deep"),
                };
                return Err(self
                    .source
                    .at(delegate.span(), format!("{fault}: {}.", chain.join(" → "))));
            }
            self.validate_team(chain)?;
            chain.pop();
        }
        Ok(())
    }

    fn require<'a>(
        &self,
        kind: &str,
        names: impl IntoIterator<Item = &'a Name>,
        known: impl Iterator<Item = &'a str>,
    ) -> Result<(), ConfigError> {
        let known: Vec<_> = known.collect();
        match names.into_iter().find(|name| !known.contains(&name.get_ref().as_str())) {
            Some(name) => {
                let hint = suggest(name.get_ref(), known);
                let why = format!("There is no {kind} named `{}`. {hint}", name.get_ref());
                Err(self.source.at(name.span(), why))
            }
            None => Ok(()),
        }
    }
}
