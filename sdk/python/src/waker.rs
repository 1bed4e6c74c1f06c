//! Wakes an asyncio loop from a thread that may not take the GIL.

use std::{
    io::{Read, Write},
    os::{fd::AsRawFd, unix::net::UnixStream},
    sync::Arc,
};

use parking_lot::Mutex;
use pyo3::prelude::*;

/// A file descriptor that is readable while some token has been woken. One serves a whole loop.
#[pyclass(frozen, module = "runstream._native")]
pub(crate) struct Waker(pub(crate) Arc<WakeQueue>);

pub(crate) struct WakeQueue {
    woken: Mutex<Vec<u64>>,
    reader: UnixStream,
    writer: UnixStream,
}

impl WakeQueue {
    pub(crate) fn wake(&self, token: u64) {
        let mut woken = self.woken.lock();
        woken.push(token);
        if woken.len() == 1 {
            let _ = (&self.writer).write(&[0]);
        }
    }
}

#[pymethods]
impl Waker {
    #[new]
    fn new() -> PyResult<Self> {
        let (reader, writer) = UnixStream::pair()?;
        reader.set_nonblocking(true)?;
        Ok(Self(Arc::new(WakeQueue { woken: Mutex::default(), reader, writer })))
    }

    fn fileno(&self) -> i32 {
        self.0.reader.as_raw_fd()
    }

    /// The tokens that have been woken since the last time.
    fn drain(&self) -> Vec<u64> {
        let mut woken = self.0.woken.lock();
        let _ = (&self.0.reader).read(&mut [0]);
        std::mem::take(&mut woken)
    }
}
