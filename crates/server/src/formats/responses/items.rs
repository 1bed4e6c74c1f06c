//! The items of a request's input. Clients send output back with all that its server put in it, so
//! fields that say nothing to the model are passed over.

use runstream_protocol::{CallId, Message, Part, Role, ToolCall, ToolResult};
use serde_json::Value;

use super::request::refuse;
use crate::{
    error::ApiError,
    formats::{
        content::{file, file_at, unsupported_part},
        openai::common::arguments,
    },
};

/// What OpenAI's hosted tools leave in a response. None of them asks anything of the client.
pub(super) const HOSTED_ITEMS: [&str; 5] = [
    "web_search_call",
    "file_search_call",
    "code_interpreter_call",
    "image_generation_call",
    "mcp_list_tools",
];

pub(super) struct InputItem {
    /// Its place in the request.
    pub(super) at: usize,
    pub(super) id: Option<String>,
    pub(super) item: Item,
}

#[derive(Clone, PartialEq)]
pub(super) enum Item {
    Message(Message),
    /// Reasoning, or a hosted tool's item. A provider takes these back only in its own form, which is
    /// in the run's log.
    Opaque,
    FunctionCall(ToolCall),
    FunctionOutput(CallId, Vec<Part>),
    ServerCall(ToolCall, ToolResult),
    /// Stands for the output item that has its id.
    Reference,
}

impl InputItem {
    pub(super) fn read(at: usize, json: &Value) -> Result<Self, ApiError> {
        let item = Item::read(json).map_err(|why| {
            refuse(format_args!("input[{at}]"), format_args!("is not valid: {}", sentence(&why)))
        })?;
        Ok(Self { at, id: json["id"].as_str().map(String::from), item })
    }
}

fn sentence(error: &ApiError) -> &str {
    error.error.message.trim_end_matches('.')
}

fn string<'a>(json: &'a Value, field: &str) -> Result<&'a str, ApiError> {
    json[field].as_str().ok_or_else(|| refuse(field, "must be a string"))
}

impl Item {
    pub(super) fn read(json: &Value) -> Result<Self, ApiError> {
        let call = |id: &str| {
            let written = string(json, "arguments")?;
            Ok::<_, ApiError>(ToolCall::new(
                string(json, id)?,
                string(json, "name")?,
                arguments(written),
            ))
        };
        let is_reference = json["role"].is_null() && json["id"].is_string();
        let implied = if is_reference { "item_reference" } else { "message" };
        Ok(match json["type"].as_str().unwrap_or(implied) {
            "message" => Self::Message(Message::new(role(json)?, parts(json, "content")?)),
            "image_generation_call" if json["result"].is_string() => {
                let kind = format!("image/{}", json["output_format"].as_str().unwrap_or("png"));
                let image = file(&kind, string(json, "result")?, None)?;
                Self::Message(Message::new(Role::Assistant, vec![image]))
            }
            kind if kind == "reasoning" || HOSTED_ITEMS.contains(&kind) => Self::Opaque,
            "function_call" => Self::FunctionCall(call("call_id")?),
            "function_call_output" => {
                Self::FunctionOutput(string(json, "call_id")?.into(), parts(json, "output")?)
            }
            "mcp_call" => {
                let (call, error) = (call("id")?, &json["error"]);
                let said = [&error["content"], &error["message"], error, &json["output"]];
                let said = said
                    .into_iter()
                    .find(|said| !said.is_null())
                    .map(|said| said.as_str().map_or_else(|| said.to_string(), String::from));
                let (id, said) = (call.call_id.clone(), said.unwrap_or_default());
                let result = ToolResult::new(id, &call.tool, said, !error.is_null());
                Self::ServerCall(call, result)
            }
            "item_reference" => string(json, "id").map(|_| Self::Reference)?,
            kind => return Err(refuse("type", format_args!("`{kind:.50}` is not supported"))),
        })
    }
}

fn role(message: &Value) -> Result<Role, ApiError> {
    match message["role"].as_str() {
        Some("user") => Ok(Role::User),
        Some("assistant") => Ok(Role::Assistant),
        Some("system" | "developer") => Ok(Role::System),
        _ => Err(refuse("role", "must be `user`, `assistant`, `system` or `developer`")),
    }
}

fn parts(item: &Value, field: &str) -> Result<Vec<Part>, ApiError> {
    match &item[field] {
        Value::String(text) => Ok(vec![Part::text(text)]),
        Value::Array(parts) => parts.iter().map(part).collect(),
        _ => Err(refuse(field, "must be a string, or an array of parts with a `type`")),
    }
}

fn part(part: &Value) -> Result<Part, ApiError> {
    if let Some(field) = ["file_id", "file_url"].into_iter().find(|it| !part[it].is_null()) {
        return Err(refuse(field, "is not supported. Send the file as a base64 `data:` URL"));
    }
    match part["type"].as_str().unwrap_or_default() {
        "input_text" | "output_text" => string(part, "text").map(Part::text),
        "refusal" => string(part, "refusal").map(Part::text),
        "input_image" => file_at(string(part, "image_url")?, None),
        "input_file" => {
            let (data, name) = (string(part, "file_data")?, part["filename"].as_str());
            // Bare base64 has no media type. Every PDF begins in the same way.
            let kind = if data.starts_with("JVBERi0") { "application/pdf" } else { "text/plain" };
            match data.contains(':') {
                true => file_at(data, name.map(String::from)),
                false => file(kind, data, name.map(String::from)),
            }
        }
        kind => Err(unsupported_part(kind)),
    }
}
