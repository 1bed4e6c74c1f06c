//! The HTTP clients that a runtime's models share, and their connections.

use std::{
    cell::Cell,
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use reqwest::{Client, RequestBuilder, Response, redirect::Policy};
use tokio::{
    runtime::{self, Handle},
    time::Instant,
};
use tower::util::MapResponseLayer;

use crate::endpoint::{Endpoint, is_loopback};

/// A connection that was already closing fails within a round trip. A request that is lost later
/// than this may have been worked on, and paid for.
const STALE_WITHIN: Duration = Duration::from_secs(2);

tokio::task_local! {
    /// Whether the request that is being sent has opened its own connection. reqwest does not say.
    static HAS_CONNECTED: Cell<bool>;
}

/// Whether a client keeps connections for later requests.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Connections {
    Pooled,
    New,
}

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
    connections: Connections,
}

/// Sends a request to the endpoint's server. If a pooled connection turns out to be closed, it is
/// sent once more on a new one.
///
/// A server may close an idle connection just as a request is written to it. llama.cpp closes each
/// one right after a stream, though it announces keep-alive, which is when a run's next step begins.
pub(crate) async fn send(
    endpoint: &Endpoint,
    request: impl Fn(&Client) -> RequestBuilder,
) -> reqwest::Result<Response> {
    let local = endpoint.url.scheme() == "http" && is_loopback(&endpoint.url);
    let client = |connections| of_kind(local, endpoint.deadlines.connect, connections);
    HAS_CONNECTED
        .scope(Cell::new(false), async {
            let (sending, sent) = (request(&client(Connections::Pooled)?).send(), Instant::now());
            match sending.await {
                Err(error) if is_stale(&error, sent) => {}
                outcome => return outcome,
            }
            let sending = request(&client(Connections::New)?).send();
            sending.await
        })
        .await
}

fn is_stale(error: &reqwest::Error, sent: Instant) -> bool {
    let was_lost = error.is_request() && !error.is_connect() && !error.is_timeout();
    was_lost && !HAS_CONNECTED.with(Cell::get) && sent.elapsed() < STALE_WITHIN
}

/// This runtime's client of such a kind.
pub(crate) fn of_kind(
    local: bool,
    connect_timeout: Duration,
    connections: Connections,
) -> reqwest::Result<Client> {
    let runtime = Handle::current();
    let kind = Kind { runtime: runtime.id(), connect_timeout, local, connections };
    let mut clients = clients();
    if let Some((_, client)) = clients.iter().find(|(known, _)| *known == kind) {
        return Ok(client.clone());
    }
    let builder = Client::builder()
        .user_agent(concat!("runstream/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(connect_timeout)
        // reqwest would carry `x-api-key` and the prompt to wherever a redirect points.
        .redirect(Policy::none());
    let builder = match connections {
        Connections::New => builder.pool_max_idle_per_host(0),
        Connections::Pooled => builder.connector_layer(MapResponseLayer::new(|connection| {
            // If the request took an idle connection meanwhile, this one opens in another task.
            let _ = HAS_CONNECTED.try_with(|has_connected| has_connected.set(true));
            connection
        })),
    };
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
