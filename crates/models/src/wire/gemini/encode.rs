use std::borrow::Cow;

use runstream_agent::{ModelRequest, ToolChoice};
use runstream_protocol::File;
use serde_json::{Value, json};

use super::{FOREIGN_SIGNATURE, NAME_PREFIX};
use crate::{
    profile::{Effort, EffortValue, Traits},
    wire::{
        Target,
        body::{Body, Json, object},
        history::{Answer, Call, History, Piece, Said, Turn, is_blank},
        schema, set,
    },
};

pub(crate) fn encode<'a>(
    target: &Target,
    request: ModelRequest<'_>,
    history: &'a History<'_>,
) -> Body<'a> {
    let (settings, traits) = (request.settings, &target.traits);
    let system = history.system.as_deref();
    let mut body = json!({});
    set(&mut body, "systemInstruction", system.map(|text| json!({"parts": [{"text": text}]})));
    let contents = history.turns.iter().flat_map(|turn| {
        let (role, contents) = match turn {
            Turn::User { answers, content } => ("user", user(traits, answers, content)),
            Turn::Assistant(said) => ("model", [model(said), Vec::new()]),
        };
        let contents = contents.into_iter().filter(|parts| !parts.is_empty());
        contents.map(move |parts| object! {"role": role, "parts": parts})
    });
    body["contents"] = Value::Null;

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
    Body { fields: body, messages: contents.collect(), name: "contents" }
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
fn user<'a>(
    traits: &Traits,
    answers: &'a [Answer<'_>],
    content: &'a [Piece<'_>],
) -> [Vec<Json<'a>>; 2] {
    let (mut parts, mut beside) = (Vec::new(), Vec::new());
    for answer in answers {
        let mut response = identify(&answer.call);
        let outcome = if answer.is_error { "error" } else { "output" };
        response.set("response", Json::Object(vec![(outcome, Json::from(&*answer.text))]));
        // Only some kinds of file can be part of the response itself.
        let (within, apart): (Vec<&File>, Vec<&File>) = answer.files.iter().partition(|file| {
            let kinds = ["image/png", "image/jpeg", "image/webp", "application/pdf"];
            traits.files_in_results && kinds.contains(&file.media_type.as_str())
        });
        if !within.is_empty() {
            response.set("parts", Json::from_iter(within.into_iter().map(file_part)));
        }
        beside.extend(apart.into_iter().map(file_part));
        parts.push(object! {"functionResponse": response});
    }
    beside.extend(content.iter().map(|piece| match piece {
        Piece::Text(text) => object! {"text": &**text},
        Piece::File(file) => file_part(file),
    }));
    [parts, beside]
}

fn model<'a>(said: &'a [Said<'_>]) -> Vec<Json<'a>> {
    let mut stand_in = Some(FOREIGN_SIGNATURE);
    let parts = said.iter().filter_map(|said| {
        let (mut part, data) = match said {
            Said::Text(text, data) => (object! {"text": &**text}, data),
            Said::File(file, data) => (file_part(file), data),
            Said::Reasoning(text, data)
                if is_blank(text) && data.get("thoughtSignature").is_none() =>
            {
                return None;
            }
            Said::Reasoning(text, data) => (object! {"text": *text, "thought": true}, data),
            Said::Call(call, data) => {
                let mut function = identify(call);
                function.set("args", call.arguments);
                let mut part = object! {"functionCall": function};
                // Gemini 3 refuses a step whose first call is unsigned.
                part.set("thoughtSignature", stand_in.take());
                (part, data)
            }
            Said::Opaque(part) => return Some(Json::from(*part)),
        };
        part.set("thoughtSignature", data.get("thoughtSignature"));
        Some(part)
    });
    parts.collect()
}

/// Calls and results are paired by their order, and have an id only if Gemini gave one.
fn identify<'a>(call: &'a Call<'_>) -> Json<'a> {
    let mut fields = object! {"name": name(&call.name)};
    fields.set("id", call.has_provider_id.then_some(&*call.id));
    fields
}

fn name(tool: &str) -> Cow<'_, str> {
    let is_legal = tool.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_');
    if is_legal && !tool.starts_with(NAME_PREFIX) {
        tool.into()
    } else {
        format!("{NAME_PREFIX}{tool}").into()
    }
}

fn file_part(file: &File) -> Json<'_> {
    object! {"inlineData": object! {"mimeType": &*file.media_type, "data": &*file.data}}
}
