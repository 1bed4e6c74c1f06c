use runstream_agent::{ModelRequest, ToolChoice};
use runstream_protocol::File;
use serde_json::{Value, json};

use super::{FOREIGN_SIGNATURE, NAME_PREFIX};
use crate::{
    profile::{Effort, EffortValue, Traits},
    wire::{
        Target,
        history::{Answer, Call, History, Piece, Said, Turn, is_blank},
        schema, set,
    },
};

pub(crate) fn encode(target: &Target, request: ModelRequest<'_>) -> Value {
    let (settings, traits) = (request.settings, &target.traits);
    let History { system, turns } = History::new(target, request);
    let mut body = json!({});
    set(&mut body, "systemInstruction", system.map(|text| json!({"parts": [{"text": text}]})));
    let contents = turns.iter().flat_map(|turn| {
        let (role, contents) = match turn {
            Turn::User { answers, content } => ("user", user(traits, answers, content)),
            Turn::Assistant(said) => ("model", [model(said), Vec::new()]),
        };
        contents.into_iter().filter(|parts| !parts.is_empty()).map(move |parts| {
            let mut content = json!({"role": role});
            content["parts"] = parts.into();
            content
        })
    });
    body["contents"] = contents.collect();

    if !request.tools.is_empty() {
        let declarations = request.tools.iter().map(|tool| {
            let parameters = schema::parameters(target.dialect, &tool.parameters);
            json!({"name": name(&tool.name), "description": tool.description,
                "parametersJsonSchema": parameters})
        });
        body["tools"] = json!([{"functionDeclarations": declarations.collect::<Value>()}]);
        let calling = match traits.tool_choice(request) {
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
    let effort = traits.effort(request);
    set(&mut config, "temperature", traits.temperature(request, effort));
    set(&mut config, "maxOutputTokens", settings.max_output_tokens);
    let shows_thoughts = traits.reasoning_summary
        && settings.reasoning_effort.map(Effort::from) != Some(Effort::None);
    set(
        &mut config,
        "thinkingConfig",
        effort.map(|effort| thinking(traits, effort, shows_thoughts)),
    );
    // A schema is refused beside a choice of tool.
    if let Some(answer) = traits.answer_schema(request)
        && (request.tools.is_empty() || *traits.tool_choice(request) == ToolChoice::Auto)
    {
        config["responseMimeType"] = "application/json".into();
        config["responseJsonSchema"] = schema::adapted(target.dialect, answer);
    }
    set(&mut body, "generationConfig", Some(config));
    body
}

fn thinking(traits: &Traits, effort: Effort, shows_thoughts: bool) -> Value {
    let mut config = match traits.effort_value(effort) {
        EffortValue::Level(level) => json!({"thinkingLevel": level.to_uppercase()}),
        EffortValue::Budget(tokens) => json!({"thinkingBudget": tokens}),
    };
    set(&mut config, "includeThoughts", shows_thoughts.then_some(true));
    config
}

/// The results, and then all else: Vertex AI refuses a content that mixes the two.
fn user(traits: &Traits, answers: &[Answer<'_>], content: &[Piece<'_>]) -> [Vec<Value>; 2] {
    let (mut parts, mut beside) = (Vec::new(), Vec::new());
    for answer in answers {
        let mut response = identify(&answer.call);
        response["response"] =
            json!({if answer.is_error { "error" } else { "output" }: answer.text});
        // Only some kinds of file can be part of the response itself.
        let (within, apart): (Vec<&File>, Vec<&File>) = answer.files.iter().partition(|file| {
            let kinds = ["image/png", "image/jpeg", "image/webp", "application/pdf"];
            traits.files_in_results && kinds.contains(&file.media_type.as_str())
        });
        if !within.is_empty() {
            response["parts"] = within.into_iter().map(file_part).collect();
        }
        beside.extend(apart.into_iter().map(file_part));
        parts.push(json!({"functionResponse": response}));
    }
    beside.extend(content.iter().map(|piece| match piece {
        Piece::Text(text) => json!({"text": text}),
        Piece::File(file) => file_part(file),
    }));
    [parts, beside]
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
