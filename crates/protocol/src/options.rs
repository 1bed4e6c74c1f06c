use std::time::Duration;

use derive_new::new;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{Message, has_content, is_default};

/// A tool as the model sees it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, new)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct ToolDefinition {
    /// Up to 64 letters, digits, `_` and `-`.
    #[new(into)]
    pub name: String,
    /// What it does and when to use it.
    #[new(into)]
    #[serde(default)]
    pub description: String,
    /// The JSON Schema of its arguments, which are an object.
    pub parameters: Value,
}

/// What a run does when a call needs input and the agent has no handler for it.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, strum::VariantNames,
)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum AskMode {
    /// End the stream at `run_paused` once nothing else can go on.
    #[default]
    Pause,
    /// Keep the stream open until the run's handle gives a decision.
    Wait,
    /// Deny approvals and questions without asking. Client tools still pause.
    Deny,
}

/// Whether the model must call a tool.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ToolChoice {
    /// The model decides.
    #[default]
    Auto,
    /// It calls none.
    None,
    /// It calls at least one. An agent asks this of its first step only, so that it can answer. In a
    /// run's options, it holds until the call has been made.
    Required,
    /// It calls this one, for as long as `required` would hold.
    Tool(String),
}

/// Limits that end a run with `stop_reason: budget`. Sub-agents count towards them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
#[non_exhaustive]
pub struct Budget {
    /// Input and output tokens, over every model call.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tokens: Option<u64>,
    /// Cost in US dollars.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost_usd: Option<f64>,
    /// Working time. Time spent paused, or with nothing to do but wait for input, does not count.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time_ms: Option<u64>,
}

impl Budget {
    /// A budget with no limits.
    pub fn new() -> Self {
        Self::default()
    }

    /// Limits input and output tokens together.
    pub fn tokens(self, tokens: u64) -> Self {
        Self { tokens: Some(tokens), ..self }
    }

    /// Limits cost, in US dollars.
    pub fn cost_usd(self, dollars: f64) -> Self {
        Self { cost_usd: Some(dollars), ..self }
    }

    /// Limits working time.
    pub fn time(self, time: Duration) -> Self {
        Self { time_ms: Some(time.as_millis().try_into().unwrap_or(u64::MAX)), ..self }
    }

    /// Takes each limit that it does not set from `other`.
    pub fn or(self, other: Self) -> Self {
        Self {
            tokens: self.tokens.or(other.tokens),
            cost_usd: self.cost_usd.or(other.cost_usd),
            time_ms: self.time_ms.or(other.time_ms),
        }
    }
}

/// What is set for one run alone. It is logged in `run_started`, so a resumed run keeps it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
#[non_exhaustive]
pub struct RunOptions {
    /// In place of the agent's step limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_steps: Option<u32>,
    /// Each limit set here takes the place of the agent's.
    #[serde(skip_serializing_if = "is_default")]
    pub budget: Budget,
    /// What to do when a call needs input.
    #[serde(skip_serializing_if = "is_default")]
    pub ask: AskMode,
    /// More tools, whose results the caller supplies.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub client_tools: Vec<ToolDefinition>,
    /// Permission rules whose calls count as approved. Deny rules still apply to them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub approved: Vec<String>,
    /// In place of the agent's temperature.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub temperature: Option<f64>,
    /// Limits each response. It can lower the agent's limit, and never raises it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_output_tokens: Option<u32>,
    /// In place of the agent's: how hard the model thinks, such as `low`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reasoning_effort: Option<String>,
    /// For a reader that cannot take text back. A step that fails or is cut off after some text is
    /// not tried again, and fails the run.
    #[serde(skip_serializing_if = "is_default")]
    pub no_retry_after_text: bool,
    /// The run only replaces the conversation so far with a summary, and needs no input. Its
    /// `instructions` then say what the summary must keep.
    #[serde(skip_serializing_if = "is_default")]
    pub compact: bool,
    /// The caller's own notes on the run. Tokens see them, and no model or tool does.
    #[serde(skip_serializing_if = "serde_json::Map::is_empty")]
    pub metadata: serde_json::Map<String, Value>,
    /// A response ends before the first of these texts that it holds.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub stop: Vec<String>,
    /// In place of the agent's choice, unless that is `none`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool_choice: Option<ToolChoice>,
    /// A JSON Schema that the answer must fit, as well as the agent's if it has one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output_schema: Option<Value>,
    /// Added to the agent's instructions, for this run alone.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub instructions: Option<String>,
    /// In place of the agent's model: the name of one of its `models`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    /// The only tools and sub-agents of the agent's that this run has. Its `client_tools` stay.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tools: Option<Vec<String>>,
    /// What the front end sent beside its messages, for tools and outside agents. A token can set
    /// it, so unlike `context` it proves nothing.
    #[serde(skip_serializing_if = "Map::is_empty")]
    pub fields: Map<String, Value>,
    /// Names the private workspace that the server gave the run. A request cannot set it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub workspace: Option<String>,
}

impl RunOptions {
    /// Puts back to its default each option for whose name `keep` is false.
    pub fn retain(self, keep: impl Fn(&str) -> bool) -> serde_json::Result<Self> {
        let mut options: Map<_, _> = serde_json::from_value(serde_json::to_value(self)?)?;
        options.retain(|name, _| keep(name));
        serde_json::from_value(options.into())
    }

    /// Refuses input that a run with these options would leave unanswered.
    pub fn check_input(&self, input: &[Message]) -> Result<(), &'static str> {
        if self.compact && input.iter().any(has_content) {
            return Err("A run with the option `compact` takes no input. Send that afterwards.");
        }
        Ok(())
    }

    /// Takes each option that it leaves at its default from `other`.
    #[must_use]
    pub fn or(self, other: Self) -> Self {
        fn or<T: Default + PartialEq>(own: T, other: T) -> T {
            if is_default(&own) { other } else { own }
        }
        Self {
            budget: self.budget.or(other.budget),
            max_steps: or(self.max_steps, other.max_steps),
            ask: or(self.ask, other.ask),
            client_tools: or(self.client_tools, other.client_tools),
            approved: or(self.approved, other.approved),
            temperature: or(self.temperature, other.temperature),
            max_output_tokens: or(self.max_output_tokens, other.max_output_tokens),
            reasoning_effort: or(self.reasoning_effort, other.reasoning_effort),
            no_retry_after_text: or(self.no_retry_after_text, other.no_retry_after_text),
            compact: or(self.compact, other.compact),
            metadata: or(self.metadata, other.metadata),
            stop: or(self.stop, other.stop),
            tool_choice: or(self.tool_choice, other.tool_choice),
            output_schema: or(self.output_schema, other.output_schema),
            instructions: or(self.instructions, other.instructions),
            model: or(self.model, other.model),
            tools: or(self.tools, other.tools),
            fields: or(self.fields, other.fields),
            workspace: or(self.workspace, other.workspace),
        }
    }
}

/// The settings of one model call.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
#[non_exhaustive]
pub struct StepSettings {
    /// The sampling temperature.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub temperature: Option<f64>,
    /// The most tokens that the response may have.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_output_tokens: Option<u32>,
    /// How hard the model thinks, such as `low`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reasoning_effort: Option<String>,
    /// Whether it must call a tool.
    #[serde(skip_serializing_if = "is_default")]
    pub tool_choice: ToolChoice,
    /// No hook prepared the step, so these are as the agent and the run's options configure them.
    #[serde(skip_serializing_if = "is_default")]
    pub configured: bool,
    /// The tools that may be called, if hooks chose some and the model finds them by search.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tools: Option<Vec<String>>,
}
