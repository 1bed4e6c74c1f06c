//! Work that runs on Rust's threads while Python waits for its events and its outcome.

use std::{
    panic::AssertUnwindSafe,
    sync::Arc,
    thread::{self, Thread},
    time::Duration,
};

use futures_util::{FutureExt, future::BoxFuture};
use parking_lot::Mutex;
use pyo3::{exceptions::PyRuntimeError, prelude::*};
use runstream::{
    CallDecision, CancellationToken, EventKind, InputRequest, Message, RenderOptions,
    internal::ask_or_refuse,
};
use runstream_agent::Caller;
use serde::Deserialize;
use serde_json::json;
use tokio::sync::{Notify, SetOnce};

use crate::{
    event::Event,
    outcome::{Failure, Outcome, read},
    process::{Owned, Process},
    waker::{WakeQueue, Waker},
};

/// How far a run is read ahead of Python, through deltas only.
const AHEAD_BYTES: usize = 64 << 10;
/// What an event counts for beside its text.
const EVENT_BYTES: usize = 256;

/// What Python asks of a job that is going.
#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Command {
    Describe,
    Steer(Vec<Message>),
    Decide(CallDecision),
    Suspend,
}

type Control = Box<dyn Fn(Command) -> BoxFuture<'static, Outcome> + Send + Sync>;

/// The work's side of a job: events go to Python, and commands come from it.
#[derive(Default)]
pub(crate) struct Channel {
    /// The run is to stop. Its events are still wanted.
    pub(crate) cancelled: CancellationToken,
    /// Nobody wants the events.
    pub(crate) left: CancellationToken,
    /// `None` if the work ended before it could take commands.
    control: SetOnce<Option<Control>>,
    state: Mutex<State>,
    has_room: Notify,
}

#[derive(Default)]
struct State {
    events: Vec<runstream::Event>,
    bytes: usize,
    /// Python has not yet asked for what follows an event that is no delta.
    is_held: bool,
    is_left: bool,
    /// The run has been left to reach its pause.
    must_pause: bool,
    /// Python only watches the run, which is not its to stop by leaving.
    is_observer: bool,
    outcome: Option<Outcome>,
    listeners: Vec<(Arc<WakeQueue>, u64)>,
    /// The threads that wait until it is ready.
    parked: Vec<Thread>,
}

impl State {
    fn is_ready(&self) -> bool {
        !self.events.is_empty() || self.outcome.is_some()
    }

    fn has_room(&self) -> bool {
        self.is_left || !self.is_held && self.bytes < AHEAD_BYTES
    }
}

impl Channel {
    /// After any event but a delta, this returns only when Python asks for the next. So what a
    /// barrier announces waits for Python, and what Python does on seeing an event comes in time.
    pub(crate) async fn send(&self, event: runstream::Event) {
        let mut has_room = self.update(|state| {
            if state.must_pause && matches!(event.kind, EventKind::StepStarted { .. }) {
                self.cancelled.cancel();
            }
            if !state.is_left {
                state.is_held = !event.kind.is_provisional();
                state.bytes += EVENT_BYTES + text_bytes(&event.kind);
                state.events.push(event);
            }
        });
        while !has_room {
            self.has_room.notified().await;
            has_room = self.state.lock().has_room();
        }
    }

    pub(crate) fn set_observer(&self, is_observer: bool) {
        self.state.lock().is_observer = is_observer;
    }

    pub(crate) fn is_observer(&self) -> bool {
        self.state.lock().is_observer
    }

    pub(crate) fn on_command<F>(&self, control: impl Fn(Command) -> F + Send + Sync + 'static)
    where
        F: Future<Output = Outcome> + Send + 'static,
    {
        let _ = self.control.set(Some(Box::new(move |command| control(command).boxed())));
    }

    fn end(&self, outcome: Outcome) {
        self.update(|state| state.outcome = Some(outcome));
        let _ = self.control.set(None);
    }

    /// Says whether there is room for more.
    fn update(&self, change: impl FnOnce(&mut State)) -> bool {
        let mut state = self.state.lock();
        change(&mut state);
        let has_room = state.has_room();
        if !state.is_ready() {
            return has_room;
        }
        let listeners = std::mem::take(&mut state.listeners);
        let parked = std::mem::take(&mut state.parked);
        drop(state);
        listeners.iter().for_each(|(queue, token)| queue.wake(*token));
        parked.iter().for_each(Thread::unpark);
        has_room
    }
}

fn text_bytes(kind: &EventKind) -> usize {
    match kind.innermost() {
        EventKind::TextDelta { text, .. }
        | EventKind::ReasoningDelta { text, .. }
        | EventKind::ReasoningCompleted { text, .. }
        | EventKind::ToolInputDelta { text, .. }
        | EventKind::ToolOutputDelta { text, .. } => text.len(),
        EventKind::ProviderToolCompleted { result, .. } => result.output.len(),
        _ => 0,
    }
}

/// Python's side of a job. The work starts when it is first waited on.
#[pyclass(frozen, weakref, module = "runstream._native")]
pub(crate) struct Job {
    channel: Owned<Arc<Channel>>,
    work: Owned<Mutex<Option<BoxFuture<'static, ()>>>>,
}

impl Job {
    pub(crate) fn new<F>(caller: u64, work: impl FnOnce(Arc<Channel>) -> F) -> Self
    where
        F: Future<Output = Outcome> + Send + 'static,
    {
        let channel = Arc::new(Channel::default());
        let (work, ending) =
            (AssertUnwindSafe(work(channel.clone())).catch_unwind(), channel.clone());
        let work = Caller(caller).scope(work.map(move |outcome| {
            let panicked = || Failure::request("panic", "Runstream panicked. Please report it.");
            ending.end(outcome.unwrap_or_else(|_| Err(panicked())));
        }));
        Self { channel: Owned::new(channel), work: Owned::new(Mutex::new(Some(work.boxed()))) }
    }

