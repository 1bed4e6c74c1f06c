//! An agent's settings as plain data, with their defaults and their checks.

mod error;
mod time;

use std::{collections::BTreeMap, time::Duration};

use runstream_protocol::Budget;
use serde::{Deserialize, Deserializer, de};
use serde_json::{Map, Value};

pub use self::{
    error::{BuildError, PathSegment, SettingPath},
    time::Time,
};
use crate::{ModelSettings, ToolChoice, permission::Rule, template::Template};

pub(crate) const MIN_TOOL_OUTPUT: usize = 512;

/// An agent's settings: all of it that is not a model, a tool or a function.
///
/// [`AgentBuilder`](crate::AgentBuilder), `runstream.toml` and Python all fill one of these. Each
/// field is described at the builder's method of the same name.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct AgentSpec {
    /// The name that events and parent agents know it by.
    pub name: String,
    /// What it is for.
    pub description: String,
    /// The system prompt.
    pub instructions: String,
    /// Text that follows it, with places for each run's values.
    pub instructions_template: String,
    /// Rules for calls that run without approval.
    pub allow: Vec<String>,
    /// Rules for calls that need approval.
    pub ask: Vec<String>,
    /// Rules for calls that are refused.
    pub deny: Vec<String>,
    /// The limits on each run's tokens, cost and time.
    pub budget: Budget,
    /// The JSON Schema that the answer must fit.
    pub output_schema: Option<Value>,
    /// What is sent with each request, such as `temperature`.
    pub model_settings: ModelSettings,
    /// The most responses of the model in one run.
    pub max_steps: u32,
    /// The output of a run that reaches the step limit.
    pub max_steps_message: String,
    /// How often a step is tried again on one model. With `None`, the kind of failure decides.
    pub max_retries: Option<u32>,
    /// The wait before the first retry.
    pub retry_delay: Duration,
    /// How many of a step's reads and sub-agents run at once.
    pub max_parallel_tools: usize,
    /// The time-out of tools that have none of their own.
    pub tool_timeout: Duration,
    /// With more MCP tools than this, the model finds them by search.
    pub tool_search_threshold: usize,
    /// The most bytes of one call's result.
    pub max_tool_output: usize,
    /// The tokens that compaction keeps a run within. With `None`, the model's own window.
    pub context_window: Option<u64>,
    /// Whether older steps are summarised.
    pub compaction: bool,
}

impl Default for AgentSpec {
    fn default() -> Self {
        Self {
            name: "default".into(),
            description: String::new(),
            instructions: String::new(),
            instructions_template: String::new(),
            allow: Vec::new(),
            ask: Vec::new(),
            deny: Vec::new(),
            budget: Budget::default(),
            output_schema: None,
            model_settings: ModelSettings::default(),
            max_steps: 50,
            max_steps_message: "I reached the step limit before I could finish.".into(),
            max_retries: None,
            retry_delay: Duration::from_millis(500),
            max_parallel_tools: 8,
            tool_timeout: Duration::from_secs(600),
            tool_search_threshold: 50,
            max_tool_output: 64 * 1024,
            context_window: None,
            compaction: true,
        }
    }
}

impl AgentSpec {
    /// The names that [`AgentSpec::set`] takes.
    pub const SETTINGS: &[&str] = &[
        "name",
        "description",
        "instructions",
        "instructions_template",
        "allow",
        "ask",
        "deny",
        "budget",
        "output_schema",
        "temperature",
        "max_output_tokens",
        "reasoning_effort",
        "tool_choice",
        "provider_tools",
        "extra_body",
        "extra_headers",
        "max_steps",
        "max_steps_message",
        "max_retries",
        "retry_delay",
        "max_parallel_tools",
        "tool_timeout",
        "tool_search_threshold",
        "max_tool_output",
        "context_window",
        "compaction",
    ];

