//! Passing a trace's context from a request to the run that it starts.

use runstream_protocol::TraceContext;

tokio::task_local! {
    static PARENT: Option<TraceContext>;
}

/// Has each run that `work` starts begin with this parent span.
pub fn in_trace<F: Future>(
    parent: Option<TraceContext>,
    work: F,
) -> impl Future<Output = F::Output> {
    PARENT.scope(parent, work)
}

/// The parent span in scope, for work that moves to another task.
pub fn current_trace() -> Option<TraceContext> {
    PARENT.try_get().ok().flatten()
}
