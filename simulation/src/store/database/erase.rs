//! Deleting.

use std::time::Duration;

use runstream_protocol::Timestamp;
use runstream_store::{Notice, Result, SessionKey};

use super::Database;
use crate::note;

/// Few, so that even a small session is erased in several rounds.
const PURGED_PER_ROUND: usize = 2;

impl Database {
    pub(crate) fn expire(&mut self, age: Duration) -> Result<usize> {
        let now = self.time();
        let is_old = |time: Timestamp| u128::from(now.millis_since(time)) >= age.as_millis();
        let sessions = self.sessions.iter().filter(|it| !it.deleted && is_old(it.info.updated_at));
        let sessions = sessions.map(|session| session.key);
        let sessions = Vec::from_iter(sessions.filter(|key| self.unfinished_in(*key).is_empty()));
        let runs = self.stored().filter(|run| run.session.is_none());
        let runs = runs.filter(|run| run.row.info.ended_at.is_some_and(is_old));
        let runs = Vec::from_iter(runs.map(|run| self.places[run.id()]));
        for key in &sessions {
            let session = self.session_mut(*key);
            (session.deleted, session.version) = (true, session.version + 1);
            self.announce(Notice::Session(*key));
        }
        runs.iter().for_each(|place| self.erase_run(*place));
        Ok(sessions.len() + runs.len())
    }

    pub(crate) fn purge(&mut self, only: Option<SessionKey>) -> Result<bool> {
        if let Some(key) = only.filter(|key| !self.unfinished_in(*key).is_empty()) {
            return Ok(self.session_at(key).deleted && self.erase_unfinished(key));
        }
        let deleted = self.sessions.iter().filter(|session| session.deleted && !session.is_erased);
        let mut keys = deleted.map(|it| it.key).filter(|key| only.is_none_or(|only| only == *key));
        let Some(key) = keys.find(|key| self.unfinished_in(*key).is_empty()) else {
            return Ok(false);
        };
        let runs = self.stored().rev().filter(|run| run.session == Some(key));
        let runs = Vec::from_iter(runs.take(PURGED_PER_ROUND).map(|run| self.places[run.id()]));
        for place in &runs {
            self.give_to_fork_or_erase(*place);
        }
        if runs.len() < PURGED_PER_ROUND {
            let session = self.session_mut(key);
            note!("store", "session {} is erased", session.info.id);
            session.is_erased = true;
            session.inherited.clear();
        }
        Ok(true)
    }

    fn erase_unfinished(&mut self, session: SessionKey) -> bool {
        for id in Vec::from_iter(self.unfinished_in(session).iter().map(|run| run.id().clone())) {
            self.count("runs erased before their end");
            self.erase_run(self.places[&id]);
            self.announce(Notice::Command(id.clone()));
            self.announce(Notice::Released(id));
        }
        true
    }

    fn give_to_fork_or_erase(&mut self, place: usize) {
        let id = self.runs[place].id().clone();
        let heir = self.sessions.iter_mut().find_map(|session| {
            let (turn, _) = session.inherited.extract_if(.., |_, run| *run == id).next()?;
            Some((session.key, turn))
        });
        let Some((session, turn)) = heir else { return self.erase_run(place) };
        self.count("runs left to a fork");
        self.keys.retain(|_, used| used.run != id);
        (self.runs[place].session, self.runs[place].row.turn) = (Some(session), Some(turn));
    }

    fn erase_run(&mut self, place: usize) {
        let run = &mut self.runs[place];
        note!("store", "{} is erased", run.id());
        run.is_erased = true;
        self.keys.retain(|_, used| used.run != *run.id());
        self.webhooks.retain(|_, webhook| webhook.run != place);
    }
}