    /// Sets one setting from a value in any format, such as a `serde_json::Value`, written as in
    /// `runstream.toml`. Rules, `provider_tools`, `extra_body` and `extra_headers` are added to; the
    /// rest is replaced.
    pub fn set<'de, D: Deserializer<'de>>(&mut self, name: &str, value: D) -> Result<(), D::Error> {
        fn read<'de, T: Deserialize<'de>, D: Deserializer<'de>>(value: D) -> Result<T, D::Error> {
            T::deserialize(value)
        }
        let model = &mut self.model_settings;
        match name {
            "name" => self.name = read(value)?,
            "description" => self.description = read(value)?,
            "instructions" => self.instructions = read(value)?,
            "instructions_template" => self.instructions_template = read(value)?,
            "allow" => self.allow.append(&mut read(value)?),
            "ask" => self.ask.append(&mut read(value)?),
            "deny" => self.deny.append(&mut read(value)?),
            "budget" => self.budget = BudgetSetting::deserialize(value)?.into(),
            "output_schema" => self.output_schema = Some(Value::Object(read(value)?)),
            "temperature" => model.temperature = read(value)?,
            "max_output_tokens" => model.max_output_tokens = read(value)?,
            "reasoning_effort" => model.reasoning_effort = read(value)?,
            "tool_choice" => model.tool_choice = tool_choice(read(value)?),
            "provider_tools" => {
                Vec::deserialize(value)?.into_iter().for_each(|tool| model.add_provider_tool(tool));
            }
            "extra_body" => model.extra_body.extend(Map::deserialize(value)?),
            "extra_headers" => model.extra_headers.extend(BTreeMap::deserialize(value)?),
            "max_steps" => self.max_steps = read(value)?,
            "max_steps_message" => self.max_steps_message = read(value)?,
            "max_retries" => self.max_retries = read(value)?,
            "retry_delay" => self.retry_delay = Time::deserialize(value)?.0,
            "tool_search_threshold" => self.tool_search_threshold = read(value)?,
            "max_parallel_tools" => self.max_parallel_tools = read(value)?,
            "tool_timeout" => self.tool_timeout = Time::deserialize(value)?.0,
            "max_tool_output" => self.max_tool_output = read(value)?,
            "context_window" => self.context_window = read(value)?,
            "compaction" => self.compaction = read(value)?,
            _ => return Err(de::Error::unknown_field(name, Self::SETTINGS)),
        }
        Ok(())
    }

    /// Checks all that can be checked without the agent's models and tools.
    pub fn validate(&self) -> Result<(), BuildError> {
        let is_printable = !self.name.contains(char::is_control);
        require(is_printable, "name", "must have no control characters")?;
        require(self.max_steps > 0, "max_steps", "must be at least 1")?;
        let has_message = !self.max_steps_message.trim().is_empty();
        require(has_message, "max_steps_message", "must not be blank")?;
        require(self.max_parallel_tools > 0, "max_parallel_tools", "must be at least 1")?;
        require(!self.tool_timeout.is_zero(), "tool_timeout", "must be more than 0")?;
        let has_room = self.max_tool_output >= MIN_TOOL_OUTPUT;
        require(has_room, "max_tool_output", "must be at least 512 bytes")?;
        let has_window = self.context_window.is_none_or(|tokens| tokens >= 256);
        require(has_window, "context_window", "must be at least 256")?;
        validate_model_settings(&self.model_settings)?;
        validate_budget(&self.budget)?;
        self.template()?;
        self.rules().try_for_each(|(path, rule)| {
            rule.parse::<Rule>().map(drop).map_err(|why| BuildError::new(path, why))
        })
    }

    pub(crate) fn template(&self) -> Result<Option<Template>, BuildError> {
        let source = Some(self.instructions_template.trim_end()).filter(|it| !it.is_empty());
        let parsed = source.map(Template::parse).transpose();
        parsed.map_err(|why| BuildError::new("instructions_template", why))
    }

    /// Each rule with its path: those of `allow`, then `ask`, then `deny`.
    pub fn rules(&self) -> impl Iterator<Item = (SettingPath, &str)> {
        let lists = [("allow", &self.allow), ("ask", &self.ask), ("deny", &self.deny)];
        lists.into_iter().flat_map(|(list, rules)| {
            let rules = rules.iter().enumerate();
            rules.map(move |(index, rule)| (SettingPath::from(list).index(index), rule.as_str()))
        })
    }
}

fn require(holds: bool, setting: &str, rule: &str) -> Result<(), BuildError> {
    if holds { Ok(()) } else { Err(BuildError::new(setting, format!("{setting} {rule}."))) }
}

pub(crate) fn validate_model_settings(settings: &ModelSettings) -> Result<(), BuildError> {
    require(settings.max_output_tokens != Some(0), "max_output_tokens", "must be at least 1")?;
    for (index, tool) in settings.provider_tools.iter().enumerate() {
        if let Some(fault) = tool.fault() {
            let path = SettingPath::from("provider_tools").index(index);
            return Err(BuildError::new(path, format!("`{}` {fault}.", tool.name)));
        }
    }
    let temperature = settings.temperature.unwrap_or(0.0);
    require((0.0..f64::INFINITY).contains(&temperature), "temperature", "must be 0 or more")
}

pub(crate) fn validate_budget(budget: &Budget) -> Result<(), BuildError> {
    match budget.cost_usd {
        Some(dollars) if dollars.is_nan() || dollars < 0.0 => {
            Err(BuildError::new(cost_budget_path(), "The cost budget must be 0 or more."))
        }
        _ => Ok(()),
    }
}

pub(crate) fn cost_budget_path() -> SettingPath {
    SettingPath::from("budget").key("cost_usd")
}

fn tool_choice(choice: String) -> ToolChoice {
    match choice.as_str() {
        "auto" => ToolChoice::Auto,
        "none" => ToolChoice::None,
        "required" => ToolChoice::Required,
        _ => ToolChoice::Tool(choice),
    }
}

/// A budget as a setting has it: with a `time`, where the wire has `time_ms`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table")]
struct BudgetSetting {
    tokens: Option<u64>,
    cost_usd: Option<f64>,
    time: Option<Time>,
}

impl From<BudgetSetting> for Budget {
    fn from(setting: BudgetSetting) -> Self {
        let mut budget = setting.time.map_or_else(Self::new, |time| Self::new().time(time.0));
        budget.tokens = setting.tokens;
        budget.cost_usd = setting.cost_usd;
        budget
    }
}
