//! HTTP for the servers that hand out credentials.

use std::time::Duration;

use reqwest::{Client, Response, Url};

use crate::transport::client::{self, Connections};

pub(super) const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const LONGEST_BODY: usize = 1 << 20;

/// Plain HTTP is for a metadata server beside this machine, which no proxy may stand in for.
/// Credentials are fetched too seldom to keep a connection for.
pub(super) fn client_for(url: &Url, connect_timeout: Duration) -> reqwest::Result<Client> {
    client::of_kind(url.scheme() == "http", connect_timeout, Connections::New)
}

/// A longer body is cut, and then does not parse.
pub(super) async fn small_body(mut response: Response) -> reqwest::Result<Vec<u8>> {
    let mut body = Vec::new();
    while body.len() < LONGEST_BODY
        && let Some(chunk) = response.chunk().await.map_err(reqwest::Error::without_url)?
    {
        body.extend_from_slice(&chunk);
    }
    Ok(body)
}
