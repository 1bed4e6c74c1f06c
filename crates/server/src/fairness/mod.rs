//! Shares what the server has among owners, and within an owner among its key and its users.

mod pool;

use std::{
    future::poll_fn,
    num::NonZeroUsize,
    pin::pin,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use axum::{
    body::HttpBody, extract::Request, http::Extensions, middleware::Next, response::Response,
};
use tokio::runtime::{Handle, RuntimeFlavor};

use crate::error::{ApiError, Code};
pub(crate) use pool::{Holder, Permit, Pool, Share};

/// A body or message up to this size is read at once, as its connection may buffer as much anyway.
pub(crate) const SMALL_BODY: usize = 64 << 10;
/// One over this size takes milliseconds to parse and store, and several times its size in memory.
const LARGE_BODY: usize = 1 << 20;
const BODY_BYTES: usize = 96 << 20;
const REQUESTS: usize = 64;
const FEWEST_SUBSCRIPTIONS: usize = 100_000;
/// Clients that connect again as soon as they are refused would otherwise keep the server busy with that.
const REFUSAL_DELAY: Duration = Duration::from_millis(50);

/// Everything that is shared. Permits are waited for in the order of these fields, so no two
/// requests can wait for each other.
pub(crate) struct Pools {
    /// Open connections, each of which counts against the caller of its latest request.
    connections: Pool,
    /// The runs and sessions that WebSockets follow.
    subscriptions: Pool,
    /// The bytes of the bodies that are being read or worked on.
    bytes: Pool,
    /// The large bodies that are being worked on.
    large_bodies: Pool,
    /// The requests that are being worked on. One that waits for its client or its run is not.
    requests: Pool,
}

impl Pools {
    pub(crate) fn new(connections: usize, has_several_owners: bool) -> Self {
        let pool = |size| Pool::new(size, has_several_owners);
        let cores = std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
        // Threads and the store serve in order, so each request that is let in delays all later ones.
        let requests_of_key = if has_several_owners { (2 * cores).max(4) } else { REQUESTS };
        Self {
            connections: pool(connections),
            subscriptions: pool(FEWEST_SUBSCRIPTIONS.max(connections)),
            bytes: pool(BODY_BYTES),
            large_bodies: pool(cores.div_ceil(2)),
            requests: pool(REQUESTS).key_limit(requests_of_key),
        }
    }
}

/// What one connection holds. The listener puts it in each of that connection's requests.
#[derive(Clone, Default)]
pub(crate) struct ConnectionPermit(Arc<Mutex<Option<Permit>>>);

/// What one request, or one WebSocket's current command, holds.
#[derive(Clone, Default)]
struct Held(Arc<Mutex<Permits>>);

#[derive(Default)]
struct Permits {
    _bytes: Option<Permit>,
    large_body: Option<Permit>,
    _request: Option<Permit>,
}

/// A caller's way to the pools. Its permits go back when the last clone is dropped.
#[derive(Clone)]
pub(crate) struct Admission {
    pools: Arc<Pools>,
    share: Share,
    held: Held,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Admission {
    /// Counts the request's connection against the share, or refuses it.
    pub(crate) async fn new(
        pools: &Arc<Pools>,
        share: Share,
        request: &Extensions,
    ) -> Result<Self, ApiError> {
        let has_room = request.get().is_none_or(|ConnectionPermit(permit)| {
            let mut permit = lock(permit);
            permit.take_if(|permit| *permit.share() != share);
            *permit = permit.take().or_else(|| pools.connections.try_take(&share, 1));
            permit.is_some()
        });
        if !has_room {
            tokio::time::sleep(REFUSAL_DELAY).await;
            let message = "You hold your share of the server's connections. Close some.";
            return Err(ApiError::new(Code::TooManyConnections, message));
        }
        Ok(Self { pools: pools.clone(), share, held: request.get().cloned().unwrap_or_default() })
    }

    pub(crate) fn subscription(&self) -> Result<Permit, ApiError> {
        self.pools.subscriptions.try_take(&self.share, 1).ok_or_else(|| {
            let message = "You hold your share of the server's subscriptions. End some.";
            ApiError::new(Code::TooManySubscriptions, message)
        })
    }

    /// Waits for room in memory for this many bytes of a body.
    pub(crate) fn reserve(&self, bytes: usize) -> impl Future<Output = Permit> + use<> {
        let (pool, share) = (self.pools.bytes.clone(), self.share.clone());
        async move { pool.take(&share, bytes).await }
    }

    /// Whether another share waits for the room that bodies have reserved.
    pub(crate) fn is_contended(&self) -> bool {
        self.pools.bytes.is_contended()
    }

    /// Waits for a turn to work on a request whose body, of `size` bytes, has been read.
    pub(crate) async fn enter(&self, size: usize, mut bytes: Option<Permit>) {
        self.leave();
        bytes.iter_mut().for_each(|reserved| reserved.shrink_to(size));
        let large_body = match size > LARGE_BODY {
            true => Some(self.pools.large_bodies.take(&self.share, 1).await),
            false => None,
        };
        let request = Some(self.pools.requests.take(&self.share, 1).await);
        *lock(&self.held.0) = Permits { _bytes: bytes, large_body, _request: request };
        if size > LARGE_BODY {
            // `work` looks at the permits before each poll.
            tokio::task::yield_now().await;
        }
    }

    /// Gives all back, before a wait that takes as long as a client or a run likes.
    pub(crate) fn leave(&self) {
        let permits = std::mem::take(&mut *lock(&self.held.0));
        drop(permits);
    }

    /// Runs a future that may work on this caller's large body.
    pub(crate) async fn work<F: Future>(&self, future: F) -> F::Output {
        self.held.work(future).await
    }
}

impl Held {
    /// While a large body is parsed, converted, hashed and encoded, the runtime's other tasks move
    /// to another thread.
    async fn work<F: Future>(&self, future: F) -> F::Output {
        let can_move = Handle::current().runtime_flavor() == RuntimeFlavor::MultiThread;
        let mut future = pin!(future);
        poll_fn(|cx| match can_move && lock(&self.0).large_body.is_some() {
            true => tokio::task::block_in_place(|| future.as_mut().poll(cx)),
            false => future.as_mut().poll(cx),
        })
        .await
    }
}

/// Keeps the work on a large body from stalling other requests.
pub(crate) async fn set_large_bodies_apart(mut request: Request, next: Next) -> Response {
    if request.body().size_hint().upper().is_some_and(|size| size <= LARGE_BODY as u64) {
        return next.run(request).await;
    }
    let held = Held::default();
    request.extensions_mut().insert(held.clone());
    held.work(next.run(request)).await
}
