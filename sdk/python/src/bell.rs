//! Wakes an asyncio loop from a thread that may not take the GIL.

use std::{
    io::{Read, Write},
    os::{fd::AsRawFd, unix::net::UnixStream},
    sync::Arc,
};

use parking_lot::Mutex;
use pyo3::prelude::*;

/// A file descriptor that is readable while some ticket has been called. One serves a whole loop.
#[pyclass(frozen, module = "runstream._native")]
pub(crate) struct Bell(pub(crate) Arc<Wire>);

pub(crate) struct Wire {
    called: Mutex<Vec<u64>>,
    reader: UnixStream,
    writer: UnixStream,
}

impl Wire {
    pub(crate) fn ring(&self, ticket: u64) {
        let mut called = self.called.lock();
        called.push(ticket);
        if called.len() == 1 {
            let _ = (&self.writer).write(&[0]);
        }
    }
}

#[pymethods]
impl Bell {
    #[new]
    fn new() -> PyResult<Self> {
        let (reader, writer) = UnixStream::pair()?;
        reader.set_nonblocking(true)?;
        Ok(Self(Arc::new(Wire { called: Mutex::default(), reader, writer })))
    }

    fn fileno(&self) -> i32 {
        self.0.reader.as_raw_fd()
    }

    /// The tickets that have been called since the last time.
    fn answer(&self) -> Vec<u64> {
        let mut called = self.0.called.lock();
        let _ = (&self.0.reader).read(&mut [0]);
        std::mem::take(&mut called)
    }
}
