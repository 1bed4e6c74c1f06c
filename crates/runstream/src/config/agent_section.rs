//! The shape of `[agents.NAME]`: an [`AgentSpec`], beside the settings that name things in the file
//! or on the machine.

use std::{fmt, path::PathBuf};

use serde::{
    Deserialize, Deserializer,
    de::{self, DeserializeSeed, MapAccess},
};
use toml::Spanned;

use super::{
    file::{Name, SecretEntry, Sharing, ShellSection},
    outside::OutsideSettings,
    source::unknown_name,
};
use crate::AgentSpec;

#[derive(Default)]
pub(super) struct AgentSection {
    pub(super) spec: AgentSpec,
    pub(super) model: Option<Name>,
    pub(super) models: Vec<Name>,
    pub(super) fallbacks: Vec<Name>,
    pub(super) compaction_model: Option<Name>,
    pub(super) instructions_file: Option<Spanned<PathBuf>>,
    pub(super) agents_md: Option<bool>,
    pub(super) skills: Option<Vec<Spanned<PathBuf>>>,
    pub(super) tools: Vec<Name>,
    pub(super) mcp: Vec<Name>,
    pub(super) delegates: Vec<Name>,
    pub(super) guardrails: Vec<Name>,
    pub(super) root: Option<Spanned<PathBuf>>,
    pub(super) workspace: Option<Sharing>,
    pub(super) readable: Vec<PathBuf>,
    pub(super) secret_files: Vec<SecretEntry>,
    pub(super) shell: ShellSection,
    pub(super) outside: OutsideSettings,
    /// The names of the settings that it has, in order.
    pub(super) given: Vec<String>,
}

impl AgentSection {
    /// Whether the agent runs elsewhere.
    pub(super) fn is_outside(&self) -> bool {
        self.outside.url.is_some()
    }

    /// Every model that it names beside its first choice.
    pub(super) fn other_models(&self) -> impl Iterator<Item = &Name> {
        self.models.iter().chain(&self.fallbacks).chain(&self.compaction_model)
    }
}

const OWN_SETTINGS: &[&str] = &[
    "model",
    "models",
    "fallbacks",
    "compaction_model",
    "instructions_file",
    "agents_md",
    "skills",
    "tools",
    "mcp",
    "delegates",
    "guardrails",
    "root",
    "workspace",
    "readable",
    "secret_files",
    "shell",
];

// Serde's `flatten` would lose the places of errors, and let unknown names pass.
impl<'de> Deserialize<'de> for AgentSection {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(SectionVisitor)
    }
}

struct SectionVisitor;

impl<'de> de::Visitor<'de> for SectionVisitor {
    type Value = AgentSection;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a table")
    }

    fn visit_map<M: MapAccess<'de>>(self, mut table: M) -> Result<AgentSection, M::Error> {
        let mut section = AgentSection::default();
        while let Some(SettingName(name)) = table.next_key()? {
            match name.as_str() {
                "model" => section.model = table.next_value()?,
                "models" => section.models = table.next_value()?,
                "fallbacks" => section.fallbacks = table.next_value()?,
                "compaction_model" => section.compaction_model = table.next_value()?,
                "instructions_file" => section.instructions_file = table.next_value()?,
                "agents_md" => section.agents_md = table.next_value()?,
                "skills" => section.skills = table.next_value()?,
                "tools" => section.tools = table.next_value()?,
                "mcp" => section.mcp = table.next_value()?,
                "delegates" => section.delegates = table.next_value()?,
                "guardrails" => section.guardrails = table.next_value()?,
                "root" => section.root = table.next_value()?,
                "workspace" => section.workspace = table.next_value()?,
                "readable" => section.readable = table.next_value()?,
                "secret_files" => section.secret_files = table.next_value()?,
                "shell" => section.shell = table.next_value()?,
                "url" => section.outside.url = table.next_value()?,
                "format" => section.outside.format = table.next_value()?,
                "retry_safe" => section.outside.retry_safe = table.next_value()?,
                "idle_timeout" => section.outside.idle_timeout = table.next_value()?,
                "secret_env" => section.outside.secret_env = table.next_value()?,
                "headers" => section.outside.headers = table.next_value()?,
                "headers_env" => section.outside.headers_env = table.next_value()?,
                "headers_secret" => section.outside.headers_secret = table.next_value()?,
                name => table.next_value_seed(SpecSetting { spec: &mut section.spec, name })?,
            }
            section.given.push(name);
        }
        Ok(section)
    }
}

/// The name of a setting that a section can have. The agent's `name` is in the header.
#[derive(Deserialize)]
#[serde(try_from = "String")]
struct SettingName(String);

impl TryFrom<String> for SettingName {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        let known =
            OWN_SETTINGS.iter().chain(AgentSpec::SETTINGS).chain(OutsideSettings::NAMES).copied();
        let known = known.filter(|known| *known != "name");
        match known.clone().any(|known| known == name) {
            true => Ok(Self(name)),
            false => Err(unknown_name(&name, known)),
        }
    }
}

struct SpecSetting<'a> {
    spec: &'a mut AgentSpec,
    name: &'a str,
}

impl<'de> DeserializeSeed<'de> for SpecSetting<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, value: D) -> Result<(), D::Error> {
        self.spec.set(self.name, value)
    }
}
