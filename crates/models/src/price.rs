//! What a model costs and how much it can hold.

use std::sync::OnceLock;

use genai_prices::{Calculator, PriceRequest, UsageKey};
use runstream_protocol::Usage;

use crate::{endpoint::Endpoint, preset::Vendor, wire::Family};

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
}

impl Price {
    /// A price at which cached input costs the same as any other.
    pub fn per_million_tokens(input: f64, output: f64) -> Self {
        Self { input, output, cache_read: input, cache_write: input }
    }

    /// Sets the price of input read from the cache.
    pub fn cache_read(self, cache_read: f64) -> Self {
        Self { cache_read, ..self }
    }

    /// Sets the price of input written to the cache.
    pub fn cache_write(self, cache_write: f64) -> Self {
        Self { cache_write, ..self }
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

/// The user's figures, and behind them the price table's.
#[derive(Clone, Default)]
pub(crate) struct Listing {
    pub(crate) price: Option<Price>,
    pub(crate) context_window: Option<u64>,
    entry: OnceLock<Option<Entry>>,
}

#[derive(Clone)]
struct Entry {
    provider: String,
    context_window: Option<u64>,
}

impl Listing {
    pub(crate) fn cost_usd(&self, endpoint: &Endpoint, usage: &Usage) -> Option<f64> {
        if let Some(price) = self.price {
            return Some(price.of(usage));
        }
        let provider = &self.entry(endpoint)?.provider;
        let cached = usage.cache_read_tokens.saturating_add(usage.cache_write_tokens);
        let tokens = genai_prices::Usage::from([
            (UsageKey::INPUT_TOKENS, usage.input_tokens.max(cached) as f64),
            (UsageKey::OUTPUT_TOKENS, usage.output_tokens as f64),
            (UsageKey::CACHE_READ_TOKENS, usage.cache_read_tokens as f64),
            (UsageKey::CACHE_WRITE_TOKENS, usage.cache_write_tokens as f64),
        ]);
        let request = PriceRequest::new(listed_name(endpoint), &tokens).with_provider_id(provider);
        genai_prices::calculate(&request).ok().map(|price| price.total_price)
    }

    pub(crate) fn context_window(&self, endpoint: &Endpoint) -> Option<u64> {
        self.context_window.or_else(|| self.entry(endpoint)?.context_window)
    }

    fn entry(&self, endpoint: &Endpoint) -> Option<&Entry> {
        self.entry.get_or_init(|| look_up(endpoint)).as_ref()
    }
}

fn listed_name(endpoint: &Endpoint) -> &str {
    endpoint.target.model.trim_start_matches("models/")
}

/// The table is decoded on first use, so this leaves it alone where it cannot apply.
fn look_up(endpoint: &Endpoint) -> Option<Entry> {
    let (target, name) = (&endpoint.target, listed_name(endpoint));
    if target.vendor.is_self_hosted() {
        return None;
    }
    let by_address = || {
        let table = (endpoint.url.scheme() == "https").then(Calculator::bundled)?;
        Some(table.find_provider(None, Some(&endpoint.address())).ok()??.id())
    };
    // Nobody can host a closed model, so at an unknown address it is its maker's, through a gateway.
    let by_maker = || match Family::of(name) {
        Family::Claude(_) => Some("anthropic"),
        Family::Gpt(_) | Family::OSeries => Some("openai"),
        Family::Gemini(_) => Some("google"),
        Family::Other => None,
    };
    let provider = match target.vendor {
        Vendor::Azure => "azure",
        _ => by_address().or_else(by_maker)?,
    };
    let nothing = genai_prices::Usage::new();
    let found =
        genai_prices::calculate(&PriceRequest::new(name, &nothing).with_provider_id(provider))
            .ok()?;
    // A reseller's entry may leave the window to the maker's.
    let context_window = [Some(provider), by_maker()].into_iter().flatten().find_map(|id| {
        let listed = Calculator::bundled().providers().find(|listed| listed.id() == id)?;
        listed.models().find(|model| model.id() == found.model_id)?.context_window()
    });
    Some(Entry { provider: found.provider_id, context_window })
}
