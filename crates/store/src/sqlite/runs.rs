//! Reading runs and their logs.

use runstream_protocol::{
    RunId, Timestamp,
    api::{Page, RunInfo, RunQuery, RunStatus},
};
use rusqlite::{Connection, Row, named_params, params, types::Type};
use serde::de::DeserializeOwned;

use super::{
    owned::OwnedRuns,
    search::{self, HAS_ALL_WORDS, IS_PENDING, MATCHES, Reading, WORDS},
    segments,
    sql::Sql,
};
use crate::{
    Chunk, KeyUse, Lines, Origin, Refusal, Result, RunRow, SessionKey, StoreError, StoredCommand,
    paging::{self, CHUNK_BYTES},
};

/// The JSON of the run `r`'s progress, with its output wherever that is kept.
pub(crate) const PROGRESS: &str =
    "iif(r.has_logged_output, json_set(r.progress, '$.output', last_event(
    (SELECT data FROM segments WHERE run = r.key AND last_seq = r.sealed_seq)
) -> 'output'), r.progress)";
const COLUMNS: &str = "r.*, (SELECT id FROM sessions WHERE key = r.session) AS session_id,
    (SELECT size FROM requests WHERE run = r.key) AS request_bytes,
    (SELECT json_group_array(
        json_array(number, json(iif(steers, 'true', 'false')), call_id, size) ORDER BY number
    ) FROM commands WHERE run = r.key) AS commands";

pub(super) fn time(micros: i64) -> Timestamp {
    Timestamp::from_unix_millis(micros / 1000)
}

fn unreadable(error: impl std::error::Error + Send + Sync + 'static) -> rusqlite::Error {
    rusqlite::Error::FromSqlConversionFailure(0, Type::Text, Box::new(error))
}

pub(super) fn json<T: DeserializeOwned>(row: &Row<'_>, column: &str) -> rusqlite::Result<T> {
    serde_json::from_str(row.get_ref(column)?.as_str_or_null()?.unwrap_or("null"))
        .map_err(unreadable)
}

pub(super) fn count(row: &Row<'_>, column: &str) -> rusqlite::Result<u64> {
    row.get::<_, i64>(column).map(|count| count as u64)
}

fn count_if_any(row: &Row<'_>, column: &str) -> rusqlite::Result<Option<u64>> {
    Ok(row.get::<_, Option<i64>>(column)?.map(|count| count as u64))
}

pub(super) fn id_if_any<T: From<String>>(
    row: &Row<'_>,
    column: &str,
) -> rusqlite::Result<Option<T>> {
    Ok(row.get::<_, Option<String>>(column)?.map(Into::into))
}

fn describe(row: &Row<'_>) -> rusqlite::Result<(i64, RunRow)> {
    let mut info = RunInfo::new(
        row.get::<_, String>("id")?.into(),
        row.get("agent")?,
        id_if_any(row, "session_id")?,
        row.get_ref("status")?.as_str()?.parse().map_err(unreadable)?,
        time(row.get("created_at")?),
    );
    (info.parent, info.user) = (id_if_any(row, "parent")?, row.get("user_id")?);
    info.last_seq = count(row, "sealed_seq")?;
    info.ended_at = row.get::<_, Option<i64>>("ended_at")?.map(time);
    let run = RunRow {
        info,
        queue: row.get("queue")?,
        terms: row.get("terms")?,
        turn: count_if_any(row, "turn")?,
        interrupts: row.get("interrupts")?,
        claimable: row.get("claimable")?,
        cancelled: row.get("cancelled")?,
        last_steering: 0,
        refuses_steering: row.get("refuses_steering")?,
        revision: count(row, "revision")?,
        last_command: count(row, "last_command")?,
        request_bytes: count_if_any(row, "request_bytes")?,
        commands: json(row, "commands")?,
    };
    Ok((row.get("key")?, run.with_progress(json(row, "whole_progress")?)))
}