    /// Work with no events, which is abandoned if Python stops waiting.
    pub(crate) fn once(work: impl Future<Output = Outcome> + Send + 'static) -> Self {
        Self::new(0, async |channel: Arc<Channel>| {
            channel.left.run_until_cancelled(work).await.unwrap_or_else(|| Err(Failure::left()))
        })
    }

    /// Python only watches the run, and leaving does not stop it.
    pub(crate) fn observing(self) -> Self {
        self.channel.set_observer(true);
        self
    }

    fn start(&self) -> PyResult<()> {
        if self.channel.is_inherited() {
            return Err(PyRuntimeError::new_err("A stream cannot be read across a fork."));
        }
        let runtime = Process::current().runtime()?;
        self.work.lock().take().map(|work| runtime.spawn(work));
        Ok(())
    }
}

#[pymethods]
impl Job {
    /// The events that have come, or `None` after the last. Python has dealt with all earlier ones.
    fn take(&self) -> Option<Vec<Event>> {
        let mut state = self.channel.state.lock();
        let had_room = state.has_room();
        let events = std::mem::take(&mut state.events);
        (state.bytes, state.is_held) = (0, state.is_held && !events.is_empty());
        let (goes_on, is_over) = (!had_room && state.has_room(), state.outcome.is_some());
        drop(state);
        if goes_on {
            self.channel.has_room.notify_one();
        }
        (!events.is_empty() || !is_over).then(|| events.into_iter().map(Event::new).collect())
    }

    /// Waits without the GIL for `seconds` at most, and says whether there is something to take.
    fn wait(&self, py: Python<'_>, seconds: f64) -> PyResult<bool> {
        self.start()?;
        Ok(py.detach(|| {
            let (mut state, this) = (self.channel.state.lock(), thread::current());
            if !state.is_ready() {
                state.parked.push(this.clone());
                drop(state);
                thread::park_timeout(Duration::from_secs_f64(seconds));
                state = self.channel.state.lock();
                state.parked.retain(|other| other.id() != this.id());
            }
            state.is_ready()
        }))
    }

    /// Has `waker` give `token` when there is something to take.
    fn listen(&self, waker: &Waker, token: u64) -> PyResult<()> {
        self.start()?;
        let mut state = self.channel.state.lock();
        match state.is_ready() {
            true => waker.0.wake(token),
            false => state.listeners.push((waker.0.clone(), token)),
        }
        Ok(())
    }

    /// `{"Ok": value}` or `{"Err": failure}`, once the job has ended.
    fn outcome<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        // Making Python objects may run finalizers, which may call this job.
        let outcome = self.channel.state.lock().outcome.clone();
        Ok(pythonize::pythonize(py, &outcome)?)
    }

    /// Tells the run to stop.
    fn cancel(&self) {
        if !self.channel.is_inherited() {
            self.channel.cancelled.cancel();
        }
    }

    /// Cancels the run because Python is leaving it, unless Python only watches. One that `has_asked`
    /// for input goes on to its pause instead, and is cancelled only if it would take another step.
    fn abandon(&self, has_asked: bool) {
        if self.channel.is_inherited() || self.channel.is_observer() {
            return;
        }
        match has_asked {
            true => self.channel.state.lock().must_pause = true,
            false => self.channel.cancelled.cancel(),
        }
    }

    /// Drops the events, now and from now on. Work that has not started never will.
    fn leave(&self) {
        if self.channel.is_inherited() {
            return;
        }
        self.channel.left.cancel();
        let mut state = self.channel.state.lock();
        (state.is_left, state.events) = (true, Vec::new());
        drop(state);
        self.channel.has_room.notify_one();
        let unstarted = self.work.lock().take();
        if Owned::new(unstarted).is_some() {
            self.channel.end(Err(Failure::left()));
        }
    }

    fn command(&self, command: &str) -> PyResult<Self> {
        let (command, channel) = (read(command)?, self.channel.clone());
        self.start()?;
        Ok(Self::once(async move {
            match channel.control.wait().await {
                Some(control) => control(command).await,
                None => {
                    let failure = channel.state.lock().outcome.clone().and_then(Result::err);
                    Err(failure.unwrap_or_else(|| runstream::Refused::Stopped.into()))
                }
            }
        }))
    }

    /// Asks on the terminal, or refuses. It gives `None` if this job is cancelled first.
    fn ask(&self, request: &str, color: bool) -> PyResult<Self> {
        let (request, cancelled) = (read::<InputRequest>(request)?, self.channel.cancelled.clone());
        Ok(Self::once(async move {
            let options = RenderOptions::new().color(color);
            Ok(json!(cancelled.run_until_cancelled(ask_or_refuse(&request, &options)).await))
        }))
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        self.leave();
    }
}
