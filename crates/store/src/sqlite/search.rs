//! The full-text index, and the other conditions that lists of runs and of sessions share.

use runstream_protocol::{RunId, Timestamp};
use rusqlite::{Connection, params};

use super::sql::Sql;
use crate::{Result, packing::pack, words};

const RUNS_PER_BACKFILL: u32 = 64;

/// Each of the `:words` as `word`, beside each message `m` that has it.
pub(super) const MATCHES: &str = r#"json_each(:words) AS word
    CROSS JOIN search ON search MATCH '"' || word.value || '"'
    CROSS JOIN message_words m ON m.key = search.rowid"#;
/// Of a group of `MATCHES`.
pub(super) const HAS_ALL_WORDS: &str = "count(DISTINCT word.key) = json_array_length(:words)";
/// Of the run `r`: a call waits, and no decision on it does.
pub(super) const IS_PENDING: &str = "(r.pending IS NOT NULL AND NOT r.cancelled AND EXISTS (
    SELECT 1 FROM json_each(r.pending) AS call
    WHERE NOT EXISTS (SELECT 1 FROM commands WHERE run = r.key AND call_id = call.value)))";

/// The value for `:words`.
pub(super) fn words_of(query: Option<&str>) -> Result<Option<String>> {
    Ok(words::search(query)?.map(|words| serde_json::to_string(&words)).transpose()?)
}

pub(super) fn micros(time: Option<Timestamp>, or: i64) -> i64 {
    time.map_or(or, |time| time.unix_millis().saturating_mul(1000))
}

pub(super) fn add(db: &Connection, run: i64, messages: &[String]) -> Result<()> {
    let sql = "INSERT INTO message_words (run, words) VALUES (?, ?)";
    messages
        .iter()
        .try_for_each(|words| db.change(sql, params![run, pack(words.as_bytes())?]).map(drop))
}

pub(super) fn unindexed(db: &Connection) -> Result<Vec<RunId>> {
    let sql =
        "SELECT (SELECT id FROM runs WHERE key = run) FROM unindexed ORDER BY run DESC LIMIT ?";
    db.all(sql, [RUNS_PER_BACKFILL], |row| row.get::<_, String>(0).map(Into::into))
}

pub(super) fn backfill(db: &Connection, id: &RunId, messages: &[String]) -> Result<()> {
    let sql = "DELETE FROM unindexed WHERE run = (SELECT key FROM runs WHERE id = ?) RETURNING run";
    let run = db.first(sql, [id.as_str()], |row| row.get(0))?;
    run.map_or(Ok(()), |run| add(db, run, messages))
}
