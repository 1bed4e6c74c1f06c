//! Whatever writes a run's log. The rest of the host does not know that an agent loop is behind it.

mod agent;
mod queues;
mod recorded;

use std::sync::Arc;

use futures_util::{Stream, future::BoxFuture};
use runstream_agent::{CallSpans, ConversationScope, Placement, Secrets};
use runstream_protocol::{
    CallId, ErrorInfo, Event, EventKind, Message, RunId, RunOptions, RunState, SessionId,
};
use runstream_store::StoredCommand;
use serde_json::Value;
use tokio::time::Instant;

pub(crate) use agent::AgentProducer;
pub use queues::Offer;
pub(crate) use queues::Queues;
pub(crate) use recorded::Recorded;

/// Makes the events of runs.
pub(crate) trait Producer: Send + Sync {
    /// Nothing happens until the production is polled.
    fn start(&self, job: Job) -> Box<dyn Production>;

    /// Says why no run could start with these options, before one is stored.
    fn check_options(&self, options: &RunOptions) -> Result<(), String>;

    /// Whether a run with no input may go on from its parent's answer, as an outside agent's own
    /// client has it do after a tool's result.
    fn takes_no_input(&self) -> bool;

    /// Whether a job is to say what its session has [left](Job::left).
    fn follows_branches(&self) -> bool;

    /// Whether a job is to have a [scope](Job::scope).
    fn keeps_state(&self) -> bool {
        false
    }

    /// Says why a pending call of `state` could not be approved with these arguments.
    fn check_arguments(
        &self,
        state: &RunState,
        call: &CallId,
        arguments: &Value,
    ) -> Result<(), String>;

    /// The events that keep a steering message which no production took. Checks of its content have
    /// until `deadline`.
    fn unanswered(&self, message: Message, deadline: Instant) -> BoxFuture<'_, Vec<EventKind>>;
}

/// One run, pulled for its events until it pauses, is suspended or ends.
///
/// It does nothing between one event and the next pull. So what an event announces is on disk before
/// it starts, and a command that is given in between is in time. An error ends the run.
pub(crate) trait Production: Stream<Item = Result<Event, ErrorInfo>> + Send + Unpin {
    /// A command that it accepts shows as an event. One that it cannot take now is handed back.
    fn command(&mut self, command: StoredCommand) -> Result<(), StoredCommand>;

    /// The numbers of the accepted commands that its events have answered since it was last asked.
    /// `state` is the fold of those events.
    fn take_answered(&mut self, state: &RunState) -> Vec<u64>;

    /// Has it start nothing more, and stop with its log left open.
    fn suspend(&mut self);
}

/// A run to produce.
pub(crate) struct Job {
    pub(crate) run: RunId,
    pub(crate) session: Option<SessionId>,
    pub(crate) user: Option<String>,
    /// Those of its user.
    pub(crate) secrets: Secrets,
    /// The conversation before it.
    pub(crate) history: Vec<Message>,
    /// The messages of the session's run before it, if that is not its parent.
    pub(crate) left: Vec<Message>,
    pub(crate) start: Start,
    /// Where its tools work.
    pub(crate) placement: Arc<Placement>,
    /// Holds what its tools keep for the conversation.
    pub(crate) scope: Option<ConversationScope>,
    /// Gives its calls their places in a trace.
    pub(crate) spans: CallSpans,
}

pub(crate) enum Start {
    New {
        input: Vec<Message>,
        options: Box<RunOptions>,
        context: Option<Value>,
    },
    /// It goes on from these events of its log.
    Resume(Vec<Event>),
}
