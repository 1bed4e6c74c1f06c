use std::{
    sync::{Mutex, PoisonError},
    time::Duration,
};

use reqwest::{Client, Url, redirect::Policy};

use crate::endpoint::is_loopback;

/// What reqwest fixes for a whole client. Nearly every process needs one or two.
#[derive(Clone, Copy, PartialEq)]
struct Kind {
    connect_timeout: Duration,
    /// Plain HTTP to this machine, which must not go to a proxy and needs no root certificates.
    local: bool,
}

/// The process's client, and so its pool of connections, for such a URL.
pub(super) fn shared(url: &Url, connect_timeout: Duration) -> reqwest::Result<Client> {
    static CLIENTS: Mutex<Vec<(Kind, Client)>> = Mutex::new(Vec::new());

    let kind = Kind { connect_timeout, local: url.scheme() == "http" && is_loopback(url) };
    let mut clients = CLIENTS.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some((_, client)) = clients.iter().find(|(known, _)| *known == kind) {
        return Ok(client.clone());
    }
    let builder = Client::builder()
        .user_agent(concat!("runstream/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(connect_timeout)
        // reqwest would carry `x-api-key` and the prompt to wherever a redirect points.
        .redirect(Policy::none());
    let client =
        if kind.local { builder.no_proxy().tls_certs_only([]) } else { builder }.build()?;
    clients.push((kind, client.clone()));
    Ok(client)
}
