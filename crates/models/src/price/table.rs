//! Finds a model in the price tables.

use std::sync::LazyLock;

use genai_prices::{Calculator, PriceRequest, Usage};

use crate::{endpoint::Endpoint, preset::Vendor, profile::makers_name};

/// Models that the `genai-prices` crate lacks, in its format. The figures are those of the same
/// project's Python package, version 0.4.1. A row can go once the crate has it.
static NEWER: LazyLock<Option<Calculator>> =
    LazyLock::new(|| Calculator::from_json(include_str!("newer.json")).ok());

/// A model as one provider sells it.
#[derive(Clone)]
pub(super) struct Entry {
    table: &'static Calculator,
    provider: String,
    model: String,
    context_window: Option<u64>,
}

#[derive(Clone, Default)]
pub(super) struct Entries {
    /// Whoever sends the bill.
    pub(super) seller: Option<Entry>,
    /// A reseller's entry may leave the window and the price of searches to this one.
    maker: Option<Entry>,
}

impl Entry {
    fn find(provider: &str, model: &str) -> Option<Self> {
        let nothing = Usage::new();
        NEWER.iter().chain([Calculator::bundled()]).find_map(|table| {
            let request = PriceRequest::new(model, &nothing).with_provider_id(provider);
            let found = table.calculate(&request).ok()?;
            let mut listed = table.providers().find(|it| it.id() == found.provider_id)?.models();
            let listed = listed.find(|it| it.id() == found.model_id);
            let context_window = listed.and_then(|it| it.context_window());
            Some(Self { table, provider: found.provider_id, model: model.into(), context_window })
        })
    }

    pub(super) fn price(&self, usage: &Usage) -> Option<f64> {
        let request = PriceRequest::new(&self.model, usage).with_provider_id(&self.provider);
        self.table.calculate(&request).ok().map(|price| price.total_price)
    }
}

impl Entries {
    /// The table is decoded on first use, so this leaves it alone where it cannot apply.
    pub(super) fn of(endpoint: &Endpoint) -> Self {
        let (vendor, traits) = (endpoint.target.vendor, &endpoint.target.traits);
        if vendor.is_self_hosted() {
            return Self::default();
        }
        let dialect = endpoint.target.dialect;
        let name = traits.like.trim_start_matches("models/");
        let maker = match traits.family.as_str() {
            "claude" => Some("anthropic"),
            "gpt" => Some("openai"),
            "gemini" => Some("google"),
            _ => None,
        };
        let maker = maker.and_then(|maker| Entry::find(maker, makers_name(dialect, name)));
        let by_address = || {
            let table = (endpoint.url.scheme() == "https").then(Calculator::bundled)?;
            Some(table.find_provider(None, Some(&endpoint.address())).ok()??.id())
        };
        // A cloud lists a new model late, and sells it at about its maker's price.
        let in_cloud = |cloud| Entry::find(cloud, name.rsplit('/').next()?).or(maker.clone());
        let seller = match vendor {
            Vendor::Azure => Entry::find("azure", name),
            Vendor::Bedrock => in_cloud("aws"),
            Vendor::Vertex => in_cloud("google"),
            // Nobody can host a closed model, so elsewhere it is its maker's, through a gateway.
            _ => by_address().map_or(maker.clone(), |provider| Entry::find(provider, name)),
        };
        Self { seller, maker }
    }

    pub(super) fn all(&self) -> impl Iterator<Item = &Entry> {
        self.seller.iter().chain(&self.maker)
    }

    pub(super) fn context_window(&self) -> Option<u64> {
        self.all().find_map(|entry| entry.context_window)
    }
}
