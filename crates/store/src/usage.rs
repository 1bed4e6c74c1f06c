//! Totals of what runs have used, which outlive them.

use runstream_protocol::{
    Timestamp, Usage,
    api::{Page, UsageQuery, UsageSort, UsageTotal},
};
use serde::Serialize;

use crate::{Refusal, paging};

const DAY_MILLIS: i64 = 24 * 60 * 60 * 1000;
/// The columns of whole numbers, in the order of a [`UsageRow`].
const COUNTS: [&str; 8] = [
    "runs",
    "input_tokens",
    "output_tokens",
    "cache_read_tokens",
    "unpriced_tokens",
    "failed_runs",
    "timed_calls",
    "first_token_ms",
];

/// What one event adds to the totals of its run's owner, user and agent.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Spending {
    /// Empty if no model was called.
    pub model: String,
    /// Days since the Unix epoch.
    pub day: i64,
    /// 1 for the event that counts the run itself.
    pub runs: i64,
    /// 1 for the event with which the run fails.
    pub failed_runs: i64,
    /// 1 for the end of a model call that gave a token.
    pub timed_calls: i64,
    /// How long that call took to give the first.
    pub first_token_ms: i64,
    /// See [`UsageTotal`].
    pub input_tokens: i64,
    /// See [`UsageTotal`].
    pub output_tokens: i64,
    /// See [`UsageTotal`].
    pub cache_read_tokens: i64,
    /// See [`UsageTotal`].
    pub cost_usd: f64,
    /// See [`UsageTotal`].
    pub unpriced_tokens: i64,
    /// See [`UserRow::is_unpriced`]. An estimate that has no price does not count.
    pub is_unpriced: bool,
}

impl Spending {
    /// A provider can report any figure, so each is cut to a size that no sum overflows with.
    pub fn new(model: &str, time: Timestamp, usage: Usage, counts_run: bool) -> Self {
        let count = |tokens: u64| tokens.min(u32::MAX.into()) as i64;
        let cost_usd = usage.cost_usd.filter(|cost| cost.is_finite());
        let unpriced_tokens = if cost_usd.is_none() { count(usage.total_tokens()) } else { 0 };
        Self {
            model: model.into(),
            day: time.unix_millis().div_euclid(DAY_MILLIS),
            runs: counts_run.into(),
            input_tokens: count(usage.input_tokens),
            output_tokens: count(usage.output_tokens),
            cache_read_tokens: count(usage.cache_read_tokens),
            cost_usd: cost_usd.unwrap_or_default(),
            unpriced_tokens,
            is_unpriced: unpriced_tokens > 0 && !usage.estimated,
            ..Self::default()
        }
    }
}

/// A [`UsageQuery`], as a database takes it.
#[derive(Clone, Debug)]
pub struct UsageFilter {
    /// The columns to group by, in the order of the list.
    pub columns: Vec<&'static str>,
    /// Only this user's.
    pub user: Option<String>,
    /// Only this agent's.
    pub agent: Option<String>,
    /// Only this model's.
    pub model: Option<String>,
    /// What comes before the order of the columns.
    pub sort: Option<UsageSort>,
    /// The first day and the last.
    pub days: (i64, i64),
    /// How many totals come before the page.
    pub offset: i64,
    /// How many it holds.
    pub size: usize,
}

impl UsageFilter {
    /// Checks a query.
    pub fn new(query: UsageQuery) -> Result<Self, Refusal> {
        let column = |word: &str| match word.trim() {
            "user" => Ok("user_id"),
            "agent" => Ok("agent"),
            "model" => Ok("model"),
            "day" => Ok("day"),
            other => Err(Refusal::UnknownGrouping(other.into())),
        };
        let words = query.by.iter().flat_map(|by| by.split(','));
        let day =
            |time: Timestamp, before: i64| (time.unix_millis() - before).div_euclid(DAY_MILLIS);
        Ok(Self {
            columns: words.take(8).map(column).collect::<Result<_, _>>()?,
            user: query.user,
            agent: query.agent,
            model: query.model,
            sort: query.sort,
            days: (
                query.since.map_or(i64::MIN, |since| day(since, 0)),
                query.until.map_or(i64::MAX, |until| day(until, 1)),
            ),
            offset: paging::position(query.cursor.as_deref())?.unwrap_or(0),
            size: paging::page_size(query.limit),
        })
    }

