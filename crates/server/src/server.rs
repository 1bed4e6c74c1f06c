use std::{fmt, sync::Arc, time::Duration};

use axum::{
    Router,
    middleware::{from_fn, from_fn_with_state},
};
use runstream_host::{Host, HostBuilder};
use tokio_util::sync::CancellationToken;

use crate::{
    ServerBuilder,
    auth::Keys,
    fairness::{self, Pools},
    guard::{self, Guard},
    routes,
    telemetry::{self, Telemetry},
};

/// A running host and its HTTP API. Clones share them.
#[derive(Clone)]
pub struct Server {
    pub(crate) app: Arc<App>,
}

/// What every route shares.
pub(crate) struct App {
    pub(crate) host: Host,
    pub(crate) keys: Keys,
    pub(crate) guard: Guard,
    pub(crate) limits: Limits,
    pub(crate) pools: Arc<Pools>,
    pub(crate) telemetry: Telemetry,
    /// Fires once the host has shut down, to close the connections that are left.
    pub(crate) closing: CancellationToken,
}

#[derive(Clone, Copy)]
pub(crate) struct Limits {
    pub(crate) connections: usize,
    pub(crate) heartbeat: Duration,
    pub(crate) client_timeout: Duration,
    pub(crate) grace: Duration,
}

impl Limits {
    pub(crate) fn check(&self) -> Result<(), String> {
        let usable = Duration::from_millis(1)..=Duration::from_secs(24 * 60 * 60);
        if !(usable.contains(&self.heartbeat) && usable.contains(&self.client_timeout)) {
            return Err("The heartbeat and the client time-out must be from 1 ms to a day.".into());
        }
        if !(1..=10_000_000).contains(&self.connections) {
            return Err("The limit on connections must be from 1 to 10,000,000.".into());
        }
        Ok(())
    }
}

impl Server {
    /// Begins a server for this host's agents and store.
    pub fn builder(host: HostBuilder) -> ServerBuilder {
        ServerBuilder::new(host)
    }

    /// The whole API, to merge or nest in an axum application.
    ///
    /// The application then owns the connections, with their limit and time-outs. If other
    /// machines can reach it, give the server a key or put your own authentication in front.
    pub fn router(&self) -> Router {
        routes::all()
            .layer(from_fn(fairness::set_large_bodies_apart))
            .layer(from_fn(telemetry::continue_trace))
            .layer(from_fn_with_state(self.app.clone(), guard::check))
            .layer(from_fn_with_state(self.app.clone(), telemetry::record_request))
            .with_state(self.app.clone())
    }

    /// The host, to start and read runs in process.
    pub fn host(&self) -> &Host {
        &self.app.host
    }

    /// Stops taking runs, gives running tools the grace period, and ends every stream. Unfinished
    /// runs go on at the next start.
    pub async fn shutdown(&self) {
        self.app.host.shutdown(self.app.limits.grace).await;
        self.app.closing.cancel();
        self.app.telemetry.flush().await;
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Server").finish_non_exhaustive()
    }
}
