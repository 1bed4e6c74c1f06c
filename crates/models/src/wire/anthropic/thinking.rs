//! Thinking and the settings that depend on it, which differ with each generation of Claude.

use runstream_agent::{ModelSettings, ReasoningEffort as Effort};
use serde_json::{Value, json};

use crate::{
    preset::Vendor,
    wire::{Family, Target, family::Version, set},
};

pub(crate) const BINDING_BETA: &str = "thinking-binding-controls-2026-08-01";
const SMALLEST_BUDGET: u32 = 1024;

/// From 5.1 on, thinking is bound to all that came before it. A request in which that has changed,
/// as it does after compaction, is refused unless it asks for such thinking to be dropped.
pub(crate) fn binds_thinking(target: &Target) -> bool {
    target.vendor == Vendor::Anthropic && version(target) >= Some((5, 1))
}

pub(super) fn can_force_a_call(target: &Target) -> bool {
    version(target) < Some((5, 1)) || target.model.contains("haiku")
}

pub(super) fn version(target: &Target) -> Option<Version> {
    match target.family() {
        Family::Claude(version) => Some(version),
        _ => None,
    }
}

/// What rules out thinking with a budget.
pub(super) struct Limits {
    pub(super) forces_a_call: bool,
    /// The turn in progress did not open with thinking, as when another model began it.
    pub(super) began_without_thinking: bool,
}

/// Sets `thinking`, the effort, `max_tokens` and `temperature`.
pub(super) fn add_settings(
    target: &Target,
    settings: &ModelSettings,
    limits: &Limits,
    body: &mut Value,
) {
    let version = version(target);
    let usual_limit = match version {
        Some(version) if version < (3, 5) => 4_096,
        None | Some((3, 5)) => 8_192,
        Some(version) if version < (4, 5) => 16_384,
        Some(_) => 64_000,
    };
    body["max_tokens"] = settings.max_output_tokens.unwrap_or(usual_limit).into();
    match version {
        Some(version) if version >= (4, 6) => adaptive(target, version, settings, limits, body),
        Some(version) if version < (3, 7) => {}
        _ if limits.forces_a_call || limits.began_without_thinking => {}
        _ => budgeted(settings, usual_limit, body),
    }
    let thinks = body.get("thinking").is_some_and(|thinking| thinking["type"] != "disabled");
    set(body, "temperature", settings.temperature.filter(|_| !thinks && version < Some((4, 7))));
}

fn adaptive(
    target: &Target,
    version: Version,
    settings: &ModelSettings,
    limits: &Limits,
    body: &mut Value,
) {
    let effort = settings.reasoning_effort;
    let always_thinks = version >= (5, 1) && !target.model.contains("haiku")
        || ["fable", "mythos"].iter().any(|line| target.model.contains(line));
    if (effort == Some(Effort::None) || limits.forces_a_call) && !always_thinks {
        body["thinking"] = json!({"type": "disabled"});
        return;
    }
    if let Some(effort) = effort {
        body["thinking"] = json!({"type": "adaptive", "display": "summarized"});
        body["output_config"]["effort"] = match effort {
            Effort::None | Effort::Minimal => "low".into(),
            Effort::XHigh if version < (4, 7) => "max".into(),
            effort => effort.to_string().into(),
        };
    }
    if binds_thinking(target) {
        body["thinking"]["type"] = "adaptive".into();
        body["thinking"]["block_binding"] = json!({"prefix_mismatch_behavior": "drop_block"});
    }
}

fn budgeted(settings: &ModelSettings, usual_limit: u32, body: &mut Value) {
    let wanted = match settings.reasoning_effort {
        None | Some(Effort::None) => return,
        Some(Effort::Minimal) => SMALLEST_BUDGET,
        Some(Effort::Low) => 2_048,
        Some(Effort::Medium) => 8_192,
        Some(Effort::High) => 16_384,
        Some(_) => 24_000,
    };
    // The budget is part of the output limit, and must leave room for an answer.
    let limit = settings.max_output_tokens.unwrap_or(usual_limit.max(wanted + 8_000));
    if limit > SMALLEST_BUDGET {
        let budget = wanted.min(limit / 4 * 3).max(SMALLEST_BUDGET);
        body["max_tokens"] = limit.into();
        body["thinking"] = json!({"type": "enabled", "budget_tokens": budget});
    }
}
