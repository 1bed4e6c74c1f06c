use std::{fmt, sync::Arc};

use runstream_protocol::{
    ErrorInfo, File, InputRequest, Message, PartKind, Role, RunId, RunState, Source, Status,
    StopReason, Summary, Usage,
};
use serde::de::DeserializeOwned;

use crate::Checkpoint;

/// What a run came to. It is the same whether the run was streamed or awaited.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Response {
    /// The run.
    pub run_id: RunId,
    /// `Completed`, `Paused` or `Suspended`. In an error's
    /// [`partial`](RunError::partial), `Failed` or `Cancelled`.
    pub status: Status,
    /// Why it ended, if it has.
    pub stop_reason: Option<StopReason>,
    /// The last step's text.
    pub output: String,
    /// The whole steps that the run added after its input. Each call in them has its result.
    pub new_messages: Vec<Message>,
    /// What the next turn starts from: history, input and new messages, as guardrails and
    /// compaction left them.
    pub history: Vec<Message>,
    /// Steps, calls, usage and time, sub-agents included.
    pub summary: Summary,
    /// The calls that wait for a decision.
    pub pending: Vec<InputRequest>,
    /// What continues the run, if it has not ended.
    pub checkpoint: Option<Checkpoint>,
    /// Steering messages that the run ended before it could take up. They are in `history` too.
    pub unanswered: Vec<Message>,
    /// The permission rules that stand approved, to carry into the next turn.
    pub approved: Vec<String>,
}

impl Response {
    pub(crate) fn of(state: RunState) -> Self {
        let mut response = Self {
            run_id: state.run_id().clone(),
            status: status_at_stop(&state),
            stop_reason: state.ending().map(|ending| ending.stop_reason),
            output: state.output().to_owned(),
            new_messages: Vec::new(),
            history: Vec::new(),
            summary: state.summary(),
            pending: state.pending(),
            checkpoint: None,
            unanswered: state.unanswered().to_vec(),
            approved: state.approved().to_vec(),
        };
        (response.history, response.new_messages) = state.into_messages();
        response
    }

    /// Tokens and cost over every model call.
    pub fn usage(&self) -> Usage {
        self.summary.usage
    }

    /// What the output cites, with places counted in it.
    pub fn sources(&self) -> Vec<Source> {
        // An outside agent's last step may be logged in several messages.
        let mut rest = self.output.as_str();
        let responses = self.responses().rev().take_while(|message| {
            rest.strip_suffix(&message.text()).map(|before| rest = before).is_some()
        });
        let mut parts: Vec<_> = responses.flat_map(|it| it.parts.iter().rev()).collect();
        parts.retain(|part| matches!(part.kind, PartKind::Text { .. }));
        Message::new(Role::Assistant, parts.into_iter().rev().cloned().collect()).sources()
    }

    /// The files that the model made in this run, such as images.
    pub fn files(&self) -> impl Iterator<Item = &File> {
        self.responses().flat_map(Message::files)
    }

    fn responses(&self) -> impl DoubleEndedIterator<Item = &Message> {
        self.new_messages.iter().filter(|message| message.role == Role::Assistant)
    }

    /// Reads the output of an agent with an output schema.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, serde_json::Error> {
        serde_json::from_str(&self.output)
    }
}

/// A run that has stopped, and has neither ended nor paused, was suspended.
pub(crate) fn status_at_stop(state: &RunState) -> Status {
    match state.status() {
        Status::Running => Status::Suspended,
        status => status,
    }
}

/// A run failed or was cancelled.
#[derive(Clone, PartialEq, thiserror::Error)]
#[error("{}", info.message)]
pub struct RunError {
    info: ErrorInfo,
    partial: Arc<Response>,
}

impl RunError {
    pub(crate) fn new(info: ErrorInfo, partial: Response) -> Self {
        Self { info, partial: Arc::new(partial) }
    }

    /// A fixed name for the kind of failure, such as `auth` or `cancelled`.
    pub fn code(&self) -> &str {
        &self.info.code
    }

    /// The cause, and what to do about it.
    pub fn message(&self) -> &str {
        &self.info.message
    }

    /// Whether the caller cancelled the run.
    pub fn is_cancelled(&self) -> bool {
        self.partial.status == Status::Cancelled
    }

    /// What the run had come to: the text so far, the usage, and a history fit for the next turn.
    pub fn partial(&self) -> &Response {
        &self.partial
    }
}

impl fmt::Debug for RunError {
    /// This is what `main` prints for an error, so the whole conversation is left out.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RunError")
            .field("code", &self.info.code)
            .field("message", &self.info.message)
            .finish_non_exhaustive()
    }
}
