use std::{fmt, sync::Arc};

use runstream_agent::{Model, ModelRequest, ModelStream};
use runstream_protocol::Usage;

use crate::{
    Price, Provider, ProviderError,
    endpoint::Endpoint,
    preset::PRESETS,
    price::Listing,
    provider::{process_environment, trimmed},
    transport,
};

/// A model behind a [`Provider`]. Clones are cheap, and all models share their connections.
#[derive(Clone)]
pub struct HttpModel {
    pub(crate) endpoint: Arc<Endpoint>,
    pub(crate) listing: Arc<Listing>,
}

impl HttpModel {
    pub(crate) fn new(endpoint: Endpoint) -> Self {
        Self { endpoint: Arc::new(endpoint), listing: Arc::default() }
    }

    /// Sets the price, in place of the price table's and of any cost that the provider reports.
    pub fn price(mut self, price: Price) -> Self {
        Arc::make_mut(&mut self.listing).price = Some(price);
        self
    }

    /// Sets how many tokens a prompt and its response can hold, in place of the price table's figure.
    pub fn context_window(mut self, tokens: u64) -> Self {
        Arc::make_mut(&mut self.listing).context_window = Some(tokens);
        self
    }
}

impl Model for HttpModel {
    fn name(&self) -> &str {
        &self.endpoint.name
    }

    fn stream(&self, request: ModelRequest<'_>) -> ModelStream {
        transport::exchange(self.clone(), request)
    }

    fn context_window(&self) -> Option<u64> {
        self.listing.context_window(&self.endpoint)
    }

    fn cost_usd(&self, usage: &Usage) -> Option<f64> {
        self.listing.cost_usd(&self.endpoint, usage)
    }
}

impl fmt::Debug for HttpModel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HttpModel")
            .field("name", &self.endpoint.name)
            .field("address", &self.endpoint.address())
            .finish_non_exhaustive()
    }
}

/// A preset's model by its full name, such as `anthropic:claude-sonnet-5-5` or `ollama:qwen3:8b`.
pub fn model(name: &str) -> Result<HttpModel, ProviderError> {
    let (provider, model) = name.split_once(':').ok_or_else(|| {
        let names = Provider::preset_names().collect::<Vec<_>>().join(", ");
        ProviderError::new(format!(
            "write the model {name:?} as PROVIDER:NAME, where PROVIDER is one of {names}"
        ))
    })?;
    Provider::preset(provider)?.model(model)
}

/// The full name of the model to use when none is named: `RUNSTREAM_MODEL`, or else a current model
/// of the first vendor whose key is set.
pub fn default_model_name() -> Option<String> {
    default_model_name_with(process_environment)
}

/// As [`default_model_name`], with variables looked up by `environment`.
pub fn default_model_name_with(environment: impl Fn(&str) -> Option<String>) -> Option<String> {
    let variable = |name: &str| environment(name).and_then(trimmed);
    variable("RUNSTREAM_MODEL").or_else(|| {
        PRESETS.iter().find_map(|preset| {
            preset.key_variables.iter().find_map(|name| variable(name))?;
            Some(format!("{}:{}", preset.name, preset.default_model?))
        })
    })
}
