//! What a session, a queue and a command mean.
//!
//! A [`Plan`] starts from rows as they were read, takes one request, and gives the [`Write`] that
//! carries it out. It does no I/O, reads no clock and makes no id.

mod commands;
mod turns;

use runstream_protocol::{
    RunId, SessionId,
    api::{OnBusy, Parent},
};
use serde_json::Value;

use crate::{Command, Encoded, IdempotencyKey, RunRow, RunWrite, SessionRow, SessionWrite, Write};

/// How many steering messages may wait for one run.
pub const MAX_STEERING: usize = 64;
/// How large they may be together. One that waits alone may be larger.
pub const MAX_STEERING_BYTES: u64 = 32 << 20;
/// How many unfinished runs one session may have.
pub const MAX_SESSION_QUEUE: usize = 1000;
/// How large their requests may be together. One that waits alone may be larger.
pub const MAX_SESSION_QUEUE_BYTES: u64 = 64 << 20;

/// A run to queue.
#[derive(Clone, Debug)]
pub struct Submission {
    /// Whose it is.
    pub owner: String,
    /// A new id.
    pub id: RunId,
    /// The agent's name, which must be the session's too.
    pub agent: String,
    /// See [`RunRow::queue`].
    pub queue: String,
    /// The conversation that it is a turn of.
    pub session: Option<SessionId>,
    /// Make the session if it is not there.
    pub make_session: bool,
    /// Where in the session it goes on from.
    pub parent: Parent,
    /// What happens if the session has an unfinished run.
    pub on_busy: OnBusy,
    /// The input as a [`Command::Steer`], for [`OnBusy::Steer`].
    pub steering: Option<Encoded<Command>>,
    /// What it would be run with.
    pub terms: Terms,
    /// See [`Origin::request`](crate::Origin::request).
    pub request: Encoded<String>,
    /// See [`Origin::history`](crate::Origin::history).
    pub history: Option<Encoded<String>>,
    /// What a repeat is known by.
    pub key: Option<IdempotencyKey>,
    /// How many runs may wait in the store, beyond those for which a member has room.
    pub max_queued: usize,
    /// How large their requests may be together.
    pub max_queued_bytes: u64,
}

/// Hashes of a request's context and options. What steering leads to is done with those of the run,
/// so a message steers only a run that has its context, and its options if it sets any.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Terms {
    /// Letters and digits, of a fixed length.
    pub context: String,
    /// Empty if none are set.
    pub options: String,
}

impl Terms {
    fn stored(&self) -> String {
        format!("{} {}", self.context, self.options)
    }

    fn fit(&self, run: &RunRow) -> bool {
        run.terms.as_ref().is_some_and(|terms| terms.starts_with(&self.stored()))
    }
}

/// Commands for one run, of which all are stored or none.
#[derive(Clone, Debug, Default)]
pub struct Commands {
    /// The commands.
    pub list: Vec<Encoded<Command>>,
    /// What a repeat is known by.
    pub key: Option<IdempotencyKey>,
    /// The queue for the run, if it has none.
    pub queue: Option<String>,
}

/// Rows as they will be once one request is carried out.
#[derive(Debug)]
pub struct Plan {
    write: Write,
    /// Unfinished runs, in the order of their turns.
    runs: Vec<RunRow>,
}

impl Plan {
    /// For a run outside any session: a new one, or this one.
    pub fn without_session(owner: &str, run: Option<RunRow>) -> Self {
        let runs = run.into_iter().filter(|run| !run.info.status.is_finished()).collect();
        Self { write: Write { owner: owner.into(), ..Write::default() }, runs }
    }

    /// For a session that is stored.
    pub fn in_session(owner: &str, row: SessionRow) -> Self {
        let mut plan = Self::new_session(owner, row.info.id, row.info.agent, None);
        plan.runs = row.unfinished;
        if let Some(session) = &mut plan.write.session {
            session.seen = Some((row.key, row.version));
            (session.head, session.turns, session.deleted) =
                (row.info.head, row.turns, row.deleted);
        }
        plan
    }

    /// For a session that is to be made.
    pub fn new_session(owner: &str, id: SessionId, agent: String, context: Option<Value>) -> Self {
        let session = SessionWrite {
            id,
            seen: None,
            agent,
            context: context.filter(|context| !context.is_null()),
            inherits: None,
            title: None,
            head: None,
            turns: 0,
            deleted: false,
            is_used: false,
        };
        let mut plan = Self::without_session(owner, None);
        plan.write.session = Some(session);
        plan
    }

    /// For a new session that goes on from the last of these finished runs of `source`.
    pub fn fork(owner: &str, id: SessionId, source: SessionRow, path: Vec<RunId>) -> Self {
        let mut plan = Self::new_session(owner, id, source.info.agent, source.info.context);
        if let Some(session) = &mut plan.write.session {
            (session.head, session.turns) = (path.last().cloned(), path.len() as u64);
            (session.title, session.inherits) = (source.info.title, Some((source.key, path)));
        }
        plan
    }

    /// Moves the session's head, and renames it.
    pub fn update(&mut self, head: &Parent, title: Option<String>) {
        if let Some(session) = &mut self.write.session {
            (session.head, session.title) = (head.resolve(session.head.as_ref()), title);
        }
    }

    /// Whether it changes any run that is stored.
    pub fn changes_runs(&self) -> bool {
        !self.write.runs.is_empty()
    }

    /// What is to be written.
    pub fn finish(self) -> Write {
        self.write
    }

    /// Changes the unfinished run at this place, and gives the write that says so.
    fn change(&mut self, place: usize, edit: impl FnOnce(&mut RunRow)) -> &mut RunWrite {
        let (run, writes) = (&mut self.runs[place], &mut self.write.runs);
        edit(run);
        let mut write = RunWrite {
            id: run.info.id.clone(),
            revision: run.revision,
            parent: run.info.parent.clone(),
            turn: run.turn,
            queue: run.queue.clone(),
            cancelled: run.cancelled,
            commands: Vec::new(),
            erased: Vec::new(),
        };
        if let Some(earlier) = writes.iter().rposition(|earlier| earlier.id == write.id) {
            let earlier = writes.swap_remove(earlier);
            (write.commands, write.erased) = (earlier.commands, earlier.erased);
        }
        writes.push_mut(write)
    }

    fn place_of(&self, id: &RunId) -> Option<usize> {
        self.runs.iter().position(|run| run.info.id == *id)
    }
}

/// Refuses `size` more bytes where `waiting` bytes would then pass the limit, unless none wait.
fn check_size(waiting: u64, size: u64, limit: u64) -> Result<(), crate::Refusal> {
    match waiting > 0 && waiting + size > limit {
        true => Err(crate::Refusal::QueueTooLarge(limit)),
        false => Ok(()),
    }
}
