use runstream_agent::ModelRequest;
use runstream_protocol::File;
use serde_json::{Value, json};

use super::place;
use crate::{
    profile::{Effort, EffortField, OutputLimitField, Traits},
    wire::{
        Target,
        gemini::FOREIGN_SIGNATURE,
        history::{Answer, History, Piece, Said, Turn, is_image},
        json::{list, string},
        openai, set,
    },
};

pub(crate) fn encode(target: &Target, request: ModelRequest<'_>) -> Value {
    let History { system, turns } = History::new(target, request);
    let mut messages: Vec<_> =
        system.iter().map(|text| json!({"role": "system", "content": text})).collect();
    for turn in turns {
        match turn {
            Turn::User { answers, content } => user(target, answers, content, &mut messages),
            Turn::Assistant(said) => messages.push(assistant(target, &said)),
        }
    }
    let traits = &target.traits;
    if target.prompt_caching && traits.cache_marks {
        messages.first_mut().into_iter().for_each(mark_for_caching);
        messages.last_mut().into_iter().for_each(mark_for_caching);
    }

    let mut body = json!({"model": target.model, "stream": target.streaming});
    body["messages"] = messages.into();
    if target.streaming && traits.stream_usage {
        body["stream_options"] = json!({"include_usage": true});
    }
    let tools = openai::tools(target, request);
    if !tools.is_empty() {
        let tools = tools
            .iter()
            .map(|tool| json!({"type": "function", "function": openai::function(target, tool)}));
        body["tools"] = tools.collect();
        let named = |name: &str| json!({"type": "function", "function": {"name": name}});
        set(&mut body, "tool_choice", openai::tool_choice(traits.tool_choice(request), named));
    }
    if let Some(format) = openai::answer_format(target, request) {
        body["response_format"] = json!({"type": "json_schema", "json_schema": format});
    }
    openai::add_cache_key(target, request, &mut body);
    add_settings(traits, request, &mut body);
    body
}

fn add_settings(traits: &Traits, request: ModelRequest<'_>, body: &mut Value) {
    let effort = traits.effort(request);
    set(body, "temperature", traits.temperature(request, effort));
    // OpenAI's reasoning models refuse the old name, and many other servers ignore the new one.
    let limit = match traits.output_limit_field {
        OutputLimitField::MaxTokens => "max_tokens",
        OutputLimitField::MaxCompletionTokens => "max_completion_tokens",
    };
    set(body, limit, request.settings.max_output_tokens);

    let Some(effort) = effort else { return };
    let level = traits.effort_level(effort);
    match traits.effort_field {
        EffortField::ReasoningEffort => body["reasoning_effort"] = level.into(),
        EffortField::Reasoning => body["reasoning"] = json!({"effort": level}),
        EffortField::Thinking if effort == Effort::None => {
            body["thinking"] = json!({"type": "disabled"})
        }
        EffortField::Thinking => {
            body["thinking"] = json!({"type": "enabled"});
            body["reasoning_effort"] = level.into();
        }
    }
}

fn user<'a>(
    target: &Target,
    answers: Vec<Answer<'a>>,
    content: Vec<Piece<'a>>,
    messages: &mut Vec<Value>,
) {
    let follows_results = !answers.is_empty();
    // A tool message holds only text, so files follow in the user's.
    let mut pieces = Vec::new();
    for Answer { call, text, files, is_error } in answers {
        let text = openai::result_text(text, is_error);
        messages.push(json!({"role": "tool", "tool_call_id": call.id, "content": text}));
        if !files.is_empty() {
            pieces.push(Piece::Text(
                format!("Files returned by {} (call {}):", call.name, call.id).into(),
            ));
            pieces.extend(files.into_iter().map(Piece::File));
        }
    }
    pieces.extend(content);
    if pieces.is_empty() {
        return;
    }
    // Mistral refuses a user message straight after a tool's.
    if follows_results && !target.traits.user_after_results {
        messages.push(json!({"role": "assistant", "content": "I have the results."}));
    }
    let texts = pieces.iter().map(|piece| match piece {
        Piece::Text(text) => Some(text.as_ref()),
        Piece::File(_) => None,
    });
    // Not every server takes a list of parts, so text alone is one string.
    let content: Value = match texts.collect::<Option<Vec<_>>>() {
        Some(texts) => texts.join("\n\n").into(),
        None => pieces
            .iter()
            .map(|piece| match piece {
                Piece::Text(text) => json!({"type": "text", "text": text}),
                Piece::File(file) => file_part(target, file),
            })
            .collect(),
    };
    messages.push(json!({"role": "user", "content": content}));
}

fn file_part(target: &Target, file: &File) -> Value {
    let url = openai::data_url(file);
    if is_image(file) {
        json!({"type": "image_url", "image_url": {"url": url}})
    } else if target.traits.pdf_as_url {
        json!({"type": "document_url", "document_url": url})
    } else {
        json!({"type": "file", "file": {"filename": openai::file_name(file), "file_data": url}})
    }
}

fn assistant(target: &Target, said: &[Said<'_>]) -> Value {
    let (mut text, mut thought, mut thought_place) = (String::new(), String::new(), "");
    let (mut calls, mut details) = (Vec::new(), Vec::new());
    for said in said {
        match said {
            Said::Text(more, _) => text.push_str(more),
            Said::Reasoning(more, data) => {
                thought.push_str(more);
                thought_place = string(&data["in"]);
                details.extend_from_slice(list(&data["details"]));
            }
            Said::Call(call, data) => {
                let function = json!({"name": call.name, "arguments": call.arguments.to_string()});
                let mut entry = json!({"id": call.id, "type": "function", "function": function});
                let stand_in = (target.traits.signed_calls && calls.is_empty())
                    .then(|| json!({"google": {"thought_signature": FOREIGN_SIGNATURE}}));
                set(&mut entry, "extra_content", data.get("extra_content").cloned().or(stand_in));
                calls.push(entry);
            }
            Said::Opaque(_) => {}
        }
    }

    let mut message = json!({"role": "assistant", "content": text});
    match thought_place {
        _ if !details.is_empty() => message[place::DETAILS] = details.into(),
        place::REASONING_CONTENT | place::REASONING => message[thought_place] = thought.into(),
        place::TAGS => message["content"] = format!("<think>{thought}</think>\n\n{text}").into(),
        place::CONTENT => {
            let thinking =
                json!({"type": "thinking", "thinking": [{"type": "text", "text": thought}]});
            let answer = (!text.is_empty()).then(|| json!({"type": "text", "text": text}));
            message["content"] = [thinking].into_iter().chain(answer).collect();
        }
        _ if target.traits.reasoning_on_calls && !calls.is_empty() => {
            message[place::REASONING_CONTENT] = "".into()
        }
        _ => {}
    }
    set(&mut message, "tool_calls", Some(calls).filter(|calls| !calls.is_empty()));
    message
}

fn mark_for_caching(message: &mut Value) {
    let content = &mut message["content"];
    if content.is_string() {
        *content = json!([{"type": "text", "text": content.take()}]);
    }
    let mut parts = content.as_array_mut().into_iter().flatten();
    if let Some(part) = parts.rfind(|part| part["type"] == "text") {
        part["cache_control"] = json!({"type": "ephemeral"});
    }
}
