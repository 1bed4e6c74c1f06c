//! From a model's name to the model.

use std::{ops::Range, sync::Arc};

use runstream_models::default_model_name_with;
use toml::Spanned;

use super::{
    Config, ConfigError, file::Name, model_sections::ProviderSection, set, source::suggest,
};
use crate::{Model, Price, Provider};

pub(super) const EMBEDDED: &str = "local";

/// A model's full name, and where that came from.
#[derive(Clone)]
pub(super) struct Choice {
    pub(super) name: String,
    origin: Origin,
}

#[derive(Clone, PartialEq)]
enum Origin {
    File(Range<usize>),
    Override,
    Variable,
    VendorKey,
    LastResort,
}

impl From<&Name> for Choice {
    fn from(name: &Name) -> Self {
        Self { name: name.get_ref().clone(), origin: Origin::File(name.span()) }
    }
}

impl Choice {
    pub(super) fn given(name: &str) -> Self {
        Self { name: name.into(), origin: Origin::Override }
    }

    pub(super) fn is_last_resort(&self) -> bool {
        self.origin == Origin::LastResort
    }

    /// Such a model is small and reads slowly, so it is given only what the settings ask for.
    pub(super) fn is_embedded(&self) -> bool {
        self.provider() == EMBEDDED
    }

    pub(super) fn provider(&self) -> &str {
        self.name.split(':').next().unwrap_or_default()
    }
}

impl Config {
    /// The model that an agent would run on, if it was chosen only as the
    /// [last resort](Self::last_resort_model).
    pub fn falls_back_to(&self, agent: &str) -> Option<&str> {
        let last_resort = self.top_model(agent).ok()?.is_last_resort();
        self.overrides.last_resort_model.as_deref().filter(|_| last_resort)
    }

    /// As [`model`](Self::model), but a base URL stays with the provider that it was given for.
    #[doc(hidden)]
    #[must_use]
    pub fn switch_model(mut self, agent: &str, model: &str) -> Self {
        let is_same = |old: Choice| old.provider() == Choice::given(model).provider();
        if !self.top_model(agent).is_ok_and(is_same) {
            self.overrides.base_url = None;
        }
        self.model(model)
    }

    pub(super) fn top_model(&self, agent: &str) -> Result<Choice, ConfigError> {
        if self.section(agent)?.get_ref().is_outside() {
            return Err(ConfigError::new(format!(
                "Agent `{agent}` runs elsewhere, and has no model."
            )));
        }
        let choice = |origin: Origin| move |name: String| Choice { name, origin };
        let in_file =
            self.lineage(agent)?.iter().find_map(|(_, it)| it.model.as_ref().map(Choice::from));
        let variable = (self.environment)("RUNSTREAM_MODEL").filter(|name| !name.trim().is_empty());
        let named = self.overrides.model.clone().map(choice(Origin::Override)).or(in_file);
        let named = named.or(variable.map(|name| name.trim().into()).map(choice(Origin::Variable)));
        if named.is_none() && self.overrides.base_url.is_some() {
            return Err(ConfigError::new(
                "A base URL needs a model too, named with the API that the server speaks, such as \
                 `openai-chat:NAME`.",
            ));
        }
        named
            .or_else(|| default_model_name_with(&*self.environment).map(choice(Origin::VendorKey)))
            .or_else(|| self.overrides.last_resort_model.clone().map(choice(Origin::LastResort)))
            .ok_or_else(|| {
                ConfigError::new(format!(
                    "Agent `{agent}` has no model. Name one as PROVIDER:NAME, set RUNSTREAM_MODEL, \
                     or set a vendor's key, such as OPENAI_API_KEY, ANTHROPIC_API_KEY or \
                     GEMINI_API_KEY."
                ))
            })
    }

    /// `redirected` names the provider that the base URL override is for.
    pub(super) async fn open_model(
        &self,
        choice: &Choice,
        redirected: &str,
    ) -> Result<Arc<dyn Model>, ConfigError> {
        if let Some(model) = self.overrides.supplied_models.get(&choice.name) {
            return Ok(model.clone());
        }
        let (provider_name, name) = self.split_model_name(choice)?;
        let base_url = self.overrides.base_url.as_ref().filter(|_| provider_name == redirected);
        let section = self.file.providers.get(provider_name);
        if provider_name == EMBEDDED && section.is_none() {
            if base_url.is_some() {
                return Err(
                    self.blame(choice, "A `local:` model runs in process and has no base URL.")
                );
            }
            return self.embedded_model(name).await.map_err(|why| self.blame(choice, why));
        }
        let mut provider = match section {
            Some(section) => self.provider(provider_name, section)?,
            None => Provider::preset(provider_name).map_err(|why| self.blame(choice, why))?,
        };
        set!(provider { base_url: base_url });
        let environment = self.environment.clone();
        let model = provider.environment(move |name| environment(name)).model(name);
        let mut model = model.map_err(|why| match section {
            Some(section) if base_url.is_none() => self.source.at(section.span(), why),
            _ => self.blame(choice, why),
        })?;
        if let Some(listing) = self.file.models.get(&choice.name).map(Spanned::get_ref) {
            let price = listing.price.as_ref().map(Spanned::get_ref).map(|given| {
                let mut price = Price::per_million_tokens(given.input, given.output);
                set!(price { cache_read: given.cache_read, cache_write: given.cache_write });
                (price.web_search, price.code_execution, price.image) =
                    (given.web_search, given.code_execution, given.image);
                price
            });
            set!(model {
                price: price,
                context_window: listing.context_window,
                profile: listing.profile.clone()
            });
        }
        Ok(Arc::new(model))
    }

