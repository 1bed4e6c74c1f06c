use std::{
    fmt,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use runstream_agent::{Model, ModelRequest, ModelStream, ProviderTool};
use runstream_protocol::{File, Usage};

use crate::{
    Price, Profile, Provider, ProviderError,
    endpoint::Endpoint,
    images,
    preset::PRESETS,
    price::{Extras, Listing},
    provider::{process_environment, trimmed},
    transport::{self, SharedTools},
    window::Window,
    wire::Target,
};

/// A model behind a [`Provider`]. Clones are cheap, and all models share their connections.
#[derive(Clone)]
pub struct HttpModel {
    pub(crate) endpoint: Arc<Endpoint>,
    pub(crate) listing: Arc<Listing>,
    pub(crate) learnt: Arc<Learnt>,
    pub(crate) tools: Arc<SharedTools>,
}

/// What the provider has shown of a model. Its clones share this.
#[derive(Default)]
pub(crate) struct Learnt {
    pub(crate) window: Window,
    profile: Mutex<Profile>,
}

impl Learnt {
    pub(crate) fn correct(&self, profile: Profile) {
        self.profile().merge(profile);
    }

    fn profile(&self) -> MutexGuard<'_, Profile> {
        self.profile.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl HttpModel {
    pub(crate) fn new(endpoint: Endpoint) -> Self {
        Self {
            endpoint: Arc::new(endpoint),
            listing: Arc::default(),
            learnt: Arc::default(),
            tools: Arc::default(),
        }
    }

    /// Sets the price, in place of the price table's and of any cost that the provider reports.
    pub fn price(mut self, price: Price) -> Self {
        Arc::make_mut(&mut self.listing).price = Some(price);
        self
    }

    /// Sets how many tokens a prompt and its response can hold, in place of the price table's figure.
    /// If the server shows that it takes fewer, its figure counts.
    pub fn context_window(mut self, tokens: u64) -> Self {
        Arc::make_mut(&mut self.listing).context_window = Some(tokens);
        self
    }

    /// Corrects what the model is believed to take, as in
    /// `model.profile(Profile::from_json(json!({"like": "gpt-5.2"}))?)`.
    pub fn profile(mut self, profile: Profile) -> Self {
        Arc::make_mut(&mut self.endpoint).correct(profile);
        Self { listing: Arc::new(self.listing.given()), learnt: Arc::default(), ..self }
    }

    /// The target with what has been learnt, and then `guesses`. The user has the last word.
    pub(crate) fn target(&self, guesses: &[&Profile]) -> Arc<Target> {
        let learnt = self.learnt.profile();
        if guesses.is_empty() && *learnt == Profile::default() {
            return self.endpoint.target.clone();
        }
        let mut target = Target::clone(&self.endpoint.target);
        target.traits.apply(&learnt);
        guesses.iter().for_each(|guess| target.traits.apply(guess));
        target.traits.apply(&self.endpoint.profile);
        Arc::new(target)
    }

    /// The window by the server's word or the table's. The user's may be smaller on purpose.
    pub(crate) fn real_window(&self) -> Option<u64> {
        let listed = || self.listing.listed_window(&self.endpoint);
        self.learnt
            .window
            .tokens()
            .or_else(|| Some(listed()?.max(self.listing.context_window.unwrap_or(0))))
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
        let known = [self.listing.context_window, self.learnt.window.tokens()];
        known.into_iter().flatten().min().or_else(|| self.listing.listed_window(&self.endpoint))
    }

    fn accepts(&self, file: &File) -> bool {
        let traits = &self.endpoint.target.traits;
        !file.data.is_empty()
            && (traits.takes_file(&file.media_type) || images::can_convert(traits, file))
    }

    fn check_provider_tool(&self, tool: &ProviderTool, beside_tools: bool) -> Result<(), String> {
        self.endpoint.target.check_provider_tool(tool, beside_tools)
    }

    fn cost_usd(&self, usage: &Usage) -> Option<f64> {
        self.listing.cost_usd(&self.endpoint, usage, Extras::default())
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
