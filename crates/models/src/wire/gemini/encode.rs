use runstream_agent::{ModelRequest, ReasoningEffort as Effort, ToolChoice};
use runstream_protocol::File;
use serde_json::{Value, json};

use super::{FOREIGN_SIGNATURE, NAME_PREFIX};
use crate::wire::{
    Family, Target,
    family::Version,
    history::{Answer, Call, History, Piece, Said, Turn, is_blank},
    schema, set,
};

pub(crate) fn encode(target: &Target, request: ModelRequest<'_>) -> Value {
    let version = match target.family() {
        Family::Gemini(version) => version,
        _ => (3, 0),
    };
    let History { system, turns } = History::new(target, request);
    let mut body = json!({});
    set(&mut body, "systemInstruction", system.map(|text| json!({"parts": [{"text": text}]})));
    let contents = turns.iter().map(|turn| {
        let (role, parts) = match turn {
            Turn::User { answers, content } => ("user", user(version, answers, content)),
            Turn::Assistant(said) => ("model", model(said)),
        };
        let mut content = json!({"role": role});
        content["parts"] = parts.into();
        content
    });
    body["contents"] = contents.collect();

    let settings = request.settings;
    if !request.tools.is_empty() {
        let declarations = request.tools.iter().map(|tool| {
            let parameters = schema::parameters(target.dialect, &tool.parameters);
            json!({"name": name(&tool.name), "description": tool.description,
                "parametersJsonSchema": parameters})
        });
        body["tools"] = json!([{"functionDeclarations": declarations.collect::<Value>()}]);
        let calling = match &settings.tool_choice {
            ToolChoice::None => Some(json!({"mode": "NONE"})),
            ToolChoice::Required => Some(json!({"mode": "ANY"})),
            ToolChoice::Tool(tool) => {
                Some(json!({"mode": "ANY", "allowedFunctionNames": [name(tool)]}))
            }
            _ => None,
        };
        set(
            &mut body,
            "toolConfig",
            calling.map(|calling| json!({"functionCallingConfig": calling})),
        );
    }

    let mut config = Value::Null;
    set(&mut config, "temperature", settings.temperature);
    set(&mut config, "maxOutputTokens", settings.max_output_tokens);
    set(
        &mut config,
        "thinkingConfig",
        settings.reasoning_effort.and_then(|effort| thinking(target, version, effort)),
    );
    // Only Gemini 3 and later take a schema beside tools, and not beside a forced call.
    if let Some(answer) = request.output_schema
        && (request.tools.is_empty()
            || version >= (3, 0) && settings.tool_choice == ToolChoice::Auto)
    {
        config["responseMimeType"] = "application/json".into();
        config["responseJsonSchema"] = schema::adapted(target.dialect, answer);
    }
    set(&mut body, "generationConfig", Some(config));
    body
}

fn thinking(target: &Target, version: Version, effort: Effort) -> Option<Value> {
    let is_pro = target.model.contains("-pro");
    let mut config = json!({"includeThoughts": effort != Effort::None});
    if version >= (3, 0) {
        config["thinkingLevel"] = match effort {
            Effort::None | Effort::Minimal if !is_pro && version < (3, 7) => "MINIMAL",
            Effort::None | Effort::Minimal | Effort::Low => "LOW",
            Effort::Medium if !(is_pro && version == (3, 0)) => "MEDIUM",
            _ => "HIGH",
        }
        .into();
    } else {
        config["thinkingBudget"] = match effort {
            Effort::None if is_pro => 128,
            Effort::None => 0,
            Effort::Minimal => 512,
            Effort::Low => 2_048,
            Effort::Medium => 8_192,
            Effort::XHigh if is_pro => 32_768,
            _ => 24_576,
        }
        .into();
    }
    (version >= (2, 5)).then_some(config)
}

fn user(version: Version, answers: &[Answer<'_>], content: &[Piece<'_>]) -> Vec<Value> {
    let (mut parts, mut beside) = (Vec::new(), Vec::new());
    for answer in answers {
        let mut response = identify(&answer.call);
        response["response"] =
            json!({if answer.is_error { "error" } else { "output" }: answer.text});
        // From Gemini 3 on, some kinds of file can be part of the response itself.
        let (within, apart): (Vec<&File>, Vec<&File>) = answer.files.iter().partition(|file| {
            let kinds = ["image/png", "image/jpeg", "image/webp", "application/pdf"];
            version >= (3, 0) && kinds.contains(&file.media_type.as_str())
        });
        if !within.is_empty() {
            response["parts"] = within.into_iter().map(file_part).collect();
        }
        beside.extend(apart.into_iter().map(file_part));
        parts.push(json!({"functionResponse": response}));
    }
    parts.append(&mut beside);
    parts.extend(content.iter().map(|piece| match piece {
        Piece::Text(text) => json!({"text": text}),
        Piece::File(file) => file_part(file),
    }));
    parts
}

fn model(said: &[Said<'_>]) -> Vec<Value> {
    let mut stand_in = Some(json!(FOREIGN_SIGNATURE));
    let parts = said.iter().filter_map(|said| {
        let (mut part, data) = match said {
            Said::Text(text, data) => (json!({"text": text}), data),
            Said::Reasoning(text, data)
                if is_blank(text) && data.get("thoughtSignature").is_none() =>
            {
                return None;
            }
            Said::Reasoning(text, data) => (json!({"text": text, "thought": true}), data),
            Said::Call(call, data) => {
                let mut part = json!({"functionCall": identify(call)});
                part["functionCall"]["args"] = call.arguments.clone();
                // Gemini 3 refuses a step whose first call is unsigned.
                set(&mut part, "thoughtSignature", stand_in.take());
                (part, data)
            }
            Said::Opaque(part) => return Some((*part).clone()),
        };
        set(&mut part, "thoughtSignature", data.get("thoughtSignature").cloned());
        Some(part)
    });
    parts.collect()
}

/// Calls and results are paired by their order, and have an id only if Gemini gave one.
fn identify(call: &Call<'_>) -> Value {
    let mut fields = json!({"name": name(&call.name)});
    set(&mut fields, "id", call.has_provider_id.then_some(call.id.as_str()));
    fields
}

fn name(tool: &str) -> String {
    let is_legal = tool.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_');
    if is_legal && !tool.starts_with(NAME_PREFIX) {
        tool.to_owned()
    } else {
        format!("{NAME_PREFIX}{tool}")
    }
}

fn file_part(file: &File) -> Value {
    json!({"inlineData": {"mimeType": file.media_type, "data": file.data}})
}
