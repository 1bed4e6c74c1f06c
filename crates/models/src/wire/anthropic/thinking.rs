//! Thinking and the settings that depend on it.

use runstream_agent::ModelRequest;
use serde_json::{Value, json};

use crate::{
    profile::{Effort, EffortValue, Traits},
    wire::set,
};

pub(crate) const BINDING_BETA: &str = "thinking-binding-controls-2026-08-01";
const SMALLEST_BUDGET: u32 = 1024;

/// Sets `thinking`, the effort, `max_tokens` and `temperature`.
///
/// `began_without_thinking` says that the turn in progress did not open with thinking, as when
/// another model began it. That rules out a budget.
pub(crate) fn add_settings(
    traits: &Traits,
    request: ModelRequest<'_>,
    began_without_thinking: bool,
    body: &mut Value,
) {
    let limit = request.settings.max_output_tokens;
    body["max_tokens"] = limit.unwrap_or(traits.output_limit).into();
    let effort = traits.effort(request);
    match effort.map(|effort| traits.effort_value(effort)) {
        Some(EffortValue::Budget(wanted)) if wanted == 0 || began_without_thinking => {}
        Some(EffortValue::Budget(wanted)) => {
            // The budget is part of the output limit, and must leave room for an answer.
            let limit = limit.unwrap_or(traits.output_limit.max(wanted.saturating_add(8_000)));
            if limit > SMALLEST_BUDGET {
                let budget = wanted.min(limit / 4 * 3).max(SMALLEST_BUDGET);
                body["max_tokens"] = limit.into();
                body["thinking"] = json!({"type": "enabled", "budget_tokens": budget});
            }
        }
        // No other field is taken beside a type that turns thinking off.
        Some(EffortValue::Level(off)) if effort == Some(Effort::None) => {
            body["thinking"] = json!({"type": if off == "none" { "disabled" } else { &off }});
        }
        Some(EffortValue::Level(level)) => {
            body["thinking"] = adaptive(traits);
            body["output_config"]["effort"] = level.into();
        }
        None if traits.reasons_by_default => body["thinking"] = adaptive(traits),
        None => {}
    }
    let thinks = matches!(body["thinking"]["type"].as_str(), Some("enabled" | "adaptive"));
    let effort = if thinks { effort } else { Some(Effort::None) };
    set(body, "temperature", traits.temperature(request, effort));
}

/// What newer models write between calls is thinking too, and is hidden unless it is asked for.
fn adaptive(traits: &Traits) -> Value {
    let mut thinking = json!({"type": "adaptive"});
    set(&mut thinking, "display", traits.reasoning_summary.then_some("summarized"));
    let binding = json!({"prefix_mismatch_behavior": "drop_block"});
    set(&mut thinking, "block_binding", traits.thinking_binding.then_some(binding));
    thinking
}
