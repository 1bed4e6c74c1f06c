use std::{fmt, sync::Arc};

use runstream_protocol::{CallId, Decision, Input, InputReason, RunId};
use tokio::sync::oneshot;

use crate::engine::{Inbox, Signals};

/// Why a run did not take a steering message or a decision.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Refused {
    /// The run has ended or paused, or has no step left in which to answer.
    #[error("The run takes no more input.")]
    Stopped,
    /// Too many steering messages are waiting.
    #[error("{0} messages are already waiting for the run's next step.")]
    Full(usize),
    /// The steering message has no text or file from a user.
    #[error("A steering message must be a user message that is not blank.")]
    NotAUserMessage,
    /// An input guardrail blocked the message, for this reason.
    #[error("A guardrail blocked the message: {0}")]
    Blocked(String),
    /// The call is unknown, or has been decided.
    #[error("Call `{0}` is not waiting for a decision.")]
    NotPending(CallId),
    /// The decision's JSON could not be read back from a log.
    #[error("The decision has more than {} levels of JSON.", crate::nesting::MAX_NESTING)]
    TooDeep,
    /// The call needs another kind of decision.
    #[error("The call waits for {}.", .0.actions())]
    WrongAction(InputReason),
    /// The answer does not fill in the request's form, for this reason.
    #[error("The answer does not fit the form: {0}.")]
    DoesNotFit(String),
}

/// Controls a run from any task or thread. Its methods never wait.
#[derive(Clone)]
pub struct RunHandle {
    pub(super) run_id: RunId,
    pub(super) signals: Signals,
    pub(super) inbox: Arc<Inbox>,
}

impl RunHandle {
    /// The run's id.
    pub fn run_id(&self) -> &RunId {
        &self.run_id
    }

    /// Stops the model call, the tools and the sub-agents now. The stream goes on to
    /// `run_completed`.
    pub fn cancel(&self) {
        self.signals.cancel();
    }

    /// Starts nothing more, lets running tools finish, and ends the stream with the log left open.
    /// The response holds the checkpoint.
    pub fn suspend(&self) {
        self.signals.suspend();
    }

    /// Sends a message into the run, to join at its next step. A run that would have ended with an
    /// answer takes another step for it.
    ///
    /// If the run ends first, the message is logged as unanswered, and listed in
    /// [`Response::unanswered`](crate::Response::unanswered).
    pub fn steer(&self, input: impl Into<Input>) -> Result<Steering, Refused> {
        self.inbox.steer(input.into().into_messages())
    }

    /// Takes back a steering message. False if the run has already taken it up.
    pub fn withdraw(&self, steering: &Steering) -> bool {
        self.inbox.withdraw_steering(steering.number)
    }

    /// Decides a pending call, at any depth. The first decision wins.
    pub fn decide(&self, call_id: &CallId, decision: Decision) -> Result<(), Refused> {
        self.inbox.decide(call_id, decision)
    }
}

impl fmt::Debug for RunHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RunHandle").field("run_id", &self.run_id).finish_non_exhaustive()
    }
}

/// The receipt for a steering message. Dropping it changes nothing.
#[derive(Debug)]
pub struct Steering {
    pub(crate) number: u64,
    pub(crate) receipt: oneshot::Receiver<Result<(), Refused>>,
}

impl Steering {
    /// Waits until the message is in the log, or a guardrail has blocked it. The run's stream must be
    /// read meanwhile, so do not wait for this in the loop that reads it.
    pub async fn joined(self) -> Result<(), Refused> {
        self.receipt.await.unwrap_or(Err(Refused::Stopped))
    }

    /// What [`Steering::joined`] would give, if that is known by now. It is given once.
    pub fn try_joined(&mut self) -> Option<Result<(), Refused>> {
        self.receipt.try_recv().ok()
    }
}
