//! What a host tells whoever operates it.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::OnceLock,
    time::Duration,
};

use parking_lot::Mutex;
use runstream_protocol::{CallId, Event, RunId, SessionId, TraceContext};

/// Hears what a host does, for metrics and traces. Its methods are called on the paths that commit
/// and run, so they must not block.
pub trait Observer: Send + Sync + 'static {
    /// An event that is not provisional has been committed. Each run's come in order; those of a
    /// run that was recovered begin at its `run_resumed`.
    fn event(&self, _run: &RunLabel, _event: &Event) {}

    /// The span that this observer has made for a call, which is about to start. Its tool passes
    /// that on to the services that it calls.
    fn call_span(&self, _run: &RunLabel, _call: &CallId) -> Option<TraceContext> {
        None
    }

    /// A run has its first delta, this long after it was asked for.
    fn first_token(&self, _run: &RunLabel, _wait: Duration) {}

    /// The host has stopped working on a run: it ended, paused, was suspended or was taken over.
    fn released(&self, _run: &RunLabel) {}

    /// A commit of this many events took this long.
    fn commit(&self, _events: u64, _latency: Duration) {}
}

/// Names a run to an [`Observer`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct RunLabel {
    /// The run.
    pub id: RunId,
    /// Whose it is.
    pub owner: String,
    /// The user that it is for.
    pub user: Option<String>,
    /// Its agent's name.
    pub agent: String,
    /// Its session.
    pub session_id: Option<SessionId>,
    /// Set when the run's request or log is read, which is before its first event here.
    pub(crate) trace: OnceLock<TraceContext>,
}

impl RunLabel {
    /// The span that asked for the run, if one did.
    pub fn trace(&self) -> Option<&TraceContext> {
        self.trace.get()
    }
}

/// A host's load, and its totals since it started.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Runs that this host is working on.
    pub running: u64,
    /// Queued runs in the whole store, or 0 if it cannot be read.
    pub queued: u64,
    /// Paused runs in the whole store, or 0 if it cannot be read.
    pub paused: u64,
    /// Open readers.
    pub readers: u64,
    /// Runs that completed.
    pub completed: u64,
    /// Runs that failed.
    pub failed: u64,
    /// Runs that were cancelled.
    pub cancelled: u64,
    /// Events committed.
    pub events: u64,
    /// Input tokens, those of sub-agents included.
    pub input_tokens: u64,
    /// Output tokens, those of sub-agents included.
    pub output_tokens: u64,
}

/// Whether a host can take runs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Health {
    /// It can.
    Ready,
    /// The store cannot be written, for this reason. Runs wait, and go on when it can.
    StoreFailing(String),
    /// It is shutting down, or has.
    ShuttingDown,
}

/// A host's observers and its totals.
pub(crate) struct Monitor {
    observers: Vec<Box<dyn Observer>>,
    pub(crate) stats: Mutex<Stats>,
}

impl Monitor {
    pub(crate) fn new(observers: Vec<Box<dyn Observer>>) -> Self {
        Self { observers, stats: Mutex::default() }
    }

    pub(crate) fn has_observers(&self) -> bool {
        !self.observers.is_empty()
    }

    /// An observer that panics takes no run with it.
    pub(crate) fn tell(&self, mut tell: impl FnMut(&dyn Observer)) {
        for observer in &self.observers {
            catch_unwind(AssertUnwindSafe(|| tell(&**observer))).ok();
        }
    }
}
