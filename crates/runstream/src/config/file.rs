//! The shape of `runstream.toml`.

use std::{fmt, num::NonZeroU32, path::PathBuf, time::Duration};

use indexmap::IndexMap;
use serde::{Deserialize, Deserializer, de};
use serde_json::{Map, Value};
use toml::Spanned;

use super::model_sections::{ModelSection, ProviderSection};
use crate::ReasoningEffort;

pub(super) type Name = Spanned<String>;
pub(super) type Sections<T> = IndexMap<String, Spanned<T>>;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub(super) struct File {
    pub(super) providers: Sections<ProviderSection>,
    pub(super) models: Sections<ModelSection>,
    pub(super) agents: Sections<AgentSection>,
    pub(super) tools: Sections<ToolSection>,
    pub(super) mcp: Sections<McpSection>,
    pub(super) mcp_files: Vec<Spanned<PathBuf>>,
    pub(super) guardrails: Sections<GuardrailSection>,
    /// The server reads its own section.
    #[serde(rename = "server")]
    pub(super) _server: de::IgnoredAny,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub(super) struct AgentSection {
    pub(super) model: Option<Name>,
    pub(super) fallbacks: Vec<Name>,
    pub(super) description: Option<String>,
    pub(super) instructions: Option<String>,
    pub(super) instructions_file: Option<Spanned<PathBuf>>,
    pub(super) tools: Vec<Name>,
    pub(super) mcp: Vec<Name>,
    pub(super) delegates: Vec<Name>,
    pub(super) root: Option<Spanned<PathBuf>>,
    pub(super) workspace: Option<Sharing>,
    pub(super) readable: Vec<PathBuf>,
    pub(super) secret_files: Vec<SecretEntry>,
    pub(super) shell: ShellSection,
    pub(super) allow: Vec<Name>,
    pub(super) ask: Vec<Name>,
    pub(super) deny: Vec<Name>,
    pub(super) guardrails: Vec<Name>,
    pub(super) budget: BudgetSection,
    pub(super) output_schema: Option<Map<String, Value>>,
    pub(super) temperature: Option<f64>,
    pub(super) max_output_tokens: Option<u32>,
    pub(super) reasoning_effort: Option<ReasoningEffort>,
    pub(super) tool_choice: Option<String>,
    pub(super) extra_body: Map<String, Value>,
    pub(super) extra_headers: IndexMap<String, String>,
    pub(super) max_steps: Option<u32>,
    pub(super) max_steps_message: Option<String>,
    pub(super) max_retries: Option<u32>,
    pub(super) retry_delay: Option<Time>,
    pub(super) max_parallel_tools: Option<usize>,
    pub(super) tool_timeout: Option<Time>,
    pub(super) max_tool_output: Option<usize>,
    pub(super) context_window: Option<u64>,
    pub(super) compaction: Option<bool>,
    pub(super) compaction_model: Option<Name>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub(super) struct ShellSection {
    pub(super) timeout: Option<Time>,
    pub(super) sandbox: Option<bool>,
    pub(super) network: Option<bool>,
    pub(super) readable: Vec<PathBuf>,
    pub(super) writable: Vec<PathBuf>,
    pub(super) memory: Option<Size>,
    pub(super) processes: Option<NonZeroU32>,
    pub(super) env: IndexMap<String, String>,
    pub(super) hide_env: Vec<String>,
    pub(super) pass_env: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub(super) struct BudgetSection {
    pub(super) tokens: Option<u64>,
    pub(super) cost_usd: Option<f64>,
    pub(super) time: Option<Time>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub(super) struct ToolSection {
    pub(super) description: String,
    pub(super) parameters: Option<Map<String, Value>>,
    pub(super) url: Option<String>,
    #[serde(default)]
    pub(super) client: bool,
    pub(super) secret_env: Option<Spanned<Variable>>,
    #[serde(default)]
    pub(super) headers: IndexMap<String, String>,
    #[serde(default)]
    pub(super) headers_env: IndexMap<String, Spanned<Variable>>,
    #[serde(default)]
    pub(super) needs_approval: bool,
    #[serde(default)]
    pub(super) read_only: bool,
    #[serde(default)]
    pub(super) retry_safe: bool,
    pub(super) timeout: Option<Time>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub(super) struct McpSection {
    pub(super) command: Option<String>,
    pub(super) args: Vec<String>,
    pub(super) env: IndexMap<String, String>,
    pub(super) pass_env: Vec<Spanned<Variable>>,
    pub(super) cwd: Option<PathBuf>,
    pub(super) url: Option<String>,
    pub(super) headers: IndexMap<String, String>,
    pub(super) headers_env: IndexMap<String, Spanned<Variable>>,
    pub(super) timeout: Option<Time>,
    pub(super) startup_timeout: Option<Time>,
    pub(super) only_tools: Option<Vec<String>>,
    pub(super) except_tools: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub(super) struct GuardrailSection {
    pub(super) secrets: bool,
    pub(super) patterns: Option<Spanned<Vec<String>>>,
    pub(super) action: Action,
    pub(super) reason: Option<String>,
    pub(super) replacement: Option<String>,
    pub(super) on: Vec<CheckedText>,
    pub(super) tools: Vec<Name>,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Action {
    #[default]
    Redact,
    Block,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum CheckedText {
    Input,
    Answer,
    ToolOutput,
}

/// The name of an environment variable. A wrong one is never quoted: it may be the secret itself.
#[derive(Deserialize)]
#[serde(try_from = "String")]
pub struct Variable(pub String);

impl TryFrom<String> for Variable {
    type Error = &'static str;

    fn try_from(name: String) -> Result<Self, Self::Error> {
        let is_word = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        let looks_like_a_key = name.len() > 24 && name.contains(|c: char| c.is_ascii_lowercase());
        match !name.is_empty() && is_word && !looks_like_a_key {
            true => Ok(Self(name)),
            false => Err("This takes the name of an environment variable, such as \"MY_KEY\", \
                with no `$`, and never the secret itself."),
        }
    }
}

/// Whether a server's owners and tokens each get a workspace, or all work in the root.
#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Sharing {
    /// Each has its own.
    Private,
    /// All work in the root.
    Shared,
}

/// An entry of `secret_files` that has been checked.
#[derive(Deserialize)]
#[serde(try_from = "String")]
pub(super) struct SecretEntry(pub(super) String);

impl TryFrom<String> for SecretEntry {
    type Error = crate::SetupError;

    fn try_from(entry: String) -> Result<Self, Self::Error> {
        crate::Workspace::check_secret_file(&entry).map(|()| Self(entry))
    }
}

/// An amount of memory, such as `512MiB` or `4 GB`, in bytes.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "Value")]
pub(super) struct Size(pub(super) u64);

impl TryFrom<Value> for Size {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        const UNITS: [(&str, f64); 4] =
            [("mb", 1e6), ("gb", 1e9), ("mib", (1 << 20) as f64), ("gib", (1 << 30) as f64)];
        let text = value.as_str().unwrap_or_default().trim().to_ascii_lowercase();
        let bytes = UNITS.iter().find_map(|(unit, bytes)| {
            Some(text.strip_suffix(unit)?.trim().parse::<f64>().ok()? * bytes)
        });
        let bytes = bytes.filter(|bytes| (1e6..1e18).contains(bytes));
        bytes.map(|bytes| Self(bytes as u64)).ok_or(
            "This takes an amount of 1 MB or more with its unit, such as \"512MiB\" or \"4GB\".",
        )
    }
}

/// A number of seconds, or text such as `500ms` or `1h 30m`.
#[derive(Clone, Copy)]
pub struct Time(pub Duration);

impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(TimeVisitor).map(Self)
    }
}

struct TimeVisitor;

impl de::Visitor<'_> for TimeVisitor {
    type Value = Duration;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a number of seconds, or a time such as \"500ms\" or \"10m\"")
    }

    fn visit_i64<E: de::Error>(self, seconds: i64) -> Result<Duration, E> {
        self.visit_f64(seconds as f64)
    }

    fn visit_u64<E: de::Error>(self, seconds: u64) -> Result<Duration, E> {
        self.visit_f64(seconds as f64)
    }

    fn visit_f64<E: de::Error>(self, seconds: f64) -> Result<Duration, E> {
        Duration::try_from_secs_f64(seconds)
            .map_err(|_| E::invalid_value(de::Unexpected::Float(seconds), &self))
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Duration, E> {
        humantime::parse_duration(text)
            .map_err(|_| E::invalid_value(de::Unexpected::Str(text), &self))
    }
}
