use std::collections::HashSet;

use runstream_agent::ModelRequest;
use runstream_protocol::File;
use serde_json::{Value, json};

use crate::{
    profile::Effort,
    wire::{
        Target,
        body::{Body, Json, object},
        history::{Answer, History, Piece, Said, Turn, is_blank, is_image},
        openai, set,
    },
};

/// The API refuses a lower output limit.
const FEWEST_OUTPUT_TOKENS: u32 = 16;

pub(crate) fn encode<'a>(
    target: &Target,
    request: ModelRequest<'_>,
    history: &'a History<'_>,
) -> Body<'a> {
    let mut input = Vec::with_capacity(history.turns.len());
    let mut item_ids = HashSet::new();
    for turn in &history.turns {
        match turn {
            Turn::User { answers, content } => {
                input.extend(answers.iter().map(result));
                input.extend(user(content));
            }
            Turn::Assistant(said) => input.extend(assistant(said, &mut item_ids)),
        }
    }

    let (settings, traits) = (request.settings, &target.traits);
    let mut body = json!({"model": target.model, "stream": target.streaming, "store": false});
    set(&mut body, "instructions", history.system.as_deref());
    body["input"] = Value::Null;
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
    Body { fields: body, messages: input, name: "input" }
}

fn user<'a>(pieces: &'a [Piece<'_>]) -> Option<Json<'a>> {
    let content = match pieces {
        [] => return None,
        [Piece::Text(text)] => Json::from(&**text),
        pieces => pieces
            .iter()
            .map(|piece| match piece {
                Piece::Text(text) => text_part(&**text),
                Piece::File(file) => file_part(file),
            })
            .collect(),
    };
    Some(object! {"role": "user", "content": content})
}

fn result<'a>(Answer { call, text, files, is_error }: &'a Answer<'_>) -> Json<'a> {
    let text = openai::result_text(text, *is_error);
    let output = match files.is_empty() {
        true => Json::from(text),
        false => {
            [text_part(text)].into_iter().chain(files.iter().map(|it| file_part(it))).collect()
        }
    };
    object! {"type": "function_call_output", "call_id": &*call.id, "output": output}
}

fn text_part<'a>(text: impl Into<Json<'a>>) -> Json<'a> {
    object! {"type": "input_text", "text": text.into()}
}

fn file_part(file: &File) -> Json<'_> {
    let url = file.data_url();
    match is_image(file) {
        true => object! {"type": "input_image", "image_url": url, "detail": "auto"},
        false => {
            object! {"type": "input_file", "filename": openai::file_name(file), "file_data": url}
        }
    }
}

/// An item's id ties it to its neighbours, and the API refuses one whose neighbour is missing. So a
/// turn keeps its ids only if all of it goes back, as it does unless it was cut short.
fn assistant<'a>(said: &'a [Said<'_>], used_ids: &mut HashSet<String>) -> Vec<Json<'a>> {
    let end = said
        .iter()
        .rposition(|said| !matches!(said, Said::Reasoning(..)))
        .map_or(0, |last| last + 1);
    let mut items: Vec<_> = said[..end].iter().filter_map(item).collect();
    let is_whole = items.len() == said.len()
        && items
            .iter()
            .map(|it| it.text("id"))
            .all(|id| !id.is_empty() && used_ids.insert(id.into()));
    if !is_whole {
        // The provider's own tool calls mean nothing without their ids.
        items.retain(|item| matches!(item.text("type"), "message" | "reasoning" | "function_call"));
        while items.pop_if(|item| item.text("type") == "reasoning").is_some() {}
        for item in &mut items {
            item.remove("id");
            item.remove("status");
        }
    }
    items
}

fn item<'a>(said: &'a Said<'_>) -> Option<Json<'a>> {
    let copy = |mut item: Json<'a>, data: &'a Value, fields: &[(&'a str, &str)]| {
        fields.iter().for_each(|(to, from)| item.set(to, data.get(from)));
        item
    };
    Some(match said {
        Said::Text(text, data) => {
            let content = object! {"type": "output_text", "text": &**text, "annotations": vec![]};
            let message = object! {
                "type": "message", "role": "assistant", "status": "completed",
                "content": vec![content],
            };
            copy(message, data, &[("id", "item"), ("phase", "phase")])
        }
        Said::Call(call, data) => {
            let call = object! {
                "type": "function_call", "call_id": &*call.id, "name": &*call.name,
                "arguments": Json::Quoted(call.arguments),
            };
            copy(call, data, &[("id", "item"), ("namespace", "namespace")])
        }
        Said::Reasoning(text, data) => {
            let mut item = object! {"type": "reasoning", "summary": vec![]};
            if data["readable"] == true && !is_blank(text) {
                item.set("content", vec![object! {"type": "reasoning_text", "text": *text}]);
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
        Said::File(..) => return None,
        Said::Opaque(item) => Json::from(*item),
    })
}
