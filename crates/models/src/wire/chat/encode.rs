use std::borrow::Cow;

use runstream_agent::ModelRequest;
use runstream_protocol::File;
use serde_json::{Value, json};

use super::place;
use crate::{
    profile::{Effort, EffortField, OutputLimitField, Traits},
    wire::{
        Target,
        body::{Body, Json, object},
        gemini::FOREIGN_SIGNATURE,
        history::{Answer, History, Piece, Said, Turn, is_image},
        json::{list, string},
        openai, set,
    },
};

pub(crate) fn encode<'a>(
    target: &Target,
    request: ModelRequest<'_>,
    history: &'a History<'_>,
) -> Body<'a> {
    let mut messages = Vec::with_capacity(history.turns.len() + 1);
    messages.extend(history.system.as_deref().map(|it| object! {"role": "system", "content": it}));
    for turn in &history.turns {
        match turn {
            Turn::User { answers, content } => user(target, answers, content, &mut messages),
            Turn::Assistant(said) => messages.push(assistant(target, said)),
        }
    }
    let traits = &target.traits;
    if target.prompt_caching && traits.cache_marks {
        messages.first_mut().into_iter().for_each(mark_for_caching);
        messages.last_mut().into_iter().for_each(mark_for_caching);
    }

    let mut body = json!({"model": target.model, "stream": target.streaming, "messages": null});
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
    Body { fields: body, messages, name: "messages" }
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
    answers: &'a [Answer<'_>],
    content: &'a [Piece<'_>],
    messages: &mut Vec<Json<'a>>,
) {
    // A tool message holds only text, so files follow in the user's.
    let mut pieces = Vec::new();
    for Answer { call, text, files, is_error } in answers {
        let text = openai::result_text(text, *is_error);
        messages.push(object! {"role": "tool", "tool_call_id": &*call.id, "content": text});
        if !files.is_empty() {
            pieces.push(Piece::Text(
                format!("Files returned by {} (call {}):", call.name, call.id).into(),
            ));
            pieces.extend(files.iter().copied().map(Piece::File));
        }
    }
    pieces.extend(content.iter().map(|piece| match piece {
        Piece::Text(text) => Piece::Text(Cow::Borrowed(text)),
        Piece::File(file) => Piece::File(file),
    }));
    if pieces.is_empty() {
        return;
    }
    // Mistral refuses a user message straight after a tool's.
    if !answers.is_empty() && !target.traits.user_after_results {
        messages.push(object! {"role": "assistant", "content": "I have the results."});
    }
    let has_files = pieces.iter().any(|piece| matches!(piece, Piece::File(_)));
    let pieces = pieces.into_iter();
    // Not every server takes a list of parts, so text alone is one string.
    let content = match has_files {
        false => pieces
            .filter_map(|piece| if let Piece::Text(text) = piece { Some(text) } else { None })
            .reduce(|earlier, text| earlier + "\n\n" + text)
            .into(),
        true => Json::from_iter(pieces.map(|piece| match piece {
            Piece::Text(text) => text_part(text),
            Piece::File(file) => file_part(target, file),
        })),
    };
    messages.push(object! {"role": "user", "content": content});
}

fn text_part<'a>(text: impl Into<Json<'a>>) -> Json<'a> {
    object! {"type": "text", "text": text.into()}
}

fn file_part<'a>(target: &Target, file: &'a File) -> Json<'a> {
    let url = file.data_url();
    if is_image(file) {
        object! {"type": "image_url", "image_url": object! {"url": url}}
    } else if target.traits.pdf_as_url {
        object! {"type": "document_url", "document_url": url}
    } else {
        let file = object! {"filename": openai::file_name(file), "file_data": url};
        object! {"type": "file", "file": file}
    }
}

fn assistant<'a>(target: &Target, said: &'a [Said<'_>]) -> Json<'a> {
    let (mut text, mut thought, mut thought_place) = (Cow::from(""), Cow::from(""), "");
    let (mut calls, mut details) = (Vec::new(), Vec::new());
    for said in said {
        match said {
            Said::Text(more, _) => text += &**more,
            Said::Reasoning(more, data) => {
                thought += *more;
                thought_place = string(&data["in"]);
                details.extend(list(&data["details"]).iter().map(Json::from));
            }
            Said::Call(call, data) => {
                let function =
                    object! {"name": &*call.name, "arguments": Json::Quoted(call.arguments)};
                let mut entry = object! {"id": &*call.id, "type": "function", "function": function};
                let stand_in = (target.traits.signed_calls && calls.is_empty())
                    .then(|| object! {"google": object! {"thought_signature": FOREIGN_SIGNATURE}});
                entry.set("extra_content", data.get("extra_content").map(Json::from).or(stand_in));
                calls.push(entry);
            }
            Said::File(..) | Said::Opaque(_) => {}
        }
    }

    let (content, beside): (Json<'_>, _) = match thought_place {
        _ if !details.is_empty() => (text.into(), Some((place::DETAILS, Json::from(details)))),
        place::REASONING_CONTENT | place::REASONING => {
            (text.into(), Some((thought_place, thought.into())))
        }
        place::TAGS => (format!("<think>{thought}</think>\n\n{text}").into(), None),
        place::CONTENT => {
            let thinking = object! {"type": "thinking", "thinking": vec![text_part(thought)]};
            let answer = (!text.is_empty()).then(|| text_part(text));
            ([thinking].into_iter().chain(answer).collect(), None)
        }
        _ if target.traits.reasoning_on_calls && !calls.is_empty() => {
            (text.into(), Some((place::REASONING_CONTENT, "".into())))
        }
        _ => (text.into(), None),
    };
    let calls = (!calls.is_empty()).then(|| ("tool_calls", calls.into()));
    let fields = [("role", "assistant".into()), ("content", content)];
    Json::Object(fields.into_iter().chain(beside).chain(calls).collect())
}

fn mark_for_caching(message: &mut Json<'_>) {
    let Some(content) = message.get_mut("content") else { return };
    if let Json::Text(text) = content {
        *content = vec![text_part(std::mem::take(text))].into();
    }
    if let Json::Array(parts) = content
        && let Some(part) = parts.iter_mut().rfind(|part| part.text("type") == "text")
    {
        part.set("cache_control", object! {"type": "ephemeral"});
    }
}
