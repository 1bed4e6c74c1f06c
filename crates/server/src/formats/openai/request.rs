//! A Chat Completions request as a run.

use std::collections::HashMap;

use runstream_host::{HostError, NewRun, Tenant};
use runstream_protocol::{
    AskMode, CallId, Ending, EventKind, InputRequest, Message, Part, PartKind, Role, RunId,
    RunOptions, RunState, StopReason, ToolCall, ToolDefinition, ToolResult,
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::chunks::{Delivery, origin_of};
use crate::{
    error::ApiError,
    formats::content::{ClientTool, Content, file_at, unsupported_part},
};

/// OpenAI's request. Sampling settings are the agent's, so those given here are ignored.
#[derive(Deserialize, JsonSchema)]
pub(super) struct ChatCompletionRequest {
    /// The agent's name.
    model: String,
    #[schemars(with = "Vec<Value>")]
    messages: Vec<ChatMessage>,
    stream: Option<bool>,
    stream_options: Option<Value>,
    /// Functions that the caller runs.
    #[schemars(with = "Option<Vec<Value>>")]
    tools: Option<Vec<Tool>>,
    tool_choice: Option<Value>,
    response_format: Option<Value>,
    /// Only 1.
    n: Option<u32>,
}

#[derive(Deserialize)]
struct Tool {
    function: ClientTool,
}

#[derive(Deserialize)]
struct ChatMessage {
    role: ChatRole,
    content: Option<Content<Value>>,
    tool_calls: Option<Vec<Call>>,
    tool_call_id: Option<String>,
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

impl ChatCompletionRequest {
    pub(super) fn delivery(&self) -> Delivery {
        let streamed = self.stream.unwrap_or(false);
        let asked = self.stream_options.as_ref().is_some_and(|it| it["include_usage"] == true);
        Delivery { streamed, with_usage: asked || !streamed }
    }

    pub(super) async fn into_run(self, tenant: &Tenant) -> Result<NewRun, ApiError> {
        if self.n.is_some_and(|n| n != 1) {
            return Err(ApiError::invalid("`n` must be 1: a run has one answer."));
        }
        let mut options = RunOptions::default();
        options.ask = AskMode::Deny;
        options.client_tools =
            self.tools.into_iter().flatten().map(|tool| tool.function.into()).collect();
        let choice = choose(&self.tool_choice.unwrap_or_default(), &mut options.client_tools)?;
        let demands = choice.into_iter().chain(shape(&self.response_format.unwrap_or_default()));

        let turn = self.messages.iter().rposition(|one| one.role == ChatRole::User).unwrap_or(0);
        let (mut history, mut input, mut calls) = (Vec::new(), Vec::new(), Calls::default());
        for (index, message) in self.messages.into_iter().enumerate() {
            if index < turn {
                history.push(calls.convert(message)?);
            } else if let Some(steps) = calls.restore(&message, tenant).await? {
                input.extend(steps);
            } else {
                input.push(calls.convert(message)?);
            }
        }
        history.extend(demands.map(Message::system));
        Ok(NewRun::new(self.model, input).history(history).options(options))
    }
}

/// Narrows the caller's tools, and gives what the model is to be told.
fn choose(choice: &Value, tools: &mut Vec<ToolDefinition>) -> Result<Option<String>, ApiError> {
    match (choice.as_str(), choice["function"]["name"].as_str()) {
        (Some("none"), _) => {
            tools.clear();
            return Ok(None);
        }
        (Some("required"), _) => {}
        (_, Some(name)) => tools.retain(|tool| tool.name == name),
        _ if choice.is_null() || choice == "auto" => return Ok(None),
        _ => {
            let message = "`tool_choice` must be `auto`, `none`, `required` or one function.";
            return Err(ApiError::invalid(message));
        }
    }
    if tools.is_empty() {
        return Err(ApiError::invalid("`tool_choice` asks for a tool that is not in `tools`."));
    }
    let names: Vec<_> = tools.iter().map(|tool| tool.name.as_str()).collect();
    Ok(Some(format!("Respond by calling one of these tools: {}.", names.join(", "))))
}

fn shape(format: &Value) -> Option<String> {
    match format["type"].as_str()? {
        "json_object" => Some("Answer with only a JSON object, and no code fence.".into()),
        "json_schema" => Some(format!(
            "Answer with only JSON that fits this schema, and no code fence: {}",
            format["json_schema"]["schema"]
        )),
        _ => None,
    }
}

fn part(part: Value) -> Result<Part, ApiError> {
    let kind = part["type"].as_str().unwrap_or_default();
    let converted = match kind {
        "text" | "refusal" => part[kind].as_str().map(|text| Ok(Part::text(text))),
        "image_url" => part[kind]["url"].as_str().map(|url| file_at(url, None)),
        "file" => {
            let name = part[kind]["filename"].as_str().map(str::to_owned);
            part[kind]["file_data"].as_str().map(|url| file_at(url, name))
        }
        _ => None,
    };
    converted.unwrap_or_else(|| Err(unsupported_part(kind)))
}

/// For each id that the caller knows a call by, its id in the history and its tool.
#[derive(Default)]
struct Calls(HashMap<String, (CallId, String)>);

impl Calls {
    fn convert(&mut self, message: ChatMessage) -> Result<Message, ApiError> {
        let parts = message.content.map(|content| content.into_parts(part)).transpose()?;
        let mut converted = Message::new(Role::User, parts.unwrap_or_default());
        match message.role {
            ChatRole::User => {}
            ChatRole::System | ChatRole::Developer => converted.role = Role::System,
            ChatRole::Assistant => {
                converted.role = Role::Assistant;
                for Call { id, function } in message.tool_calls.into_iter().flatten() {
                    let Function { name, arguments } = function;
                    let arguments = serde_json::from_str(&arguments).unwrap_or(arguments.into());
                    converted.parts.push(ToolCall::new(id.as_str(), &name, arguments).into());
                    self.0.insert(id.clone(), (id.into(), name));
                }
            }
            ChatRole::Tool => {
                let id = message.tool_call_id.unwrap_or_default();
                let (call_id, tool) = self.0.get(&id).cloned().ok_or_else(|| {
                    ApiError::invalid(format!("`tool_call_id` `{id:.80}` names no earlier call."))
                })?;
                let mut result = ToolResult::new(call_id, tool, converted.text(), false);
                for part in converted.parts {
                    if let PartKind::File(file) = part.kind {
                        result.files.push(file);
                    }
                }
                converted = Message::new(Role::Tool, vec![result.into()]);
            }
        }
        Ok(converted)
    }

    /// The steps that led to this message's calls, if a stored run made them. The caller never saw
    /// the agent's own calls and their results, nor the signatures that its provider wants back.
    async fn restore(
        &mut self,
        message: &ChatMessage,
        tenant: &Tenant,
    ) -> Result<Option<Vec<Message>>, ApiError> {
        let calls = message.tool_calls.as_deref().unwrap_or_default();
        let Some((run, _)) = calls.first().and_then(|call| origin_of(&call.id)) else {
            return Ok(None);
        };
        let Some((mut steps, pending)) = until_pause(tenant, &run).await? else { return Ok(None) };
        let mut answered = Vec::new();
        for call in calls {
            let origin = origin_of(&call.id).filter(|(origin, _)| *origin == run);
            let Some(request) = origin.and_then(|(_, index)| pending.get(index)) else {
                return Ok(None);
            };
            self.0.insert(call.id.clone(), (request.call_id.clone(), request.tool.clone()));
            answered.push(&request.call_id);
        }
        for step in &mut steps {
            step.parts.retain(|part| {
                !matches!(&part.kind, PartKind::ToolResult(it) if answered.contains(&&it.call_id))
            });
        }
        Ok(Some(steps))
    }
}

/// A run's own messages up to its first pause, and the calls that it paused for.
async fn until_pause(
    tenant: &Tenant,
    run: &RunId,
) -> Result<Option<(Vec<Message>, Vec<InputRequest>)>, HostError> {
    let reader = match tenant.read(run, 0).await {
        Err(HostError::UnknownRun(_)) => return Ok(None),
        reader => reader?.without_replaced_deltas(),
    };
    let (last, mut state) = (reader.run().last_seq, RunState::new(run.clone(), Vec::new()));
    let mut events = reader.into_events();
    while state.last_seq() < last
        && let Some(event) = events.next().await.transpose()?
    {
        state.apply(&event);
        if let EventKind::RunPaused { pending, .. } = event.kind {
            state.close(Ending::because(StopReason::Cancelled), event.time);
            return Ok(Some((state.into_messages().1, pending)));
        }
    }
    Ok(None)
}
