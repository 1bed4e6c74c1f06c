//! A branch's messages as the transcript of a client that has read every frame.

use std::collections::HashMap;

use runstream_agent::endpoint_id;
use runstream_protocol::{
    Data, Decision, File, Message, Part, PartKind, ProviderData, Role, Source, ToolCall, ToolResult,
};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{
    frame::{FORMAT, Span, data_in, frame_of, text},
    transcript::Transcript,
};

/// What a page sent with one of its own messages, beside the content.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct UserDetails {
    /// The message's other fields, such as its `id`.
    pub fields: Map<String, Value>,
    /// The results of the page's tools, which came just before it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub results: Vec<Value>,
}

impl UserDetails {
    /// Those that were kept with a message.
    pub fn of(message: &Message) -> Self {
        let data = message.parts.first().and_then(|part| part.data_from(FORMAT));
        data.and_then(|data| Self::deserialize(data).ok()).unwrap_or_default()
    }

    /// Keeps them with a message.
    pub fn attach(&self, message: &mut Message) {
        if let Some(first) = message.parts.first_mut() {
            first.provider = Some(ProviderData::new(FORMAT, json!(self)));
        }
    }
}

/// A call's arguments, as the agent wrote them.
pub fn arguments_of(part: &Part, call: &ToolCall) -> String {
    let written = part.data_from(FORMAT).and_then(|data| data["arguments"].as_str());
    written.map_or_else(|| call.arguments.to_string(), str::to_owned)
}

/// The frame for a result that came in none, such as that of a call that was stopped.
pub fn result_frame(call_id: &str, content: &str) -> Value {
    json!({
        "type": "TOOL_CALL_RESULT",
        "messageId": format!("result-{call_id}"),
        "toolCallId": call_id,
        "content": content,
        "role": "tool",
    })
}

/// Folds messages into a transcript. Those of other formats, and our own agents', are converted.
#[derive(Default)]
pub struct History {
    pub(super) transcript: Transcript,
    /// The frames of this turn are in its messages, so its other parts only fill those in.
    has_frames: bool,
    /// The calls that frames have opened and no part has filled in, and whether each is new.
    unwritten: HashMap<String, bool>,
    /// For each result whose frame lacks its content, the id of its message.
    unfilled: HashMap<String, String>,
    /// This turn's results that no frame has brought so far.
    pub(super) unframed: Vec<ToolResult>,
    /// The latest `RUN_FINISHED`.
    pub(super) finished: Value,
}

impl History {
    /// Adds a message. It gets `id` unless it has one of its own.
    pub fn add(&mut self, message: &Message, id: &str) {
        match message.role {
            Role::Tool => message.tool_results().for_each(|result| self.add_result(result)),
            Role::Assistant => {
                self.has_frames |= data_in(message).any(|data| frame_of(data).is_some());
                match self.has_frames {
                    true => message.parts.iter().for_each(|part| self.fill_in(part)),
                    false => self.convert_answer(message, id),
                }
            }
            role => {
                let UserDetails { mut fields, results } = UserDetails::of(message);
                results.iter().for_each(|result| self.add_tool_message(result));
                self.end_turn();
                let role = match (role, fields.get("role").and_then(Value::as_str)) {
                    (Role::System, Some("developer")) => "developer",
                    (Role::System, _) => "system",
                    _ => "user",
                };
                fields.entry("id").or_insert(id.into());
                fields.extend([("role".into(), role.into()), ("content".into(), content(message))]);
                self.transcript.push(fields.into());
            }
        }
    }

    /// The transcript, in which each call that has ended has a result.
    pub fn finish(mut self) -> Transcript {
        self.end_turn();
        self.transcript
    }

    fn end_turn(&mut self) {
        self.has_frames = false;
        self.unfilled.clear();
        for (call_id, _) in self.unwritten.drain().filter(|(_, is_new)| *is_new) {
            self.transcript.remove_call(&call_id);
        }
        for result in std::mem::take(&mut self.unframed) {
            let call_id = endpoint_id(&result.call_id);
            if self.transcript.lacks_result(call_id) {
                self.transcript.apply(&result_frame(call_id, &result.output));
            }
        }
    }

    fn add_result(&mut self, result: &ToolResult) {
        let framed = self.unfilled.remove(endpoint_id(&result.call_id));
        match framed.and_then(|id| self.transcript.message_mut(&id)) {
            Some(message) => message["content"] = result.output.as_str().into(),
            None => self.unframed.push(result.clone()),
        }
    }

    /// A page can only answer a call that has no result.
    fn add_tool_message(&mut self, message: &Value) {
        if message["role"] == "tool" && self.transcript.lacks_result(text(message, "toolCallId")) {
            self.transcript.add_result(message.clone());
        }
    }

