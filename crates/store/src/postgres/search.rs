//! The full-text index, and the other conditions that lists of runs and of sessions share.

use std::sync::Arc;

use runstream_protocol::{RunId, Timestamp};

use super::{
    PostgresStore,
    database::Database,
    sql::{Fields, Params, name, number, params},
};
use crate::{
    Result,
    search::Plan,
    words::{self, SAMPLE_SIZE},
};

const RUNS_PER_BACKFILL: i64 = 64;

/// Each of the indexed words `$1` as `word`, beside each message `m` of the owner `$4` that has it.
pub(super) const MATCHES: &str = "unnest($1) AS word JOIN runstream.message_words m
    ON array_to_tsvector(string_to_array(m.words, '%20') || ('~' || hashtext(m.owner)::text))
        @@ format('%L & %L', word, '~' || hashtext($4)::text)::tsquery";
/// Of a group of `MATCHES`.
pub(super) const HAS_ALL_WORDS: &str = "count(DISTINCT word) = cardinality($1)";
/// Of the run `r`: a call waits, and no decision on it does.
pub(super) const IS_PENDING: &str = "(r.pending IS NOT NULL AND NOT r.cancelled
    AND NOT r.pending <@ ARRAY(SELECT call_id FROM runstream.commands WHERE run = r.key))";

/// The condition that these words have `word` among them.
pub(super) fn has_word(words: &str) -> String {
    format!("strpos('%20' || {words} || '%20', '%20' || word || '%20') > 0")
}

/// A list that can be searched. Its statements take the indexed words as `$1`, the checked words as
/// `$2` and the limit as `$3`.
pub(super) struct List<'a> {
    /// The view that its entries are read from, as `r`.
    pub(super) view: &'a str,
    /// Its conditions on `r`, but for the checked words.
    pub(super) filters: &'a str,
    /// The column that it is sorted by, the highest first.
    pub(super) order: &'a str,
    /// Selects the `words` of each message of `r`.
    pub(super) texts: &'a str,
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
    /// The rows of a page and one more. `values` gives the parameters from `$4` on. The statements
    /// are planned with their values, so a filter that is not set costs nothing.
    pub(super) async fn read_list(
        &self,
        List { view, filters, order, texts }: List<'_>,
        (query, size): (Option<&str>, usize),
        values: impl Fn() -> Params,
    ) -> Result<Vec<Fields>> {
        let params = |Plan { indexed, checked }, limit: usize| {
            let mut params = params![indexed, checked, number(limit)];
            params.extend(values());
            params
        };
        let (from, has_word) =
            (format!("FROM runstream.{view} r WHERE {filters}"), has_word("words"));
        let mut plan = Plan::default();
        if let Some(words) = words::search(query)? {
            let checked = Vec::from_iter(words.iter().map(|word| name(word)));
            let sql = format!(
                "SELECT key, ARRAY(SELECT word FROM unnest($2) AS word WHERE {has_word}) AS found
                 FROM (SELECT r.* {from} ORDER BY {order} DESC LIMIT $3) r
                 LEFT JOIN LATERAL ({texts} OFFSET 0) AS text ON true LIMIT $3"
            );
            let all = Plan { indexed: None, checked: checked.clone() };
            let rows = self.db.all(&sql, params(all, SAMPLE_SIZE)).await?;
            let sample = rows.iter().map(|row| Ok((row.get("key")?, row.get("found")?)));
            plan = Plan::new(checked, &sample.collect::<Result<Vec<_>>>()?, size);
        }
        let sql = format!(
            "SELECT * {from} AND (cardinality($2) = 0 OR NOT EXISTS (
                SELECT FROM unnest($2) AS word
                WHERE NOT EXISTS (SELECT FROM ({texts}) AS text WHERE {has_word} OFFSET 0) OFFSET 0))
             ORDER BY {order} DESC LIMIT $3"
        );
        self.db.all(&sql, params(plan, size + 1)).await
    }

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
                WHERE id = ANY ($1) AND run = key RETURNING run, id, owner
            ) INSERT INTO runstream.message_words
            SELECT run, owner, words FROM done
            JOIN unnest($2, $3) AS message(id, words) ON done.id = message.id";
        self.db.all(sql, params![ids, of, words]).await.map(drop)
    }
}
