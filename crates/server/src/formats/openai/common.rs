//! What Chat Completions and Responses read and do in the same way.

use runstream_host::HostError;
use runstream_protocol::{
    CallId, Message, Part, PartKind, Role, RunOptions, Source, ToolChoice, ToolResult,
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

/// The fields of a `url_citation`. Its text, of `said` code points, is the end of a longer one of
/// `whole`. A source with no place in that is given 0 and 0.
pub(in crate::formats) fn url_citation(
    source: &Source,
    said: usize,
    whole: usize,
) -> Option<Value> {
    let (url, (start, end)) = (source.link()?, place(source, said, whole));
    let title = source.title.as_deref().unwrap_or(url);
    Some(json!({"url": url, "title": title, "start_index": start, "end_index": end}))
}

/// As for [`url_citation`].
pub(in crate::formats) fn place(source: &Source, said: usize, whole: usize) -> (usize, usize) {
    let moved = |at: usize| whole.checked_sub(said.checked_sub(at)?);
    source.span().and_then(|span| moved(span.start).zip(moved(span.end))).unwrap_or_default()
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
