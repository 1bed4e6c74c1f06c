//! From an `[agents]` section to an agent and its sub-agents.

use std::{ops::Range, path::PathBuf};

use toml::Spanned;

use super::{Config, ConfigError, file::AgentSection, models::Choice, set, source::read_text};
use crate::{Agent, AgentBuilder, Budget, ToolChoice};

/// What a sub-agent takes from its parent unless it names its own.
struct Inherited {
    model: Choice,
    root: PathBuf,
    /// The provider of the top agent's model.
    top_provider: String,
}

impl Config {
    pub(super) async fn top_builder(&self, name: &str) -> Result<AgentBuilder, ConfigError> {
        let model = self.top_model(name)?;
        let top_provider = model.provider().to_owned();
        let own = Inherited { model, root: self.top_root(name)?, top_provider };
        let mut builder = self.describe(name, &own).await?;
        set!(builder { max_steps: self.overrides.max_steps });
        // To call a sub-agent directly is no way round what binds it under its parent.
        let mut guardrails: Vec<_> = self.section(name)?.get_ref().guardrails.iter().collect();
        for (parent, section) in self.lineage(name)?.into_iter().skip(1) {
            let root = self.top_root(parent)?;
            builder = section
                .deny
                .iter()
                .fold(builder, |it, rule| it.inherit_deny(rule.get_ref(), &root));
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
        Ok(self.overrides.root.clone().or(in_file).unwrap_or_else(|| ".".into()))
    }

    pub(super) fn finish(&self, name: &str, builder: AgentBuilder) -> Result<Agent, ConfigError> {
        let section = self.section(name)?;
        builder.build().map_err(|why| {
            let span = self.place_of(&why.to_string(), name, section.get_ref());
            self.source.at(span.unwrap_or(section.span()), format!("Agent `{name}`: {why}"))
        })
    }

    /// Where the rule or setting is that a builder's complaint names.
    fn place_of(
        &self,
        complaint: &str,
        agent: &str,
        section: &AgentSection,
    ) -> Option<Range<usize>> {
        let mut rules = section.allow.iter().chain(&section.ask).chain(&section.deny);
        let quoted = |rule: &&Spanned<String>| {
            complaint.starts_with(&format!("The rule `{}`", rule.get_ref().trim()))
        };
        rules.find(quoted).map(Spanned::span).or_else(|| match complaint {
            _ if complaint.contains("cost budget") => {
                self.source.find(&["agents", agent, "budget", "cost_usd"])
            }
            _ if complaint.contains("output schema") => {
                self.source.find(&["agents", agent, "output_schema"])
            }
            _ if complaint.starts_with("The parameters of tool") => {
                self.source.find(&["tools", complaint.split('`').nth(1)?, "parameters"])
            }
            _ => self.source.find(&["agents", agent, complaint.split(' ').next()?]),
        })
    }

    async fn describe(&self, name: &str, own: &Inherited) -> Result<AgentBuilder, ConfigError> {
        let section = self.section(name)?.get_ref();
        let tools = self.tools_of(name, &own.root).await?;
        let open = async |choice: Choice| self.open_model(&choice, &own.top_provider).await;
        let mut builder = Agent::builder(open(own.model.clone()).await?).name(name).tools(tools);
        builder = builder.rule_root(&own.root);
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
        let allowed = section.allow.iter().map(Spanned::get_ref).chain(&self.overrides.allow);
        builder = allowed.fold(builder, AgentBuilder::allow);
        builder = section.ask.iter().map(Spanned::get_ref).fold(builder, AgentBuilder::ask);
        builder = section.deny.iter().map(Spanned::get_ref).fold(builder, AgentBuilder::deny);
        set!(builder {
            instructions: self.instructions(section)?,
            max_retries: self.overrides.max_retries.or(section.max_retries),
        });
        Ok(with_settings(builder, section))
    }

    async fn sub_agent(&self, name: &str, parent: &Inherited) -> Result<Agent, ConfigError> {
        let section = self.section(name)?.get_ref();
        let root = section.root.as_ref().map(|root| self.source.resolve(root.get_ref()));
        let own = Inherited {
            model: section.model.as_ref().map_or_else(|| parent.model.clone(), Choice::from),
            root: root.unwrap_or_else(|| parent.root.clone()),
            top_provider: parent.top_provider.clone(),
        };
        let agent = self.finish(name, self.describe(name, &own).await?)?;
        self.check_file_rules_are_used(&agent)?;
        Ok(agent)
    }

    fn instructions(&self, section: &AgentSection) -> Result<Option<String>, ConfigError> {
        let Some(path) = &section.instructions_file else {
            return Ok(section.instructions.clone());
        };
        let text = read_text(&self.source.resolve(path.get_ref()));
        let text = text.map_err(|why| self.source.at(path.span(), why))?;
        let parts = section.instructions.iter().chain([&text]).map(|part| part.trim());
        Ok(Some(parts.collect::<Vec<_>>().join("\n\n")))
    }

    /// A misspelt deny rule would otherwise protect nothing, in silence.
    pub(super) fn check_file_rules_are_used(&self, agent: &Agent) -> Result<(), ConfigError> {
        self.check_section_rules(agent.name(), agent)
    }

    fn check_section_rules(&self, section: &str, agent: &Agent) -> Result<(), ConfigError> {
        let section = self.section(section)?.get_ref();
        let mut rules = section.allow.iter().chain(&section.ask).chain(&section.deny);
        match rules.find(|rule| self.is_a_slip(rule.get_ref(), agent)) {
            Some(rule) => Err(self.source.at(rule.span(), no_such_tool(rule.get_ref(), agent))),
            None => Ok(()),
        }
    }

    pub(super) fn check_rules_are_used(&self, agent: &Agent) -> Result<(), ConfigError> {
        self.check_rules(agent.name(), agent, &[])
    }

    /// Refuses a rule that names no tool of `agent`: one of its section, an override, or of `more`.
    #[doc(hidden)]
    pub fn check_rules(
        &self,
        section: &str,
        agent: &Agent,
        more: &[String],
    ) -> Result<(), ConfigError> {
        self.check_section_rules(section, agent)?;
        match self.overrides.allow.iter().chain(more).find(|rule| self.is_a_slip(rule, agent)) {
            Some(rule) => Err(ConfigError::new(no_such_tool(rule, agent))),
            None => Ok(()),
        }
    }

    /// A rule may name a tool that exists but that this agent lacks, as a precaution.
    fn is_a_slip(&self, rule: &str, agent: &Agent) -> bool {
        let tool = tool_of(rule);
        let exists = self.tool_names().chain(self.agent_names()).any(|name| name == tool);
        !exists && agent.unused_rules().iter().any(|unused| tool_of(unused) == tool)
    }
}

fn tool_of(rule: &str) -> &str {
    rule.split(['(', '.']).next().unwrap_or_default().trim()
}

fn no_such_tool(rule: &str, agent: &Agent) -> String {
    let tools = agent.tools().iter().map(|tool| tool.name.as_str());
    let hint = super::suggest(tool_of(rule), tools);
    format!("The rule `{rule}` names no tool of agent `{}`. {hint}", agent.name())
}

pub(super) fn with_settings(mut builder: AgentBuilder, section: &AgentSection) -> AgentBuilder {
    let mut budget = Budget::new();
    set!(budget {
        tokens: section.budget.tokens,
        cost_usd: section.budget.cost_usd,
        time: section.budget.time.map(|time| time.0),
    });
    let tool_choice = section.tool_choice.as_deref().map(|choice| match choice {
        "auto" => ToolChoice::Auto,
        "none" => ToolChoice::None,
        "required" => ToolChoice::Required,
        tool => ToolChoice::Tool(tool.into()),
    });
    set!(builder {
        description: &section.description,
        output_schema: section.output_schema.clone().map(Into::into),
        temperature: section.temperature,
        max_output_tokens: section.max_output_tokens,
        reasoning_effort: section.reasoning_effort,
        tool_choice: tool_choice,
        max_steps: section.max_steps,
        max_steps_message: &section.max_steps_message,
        retry_delay: section.retry_delay.map(|time| time.0),
        max_parallel_tools: section.max_parallel_tools,
        tool_timeout: section.tool_timeout.map(|time| time.0),
        max_tool_output: section.max_tool_output,
        context_window: section.context_window,
        compaction: section.compaction,
        budget: Some(budget).filter(|budget| *budget != Budget::new()),
    });
    for (field, value) in &section.extra_body {
        builder = builder.extra_body(field, value.clone());
    }
    for (name, value) in &section.extra_headers {
        builder = builder.extra_header(name, value);
    }
    builder
}
