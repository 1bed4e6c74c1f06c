use std::{fmt, sync::Arc, time::Duration};

use crate::{
    Dialect, HttpModel, ProviderError,
    endpoint::Endpoint,
    preset::{self, PRESETS, Preset},
};

type Environment = Arc<dyn Fn(&str) -> Option<String> + Send + Sync>;

/// A server that offers models: where it is, what it speaks and how to sign in.
///
/// Nothing is checked, and no variable is read, before [`Provider::model`].
#[derive(Clone)]
pub struct Provider {
    pub(crate) name: String,
    pub(crate) dialect: Dialect,
    pub(crate) preset: Option<&'static Preset>,
    pub(crate) base_url: Option<String>,
    pub(crate) region: Option<String>,
    pub(crate) project: Option<String>,
    pub(crate) key: Key,
    pub(crate) headers: Vec<(String, String)>,
    /// Each header with the name of the user's secret that is its value.
    pub(crate) secret_headers: Vec<(String, String)>,
    pub(crate) streaming: bool,
    pub(crate) prompt_caching: bool,
    pub(crate) connect_timeout: Duration,
    pub(crate) first_token_timeout: Option<Duration>,
    pub(crate) idle_timeout: Duration,
    environment: Environment,
}

#[derive(Clone)]
pub(crate) enum Key {
    /// The preset's variable, if there is a preset.
    Usual,
    Variable(String),
    Given(String),
    /// The name of a secret of each run's user.
    Secret(String),
}

impl Provider {
    /// Any server that speaks one of the dialects. It is sent no key unless it is given one.
    pub fn new(name: impl Into<String>, dialect: Dialect, base_url: impl Into<String>) -> Self {
        Self::named(name.into(), dialect, None).base_url(base_url)
    }

    /// One of [`Provider::preset_names`], with its usual address and key variable.
    pub fn preset(name: &str) -> Result<Self, ProviderError> {
        let preset = preset::find(name).ok_or_else(|| {
            let names = Self::preset_names().collect::<Vec<_>>().join(", ");
            ProviderError::new(format!("unknown provider {name:?}; use one of {names}"))
        })?;
        Ok(Self::named(preset.name.into(), preset.dialect, Some(preset)))
    }

    /// The names that [`Provider::preset`] knows. The dialects are among them.
    pub fn preset_names() -> impl Iterator<Item = &'static str> {
        PRESETS.iter().map(|preset| preset.name)
    }

    /// Every environment variable from which a preset reads a key, once each.
    #[doc(hidden)]
    pub fn preset_key_variables() -> impl Iterator<Item = &'static str> {
        let vendors = PRESETS.iter().filter(|preset| !preset.name.starts_with("openai-"));
        vendors.flat_map(|preset| preset.key_variables).copied()
    }

    fn named(name: String, dialect: Dialect, preset: Option<&'static Preset>) -> Self {
        Self {
            name,
            dialect,
            preset,
            base_url: None,
            region: None,
            project: None,
            key: Key::Usual,
            headers: Vec::new(),
            secret_headers: Vec::new(),
            streaming: true,
            prompt_caching: true,
            connect_timeout: Duration::from_secs(10),
            first_token_timeout: None,
            idle_timeout: Duration::from_secs(300),
            environment: Arc::new(process_environment),
        }
    }

    /// Sets the address, written as for the vendor's own SDK. A preset then needs no key. If its
    /// usual variable is set, that key is still sent, but only over HTTPS or to this machine.
    pub fn base_url(self, url: impl Into<String>) -> Self {
        Self { base_url: Some(url.into()), ..self }
    }

    /// Sets the region of `bedrock` or `vertex`, in place of the one that the environment names.
    pub fn region(self, region: impl Into<String>) -> Self {
        Self { region: Some(region.into()), ..self }
    }

    /// Sets the Google Cloud project of `vertex`, in place of the one that the environment names.
    pub fn project(self, project: impl Into<String>) -> Self {
        Self { project: Some(project.into()), ..self }
    }

    /// Sets the key. An empty one means that none is sent.
    pub fn api_key(self, key: impl Into<String>) -> Self {
        Self { key: Key::Given(key.into()), ..self }
    }

    /// Reads the key from this environment variable, which must be set.
    pub fn api_key_env(self, variable: impl Into<String>) -> Self {
        Self { key: Key::Variable(variable.into()), ..self }
    }

    /// Takes the key from this secret of each run's user. A run whose user lacks it fails with
    /// `missing_secret`, and no other key stands in.
    pub fn api_key_secret(self, secret: impl Into<String>) -> Self {
        Self { key: Key::Secret(secret.into()), ..self }
    }

    /// Sends a header whose value is this secret of each run's user.
    pub fn header_secret(mut self, name: impl Into<String>, secret: impl Into<String>) -> Self {
        self.secret_headers.push((name.into(), secret.into()));
        self
    }

    /// Sends a header with each request, in place of any other of that name.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    /// With `false`, asks for whole responses and replays each as one delta.
    pub fn streaming(self, streaming: bool) -> Self {
        Self { streaming, ..self }
    }

    /// Whether requests carry the cache key or the marks that the provider's prompt cache needs.
    /// On by default.
    pub fn prompt_caching(self, prompt_caching: bool) -> Self {
        Self { prompt_caching, ..self }
    }

    /// The longest wait for a connection: 10 seconds by default.
    pub fn connect_timeout(self, connect_timeout: Duration) -> Self {
        Self { connect_timeout, ..self }
    }

    /// The longest wait for the first token, whatever keep-alives arrive: 10 minutes by default,
    /// or 30 without streaming.
    pub fn first_token_timeout(self, timeout: Duration) -> Self {
        Self { first_token_timeout: Some(timeout), ..self }
    }

    /// The longest silence after the first token: 5 minutes by default.
    pub fn idle_timeout(self, idle_timeout: Duration) -> Self {
        Self { idle_timeout, ..self }
    }

    /// Looks variables up with this function, and not in the process's environment. AWS's
    /// credential chain, which is asked if this has no AWS key, still reads the process's.
    pub fn environment(
        self,
        lookup: impl Fn(&str) -> Option<String> + Send + Sync + 'static,
    ) -> Self {
        Self { environment: Arc::new(lookup), ..self }
    }

    /// One of the provider's models, by the name that the provider gives it. Nothing is sent yet.
    pub fn model(&self, name: &str) -> Result<HttpModel, ProviderError> {
        if name.is_empty() || name.trim() != name || name.contains(char::is_control) {
            let provider = &self.name;
            return Err(ProviderError::new(format!(
                "{name:?} is not a model's name; write {provider}:NAME, with no space around NAME"
            )));
        }
        Endpoint::resolve(self, name).map(HttpModel::new)
    }

    /// A variable that holds only white space counts as unset.
    pub(crate) fn variable(&self, name: &str) -> Option<String> {
        (self.environment)(name).and_then(trimmed)
    }
}

pub(crate) fn process_environment(name: &str) -> Option<String> {
    std::env::var_os(name).map(|value| value.to_string_lossy().into_owned())
}

/// Drops the line end or byte-order mark that a value picks up on its way from a file.
pub(crate) fn trimmed(value: String) -> Option<String> {
    let value = value.trim_start_matches('\u{feff}').trim();
    (!value.is_empty()).then(|| value.to_owned())
}

impl fmt::Debug for Provider {
    /// The URL and the headers may hold keys, so they are left out.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Provider")
            .field("name", &self.name)
            .field("dialect", &self.dialect)
            .field("streaming", &self.streaming)
            .finish_non_exhaustive()
    }
}
