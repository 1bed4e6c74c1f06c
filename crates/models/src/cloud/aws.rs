//! AWS's credential chain, and Signature Version 4.
//!
//! AWS's crates trace what they fetch and sign, so they run with tracing turned off.

use std::{
    collections::HashMap,
    error::Error,
    sync::Arc,
    time::{Duration, SystemTime},
};

use aws_config::{BehaviorVersion, Region};
use aws_credential_types::{
    Credentials,
    provider::{ProvideCredentials, error::CredentialsError},
};
use aws_sigv4::{
    http_request::{SignableBody, SignableRequest, SigningSettings, sign},
    sign::v4::SigningParams,
};
use aws_smithy_runtime_api::client::result::ConnectorError;
use futures_util::{FutureExt, future::BoxFuture};
use reqwest::{Url, header::HeaderMap};
use runstream_agent::ModelErrorKind as Kind;
use tracing::{instrument::WithSubscriber, subscriber::NoSubscriber};

use super::{
    NoCredentials, Signer, aws_http,
    renewal::{InUse, Renewing, Source},
};
use crate::{Provider, endpoint::set_header};

/// How long credentials with no end are kept, so that a change to their file is seen.
const USUAL_LIFE: Duration = Duration::from_secs(15 * 60);

pub(super) struct Aws {
    region: String,
    credentials: Arc<Renewing<Chain>>,
}

#[derive(PartialEq)]
struct Chain {
    region: String,
    /// The chain's first link, read through the provider's own view of the environment.
    from_variables: Option<Credentials>,
}

impl Aws {
    pub(super) fn new(provider: &Provider, region: String) -> Self {
        static CHAINS: InUse<Chain> = InUse::new();
        let key =
            provider.variable("AWS_ACCESS_KEY_ID").zip(provider.variable("AWS_SECRET_ACCESS_KEY"));
        let from_variables = key.map(|(id, secret)| {
            Credentials::new(
                id,
                secret,
                provider.variable("AWS_SESSION_TOKEN"),
                None,
                "environment",
            )
        });
        Self { credentials: CHAINS.share(Chain { region: region.clone(), from_variables }), region }
    }

    fn add_signature(
        &self,
        credentials: Credentials,
        url: &Url,
        headers: &mut HeaderMap,
        body: &[u8],
    ) -> Result<Vec<String>, Box<dyn Error>> {
        let mut hidden = vec![credentials.access_key_id().to_owned()];
        hidden.extend(credentials.session_token().map(String::from));
        let identity = credentials.into();
        let parameters = SigningParams::builder()
            .identity(&identity)
            .region(&self.region)
            .name("bedrock")
            .time(SystemTime::now())
            .settings(SigningSettings::default())
            .build()?;
        // A proxy may change any other header.
        let signed = headers
            .iter()
            .filter(|(name, _)| *name == "content-type" || name.as_str().starts_with("x-amz"))
            .filter_map(|(name, value)| Some((name.as_str(), value.to_str().ok()?)));
        let request =
            SignableRequest::new("POST", url.as_str(), signed, SignableBody::Bytes(body))?;
        let (additions, signature) = sign(request, &parameters.into())?.into_parts();
        additions.headers().try_for_each(|(name, value)| set_header(headers, name, value))?;
        hidden.push(signature);
        Ok(hidden)
    }
}

impl Signer for Aws {
    fn sign<'a>(
        &'a self,
        url: &'a Url,
        headers: &'a mut HeaderMap,
        body: &'a [u8],
    ) -> BoxFuture<'a, Result<Vec<String>, NoCredentials>> {
        Box::pin(async move {
            let credentials = self.credentials.get().await?;
            let sign = || self.add_signature(credentials, url, headers, body);
            tracing::subscriber::with_default(NoSubscriber::new(), sign)
                .map_err(|error| NoCredentials { kind: Kind::Auth, why: error.to_string() })
        })
    }

    fn forget(&self) {
        self.credentials.forget();
    }
}

impl Source for Chain {
    type Credentials = Credentials;

    async fn fetch(&self) -> Result<(Credentials, Duration), NoCredentials> {
        let credentials = match &self.from_variables {
            Some(credentials) => credentials.clone(),
            None => self.ask().with_subscriber(NoSubscriber::new()).await.map_err(explain)?,
        };
        let left = |end: SystemTime| end.duration_since(SystemTime::now()).unwrap_or_default();
        let life = credentials.expiry().map_or(USUAL_LIFE, left);
        Ok((credentials, life))
    }
}

impl Chain {
    /// The chain is built anew each time, since it reads its files only once.
    async fn ask(&self) -> Result<Credentials, CredentialsError> {
        let loader = aws_config::defaults(BehaviorVersion::latest())
            .region(Region::new(self.region.clone()))
            .http_client(aws_http::client());
        let chain = Box::pin(loader.load()).await.credentials_provider();
        chain.ok_or_else(CredentialsError::not_loaded_no_source)?.provide_credentials().await
    }
}

fn explain(error: CredentialsError) -> NoCredentials {
    let causes = || std::iter::successors(Some(&error as &dyn Error), |&error| error.source());
    let kind = match error {
        CredentialsError::CredentialsNotLoaded(_) => {
            let why = "AWS's credential chain found none. Set AWS_BEARER_TOKEN_BEDROCK, or \
                       AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE";
            return NoCredentials { kind: Kind::Auth, why: why.into() };
        }
        CredentialsError::ProviderTimedOut(_) => Kind::Timeout,
        _ if causes().any(|cause| cause.is::<ConnectorError>()) => Kind::Connection,
        _ => Kind::Auth,
    };
    NoCredentials { kind, why: causes().map(ToString::to_string).collect::<Vec<_>>().join(": ") }
}

/// The region of the profile in use, from AWS's own files.
pub(super) fn region_of_profile(provider: &Provider) -> Option<String> {
    let names = ["HOME", "AWS_PROFILE", "AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"];
    let set =
        names.into_iter().filter_map(|name| Some((name.to_owned(), provider.variable(name)?)));
    let variables = set.collect::<HashMap<_, _>>().into();
    let (disk, files) = Default::default();
    // It reads its files without waiting, so it is done at once.
    let loading = aws_config::profile::load(&disk, &variables, &files, None);
    let profiles = loading.with_subscriber(NoSubscriber::new()).now_or_never()?.ok()?;
    profiles.get("region").map(String::from)
}
