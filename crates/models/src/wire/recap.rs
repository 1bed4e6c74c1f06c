//! Tells a model of a call that another provider ran, whose own blocks it could not read.

use std::fmt::Write;

use runstream_protocol::{Part, PartKind, ProviderToolResult, Source};
use serde_json::Value;

const MOST_LINKS: usize = 10;
const MOST_CHARS: usize = 2000;

/// `parts` are those of the result's message. The note stands among the model's own words, so it
/// has only the addresses of pages, and none of their text.
pub(super) fn recap(result: &ProviderToolResult, parts: &[Part]) -> String {
    let arguments = parts.iter().find_map(|part| match &part.kind {
        PartKind::ProviderToolCall(call) if call.call_id == result.call_id => Some(&call.arguments),
        _ => None,
    });
    let mut note = format!("\n[I used {}", result.tool);
    if let Some(arguments) = arguments.filter(|it| it.as_object().is_some_and(|it| !it.is_empty()))
    {
        write!(note, " with {:.MOST_CHARS$}", arguments.to_string()).ok();
    }
    note += if result.is_error { ", which failed." } else { "." };
    let links: Vec<_> = result.sources.iter().filter_map(Source::link).take(MOST_LINKS).collect();
    if !links.is_empty() {
        write!(note, " It found: {}", links.join(" ")).ok();
    } else if !result.output.is_empty() && !result.tool.starts_with("web_") {
        let output = Value::from(format!("{:.MOST_CHARS$}", result.output));
        write!(note, " Its output: {output}").ok();
    }
    note + "]\n"
}
