//! What HTTP tools and MCP servers share: addresses, headers, and errors that hold no secret.

use std::{error::Error, time::Duration};

use reqwest::{
    Client, Response, Url,
    header::{HeaderMap, HeaderName, HeaderValue},
    redirect::Policy,
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Shorter values, such as `1` or `true`, are settings, and hiding them would garble messages.
const SHORTEST_SECRET: usize = 8;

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
        let headers = headers.iter().map(|(name, value)| {
            let name = HeaderName::try_from(name)
                .map_err(|_| "a header's name is not valid; give the value apart from it")?;
            let mut value = HeaderValue::try_from(value.trim())
                .map_err(|_| format!("the header {name} has a line break or control character"))?;
            value.set_sensitive(true);
            Ok((name, value))
        });
        let headers = headers.collect::<Result<_, String>>()?;

        let mut client = Client::builder()
            .redirect(redirects)
            .connect_timeout(CONNECT_TIMEOUT)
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
