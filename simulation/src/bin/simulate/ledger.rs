//! What was asked and what was seen from outside the store, for the checks to hold against it.

use std::collections::{BTreeMap, BTreeSet};

use runstream_protocol::{CallId, Message, RunId, SessionId};

use crate::{agents::Agents, cluster::Answer, readers::Watch, scenario::pick};

pub(crate) const USERS: [Option<&str>; 4] = [None, Some("ann"), Some("ann"), Some("bob")];

#[derive(Default)]
pub(crate) struct Ledger {
    /// The sessions that clients know of, some of which have been deleted or not been made yet.
    pub(crate) sessions: Vec<KnownSession>,
    /// The runs that clients have been told of.
    pub(crate) runs: Vec<KnownRun>,
    pub(crate) messages: Vec<Sent>,
    pub(crate) decisions: Vec<Decided>,
    /// For each run, how many commits the store had made when its first cancel was acknowledged.
    pub(crate) cancels: BTreeMap<RunId, u64>,
    /// The ids of the runs and sessions, and the users, that anyone has tried to delete.
    pub(crate) deletions: BTreeSet<String>,
    pub(crate) prompts: Vec<Prompt>,
    pub(crate) effects: Vec<Effect>,
    /// The model calls and tools under way, and for a call that will never end its run.
    pub(crate) under_way: BTreeMap<u64, Option<RunId>>,
    /// The run whose tool kills the process.
    pub(crate) poisoned: Option<RunId>,
    /// The run and the `seq` of each webhook that has been taken.
    pub(crate) webhooks: BTreeSet<(RunId, u64)>,
    pub(crate) watches: Vec<Watch>,
    /// How many readers of runs, and callers who wait for one, have yet to finish.
    pub(crate) followers: usize,
    pub(crate) has_store_clock_jumped: bool,
    numbers: u64,
}

#[derive(Clone)]
pub(crate) struct KnownSession {
    pub(crate) id: SessionId,
    pub(crate) user: Option<&'static str>,
    /// With one, a message can make the session.
    pub(crate) agent: Option<&'static str>,
}

#[derive(Clone)]
pub(crate) struct KnownRun {
    pub(crate) id: RunId,
    pub(crate) user: Option<&'static str>,
    pub(crate) session: Option<SessionId>,
}

/// A start or a steering message, with all of its repeats.
pub(crate) struct Sent {
    /// The word that it begins with, and that no other does.
    pub(crate) mark: String,
    /// The run that took it, and whether as steering.
    pub(crate) answer: Answer<(RunId, bool)>,
    /// The best answer to any attempt at taking it back.
    pub(crate) withdrawal: Option<Answer<()>>,
}

pub(crate) struct Decided {
    pub(crate) run: RunId,
    pub(crate) call: CallId,
    pub(crate) approves: bool,
    pub(crate) answer: Answer<()>,
}

/// A request to a model or to an outside agent.
pub(crate) struct Prompt {
    pub(crate) run: RunId,
    pub(crate) marks: Vec<String>,
    /// How many commits the store had made.
    pub(crate) commits: u64,
}

/// The start of a tool.
pub(crate) struct Effect {
    pub(crate) call: CallId,
    pub(crate) node: String,
    /// How many commits the store had made.
    pub(crate) commits: u64,
    /// The stored runs that the node did not own.
    pub(crate) foreign_runs: Vec<RunId>,
}

impl Ledger {
    pub(crate) fn new(sessions: usize) -> Self {
        let session = |number| KnownSession {
            id: format!("s{number}").into(),
            user: pick(&USERS),
            agent: Some(Agents::any_name()),
        };
        Self { sessions: (1..=sessions).map(session).collect(), ..Self::default() }
    }

    /// One that has not been given before.
    pub(crate) fn number(&mut self) -> u64 {
        self.numbers += 1;
        self.numbers
    }

    /// Mostly one of the latest, which are the likeliest to be under way.
    pub(crate) fn some_run(&self) -> Option<KnownRun> {
        let latest = self.runs.len().saturating_sub(pick(&[1, 2, 3, usize::MAX]));
        fastrand::choice(&self.runs[latest..]).cloned()
    }
}

/// The first word of each message that has text. Clients and models begin every text with a new one.
pub(crate) fn marks<'a>(messages: impl IntoIterator<Item = &'a Message>) -> Vec<String> {
    let first_word = |message: &Message| Some(message.text().split_whitespace().next()?.to_owned());
    messages.into_iter().filter_map(first_word).collect()
}
