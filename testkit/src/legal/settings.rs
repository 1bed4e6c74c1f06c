//! The settings that particular models refuse, by the vendors' SDKs and error messages.

use serde_json::Value;

use super::Verdict;

fn is_any(model: &str, starts: &[&str]) -> bool {
    starts.iter().any(|start| model.starts_with(start))
}

/// For both of OpenAI's dialects, whoever serves them.
pub(super) fn check_openai(body: &Value) -> Verdict {
    let model = body["model"].as_str().unwrap_or_default();
    let is_chat = body.get("messages").is_some();
    let effort = if is_chat { &body["reasoning_effort"] } else { &body["reasoning"]["effort"] };
    let effort = effort.as_str();
    let levels: Option<&[&str]> = match model {
        _ if is_any(model, &["gpt-4", "o1-mini", "grok-4.20", "llama-3.3-70b-versatile"]) => {
            Some(&[])
        }
        "gpt-5" | "gpt-5-mini" => Some(&["minimal", "low", "medium", "high"]),
        "gpt-5-pro" => Some(&["high"]),
        "gpt-5.2-chat-latest" => Some(&["medium"]),
        "gpt-5.2" | "gpt-5.6-terra" => Some(&["none", "low", "medium", "high", "xhigh"]),
        "gpt-6.1-sol" | "grok-4.7" => Some(&["low", "medium", "high", "xhigh"]),
        "o3" | "grok-4.5" | "openai/gpt-oss-120b" => Some(&["low", "medium", "high"]),
        "qwen/qwen3-32b" => Some(&["none", "default"]),
        _ => None,
    };
    if let (Some(effort), Some(levels)) = (effort, levels) {
        require!(levels.contains(&effort), "{model} has no such reasoning level as {effort}");
    }

    let reasons_unasked =
        is_any(model, &["o1", "o3", "gpt-5-mini", "gpt-5-pro", "gpt-5.2-chat", "gpt-5.6", "gpt-6"])
            || model == "gpt-5";
    let is_openai = reasons_unasked || model.starts_with("gpt-5.");
    let reasons = is_openai && effort.map_or(reasons_unasked, |effort| effort != "none");
    require!(!reasons || body.get("temperature").is_none(), "{model} takes no temperature now");
    require!(!is_openai || body.get("max_tokens").is_none(), "{model} has another limit's name");
    let has_tools = body.get("tools").is_some();
    require!(
        !(is_chat && reasons && has_tools && model.starts_with("gpt-5.6")),
        "{model} cannot both reason and call functions here"
    );
    require!(
        !model.starts_with("o1-mini") || body["messages"][0]["role"] != "system",
        "{model} takes no instructions"
    );

    let choice = &body["tool_choice"];
    let thinks =
        is_any(model, &["deepseek-flash", "deepseek-v4"]) && body["thinking"]["type"] != "disabled";
    require!(
        !(thinks && (choice == "required" || choice.is_object())),
        "{model} cannot be made to call a tool while it thinks"
    );
    Ok(())
}

pub(super) fn check_claude(body: &Value) -> Verdict {
    let model = body["model"].as_str().unwrap_or_default();
    let thinking = &body["thinking"];
    let is_bound = is_any(
        model,
        &["claude-sonnet-5-", "claude-opus-5-", "claude-fable-5-", "claude-mythos-5-"],
    );
    let is_adaptive_only = is_bound
        || is_any(
            model,
            &["claude-opus-4-7", "claude-opus-5", "claude-sonnet-5", "claude-haiku-5"],
        );
    let legal = match thinking["type"].as_str() {
        None => true,
        Some("enabled") => !is_adaptive_only,
        Some("adaptive") => !is_any(model, &["claude-3", "claude-haiku-4", "claude-sonnet-4-5"]),
        Some("disabled") => !is_bound,
        Some("between_tools") => {
            model.starts_with("claude-sonnet-5-5")
                && thinking.as_object().is_some_and(|fields| fields.len() == 1)
        }
        Some(_) => false,
    };
    require!(legal, "{model} cannot think like that");
    require!(
        !is_adaptive_only || body.get("temperature").is_none(),
        "{model} takes no temperature"
    );
    let choice = &body["tool_choice"]["type"];
    require!(!is_bound || choice != "any" && choice != "tool", "{model} cannot be made to call");
    let effort = body["output_config"]["effort"].as_str().unwrap_or("low");
    require!(
        ["low", "medium", "high", "max"].contains(&effort) || effort == "xhigh" && is_adaptive_only,
        "{model} has no such level as {effort}"
    );
    Ok(())
}
