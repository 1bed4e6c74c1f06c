use std::{any::Any, fmt, path::Path, sync::Arc};

use parking_lot::Mutex;
use runstream_protocol::{Answered, CallId, Data, EventKind, Level, RunId};
use serde_json::{Map, Value};
use tokio_util::sync::CancellationToken;

use crate::{AgentSpec, MissingDependency, MissingSecret, RunContext, Subject, permission::Rule};

/// Where a call's output and notes go.
pub(crate) trait ToolSink: Send + Sync {
    fn output(&self, text: &str, metadata: Option<Value>);
    fn log(&self, level: Level, title: String, content: String);
    fn data(&self, data: Data);

    fn recorded(&self) -> Vec<EventKind> {
        Vec::new()
    }
}

/// The sink of a call that belongs to no run.
struct Recorder(CallId, Mutex<Vec<EventKind>>);

impl ToolSink for Recorder {
    fn output(&self, text: &str, metadata: Option<Value>) {
        self.1.lock().push(EventKind::new_tool_output_delta(self.0.clone(), text, metadata));
    }

    fn log(&self, level: Level, title: String, content: String) {
        self.1.lock().push(EventKind::new_log(level, title, content, Some(self.0.clone())));
    }

    fn data(&self, data: Data) {
        self.1.lock().push(data.into());
    }

    fn recorded(&self) -> Vec<EventKind> {
        self.1.lock().clone()
    }
}

/// A running call's link to its run. Clones share it.
///
/// Streaming never waits for the run's reader. Past the limit on live output, it is no longer
/// shown, and its head and tail still reach the result.
#[derive(Clone)]
pub struct ToolContext {
    pub(crate) call_id: CallId,
    pub(crate) run: RunContext,
    pub(crate) cancellation: CancellationToken,
    pub(crate) placement: Option<Arc<crate::Placement>>,
    pub(crate) output_limit: usize,
    pub(crate) restrictions: Arc<[Rule]>,
    pub(crate) sink: Arc<dyn ToolSink>,
    pub(crate) answered: Option<Arc<Answered>>,
}

impl ToolContext {
    /// A context with which a unit test can call a tool, with no agent or model.
    pub fn for_test(run: RunContext) -> Self {
        let call_id = crate::ids::new_call_id();
        Self {
            run,
            cancellation: CancellationToken::new(),
            output_limit: AgentSpec::default().max_tool_output,
            placement: None,
            restrictions: Arc::default(),
            answered: None,
            sink: Arc::new(Recorder(call_id.clone(), Mutex::default())),
            call_id,
        }
    }

    /// The `tool_output_delta`, `data` and `log` events that a context from [`ToolContext::for_test`] and
    /// its clones have been given. In a run they go to its log, and this is empty.
    pub fn recorded(&self) -> Vec<EventKind> {
        self.sink.recorded()
    }

    /// The call's id. It stays the same if the call is started again, so it can serve as an
    /// idempotency key.
    pub fn call_id(&self) -> &CallId {
        &self.call_id
    }

    /// What the user said, if this call has asked with [`NeedsInput`](crate::NeedsInput) and is
    /// now started again.
    pub fn answered(&self) -> Option<&Answered> {
        self.answered.as_deref()
    }

    /// The run that made the call.
    pub fn run_id(&self) -> &RunId {
        self.run.run_id()
    }

    /// All that is known of that run, as hooks see it.
    pub fn run(&self) -> &RunContext {
        &self.run
    }

    /// The user that the run is for.
    pub fn user(&self) -> Option<&str> {
        self.run.user()
    }

    /// One of the user's secrets. It is masked wherever it turns up in what the tool gives back.
    pub fn secret(&self, name: &str) -> Result<&str, MissingSecret> {
        self.run.secret(name)
    }

    /// The private workspace that a host has given the run, where its uploads are. The folder need not
    /// exist yet. The agent's commands can make links in it, so follow none.
    pub fn workspace(&self) -> Option<&Path> {
        self.placement.as_ref()?.workspace.as_ref()?.as_deref().ok()
    }

    /// A live value that the agent or the run was given. See [`RunContext::dependency`].
    pub fn dependency<T: Any>(&self) -> Result<&T, MissingDependency> {
        self.run.dependency()
    }

    /// The data that the run's caller gave, such as who is logged in. The model cannot change it.
    pub fn context(&self) -> Option<&Value> {
        self.run.context()
    }

    /// What the front end sent beside its messages, such as AG-UI's `state`. A browser can write
    /// anything here, so trust only [`ToolContext::context`].
    pub fn fields(&self) -> &Map<String, Value> {
        self.run.fields()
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

    /// Emits a `data` event: a value for the front end to draw, which the model does not see.
    pub fn data(&self, name: impl Into<String>, value: impl Into<Value>) {
        self.emit(Data::new(name, value.into()));
    }

    /// As [`ToolContext::data`], for data that has an id or is transient.
    pub fn emit(&self, mut data: Data) {
        data.call_id = Some(self.call_id.clone());
        self.sink.data(data);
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
