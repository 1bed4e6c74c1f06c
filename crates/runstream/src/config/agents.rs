//! From an `[agents]` section to an agent and its sub-agents.

use std::path::PathBuf;

use super::{Config, ConfigError, agent_section::AgentSection, models::Choice, source::read_text};
use crate::{Agent, AgentBuilder, AgentSpec, BuildError, PathSegment, SettingPath};

/// What a sub-agent takes from its parent unless it names its own.
struct Inherited {
    model: Choice,
    root: PathBuf,
    /// The provider of the top agent's model.
    top_provider: String,
}

impl Config {
    pub(super) async fn top_builder(&self, name: &str) -> Result<AgentBuilder, ConfigError> {
        let mut spec = self.spec(name)?;
        for (setting, value) in &self.overrides.settings {
            let mut track = serde_path_to_error::Track::new();
            let set = spec.set(setting, serde_path_to_error::Deserializer::new(value, &mut track));
            let path = SettingPath::from(setting.as_str());
            set.map_err(|why| ConfigError::wrong_value(path, &track.path(), &why))?;
        }
        let mut builder = match self.outside_builder(name, self.overrides.model.as_ref())? {
            Some(_) if !self.overrides.skills.is_empty() => {
                let why = format!("Agent `{name}` runs elsewhere, so it takes no `skills`.");
                return Err(ConfigError::in_setting("skills".into(), why));
            }
            Some(builder) => builder.spec(spec),
            None => {
                let model = self.top_model(name)?;
                let top_provider = model.provider().to_owned();
                let own = Inherited { model, root: self.top_root(name)?, top_provider };
                let briefing =
                    self.brief(name, &own.model, &own.root, &self.overrides.skills).await?;
                briefing.apply(self.describe(name, &own).await?, spec)
            }
        };
        // To call a sub-agent directly is no way round what binds it under its parent.
        let mut guardrails: Vec<_> = self.section(name)?.get_ref().guardrails.iter().collect();
        for (parent, section) in self.lineage(name)?.into_iter().skip(1) {
            let root = self.top_root(parent)?;
            let denied = section.spec.deny.iter();
            builder = denied.fold(builder, |it, rule| it.inherit_deny(rule, &root));
            for guardrail in &section.guardrails {
                if !guardrails.contains(&guardrail) {
                    guardrails.push(guardrail);
                    builder = self
                        .guardrails(guardrail)?
                        .into_iter()
                        .fold(builder, AgentBuilder::guardrail);
                }
            }
        }
        Ok(builder)
    }

