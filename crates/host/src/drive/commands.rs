//! A run's commands, between the store and its producer. Each stays in the store until the commit of
//! the event that it causes, so a crash can neither lose nor repeat one. There is no I/O here.

use runstream_protocol::RunState;
use runstream_store::{Append, Command, StoredCommand};

use crate::producer::Production;

#[derive(Default)]
pub(super) struct Commands {
    last_read: u64,
    /// Those that no event has answered, in order, and whether the producer has accepted each.
    open: Vec<(StoredCommand, bool)>,
    /// See [`Progress::last_steering`](runstream_store::Progress::last_steering).
    last_steering: u64,
    /// The numbers of those that need no event.
    settled: Vec<u64>,
}

impl Commands {
    /// The number of the latest one that has been read from the store.
    pub(super) fn last_read(&self) -> u64 {
        self.last_read
    }

    /// Takes over what an earlier owner had logged.
    pub(super) fn note_logged_steering(&mut self, last: u64) {
        self.last_steering = last;
    }

    /// Has an append say how far its owner has come with them.
    pub(super) fn write_to(&self, append: &mut Append) {
        append.commands_read = self.last_read;
        if let Some(progress) = &mut append.progress {
            progress.last_steering = self.last_steering;
        }
    }

    /// Gives up on those that cannot be read.
    pub(super) fn skip_unread(&mut self) {
        self.last_read = u64::MAX;
    }

    pub(super) fn add(&mut self, stored: StoredCommand) {
        self.last_read = stored.number;
        if let Command::Withdraw(steering) = stored.command {
            self.open.retain(|(open, is_accepted)| open.number != steering || *is_accepted);
            let is_with_producer = self.open.iter().any(|(open, _)| open.number == steering);
            if !is_with_producer && steering > self.last_steering {
                return self.settled.push(stored.number);
            }
        }
        self.open.push((stored, false));
    }

    /// Offers the producer those that it has not accepted yet.
    pub(super) fn deliver(&mut self, production: &mut dyn Production) {
        for (stored, is_accepted) in self.open.iter_mut().filter(|(_, is_accepted)| !is_accepted) {
            *is_accepted = production.command(stored.clone()).is_ok();
        }
    }

    /// The numbers of those that the log, up to its latest event, has answered.
    pub(super) fn take_answered(
        &mut self,
        production: &mut dyn Production,
        state: &RunState,
    ) -> Vec<u64> {
        let mut answered = production.take_answered(state);
        for (stored, _) in self.open.extract_if(.., |(open, _)| answered.contains(&open.number)) {
            if matches!(stored.command, Command::Steer(_)) {
                self.last_steering = self.last_steering.max(stored.number);
            }
        }
        answered.append(&mut self.settled);
        answered
    }

    pub(super) fn has_cancel(&self) -> bool {
        self.open.iter().any(|(open, _)| open.command == Command::Cancel)
    }

    /// Whether a run that is in this state, and has paused, could act on any of them.
    pub(super) fn can_resume(&self, state: &RunState) -> bool {
        self.open.iter().any(|(open, _)| match &open.command {
            Command::Cancel | Command::Steer(_) => true,
            Command::Decide(one) => state.pending().iter().any(|it| it.call_id == one.call_id),
            Command::Withdraw(_) => false,
        })
    }

    /// What is left as the run pauses or ends: the numbers of all, and the commands that have come
    /// too late. Steering that has been withdrawn is not among those.
    pub(super) fn leftovers(&self) -> (Vec<u64>, Vec<Command>) {
        let open = || self.open.iter().map(|(open, _)| open);
        let numbers = open().map(|open| open.number).chain(self.settled.iter().copied());
        let is_late = |stored: &&StoredCommand| match stored.command {
            Command::Steer(_) => {
                open().all(|other| other.command != Command::Withdraw(stored.number))
            }
            Command::Withdraw(steering) => open().all(|other| other.number != steering),
            _ => true,
        };
        (numbers.collect(), open().filter(is_late).map(|stored| stored.command.clone()).collect())
    }
}
