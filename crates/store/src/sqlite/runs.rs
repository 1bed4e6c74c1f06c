//! Reading runs and their logs.

use runstream_protocol::{
    RunId, Timestamp,
    api::{Page, RunInfo, RunQuery, RunStatus},
};
use rusqlite::{Connection, Row, params, types::Type};
use serde::de::DeserializeOwned;

use super::{owned::OwnedRuns, segments, sql::Sql};
use crate::{
    Chunk, Lines, Origin, Progress, Refusal, Result, StoreError, StoredCommand,
    rules::{self, CHUNK_BYTES},
};

const COLUMNS: &str = "r.key, r.id, r.agent, (SELECT id FROM sessions WHERE key = r.session),
    r.status, r.sealed_seq, r.created_at, r.ended_at, r.progress";

pub(super) fn time(micros: i64) -> Timestamp {
    Timestamp::from_unix_millis(micros / 1000)
}

fn unreadable(
    column: usize,
    error: impl std::error::Error + Send + Sync + 'static,
) -> rusqlite::Error {
    rusqlite::Error::FromSqlConversionFailure(column, Type::Text, Box::new(error))
}

pub(super) fn status(row: &Row<'_>, column: usize) -> rusqlite::Result<RunStatus> {
    row.get_ref(column)?.as_str()?.parse().map_err(|error| unreadable(column, error))
}

pub(super) fn json<T: DeserializeOwned>(row: &Row<'_>, column: usize) -> rusqlite::Result<T> {
    let text = row.get_ref(column)?.as_str_or_null()?.unwrap_or("null");
    serde_json::from_str(text).map_err(|error| unreadable(column, error))
}

fn describe(row: &Row<'_>) -> rusqlite::Result<(i64, RunInfo)> {
    let (id, session) = (row.get::<_, String>(1)?, row.get::<_, Option<String>>(3)?);
    let (status, created_at) = (status(row, 4)?, time(row.get(6)?));
    let mut run = RunInfo::new(id.into(), row.get(2)?, session.map(Into::into), status, created_at);
    run.last_seq = row.get::<_, i64>(5)? as u64;
    run.ended_at = row.get::<_, Option<i64>>(7)?.map(time);
    json::<Progress>(row, 8)?.describe(&mut run);
    Ok((row.get(0)?, run))
}

fn unknown(id: &RunId) -> StoreError {
    Refusal::UnknownRun(id.clone()).into()
}

/// Counts the events that are not sealed yet. If the run has been released since its row was read,
/// they have been sealed.
fn catch_up(db: &Connection, owned: &OwnedRuns, key: i64, run: &mut RunInfo) -> Result<()> {
    if run.status == RunStatus::Running {
        let in_memory = owned.read().get(&run.id).map(|run| run.last_seq);
        let sealed = || db.number("SELECT sealed_seq FROM runs WHERE key = ?", [key]);
        let last_seq = in_memory.map_or_else(|| sealed().map(|seq| seq as u64), Ok)?;
        run.last_seq = run.last_seq.max(last_seq);
    }
    Ok(())
}

pub(super) fn key_of(db: &Connection, owner: &str, id: &RunId) -> Result<i64> {
    let sql = "SELECT key FROM runs WHERE id = ? AND +owner = ?";
    db.first(sql, [id.as_str(), owner], |row| row.get(0))?.ok_or_else(|| unknown(id))
}

pub(super) fn by_key(db: &Connection, owned: &OwnedRuns, key: i64) -> Result<RunInfo> {
    let sql = format!("SELECT {COLUMNS} FROM runs r WHERE r.key = ?");
    let (_, mut run) = db.prepare_cached(&sql)?.query_row([key], describe)?;
    catch_up(db, owned, key, &mut run).map(|()| run)
}

pub(super) fn one(db: &Connection, owned: &OwnedRuns, owner: &str, id: &RunId) -> Result<RunInfo> {
    let sql = format!("SELECT {COLUMNS} FROM runs r WHERE r.id = ? AND +r.owner = ?");
    let (key, mut run) =
        db.first(&sql, [id.as_str(), owner], describe)?.ok_or_else(|| unknown(id))?;
    catch_up(db, owned, key, &mut run).map(|()| run)
}

