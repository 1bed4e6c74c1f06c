//! What there is one of in a process. A forked child has none of its parent's threads, so it gets
//! its own.
//!
//! No thread here waits on a `parking_lot::Condvar`. Its waiters are listed in one table for the whole
//! process, where a forked child would find threads that it does not have.

use std::{io, ops::Deref, sync::OnceLock};

use tokio::runtime::{Builder, Runtime};

use crate::calls::Queue;

const MAX_THREADS: usize = 4;

pub(crate) struct Process {
    id: u32,
    runtime: OnceLock<Runtime>,
    pub(crate) calls: Queue,
    child: OnceLock<Box<Process>>,
}

impl Process {
    /// Takes no lock that a thread of the parent could have held at a fork.
    pub(crate) fn current() -> &'static Self {
        static FIRST: OnceLock<Box<Process>> = OnceLock::new();
        let (id, mut slot) = (std::process::id(), &FIRST);
        loop {
            let process = slot.get_or_init(|| {
                Box::new(Self {
                    id,
                    runtime: OnceLock::new(),
                    calls: Queue::default(),
                    child: OnceLock::new(),
                })
            });
            if process.id == id {
                return process;
            }
            slot = &process.child;
        }
    }

    pub(crate) fn runtime(&self) -> io::Result<&Runtime> {
        if let Some(runtime) = self.runtime.get() {
            return Ok(runtime);
        }
        // Python's own thread needs a core too.
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let runtime = Builder::new_multi_thread()
            .worker_threads((cores - 1).clamp(1, MAX_THREADS))
            .thread_name("runstream")
            .enable_all()
            .build()?;
        Ok(self.runtime.get_or_init(|| runtime))
    }
}

/// Something that Python's collector may drop. That happens within the runtime, and never in a
/// forked child, where it would stop the parent's MCP servers and commands.
pub(crate) struct Owned<T> {
    value: Vec<T>,
    process: &'static Process,
}

impl<T> Owned<T> {
    pub(crate) fn new(value: T) -> Self {
        Self { value: vec![value], process: Process::current() }
    }

    pub(crate) fn is_inherited(&self) -> bool {
        self.process.id != std::process::id()
    }
}

impl<T> Deref for Owned<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value[0]
    }
}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        if self.is_inherited() {
            return std::mem::forget(std::mem::take(&mut self.value));
        }
        let _within = self.process.runtime.get().map(Runtime::enter);
        self.value.clear();
    }
}
