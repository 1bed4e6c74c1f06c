use std::collections::{BTreeSet, HashSet};

use runstream_agent::{ModelRequest, ToolChoice};
use runstream_protocol::File;
use serde_json::{Value, json};

use super::thinking;
use crate::{
    preset::Vendor,
    wire::{
        Target,
        body::{Body, Json, object},
        history::{Answer, History, Piece, Said, Turn, is_image},
        json::string,
        schema, set,
    },
};

pub(crate) fn encode<'a>(
    target: &Target,
    request: ModelRequest<'_>,
    history: &'a History<'_>,
) -> Body<'a> {
    let mut body = match target.vendor {
        // The model is in the path.
        Vendor::Vertex => json!({"anthropic_version": "vertex-2023-10-16"}),
        _ => json!({"model": target.model}),
    };
    body["stream"] = target.streaming.into();
    set(
        &mut body,
        "system",
        history.system.as_deref().map(|text| json!([{"type": "text", "text": text}])),
    );
    let mut messages = messages(target, history);

    let traits = &target.traits;
    if let Some(tools) = tools(target, request, history) {
        body["tools"] = tools;
        let choice = match traits.tool_choice(request) {
            ToolChoice::None => Some(json!({"type": "none"})),
            ToolChoice::Required => Some(json!({"type": "any"})),
            ToolChoice::Tool(name) => Some(json!({"type": "tool", "name": name})),
            _ => None,
        };
        set(&mut body, "tool_choice", choice);
    }

    let asked = messages
        .iter()
        .rposition(|(role, blocks)| *role == "user" && blocks[0].text("type") != "tool_result");
    let reply = asked.and_then(|asked| messages.get(asked + 1));
    let began_without_thinking = reply.is_some_and(|(_, blocks)| !is_thinking(&blocks[0]));
    thinking::add_settings(traits, request, began_without_thinking, &mut body);
    if let Some(answer) = traits.answer_schema(request)
        && schema::is_plain(answer, traits.answer_optional_properties)
    {
        body["output_config"]["format"] =
            json!({"type": "json_schema", "schema": schema::adapted(target.dialect, answer)});
    }

    if target.prompt_caching && traits.cache_marks {
        mark_for_caching(&mut body, &mut messages);
    }
    body["messages"] = Value::Null;
    let messages = messages.into_iter().map(|(role, it)| object! {"role": role, "content": it});
    Body { fields: body, messages: messages.collect(), name: "messages" }
}

/// A role and its blocks, of which there is at least one.
type Message<'a> = (&'static str, Vec<Json<'a>>);

fn messages<'a>(target: &Target, history: &'a History<'_>) -> Vec<Message<'a>> {
    let answered: HashSet<_> = history
        .said()
        .filter_map(|said| {
            if let Said::Opaque(block) = said { block["tool_use_id"].as_str() } else { None }
        })
        .collect();
    let mut messages: Vec<Message<'_>> = Vec::with_capacity(history.turns.len());
    for (index, turn) in history.turns.iter().enumerate() {
        let (role, mut blocks): Message<'_> = match turn {
            Turn::User { answers, content } => (
                "user",
                answers.iter().map(result_block).chain(content.iter().map(piece_block)).collect(),
            ),
            Turn::Assistant(said) => {
                // A call of the provider's own may lack its result only while its turn goes on.
                let goes_on = match &history.turns[index + 1..] {
                    [Turn::User { answers, .. }] => !answers.is_empty(),
                    later => later.is_empty(),
                };
                let is_abandoned = |block: &Json<'_>| {
                    block.text("type").ends_with("_tool_use")
                        && !goes_on
                        && !answered.contains(block.text("id"))
                };
                let blocks = said.iter().filter_map(|said| said_block(target, said));
                ("assistant", blocks.filter(|block| !is_abandoned(block)).collect())
            }
        };
        while blocks.pop_if(|block| is_thinking(block)).is_some() {}
        match messages.last_mut() {
            Some((last, earlier)) if *last == role => earlier.append(&mut blocks),
            _ if blocks.is_empty() => {}
            _ => messages.push((role, blocks)),
        }
    }
    if let Some(("assistant", blocks)) = messages.last_mut()
        && let Some(Json::Text(text)) = blocks.last_mut().and_then(|block| block.get_mut("text"))
    {
        *text = text.trim_end().to_owned().into();
    }
    messages
}

