//! What the loop needs from a tool.

mod context;
mod function;
mod input;
mod output;
mod placement;
mod scope;
mod subject;

use std::{path::PathBuf, pin::Pin, sync::Arc, time::Duration};

use runstream_protocol::{InputReason, Message, ToolDefinition};
use serde_json::Value;

use crate::RunContext;

pub use context::ToolContext;
pub(crate) use context::ToolSink;
pub use function::{FunctionTool, dynamic_tool, schema_for, tool, tool_with_context};
pub use input::{Hold, NeedsInput, check_answer};
pub use output::{Json, ToolOutput};
pub use placement::Placement;
pub use scope::ConversationScope;
pub(crate) use subject::Place;
pub use subject::Subject;

/// Any error. The model reads its message and those of its sources.
pub type ToolError = Box<dyn std::error::Error + Send + Sync>;

pub(crate) fn with_causes(error: &(dyn std::error::Error + 'static)) -> String {
    let causes = std::iter::successors(Some(error), |error| (*error).source());
    causes.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}

/// A running call.
pub type ToolFuture<'a> = Pin<Box<dyn Future<Output = Result<ToolOutput, ToolError>> + Send + 'a>>;

/// A tool returns this to have its failure logged as `invalid_arguments`.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct InvalidArguments(pub String);

/// Something that a model can call. [`tool`] makes one from a function.
pub trait Tool: Send + Sync + 'static {
    /// Its name, schema and traits. They are read once, when the agent is built.
    fn spec(&self) -> &ToolSpec;

    /// Runs one call, on a task of its own, with arguments that fit the schema.
    ///
    /// On a cancel or a time-out the future is dropped, so clean-up belongs in `Drop`.
    fn call(&self, arguments: Value, context: ToolContext) -> ToolFuture<'_>;

    /// What the pattern in a rule such as `name(pattern)` is matched against. With `None`, it is
    /// the value of the schema's first required property.
    fn subject(&self, arguments: &Value) -> Option<Subject> {
        let _ = arguments;
        None
    }

    /// A second tool, for what this one leaves going after a call. It is offered wherever this one
    /// is, and guardrails take its output for this one's.
    #[doc(hidden)]
    fn companion(&self) -> Option<Arc<dyn Tool>> {
        None
    }

    /// For a companion: what the model must hear before its next step, given all that it sees.
    #[doc(hidden)]
    fn notice(&self, run: &RunContext, view: &[Message]) -> Option<String> {
        let _ = (run, view);
        None
    }
}

impl<T: Tool + ?Sized> Tool for Arc<T> {
    fn spec(&self) -> &ToolSpec {
        (**self).spec()
    }

    fn call(&self, arguments: Value, context: ToolContext) -> ToolFuture<'_> {
        (**self).call(arguments, context)
    }

    fn subject(&self, arguments: &Value) -> Option<Subject> {
        (**self).subject(arguments)
    }

    fn companion(&self) -> Option<Arc<dyn Tool>> {
        (**self).companion()
    }

    fn notice(&self, run: &RunContext, view: &[Message]) -> Option<String> {
        (**self).notice(run, view)
    }
}

/// What the model and the loop know about a tool.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ToolSpec {
    /// What the model sees.
    pub definition: ToolDefinition,
    /// A call needs approval unless a rule allows it.
    pub needs_approval: bool,
    /// A call changes nothing, so it may run beside other such calls. Any other call keeps its
    /// place in the order in which the model made them.
    pub read_only: bool,
    /// Running a call twice does no harm, so one that a crash interrupted is started again.
    pub retry_safe: bool,
    /// In place of the agent's tool time-out.
    pub timeout: Option<Duration>,
    /// Each piece of streamed output starts the time-out again.
    pub progress_extends_timeout: bool,
    /// With `Question` or `ClientTool`, nothing runs: the run asks for the result.
    pub answered_by: Option<InputReason>,
    /// For a file tool, the folder that its paths start at.
    pub root: Option<PathBuf>,
    /// For a companion, the name of the tool that it belongs to.
    pub(crate) companion_of: Option<String>,
    /// When the model is told of it.
    pub listing: Listing,
    /// It takes the calls of unknown tools whose names begin with this: those of a server that
    /// names its tools only once the user has signed in.
    #[doc(hidden)]
    pub stands_in_for: Option<String>,
}

/// When a model is told of a tool. It can call one that it has not been told of.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Listing {
    /// In every request.
    #[default]
    Always,
    /// If the agent has many such tools, only once the model has found it by search.
    Searchable,
    /// In no request. This is for a tool that has been withdrawn, and may still have open calls.
    Never,
}

impl ToolSpec {
    /// A tool that runs without approval, may write, and is never started twice.
    pub fn new(name: impl Into<String>, description: impl Into<String>, parameters: Value) -> Self {
        Self {
            definition: ToolDefinition::new(name, description, parameters),
            needs_approval: false,
            read_only: false,
            retry_safe: false,
            timeout: None,
            progress_extends_timeout: false,
            answered_by: None,
            root: None,
            companion_of: None,
            listing: Listing::Always,
            stands_in_for: None,
        }
    }

    /// The name that guardrails, and choices among an agent's tools, know it by.
    pub(crate) fn family(&self) -> &String {
        self.companion_of.as_ref().unwrap_or(&self.definition.name)
    }
}
