use std::{
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use reqwest::{Client, Url, redirect::Policy};
use tokio::runtime::{self, Handle};

use crate::endpoint::is_loopback;

/// What is fixed for a whole client. Nearly every process needs one or two.
#[derive(Clone, Copy, PartialEq)]
struct Kind {
    /// A connection is driven by the runtime that made it, so another would hang on it whenever
    /// that one is idle.
    runtime: runtime::Id,
    connect_timeout: Duration,
    /// Plain HTTP to this machine or its metadata server, which must not go to a proxy and needs no
    /// root certificates.
    local: bool,
}

/// This runtime's client, and so its pool of connections, for such a URL.
pub(super) fn shared(url: &Url, connect_timeout: Duration) -> reqwest::Result<Client> {
    of_kind(url.scheme() == "http" && is_loopback(url), connect_timeout)
}

pub(crate) fn of_kind(local: bool, connect_timeout: Duration) -> reqwest::Result<Client> {
    let runtime = Handle::current();
    let kind = Kind { runtime: runtime.id(), connect_timeout, local };
    let mut clients = clients();
    if let Some((_, client)) = clients.iter().find(|(known, _)| *known == kind) {
        return Ok(client.clone());
    }
    let builder = Client::builder()
        .user_agent(concat!("runstream/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(connect_timeout)
        // reqwest would carry `x-api-key` and the prompt to wherever a redirect points.
        .redirect(Policy::none());
    let client = if local { builder.no_proxy().tls_certs_only([]) } else { builder }.build()?;
    clients.push((kind, client.clone()));
    drop(clients);

    // The task never ends, so it is dropped with its runtime.
    let lease = Lease(kind);
    runtime.spawn(async move {
        let _lease = lease;
        std::future::pending::<()>().await
    });
    Ok(client)
}

fn clients() -> MutexGuard<'static, Vec<(Kind, Client)>> {
    static CLIENTS: Mutex<Vec<(Kind, Client)>> = Mutex::new(Vec::new());
    CLIENTS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Frees a client when it is dropped.
struct Lease(Kind);

impl Drop for Lease {
    fn drop(&mut self) {
        clients().retain(|(kind, _)| *kind != self.0);
    }
}
