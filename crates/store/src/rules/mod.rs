//! What a session, a queue and a command mean.
//!
//! A [`Plan`] starts from rows as they were read, takes one request, and gives the [`Write`] that
//! carries it out. It does no I/O, reads no clock and makes no id.

mod commands;
mod quota;
pub mod shares;
mod turns;

use runstream_protocol::{
    RunId, SessionId, Timestamp,
    api::{OnBusy, Parent, RunInfo, SessionInfo, SessionUpdate},
};

pub use quota::Quota;

use crate::{
    Amount, Command, Encoded, IdempotencyKey, Removal, RunRow, RunWrite, SessionRow, SessionWrite,
    Write,
};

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
    /// The user that it is for, who must be the session's too.
    pub user: Option<String>,
    /// Which of the owner's callers it counts against, where they share the queue and the room to run.
    /// See [`shares`].
    pub share: String,
    /// The limits on its user.
    pub quota: Option<Quota>,
    /// When it was asked for.
    pub time: Timestamp,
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
    /// Those that were not read. Only a run that joins the end of the queue can do without them.
    others: Amount,
}

impl Plan {
    /// For a run outside any session: a new one, or this one.
    pub fn without_session(owner: &str, run: Option<RunRow>) -> Self {
        let runs = run.into_iter().filter(|run| !run.info.status.is_finished()).collect();
        Self {
            write: Write { owner: owner.into(), ..Write::default() },
            runs,
            others: Amount::default(),
        }
    }

    /// For a session that is stored.
    pub fn in_session(owner: &str, row: SessionRow) -> Self {
        let head = row.info.head.clone();
        let mut plan = Self::new_session(owner, row.info);
        (plan.runs, plan.others) = (row.unfinished, row.others);
        if let Some(session) = &mut plan.write.session {
            (session.seen, session.context, session.metadata) =
                (Some((row.key, row.version)), None, None);
            (session.head, session.turns, session.deleted) = (head, row.turns, row.deleted);
        }
        plan
    }

    /// For a session that is to be made, with this id, agent, user, context and metadata.
    pub fn new_session(owner: &str, info: SessionInfo) -> Self {
        let session = SessionWrite {
            id: info.id,
            seen: None,
            agent: info.agent,
            user: info.user,
            metadata: Some(info.metadata).filter(|metadata| !metadata.is_empty()),
            context: info.context.filter(|context| !context.is_null()),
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
    pub fn fork(owner: &str, id: SessionId, mut source: SessionRow, path: Vec<RunId>) -> Self {
        let title = source.info.title.take();
        source.info.id = id;
        let mut plan = Self::new_session(owner, source.info);
        if let Some(session) = &mut plan.write.session {
            (session.head, session.turns) = (path.last().cloned(), path.len() as u64);
            (session.title, session.inherits) = (title, Some((source.key, source.version, path)));
        }
        plan
    }

    /// Moves the session's head, renames it, and replaces its metadata.
    pub fn update(&mut self, update: &SessionUpdate) {
        if let Some(session) = &mut self.write.session {
            session.head = update.head.resolve(session.head.as_ref());
            (session.title, session.metadata) = (update.title.clone(), update.metadata.clone());
        }
    }

    /// Deletes the first of these runs and the others, which continue it. A head that is among them
    /// moves to its parent. `title` is the session's.
    pub fn remove(&mut self, runs: &[RunInfo], title: Option<&str>, into: SessionId) {
        let ids: Vec<_> = runs.iter().map(|run| run.id.clone()).collect();
        if let Some(session) = &mut self.write.session
            && session.head.as_ref().is_some_and(|head| ids.contains(head))
        {
            session.head = runs[0].parent.clone();
        }
        let clears_title = title.is_some() && runs.iter().any(|run| run.title.as_deref() == title);
        self.write.removal = Some(Removal { into, runs: ids, clears_title });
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
