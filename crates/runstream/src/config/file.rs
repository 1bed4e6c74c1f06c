//! The shape of `runstream.toml`.

use std::{num::NonZeroU32, path::PathBuf};

use indexmap::IndexMap;
use runstream_agent::Time;
use serde::{Deserialize, de};
use serde_json::{Map, Value};
use toml::Spanned;

use super::{
    agent_section::AgentSection,
    model_sections::{ModelSection, ProviderSection},
};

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
pub(super) struct ShellSection {
    pub(super) timeout: Option<Time>,
    pub(super) background: Option<usize>,
    pub(super) background_idle: Option<Time>,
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
    pub(super) headers_secret: IndexMap<String, SecretName>,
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
    pub(super) headers_secret: IndexMap<String, SecretName>,
    pub(super) timeout: Option<Time>,
    pub(super) startup_timeout: Option<Time>,
    pub(super) only_tools: Option<Vec<String>>,
    pub(super) except_tools: Vec<String>,
    pub(super) oauth: Option<OAuthSection>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub(super) struct OAuthSection {
    pub(super) client_id: Option<String>,
    pub(super) client_secret_env: Option<Spanned<Variable>>,
    pub(super) client_metadata_url: Option<String>,
    pub(super) issuer: Option<String>,
    pub(super) scopes: Vec<String>,
    pub(super) callback_port: Option<u16>,
    pub(super) redirect_url: Option<String>,
    pub(super) shared: bool,
    pub(super) private_network: bool,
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

/// The name of a secret that each user has. A wrong one is never quoted.
#[derive(Deserialize)]
#[serde(try_from = "String")]
pub(super) struct SecretName(pub(super) String);

impl TryFrom<String> for SecretName {
    type Error = &'static str;

    fn try_from(name: String) -> Result<Self, Self::Error> {
        let is_legal = crate::Secrets::check_name(&name).is_ok();
        is_legal.then_some(Self(name)).ok_or(
            "This takes the name of a user's secret, such as \"CRM_TOKEN\", and never the secret \
             itself.",
        )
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
