//! What the traces say about this process.
//!
//! The SDK's own reading of the variables decodes no value, and lets `OTEL_RESOURCE_ATTRIBUTES`
//! override `OTEL_SERVICE_NAME`, both against the specification.

use std::env;

use opentelemetry::KeyValue;
use opentelemetry_sdk::{Resource, resource::TelemetryResourceDetector};
use percent_encoding::percent_decode_str;

pub(super) fn from_environment() -> Resource {
    let listed = env::var("OTEL_RESOURCE_ATTRIBUTES").unwrap_or_default();
    let attributes = attributes(&listed).unwrap_or_else(|| {
        tracing::warn!("OTEL_RESOURCE_ATTRIBUTES is ignored: it must be KEY=VALUE,KEY=VALUE");
        Vec::new()
    });
    let name = env::var("OTEL_SERVICE_NAME").ok().filter(|name| !name.is_empty());
    Resource::builder_empty()
        .with_service_name("runstream")
        .with_detector(Box::new(TelemetryResourceDetector))
        .with_attributes(attributes)
        .with_attributes(name.map(|name| KeyValue::new("service.name", name)))
        .build()
}

fn attributes(listed: &str) -> Option<Vec<KeyValue>> {
    let decode =
        |text: &str| Some(percent_decode_str(text.trim()).decode_utf8().ok()?.into_owned());
    let entries = listed.split(',').filter(|entry| !entry.trim().is_empty());
    let attribute = |entry: &str| {
        let (key, value) = entry.split_once('=')?;
        Some(KeyValue::new(decode(key).filter(|key| !key.is_empty())?, decode(value)?))
    };
    entries.map(attribute).collect()
}
