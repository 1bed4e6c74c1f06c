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
        .try_for_each(|words| db.change(sql, params![run, pack(&front_code(words))?]).map(drop))
}

/// Sorted words mostly begin as the one before does. Each is written as a byte under `' '` that says
/// how much of it does, and then the rest.
fn front_code(words: &str) -> Vec<u8> {
    let (mut coded, mut before) = (Vec::with_capacity(words.len() + 1), "");
    for word in words.split(' ') {
        let pairs = word.bytes().zip(before.bytes()).take(usize::from(b' ' - 1));
        let shared = pairs.take_while(|(one, other)| one == other).count();
        coded.push(shared as u8);
        coded.extend_from_slice(&word.as_bytes()[shared..]);
        before = word;
    }
    coded
}

/// Undoes [`front_code`].
pub(super) fn spell_out(coded: Vec<u8>) -> Vec<u8> {
    let (mut words, mut start) = (Vec::with_capacity(2 * coded.len()), 0);
    for &byte in coded.iter().skip(1) {
        if byte < b' ' {
            let shared = start..words.len().min(start + usize::from(byte));
            words.push(b' ');
            start = words.len();
            words.extend_from_within(shared);
        } else {
            words.push(byte);
        }
    }
    words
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn front_coding_gives_the_same_words_back() {
        let long = "x".repeat(39);
        let text = format!("a ab abc abd b {long} {long}y привет привод 你 他");
        let words = words::index(&text).unwrap();
        assert!(front_code(&words).len() < words.len());
        assert_eq!(spell_out(front_code(&words)), words.as_bytes());
    }
}
