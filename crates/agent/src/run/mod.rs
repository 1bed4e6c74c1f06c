//! A run as its caller sees it.

mod checkpoint;
mod context;
mod handle;
mod response;

use std::{
    fmt,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};

use futures_util::{Stream, stream::FusedStream};
use runstream_protocol::{CallId, Decision, ErrorInfo, Event, Message, RunId, RunState, Status};

pub use checkpoint::Checkpoint;
pub(crate) use context::{Dependencies, Resources};
pub use context::{MissingDependency, RunContext};
pub use handle::{Refused, RunHandle, Steering};
pub(crate) use response::status_at_stop;
pub use response::{Response, RunError};

use crate::{
    Agent, RunRequest,
    engine::{
        Engine, Generator, GeneratorState, Inbox, Inherited, InitialHistory, RunConfig, RunInput,
        Signals,
    },
    new_run_id,
    permission::parse_rules,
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

pub(crate) const BLANK_INPUT: &str = "The input is blank. Give the agent a prompt.";

pub(crate) fn invalid_run(why: impl Into<String>) -> ErrorInfo {
    ErrorInfo::new("invalid_run", why)
}

enum Progress {
    /// With the log so far, without its provisional events, unless the caller keeps that.
    Going(Generator, Option<Vec<Event>>),
    /// The outcome is `None` only once `finish` has taken it.
    Over { outcome: Option<Box<Result<Response, RunError>>>, told: bool },
}

impl Progress {
    fn refused(error: ErrorInfo, state: RunState, handle: &RunHandle) -> Self {
        handle.inbox.close_and_drain();
        let partial = Response { status: Status::Failed, ..Response::of(state) };
        let error = RunError::new(error, partial);
        Self::Over { outcome: Some(Box::new(Err(error))), told: false }
    }
}

impl Run {
    pub(crate) fn start(agent: &Agent, mut request: RunRequest, on_exit: Option<OnExit>) -> Self {
        request.ensure_scope(agent, Default::default);
        if let Err(why) = request.check() {
            if let Some(on_exit) = on_exit {
                let events = request.target.checkpoint.map(|it| it.events);
                on_exit(events.unwrap_or_default(), Exit::Stopped);
            }
            return Self::refused(invalid_run(why));
        }
        let RunRequest { history, input, options, context, user, session, target, .. } = request;
        let (history, mut events, run_input) = match target.checkpoint {
            Some(Checkpoint { history, events, .. }) => (history, events, None),
            None => {
                let run_input = RunInput { input, options, context, user, session_id: session };
                (history, Vec::new(), Some(run_input))
            }
        };
        let run_id = events.first().map(|first| first.run_id.clone()).or(target.run_id);
        let mut state = RunState::new(run_id.unwrap_or_else(new_run_id), history);
        let mut history = InitialHistory::InView(state.view().len());
        for event in &events {
            if event.kind.rewrites_history() {
                history.copy_from(&state);
            }
            state.apply(event);
        }
        let handle = RunHandle {
            run_id: state.run_id().clone(),
            signals: Signals::under(target.token.as_ref()),
            inbox: Arc::new(Inbox::new(agent.0.setup.input_handler.clone(), &state.pending())),
        };
        match configure(agent, &state, run_input.as_ref(), target.decisions, &handle) {
            Ok(config) => {
                let (signals, inherited) = (
                    handle.signals.clone(),
                    Inherited::top(handle.inbox.clone(), target.resources),
                );
                let engine =
                    Engine::start(agent, config, state, history, run_input, signals, inherited);
                // Until its first response is whole, a run has only these: its start and its step's.
                events.reserve_exact(2);
                Self { handle, progress: Progress::Going(engine, Some(events)), on_exit }
            }
            Err(why) => {
                if let Some(on_exit) = on_exit {
                    on_exit(events, Exit::Stopped);
                }
                let progress = Progress::refused(invalid_run(why), state, &handle);
                Self { handle, progress, on_exit: None }
            }
        }
    }

    /// A run that only gives this error.
    pub(crate) fn refused(error: ErrorInfo) -> Self {
        let state = RunState::new(RunId::from(""), Vec::new());
        let handle = RunHandle {
            run_id: state.run_id().clone(),
            signals: Signals::under(None),
            inbox: Arc::new(Inbox::new(None, &[])),
        };
        Self { progress: Progress::refused(error, state, &handle), handle, on_exit: None }
    }

    /// For a caller that stores the events itself. The run then holds no copy of them, and its response
    /// has no checkpoint.
    #[doc(hidden)]
    pub fn without_checkpoint(mut self) -> Self {
        if let Progress::Going(_, events) = &mut self.progress {
            *events = None;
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

/// Checks a run against its agent, and puts the request's decisions and approvals in its inbox.
fn configure(
    agent: &Agent,
    state: &RunState,
    run_input: Option<&RunInput>,
    decisions: Vec<(CallId, Decision)>,
    handle: &RunHandle,
) -> Result<RunConfig, String> {
    if state.is_outside() && !state.takes_steering() {
        handle.inbox.close_steering();
    }
    for (call_id, decision) in decisions {
        handle.decide(&call_id, decision).map_err(|refused| refused.to_string())?;
    }
    let (options, approved) = match run_input {
        Some(run_input) => (&run_input.options, &*run_input.options.approved),
        None => (state.options(), state.approved()),
    };
    handle.inbox.approve(parse_rules(approved)?);
    RunConfig::new(&agent.0, options)
}

fn conclude(
    engine: Engine,
    events: Option<Vec<Event>>,
    inbox: &Inbox,
) -> Result<Response, RunError> {
    let (state, history) = engine.into_state();
    let error = state.ending().and_then(|ending| ending.error.clone());
    let events = events.filter(|_| state.ending().is_none());
    let checkpoint = events.map(|events| Checkpoint::new(history.into_messages(&state), events));
    let mut response = Response { checkpoint, ..Response::of(state) };
    response.unanswered.extend(inbox.close_and_drain());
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
                Progress::Going(engine, events) => match ready!(engine.poll_resume(cx)) {
                    GeneratorState::Yielded(event) => {
                        if !event.kind.is_provisional()
                            && !event.kind.is_transient()
                            && let Some(events) = events
                        {
                            events.push(event.clone());
                        }
                        return Poll::Ready(Some(Ok(event)));
                    }
                    GeneratorState::Complete(engine) => {
                        if let Some(on_exit) = on_exit.take() {
                            on_exit(events.clone().unwrap_or_default(), Exit::Stopped);
                        }
                        let outcome = conclude(*engine, events.take(), &handle.inbox);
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
        if let (Some(on_exit), Progress::Going(_, events)) =
            (self.on_exit.take(), &mut self.progress)
        {
            let steering = self.handle.inbox.close_and_drain();
            on_exit(events.take().unwrap_or_default(), Exit::Dropped { steering });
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
