//! OpenAI's messages as ours, with the ids that the caller knows its calls by.

use std::collections::HashMap;

use runstream_protocol::{Message, Part, Role, ToolCall};
use serde::Deserialize;
use serde_json::Value;

use super::common::{arguments, result_message};
use crate::{
    error::ApiError,
    formats::content::{Content, file_at, unsupported_part},
};

/// Clients send an answer back with all that its server put in it, so other fields are passed over.
#[derive(Deserialize)]
pub(super) struct ChatMessage {
    role: ChatRole,
    content: Option<Content<Value>>,
    name: Option<String>,
    refusal: Option<String>,
    tool_calls: Option<Vec<Call>>,
    tool_call_id: Option<String>,
    function_call: Option<Value>,
    audio: Option<Value>,
    /// Those that an answer came with.
    images: Option<Vec<Value>>,
}

#[derive(Clone, Copy, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
enum ChatRole {
    System,
    Developer,
    User,
    Assistant,
    Tool,
}

#[derive(Deserialize)]
struct Call {
    id: String,
    function: Function,
}

#[derive(Deserialize)]
struct Function {
    name: String,
    arguments: String,
}

pub(super) fn convert(messages: Vec<ChatMessage>) -> Result<Vec<Message>, ApiError> {
    let mut tools = HashMap::new();
    messages.into_iter().map(|message| message.convert(&mut tools)).collect()
}

impl ChatMessage {
    /// `tools` has the tool of each call so far.
    fn convert(self, tools: &mut HashMap<String, String>) -> Result<Message, ApiError> {
        if let Some(field) =
            self.function_call.map(|_| "function_call").or(self.audio.map(|_| "audio"))
        {
            return Err(ApiError::invalid(format!("A message's `{field}` is not supported.")));
        }
        let parts = self.content.map(|content| content.into_parts(part)).transpose()?;
        let mut message = Message::new(Role::User, parts.unwrap_or_default());
        match self.role {
            ChatRole::User => {
                let name = self.name.filter(|name| !name.is_empty());
                message.parts.splice(..0, name.map(|name| Part::text(format!("{name}: "))));
            }
            ChatRole::System | ChatRole::Developer => message.role = Role::System,
            ChatRole::Assistant => {
                message.role = Role::Assistant;
                message.parts.extend(self.refusal.map(Part::text));
                for image in self.images.into_iter().flatten() {
                    message.parts.push(part(image)?);
                }
                for Call { id, function } in self.tool_calls.into_iter().flatten() {
                    let arguments = arguments(&function.arguments);
                    message.parts.push(ToolCall::new(&*id, &function.name, arguments).into());
                    tools.insert(id, function.name);
                }
            }
            ChatRole::Tool => {
                let id = self.tool_call_id.unwrap_or_default();
                let tool = tools.get(&id).ok_or_else(|| {
                    ApiError::invalid(format!("`tool_call_id` `{id:.80}` names no earlier call."))
                })?;
                message = result_message(id.into(), tool, message.parts);
            }
        }
        Ok(message)
    }
}

fn part(part: Value) -> Result<Part, ApiError> {
    let kind = part["type"].as_str().unwrap_or_default();
    let converted = match kind {
        "text" | "refusal" => part[kind].as_str().map(|text| Ok(Part::text(text))),
        "image_url" => {
            part[kind]["url"].as_str().or(part[kind].as_str()).map(|url| file_at(url, None))
        }
        "file" => {
            let name = part[kind]["filename"].as_str().map(str::to_owned);
            part[kind]["file_data"].as_str().map(|url| file_at(url, name))
        }
        _ => None,
    };
    converted.unwrap_or_else(|| Err(unsupported_part(kind)))
}
