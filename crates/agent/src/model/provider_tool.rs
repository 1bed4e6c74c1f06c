//! Tools that a model's provider runs itself.

use std::fmt;

use serde::{Deserialize, Deserializer, de};

/// What a [`ProviderTool`] does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, strum::Display, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum ProviderToolName {
    /// Searches the web.
    WebSearch,
    /// Reads the page at an address.
    WebFetch,
    /// Runs code on the provider's machines.
    CodeExecution,
    /// Makes images.
    ImageGeneration,
}

/// A tool that the model's provider runs in the middle of a response. Its calls need no approval,
/// and no rule or hook can stop one. A model that lacks the tool, or an option, refuses it by name.
///
/// As a setting it is a name, or a table with a `name` and options.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(remote = "Self", deny_unknown_fields)]
#[non_exhaustive]
#[must_use]
pub struct ProviderTool {
    /// Which tool it is.
    pub name: ProviderToolName,
    /// The only domains to search or read.
    #[serde(default)]
    pub allowed_domains: Vec<String>,
    /// Domains to leave out.
    #[serde(default)]
    pub blocked_domains: Vec<String>,
    /// The most calls in one response.
    pub max_uses: Option<u32>,
    /// The user's country, as two letters such as `NO`, for local results.
    pub country: Option<String>,
}

impl ProviderTool {
    /// The tool with no options.
    pub fn new(name: ProviderToolName) -> Self {
        let (allowed_domains, blocked_domains) = (Vec::new(), Vec::new());
        Self { name, allowed_domains, blocked_domains, max_uses: None, country: None }
    }

    /// Searches the web.
    pub fn web_search() -> Self {
        Self::new(ProviderToolName::WebSearch)
    }

    /// Reads the page at an address.
    pub fn web_fetch() -> Self {
        Self::new(ProviderToolName::WebFetch)
    }

    /// Runs code on the provider's machines.
    pub fn code_execution() -> Self {
        Self::new(ProviderToolName::CodeExecution)
    }

    /// Makes images.
    pub fn image_generation() -> Self {
        Self::new(ProviderToolName::ImageGeneration)
    }

    /// Keeps searching or reading to these domains, such as `docs.rs`.
    pub fn allowed_domains(self, domains: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { allowed_domains: domains.into_iter().map(Into::into).collect(), ..self }
    }

    /// Keeps searching or reading away from these domains.
    pub fn blocked_domains(self, domains: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { blocked_domains: domains.into_iter().map(Into::into).collect(), ..self }
    }

    /// Limits the calls in one response.
    pub fn max_uses(self, calls: u32) -> Self {
        Self { max_uses: Some(calls), ..self }
    }

    /// Asks for results that suit a country, given as two letters.
    pub fn country(self, code: impl Into<String>) -> Self {
        Self { country: Some(code.into()), ..self }
    }

    /// The names of the options that are set.
    pub fn options(&self) -> impl Iterator<Item = &'static str> + use<> {
        let options = [
            ("allowed_domains", !self.allowed_domains.is_empty()),
            ("blocked_domains", !self.blocked_domains.is_empty()),
            ("max_uses", self.max_uses.is_some()),
            ("country", self.country.is_some()),
        ];
        options.into_iter().filter_map(|(name, is_set)| is_set.then_some(name))
    }

    /// What is wrong with it, whatever the model.
    pub(crate) fn fault(&self) -> Option<&'static str> {
        let is_domain = |it: &String| {
            !(it.is_empty() || it.starts_with('-') || it.contains("://") || it.contains(' '))
        };
        let is_code = |it: &String| it.len() == 2 && it.bytes().all(|c| c.is_ascii_uppercase());
        if !self.allowed_domains.is_empty() && !self.blocked_domains.is_empty() {
            Some("takes `allowed_domains` or `blocked_domains`, not both")
        } else if !self.allowed_domains.iter().chain(&self.blocked_domains).all(is_domain) {
            Some("takes domains such as `example.com`, with no `https://`")
        } else if self.max_uses == Some(0) {
            Some("needs a `max_uses` of at least 1")
        } else if !self.country.iter().all(is_code) {
            Some("takes a `country` of two capital letters, such as `NO`")
        } else {
            None
        }
    }
}

impl<'de> Deserialize<'de> for ProviderTool {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(NameOrTable)
    }
}

struct NameOrTable;

impl<'de> de::Visitor<'de> for NameOrTable {
    type Value = ProviderTool;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a name such as \"web_search\", or a table with a `name`")
    }

    fn visit_str<E: de::Error>(self, name: &str) -> Result<ProviderTool, E> {
        ProviderToolName::deserialize(de::value::StrDeserializer::new(name)).map(ProviderTool::new)
    }

    fn visit_map<M: de::MapAccess<'de>>(self, table: M) -> Result<ProviderTool, M::Error> {
        ProviderTool::deserialize(de::value::MapAccessDeserializer::new(table))
    }
}
