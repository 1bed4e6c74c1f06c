//! Bearer tokens, and the requests that fetch them.

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use futures_util::future::BoxFuture;
use reqwest::{Url, header::HeaderMap};
use runstream_agent::ModelErrorKind as Kind;
use serde_json::Value;

use super::{
    NoCredentials, Signer, escape,
    fetch::{CONNECT_TIMEOUT, client_for, small_body},
    renewal::{Renewing, Source},
};
use crate::{endpoint::set_header, failure, secrets::Secrets};

/// A token, and how long it holds.
pub(super) type Token = (String, Duration);

/// The life of a token that comes without one.
const SHORT_LIFE: Duration = Duration::from_secs(600);
/// The fields of a form that are no secret.
const PUBLIC: &[&str] = &["audience", "client_id", "grant_type", "scope"];

pub(super) struct Bearer<S: Source> {
    pub(super) token: Arc<Renewing<S>>,
    /// One more header that goes with the token.
    pub(super) beside: Option<(&'static str, String)>,
}

impl<S: Source<Credentials = String>> Signer for Bearer<S> {
    fn sign<'a>(
        &'a self,
        _: &'a Url,
        headers: &'a mut HeaderMap,
        _: &'a [u8],
    ) -> BoxFuture<'a, Result<Vec<String>, NoCredentials>> {
        Box::pin(async move {
            let token = self.token.get().await?;
            set_header(headers, "authorization", &format!("Bearer {token}")).map_err(unusable)?;
            if let Some((name, value)) =
                self.beside.as_ref().filter(|it| !headers.contains_key(it.0))
            {
                set_header(headers, name, value).map_err(unusable)?;
            }
            Ok(vec![token])
        })
    }

    fn forget(&self) {
        self.token.forget();
    }
}

/// A failure that trying again will not mend.
pub(super) fn unusable(why: impl ToString) -> NoCredentials {
    NoCredentials { kind: Kind::Auth, why: why.to_string() }
}

pub(super) fn read_file(path: &str) -> Result<String, NoCredentials> {
    std::fs::read_to_string(path).map_err(|error| {
        // What does not look like a path may be the file's content.
        let name = if path.contains(['{', '\n']) { "the file of credentials" } else { path };
        unusable(format!("cannot read {name}: {error}"))
    })
}

/// Trades a form for a token.
pub(super) async fn exchange(url: &str, form: &[(&str, &str)]) -> Result<Token, NoCredentials> {
    let fields: Vec<_> =
        form.iter().map(|(name, value)| format!("{name}={}", escape(value))).collect();
    let mut secrets = Secrets::default();
    form.iter()
        .filter(|(name, _)| !PUBLIC.contains(name))
        .for_each(|(_, value)| secrets.add(value));
    let headers = [("content-type", "application/x-www-form-urlencoded")];
    token(&request(url, &headers, Some(fields.join("&")), secrets).await?)
}

/// The body of a successful response. The request is a POST if it has a body, and else a GET.
pub(super) async fn request(
    url: &str,
    headers: &[(&str, &str)],
    body: Option<String>,
    mut secrets: Secrets,
) -> Result<String, NoCredentials> {
    let url =
        Url::parse(url).map_err(|why| unusable(format!("their address is not usable: {why}")))?;
    let host = url.origin().ascii_serialization();
    let unreachable = |error: reqwest::Error| {
        let error = error.without_url();
        let causes =
            std::iter::successors(Some(&error as &dyn std::error::Error), |&it| it.source());
        let cause = causes.last().map(ToString::to_string).unwrap_or_default();
        NoCredentials {
            kind: Kind::Connection,
            why: format!("{host} could not be reached: {cause}"),
        }
    };
    let client = client_for(&url, CONNECT_TIMEOUT).map_err(unreachable)?;
    let mut request = match body {
        Some(body) => client.post(url).body(body),
        None => client.get(url),
    };
    for (name, value) in headers {
        if !name.starts_with("metadata") {
            secrets.add_named(name, value);
        }
        request = request.header(*name, *value);
    }
    let response = request.send().await.map_err(unreachable)?;
    let status = response.status();
    let body =
        String::from_utf8_lossy(&small_body(response).await.map_err(unreachable)?).into_owned();
    if status.is_success() {
        return Ok(body);
    }
    let parsed: Value = serde_json::from_str(&body).unwrap_or_default();
    let described = parsed["error_description"].as_str().map(String::from);
    let said = described.unwrap_or_else(|| failure::sort(None, &body, Default::default()).said);
    let kind = match status.as_u16() {
        429 => Kind::RateLimited,
        408 | 410 | 500.. => Kind::Server,
        _ => Kind::Auth,
    };
    let why = format!("{host} answered {}: {}", status.as_u16(), secrets.quote(&said));
    Err(NoCredentials { kind, why })
}

/// Reads an answer that holds a token. It is never quoted, in case it holds one in another form.
pub(super) fn token(answer: &str) -> Result<Token, NoCredentials> {
    let answer: Value = serde_json::from_str(answer).unwrap_or_default();
    let token = ["access_token", "accessToken"].into_iter().find_map(|name| answer[name].as_str());
    let token =
        token.filter(|it| !it.is_empty()).ok_or_else(|| unusable("the answer held no token"))?;
    let seconds = |name: &str| {
        let seconds = answer[name].as_u64().or_else(|| answer[name].as_str()?.parse().ok());
        seconds.map(Duration::from_secs)
    };
    // A metadata server may give a token that it has kept, with the life that it had when new.
    let until_end = seconds("expires_on").map(|end| end.saturating_sub(since_epoch()));
    let life = [seconds("expires_in"), until_end].into_iter().flatten().min();
    Ok((token.into(), life.unwrap_or(SHORT_LIFE)))
}

pub(super) fn since_epoch() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}
