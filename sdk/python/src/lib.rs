//! The native module of the Python package, `runstream._native`.
//!
//! No Rust thread ever takes the GIL or holds a Python object, so the interpreter can exit at any
//! moment. Work is a [`job::Job`] that Python waits on, and whatever needs Python is a
//! [`calls::Call`] that a Python thread picks up. Descriptions come in as JSON text.

mod agent;
mod callbacks;
mod calls;
mod event;
mod hooks;
mod hosted;
mod job;
mod models;
mod outcome;
mod process;
mod records;
mod remote;
mod render;
mod serve;
mod session;
mod turn;
mod waker;

#[pyo3::pymodule(name = "_native")]
mod native {
    #[pymodule_export]
    use crate::{
        agent::Agent,
        calls::{Call, next_message},
        event::Event,
        job::Job,
        remote::Client,
        render::{HtmlRenderer, TextRenderer, describe_request, read_choice},
        serve::serve,
        session::{MemorySession, SessionCache, SessionReader, Store, StoredSession},
        waker::Waker,
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
    #[pymodule_export]
    const BUILTIN_TOOLS: &[&str] = runstream::Workspace::TOOL_NAMES;
}
