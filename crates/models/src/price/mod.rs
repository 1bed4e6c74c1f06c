//! What a model costs and how much it can hold.

mod table;

use std::sync::OnceLock;

use genai_prices::UsageKey;
use runstream_protocol::Usage;

use self::table::Entries;
use crate::{endpoint::Endpoint, profile::SearchFee};

/// A model's price, in US dollars for a million tokens.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Price {
    /// For input that the cache has no part in.
    pub input: f64,
    /// For output, reasoning included.
    pub output: f64,
    /// For input read from the cache.
    pub cache_read: f64,
    /// For input written to the cache.
    pub cache_write: f64,
    /// US dollars for one web search. With `None`, the price table's figure.
    pub web_search: Option<f64>,
    /// US dollars for a response that runs code, where the provider charges for that.
    pub code_execution: Option<f64>,
    /// US dollars for one generated image, where the provider does not count it as tokens.
    pub image: Option<f64>,
}

impl Price {
    /// A price at which cached input costs the same as any other.
    pub fn per_million_tokens(input: f64, output: f64) -> Self {
        let (web_search, code_execution, image) = (None, None, None);
        Self {
            input,
            output,
            cache_read: input,
            cache_write: input,
            web_search,
            code_execution,
            image,
        }
    }

    /// Sets the price of input read from the cache.
    pub fn cache_read(self, cache_read: f64) -> Self {
        Self { cache_read, ..self }
    }

    /// Sets the price of input written to the cache.
    pub fn cache_write(self, cache_write: f64) -> Self {
        Self { cache_write, ..self }
    }

    /// Sets the price of one web search, in US dollars.
    pub fn web_search(self, dollars: f64) -> Self {
        Self { web_search: Some(dollars), ..self }
    }

    /// Sets the price of running code in one response, in US dollars.
    pub fn code_execution(self, dollars: f64) -> Self {
        Self { code_execution: Some(dollars), ..self }
    }

    /// Sets the price of one generated image, in US dollars.
    pub fn image(self, dollars: f64) -> Self {
        Self { image: Some(dollars), ..self }
    }

    fn of(self, usage: &Usage) -> f64 {
        let (read, written) = (usage.cache_read_tokens, usage.cache_write_tokens);
        let fresh = usage.input_tokens.saturating_sub(read).saturating_sub(written);
        let millionths = fresh as f64 * self.input
            + read as f64 * self.cache_read
            + written as f64 * self.cache_write
            + usage.output_tokens as f64 * self.output;
        millionths / 1e6
    }
}

/// What is paid for beside the tokens that a [`Usage`] counts.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Extras {
    pub(crate) web_searches: u64,
    pub(crate) file_searches: u64,
    /// Machines for running code, where those are paid for one by one.
    pub(crate) containers: u64,
    /// Generated images that are paid for one by one.
    pub(crate) images: u64,
    /// Those of the output tokens that are images, which cost more.
    pub(crate) image_tokens: u64,
    /// Those of the tokens written to the cache that are kept there for an hour.
    pub(crate) one_hour_writes: u64,
}

impl Extras {
    /// With the searches that the provider charges for, in place of those that it reported.
    pub(crate) fn as_billed(self, fee: SearchFee) -> Self {
        let web_searches = match fee {
            SearchFee::PerSearch => self.web_searches,
            SearchFee::PerResponse => self.web_searches.min(1),
            SearchFee::Always => 1,
        };
        Self { web_searches, ..self }
    }
}

/// The user's figures, and behind them the price table's.
#[derive(Clone, Default)]
pub(crate) struct Listing {
    pub(crate) price: Option<Price>,
    pub(crate) context_window: Option<u64>,
    entries: OnceLock<Entries>,
}

impl Listing {
    /// The user's figures alone, for a model that has to be looked up again.
    pub(crate) fn given(&self) -> Self {
        Self { entries: OnceLock::new(), ..*self }
    }

    /// `None` if any part has no known price.
    pub(crate) fn cost_usd(
        &self,
        endpoint: &Endpoint,
        usage: &Usage,
        extras: Extras,
    ) -> Option<f64> {
        let cached = usage.cache_read_tokens.saturating_add(usage.cache_write_tokens);
        let tokens = genai_prices::Usage::from([
            (UsageKey::INPUT_TOKENS, usage.input_tokens.max(cached) as f64),
            (UsageKey::OUTPUT_TOKENS, usage.output_tokens as f64),
            (UsageKey::CACHE_READ_TOKENS, usage.cache_read_tokens as f64),
            (UsageKey::CACHE_WRITE_TOKENS, usage.cache_write_tokens as f64),
        ]);
        let mut cost = match self.price {
            Some(price) => price.of(usage),
            None => self.entries(endpoint).seller.as_ref()?.price(&tokens)?,
        };
        let given = |figure: fn(Price) -> Option<f64>| self.price.and_then(figure);
        if extras.images > 0 {
            cost += extras.images as f64 * given(|price| price.image)?;
        }
        let extras = [
            (UsageKey::WEB_SEARCHES, extras.web_searches, given(|price| price.web_search)),
            (UsageKey::CODE_EXECUTIONS, extras.containers, given(|price| price.code_execution)),
            (UsageKey::STORAGE_SEARCHES, extras.file_searches, None),
            // A price of the user's own covers all output.
            (
                UsageKey::OUTPUT_IMAGE_TOKENS,
                extras.image_tokens.min(usage.output_tokens),
                given(|_| Some(0.0)),
            ),
            (
                UsageKey::CACHE_WRITE_1H_TOKENS,
                extras.one_hour_writes.min(usage.cache_write_tokens),
                None,
            ),
        ];
        for (key, count, each) in extras.into_iter().filter(|(_, count, _)| *count > 0) {
            if let Some(each) = each {
                cost += count as f64 * each;
                continue;
            }
            let mut with_extra = tokens.clone();
            with_extra.insert(key, count as f64);
            // The table charges nothing for what it has no price for.
            cost += self.entries(endpoint).all().find_map(|entry| {
                Some(entry.price(&with_extra)? - entry.price(&tokens)?).filter(|more| *more > 1e-12)
            })?;
        }
        Some(cost)
    }

    pub(crate) fn listed_window(&self, endpoint: &Endpoint) -> Option<u64> {
        self.entries(endpoint).context_window()
    }

    fn entries(&self, endpoint: &Endpoint) -> &Entries {
        self.entries.get_or_init(|| Entries::of(endpoint))
    }
}