    /// The statement, which both databases take. `$1` to `$8` are the owner, the user, the agent, the
    /// first and last day, the limit, the offset and the model.
    #[cfg(any(feature = "postgres", feature = "sqlite"))]
    pub(crate) fn sql(&self, table: &str) -> String {
        let labels = [("user_id", "text"), ("agent", "text"), ("model", "text"), ("day", "bigint")];
        let labels = labels.map(|(column, kind)| match self.columns.contains(&column) {
            true => column.to_owned(),
            false => format!("CAST(NULL AS {kind}) AS no_{column}"),
        });
        let sums = COUNTS.map(|column| format!("CAST(coalesce(sum({column}), 0) AS bigint)"));
        let most_first = match self.sort {
            Some(UsageSort::Runs) => "sum(runs) DESC,",
            Some(UsageSort::FailedRuns) => "sum(failed_runs) DESC,",
            Some(UsageSort::FirstTokenMs) => {
                "1.0 * sum(first_token_ms) / nullif(sum(timed_calls), 0) DESC NULLS LAST,"
            }
            Some(UsageSort::Tokens) => "sum(input_tokens + output_tokens) DESC,",
            Some(UsageSort::CostUsd) => "sum(cost_usd) DESC,",
            _ => "",
        };
        let (labels, sums, columns) = (labels.join(", "), sums.join(", "), self.columns.join(", "));
        let grouping = match columns.is_empty() {
            true => String::new(),
            false => format!("GROUP BY {columns} ORDER BY {most_first} {columns}"),
        };
        let of_user = if self.user.is_some() { "user_id = $2" } else { "$2 IS NULL" };
        format!(
            "SELECT {labels}, {sums}, coalesce(sum(cost_usd), 0.0) FROM {table}
             WHERE owner = $1 AND {of_user} AND agent = coalesce($3, agent) AND day BETWEEN $4 AND $5
                AND ($8 IS NULL OR model = $8)
             {grouping} LIMIT $6 OFFSET $7"
        )
    }

    /// The page of the rows that the statement gave.
    pub fn page(&self, rows: Vec<UsageRow>) -> Page<UsageTotal> {
        let total = |(names, day, counts, cost_usd): UsageRow| {
            let mut total = UsageTotal::default();
            [total.user, total.agent, total.model] = names.map(|it| it.filter(|it| !it.is_empty()));
            let midnight = day.map(|day| Timestamp::from_unix_millis(day * DAY_MILLIS).to_string());
            total.day = midnight.and_then(|time| Some(time.split_once('T')?.0.to_owned()));
            let [runs, input, output, cached, unpriced, failed, timed, waited_ms] =
                counts.map(|count| count as u64);
            (total.failed_runs, total.timed_calls) = (failed, timed);
            total.first_token_ms = (timed > 0).then(|| waited_ms as f64 / timed as f64);
            (total.runs, total.input_tokens, total.output_tokens) = (runs, input, output);
            (total.cache_read_tokens, total.unpriced_tokens, total.cost_usd) =
                (cached, unpriced, cost_usd);
            total
        };
        let places = (1..).map(|place| self.offset.saturating_add(place));
        paging::page(places.zip(rows.into_iter().map(total)).collect(), self.size)
    }
}

/// One total: its user, agent and model, its day, its whole numbers, and its cost.
pub type UsageRow = ([Option<String>; 3], Option<i64>, [i64; COUNTS.len()], f64);
