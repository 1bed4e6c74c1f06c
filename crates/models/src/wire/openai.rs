//! What Chat Completions and Responses have in common.

use std::borrow::Cow;

use runstream_agent::{ModelRequest, Span, ToolChoice};
use runstream_protocol::{File, Source, ToolDefinition, Usage};
use serde_json::{Value, json};

use super::{
    Target,
    json::{count, string},
    schema, set,
};
use crate::profile::CacheField;

/// Lets the provider send a conversation's requests to the machine that has it cached.
pub(super) fn add_cache_key(target: &Target, request: ModelRequest<'_>, body: &mut Value) {
    let field = match target.traits.cache_key {
        CacheField::None => return,
        CacheField::PromptCacheKey => "prompt_cache_key",
        CacheField::SessionId => "session_id",
    };
    set(body, field, request.cache_key.filter(|_| target.prompt_caching));
}

/// The tools to declare. A model that cannot be told to call none is shown none.
pub(super) fn tools<'a>(target: &Target, request: ModelRequest<'a>) -> &'a [ToolDefinition] {
    let hidden =
        request.settings.tool_choice == ToolChoice::None && !target.traits.tool_choice_none;
    if hidden { &[] } else { request.tools }
}

pub(super) fn function(target: &Target, tool: &ToolDefinition) -> Value {
    let parameters = schema::parameters(target.dialect, &tool.parameters);
    json!({"name": tool.name, "description": tool.description, "parameters": parameters})
}

pub(super) fn tool_choice(choice: &ToolChoice, named: fn(&str) -> Value) -> Option<Value> {
    match choice {
        ToolChoice::None => Some("none".into()),
        ToolChoice::Required => Some("required".into()),
        ToolChoice::Tool(name) => Some(named(name)),
        _ => None,
    }
}

pub(super) fn answer_format(target: &Target, request: ModelRequest<'_>) -> Option<Value> {
    let schema =
        target.traits.answer_schema(request).filter(|schema| schema["type"] == "object")?;
    let schema = schema::parameters(target.dialect, schema);
    Some(json!({"name": "answer", "strict": false, "schema": schema}))
}

pub(super) fn file_name(file: &File) -> &str {
    file.name.as_deref().unwrap_or("document.pdf")
}

/// These dialects have no flag for a failed call, so the text says it.
pub(super) fn result_text(text: &str, is_error: bool) -> Cow<'_, str> {
    let says_so = text.get(..5).is_some_and(|start| start.eq_ignore_ascii_case("error"));
    if is_error && !says_so { format!("Error: {text}").into() } else { text.into() }
}

/// An annotation's source and place. It counts code points, from the byte `from` of the text.
pub(super) fn citation(annotation: &Value, from: usize) -> Option<(Source, Span)> {
    let fields = annotation.get("url_citation").unwrap_or(annotation);
    let title = fields["title"].as_str().or(fields["filename"].as_str());
    let source =
        Source::new(string(&fields["url"]), title.unwrap_or_default(), string(&fields["content"]));
    let at =
        |field: &str| count(fields.get(field).unwrap_or(&fields["index"])).map(|it| it as usize);
    let span = match (at("start_index"), at("end_index")) {
        // Servers that do not know the place say 0.
        (Some(start), Some(end @ 1..)) => Span::Chars { from, range: start..end },
        _ => Span::All,
    };
    (!source.label().is_empty()).then_some((source, span))
}

pub(super) fn usage(report: &Value) -> Usage {
    let first =
        |paths: &[&str]| paths.iter().find_map(|path| count(report.pointer(path)?)).unwrap_or(0);
    let mut usage = Usage::new(
        first(&["/prompt_tokens", "/input_tokens"]),
        first(&["/completion_tokens", "/output_tokens"]),
    );
    usage.cache_read_tokens = first(&[
        "/prompt_tokens_details/cached_tokens",
        "/input_tokens_details/cached_tokens",
        "/prompt_cache_hit_tokens",
        "/cached_tokens",
    ]);
    usage.cache_write_tokens = first(&[
        "/prompt_tokens_details/cache_write_tokens",
        "/input_tokens_details/cache_write_tokens",
    ]);
    usage.reasoning_tokens = first(&[
        "/completion_tokens_details/reasoning_tokens",
        "/output_tokens_details/reasoning_tokens",
        "/reasoning_tokens",
    ]);
    // Only the total shows whether reasoning was counted apart from the output.
    if usage.total_tokens().checked_add(usage.reasoning_tokens) == Some(first(&["/total_tokens"])) {
        usage.output_tokens += usage.reasoning_tokens;
    }
    usage.cost_usd = reported_cost(report);
    usage
}

/// The cost as OpenRouter, Perplexity or xAI report it.
pub(super) fn reported_cost(report: &Value) -> Option<f64> {
    // With the user's own vendor key, `cost` is only OpenRouter's fee.
    let vendor_bill = report["cost_details"]["upstream_inference_cost"]
        .as_f64()
        .filter(|_| report["is_byok"] == true);
    let cost = report["cost"].as_f64().map(|cost| cost + vendor_bill.unwrap_or(0.0));
    cost.or(report["cost"]["total_cost"].as_f64())
        .or(report["cost_in_usd_ticks"].as_f64().map(|ticks| ticks / 1e10))
        .filter(|cost| *cost >= 0.0)
}
