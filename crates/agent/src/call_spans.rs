//! Tells a tool which span of a trace its call is.

use std::{fmt, sync::Arc};

use runstream_protocol::{CallId, TraceContext};
use tokio::task::futures::TaskLocalFuture;

use crate::ToolContext;

tokio::task_local! {
    static SPANS: CallSpans;
}

type Find = dyn Fn(&CallId) -> Option<TraceContext> + Send + Sync;

/// Finds the span of a call. The loop makes no spans: whoever reads its events does. The calls of
/// a run and of its sub-agents ask the one in whose scope the run is polled.
#[derive(Clone, Default)]
pub struct CallSpans(Option<Arc<Find>>);

impl CallSpans {
    /// `find` is asked while a call runs, which is after its `tool_called` has been read.
    pub fn new(find: impl Fn(&CallId) -> Option<TraceContext> + Send + Sync + 'static) -> Self {
        Self(Some(Arc::new(find)))
    }

    /// Has the runs that `work` polls ask this one.
    pub fn scope<F: Future>(self, work: F) -> TaskLocalFuture<Self, F> {
        SPANS.scope(self, work)
    }

    pub(crate) fn current() -> Self {
        SPANS.try_get().unwrap_or_default()
    }
}

impl ToolContext {
    /// The call's span, if its run is part of a trace. Send its headers with any request that the
    /// tool makes. Ask in the tool's own task: one that the tool spawns gets `None`.
    pub fn trace(&self) -> Option<TraceContext> {
        CallSpans::current().0?(self.call_id())
    }
}

impl fmt::Debug for CallSpans {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CallSpans").finish_non_exhaustive()
    }
}
