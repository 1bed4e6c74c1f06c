//! Deleting, so that nothing is left in the file or its journal. Commits wait meanwhile, so each
//! call does only a little.

use std::{
    collections::HashSet,
    time::{Duration, Instant},
};

use rusqlite::Connection;

use super::{
    journal,
    sql::{Sql, now_micros},
    writer::Change,
};
use crate::{Notice, Result, SessionKey};

const ROWS_PER_ROUND: i64 = 64;
/// After this long, a round starts on no more of a run's contents.
const ROUND: Duration = Duration::from_millis(5);

const IS_AT_REST: &str = "NOT EXISTS (
    SELECT 1 FROM runs INDEXED BY runs_unfinished WHERE ended_at IS NULL AND session = s.key)";

/// Each erases a little of the run `?1`, and changes nothing once its part is done.
const CONTENTS: [&str; 5] = [
    "DELETE FROM segments WHERE rowid IN (SELECT rowid FROM segments WHERE run = ?1 LIMIT 16)",
    "DELETE FROM blob_holders WHERE (run, holder, blob) IN (
        SELECT run, holder, blob FROM blob_holders WHERE run = ?1 LIMIT 1)",
    "DELETE FROM message_words WHERE key IN (SELECT key FROM message_words WHERE run = ?1 LIMIT 1)",
    "DELETE FROM histories WHERE run = ?1",
    "DELETE FROM snapshots WHERE run = ?1",
];

impl Change<'_> {
    pub(super) fn expire(&mut self, age: Duration) -> Result<usize> {
        let before = now_micros().saturating_sub(age.as_micros().try_into().unwrap_or(i64::MAX));
        let keys = |sql: &str| self.db.all(sql, [before, ROWS_PER_ROUND], |row| row.get(0));
        let sessions = keys(&format!(
            "UPDATE sessions SET deleted = 1, version = version + 1 WHERE key IN (
                SELECT key FROM sessions s WHERE updated_at <= ? AND NOT deleted AND {IS_AT_REST}
                LIMIT ?
            ) RETURNING key"
        ))?;
        let runs = keys(
            "SELECT key FROM runs INDEXED BY runs_expiring WHERE session IS NULL AND ended_at <= ?
             LIMIT ?",
        )?;
        erase_runs(self.db, &runs)?;
        self.notices.extend(sessions.iter().map(|key| Notice::Session(SessionKey(*key))));
        Ok(sessions.len() + runs.len())
    }

    pub(super) fn purge(&mut self, session: Option<SessionKey>) -> Result<bool> {
        let session = session.map(|key| key.0);
        session.map_or(Ok(()), |session| self.erase_unfinished(session))?;
        let found = erase_contents(self.db, session)? || erase_rows(self.db, session)?;
        self.has_erased |= found;
        Ok(found)
    }

    fn erase_unfinished(&mut self, session: i64) -> Result<()> {
        let sql = "SELECT key, id FROM runs INDEXED BY runs_unfinished WHERE ended_at IS NULL
            AND session = (SELECT key FROM sessions WHERE key = ? AND deleted)";
        let runs = self.db.all(sql, [session], |row| <(i64, String)>::try_from(row))?;
        let (keys, ids): (Vec<_>, Vec<_>) = runs.into_iter().unzip();
        self.fenced.extend(ids.into_iter().map(Into::into));
        erase_runs(self.db, &keys)
    }
}

/// Leaves nothing of a run whose row has gone.
#[cfg(feature = "postgres")]
pub(crate) fn finish_purging(db: &Connection) -> Result<()> {
    while super::sql::transaction(db, || erase_contents(db, None))? {}
    Ok(())
}

/// Of runs whose rows have gone.
fn erase_contents(db: &Connection, session: Option<i64>) -> Result<bool> {
    let sql = "SELECT run FROM erased WHERE ?1 IS NULL OR session = ?1 LIMIT ?2";
    let runs: Vec<i64> = db.all(sql, (session, ROWS_PER_ROUND), |row| row.get(0))?;
    let began = Instant::now();
    for run in &runs {
        for sql in CONTENTS {
            while db.change(sql, [run])? > 0 {
                if began.elapsed() > ROUND {
                    return Ok(true);
                }
            }
        }
        db.change("DELETE FROM erased WHERE run = ?", [run])?;
    }
    Ok(!runs.is_empty())
}

/// Of a deleted session: some of its runs, or itself once it has none.
fn erase_rows(db: &Connection, session: Option<i64>) -> Result<bool> {
    let sql = format!(
        "SELECT key FROM sessions s INDEXED BY sessions_deleted
         WHERE deleted AND key = coalesce(?, key) AND {IS_AT_REST} LIMIT 1"
    );
    let Some(session) = db.first(&sql, [session], |row| row.get::<_, i64>(0))? else {
        return Ok(false);
    };
    let sql = "SELECT key FROM runs WHERE session = ? ORDER BY key DESC LIMIT ?";
    let runs: Vec<i64> = db.all(sql, [session, ROWS_PER_ROUND], |row| row.get(0))?;
    if runs.is_empty() {
        db.change("DELETE FROM inherited WHERE session = ?", [session])?;
        db.change("DELETE FROM sessions WHERE key = ?", [session])?;
    }
    let mut unshared = Vec::new();
    for run in runs {
        let sql = "SELECT session, turn FROM inherited WHERE run = ?";
        let Some((fork, turn)) = db.first(sql, [run], |row| <(i64, i64)>::try_from(row))? else {
            unshared.push(run);
            continue;
        };
        db.change("UPDATE runs SET session = ?, turn = ? WHERE key = ?", [fork, turn, run])?;
        db.change("DELETE FROM inherited WHERE session = ? AND turn = ?", [fork, turn])?;
        db.change("DELETE FROM idempotency_keys WHERE run = ?", [run])?;
    }
    erase_runs(db, &unshared).map(|()| true)
}

fn erase_runs(db: &Connection, runs: &[i64]) -> Result<()> {
    if runs.is_empty() {
        return Ok(());
    }
    runs.iter().try_for_each(|run| db.change("DELETE FROM runs WHERE key = ?", [run]).map(drop))?;
    journal::erase(db, &HashSet::from_iter(runs.iter().copied()))
}
