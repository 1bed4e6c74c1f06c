use std::{fmt, sync::Arc};

use runstream_protocol::{CallId, Level, RunId};
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use crate::{Subject, permission::Rule};

/// Where a call's output and notes go.
pub(crate) trait ToolSink: Send + Sync {
    fn output(&self, text: &str, metadata: Option<Value>);
    fn log(&self, level: Level, title: String, content: String);
}

/// A running call's link to its run. Clones share it.
///
/// Streaming never waits for the run's reader. Past the limit on live output, it is no longer
/// shown, and its head and tail still reach the result.
#[derive(Clone)]
pub struct ToolContext {
    pub(crate) call_id: CallId,
    pub(crate) run_id: RunId,
    pub(crate) context: Option<Arc<Value>>,
    pub(crate) cancellation: CancellationToken,
    pub(crate) output_limit: usize,
    pub(crate) restrictions: Arc<[Rule]>,
    pub(crate) sink: Arc<dyn ToolSink>,
}

impl ToolContext {
    /// The call's id. It stays the same if the call is started again, so it can serve as an
    /// idempotency key.
    pub fn call_id(&self) -> &CallId {
        &self.call_id
    }

    /// The run that made the call.
    pub fn run_id(&self) -> &RunId {
        &self.run_id
    }

    /// The data that the run's caller gave, such as who is logged in. The model cannot change it.
    pub fn context(&self) -> Option<&Value> {
        self.context.as_deref()
    }

    /// Fires once the call is over for any reason, for work that outlives the call's future.
    pub fn cancellation(&self) -> &CancellationToken {
        &self.cancellation
    }

    /// How many bytes of this call's result reach the model whole.
    pub fn output_limit(&self) -> usize {
        self.output_limit
    }

    /// Whether a deny rule, or an ask rule that this call has not already passed, would stop a call
    /// of `tool` on `subject`. A tool that reaches many things in one call, as a search does, uses
    /// it to leave out those that the rules hide.
    pub fn is_restricted(&self, tool: &str, subject: &Subject) -> bool {
        self.restrictions.iter().any(|rule| rule.catches(tool, subject))
    }

    /// Streams a piece of output as `tool_output_delta`.
    pub fn output(&self, text: impl AsRef<str>) {
        self.sink.output(text.as_ref(), None);
    }

    /// Streams a piece of output with data for whoever shows it, such as progress.
    pub fn output_with(&self, text: impl AsRef<str>, metadata: Value) {
        self.sink.output(text.as_ref(), Some(metadata));
    }

    /// Emits a `log` event, which the model does not see.
    pub fn log(&self, level: Level, title: impl Into<String>, content: impl Into<String>) {
        self.sink.log(level, title.into(), content.into());
    }
}

impl fmt::Debug for ToolContext {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ToolContext").field("call_id", &self.call_id).finish_non_exhaustive()
    }
}