    pub(super) fn split_model_name<'a>(
        &self,
        choice: &'a Choice,
    ) -> Result<(&'a str, &'a str), ConfigError> {
        let own = self.file.providers.keys().map(String::as_str);
        let known: Vec<_> = own
            .chain(Provider::preset_names().map(|name| name as &str))
            .chain([EMBEDDED])
            .collect();
        let why = match choice.name.split_once(':') {
            Some((provider, name)) if known.contains(&provider) && !name.is_empty() => {
                return Ok((provider, name));
            }
            Some((provider, _)) if !known.contains(&provider) => {
                format!("There is no provider named `{provider}`. {}", suggest(provider, known))
            }
            _ => format!(
                "Write the model `{}` as PROVIDER:NAME, where PROVIDER is one of: {}.",
                choice.name,
                known.join(", ")
            ),
        };
        Err(self.blame(choice, why))
    }

    fn blame(&self, choice: &Choice, why: impl std::fmt::Display) -> ConfigError {
        match &choice.origin {
            Origin::File(span) => self.source.at(span.clone(), why),
            Origin::Variable => ConfigError::new(format!("RUNSTREAM_MODEL: {why}")),
            _ => ConfigError::new(why),
        }
    }

    /// The provider before any secret is read. A section with no `api` adjusts the preset of its name.
    pub(super) fn bare_provider(
        &self,
        name: &str,
        section: &Spanned<ProviderSection>,
    ) -> Result<Provider, ConfigError> {
        let given = section.get_ref();
        let preset = Provider::preset(name).ok();
        let mut provider = match (given.api, &given.base_url, preset) {
            (Some(api), Some(url), _) => Provider::new(name, api, url),
            (None, _, Some(preset)) => preset,
            (Some(api), None, Some(preset)) if api.name() == name => preset,
            _ => {
                let apis: Vec<_> = crate::Dialect::ALL.iter().map(|api| api.name()).collect();
                let apis = apis.join(", ");
                let why =
                    format!("Provider `{name}` needs a `base_url` and an `api`: one of {apis}.");
                return Err(self.source.at(section.span(), why));
            }
        };
        if let (Some(_), Some(secret)) = (&given.api_key_env, &given.api_key_secret) {
            let why =
                format!("Provider `{name}` takes `api_key_env` or `api_key_secret`, not both.");
            return Err(self.source.at(secret.span(), why));
        }
        for (header, secret) in &given.headers_secret {
            provider = provider.header_secret(header, &secret.0);
        }
        set!(provider {
            api_key_secret: given.api_key_secret.as_ref().map(|secret| &secret.get_ref().0),
            base_url: &given.base_url,
            region: &given.region,
            project: &given.project,
            api_key_env: given.api_key_env.as_ref().map(|variable| &variable.get_ref().0),
            streaming: given.stream,
            prompt_caching: given.prompt_caching,
            connect_timeout: given.connect_timeout.map(|time| time.0),
            first_token_timeout: given.first_token_timeout.map(|time| time.0),
            idle_timeout: given.idle_timeout.map(|time| time.0),
        });
        Ok(provider)
    }

    fn provider(
        &self,
        name: &str,
        section: &Spanned<ProviderSection>,
    ) -> Result<Provider, ConfigError> {
        let given = section.get_ref();
        given.api_key_env.as_ref().map(|variable| self.secret(variable)).transpose()?;
        let headers = self.headers(&given.headers, &given.headers_env)?;
        let provider = self.bare_provider(name, section)?;
        Ok(headers
            .into_iter()
            .fold(provider, |provider, (name, value)| provider.header(name, value)))
    }

    #[cfg(feature = "local")]
    async fn embedded_model(&self, name: &str) -> Result<Arc<dyn Model>, String> {
        let options = crate::LoadOptions::default().progress(self.overrides.download_progress);
        let mut models = self.started.embedded_models.lock().await;
        let model = models.entry(name.into());
        let model = model.or_insert_with(|| crate::LocalModel::lazy(name, options)).clone();
        drop(models);
        if !self.overrides.loads_lazily {
            model.ready().await.map_err(|why| why.to_string())?;
        }
        Ok(Arc::new(model))
    }

    #[cfg(not(feature = "local"))]
    async fn embedded_model(&self, name: &str) -> Result<Arc<dyn Model>, String> {
        Err(format!(
            "`local:{name}` needs the cargo feature `local`, and this build has none. Choose \
             another model, or build with that feature."
        ))
    }
}
