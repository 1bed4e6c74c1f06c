//! The clouds that sell models: where they are, and how a request proves whose it is.

#![cfg_attr(
    not(all(feature = "azure", feature = "bedrock", feature = "vertex")),
    allow(
        dead_code,
        unreachable_patterns,
        reason = "what the clouds share is here in every build"
    )
)]

#[cfg(feature = "bedrock")]
mod aws;
#[cfg(feature = "bedrock")]
mod aws_http;
#[cfg(feature = "azure")]
mod entra;
#[cfg(any(feature = "azure", feature = "bedrock", feature = "vertex"))]
mod fetch;
#[cfg(feature = "vertex")]
mod google;
#[cfg(any(feature = "azure", feature = "vertex"))]
mod oauth;
#[cfg(any(feature = "azure", feature = "bedrock", feature = "vertex"))]
mod renewal;

use std::sync::Arc;

use futures_util::future::BoxFuture;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::{Url, header::HeaderMap};
use runstream_agent::ModelErrorKind;

use crate::{Dialect, Provider, ProviderError, endpoint::is_exposed, preset::Vendor};

/// Proves whose a request is, with credentials that may have to be fetched first.
pub(crate) trait Signer: Send + Sync {
    /// Adds its headers, and gives the values in them that must not be shown.
    fn sign<'a>(
        &'a self,
        url: &'a Url,
        headers: &'a mut HeaderMap,
        body: &'a [u8],
    ) -> BoxFuture<'a, Result<Vec<String>, NoCredentials>>;

    /// Drops credentials that were refused, so that the next request fetches others.
    fn forget(&self);
}

/// Why a request could not be signed.
#[derive(Clone, Debug)]
pub(crate) struct NoCredentials {
    pub(crate) kind: ModelErrorKind,
    pub(crate) why: String,
}

/// A signer if there is one, and what to say if the server refuses the request.
type Signing = (Option<Arc<dyn Signer>>, String);

/// Only a preset has one: a provider that the user defines gets no credentials that it does not name.
#[derive(PartialEq)]
pub(crate) enum Cloud {
    None,
    Aws { region: Option<String> },
    Google { project: String, region: String },
    Azure,
}

impl Cloud {
    pub(crate) fn of(provider: &Provider) -> Result<Self, ProviderError> {
        let (name, vendor) = (&provider.name, provider.preset.map(|preset| preset.vendor));
        let refuse = |why: String| Err(ProviderError::new(why));
        match vendor {
            _ if provider.dialect == Dialect::Bedrock && !cfg!(feature = "bedrock") => {
                refuse(lacks_feature(name, "bedrock"))
            }
            Some(Vendor::Vertex) if !cfg!(feature = "vertex") => {
                refuse(lacks_feature(name, "vertex"))
            }
            Some(Vendor::Vertex) => {
                let names = ["GOOGLE_CLOUD_PROJECT", "ANTHROPIC_VERTEX_PROJECT_ID"];
                let project = setting(provider, &provider.project, &names);
                #[cfg(feature = "vertex")]
                let project = project.or_else(|| google::project_of_credentials(provider));
                let Some(project) = project else {
                    let advice = "set GOOGLE_CLOUD_PROJECT, or `project` for the provider";
                    return refuse(format!("vertex needs a project: {advice}"));
                };
                let names = ["GOOGLE_CLOUD_LOCATION", "CLOUD_ML_REGION"];
                let region = setting(provider, &provider.region, &names).unwrap_or("global".into());
                Ok(Self::Google { project, region: checked_region(region)? })
            }
            _ if provider.project.is_some() => {
                refuse(format!("{name} has no `project`; only `vertex` has one"))
            }
            Some(Vendor::Bedrock) => {
                let region =
                    setting(provider, &provider.region, &["AWS_REGION", "AWS_DEFAULT_REGION"]);
                #[cfg(feature = "bedrock")]
                let region = region.or_else(|| aws::region_of_profile(provider));
                Ok(Self::Aws { region: region.map(checked_region).transpose()? })
            }
            _ if provider.region.is_some() => {
                refuse(format!("{name} has no `region`; only `bedrock` and `vertex` have one"))
            }
            Some(Vendor::Azure) => Ok(Self::Azure),
            _ => Ok(Self::None),
        }
    }

    /// The cloud's own address, where that follows from the region.
    pub(crate) fn base_url(&self) -> Result<Option<String>, ProviderError> {
        Ok(match self {
            Self::Aws { region } => {
                let region = region.as_ref().ok_or_else(no_aws_region)?;
                Some(format!("https://bedrock-runtime.{region}.amazonaws.com"))
            }
            Self::Google { region, .. } => Some(match region.as_str() {
                "global" => "https://aiplatform.googleapis.com".into(),
                "us" | "eu" => format!("https://aiplatform.{region}.rep.googleapis.com"),
                _ => format!("https://{region}-aiplatform.googleapis.com"),
            }),
            Self::Azure | Self::None => None,
        })
    }

    /// For a provider that has no key. `advice` says how to give it one.
    pub(crate) fn signer(
        &self,
        provider: &Provider,
        base: &Url,
        advice: String,
    ) -> Result<Signing, ProviderError> {
        let name = &provider.name;
        match self {
            _ if is_exposed(base) => Ok((
                None,
                format!("Credentials for {name} are not sent over plain HTTP: use HTTPS. {advice}"),
            )),
            #[cfg(feature = "bedrock")]
            Self::Aws { region } => {
                let signer = aws::Aws::new(provider, region.clone().ok_or_else(no_aws_region)?);
                let advice = "Check the AWS credentials, and that they allow \
                              bedrock:InvokeModelWithResponseStream on this model.";
                Ok((Some(Arc::new(signer)), advice.into()))
            }
            #[cfg(feature = "vertex")]
            Self::Google { .. } => {
                let advice = "Check the Google credentials, and that they have the role \
                              Vertex AI User in the project.";
                Ok((Some(google::signer(provider, base)?), advice.into()))
            }
            #[cfg(feature = "azure")]
            Self::Azure => Ok(match entra::signer(provider, base) {
                Some(signer) => {
                    let advice = "Check that the Entra identity has the role Cognitive Services \
                                  OpenAI User, or set AZURE_OPENAI_API_KEY.";
                    (Some(signer), advice.into())
                }
                None => (None, advice),
            }),
            #[cfg(not(feature = "azure"))]
            Self::Azure => Ok((None, format!("{advice} {}.", lacks_feature("Entra", "azure")))),
            _ => Ok((None, advice)),
        }
    }
}

/// What was given, or else the first of these variables that is set.
fn setting(provider: &Provider, given: &Option<String>, variables: &[&str]) -> Option<String> {
    given.clone().or_else(|| variables.iter().find_map(|name| provider.variable(name)))
}

/// A region becomes part of a host's name, so it must not be able to name another host.
fn checked_region(region: String) -> Result<String, ProviderError> {
    let is_plain = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-';
    match !region.is_empty() && region.bytes().all(is_plain) {
        true => Ok(region),
        false => Err(ProviderError::new(format!(
            "{region:?} is not a region; use only lower-case letters, digits and `-`"
        ))),
    }
}

fn no_aws_region() -> ProviderError {
    ProviderError::new("bedrock needs a region: set AWS_REGION, or `region` for the provider")
}

fn lacks_feature(what: &str, feature: &str) -> String {
    format!("{what} needs the cargo feature `{feature}`, and this build has none")
}

/// Text as one segment of a path, or as one value of a form.
pub(crate) fn escape(text: &str) -> String {
    let reserved = const { &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~') };
    utf8_percent_encode(text, reserved).to_string()
}
