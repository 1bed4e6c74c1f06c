use std::collections::{BTreeSet, HashSet};

use runstream_agent::{ModelRequest, ToolChoice};
use runstream_protocol::File;
use serde_json::{Value, json};

use super::thinking;
use crate::{
    preset::Vendor,
    wire::{
        Target,
        history::{Answer, History, Piece, Said, Turn, is_image},
        json::string,
        schema, set,
    },
};

pub(crate) fn encode(target: &Target, request: ModelRequest<'_>) -> Value {
    let history = History::new(target, request);
    let mut body = match target.vendor {
        // The model is in the path.
        Vendor::Vertex => json!({"anthropic_version": "vertex-2023-10-16"}),
        _ => json!({"model": target.model}),
    };
    body["stream"] = target.streaming.into();
    set(&mut body, "system", history.system.as_deref().map(|text| json!([text_block(text)])));
    let mut messages = messages(target, &history);

    let traits = &target.traits;
    if let Some(tools) = tools(target, request, &history) {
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
        .rposition(|(role, blocks)| *role == "user" && blocks[0]["type"] != "tool_result");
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
    let messages = messages.into_iter().map(|(role, blocks)| {
        let mut message = json!({"role": role});
        message["content"] = blocks.into();
        message
    });
    body["messages"] = messages.collect();
    body
}

/// A role and its blocks, of which there is at least one.
type Message = (&'static str, Vec<Value>);

fn messages(target: &Target, history: &History<'_>) -> Vec<Message> {
    let answered: HashSet<_> = history
        .said()
        .filter_map(|said| {
            if let Said::Opaque(block) = said { block["tool_use_id"].as_str() } else { None }
        })
        .collect();
    let mut messages: Vec<Message> = Vec::new();
    for (index, turn) in history.turns.iter().enumerate() {
        let (role, mut blocks): Message = match turn {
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
                let is_abandoned = |block: &Value| {
                    string(&block["type"]).ends_with("_tool_use")
                        && !goes_on
                        && !answered.contains(string(&block["id"]))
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
        && let Some(Value::String(text)) = blocks.last_mut().and_then(|block| block.get_mut("text"))
    {
        text.truncate(text.trim_end().len());
    }
    messages
}

fn said_block(target: &Target, said: &Said<'_>) -> Option<Value> {
    Some(match said {
        Said::Text(text, _) => text_block(text),
        Said::Reasoning(text, data) => match (data.get("redacted"), string(&data["signature"])) {
            (Some(sealed), _) => json!({"type": "redacted_thinking", "data": sealed}),
            // Other models behind this API do not sign, yet want their thinking back.
            (None, "") if !target.traits.unsigned_reasoning => return None,
            (None, signature) => {
                json!({"type": "thinking", "thinking": text, "signature": signature})
            }
        },
        Said::Call(call, data) => {
            let mut block = json!({
                "type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments,
            });
            set(&mut block, "caller", data.get("caller").cloned());
            block
        }
        Said::Opaque(block) => (*block).clone(),
    })
}

fn result_block(answer: &Answer<'_>) -> Value {
    let mut block = json!({"type": "tool_result", "tool_use_id": answer.call.id});
    block["content"] = match answer.files.is_empty() {
        true => json!(answer.text),
        false => [text_block(&answer.text)]
            .into_iter()
            .chain(answer.files.iter().copied().map(file_block))
            .collect(),
    };
    set(&mut block, "is_error", answer.is_error.then_some(true));
    block
}

fn piece_block(piece: &Piece<'_>) -> Value {
    match piece {
        Piece::Text(text) => text_block(text),
        Piece::File(file) => file_block(file),
    }
}

fn text_block(text: &str) -> Value {
    json!({"type": "text", "text": text})
}

fn file_block(file: &File) -> Value {
    let mut block = json!({
        "type": if is_image(file) { "image" } else { "document" },
        "source": {"type": "base64", "media_type": file.media_type, "data": file.data},
    });
    set(
        &mut block,
        "title",
        file.name.as_deref().filter(|name| !is_image(file) && !name.is_empty()),
    );
    block
}

fn is_thinking(block: &Value) -> bool {
    string(&block["type"]).ends_with("thinking")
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
fn mark_for_caching(body: &mut Value, messages: &mut [Message]) {
    let shared = if body.get("system").is_some() { "system" } else { "tools" };
    let shared = body.get_mut(shared).and_then(Value::as_array_mut);
    let recent = messages
        .iter_mut()
        .rev()
        .filter(|(role, _)| *role == "user")
        .take(2)
        .map(|(_, blocks)| blocks);
    for block in shared.into_iter().chain(recent).filter_map(|blocks| blocks.last_mut()) {
        block["cache_control"] = json!({"type": "ephemeral"});
    }
}
