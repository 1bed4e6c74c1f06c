//! The way of a trace's context: from a request to its run, and from the run to its tools.

use std::{cell::RefCell, sync::Arc};

use runstream_agent::CallSpans;
use runstream_protocol::TraceContext;

use crate::{commit::Slot, node::Node};

tokio::task_local! {
    static PARENT: Option<TraceContext>;
}

/// Has each [`NewRun`](crate::NewRun) that `work` makes begin with this parent span.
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

/// Where nothing makes spans, a tool gets the run's parent, so that the trace stays whole.
pub(crate) fn call_spans(node: Arc<Node>, slot: Arc<Slot>) -> CallSpans {
    CallSpans::new(move |call| {
        let span = RefCell::new(None);
        node.observe(|observer| {
            if let Some(found) = observer.call_span(&slot.label, call) {
                span.replace(Some(found));
            }
        });
        span.into_inner().or_else(|| slot.label.trace().cloned())
    })
}
