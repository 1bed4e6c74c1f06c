//! Tells a tool or a callback on whose behalf it runs, for language bindings.

use tokio::task::{JoinHandle, futures::TaskLocalFuture};

tokio::task_local! {
    static CALLER: Caller;
}

/// A binding's own number for whoever reads a run, or 0 for nobody. The tools and callbacks of a run
/// and of its sub-agents see the one in whose scope the run is polled.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Caller(pub u64);

impl Caller {
    /// The one in scope.
    pub fn current() -> Self {
        CALLER.try_get().unwrap_or_default()
    }

    /// Has `work` run on this one's behalf.
    pub fn scope<F: Future>(self, work: F) -> TaskLocalFuture<Self, F> {
        CALLER.scope(self, work)
    }
}

/// Starts a task that keeps the caller, and the way to find spans.
pub(crate) fn spawn<F: Future<Output: Send> + Send + 'static>(work: F) -> JoinHandle<F::Output> {
    tokio::spawn(Caller::current().scope(crate::CallSpans::current().scope(work)))
}
