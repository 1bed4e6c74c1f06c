//! What the engine needs from an agent that runs elsewhere.

use std::{
    pin::Pin,
    sync::{Arc, LazyLock},
};

use futures_util::{Stream, stream};
use runstream_protocol::{
    CallId, Data, Decided, ErrorInfo, Finish, InputReason, Message, Part, RunOptions, Source, Usage,
};
use serde_json::{Value, json};

use crate::{Model, ModelError, ModelErrorKind, ModelRequest, ModelStream, Secrets, Span};

/// How many hex digits follow the `~` in an id that the engine has made unique.
const SUFFIX: usize = 16;

/// One response, as it is written. Dropping it must close the request.
pub type UpstreamStream = Pin<Box<dyn Stream<Item = Result<UpstreamEvent, ErrorInfo>> + Send>>;

/// An endpoint that runs its own loop and tools, and streams what it does.
pub trait Upstream: Send + Sync + 'static {
    /// The name of the format that it speaks, such as `ai-sdk`.
    fn format(&self) -> &str;

    /// Whether a request may be sent again after its response was lost.
    fn is_retry_safe(&self) -> bool;

    /// Whether its requests carry a run's instructions, temperature, output limit, reasoning effort
    /// and tool choice.
    fn takes_model_settings(&self) -> bool {
        false
    }

    /// Starts a response. Nothing is sent before the stream is first polled. The stream is not
    /// polled after an error or [`UpstreamEvent::Finish`], and is cut short if it ends without one.
    fn stream(&self, request: UpstreamRequest<'_>) -> UpstreamStream;
}

/// The codes of an outside agent's failures that have a meaning to the engine or to readers.
pub mod upstream_code {
    /// The response was lost before its end.
    pub const INTERRUPTED: &str = "interrupted";
    /// The agent itself reported a failure, in words that are meant for its front end.
    pub const REPORTED: &str = "upstream_error";
}

/// What an outside agent is asked. Call ids are the agent's own.
#[derive(Clone, Copy, Debug)]
pub struct UpstreamRequest<'a> {
    /// The conversation, with what this run has added. The last response may have open calls.
    pub messages: &'a [Message],
    /// If the run goes back in its session, the messages of the run before it, which is on another
    /// branch. Only a host gives them, and only for AG-UI.
    pub left: &'a [Message],
    /// What has been decided since the agent last responded.
    pub decisions: &'a [Decided],
    /// The front end's fields and tools are among them.
    pub options: &'a RunOptions,
    /// The run.
    pub run_id: &'a str,
    /// The run's session.
    pub session_id: Option<&'a str>,
    /// The user that the run is for.
    pub user: Option<&'a str>,
    /// The data that the run's caller gave.
    pub context: Option<&'a Value>,
    /// No other request has this id.
    pub id: &'a str,
    /// Those of the user, for headers.
    pub secrets: &'a Secrets,
}

/// A run's dependency that becomes [`UpstreamRequest::left`].
pub struct LeftBranch(pub Vec<Message>);

impl<'a> UpstreamRequest<'a> {
    /// A request with nothing but messages.
    pub fn new(messages: &'a [Message]) -> Self {
        static NO_SECRETS: Secrets = Secrets::NONE;
        static NO_OPTIONS: LazyLock<RunOptions> = LazyLock::new(RunOptions::default);
        Self {
            messages,
            left: &[],
            decisions: &[],
            options: &NO_OPTIONS,
            run_id: "run",
            session_id: None,
            user: None,
            context: None,
            id: "request",
            secrets: &NO_SECRETS,
        }
    }

    /// Names the conversation: the session, or a run that has none.
    pub fn thread_id(&self) -> &'a str {
        self.session_id.unwrap_or(self.run_id)
    }

    /// Whom the request is for. No front end can change any of it.
    pub fn caller(&self) -> Value {
        let Self { run_id, session_id, user, context, .. } = self;
        json!({"run_id": run_id, "session_id": session_id, "user": user, "context": context})
    }
}

/// One piece of an outside agent's response.
///
/// Blocks are as in [`ModelEvent`](crate::ModelEvent), and their numbers are unique in the response.
/// An `id` is the agent's own for a call. What is said of a call that is not open is passed over.
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs, reason = "the variants describe their fields")]
pub enum UpstreamEvent {
    /// What follows is a new step, unless this one has no text, reasoning or call yet.
    Step,
    /// More answer text. Empty text opens the block.
    Text { block: usize, text: String },
    /// More reasoning. Empty text opens the block.
    Reasoning { block: usize, text: String },
    /// Opens a call. If one with this id is open, the block is passed over.
    Call { block: usize, id: String, tool: String },
    /// More of a call's arguments, as JSON text.
    Arguments { block: usize, text: String },
    /// The call is whole. `arguments` takes the place of its pieces.
    CallEnd { block: usize, arguments: Option<Value> },
    /// What the agent wants back with a block. As a block's first event, it makes an opaque part.
    Provider { block: usize, data: Value },
    /// The block's text or reasoning is whole.
    BlockEnd { block: usize },
    /// Output of a call that is still running.
    Progress { id: String, text: String },
    /// What became of a call.
    Result { id: String, outcome: CallOutcome },
    /// A call waits for a decision, which the next request brings.
    Ask { id: String, reason: InputReason, caution: Option<String> },
    /// A file that the agent made, or a call that its model's provider ran, or the result of one.
    Part(Box<Part>),
    /// The text cites a source. It comes before the end of the block that it supports.
    Source { source: Box<Source>, span: Span },
    /// A value for the front end.
    Data(Data),
    /// What the response has used so far, in place of any earlier figures.
    Usage(Usage),
    /// The response is whole: `Stop`, `Length`, `Refusal` or `Cancelled`.
    Finish(Finish),
}

/// What became of an outside agent's call.
#[derive(Clone, Debug, PartialEq)]
pub enum CallOutcome {
    /// It ran, and gave this.
    Output(String),
    /// It failed, for this reason.
    Error(String),
    /// It was refused, for this reason.
    Denied(String),
}

/// The id that an outside agent gave a call. The log adds a suffix where that alone is not unique.
pub fn endpoint_id(call_id: &CallId) -> &str {
    let is_suffix = |it: &str| it.len() == SUFFIX && it.bytes().all(|it| it.is_ascii_hexdigit());
    match call_id.as_str().rsplit_once('~') {
        Some((id, suffix)) if is_suffix(suffix) => id,
        _ => call_id.as_str(),
    }
}

pub(crate) fn with_suffix(id: &str) -> CallId {
    format!("{id}~{:0SUFFIX$x}", fastrand::u64(..)).into()
}

/// Stands where an agent of ours has its model. It gives the steps their name, and has no price.
pub(crate) struct NoModel(pub(crate) Arc<dyn Upstream>);

impl Model for NoModel {
    fn name(&self) -> &str {
        self.0.format()
    }

    fn stream(&self, _: ModelRequest<'_>) -> ModelStream {
        let error = ModelError::new(ModelErrorKind::InvalidRequest, "The agent has no model.");
        Box::pin(stream::iter([Err(error)]))
    }
}
