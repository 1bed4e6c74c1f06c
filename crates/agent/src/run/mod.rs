//! A run as its caller sees it.

mod handle;
mod request;
mod response;

use std::{
    fmt,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};

use futures_util::{Stream, stream::FusedStream};
use runstream_protocol::{ErrorInfo, Event, Message, RunId, RunState, Status};

pub use handle::{Refused, RunHandle, Steering};
pub use request::{Checkpoint, RunRequest};
pub use response::{Response, RunError};

use crate::{
    Agent,
    engine::{Engine, Inbox, Lineage, Opening, Pulled, Puller, Signals},
    nesting::{MAX_NESTING, nests_too_deep},
    new_run_id,
};

/// A run: a stream of its events. The model is read no faster than this is, and dropping it stops
/// all of its work.
///
/// A run that fails or is cancelled yields its `run_completed` and then one `Err`. A request that
/// cannot be started at all yields only the `Err`.
#[must_use = "a run does nothing until it is read"]
pub struct Run {
    handle: RunHandle,
    progress: Progress,
    on_exit: Option<OnExit>,
}

/// Is given the run's log, without provisional events, before its reader hears that it is over.
type OnExit = Box<dyn FnOnce(Vec<Event>, Exit) + Send>;

pub(crate) enum Exit {
    /// The run has ended, paused or been suspended, or could not be started.
    Stopped,
    /// The run was dropped, with these steering messages not yet logged.
    Dropped { steering: Vec<Message> },
}

pub(crate) fn invalid_run(why: impl Into<String>) -> ErrorInfo {
    ErrorInfo::new("invalid_run", why)
}

enum Progress {
    Going(Puller, Box<Checkpoint>),
    /// The outcome is `None` only once `finish` has taken it.
    Over {
        outcome: Option<Box<Result<Response, RunError>>>,
        told: bool,
    },
}

impl Progress {
    fn refused(error: ErrorInfo, state: RunState, handle: &RunHandle) -> Self {
        handle.inbox.shut();
        let partial = Response { status: Status::Failed, ..Response::of(state) };
        let error = RunError::new(error, partial);
        Self::Over { outcome: Some(Box::new(Err(error))), told: false }
    }
}

impl Run {
    pub(crate) fn start(agent: &Agent, request: RunRequest, mut on_exit: Option<OnExit>) -> Self {
        let is_too_deep = request.context.as_ref().is_some_and(nests_too_deep);
        let RunRequest { history, input, options, context, run_id, session_id, .. } = request;
        let (checkpoint, folded, opening) = match request.checkpoint {
            Some(checkpoint) => {
                let folded = checkpoint.fold();
                (checkpoint, folded, None)
            }
            None => {
                let state = RunState::new(run_id.unwrap_or_else(new_run_id), history.clone());
                let opening = Opening { input, options, context, session_id };
                (Checkpoint::new(history, Vec::new()), Ok(state), Some(opening))
            }
        };
        let state = folded.clone().unwrap_or_else(|_| RunState::new("".into(), Vec::new()));
        let handle = RunHandle {
            run_id: state.run_id().clone(),
            signals: Signals::under(&request.token.unwrap_or_default()),
            inbox: Arc::new(Inbox::new(agent.0.setup.input_handler.clone(), &state.pending())),
        };
        let started = folded.and_then(|state| {
            if is_too_deep {
                return Err(format!("The context has more than {MAX_NESTING} levels of JSON."));
            }
            for (call_id, decision) in request.decisions {
                handle.decide(&call_id, decision).map_err(|refused| refused.to_string())?;
            }
            let lineage = Lineage::top(handle.inbox.clone());
            Engine::start(agent, state, opening, handle.signals.clone(), lineage)
        });
        let progress = match started {
            Ok(puller) => Progress::Going(puller, Box::new(checkpoint)),
            Err(why) => {
                if let Some(on_exit) = on_exit.take() {
                    on_exit(checkpoint.events, Exit::Stopped);
                }
                Progress::refused(invalid_run(why), state, &handle)
            }
        };
        Self { handle, progress, on_exit }
    }

    /// A run that only gives this error.
    pub(crate) fn refused(error: ErrorInfo) -> Self {
        let state = RunState::new(RunId::from(""), Vec::new());
        let handle = RunHandle {
            run_id: state.run_id().clone(),
            signals: Signals::under(&Default::default()),
            inbox: Arc::new(Inbox::new(None, &[])),
        };
        Self { progress: Progress::refused(error, state, &handle), handle, on_exit: None }
    }

    /// A handle that steers, decides, cancels and suspends.
    pub fn handle(&self) -> RunHandle {
        self.handle.clone()
    }

    /// The next event, as `StreamExt::next` gives it. No event is lost if the wait is abandoned.
    pub async fn next(&mut self) -> Option<Result<Event, RunError>> {
        futures_util::StreamExt::next(self).await
    }

    /// Reads whatever is left of the stream, and gives the response.
    pub async fn finish(mut self) -> Result<Response, RunError> {
        loop {
            if let Progress::Over { outcome, .. } = &mut self.progress
                && let Some(outcome) = outcome.take()
            {
                return *outcome;
            }
            self.next().await;
        }
    }
}

fn conclude(state: RunState, checkpoint: Checkpoint, inbox: &Inbox) -> Result<Response, RunError> {
    let error = state.ending().and_then(|ending| ending.error.clone());
    let checkpoint = state.ending().is_none().then_some(checkpoint);
    let mut response = Response { checkpoint, ..Response::of(state) };
    response.unanswered.extend(inbox.shut());
    match (error, response.status) {
        (Some(error), _) => Err(RunError::new(error, response)),
        (None, Status::Cancelled) => {
            Err(RunError::new(ErrorInfo::new("cancelled", "The run was cancelled."), response))
        }
        (None, _) => Ok(response),
    }
}

impl Stream for Run {
    type Item = Result<Event, RunError>;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let Self { handle, progress, on_exit } = self.get_mut();
        loop {
            match progress {
                Progress::Going(puller, checkpoint) => match ready!(puller.poll_pull(cx)) {
                    Pulled::Event(event) => {
                        if !event.kind.is_provisional() {
                            checkpoint.events.push(event.clone());
                        }
                        return Poll::Ready(Some(Ok(event)));
                    }
                    Pulled::Done(state) => {
                        let empty = Checkpoint::new(Vec::new(), Vec::new());
                        let checkpoint = std::mem::replace(&mut **checkpoint, empty);
                        if let Some(on_exit) = on_exit.take() {
                            on_exit(checkpoint.events.clone(), Exit::Stopped);
                        }
                        let outcome = conclude(*state, checkpoint, &handle.inbox);
                        *progress =
                            Progress::Over { outcome: Some(Box::new(outcome)), told: false };
                    }
                },
                Progress::Over { outcome, told } => {
                    let error = outcome.as_deref().and_then(|outcome| outcome.as_ref().err());
                    let error = error.filter(|_| !*told).cloned();
                    *told = true;
                    return Poll::Ready(error.map(Err));
                }
            }
        }
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        if let (Some(on_exit), Progress::Going(_, checkpoint)) =
            (self.on_exit.take(), &mut self.progress)
        {
            let steering = self.handle.inbox.shut();
            on_exit(std::mem::take(&mut checkpoint.events), Exit::Dropped { steering });
        }
    }
}

impl FusedStream for Run {
    fn is_terminated(&self) -> bool {
        matches!(self.progress, Progress::Over { told: true, .. })
    }
}

impl fmt::Debug for Run {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Run").field("run_id", self.handle.run_id()).finish_non_exhaustive()
    }
}
