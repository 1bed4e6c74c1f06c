//! What Chat Completions and Responses read and do in the same way.

use runstream_host::HostError;
use runstream_protocol::{
    CallId, Data, Message, Part, PartKind, Role, RunOptions, ToolChoice, ToolResult,
};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::{caller::Caller, extract::without_lone_surrogates};

/// The most runs whose steps one request has read from their logs. Earlier ones stay as the caller
/// sent them.
pub(in crate::formats) const MAX_RESTORED: usize = 200;

/// Its `strict` asks for nothing more: every answer is checked.
#[derive(Deserialize)]
pub(in crate::formats) struct NamedSchema {
    description: Option<String>,
    schema: Map<String, Value>,
}

impl From<NamedSchema> for Value {
    fn from(NamedSchema { description, mut schema }: NamedSchema) -> Self {
        if let Some(description) = description {
            schema.entry("description").or_insert(description.into());
        }
        schema.into()
    }
}

/// A call's arguments, which the formats give as JSON within a string.
pub(in crate::formats) fn arguments(written: &str) -> Value {
    if written.trim().is_empty() {
        return json!({});
    }
    serde_json::from_str(&without_lone_surrogates(written)).unwrap_or_else(|_| written.into())
}

/// The message that gives a call this text and these files as its result.
pub(in crate::formats) fn result_message(call: CallId, tool: &str, parts: Vec<Part>) -> Message {
    let content = Message::new(Role::Tool, parts);
    let mut result = ToolResult::new(call, tool, content.text(), false);
    for part in content.parts {
        if let PartKind::File(file) = part.kind {
            result.files.push(file);
        }
    }
    Message::new(Role::Tool, vec![result.into()])
}

/// What to tell the model when a call is required. It cannot tell the caller's tools from the
/// agent's own.
pub(in crate::formats) fn required_call_note(options: &RunOptions) -> Option<String> {
    let names: Vec<_> = options.client_tools.iter().map(|tool| tool.name.as_str()).collect();
    (options.tool_choice == Some(ToolChoice::Required))
        .then(|| format!("Respond by calling one of these tools: {}.", names.join(", ")))
}

/// The sources that an outside agent cites in this data, as annotations of the Responses API.
pub(in crate::formats) fn annotations(data: &Data) -> Vec<Value> {
    let citation = |source: &Value| {
        let url = source["url"].as_str()?;
        Some(json!({
            "type": "url_citation",
            "url": url,
            "title": source["title"].as_str().unwrap_or(url),
            "start_index": source["start_index"].as_u64().unwrap_or(0),
            "end_index": source["end_index"].as_u64().unwrap_or(0),
        }))
    };
    let frame = &data.value;
    match (data.format.as_deref(), data.name.as_str()) {
        (Some("openai-responses"), "annotation") => {
            frame.get("annotation").into_iter().cloned().collect()
        }
        (Some("openai-chat"), "annotations") => {
            let all = frame["choices"][0]["delta"]["annotations"].as_array().into_iter().flatten();
            all.filter_map(|one| citation(&one["url_citation"])).collect()
        }
        (Some("ai-sdk"), "source-url") => citation(frame).into_iter().collect(),
        _ => Vec::new(),
    }
}

/// Does the work of starting a run in a task. If the client leaves while the run is being stored,
/// what the work gives is still made and dropped, and so can cancel the run.
pub(in crate::formats) async fn start_whole<T: Send + 'static>(
    caller: &Caller,
    work: impl Future<Output = Result<T, HostError>> + Send + 'static,
) -> Result<T, HostError> {
    let admission = caller.admission.clone();
    let starting = tokio::spawn(async move { admission.work(work).await });
    let started = starting.await.map_err(|_| HostError::ShuttingDown)??;
    caller.admission.leave();
    Ok(started)
}
