use std::collections::HashSet;

use runstream_agent::ModelRequest;
use runstream_protocol::File;
use serde_json::{Value, json};

use crate::{
    profile::Effort,
    wire::{
        Target,
        history::{Answer, History, Piece, Said, Turn, is_blank, is_image},
        openai, set,
    },
};

/// The API refuses a lower output limit.
const FEWEST_OUTPUT_TOKENS: u32 = 16;

pub(crate) fn encode(target: &Target, request: ModelRequest<'_>) -> Value {
    let History { system, turns } = History::new(target, request);
    let mut input = Vec::new();
    let mut item_ids = HashSet::new();
    for turn in turns {
        match turn {
            Turn::User { answers, content } => {
                input.extend(answers.into_iter().map(result));
                input.extend(user(&content));
            }
            Turn::Assistant(said) => input.extend(assistant(&said, &mut item_ids)),
        }
    }

    let (settings, traits) = (request.settings, &target.traits);
    let mut body = json!({"model": target.model, "stream": target.streaming, "store": false});
    set(&mut body, "instructions", system);
    body["input"] = input.into();
    if traits.encrypted_reasoning {
        body["include"] = json!(["reasoning.encrypted_content"]);
    }
    let tools = openai::tools(target, request);
    if !tools.is_empty() {
        let tools = tools.iter().map(|tool| {
            let mut tool = openai::function(target, tool);
            tool["type"] = "function".into();
            // Strict mode, the default here, would make every optional parameter required.
            tool["strict"] = false.into();
            tool
        });
        body["tools"] = tools.collect();
        let named = |name: &str| json!({"type": "function", "name": name});
        set(&mut body, "tool_choice", openai::tool_choice(traits.tool_choice(request), named));
    }
    if let Some(mut format) = openai::answer_format(target, request) {
        format["type"] = "json_schema".into();
        body["text"] = json!({"format": format});
    }
    openai::add_cache_key(target, request, &mut body);
    let effort = traits.effort(request);
    set(&mut body, "temperature", traits.temperature(request, effort));
    set(
        &mut body,
        "max_output_tokens",
        settings.max_output_tokens.map(|most| most.max(FEWEST_OUTPUT_TOKENS)),
    );
    if let Some(effort) = effort {
        body["reasoning"] = json!({"effort": traits.effort_level(effort)});
        let summarised = traits.reasoning_summary && effort != Effort::None;
        set(&mut body["reasoning"], "summary", summarised.then_some("auto"));
    }
    body
}

fn user(pieces: &[Piece<'_>]) -> Option<Value> {
    let content = match pieces {
        [] => return None,
        [Piece::Text(text)] => json!(text),
        pieces => pieces
            .iter()
            .map(|piece| match piece {
                Piece::Text(text) => text_part(text),
                Piece::File(file) => file_part(file),
            })
            .collect(),
    };
    Some(json!({"role": "user", "content": content}))
}

fn result(Answer { call, text, files, is_error }: Answer<'_>) -> Value {
    let text = openai::result_text(text, is_error);
    let output: Value = match files.is_empty() {
        true => text.into(),
        false => [text_part(&text)].into_iter().chain(files.into_iter().map(file_part)).collect(),
    };
    json!({"type": "function_call_output", "call_id": call.id, "output": output})
}

fn text_part(text: &str) -> Value {
    json!({"type": "input_text", "text": text})
}

fn file_part(file: &File) -> Value {
    let url = openai::data_url(file);
    match is_image(file) {
        true => json!({"type": "input_image", "image_url": url, "detail": "auto"}),
        false => {
            json!({"type": "input_file", "filename": openai::file_name(file), "file_data": url})
        }
    }
}

/// An item's id ties it to its neighbours, and the API refuses one whose neighbour is missing. So a
/// turn keeps its ids only if all of it goes back, as it does unless it was cut short.
fn assistant(said: &[Said<'_>], used_ids: &mut HashSet<String>) -> Vec<Value> {
    let end = said
        .iter()
        .rposition(|said| !matches!(said, Said::Reasoning(..)))
        .map_or(0, |last| last + 1);
    let mut items: Vec<_> = said[..end].iter().filter_map(item).collect();
    let is_whole = items.len() == said.len()
        && items
            .iter()
            .all(|item| item["id"].as_str().is_some_and(|id| used_ids.insert(id.to_owned())));
    if !is_whole {
        // The provider's own tool calls mean nothing without their ids.
        items.retain(|item| {
            matches!(item["type"].as_str(), Some("message" | "reasoning" | "function_call"))
        });
        while items.pop_if(|item| item["type"] == "reasoning").is_some() {}
        for item in items.iter_mut().filter_map(Value::as_object_mut) {
            item.shift_remove("id");
            item.shift_remove("status");
        }
    }
    items
}

fn item(said: &Said<'_>) -> Option<Value> {
    let copy = |mut item: Value, data: &Value, fields: &[(&str, &str)]| {
        fields.iter().for_each(|(to, from)| set(&mut item, to, data.get(from).cloned()));
        item
    };
    Some(match said {
        Said::Text(text, data) => {
            let content = json!([{"type": "output_text", "text": text, "annotations": []}]);
            let message = json!({"type": "message", "role": "assistant", "status": "completed",
                "content": content});
            copy(message, data, &[("id", "item"), ("phase", "phase")])
        }
        Said::Call(call, data) => {
            let arguments = call.arguments.to_string();
            let call = json!({"type": "function_call", "call_id": call.id, "name": call.name,
                "arguments": arguments});
            copy(call, data, &[("id", "item"), ("namespace", "namespace")])
        }
        Said::Reasoning(text, data) => {
            let mut item = json!({"type": "reasoning", "summary": []});
            if data["readable"] == true && !is_blank(text) {
                item["content"] = json!([{"type": "reasoning_text", "text": text}]);
            } else {
                // A summary alone refers to something that was never stored.
                data.get("encrypted_content")?;
            }
            copy(
                item,
                data,
                &["id", "summary", "content", "encrypted_content"].map(|field| (field, field)),
            )
        }
        Said::Opaque(item) => (*item).clone(),
    })
}