/// Each mix of filters has an index in the order of the list, so a page costs the same in a store
/// of any size. Naming the index makes it an error to lose that.
pub(super) fn list(
    db: &Connection,
    owned: &OwnedRuns,
    owner: &str,
    query: &RunQuery,
) -> Result<Page<RunInfo>> {
    let (index, filter) = match (&query.session_id, &query.agent, query.status) {
        (Some(_), ..) => (
            "runs_by_session",
            "r.session = (SELECT key FROM sessions WHERE owner = ?1 AND id = ?2)
             AND r.agent = coalesce(?3, r.agent) AND r.status = coalesce(?4, r.status)",
        ),
        (None, None, None) => ("runs_by_owner", "r.owner = ?1"),
        (None, Some(_), None) => ("runs_by_agent", "r.owner = ?1 AND r.agent = ?3"),
        (None, None, Some(_)) => ("runs_by_status", "r.owner = ?1 AND r.status = ?4"),
        (None, Some(_), Some(_)) => {
            ("runs_by_agent_and_status", "r.owner = ?1 AND r.agent = ?3 AND r.status = ?4")
        }
    };
    let sql = format!(
        "SELECT {COLUMNS} FROM runs r INDEXED BY {index} WHERE {filter} AND r.key < ?5
         ORDER BY r.key DESC LIMIT ?6"
    );
    let before = rules::position(query.cursor.as_deref())?.unwrap_or(i64::MAX);
    let (session, size) =
        (query.session_id.as_ref().map(|id| id.as_str()), rules::page_size(query.limit));
    let status = query.status.map(<&str>::from);
    let params = params![owner, session, query.agent, status, before, size as i64 + 1];
    let mut runs = db.all(&sql, params, describe)?;
    runs.iter_mut().try_for_each(|(key, run)| catch_up(db, owned, *key, run))?;
    Ok(rules::page(runs, size))
}

/// Memory is looked at first: whatever leaves it has been sealed before. It learns of a commit just
/// after the file does, so only the file can say that there is nothing more.
pub(super) fn read(db: &Connection, owned: &OwnedRuns, id: &RunId, after: u64) -> Result<Chunk> {
    let mut known_seq = 0;
    if let Some(run) = owned.read().get(id) {
        if (run.sealed_seq..run.last_seq).contains(&after) {
            let lines = Lines::new(run.sealed_seq, run.tail.clone()).slice(after, u64::MAX);
            return Ok(Chunk { lines, last_seq: run.last_seq, finished: false });
        }
        known_seq = run.last_seq;
    }
    let sql = "SELECT key, sealed_seq, ended_at IS NOT NULL FROM runs WHERE id = ?";
    let row = db.first(sql, [id.as_str()], |row| <(i64, i64, bool)>::try_from(row))?;
    let (key, sealed_seq, finished) = row.ok_or_else(|| unknown(id))?;
    let lines = segments::read(db, key, after, CHUNK_BYTES)?;
    if lines.is_empty() && after < sealed_seq as u64 {
        return Err(unknown(id));
    }
    let read_to = if lines.is_empty() { 0 } else { lines.last() };
    Ok(Chunk { lines, last_seq: known_seq.max(sealed_seq as u64).max(read_to), finished })
}

pub(super) fn origin(db: &Connection, id: &RunId) -> Result<Origin> {
    let sql = "SELECT (SELECT request FROM requests WHERE run = key),
        (SELECT history FROM histories WHERE run = key) FROM runs WHERE id = ?";
    let read = |row: &Row<'_>| Ok(Origin { request: row.get(0)?, history: row.get(1)? });
    db.first(sql, [id.as_str()], read)?.ok_or_else(|| unknown(id))
}

pub(super) fn commands(db: &Connection, id: &RunId, after: u64) -> Result<Vec<StoredCommand>> {
    let sql = "SELECT number, command FROM commands
        WHERE run = (SELECT key FROM runs WHERE id = ?) AND number > ? ORDER BY number";
    db.all(sql, params![id.as_str(), after as i64], |row| {
        Ok(StoredCommand { number: row.get::<_, i64>(0)? as u64, command: json(row, 1)? })
    })
}
