//! Asking Python to run something, from a thread that may not take the GIL.

use std::{
    collections::VecDeque,
    sync::atomic::{AtomicU64, Ordering},
    thread::{self, Thread},
};

use parking_lot::Mutex;
use pyo3::{IntoPyObjectExt, exceptions::PyKeyError, prelude::*};
use runstream::{Part, RunContext, Secrets, ToolContext, inline_attachment};
use runstream_agent::Caller;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::oneshot;

use crate::{
    outcome::{Failure, read},
    process::Process,
};

/// Lines for the log are dropped while this many messages wait. The others are bounded by the
/// calls that runs may have open.
const MAX_BACKLOG: usize = 10_000;

#[derive(Default)]
pub(crate) struct Queue {
    messages: Mutex<VecDeque<Message>>,
    /// The thread that waits for a message, if it does.
    reader: Mutex<Option<Thread>>,
}

enum Message {
    Start(Box<Call>),
    Abandon(u64),
    Release(u64),
    Log(u8, String),
}

impl Queue {
    fn push(&self, message: Message) {
        let mut messages = self.messages.lock();
        if messages.len() < MAX_BACKLOG || !matches!(message, Message::Log(..)) {
            messages.push_back(message);
            self.reader.lock().take().inspect(Thread::unpark);
        }
    }

    /// `level` is one of Python's `logging`.
    pub(crate) fn log(&self, level: u8, line: String) {
        self.push(Message::Log(level, line));
    }
}

/// Waits for a `Call`, or for `("abandon", call)`, `("release", caller)` or `("log", level, line)`.
#[pyfunction]
pub(crate) fn next_message(py: Python<'_>) -> PyResult<Bound<'_, PyAny>> {
    let queue = &Process::current().calls;
    let message = py.detach(|| {
        loop {
            let mut messages = queue.messages.lock();
            if let Some(message) = messages.pop_front() {
                return message;
            }
            *queue.reader.lock() = Some(thread::current());
            drop(messages);
            thread::park();
        }
    });
    match message {
        Message::Start(call) => call.into_bound_py_any(py),
        Message::Abandon(id) => ("abandon", id).into_bound_py_any(py),
        Message::Release(caller) => ("release", caller).into_bound_py_any(py),
        Message::Log(level, line) => ("log", level, line).into_bound_py_any(py),
    }
}

/// One use of a Python callback.
#[pyclass(frozen, module = "runstream._native")]
pub(crate) struct Call {
    #[pyo3(get)]
    id: u64,
    /// Python's number for the callback.
    #[pyo3(get)]
    target: u64,
    #[pyo3(get)]
    caller: u64,
    request: Value,
    scope: Option<Scope>,
    reply: Mutex<Option<oneshot::Sender<Reply>>>,
}

/// What a callback can reach of its run.
pub(crate) enum Scope {
    Tool(ToolContext),
    Hook(RunContext),
}

impl Call {
    fn tool(&self) -> Option<&ToolContext> {
        match &self.scope {
            Some(Scope::Tool(tool)) => Some(tool),
            _ => None,
        }
    }

    fn secrets(&self) -> Secrets {
        match &self.scope {
            Some(Scope::Tool(tool)) => tool.run().secrets().clone(),
            Some(Scope::Hook(run)) => run.secrets().clone(),
            None => Secrets::default(),
        }
    }
}

type Reply = (String, Option<Part>);

#[pymethods]
impl Call {
    fn request<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        Ok(pythonize::pythonize(py, &self.request)?)
    }

    /// Whether it has been answered, or the run no longer waits for it.
    fn is_over(&self) -> bool {
        self.reply.lock().as_ref().is_none_or(oneshot::Sender::is_closed)
    }

    /// The first reply counts.
    #[pyo3(signature = (reply, file = None))]
    fn finish(&self, reply: String, file: Option<(String, &[u8])>) -> PyResult<()> {
        let file = file.map(|(name, bytes)| inline_attachment(&name, bytes)).transpose();
        let file = file.map_err(Failure::from)?;
        if let Some(sender) = self.reply.lock().take() {
            let _ = sender.send((reply, file));
        }
        Ok(())
    }

    fn output(&self, text: &str, metadata: Option<&str>) -> PyResult<()> {
        match (self.tool(), metadata) {
            (Some(tool), Some(metadata)) => tool.output_with(text, read(metadata)?),
            (Some(tool), None) => tool.output(text),
            (None, _) => {}
        }
        Ok(())
    }

    fn data(&self, data: &str) -> PyResult<()> {
        let data = read(data)?;
        self.tool().inspect(|tool| tool.emit(data));
        Ok(())
    }

    fn secret(&self, name: &str) -> PyResult<String> {
        self.secrets().get(name).map(String::from).map_err(PyKeyError::new_err)
    }

    /// The text without the secrets of the run's user.
    fn mask(&self, text: &str) -> String {
        self.secrets().mask(text).into_owned()
    }

    fn log(&self, note: &str) -> PyResult<()> {
        let (level, title, content): (_, String, String) = read(note)?;
        self.tool().inspect(|tool| tool.log(level, title, content));
        Ok(())
    }
}

/// Python keeps a caller and its agent's functions alive until this is dropped, since a stored turn
/// can outlast every Python object that refers to them.
pub(crate) struct CallerGuard(pub(crate) Caller);

impl Drop for CallerGuard {
    fn drop(&mut self) {
        Process::current().calls.push(Message::Release(self.0.0));
    }
}

struct AbandonOnDrop(Option<u64>);

impl Drop for AbandonOnDrop {
    fn drop(&mut self) {
        self.0.inspect(|id| Process::current().calls.push(Message::Abandon(*id)));
    }
}

/// Runs a callback, and gives its reply and any file that came with it, or says why there is none.
pub(crate) async fn call<T: DeserializeOwned>(
    target: u64,
    request: Value,
    scope: Option<Scope>,
) -> Result<(T, Option<Part>), String> {
    static LAST_ID: AtomicU64 = AtomicU64::new(0);
    let (id, caller) = (LAST_ID.fetch_add(1, Ordering::Relaxed), Caller::current().0);
    // Declared first, so that the call reads as over by the time Python hears of it.
    let mut unanswered = AbandonOnDrop(Some(id));
    let (sender, reply) = oneshot::channel();
    let call = Call { id, target, caller, request, scope, reply: Mutex::new(Some(sender)) };
    Process::current().calls.push(Message::Start(call.into()));
    let (reply, file) = reply.await.map_err(|_| "The Python function gave no reply.")?;
    unanswered.0 = None;
    let reply = serde_json::from_str::<Result<T, String>>(&reply);
    Ok((reply.map_err(|why| format!("The Python function's reply is not usable: {why}."))??, file))
}
