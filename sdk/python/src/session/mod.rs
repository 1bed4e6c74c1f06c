//! Conversations. Python's `ChatSession` wraps a [`MemorySession`] or a [`StoredSession`], which take
//! the same turns and the same [`Request`]s.

mod cache;
mod memory;
mod queue;
mod store;
mod stored;
mod stream;
mod worker;

use std::time::Duration;

use runstream::{CallDecision, Message, RunId};
use serde::Deserialize;
use serde_json::{Map, Value};

pub(crate) use self::{
    cache::SessionCache,
    memory::MemorySession,
    store::{Store, open_store},
    stored::StoredSession,
    stream::SessionReader,
    worker::Worker,
};
use crate::outcome::Failure;

/// How long a new turn waits for the one before it, which may have just been cancelled.
const BUSY_TIMEOUT: Duration = Duration::from_secs(2);

/// What Python asks of a session, other than a turn.
#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Request {
    Info,
    History,
    Pending,
    Runs,
    Switch(Option<RunId>),
    Rename(String),
    SetMetadata(Map<String, Value>),
    Delete,
    Cancel,
    Steer(Vec<Message>),
    Decide(Vec<CallDecision>),
}

fn session_busy() -> Failure {
    let why = "The session's last turn is still live. Finish, close or steer it.";
    Failure::request("session_busy", why)
}

fn run_not_found(run: &RunId) -> Failure {
    Failure::request("run_not_found", format_args!("The session has no run `{run}`."))
}
