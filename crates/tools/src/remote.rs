//! What HTTP tools and MCP servers share: addresses, headers, and errors that hold no secret.

use std::{error::Error, time::Duration};

use reqwest::{
    Client, Response, Url,
    header::{HeaderMap, HeaderName, HeaderValue},
    redirect::Policy,
};
use runstream_agent::MissingSecret;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Node and Uvicorn close an idle connection after 5 seconds. A request that crossed that closing
/// would be lost, and could not be sent again.
const IDLE_CONNECTION: Duration = Duration::from_secs(4);
const BAD_HEADER_NAME: &str = "a header's name is not valid; give the value apart from it";
/// Shorter values, such as `1` or `true`, are settings, and hiding them would garble messages.
pub(crate) const SHORTEST_SECRET: usize = 8;

/// A checked address and the headers to send to it.
pub(crate) struct Endpoint {
    pub(crate) client: Client,
    pub(crate) url: Url,
    pub(crate) headers: HeaderMap,
}

impl Endpoint {
    /// Errors quote neither the address nor a header's value.
    pub(crate) fn new(
        url: &str,
        headers: &[(String, String)],
        redirects: Policy,
    ) -> Result<Self, String> {
        let url = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.ok_or("its URL is not a valid http:// or https:// address")?;
        let headers = header_map(headers)?;

        let mut client = Client::builder()
            .redirect(redirects)
            .connect_timeout(CONNECT_TIMEOUT)
            .pool_idle_timeout(IDLE_CONNECTION)
            .user_agent(concat!("runstream/", env!("CARGO_PKG_VERSION")));
        if matches!(url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]")) {
            client = client.no_proxy();
        }
        if url.scheme() == "http" {
            // Plain HTTP should work on a system that has no certificates.
            client = client.tls_certs_only([]);
        }
        Ok(Self { client: client.build().map_err(|error| explain(&error))?, url, headers })
    }
}

/// Headers whose values are secrets of each run's user: a header's name, and then a secret's.
#[derive(Clone, Default)]
pub(crate) struct SecretHeaders(pub(crate) Vec<(String, String)>);

impl SecretHeaders {
    pub(crate) fn check(&self) -> Result<(), &'static str> {
        self.0.iter().try_for_each(|(name, secret)| {
            HeaderName::try_from(name).map_err(|_| BAD_HEADER_NAME)?;
            runstream_agent::Secrets::check_name(secret)
        })
    }

    /// Each header with its value for this user.
    pub(crate) fn values(
        &self,
        user: &runstream_agent::Secrets,
    ) -> Result<Vec<(String, String)>, MissingSecret> {
        let value = |secret| user.header_value(secret).map(String::from);
        self.0.iter().map(|(name, secret)| Ok((name.clone(), value(secret)?))).collect()
    }
}

pub(crate) fn header_map(headers: &[(String, String)]) -> Result<HeaderMap, String> {
    let mut map = HeaderMap::new();
    for (name, value) in headers {
        let name = HeaderName::try_from(name).map_err(|_| BAD_HEADER_NAME)?;
        let mut value = HeaderValue::try_from(value.trim())
            .map_err(|_| format!("the header {name} has a line break or control character"))?;
        value.set_sensitive(true);
        map.append(name, value);
    }
    Ok(map)
}

/// Reads to the end, or to the first piece that goes past `limit` bytes.
pub(crate) async fn read_past(response: &mut Response, limit: usize) -> reqwest::Result<Vec<u8>> {
    let mut body = Vec::new();
    while body.len() <= limit
        && let Some(bytes) = response.chunk().await?
    {
        body.extend_from_slice(&bytes);
    }
    Ok(body)
}

/// An error's message with those of its sources.
pub(crate) fn explain(error: &(dyn Error + 'static)) -> String {
    let mut message = error.to_string();
    for source in std::iter::successors(error.source(), |error| (*error).source()) {
        let cause = source.to_string();
        if !message.contains(&cause) {
            message = format!("{message}: {cause}");
        }
    }
    message
}

/// Configured values that a library or the other side might quote in an error.
#[derive(Default)]
pub(crate) struct Secrets(Vec<String>);

impl Secrets {
    pub(crate) fn add(&mut self, value: &str) {
        // The token of `Bearer TOKEN` may be quoted alone.
        let words = value.split_whitespace().filter(|word| word.len() >= SHORTEST_SECRET);
        self.0.extend(words.map(str::to_owned));
    }

    /// Anything after the host may be a key.
    pub(crate) fn add_endpoint(&mut self, endpoint: &Endpoint) {
        let url = &endpoint.url;
        let headers = endpoint.headers.values().filter_map(|value| value.to_str().ok());
        let values = url.query().into_iter().flat_map(|query| query.split(['&', '=']));
        let parts = [url.path(), url.username()].into_iter().chain(url.password());
        parts.chain(values).chain(headers).for_each(|value| self.add(value));
    }

    pub(crate) fn hide(&self, text: &str) -> String {
        self.0.iter().fold(text.to_owned(), |text, secret| text.replace(secret, "[hidden]"))
    }
}
