//! A provider's settings, checked and resolved for one model.

mod path;

use std::{net::IpAddr, sync::Arc, time::Duration};

use reqwest::{
    Url,
    header::{HeaderMap, HeaderName, HeaderValue},
};

use self::path::request_url;
use crate::{
    Dialect, Profile, Provider, ProviderError,
    cloud::{Cloud, Signer},
    preset::{ANTHROPIC_TOKEN, Vendor},
    profile::look_up,
    provider::{Key, trimmed},
    secrets::Secrets,
    transport::Deadlines,
    wire::Target,
};

#[derive(Clone)]
pub(crate) struct Endpoint {
    /// `provider:model`.
    pub(crate) name: String,
    pub(crate) target: Arc<Target>,
    /// The user's corrections, which the target has had.
    pub(crate) profile: Profile,
    pub(crate) url: Url,
    pub(crate) headers: HeaderMap,
    /// Those that each request adds for its user.
    pub(crate) secret_headers: Vec<SecretHeader>,
    /// Adds a cloud's credentials to each request, where there is no key.
    pub(crate) signer: Option<Arc<dyn Signer>>,
    pub(crate) secrets: Secrets,
    /// What to do if the server refuses the key.
    pub(crate) key_advice: String,
    pub(crate) deadlines: Deadlines,
}

/// A header whose value is a prefix and then a secret of the run's user.
#[derive(Clone)]
pub(crate) struct SecretHeader {
    pub(crate) name: String,
    pub(crate) prefix: &'static str,
    pub(crate) secret: String,
}

impl SecretHeader {
    fn new(name: &str, prefix: &'static str, secret: &str) -> Result<Self, ProviderError> {
        set_header(&mut HeaderMap::new(), name, "")?;
        runstream_agent::Secrets::check_name(secret).map_err(ProviderError::new)?;
        Ok(Self { name: name.into(), prefix, secret: secret.into() })
    }
}

impl Endpoint {
    pub(crate) fn resolve(provider: &Provider, model: &str) -> Result<Self, ProviderError> {
        let cloud = Cloud::of(provider)?;
        let (base, chosen) = base_url(provider, &cloud)?;
        let host = base.host_str().unwrap_or_default();
        let assumed = provider.preset.map_or(Vendor::Unknown, |preset| preset.vendor);
        let vendor = Vendor::of_url(&base).unwrap_or(assumed);
        let needs_key = !chosen && !vendor.is_self_hosted() && cloud == Cloud::None;
        let (key, mut key_advice) = key(provider, &base, needs_key)?;
        let mut signer = None;
        if key.is_none() && matches!(provider.key, Key::Usual) && cloud != Cloud::None {
            (signer, key_advice) = cloud.signer(provider, &base, key_advice)?;
        }
        let is_token = key_variable(provider) == Some(ANTHROPIC_TOKEN);

        let is_claude = vendor == Vendor::Vertex && model.contains("claude");
        let dialect = if is_claude { Dialect::Anthropic } else { provider.dialect };
        let target = Target {
            dialect,
            vendor,
            model: model.to_owned(),
            server: format!("{}/{dialect}@{host}", provider.name),
            traits: look_up(dialect, vendor, model),
            streaming: provider.streaming,
            prompt_caching: provider.prompt_caching,
        };
        let mut secrets = Secrets::default();
        secrets.add_url(&base);
        let mut headers = target.headers();
        let (key_header, prefix) = match (dialect, vendor) {
            (Dialect::Anthropic, _) if !is_token && !is_claude => ("x-api-key", ""),
            (Dialect::Gemini, _) => ("x-goog-api-key", ""),
            (_, Vendor::Azure) => ("api-key", ""),
            _ => ("authorization", "Bearer "),
        };
        if let Some(key) = key {
            secrets.add(&key);
            set_header(&mut headers, key_header, &format!("{prefix}{key}"))?;
        }
        let mut secret_headers = Vec::new();
        if let Key::Secret(secret) = &provider.key {
            secret_headers.push(SecretHeader::new(key_header, prefix, secret)?);
        }
        for (name, secret) in &provider.secret_headers {
            secret_headers.push(SecretHeader::new(name, "", secret)?);
        }
        for (name, value) in &provider.headers {
            secrets.add_named(name, value);
            set_header(&mut headers, name, value)?;
        }
        let patience = Duration::from_secs(if provider.streaming { 600 } else { 1800 });
        let deadlines = Deadlines {
            connect: provider.connect_timeout,
            first_token: provider.first_token_timeout.unwrap_or(patience),
            idle: provider.idle_timeout,
        };
        let (name, url) =
            (format!("{}:{model}", provider.name), request_url(base, &target, &cloud));
        let profile = Profile::default();
        Ok(Self {
            name,
            target: Arc::new(target),
            profile,
            url,
            headers,
            secret_headers,
            signer,
            secrets,
            key_advice,
            deadlines,
        })
    }

    pub(crate) fn correct(&mut self, profile: Profile) {
        self.profile.merge(profile);
        let Target { dialect, vendor, model, traits, .. } = Arc::make_mut(&mut self.target);
        *traits = look_up(*dialect, *vendor, self.profile.like.as_ref().unwrap_or(model));
        traits.apply(&self.profile);
    }

    /// The URL without the parts that may hold a key.
    pub(crate) fn address(&self) -> String {
        format!("{}{}", self.url.origin().ascii_serialization(), self.url.path())
    }
}