fn said_block<'a>(target: &Target, said: &'a Said<'_>) -> Option<Json<'a>> {
    Some(match said {
        Said::Text(text, data) => {
            let mut block = text_block(text);
            block.set("citations", data.get("citations"));
            block
        }
        Said::File(..) => return None,
        Said::Reasoning(text, data) => match (data.get("redacted"), string(&data["signature"])) {
            (Some(sealed), _) => object! {"type": "redacted_thinking", "data": sealed},
            // Other models behind this API do not sign, yet want their thinking back.
            (None, "") if !target.traits.unsigned_reasoning => return None,
            (None, signature) => {
                object! {"type": "thinking", "thinking": *text, "signature": signature}
            }
        },
        Said::Call(call, data) => {
            let mut block = object! {
                "type": "tool_use", "id": &*call.id, "name": &*call.name, "input": call.arguments,
            };
            block.set("caller", data.get("caller"));
            block
        }
        Said::Opaque(block) => Json::from(*block),
    })
}

fn result_block<'a>(answer: &'a Answer<'_>) -> Json<'a> {
    let content = match answer.files.is_empty() {
        true => Json::from(&*answer.text),
        false => [text_block(&answer.text)]
            .into_iter()
            .chain(answer.files.iter().copied().map(file_block))
            .collect(),
    };
    let mut block =
        object! {"type": "tool_result", "tool_use_id": &*answer.call.id, "content": content};
    block.set("is_error", answer.is_error.then_some(true));
    block
}

fn piece_block<'a>(piece: &'a Piece<'_>) -> Json<'a> {
    match piece {
        Piece::Text(text) => text_block(text),
        Piece::File(file) => file_block(file),
    }
}

fn text_block(text: &str) -> Json<'_> {
    object! {"type": "text", "text": text}
}

fn file_block(file: &File) -> Json<'_> {
    let mut block = object! {
        "type": if is_image(file) { "image" } else { "document" },
        "source": object! {"type": "base64", "media_type": &*file.media_type, "data": &*file.data},
    };
    block.set("title", file.name.as_deref().filter(|name| !is_image(file) && !name.is_empty()));
    block
}

fn is_thinking(block: &Json<'_>) -> bool {
    block.text("type").ends_with("thinking")
}

/// The tools on offer. If there are none, those in the history, which must be declared all the same.
fn tools(target: &Target, request: ModelRequest<'_>, history: &History<'_>) -> Option<Value> {
    let declare = |name: &str, description: &str, parameters: &Value| {
        let schema = schema::parameters(target.dialect, parameters);
        json!({"name": name, "description": description, "input_schema": schema})
    };
    if !request.tools.is_empty() {
        return Some(
            request
                .tools
                .iter()
                .map(|tool| declare(&tool.name, &tool.description, &tool.parameters))
                .collect(),
        );
    }
    let called: BTreeSet<_> = history
        .said()
        .filter_map(|said| if let Said::Call(call, _) = said { Some(&call.name) } else { None })
        .collect();
    (!called.is_empty()).then(|| {
        called.iter().map(|name| declare(name, "Not available now.", &Value::Null)).collect()
    })
}

/// Marks what runs share, the end of this request, and the end of the one before it: a mark finds
/// an earlier entry only within 20 blocks, which one step with many calls exceeds.
fn mark_for_caching(body: &mut Value, messages: &mut [Message<'_>]) {
    let shared = if body.get("system").is_some() { "system" } else { "tools" };
    if let Some(block) = body.get_mut(shared).and_then(|blocks| blocks.as_array_mut()?.last_mut()) {
        block["cache_control"] = json!({"type": "ephemeral"});
    }
    let asked = messages.iter_mut().rev().filter(|(role, _)| *role == "user");
    for block in asked.take(2).filter_map(|(_, blocks)| blocks.last_mut()) {
        block.set("cache_control", object! {"type": "ephemeral"});
    }
}
