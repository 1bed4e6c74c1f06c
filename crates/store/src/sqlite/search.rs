//! The full-text index, and the other conditions that lists of runs and of sessions share.

use runstream_protocol::{RunId, Timestamp};
use rusqlite::{Connection, ToSql, params};

use super::sql::Sql;
use crate::{
    Result,
    packing::pack,
    search::Plan,
    words::{self, SAMPLE_SIZE},
};

const RUNS_PER_BACKFILL: u32 = 64;

/// Each of the `:indexed` words as `word`, beside each message `m` of the `:owner` that has it.
pub(super) const MATCHES: &str = r#"json_each(:indexed) AS word
    CROSS JOIN search ON search MATCH '"' || word.value || '" AND "§' || hex(:owner) || '"'
    CROSS JOIN message_words m ON m.key = search.rowid"#;
/// The words of the message `m`, which an outer join may have left null.
pub(super) const WORDS: &str = "iif(m.key IS NULL, '', unpack_words(m.words))";
/// Of a group of `MATCHES`.
pub(super) const HAS_ALL_WORDS: &str = "count(DISTINCT word.key) = json_array_length(:indexed)";
/// Of the run `r`: a call waits, and no decision on it does.
pub(super) const IS_PENDING: &str = "(r.pending IS NOT NULL AND NOT r.cancelled AND EXISTS (
    SELECT 1 FROM json_each(r.pending) AS call
    WHERE NOT EXISTS (SELECT 1 FROM commands WHERE run = r.key AND call_id = call.value)))";

/// The condition that these words have `word` among them.
pub(super) fn has_word(words: &str) -> String {
    format!("instr(' ' || {words} || ' ', ' ' || word.value || ' ')")
}

/// The condition that `is_found` holds for each `word` of the `:checked` ones.
pub(super) fn checks_out(is_found: &str) -> String {
    format!("NOT EXISTS (SELECT 1 FROM json_each(:checked) AS word WHERE NOT ({is_found}))")
}

/// The values of `:indexed`, `:checked` and `:limit`, for one reading of a list.
pub(super) struct Reading {
    pub(super) indexed: Option<String>,
    pub(super) checked: String,
    pub(super) limit: i64,
}

impl Reading {
    /// For a page of a search. `sample` gives a key and words for each message that its reading finds.
    pub(super) fn of_page(
        query: Option<&str>,
        size: usize,
        sample: impl FnOnce(&Self) -> Result<Vec<(i64, String)>>,
    ) -> Result<Self> {
        let Some(words) = words::search(query)? else {
            return Self::new(Plan::default(), size + 1);
        };
        let among = |text: &str| {
            let found = text.split(' ').filter(|it| words.iter().any(|word| word == it));
            found.map(String::from).collect()
        };
        let sample = sample(&Self::new(Plan::default(), SAMPLE_SIZE)?)?;
        let sample = Vec::from_iter(sample.iter().map(|(key, text)| (*key, among(text))));
        Self::new(Plan::new(words, &sample, size), size + 1)
    }

    fn new(plan: Plan, limit: usize) -> Result<Self> {
        let indexed = plan.indexed.as_ref().map(serde_json::to_string).transpose()?;
        Ok(Self { indexed, checked: serde_json::to_string(&plan.checked)?, limit: limit as i64 })
    }

    /// These values, after those of the list's other filters.
    pub(super) fn with<'a>(&'a self, filters: &[Param<'a>]) -> Vec<Param<'a>> {
        let own: [Param<'a>; _] =
            [(":indexed", &self.indexed), (":checked", &self.checked), (":limit", &self.limit)];
        [filters, &own].concat()
    }
}

type Param<'a> = (&'a str, &'a dyn ToSql);

pub(super) fn micros(time: Option<Timestamp>, or: i64) -> i64 {
    time.map_or(or, |time| time.unix_millis().saturating_mul(1000))
}

pub(super) fn add(db: &Connection, run: i64, owner: &str, messages: &[String]) -> Result<()> {
    let sql = "INSERT INTO message_words (run, owner, words) VALUES (?, ?, ?)";
    messages.iter().try_for_each(|words| {
        db.change(sql, params![run, owner, pack(&front_code(words))?]).map(drop)
    })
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
    let sql = "DELETE FROM unindexed WHERE run = (SELECT key FROM runs WHERE id = ?1)
        RETURNING run, (SELECT owner FROM runs WHERE id = ?1)";
    let found = db.first(sql, [id.as_str()], |row| <(i64, String)>::try_from(row))?;
    found.map_or(Ok(()), |(run, owner)| add(db, run, &owner, messages))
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
