//! Google's Application Default Credentials.
//!
//! The `gcp_auth` crate reads only keys from the named file, passes by any proxy, and cannot be
//! kept from its fixed metadata server.

use std::{path::Path, sync::Arc, time::Duration};

use aws_lc_rs::{
    rand::SystemRandom,
    signature::{RSA_PKCS1_SHA256, RsaKeyPair},
};
use base64::{
    Engine,
    prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD},
};
use reqwest::Url;
use runstream_agent::ModelErrorKind as Kind;
use serde_json::{Value, json};

use super::{
    NoCredentials, Signer,
    oauth::{Bearer, Token, exchange, read_file, request, since_epoch, token, unusable},
    renewal::{InUse, Source},
};
use crate::{Provider, ProviderError, secrets::Secrets};

const SCOPE: &str = "https://www.googleapis.com/auth/cloud-platform";
const TOKEN_URL: &str = "https://oauth2.googleapis.com/token";
const METADATA_HOST: &str = "metadata.google.internal";
const ADVICE: &str =
    "run `gcloud auth application-default login`, or set GOOGLE_APPLICATION_CREDENTIALS";
const HOUR: Duration = Duration::from_secs(3600);

#[derive(PartialEq)]
enum Google {
    /// It is read for each token, so that it can be replaced.
    File(String),
    Metadata {
        host: String,
    },
}

pub(super) fn signer(provider: &Provider, base: &Url) -> Result<Arc<dyn Signer>, ProviderError> {
    static SOURCES: InUse<Google> = InUse::new();
    let mut quota_project = provider.variable("GOOGLE_CLOUD_QUOTA_PROJECT");
    let source = if let Some(path) = file(provider) {
        let file =
            read(&path).map_err(|error| ProviderError::new(format!("vertex {}", error.why)))?;
        quota_project = quota_project.or(file["quota_project_id"].as_str().map(String::from));
        Google::File(path)
    } else {
        // The machine's own identity goes to another address only if that is asked for.
        let is_googles = base.host_str().is_some_and(|host| host.ends_with(".googleapis.com"));
        let is_off =
            provider.variable("NO_GCE_CHECK").is_some_and(|it| it.eq_ignore_ascii_case("true"));
        let host =
            provider.variable("GCE_METADATA_HOST").or(is_googles.then(|| METADATA_HOST.into()));
        let missing = || ProviderError::new(format!("vertex needs credentials: {ADVICE}"));
        Google::Metadata { host: host.filter(|_| !is_off).ok_or_else(missing)? }
    };
    let beside = quota_project.map(|project| ("x-goog-user-project", project));
    Ok(Arc::new(Bearer { token: SOURCES.share(source), beside }))
}

pub(super) fn project_of_credentials(provider: &Provider) -> Option<String> {
    let file = read(&file(provider)?).ok()?;
    file["project_id"].as_str().or(file["quota_project_id"].as_str()).map(String::from)
}

/// The file that is named, or else the one that `gcloud` wrote.
fn file(provider: &Provider) -> Option<String> {
    provider.variable("GOOGLE_APPLICATION_CREDENTIALS").or_else(|| {
        let in_home = || Some(format!("{}/.config/gcloud", provider.variable("HOME")?));
        let folder = provider.variable("CLOUDSDK_CONFIG").or_else(in_home)?;
        Some(format!("{folder}/application_default_credentials.json"))
            .filter(|it| Path::new(it).exists())
    })
}

fn read(path: &str) -> Result<Value, NoCredentials> {
    serde_json::from_str(&read_file(path)?)
        .map_err(|why| unusable(format!("cannot read {path}: {why}")))
}

impl Source for Google {
    type Credentials = String;

    async fn fetch(&self) -> Result<Token, NoCredentials> {
        let host = match self {
            Self::File(path) => return from_file(&read(path)?).await,
            Self::Metadata { host } => host,
        };
        let url =
            format!("http://{host}/computeMetadata/v1/instance/service-accounts/default/token");
        match request(&url, &[("metadata-flavor", "Google")], None, Secrets::default()).await {
            Ok(answer) => token(&answer),
            Err(error) if error.kind == Kind::Connection => {
                Err(unusable(format!("{}. Outside Google Cloud, {ADVICE}", error.why)))
            }
            Err(error) => Err(error),
        }
    }
}

