use serde_json::{Map, Value};

use super::{Calls, Verdict, check_tool, filled, has_text, settings};
use crate::request::list;

pub(super) fn check_chat(body: &Value) -> Verdict {
    check_common(body, "/function")?;
    require!(
        body["stream"] == true || body.get("stream_options").is_none(),
        "stream_options needs stream"
    );
    let mut calls = Calls::default();
    for message in filled(&body["messages"], "messages")? {
        let content = &message["content"];
        match message["role"].as_str() {
            Some("tool") => {
                calls.answer(&message["tool_call_id"])?;
                check_content(content, &["text"])?;
                continue;
            }
            Some("system" | "developer") => check_content(content, &["text"])?,
            Some("user") => check_content(content, &["text", "image_url", "file", "document_url"])?,
            Some("assistant") if message.get("tool_calls").is_some() => {}
            Some("assistant") => check_content(content, &["text", "thinking"])?,
            role => return Err(format!("{role:?} is not a role")),
        }
        calls.all_answered()?;
        if let Some(made) = message.get("tool_calls") {
            for call in filled(made, "tool_calls")? {
                require!(call["type"] == "function", "a call has no type");
                calls.call(&call["id"], &call["function"]["name"])?;
                check_arguments(&call["function"]["arguments"])?;
            }
        }
    }
    calls.all_answered()
}

pub(super) fn check_responses(body: &Value) -> Verdict {
    check_common(body, "")?;
    let input = filled(&body["input"], "input")?;
    let mut calls = Calls::default();
    let mut ids = std::collections::HashSet::new();
    for (index, item) in input.iter().enumerate() {
        if let Some(id) = item["id"].as_str() {
            require!(ids.insert(id), "the item id {id} is used twice");
        }
        match item["type"].as_str().unwrap_or("message") {
            "message" if item["role"] == "assistant" => {
                check_content(&item["content"], &["output_text", "refusal"])?;
            }
            "message" => {
                calls.all_answered()?;
                check_content(&item["content"], &["input_text", "input_image", "input_file"])?;
            }
            "function_call" => {
                calls.call(&item["call_id"], &item["name"])?;
                check_arguments(&item["arguments"])?;
            }
            "function_call_output" => {
                calls.answer(&item["call_id"])?;
                check_content(&item["output"], &["input_text", "input_image", "input_file"])?;
            }
            "reasoning" => {
                require!(item["summary"].is_array(), "a reasoning item has no summary");
                let whole =
                    has_text(&item["encrypted_content"]) || !list(&item["content"]).is_empty();
                require!(whole || body["store"] != false, "a reasoning item was never stored");
                let followed = input.get(index + 1).is_some_and(|next| {
                    next["role"] != "user" && next["type"] != "function_call_output"
                });
                require!(followed, "a reasoning item lacks the item that followed it");
            }
            _ => {}
        }
    }
    calls.all_answered()
}

fn check_common(body: &Value, function: &str) -> Verdict {
    require!(has_text(&body["model"]), "there is no model");
    settings::check_openai(body)?;
    let Some(tools) = body.get("tools") else {
        require!(body.get("tool_choice").is_none(), "tool_choice needs tools");
        return Ok(());
    };
    for tool in filled(tools, "tools")?.iter().filter(|tool| tool["type"] == "function") {
        let tool = tool.pointer(function).ok_or("a tool has no function")?;
        check_tool(&tool["name"], &tool["parameters"])?;
        require!(tool["parameters"]["properties"].is_object(), "a tool's schema has no properties");
    }
    Ok(())
}

fn check_content(content: &Value, kinds: &[&str]) -> Verdict {
    if content.is_string() {
        require!(has_text(content), "a message is blank");
        return Ok(());
    }
    for part in filled(content, "content")? {
        require!(
            kinds.iter().any(|kind| part["type"] == *kind),
            "{} is not legal here",
            part["type"]
        );
        require!(part.get("text").is_none_or(has_text), "a text part is blank");
    }
    Ok(())
}

fn check_arguments(arguments: &Value) -> Verdict {
    let parsed = arguments.as_str().map(serde_json::from_str::<Map<String, Value>>);
    require!(matches!(parsed, Some(Ok(_))), "{arguments} is not a JSON object in a string");
    Ok(())
}
