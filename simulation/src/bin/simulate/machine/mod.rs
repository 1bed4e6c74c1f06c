//! Processes that share one thread and one simulated clock.
//!
//! A process is an ordinary Tokio runtime. It runs until it has nothing to do, and says how long it
//! would then sleep. Once all would sleep, the clock moves to the first that wakes. So idle time is free.

#[cfg(target_os = "linux")]
mod libc_calls;

use std::{
    cell::{Cell, RefCell},
    future::poll_fn,
    io,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicI64, Ordering::Relaxed},
    },
    task::{Poll, Waker},
};

use tokio::runtime::{Builder, Handle, Runtime};

use crate::runner::fail;

const NEVER: u64 = u64::MAX;

thread_local! {
    /// Milliseconds since the history began, or `None` outside of one.
    static NOW: Cell<Option<u64>> = const { Cell::new(None) };
    static CURRENT: RefCell<Option<Process>> = const { RefCell::new(None) };
    static STARTED: RefCell<Vec<Entry>> = const { RefCell::new(Vec::new()) };
    /// Ends the current process's turn.
    static YIELD: Cell<Option<Waker>> = const { Cell::new(None) };
    /// When the process whose turn is ending wants its next.
    static WAKES_AT: Cell<Option<u64>> = const { Cell::new(None) };
    /// What stands in for the system's random numbers.
    static ENTROPY: Cell<u64> = const { Cell::new(0) };
}

/// A handle on one process.
#[derive(Clone)]
pub(crate) struct Process(Arc<State>);

struct State {
    name: String,
    runtime: Handle,
    is_frozen: AtomicBool,
    is_killed: AtomicBool,
    skew_ms: AtomicI64,
}

struct Entry {
    process: Process,
    runtime: Runtime,
    wakes_at: u64,
}

/// Starts the clock, and seeds every source of chance.
pub(crate) fn switch_on(seed: u64) {
    NOW.set(Some(0));
    fastrand::seed(seed);
    ENTROPY.set(fastrand::u64(..));
    // The keys of hash maps were drawn before the fork, and go up by one with each map. Tokio's order
    // for `select!` comes from them too.
    (0..fastrand::u16(..1000)).for_each(|_| _ = std::hash::RandomState::new());
}

/// Runs the processes until `is_done`.
pub(crate) fn run(is_done: impl Fn() -> bool) {
    let mut entries = Vec::new();
    while !is_done() {
        STARTED.with_borrow_mut(|started| entries.append(started));
        entries.retain(|entry| !entry.process.0.is_killed.load(Relaxed));
        let now = NOW.get().unwrap_or_default();
        // Of those that are due, any may be first.
        let first = fastrand::usize(..entries.len());
        entries.rotate_left(first);
        let awake = entries.iter_mut().filter(|entry| !entry.process.0.is_frozen.load(Relaxed));
        let due = awake.map(|entry| (entry.due(now), entry)).min_by_key(|(due, _)| *due);
        let due = due.filter(|(time, _)| *time < NEVER);
        let (time, entry) = due.unwrap_or_else(|| fail("All work ends", "Nothing can wake."));
        NOW.set(Some(time));
        entry.take_turn();
    }
    // A history's process ends without tidying.
    std::mem::forget(entries);
}

impl Entry {
    fn due(&self, now: u64) -> u64 {
        let is_woken = self.runtime.metrics().global_queue_depth() > 0;
        if is_woken { now } else { self.wakes_at.max(now) }
    }

    fn take_turn(&mut self) {
        CURRENT.set(Some(self.process.clone()));
        self.wakes_at = self.runtime.block_on(poll_fn(|cx| match WAKES_AT.take() {
            Some(time) => Poll::Ready(time),
            None => {
                YIELD.set(Some(cx.waker().clone()));
                Poll::Pending
            }
        }));
    }
}

impl Process {
    pub(crate) fn start(name: String) -> io::Result<Self> {
        let runtime = Builder::new_current_thread()
            .enable_all()
            .max_io_events_per_tick(1)
            .on_thread_start(|| fail("A seed replays exactly", "A node has started a thread."))
            .build()?;
        let process = Self(Arc::new(State {
            name,
            runtime: runtime.handle().clone(),
            is_frozen: AtomicBool::new(false),
            is_killed: AtomicBool::new(false),
            skew_ms: AtomicI64::new(0),
        }));
        let entry = Entry { process: process.clone(), runtime, wakes_at: 0 };
        STARTED.with_borrow_mut(|started| started.push(entry));
        Ok(process)
    }

    /// The name of the one whose turn it is.
    pub(crate) fn current_name() -> String {
        CURRENT.with_borrow(|process| process.as_ref().map_or("", Self::name).to_owned())
    }

    pub(crate) fn name(&self) -> &str {
        &self.0.name
    }

    pub(crate) fn runtime(&self) -> &Handle {
        &self.0.runtime
    }

    /// A frozen process gets no turn, while its clocks go on.
    pub(crate) fn set_frozen(&self, is_frozen: bool) {
        self.0.is_frozen.store(is_frozen, Relaxed);
    }

    /// It gets no more turns, and its tasks are dropped.
    pub(crate) fn kill(&self) {
        self.0.is_killed.store(true, Relaxed);
    }

    /// Sets how far its wall clock is from the true time.
    pub(crate) fn set_skew(&self, millis: i64) {
        self.0.skew_ms.store(millis, Relaxed);
    }
}
