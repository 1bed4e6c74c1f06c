//! What runs have used, in totals that outlive them.

use serde::{Deserialize, Serialize};

use crate::Timestamp;

/// Which totals to give.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
#[non_exhaustive]
pub struct UsageQuery {
    /// One or more of `user`, `agent`, `model` and `day`, with commas between. There is a total for
    /// each of their values. Without it there is one total.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(
        feature = "schema",
        schemars(pattern(r"^(user|agent|model|day)(,(user|agent|model|day))*$"))
    )]
    pub by: Option<String>,
    /// Only this user's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user: Option<String>,
    /// Only this agent's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent: Option<String>,
    /// Only this model's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    /// Puts the totals with the most of this first. Without it they are in the order of `by`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sort: Option<UsageSort>,
    /// Only the days, in UTC, that end after this time.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub since: Option<Timestamp>,
    /// Only the days, in UTC, that begin before this time.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub until: Option<Timestamp>,
    /// The most entries on the page: 50 by default, and 200 at most.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "schema", schemars(range(min = 1, max = 200)))]
    pub limit: Option<u32>,
    /// The `next_cursor` of the page before.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cursor: Option<String>,
}

/// A figure of a [`UsageTotal`] to sort by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum UsageSort {
    /// Runs.
    Runs,
    /// Failed runs.
    FailedRuns,
    /// The average time to the first token.
    FirstTokenMs,
    /// Input and output tokens together.
    Tokens,
    /// The known cost.
    CostUsd,
}

/// What some runs have used, sub-agents and failed attempts included.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct UsageTotal {
    /// Null unless the totals are by user, and for runs with no user or an erased one.
    pub user: Option<String>,
    /// Null unless the totals are by agent.
    pub agent: Option<String>,
    /// Null unless the totals are by model, and for runs that called none.
    pub model: Option<String>,
    /// A date in UTC, such as `2026-12-31`. Null unless the totals are by day.
    pub day: Option<String>,
    /// Runs. Each counts once, with its first model and on the day that it began.
    pub runs: u64,
    /// Runs that failed. Each counts with its last model and on the day that it ended.
    #[serde(default)]
    pub failed_runs: u64,
    /// The average time from the start of a model call to its first token. Null if none was timed.
    #[serde(default)]
    pub first_token_ms: Option<f64>,
    /// The model calls in that average: those that gave a token, and reported or estimated usage.
    #[serde(default)]
    pub timed_calls: u64,
    /// Whole prompts, cached tokens included.
    pub input_tokens: u64,
    /// Whole responses, reasoning included.
    pub output_tokens: u64,
    /// Input tokens read from providers' caches.
    pub cache_read_tokens: u64,
    /// The cost of the tokens whose price is known, in US dollars.
    pub cost_usd: f64,
    /// Input and output tokens whose price is not known, and so is not in `cost_usd`.
    pub unpriced_tokens: u64,
}
