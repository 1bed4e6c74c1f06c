//! The shape of `[providers]` and `[models]` in `runstream.toml`.

use indexmap::IndexMap;
use runstream_agent::Time;
use serde::Deserialize;
use toml::Spanned;

use super::file::{SecretName, Variable};
use crate::{Dialect, Profile};

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub(super) struct ProviderSection {
    pub(super) api: Option<Dialect>,
    pub(super) base_url: Option<String>,
    pub(super) region: Option<String>,
    pub(super) project: Option<String>,
    pub(super) api_key_env: Option<Spanned<Variable>>,
    pub(super) api_key_secret: Option<Spanned<SecretName>>,
    #[serde(default)]
    pub(super) headers: IndexMap<String, String>,
    #[serde(default)]
    pub(super) headers_env: IndexMap<String, Spanned<Variable>>,
    #[serde(default)]
    pub(super) headers_secret: IndexMap<String, SecretName>,
    pub(super) stream: Option<bool>,
    pub(super) prompt_caching: Option<bool>,
    pub(super) connect_timeout: Option<Time>,
    pub(super) first_token_timeout: Option<Time>,
    pub(super) idle_timeout: Option<Time>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub(super) struct ModelSection {
    pub(super) context_window: Option<u64>,
    pub(super) price: Option<Spanned<PriceSection>>,
    pub(super) profile: Option<Profile>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table")]
pub(super) struct PriceSection {
    pub(super) input: f64,
    pub(super) output: f64,
    pub(super) cache_read: Option<f64>,
    pub(super) cache_write: Option<f64>,
    pub(super) web_search: Option<f64>,
    pub(super) code_execution: Option<f64>,
    pub(super) image: Option<f64>,
}