fn unknown(id: &RunId) -> StoreError {
    Refusal::UnknownRun(id.clone()).into()
}

/// The runs that `rest` selects as `r`, with their keys.
fn select(
    db: &Connection,
    owned: &OwnedRuns,
    rest: &str,
    params: impl rusqlite::Params,
) -> Result<Vec<(i64, RunRow)>> {
    let sql = format!("SELECT {COLUMNS}, {PROGRESS} AS whole_progress FROM runs r {rest}");
    let mut runs = db.all(&sql, params, describe)?;
    // The events that are not sealed yet count too. If a run has been released since its row was
    // read, they have been sealed.
    for (key, run) in runs.iter_mut().filter(|(_, run)| run.info.status == RunStatus::Running) {
        let in_memory = owned.read().get(&run.info.id).map(|run| run.last_seq);
        let sealed = || db.number("SELECT sealed_seq FROM runs WHERE key = ?", [*key]);
        let last_seq = in_memory.map_or_else(|| sealed().map(|seq| seq as u64), Ok)?;
        run.info.last_seq = run.info.last_seq.max(last_seq);
    }
    Ok(runs)
}

pub(super) fn key_of(db: &Connection, id: &RunId) -> Result<i64> {
    let sql = "SELECT key FROM runs WHERE id = ?";
    db.first(sql, [id.as_str()], |row| row.get(0))?.ok_or_else(|| unknown(id))
}

pub(super) fn one(db: &Connection, owned: &OwnedRuns, owner: &str, id: &RunId) -> Result<RunRow> {
    let mut found = select(db, owned, "WHERE r.id = ? AND +r.owner = ?", [id.as_str(), owner])?;
    found.pop().map(|(_, run)| run).ok_or_else(|| unknown(id))
}

pub(super) fn unfinished(
    db: &Connection,
    owned: &OwnedRuns,
    session: SessionKey,
    limit: i64,
) -> Result<Vec<RunRow>> {
    let rest = "WHERE r.key IN (
            SELECT key FROM runs INDEXED BY runs_unfinished WHERE session = ? AND ended_at IS NULL
            ORDER BY turn NULLS LAST LIMIT ?
        ) ORDER BY r.turn NULLS LAST";
    Ok(select(db, owned, rest, [session.0, limit])?.into_iter().map(|(_, run)| run).collect())
}

/// The most telling filter picks the runs to look at. Without rare words or a session, that is an
/// index in the order of the list, so a page costs the same in a store of any size. Naming the index
/// makes it an error to lose that.
fn filters(query: &RunQuery, reading: &Reading) -> String {
    let found =
        format!("r.key IN (SELECT m.run FROM {MATCHES} GROUP BY m.run HAVING {HAS_ALL_WORDS})");
    let session = "(SELECT key FROM sessions WHERE owner = :owner AND id = :session)";
    let in_session = format!(
        "r.key IN (SELECT key FROM runs WHERE session = {session}
            UNION ALL SELECT run FROM inherited WHERE session = {session})"
    );
    let (index, first) = match (&query.agent, query.status) {
        _ if reading.indexed.is_some() => ("NOT INDEXED", &*found),
        _ if query.session_id.is_some() => ("NOT INDEXED", &*in_session),
        _ if query.pending == Some(true) => ("INDEXED BY runs_pending", "r.pending IS NOT NULL"),
        _ if query.user.is_some() => ("INDEXED BY runs_by_user", "r.user_id = :user"),
        (None, None) => ("INDEXED BY runs_by_owner", "true"),
        (Some(_), None) => ("INDEXED BY runs_by_agent", "r.agent = :agent"),
        (None, Some(_)) => ("INDEXED BY runs_by_status", "r.status = :status"),
        (Some(_), Some(_)) => {
            ("INDEXED BY runs_by_agent_and_status", "r.agent = :agent AND r.status = :status")
        }
    };
    let has_checked_words = search::checks_out(&format!(
        "EXISTS (SELECT 1 FROM message_words m WHERE m.run = r.key AND {})",
        search::has_word(WORDS)
    ));
    format!(
        "{index} WHERE {first} AND r.owner = :owner AND r.key >= :first AND r.key < :before
            AND r.agent = coalesce(:agent, r.agent) AND r.status = coalesce(:status, r.status)
            AND +r.created_at >= :since AND +r.created_at < :until
            AND (:user IS NULL OR r.user_id = :user) AND (:indexed IS NULL OR true)
            AND (:session IS NULL OR {in_session}) AND (:pending IS NULL OR {IS_PENDING} = :pending)
            AND {has_checked_words}
         ORDER BY r.key DESC LIMIT :limit"
    )
}