    fn fill_in(&mut self, part: &Part) {
        let (span, delta) = match &part.kind {
            PartKind::Text { text, .. } => (Span::TEXT, text),
            PartKind::Reasoning { text, .. } => (Span::REASONING, text),
            PartKind::ToolCall(call) => {
                let call_id = endpoint_id(&call.call_id);
                if self.unwritten.remove(call_id).is_some() {
                    self.transcript.set_arguments(call_id, arguments_of(part, call));
                }
                return;
            }
            PartKind::Data(data) => return self.take_data(data),
            _ => return,
        };
        if let Some(frame) = self.transcript.writing(span).map(|id| span.delta(id, delta)) {
            self.transcript.apply(&frame);
        }
    }

    fn take_data(&mut self, data: &Data) {
        if let (Some(decision @ Decision::Answer { .. }), Some(call_id)) =
            (data.decision(), &data.call_id)
            && let Some(message) = decision.fields().and_then(|fields| fields.get("result"))
            && message["toolCallId"] == endpoint_id(call_id)
        {
            self.add_tool_message(message);
        }
        let Some(frame) = frame_of(data) else { return };
        let call_id = text(frame, "toolCallId");
        match text(frame, "type") {
            "TOOL_CALL_START" if frame["subagentRunId"].is_null() => {
                self.unwritten.insert(call_id.into(), self.transcript.arguments(call_id).is_none());
            }
            "TOOL_CALL_RESULT" if frame["content"].is_null() => {
                self.unfilled.insert(call_id.into(), text(frame, "messageId").into());
            }
            "RUN_FINISHED" => self.finished = frame.clone(),
            _ => {}
        }
        self.transcript.apply(frame);
    }

    fn convert_answer(&mut self, message: &Message, id: &str) {
        let thoughts = message.parts.iter().filter_map(|part| match &part.kind {
            PartKind::Reasoning { text, .. } => Some(text.as_str()),
            _ => None,
        });
        let thoughts: String = thoughts.collect();
        if !thoughts.is_empty() {
            let id = format!("{id}-reasoning");
            self.transcript.push(json!({"id": id, "role": "reasoning", "content": thoughts}));
        }
        let calls = message.tool_calls().map(|call| {
            let function = json!({"name": call.tool, "arguments": call.arguments.to_string()});
            json!({"id": endpoint_id(&call.call_id), "type": "function", "function": function})
        });
        let (calls, said): (Vec<_>, _) = (calls.collect(), message.text());
        let id = UserDetails::of(message).fields.shift_remove("id").unwrap_or(id.into());
        let mut answer = json!({"id": id, "role": "assistant", "content": said});
        if !calls.is_empty() {
            answer["toolCalls"] = calls.into();
        }
        let id = id.as_str().unwrap_or_default();
        if !said.is_empty() || answer.get("toolCalls").is_some() {
            self.transcript.push(answer);
        }
        let sources = message.sources();
        if !sources.is_empty() {
            self.transcript.push(sources_activity(&format!("{id}-sources"), Some(id), &sources));
        }
        for (file, number) in message.files().zip(1..) {
            self.transcript.push(file_activity(&format!("{id}-file-{number}"), file));
        }
    }
}

/// The format has no sources, so they are an activity that names the message which cites them.
pub fn sources_activity(id: &str, cited_by: Option<&str>, sources: &[Source]) -> Value {
    let content = json!({"messageId": cited_by, "sources": sources});
    json!({"id": id, "role": "activity", "activityType": "sources", "content": content})
}

/// An assistant's message holds only text, so a file that the model made is an activity too.
pub fn file_activity(id: &str, file: &File) -> Value {
    json!({"id": id, "role": "activity", "activityType": "file", "content": media(file)})
}

/// A string, unless the message has more than one text. Media that we do not read is in data.
fn content(message: &Message) -> Value {
    let parts = message.parts.iter().filter_map(|part| match &part.kind {
        PartKind::Text { text, .. } => Some(json!({"type": "text", "text": text})),
        PartKind::File(file) => Some(media(file)),
        PartKind::Data(data) => frame_of(data).filter(|part| part["type"] != "text").cloned(),
        _ => None,
    });
    match &mut parts.collect::<Vec<_>>()[..] {
        _ if message.role == Role::System => message.text().into(),
        [only] if only["type"] == "text" => only["text"].take(),
        parts => parts.iter_mut().map(Value::take).collect(),
    }
}

fn media(file: &File) -> Value {
    let kind = if file.media_type.starts_with("image/") { "image" } else { "document" };
    let source = json!({"type": "data", "value": file.data, "mimeType": file.media_type});
    let mut part = json!({"type": kind, "source": source});
    if let Some(name) = &file.name {
        part["metadata"] = json!({"filename": name});
    }
    part
}