pub(crate) fn set_header(
    headers: &mut HeaderMap,
    name: &str,
    value: &str,
) -> Result<(), ProviderError> {
    // A bad name is not shown: it may be a whole `Name: key` line.
    let name = HeaderName::try_from(name).map_err(|_| {
        ProviderError::new("an extra header has an illegal name; use only letters, digits and `-`")
    })?;
    let mut value = HeaderValue::try_from(value.trim()).map_err(|_| {
        ProviderError::new(format!(
            "the header {name} holds a line break or control character; remove it"
        ))
    })?;
    value.set_sensitive(true);
    headers.insert(name, value);
    Ok(())
}

pub(crate) fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default();
    let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
    host == "localhost"
        || address.is_ok_and(|address| address.is_loopback() || address.is_unspecified())
}

/// Whether others on the network could read what is sent there.
pub(crate) fn is_exposed(url: &Url) -> bool {
    url.scheme() == "http" && !is_loopback(url)
}

/// The base URL, and whether the user chose it.
fn base_url(provider: &Provider, cloud: &Cloud) -> Result<(Url, bool), ProviderError> {
    let name = &provider.name;
    let variable = provider.preset.and_then(|preset| preset.url_variable);
    let from_variable =
        variable.and_then(|variable| Some((variable, provider.variable(variable)?)));
    let usual = provider.preset.and_then(|preset| preset.base_url);
    let (text, source, chosen) = match (&provider.base_url, from_variable) {
        (Some(url), _) => (url.clone(), format!("the base URL of {name}"), true),
        (None, Some((variable @ "OLLAMA_HOST", host))) if !host.contains("://") => {
            let has_port = host.rsplit(']').next().is_some_and(|rest| rest.contains(':'));
            (
                format!("http://{host}{}", if has_port { "" } else { ":11434" }),
                variable.into(),
                true,
            )
        }
        (None, Some((variable, url))) => (url, variable.into(), true),
        (None, None) => match cloud.base_url()?.or(usual.map(String::from)) {
            Some(url) => (url, name.clone(), false),
            None => {
                let variable = variable.unwrap_or("a base URL");
                return Err(ProviderError::new(format!("{name} needs an address: set {variable}")));
            }
        },
    };
    // The text is not shown: it may hold a key.
    let fault = match Url::parse(&text) {
        Ok(url) if matches!(url.scheme(), "http" | "https") => return Ok((url, chosen)),
        Err(error) if text.contains("://") => error.to_string(),
        _ => "it must start with http:// or https://".into(),
    };
    Err(ProviderError::new(format!(
        "{source} is not usable: {fault}, as in http://127.0.0.1:8080/v1"
    )))
}

/// The variable that the key is read from.
fn key_variable(provider: &Provider) -> Option<&str> {
    match &provider.key {
        Key::Given(_) | Key::Secret(_) => None,
        Key::Variable(variable) => Some(variable),
        Key::Usual => {
            let mut usual = provider.preset?.key_variables.iter().copied();
            usual.find(|variable| provider.variable(variable).is_some())
        }
    }
}

/// The key to send, and what to say if the server wants another.
fn key(
    provider: &Provider,
    base: &Url,
    needed: bool,
) -> Result<(Option<String>, String), ProviderError> {
    let name = &provider.name;
    let usual = provider.preset.map_or(&[][..], |preset| preset.key_variables);
    let (key, source) = match &provider.key {
        Key::Given(key) => (trimmed(key.clone()), format!("the key given for {name}")),
        Key::Secret(secret) => (None, format!("the user's secret `{secret}`")),
        Key::Variable(variable) => {
            let key = provider.variable(variable).ok_or_else(|| unset_variable(name, variable))?;
            (Some(key), format!("the key in {variable}"))
        }
        Key::Usual => {
            let found = key_variable(provider).and_then(|it| Some((it, provider.variable(it)?)));
            match (found, usual.first()) {
                (Some((variable, _)), _) if is_exposed(base) => {
                    let advice = format!(
                        "{variable} is not sent to another machine over plain HTTP: use HTTPS, or name it in `api_key_env`."
                    );
                    return Ok((None, advice));
                }
                (Some((variable, key)), _) => (Some(key), format!("the key in {variable}")),
                (None, Some(variable)) if needed => return Err(unset_variable(name, variable)),
                (None, Some(variable)) => {
                    return Ok((None, format!("No key was sent: set {variable}.")));
                }
                (None, None) => {
                    return Ok((None, format!("No key was sent: set `api_key_env` for {name}.")));
                }
            }
        }
    };
    if key.as_ref().is_some_and(|key| !key.bytes().all(|byte| byte.is_ascii_graphic())) {
        return Err(ProviderError::new(format!(
            "{source} holds a line break, a space or a character that is not ASCII; copy it again"
        )));
    }
    Ok((key, format!("Check {source}.")))
}

fn unset_variable(provider: &str, variable: &str) -> ProviderError {
    // Something that does not look like a variable's name is probably the key itself.
    let plain = variable.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    let has = |test: fn(&u8) -> bool| variable.as_bytes().iter().any(test);
    let random = variable.len() >= 20 && has(u8::is_ascii_lowercase) && has(u8::is_ascii_digit);
    ProviderError::new(match plain && !random && !variable.is_empty() {
        true => format!("{provider} needs a key: set the environment variable {variable}"),
        false => format!(
            "`api_key_env` of {provider} names no variable that is set; give a variable's name, not the key"
        ),
    })
}
