//! Converse's rules, by its service description and its error messages.

use std::collections::HashSet;

use serde_json::Value;

use super::{Calls, Verdict, check_tool, filled, has_text, is_word};
use crate::request::list;

pub(super) fn check(body: &Value) -> Verdict {
    let has_tools = body.get("toolConfig").is_some();
    let tools = if has_tools { filled(&body["toolConfig"]["tools"], "tools")? } else { &[] };
    for spec in tools.iter().filter_map(|tool| tool.get("toolSpec")) {
        check_tool(&spec["name"], &spec["inputSchema"]["json"])?;
        require!(spec.get("description").is_none_or(|it| it != ""), "a description is empty");
    }

    let messages = filled(&body["messages"], "messages")?;
    require!(!messages.len().is_multiple_of(2), "the last message is not the user's");
    let mut calls = Calls::default();
    for (index, message) in messages.iter().enumerate() {
        let role = ["user", "assistant"][index % 2];
        require!(message["role"] == role, "message {index} should be from the {role}");
        let blocks = filled(&message["content"], "content")?;
        let has = |kind: &str| blocks.iter().any(|block| block.get(kind).is_some());
        require!(has_tools || !has("toolUse") && !has("toolResult"), "tool blocks need toolConfig");
        require!(!has("document") || has("text"), "a document needs text beside it");
        require!(!has("document") || !has("toolResult"), "a document is beside a result");
        require!(role == "user" || !has("image") && !has("document"), "the assistant sends a file");
        let mut results = blocks.iter().map_while(|block| block.get("toolResult"));
        results.try_for_each(|result| calls.answer(&result["toolUseId"]))?;
        calls.all_answered()?;
        let made = blocks.iter().filter_map(|block| block.get("toolUse"));
        for call in made.filter(|call| call["type"] != "server_tool_use") {
            let id = call["toolUseId"].as_str().unwrap_or_default();
            require!(is_word(&id.replace(['.', ':'], "_").into(), 64), "{id} is not a legal id");
            require!(call["input"].is_object(), "a call's input is not an object");
            calls.call(&call["toolUseId"], &call["name"])?;
        }
        require!(!blocks.last().is_some_and(is_reasoning), "a message ends with reasoning");
    }
    calls.all_answered()?;

    let outer = || messages.iter().flat_map(|message| list(&message["content"]));
    let within_results = outer().flat_map(|block| list(&block["toolResult"]["content"]));
    let blocks: Vec<_> = outer().chain(within_results).chain(list(&body["system"])).collect();
    let mut names = HashSet::new();
    blocks.iter().try_for_each(|block| check_block(block, &mut names))?;
    let count =
        |kind| blocks.iter().copied().chain(tools).filter(|it| it.get(kind).is_some()).count();
    require!(count("cachePoint") <= 4, "there are more than 4 cache points");
    require!(count("image") <= 20, "there are more than 20 images");
    check_thinking(body, messages)
}

fn check_block<'a>(block: &'a Value, names: &mut HashSet<&'a str>) -> Verdict {
    let fields = block.as_object().filter(|fields| fields.len() == 1);
    let (kind, content) =
        fields.and_then(|it| it.iter().next()).ok_or("a block has not one field")?;
    match kind.as_str() {
        "text" => {
            require!(has_text(content), "a text block is blank");
        }
        "image" => {
            let format = &content["format"];
            let is_known = ["png", "jpeg", "gif", "webp"].iter().any(|known| format == known);
            require!(is_known, "{format} is not a legal image format");
        }
        "document" => {
            let name = content["name"].as_str().unwrap_or_default();
            let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || " -()[]".contains(c));
            let fits = (1..=200).contains(&name.len()) && !name.contains("  ");
            require!(is_plain && fits, "{name:?} is not a legal name for a document");
            require!(names.insert(name), "two documents are called {name}");
        }
        "toolUse" | "toolResult" | "reasoningContent" | "cachePoint" | "json" => {}
        other => return Err(format!("{other} is no kind of block")),
    }
    Ok(())
}

fn check_thinking(body: &Value, messages: &[Value]) -> Verdict {
    let (thinking, common) =
        (&body["additionalModelRequestFields"]["thinking"], &body["inferenceConfig"]);
    if thinking["type"] != "enabled" {
        return Ok(());
    }
    let budget = thinking["budget_tokens"].as_u64().unwrap_or(0);
    let limit = common["maxTokens"].as_u64().unwrap_or(u64::MAX);
    require!((1024..limit).contains(&budget), "the thinking budget {budget} is out of range");
    require!(common.get("temperature").is_none(), "thinking fixes the temperature");
    require!(body["toolConfig"].get("toolChoice").is_none(), "thinking rules out a forced tool");
    let asks = |it: &Value| it["role"] == "user" && it["content"][0].get("toolResult").is_none();
    let reply = messages.iter().rposition(asks).and_then(|index| messages.get(index + 1));
    let opens_with_thinking = reply.is_none_or(|reply| is_reasoning(&reply["content"][0]));
    require!(opens_with_thinking, "the turn in progress must open with thinking");
    Ok(())
}

fn is_reasoning(block: &Value) -> bool {
    block.get("reasoningContent").is_some()
}