async fn from_file(file: &Value) -> Result<Token, NoCredentials> {
    let own = own_token(file.get("source_credentials").unwrap_or(file)).await?;
    let Some(url) = file["service_account_impersonation_url"].as_str() else { return Ok(own) };
    let body = json!({"scope": [SCOPE], "lifetime": "3600s", "delegates": file["delegates"]});
    let bearer = format!("Bearer {}", own.0);
    let headers = [("authorization", &*bearer), ("content-type", "application/json")];
    let answer = request(url, &headers, Some(body.to_string()), Secrets::default()).await?;
    Ok((token(&answer)?.0, HOUR))
}

async fn own_token(file: &Value) -> Result<Token, NoCredentials> {
    let url = file["token_uri"].as_str().unwrap_or(TOKEN_URL);
    match field(file, "type")? {
        "authorized_user" => {
            let mut form = vec![("grant_type", "refresh_token")];
            for name in ["client_id", "client_secret", "refresh_token"] {
                form.push((name, field(file, name)?));
            }
            exchange(url, &form).await
        }
        "service_account" => {
            let grant = "urn:ietf:params:oauth:grant-type:jwt-bearer";
            exchange(url, &[("grant_type", grant), ("assertion", &assertion(file)?)]).await
        }
        "external_account" => {
            let subject = subject_token(&file["credential_source"]).await?;
            let project = file.get("workforce_pool_user_project");
            let options = project.map(|project| json!({"userProject": project}).to_string());
            let mut form = vec![
                ("grant_type", "urn:ietf:params:oauth:grant-type:token-exchange"),
                ("requested_token_type", "urn:ietf:params:oauth:token-type:access_token"),
                ("scope", SCOPE),
                ("audience", field(file, "audience")?),
                ("subject_token_type", field(file, "subject_token_type")?),
                ("subject_token", subject.trim()),
            ];
            form.extend(options.as_deref().map(|options| ("options", options)));
            exchange(field(file, "token_url")?, &form).await
        }
        other => Err(unusable(format!("Google credentials of the type {other} are not supported"))),
    }
}

fn field<'a>(file: &'a Value, name: &str) -> Result<&'a str, NoCredentials> {
    file[name].as_str().ok_or_else(|| unusable(format!("the Google credentials have no `{name}`")))
}

/// A JSON Web Token, signed with a service account's key.
fn assertion(file: &Value) -> Result<String, NoCredentials> {
    let now = since_epoch().as_secs();
    let header = json!({"alg": "RS256", "typ": "JWT", "kid": file["private_key_id"]});
    let claims = json!({"iss": field(file, "client_email")?, "scope": SCOPE, "aud": TOKEN_URL,
        "iat": now, "exp": now + HOUR.as_secs()});
    let text =
        [header, claims].map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string())).join(".");

    let lines = field(file, "private_key")?.lines().filter(|line| !line.starts_with("-----"));
    let key = BASE64_STANDARD.decode(lines.collect::<String>()).ok();
    let signature = key.and_then(|key| {
        let key = RsaKeyPair::from_pkcs8(&key).ok()?;
        let mut signature = vec![0; key.public_modulus_len()];
        key.sign(&RSA_PKCS1_SHA256, &SystemRandom::new(), text.as_bytes(), &mut signature).ok()?;
        Some(signature)
    });
    let signature =
        signature.ok_or_else(|| unusable("`private_key` is not an RSA key in PKCS #8"))?;
    Ok(format!("{text}.{}", BASE64_URL_SAFE_NO_PAD.encode(signature)))
}

/// What another identity provider says of this workload.
async fn subject_token(source: &Value) -> Result<String, NoCredentials> {
    let text = match (source["file"].as_str(), source["url"].as_str()) {
        (Some(path), _) => read_file(path)?,
        (_, Some(url)) if source.get("environment_id").is_none() => {
            let headers = source["headers"].as_object().into_iter().flatten();
            let headers: Vec<_> =
                headers.filter_map(|(name, it)| Some((&**name, it.as_str()?))).collect();
            request(url, &headers, None, Secrets::default()).await?
        }
        _ => return Err(unusable("only a file or a URL is supported as a `credential_source`")),
    };
    let Some(name) = source["format"]["subject_token_field_name"].as_str() else { return Ok(text) };
    field(&serde_json::from_str(&text).unwrap_or_default(), name).map(String::from)
}
