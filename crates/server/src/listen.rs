//! Accepts connections, up to a limit.

use std::{net::SocketAddr, pin::pin, sync::Arc, time::Duration};

use axum::{Router, http::header::CONNECTION};
use hyper::{
    Request,
    server::conn::http1,
    service::{Service, service_fn},
};
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use tokio::{net::TcpListener, sync::Semaphore, task::JoinSet, time};
use tokio_util::task::TaskTracker;

use crate::{
    Server,
    account::Account,
    error::{ApiError, Code},
    fairness::ConnectionPermit,
    server::App,
    socket::Socket,
};

/// Bounds a request's head, and what is queued for a client beyond its latest batch.
const BUFFER: usize = 64 * 1024;
/// Connections that may be in the middle of hearing one kind of refusal. Any more are just closed.
const REFUSALS: usize = 256;
/// How many connections are accepted, and how many closed, before other tasks have their turn. So a
/// rush of either is not ahead of each step of every request.
const CONNECTIONS_PER_TURN: usize = 24;
/// How long clients get to take the last of their responses, once the host has shut down.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(2);
const OTHER_ACCOUNT: &str = "This server has no API key, so it serves only the account that \
    started it. To serve other accounts or a proxy, start it with a key in RUNSTREAM_API_KEY.";

/// A [`Server`] with a socket of its own.
#[derive(Debug)]
#[must_use = "nobody is answered until `serve` runs"]
pub struct Listening {
    pub(crate) server: Server,
    pub(crate) listener: TcpListener,
    pub(crate) address: SocketAddr,
    /// The only one that is served, if there are no keys.
    pub(crate) account: Option<Account>,
}

impl Listening {
    /// Where it listens, with the port that was chosen if 0 was asked for.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// The server behind the socket.
    pub fn server(&self) -> &Server {
        &self.server
    }

    /// Answers requests until `stop` resolves and [`Server::shutdown`] has then done its work.
    pub async fn serve(self, stop: impl Future<Output = ()>) {
        let (connections, server) = (TaskTracker::new(), self.server.clone());
        let mut accepting = JoinSet::new();
        accepting.spawn(self.accept(connections.clone()));
        stop.await;
        tracing::info!("shutting down");
        server.shutdown().await;
        accepting.shutdown().await;
        connections.close();
        let _ = time::timeout(DRAIN_TIMEOUT, connections.wait()).await;
    }

    async fn accept(self, connections: TaskTracker) {
        let app = &self.server.app;
        let limit = app.limits.connections;
        let full = format!("The server is at its limit of {limit} connections.");
        let served = (Arc::new(Semaphore::new(limit)), self.server.router());
        let usual = [served, refusing(Code::TooManyConnections, full)];
        let for_others = [refusing(Code::AccountNotAllowed, OTHER_ACCOUNT.into())];
        let closings = Arc::new(Semaphore::new(CONNECTIONS_PER_TURN));
        for accepted in (0..CONNECTIONS_PER_TURN).cycle() {
            if accepted == 0 {
                tokio::task::yield_now().await;
            }
            let stream = match self.listener.accept().await {
                Ok((stream, _)) => stream,
                Err(error) => {
                    // Such as running out of file descriptors, which only time mends.
                    tracing::warn!(%error, "cannot accept a connection");
                    time::sleep(Duration::from_millis(100)).await;
                    continue;
                }
            };
            let is_served = self.account.is_none_or(|account| account.made(&stream));
            let ways = if is_served { &usual[..] } else { &for_others[..] };
            let way = ways.iter().find_map(|(places, router)| {
                Some((places.clone().try_acquire_owned().ok()?, router.clone()))
            });
            if let Some((place, router)) = way {
                let permit = ConnectionPermit::default();
                let counted = (connections.token(), app.telemetry.metrics.connection());
                let held = (place, permit.clone(), counted);
                let socket = Socket::new(stream, app.limits.client_timeout, held);
                tokio::spawn(serve_connection(
                    socket,
                    permit,
                    router,
                    app.clone(),
                    closings.clone(),
                ));
            }
        }
    }
}

/// Room for some connections, and a router that gives them all this answer.
fn refusing(code: Code, message: String) -> (Arc<Semaphore>, Router) {
    let refuse = async move || ([(CONNECTION, "close")], ApiError::new(code, message));
    (Arc::new(Semaphore::new(REFUSALS)), Router::new().fallback(refuse))
}

async fn serve_connection(
    socket: Socket<impl Send + Unpin + 'static>,
    permit: ConnectionPermit,
    router: Router,
    app: Arc<App>,
    closings: Arc<Semaphore>,
) {
    let router = TowerToHyperService::new(router);
    let service = service_fn(move |mut request: Request<_>| {
        request.extensions_mut().insert(permit.clone());
        router.call(request)
    });
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(app.limits.client_timeout)
        .max_buf_size(BUFFER)
        .max_header_size(BUFFER)
        .serve_connection(TokioIo::new(socket), service)
        .with_upgrades();
    let mut connection = pin!(connection);
    // A child has a lock of its own, which is taken each time this task wakes.
    let closing = app.closing.child_token();
    let outcome = match closing.run_until_cancelled(connection.as_mut()).await {
        Some(outcome) => outcome,
        None => {
            connection.as_mut().graceful_shutdown();
            connection.await
        }
    };
    if let Err(error) = outcome {
        tracing::debug!(%error, "connection dropped");
        let _turn = closings.acquire().await;
        tokio::task::yield_now().await;
    }
}
