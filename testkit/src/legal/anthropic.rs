use serde_json::Value;

use super::{Calls, Verdict, check_tool, filled, has_text, images, is_word, settings};
use crate::request::list;

pub(super) fn check(body: &Value) -> Verdict {
    require!(has_text(&body["model"]), "there is no model");
    let max_tokens = body["max_tokens"].as_u64().ok_or("there is no max_tokens")?;
    let tools = list(&body["tools"]);
    for tool in tools.iter().filter(|tool| tool.get("type").is_none()) {
        check_tool(&tool["name"], &tool["input_schema"])?;
        for name in tool["input_schema"]["properties"].as_object().iter().flat_map(|it| it.keys()) {
            let is_legal = is_word(&name.replace('.', "_").into(), 64);
            require!(is_legal, "{name} is not a legal name for a parameter");
        }
    }
    settings::check_claude(body)?;
    require!(!tools.is_empty() || body.get("tool_choice").is_none(), "tool_choice needs tools");
    list(&body["system"]).iter().try_for_each(check_block)?;

    let messages = filled(&body["messages"], "messages")?;
    let mut calls = Calls::default();
    for (index, message) in messages.iter().enumerate() {
        let role = ["user", "assistant"][index % 2];
        require!(message["role"] == role, "message {index} should be from the {role}");
        let blocks = match has_text(&message["content"]) {
            true => &[],
            false => filled(&message["content"], "content")?,
        };
        let results = blocks.iter().take_while(|block| block["type"] == "tool_result").count();
        blocks[..results].iter().try_for_each(|block| calls.answer(&block["tool_use_id"]))?;
        calls.all_answered()?;
        blocks.iter().try_for_each(check_block)?;
        for block in &blocks[results..] {
            require!(block["type"] != "tool_result", "results must come first in their message");
            if block["type"] == "tool_use" {
                require!(role == "assistant", "only the assistant calls tools");
                require!(!tools.is_empty(), "a request with tool blocks must define tools");
                require!(is_word(&block["id"], 256), "{} is not a legal id", block["id"]);
                require!(block["input"].is_object(), "a call's input is not an object");
                calls.call(&block["id"], &block["name"])?;
            }
        }
        require!(!blocks.last().is_some_and(is_thinking), "a message ends with thinking");
    }
    calls.all_answered()?;

    let blocks = || messages.iter().flat_map(|message| list(&message["content"]));
    if messages.len().is_multiple_of(2) {
        let text = blocks().last().and_then(|block| block["text"].as_str()).unwrap_or_default();
        require!(text.trim_end() == text, "the final assistant text ends with white space");
    }
    let within_results = blocks().flat_map(|block| list(&block["content"]));
    let pictures = blocks().chain(within_results).filter(|block| block["type"] == "image");
    images::check(&pictures.map(|block| &block["source"]).collect::<Vec<_>>())?;
    let marked = blocks().chain(tools).chain(list(&body["system"]));
    let breakpoints = marked.filter(|block| block.get("cache_control").is_some()).count();
    require!(breakpoints <= 4, "there are {breakpoints} cache breakpoints");
    match body["thinking"]["type"] == "enabled" {
        true => check_thinking(body, messages, max_tokens),
        false => Ok(()),
    }
}

fn check_thinking(body: &Value, messages: &[Value], max_tokens: u64) -> Verdict {
    let budget = body["thinking"]["budget_tokens"].as_u64().unwrap_or(0);
    require!((1024..max_tokens).contains(&budget), "the thinking budget {budget} is out of range");
    require!(
        body.get("temperature").is_none_or(|value| value == 1.0),
        "thinking fixes the temperature"
    );
    let choice = &body["tool_choice"]["type"];
    require!(choice != "any" && choice != "tool", "thinking cannot be used with a forced tool");
    let asks = |message: &Value| {
        message["role"] == "user" && message["content"][0]["type"] != "tool_result"
    };
    let reply = messages.iter().rposition(asks).and_then(|index| messages.get(index + 1));
    let opens_with_thinking = reply.is_none_or(|reply| is_thinking(&reply["content"][0]));
    require!(opens_with_thinking, "the turn in progress must open with thinking");
    Ok(())
}

fn check_block(block: &Value) -> Verdict {
    match block["type"].as_str().ok_or("a block has no type")? {
        "text" => {
            require!(has_text(&block["text"]), "a text block is blank");
        }
        "thinking" => {
            require!(block["signature"].is_string(), "a thinking block has no signature");
        }
        "image" => {
            let kind = &block["source"]["media_type"];
            let known = ["image/png", "image/jpeg", "image/gif", "image/webp"];
            require!(known.iter().any(|known| kind == known), "{kind} is not a legal image type");
        }
        "tool_result" => {
            let content = &block["content"];
            let said = has_text(content) || !list(content).is_empty();
            require!(said || block["is_error"] != true, "an error result is empty");
            list(content).iter().try_for_each(check_block)?;
        }
        _ => {}
    }
    require!(
        !is_thinking(block) || block.get("cache_control").is_none(),
        "thinking cannot be cached"
    );
    Ok(())
}

fn is_thinking(block: &Value) -> bool {
    block["type"] == "thinking" || block["type"] == "redacted_thinking"
}
