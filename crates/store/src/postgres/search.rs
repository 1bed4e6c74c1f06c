//! The full-text index, and the other conditions that lists of runs and of sessions share.

use std::sync::Arc;

use runstream_protocol::{RunId, Timestamp};

use super::{
    PostgresStore,
    database::Database,
    sql::{name, params},
};
use crate::{Result, words};

const RUNS_PER_BACKFILL: i64 = 64;

/// Each of the words `$1` as `word`, beside each message `m` that has it.
pub(super) const MATCHES: &str = "unnest($1) AS word JOIN runstream.message_words m
    ON array_to_tsvector(string_to_array(m.words, '%20')) @@ quote_literal(word)::tsquery";
/// Of a group of `MATCHES`.
pub(super) const HAS_ALL_WORDS: &str = "count(DISTINCT word) = cardinality($1)";
/// Of the run `r`: a call waits, and no decision on it does.
pub(super) const IS_PENDING: &str = "(r.pending IS NOT NULL AND NOT r.cancelled
    AND NOT r.pending <@ ARRAY(SELECT call_id FROM runstream.commands WHERE run = r.key))";

/// The value for `$1`.
pub(super) fn words_of(query: Option<&str>) -> Result<Option<Vec<String>>> {
    Ok(words::search(query)?.map(|words| words.iter().map(|word| name(word)).collect()))
}

/// For `to_timestamp`, which rounds it to the microsecond.
pub(super) fn seconds(time: Option<Timestamp>) -> Option<f64> {
    time.map(|time| time.unix_millis().max(0) as f64 / 1000.0)
}

/// A commit only adds its words to a list, which searches read too. This moves them into the index.
pub(super) async fn merge_pending_words(db: Arc<Database>) -> Result<()> {
    db.all("SELECT gin_clean_pending_list('runstream.search')", params![]).await.map(drop)
}

impl PostgresStore {
    pub(super) async fn unindexed_runs(&self) -> Result<Vec<RunId>> {
        let sql = "SELECT (SELECT id FROM runstream.runs WHERE key = run) FROM runstream.unindexed
            ORDER BY run DESC LIMIT $1";
        self.db
            .all(sql, params![RUNS_PER_BACKFILL])
            .await?
            .iter()
            .map(|row| row.name("id"))
            .collect()
    }

    pub(super) async fn backfill(&self, runs: Vec<(RunId, Vec<String>)>) -> Result<()> {
        let ids: Vec<_> = runs.iter().map(|(id, _)| name(id.as_str())).collect();
        let messages = ids.iter().zip(&runs).flat_map(|(id, (_, messages))| {
            messages.iter().map(move |words| (id.clone(), name(words)))
        });
        let (of, words): (Vec<_>, Vec<_>) = messages.unzip();
        let sql = "WITH done AS (
                DELETE FROM runstream.unindexed USING runstream.runs
                WHERE id = ANY ($1) AND run = key RETURNING run, id
            ) INSERT INTO runstream.message_words
            SELECT run, words FROM done JOIN unnest($2, $3) AS message(id, words) ON done.id = message.id";
        self.db.all(sql, params![ids, of, words]).await.map(drop)
    }
}
