//! The model settings that callers send, in whichever format. Each is honoured, or asks for
//! nothing, or is refused by name.

use runstream_protocol::{RunOptions, ToolChoice};
use serde_json::{Map, Value};

use crate::error::ApiError;

enum Setting {
    Temperature,
    MaxTokens,
    Stop,
    ToolChoice,
    /// A page writes the body, so the user is named elsewhere. OpenAI's format reads it before this.
    User,
    /// It cannot change an answer, whatever its value.
    Inert,
    /// A run has no such setting, so only a value that changes nothing is taken.
    Fixed(fn(&Value) -> bool, &'static str),
    /// A run has no such setting, and every value would change something.
    Unsupported,
}

/// OpenAI writes `top_p` where the JavaScript libraries write `topP`.
fn setting(name: &str) -> Option<Setting> {
    use Setting::*;
    Some(match name.replace('_', "").to_ascii_lowercase().as_str() {
        "temperature" => Temperature,
        "maxtokens" | "maxcompletiontokens" | "maxoutputtokens" => MaxTokens,
        "stop" | "stopsequences" => Stop,
        "toolchoice" => ToolChoice,
        "user" => User,
        "safetyidentifier"
        | "metadata"
        | "store"
        | "servicetier"
        | "prediction"
        | "promptcachekey"
        | "promptcacheretention"
        | "promptcacheoptions"
        | "maxretries" => Inert,
        "n" | "bestof" | "topp" | "repetitionpenalty" | "repeatpenalty" => {
            Fixed(|value| *value == 1.0, "1")
        }
        "frequencypenalty" | "presencepenalty" | "minp" | "toplogprobs" => {
            Fixed(|value| *value == 0.0, "0")
        }
        "topk" => Fixed(|value| *value == 0.0 || *value == -1.0, "0"),
        "logprobs" => Fixed(|value| *value == false, "false"),
        "modalities" => Fixed(|value| value[0] == "text" && value[1].is_null(), r#"["text"]"#),
        "verbosity" => Fixed(|value| value == "medium", r#""medium""#),
        "functioncall" => Fixed(|value| value == "none" || value == "auto", r#""none""#),
        // Even an empty object turns the search on.
        "websearchoptions" => Fixed(Value::is_null, "null"),
        "model" | "seed" | "logitbias" | "reasoningeffort" | "provideroptions" => Unsupported,
        _ => return None,
    })
}

pub(super) fn is_setting(name: &str) -> bool {
    setting(name).is_some()
}

/// Clients send these for what their user has not set.
pub(super) fn is_unset(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.values().all(Value::is_null),
        _ => false,
    }
}

/// Puts `fields` into `options`, which has the caller's tools already. `prefix` is the path to
/// them in the request.
pub(super) fn apply(
    prefix: &str,
    fields: Map<String, Value>,
    options: &mut RunOptions,
) -> Result<(), ApiError> {
    // Below the top of the body, such as in `forwardedProps`, a `user` is the application's own.
    fields.iter().filter(|(name, _)| prefix.is_empty() || *name != "user").try_for_each(
        |(name, value)| {
            apply_one(setting(name), value, options)
                .map_err(|why| ApiError::invalid(format!("`{prefix}{name:.80}` {why}.")))
        },
    )
}

fn apply_one(
    setting: Option<Setting>,
    value: &Value,
    options: &mut RunOptions,
) -> Result<(), String> {
    match setting {
        Some(Setting::Fixed(is_neutral, neutral)) if !value.is_null() && !is_neutral(value) => {
            return Err(format!("is not supported. Leave it out, or send {neutral}"));
        }
        Some(Setting::Fixed(..) | Setting::Inert) => {}
        _ if is_unset(value) => {}
        Some(Setting::User) => {
            return Err(
                "is not read here. A token has its own user, and a key names one with `?user=`"
                    .into(),
            );
        }
        Some(Setting::Unsupported) | None => return Err("is not supported. Leave it out".into()),
        Some(Setting::Temperature) => {
            let temperature = value.as_f64().filter(|it| (0.0..=2.0).contains(it));
            options.temperature = Some(temperature.ok_or("must be a number from 0 to 2")?);
        }
        Some(Setting::MaxTokens) => {
            let tokens = value.as_f64().filter(|it| *it >= 1.0 && it.fract() == 0.0);
            let tokens = tokens.ok_or("must be a whole number, 1 or more")? as u32;
            options.max_output_tokens =
                Some(tokens.min(options.max_output_tokens.unwrap_or(tokens)));
        }
        Some(Setting::Stop) => {
            for text in value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice) {
                let text = text.as_str().ok_or("must be a string or an array of strings")?;
                options.stop.extend((!text.is_empty()).then(|| text.to_owned()));
            }
        }
        Some(Setting::ToolChoice) => options.tool_choice = choose(value, options)?,
    }
    Ok(())
}

/// A caller chooses among its own tools, and those that it rules out are not offered.
fn choose(choice: &Value, options: &mut RunOptions) -> Result<Option<ToolChoice>, String> {
    fn name_of(tool: &Value) -> Option<&str> {
        tool["function"]["name"].as_str().or(tool["toolName"].as_str())
    }
    let (allowed, tools) = (&choice["allowed_tools"], &mut options.client_tools);
    let names: Option<Vec<_>> = match allowed["tools"].as_array() {
        Some(allowed) => Some(allowed.iter().map(|it| name_of(it).unwrap_or_default()).collect()),
        None => name_of(choice).map(|name| vec![name]),
    };
    if let Some(names) = names {
        if let Some(name) = names.iter().find(|name| tools.iter().all(|it| it.name != **name)) {
            return Err(format!("names `{name:.80}`, which is not in `tools`"));
        }
        tools.retain(|tool| names.contains(&tool.name.as_str()));
    }
    match (choice.as_str().or(allowed["mode"].as_str()), name_of(choice)) {
        (_, Some(name)) => Ok(Some(ToolChoice::Tool(name.into()))),
        (Some("auto"), _) => Ok(None),
        (Some("none"), _) => {
            tools.clear();
            Ok(Some(ToolChoice::None))
        }
        (Some("required"), _) if tools.is_empty() => Err("is `required`, with no `tools`".into()),
        (Some("required"), _) => Ok(Some(ToolChoice::Required)),
        _ => Err("must be `auto`, `none`, `required`, a function or `allowed_tools`".into()),
    }
}