    /// An agent, the first that delegates to it, and so on up. A loaded file has no circles.
    pub(super) fn lineage<'a>(
        &'a self,
        agent: &'a str,
    ) -> Result<Vec<(&'a str, &'a AgentSection)>, ConfigError> {
        let parent = |&(child, _): &(&str, &AgentSection)| {
            let mut agents =
                self.file.agents.iter().map(|(name, it)| (name.as_str(), it.get_ref()));
            agents.find(|(_, it)| it.delegates.iter().any(|name| name.get_ref() == child))
        };
        Ok(std::iter::successors(Some((agent, self.section(agent)?.get_ref())), parent).collect())
    }

    pub(super) fn top_root(&self, agent: &str) -> Result<PathBuf, ConfigError> {
        let in_file = self.lineage(agent)?.into_iter().find_map(|(_, it)| it.root.as_ref());
        let in_file = in_file.map(|root| self.source.resolve(root.get_ref()));
        let root =
            self.overrides.root.clone().or(in_file).or_else(|| self.overrides.found_in.clone());
        Ok(root.unwrap_or_else(|| ".".into()))
    }

    /// Builds an agent, and refuses a rule of the file that names no tool: a misspelt deny rule
    /// would otherwise protect nothing, in silence.
    pub(super) fn finish(&self, name: &str, builder: AgentBuilder) -> Result<Agent, ConfigError> {
        let agent = builder.build().map_err(|why| self.locate(name, &why))?;
        let mut rules = self.section(name)?.get_ref().spec.rules();
        match rules.find(|(_, rule)| self.is_a_slip(rule, &agent)) {
            Some((path, rule)) => {
                let span = self.source.find(&section_path(name).join(&path));
                Err(self.source.at(span.unwrap_or_default(), no_such_tool(rule, &agent)))
            }
            None => Ok(agent),
        }
    }

    /// Refuses a rule that was given in code or on the command line, and names no tool.
    pub(super) fn check_given_rules(&self, agent: &Agent) -> Result<(), ConfigError> {
        match agent.spec().rules().find(|(_, rule)| self.is_a_slip(rule, agent)) {
            Some((path, rule)) => Err(ConfigError::in_setting(path, no_such_tool(rule, agent))),
            None => Ok(()),
        }
    }

    /// A mistake in an agent, with its place if the setting came from the file.
    pub(super) fn locate(&self, agent: &str, error: &BuildError) -> ConfigError {
        let path = error.path();
        let is_replaced = |setting: &str| {
            !matches!(setting, "allow" | "ask" | "deny")
                && self.overrides.settings.iter().any(|(name, _)| name == setting)
        };
        let span = match path.segments() {
            [PathSegment::Key(setting), ..] if is_replaced(setting) => None,
            // A tool has a section of its own.
            [PathSegment::Key(setting), PathSegment::Key(_), ..] if setting == "tools" => {
                self.source.find(path)
            }
            _ => self.source.find(&section_path(agent).join(path)),
        };
        match (span, &self.source.path) {
            (Some(span), _) => self.source.at(span, format!("Agent `{agent}`: {error}")),
            (None, Some(_)) => {
                ConfigError::in_setting(path.clone(), format!("Agent `{agent}`: {error}"))
            }
            (None, None) => ConfigError::in_setting(path.clone(), error),
        }
    }

    /// An agent's settings in the file, with the overrides that hold for every agent.
    fn spec(&self, name: &str) -> Result<AgentSpec, ConfigError> {
        let section = self.section(name)?.get_ref();
        let mut spec = section.spec.clone();
        spec.name = name.into();
        if !section.is_outside() {
            spec.allow.extend_from_slice(&self.overrides.allow);
        }
        if !section.is_outside() || section.outside.retry_safe {
            spec.max_retries = self.overrides.max_retries.or(spec.max_retries);
        }
        if let Some(path) = &section.instructions_file {
            let text = read_text(&self.source.resolve(path.get_ref()));
            let text = text.map_err(|why| self.source.at(path.span(), why))?;
            let both = format!("{}\n\n{}", spec.instructions.trim(), text.trim());
            spec.instructions = both.trim().into();
        }
        Ok(spec)
    }

    /// An agent's models, tools, sub-agents and guardrails.
    async fn describe(&self, name: &str, own: &Inherited) -> Result<AgentBuilder, ConfigError> {
        let section = self.section(name)?.get_ref();
        let tools = self.tools_of(name, &own.model, &own.root).await?;
        let open = async |choice: Choice| self.open_model(&choice, &own.top_provider).await;
        let mut builder = Agent::builder(open(own.model.clone()).await?).tools(tools);
        for server in &section.mcp {
            builder = builder.toolset(self.connection(server.get_ref()).await?);
        }
        builder = builder.rule_root(&own.root);
        for model in &section.models {
            builder = builder.models([open(model.into()).await?]);
        }
        for fallback in &section.fallbacks {
            builder = builder.fallback(open(fallback.into()).await?);
        }
        if let Some(model) = &section.compaction_model {
            builder = builder.compaction_model(open(model.into()).await?);
        }
        for delegate in &section.delegates {
            builder = builder.delegate(Box::pin(self.sub_agent(delegate.get_ref(), own)).await?);
        }
        for name in &section.guardrails {
            builder = self.guardrails(name)?.into_iter().fold(builder, AgentBuilder::guardrail);
        }
        Ok(builder)
    }

    async fn sub_agent(&self, name: &str, parent: &Inherited) -> Result<Agent, ConfigError> {
        let section = self.section(name)?.get_ref();
        if let Some(builder) = self.outside_builder(name, None)? {
            return self.finish(name, builder.spec(self.spec(name)?));
        }
        let root = section.root.as_ref().map(|root| self.source.resolve(root.get_ref()));
        let own = Inherited {
            model: section.model.as_ref().map_or_else(|| parent.model.clone(), Choice::from),
            root: root.unwrap_or_else(|| parent.root.clone()),
            top_provider: parent.top_provider.clone(),
        };
        let spec = self.spec(name)?;
        let briefing = self.brief(name, &own.model, &own.root, &[]).await?;
        self.finish(name, briefing.apply(self.describe(name, &own).await?, spec))
    }

    /// A rule may name a tool that exists but that this agent lacks, as a precaution.
    fn is_a_slip(&self, rule: &str, agent: &Agent) -> bool {
        let tool = tool_of(rule);
        let exists = self.tool_names().chain(self.agent_names()).any(|name| name == tool)
            || matches!(tool, "bash_job" | "skill");
        !exists && agent.unused_rules().iter().any(|unused| tool_of(unused) == tool)
    }
}

fn section_path(agent: &str) -> SettingPath {
    SettingPath::from("agents").key(agent)
}

fn tool_of(rule: &str) -> &str {
    rule.split(['(', '.']).next().unwrap_or_default().trim()
}

fn no_such_tool(rule: &str, agent: &Agent) -> String {
    let tools = agent.tools().iter().map(|tool| tool.name.as_str());
    let hint = super::suggest(tool_of(rule), tools);
    format!("The rule `{rule}` names no tool of agent `{}`. {hint}", agent.name())
}