pub(super) fn list(
    db: &Connection,
    owned: &OwnedRuns,
    owner: &str,
    query: &RunQuery,
) -> Result<Page<RunRow>> {
    let (since, until) =
        (search::micros(query.since, i64::MIN), search::micros(query.until, i64::MAX));
    // Keys rise with time unless the clock has gone back, so these bounds leave little else between them.
    let sql = "SELECT coalesce(min(key), 0), coalesce(max(key) + 1, 0) FROM runs
        INDEXED BY runs_by_time WHERE owner = ? AND created_at >= ? AND created_at < ?";
    let keys = match query.since.or(query.until) {
        Some(_) => db.first(sql, params![owner, since, until], |row| row.try_into())?,
        None => None,
    };
    let (first, end) = keys.unwrap_or((0, i64::MAX));
    let params = named_params! {
        ":owner": owner,
        ":session": query.session_id.as_ref().map(|id| id.as_str()),
        ":user": query.user,
        ":agent": query.agent,
        ":status": query.status.map(<&str>::from),
        ":pending": query.pending,
        ":since": since,
        ":until": until,
        ":first": first,
        ":before": paging::position(query.cursor.as_deref())?.unwrap_or(end).min(end),
    };
    let size = paging::page_size(query.limit);
    let reading = Reading::of_page(query.q.as_deref(), size, |reading| {
        let sql = format!(
            "SELECT entry.key, {WORDS} FROM (SELECT r.key FROM runs r {}) AS entry
             LEFT JOIN message_words m ON m.run = entry.key LIMIT :limit",
            filters(query, reading)
        );
        db.all(&sql, &*reading.with(params), |row| row.try_into())
    })?;
    Ok(paging::page(select(db, owned, &filters(query, &reading), &*reading.with(params))?, size))
}

pub(super) fn key_use(db: &Connection, owner: &str, key: &str) -> Result<Option<KeyUse>> {
    let sql = "SELECT (SELECT id FROM runs WHERE key = run), steered, fingerprint
        FROM idempotency_keys WHERE owner = ? AND name = ?";
    db.first(sql, [owner, key], |row| {
        let run = row.get::<_, String>(0)?.into();
        Ok(KeyUse { run, steered: row.get(1)?, fingerprint: row.get(2)? })
    })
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
        (SELECT history FROM histories WHERE run = key),
        iif(turn IS NULL, NULL, parent) AS parent,
        EXISTS (SELECT 1 FROM inherited WHERE run = key) FROM runs WHERE id = ?";
    let read = |row: &Row<'_>| {
        Ok(Origin {
            request: row.get(0)?,
            history: row.get(1)?,
            parent: id_if_any(row, "parent")?,
            is_shared: row.get(3)?,
        })
    };
    db.first(sql, [id.as_str()], read)?.ok_or_else(|| unknown(id))
}

pub(super) fn commands(db: &Connection, id: &RunId, after: u64) -> Result<Vec<StoredCommand>> {
    let sql = "SELECT number, command FROM commands
        WHERE run = (SELECT key FROM runs WHERE id = ?) AND number > ? ORDER BY number";
    db.all(sql, params![id.as_str(), after as i64], |row| {
        Ok(StoredCommand { number: count(row, "number")?, command: json(row, "command")? })
    })
}
