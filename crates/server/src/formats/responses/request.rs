//! A request for a response, in the terms of a run.

use std::collections::BTreeMap;

use runstream_protocol::RunOptions;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{
    items::InputItem,
    object::{Notes, add_call_note},
};
use crate::{
    error::ApiError,
    formats::{
        content::{ClientTool, Content},
        openai::common::NamedSchema,
        settings::{self, is_unset},
    },
};

/// OpenAI's limits on `metadata`: pairs, and the characters of a key and of a value.
const METADATA_LIMITS: (usize, usize, usize) = (16, 64, 512);

/// What `include` may name. Each is always given, or is about something that no response has.
const INCLUDABLE: [&str; 7] = [
    "reasoning.encrypted_content",
    "message.input_image.image_url",
    "file_search_call.results",
    "web_search_call.results",
    "web_search_call.action.sources",
    "computer_call_output.output.image_url",
    "code_interpreter_call.outputs",
];

/// OpenAI's request. `temperature` and `max_output_tokens` are honoured too. Any other parameter is
/// refused if its value could change the answer.
#[derive(Deserialize, JsonSchema)]
pub(super) struct CreateResponseRequest {
    /// The agent's name.
    model: String,
    /// A user's message, or a list of items.
    #[schemars(with = "Value")]
    input: Content<Value>,
    /// Added to the agent's instructions, for this response alone.
    instructions: Option<String>,
    /// The response whose conversation this one continues.
    previous_response_id: Option<String>,
    stream: Option<bool>,
    stream_options: Option<Map<String, Value>>,
    /// `true` answers at once, and the run goes on with no client.
    background: Option<bool>,
    /// `false` deletes the run once the response has been given.
    store: Option<bool>,
    /// Functions that the caller runs.
    #[schemars(with = "Option<Vec<Value>>")]
    tools: Option<Vec<Tool>>,
    tool_choice: Option<Value>,
    /// `false` gives the caller one call in each response.
    parallel_tool_calls: Option<bool>,
    /// Its `format` is what the answer must fit.
    text: Option<Map<String, Value>>,
    /// Its `effort` takes the place of the agent's.
    reasoning: Option<Map<String, Value>>,
    include: Option<Vec<String>>,
    /// `auto` or `disabled`. The agent's own compaction applies with either.
    truncation: Option<String>,
    /// Up to 16 pairs of strings, which the response repeats.
    metadata: Option<BTreeMap<String, String>>,
    /// The user that the run is for.
    pub(super) user: Option<String>,
    #[serde(flatten)]
    settings: Map<String, Value>,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Tool {
    Function {
        #[serde(flatten)]
        function: ClientTool,
        #[serde(flatten)]
        others: Map<String, Value>,
    },
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum TextFormat {
    Text,
    JsonObject,
    JsonSchema(NamedSchema),
}

/// What a request asks for.
pub(super) struct Ask {
    pub(super) agent: String,
    pub(super) previous: Option<String>,
    pub(super) items: Vec<InputItem>,
    /// Only what the caller has set.
    pub(super) options: RunOptions,
    pub(super) notes: Notes,
}

/// A refusal of one field, which begins with that field's name.
pub(super) fn refuse(field: impl std::fmt::Display, why: impl std::fmt::Display) -> ApiError {
    ApiError::invalid(format!("`{:.200}` {why}.", field.to_string()))
}

pub(super) fn check_include(name: &str) -> Result<(), ApiError> {
    let refusal = || refuse("include", format_args!("cannot give `{name:.80}`. Leave that out"));
    INCLUDABLE.contains(&name).then_some(()).ok_or_else(refusal)
}

/// Refuses each of these fields, unless it is not set or `asks_nothing`.
fn refuse_others(
    parent: &str,
    fields: &Map<String, Value>,
    asks_nothing: impl Fn(&str, &Value) -> bool,
) -> Result<(), ApiError> {
    match fields.iter().find(|(name, value)| !is_unset(value) && !asks_nothing(name, value)) {
        Some((name, _)) => {
            Err(refuse(format!("{parent}.{name}"), "is not supported. Leave it out"))
        }
        None => Ok(()),
    }
}

impl CreateResponseRequest {
    pub(super) fn read(mut self) -> Result<Ask, ApiError> {
        let mut notes = Notes {
            streamed: self.stream == Some(true),
            background: self.background == Some(true),
            transient: self.store == Some(false),
            one_call: self.parallel_tool_calls == Some(false),
            ..Notes::default()
        };
        if notes.background && notes.transient {
            return Err(refuse("store", "cannot be false for a response in the background"));
        }
        self.check_delivery()?;
        let mut options = RunOptions::default();
        self.read_tools(&mut options, &mut notes)?;
        self.read_text(&mut options, &mut notes)?;
        self.read_reasoning(&mut options)?;
        settings::apply("", self.settings, &mut options)?;
        options.instructions = self.instructions.filter(|text| !text.is_empty());
        add_call_note(&mut options);

        let previous = self.previous_response_id.filter(|id| !id.is_empty());
        notes.echo.insert("previous_response_id".into(), previous.clone().into());
        notes.echo.extend(self.metadata.map(|pairs| ("metadata".into(), json!(pairs))));
        let items = match self.input {
            Content::Text(text) => vec![json!({"role": "user", "content": text})],
            Content::Parts(items) => items,
        };
        let items = items.iter().enumerate().map(|(at, item)| InputItem::read(at, item));
        let items = items.collect::<Result<_, _>>()?;
        Ok(Ask { agent: self.model, previous, items, options, notes })
    }

    /// The fields that ask nothing of the run.
    fn check_delivery(&self) -> Result<(), ApiError> {
        self.include.iter().flatten().try_for_each(|name| check_include(name))?;
        if let Some(options) = &self.stream_options {
            let is_off =
                |name: &str, value: &Value| name == "include_obfuscation" && *value == false;
            refuse_others("stream_options", options, is_off)?;
        }
        if !matches!(self.truncation.as_deref(), None | Some("auto" | "disabled")) {
            return Err(refuse("truncation", "must be `auto` or `disabled`"));
        }
        let (pairs, key, value) = METADATA_LIMITS;
        let is_long =
            |(k, v): (&String, &String)| k.chars().count() > key || v.chars().count() > value;
        if self.metadata.as_ref().is_some_and(|all| all.len() > pairs || all.iter().any(is_long)) {
            let limits = format!("keys of up to {key} characters and values of up to {value}");
            return Err(refuse("metadata", format_args!("can have {pairs} pairs, with {limits}")));
        }
        Ok(())
    }

    fn read_tools(&mut self, options: &mut RunOptions, notes: &mut Notes) -> Result<(), ApiError> {
        for (at, tool) in self.tools.take().into_iter().flatten().enumerate() {
            let Tool::Function { function, others } = tool;
            refuse_others(&format!("tools[{at}]"), &others, |name, value| match name {
                // Arguments are always checked, and an output's schema is not the model's concern.
                "strict" | "output_schema" => true,
                "allowed_callers" => *value == json!(["direct"]),
                _ => *value == false,
            })?;
            options.client_tools.push(function.into());
        }
        if let Some(choice) = self.tool_choice.take() {
            self.settings.insert("tool_choice".into(), as_chat_choice(&choice));
            notes.echo.extend((!is_unset(&choice)).then(|| ("tool_choice".into(), choice)));
        }
        Ok(())
    }

    fn read_text(&mut self, options: &mut RunOptions, notes: &mut Notes) -> Result<(), ApiError> {
        let Some(mut text) = self.text.take() else { return Ok(()) };
        let format = text.shift_remove("format").filter(|format| !format.is_null());
        refuse_others("text", &text, |name, value| name == "verbosity" && value == "medium")?;
        let Some(mut format) = format else { return Ok(()) };
        let read = TextFormat::deserialize(&format);
        let invalid = |why: serde_json::Error| format!("is not valid: {:.500}", why.to_string());
        options.output_schema = match read.map_err(|why| refuse("text.format", invalid(why)))? {
            TextFormat::Text => None,
            TextFormat::JsonObject => Some(json!({"type": "object"})),
            TextFormat::JsonSchema(schema) => Some(schema.into()),
        };
        if format["type"] == "json_schema" && format["name"].is_null() {
            format["name"] = "output".into();
        }
        notes.echo.insert("text".into(), json!({"format": format}));
        Ok(())
    }

    /// Whatever reasoning the model shows is given, which is the most detail that there is.
    fn read_reasoning(&mut self, options: &mut RunOptions) -> Result<(), ApiError> {
        let Some(reasoning) = self.reasoning.take() else { return Ok(()) };
        refuse_others("reasoning", &reasoning, |name, value| match name {
            "effort" => true,
            "summary" | "generate_summary" => value == "auto" || value == "detailed",
            "context" => value == "auto",
            "mode" => value == "standard",
            _ => false,
        })?;
        if let Some(effort) = reasoning.get("effort").filter(|effort| !is_unset(effort)) {
            let level = runstream_agent::ReasoningEffort::deserialize(effort).map_err(|_| {
                refuse("reasoning.effort", "must be none, minimal, low, medium, high or xhigh")
            })?;
            options.reasoning_effort = Some(level.to_string());
        }
        Ok(())
    }
}

/// Chat Completions nests what this format has flat. Any other form is left to be refused.
fn as_chat_choice(choice: &Value) -> Value {
    let function = |tool: &Value| json!({"function": {"name": tool["name"]}});
    match (choice["type"].as_str(), choice["tools"].as_array()) {
        (Some("function"), _) if choice["name"].is_string() => function(choice),
        (Some("allowed_tools"), Some(tools)) => {
            let tools: Vec<_> = tools.iter().map(function).collect();
            json!({"allowed_tools": {"mode": choice["mode"], "tools": tools}})
        }
        _ => choice.clone(),
    }
}
