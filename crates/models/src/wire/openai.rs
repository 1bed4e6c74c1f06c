//! What Chat Completions and Responses have in common.

use runstream_agent::{ModelRequest, ModelSettings, ReasoningEffort as Effort, ToolChoice};
use runstream_protocol::{File, ToolDefinition, Usage};
use serde_json::{Value, json};

use super::{Family, Target, json::count, schema};
use crate::preset::Vendor;

impl Target {
    /// Whether it is one of OpenAI's models that can reason; `None` if it is not OpenAI's.
    pub(super) fn gpt_reasons(&self) -> Option<bool> {
        match self.family() {
            Family::Gpt(version) => Some(version >= (5, 0) && !self.model.contains("-chat")),
            Family::OSeries => Some(true),
            _ => None,
        }
    }
}

/// The nearest effort that the model takes.
pub(super) fn effort(target: &Target, settings: &ModelSettings) -> Option<Effort> {
    let asked = settings.reasoning_effort.filter(|_| target.gpt_reasons() != Some(false))?;
    let is_named = |words: &[&str]| target.model.split('-').any(|word| words.contains(&word));
    // The lowest effort above none; whether there is none; whether there is one above high.
    let (lowest, can_stop, has_extra) = match (target.family(), target.vendor) {
        (Family::OSeries, _) => (Effort::Low, false, false),
        (Family::Gpt((5, 0)), _) => (Effort::Minimal, false, false),
        (Family::Gpt((5, 1)), _) => (Effort::Low, !is_named(&["codex"]), false),
        (Family::Gpt((5, _)), _) => (Effort::Low, !is_named(&["codex", "pro"]), true),
        (Family::Gpt(version), _) => (
            Effort::Low,
            is_named(&["luna", "terra"]) || version == (6, 0) && is_named(&["sol"]),
            true,
        ),
        (_, Vendor::Mistral) if asked != Effort::None => return Some(Effort::High),
        (_, Vendor::Groq | Vendor::Ollama | Vendor::DeepSeek | Vendor::XAi) => {
            (Effort::Low, !target.model.contains("gpt-oss"), false)
        }
        _ => return Some(asked),
    };
    Some(match asked {
        Effort::None if can_stop => Effort::None,
        Effort::None | Effort::Minimal => lowest,
        Effort::XHigh if !has_extra => Effort::High,
        asked => asked,
    })
}

/// OpenAI's models refuse a temperature while they reason.
pub(super) fn temperature(target: &Target, settings: &ModelSettings) -> Option<f64> {
    let reasons = match effort(target, settings) {
        Some(effort) => effort != Effort::None,
        None => !matches!(target.family(), Family::Gpt((5, 1..=4))),
    };
    settings.temperature.filter(|_| !(reasons && target.gpt_reasons() == Some(true)))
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

/// The answer's format, where asking for it is safe. Servers other than OpenAI's enforce it on the
/// whole response, which rules out tool calls; DeepSeek and most of Groq's models refuse it.
pub(super) fn answer_format(target: &Target, request: ModelRequest<'_>) -> Option<Value> {
    let schema = request.output_schema.filter(|schema| schema["type"] == "object")?;
    let is_old = matches!(target.family(), Family::Gpt(version) if version <= (4, 0))
        && !target.model.contains("4o");
    let safe = match target.vendor {
        Vendor::OpenAi | Vendor::Azure => true,
        Vendor::DeepSeek | Vendor::Groq => false,
        _ => request.tools.is_empty(),
    };
    let schema = (safe && !is_old).then(|| schema::parameters(target.dialect, schema))?;
    Some(json!({"name": "answer", "strict": false, "schema": schema}))
}

pub(super) fn data_url(file: &File) -> String {
    format!("data:{};base64,{}", file.media_type, file.data)
}

pub(super) fn file_name(file: &File) -> &str {
    file.name.as_deref().unwrap_or("document.pdf")
}

/// These dialects have no flag for a failed call, so the text says it.
pub(super) fn result_text(text: String, is_error: bool) -> String {
    let says_so = text.get(..5).is_some_and(|start| start.eq_ignore_ascii_case("error"));
    if is_error && !says_so { format!("Error: {text}") } else { text }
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
