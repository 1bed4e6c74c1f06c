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
    witness: Option<Witness>,
}

/// Is told how a run came out, before its reader is, and also if the run is dropped.
type Witness = Box<dyn FnOnce(Report<'_>) + Send>;

pub(crate) enum Report<'a> {
    Stopped(&'a Response),
    /// With the steering messages that it had not logged.
    Dropped(&'a Checkpoint, Vec<Message>),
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
    fn refused(why: &str, state: RunState, handle: &RunHandle) -> Self {
        handle.inbox.shut();
        let partial = Response { status: Status::Failed, ..Response::of(state) };
        let error = RunError::new(ErrorInfo::new("invalid_run", why), partial);
        Self::Over { outcome: Some(Box::new(Err(error))), told: false }
    }
}

impl Run {
    pub(crate) fn start(agent: &Agent, request: RunRequest) -> Self {
        if request.context.as_ref().is_some_and(nests_too_deep) {
            return Self::refused(&format!(
                "The context has more than {MAX_NESTING} levels of JSON."
            ));
        }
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
            for (call_id, decision) in request.decisions {
                handle.decide(&call_id, decision).map_err(|refused| refused.to_string())?;
            }
            let lineage = Lineage::top(handle.inbox.clone());
            Engine::start(agent, state, opening, handle.signals.clone(), lineage)
        });
        let progress = match started {
            Ok(puller) => Progress::Going(puller, Box::new(checkpoint)),
            Err(why) => Progress::refused(&why, state, &handle),
        };
        Self { handle, progress, witness: None }
    }

    /// A run that only gives an `invalid_run` error.
    pub(crate) fn refused(why: &str) -> Self {
        let state = RunState::new(RunId::from(""), Vec::new());
        let handle = RunHandle {
            run_id: state.run_id().clone(),
            signals: Signals::under(&Default::default()),
            inbox: Arc::new(Inbox::new(None, &[])),
        };
        Self { progress: Progress::refused(why, state, &handle), handle, witness: None }
    }

    /// The witness is dropped unheard if the run could not be started.
    pub(crate) fn witnessed(mut self, witness: impl FnOnce(Report<'_>) + Send + 'static) -> Self {
        if matches!(self.progress, Progress::Going(..)) {
            self.witness = Some(Box::new(witness));
        }
        self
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
        let Self { handle, progress, witness } = self.get_mut();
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
                        let outcome = conclude(*state, checkpoint, &handle.inbox);
                        if let Some(witness) = witness.take() {
                            let response = outcome.as_ref().unwrap_or_else(RunError::partial);
                            witness(Report::Stopped(response));
                        }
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
        if let (Some(witness), Progress::Going(_, checkpoint)) =
            (self.witness.take(), &self.progress)
        {
            witness(Report::Dropped(checkpoint, self.handle.inbox.shut()));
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
