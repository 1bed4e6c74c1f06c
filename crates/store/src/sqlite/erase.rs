//! Deleting, so that nothing is left in the file, its journal or its write-ahead log.

use std::{collections::HashSet, time::Duration};

use runstream_protocol::{RunId, SessionId};
use rusqlite::Connection;

use super::{
    journal, sessions,
    sql::{Sql, now_micros, transaction},
    writer::{Change, Writer},
};
use crate::{Command, Result};

/// Commits wait while anything is erased, so one round takes only so many.
const EXPIRED_PER_ROUND: i64 = 64;

const UNFINISHED: &str =
    "FROM runs INDEXED BY runs_unfinished WHERE ended_at IS NULL AND session =";

fn unfinished(db: &Connection, session: i64) -> Result<Vec<(i64, RunId)>> {
    let sql = format!("SELECT key, id {UNFINISHED} ? ORDER BY key");
    db.all(&sql, [session], |row| Ok((row.get(0)?, row.get::<_, String>(1)?.into())))
}

impl Change<'_> {
    pub(super) fn cancel_all(&mut self, owner: &str, id: &SessionId) -> Result<Vec<RunId>> {
        let runs = unfinished(self.db, sessions::find(self.db, owner, id)?.key)?;
        runs.into_iter().map(|(key, id)| self.tell(key, &[Command::Cancel]).map(|()| id)).collect()
    }
}

impl Writer {
    /// False if the session has unfinished runs, and so stays.
    pub(super) fn delete_session(&mut self, owner: &str, id: &SessionId) -> Result<bool> {
        let session = sessions::find(&self.db, owner, id)?.key;
        if !unfinished(&self.db, session)?.is_empty() {
            return Ok(false);
        }
        self.erase(&[session], Vec::new()).map(|()| true)
    }

    pub(super) fn expire(&mut self, age: Duration) -> Result<usize> {
        let before = now_micros().saturating_sub(age.as_micros().try_into().unwrap_or(i64::MAX));
        let keys = |sql: &str| self.db.all(sql, [before, EXPIRED_PER_ROUND], |row| row.get(0));
        let sessions = keys(&format!(
            "SELECT s.key FROM sessions s WHERE s.updated_at <= ?
             AND NOT EXISTS (SELECT 1 {UNFINISHED} s.key) LIMIT ?"
        ))?;
        let runs = keys(
            "SELECT key FROM runs INDEXED BY runs_expiring WHERE session IS NULL AND ended_at <= ?
             LIMIT ?",
        )?;
        let count = sessions.len() + runs.len();
        if count > 0 {
            self.erase(&sessions, runs)?;
        }
        Ok(count)
    }

    fn erase(&mut self, sessions: &[i64], runs: Vec<i64>) -> Result<()> {
        let (db, mut runs) = (&self.db, HashSet::from_iter(runs));
        transaction(db, || {
            for session in sessions {
                let sql = "SELECT key FROM runs WHERE session = ?";
                runs.extend(db.all(sql, [session], |row| row.get::<_, i64>(0))?);
                db.change("DELETE FROM sessions WHERE key = ?", [session])?;
            }
            for run in &runs {
                db.change("DELETE FROM runs WHERE key = ?", [run])?;
            }
            journal::erase(db, &runs)
        })?;
        // The rows are gone either way, and a scrub that fails is tried again.
        self.scrub().ok();
        Ok(())
    }
}
