use serde_json::Value;

use super::{Verdict, check_tool, filled, has_text, is_word};
use crate::request::list;

pub(super) fn check(body: &Value) -> Verdict {
    for tool in list(&body["tools"]).iter().flat_map(|tools| list(&tools["functionDeclarations"])) {
        check_name(&tool["name"])?;
        if let Some(schema) = tool.get("parametersJsonSchema") {
            check_tool(&tool["name"], schema)?;
            require!(schema.get("$schema").is_none(), "a schema has $schema");
        }
    }
    require!(
        body.get("tools").is_some() || body.get("toolConfig").is_none(),
        "toolConfig needs tools"
    );
    if let Some(system) = body.get("systemInstruction") {
        let parts = filled(&system["parts"], "systemInstruction")?;
        require!(parts.iter().all(|part| has_text(&part["text"])), "the system text is blank");
    }

    let contents = filled(&body["contents"], "contents")?;
    let mut calls: Vec<&Value> = Vec::new();
    let (mut role, mut follows_results) = ("model", false);
    for (index, content) in contents.iter().enumerate() {
        // What the user says after results is a content of its own.
        let goes_on = follows_results && content["role"] == "user";
        role = if role == "model" || goes_on { "user" } else { "model" };
        require!(content["role"] == role, "turn {index} should be from the {role}");
        let parts = filled(&content["parts"], "parts")?;
        for part in parts {
            let signed = has_text(&part["thoughtSignature"]);
            require!(signed || part.get("text").is_none_or(has_text), "a text part is blank");
        }
        let results: Vec<_> =
            parts.iter().filter_map(|part| part.get("functionResponse")).collect();
        require!(results.len() == calls.len(), "turn {index} does not answer each call once");
        follows_results = !results.is_empty();
        require!(
            !follows_results || results.len() == parts.len(),
            "turn {index} has more than results"
        );
        for (call, result) in calls.iter().zip(results) {
            let same = call["name"] == result["name"] && call["id"] == result["id"];
            require!(same, "the result for {} does not match its call", result["name"]);
            require!(result["response"].is_object(), "a function response is not an object");
        }
        calls = parts.iter().filter_map(|part| part.get("functionCall")).collect();
        for call in &calls {
            check_name(&call["name"])?;
            require!(
                call.get("args").is_none_or(Value::is_object),
                "a call's args are not an object"
            );
        }
        // Gemini 3 requires this of the turn in progress, and the body does not name the model.
        let first_call = parts.iter().find(|part| part.get("functionCall").is_some());
        let signed = first_call.is_none_or(|part| has_text(&part["thoughtSignature"]));
        require!(signed, "the first call of turn {index} has no thought signature");
    }
    require!(role == "user", "the last turn must be the user's");
    Ok(())
}

fn check_name(name: &Value) -> Verdict {
    let opens_well =
        |name: &str| name.starts_with(|first: char| first.is_alphabetic() || first == '_');
    require!(
        is_word(name, 128) && name.as_str().is_some_and(opens_well),
        "{name} is not a legal name"
    );
    Ok(())
}
