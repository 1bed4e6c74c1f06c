//! The body that `useChat` would have posted.

use runstream_agent::UpstreamRequest;
use runstream_protocol::{Message, Part, PartKind, Role, Source};
use serde_json::{Map, Value, json};

use super::{
    BlockKind, Encoder, MessageFold, Sent, data_chunk, is_own, source_chunk, to_ui_message,
    tool_output, ui_parts,
};

pub(crate) fn request(request: &UpstreamRequest<'_>) -> Result<Value, String> {
    let chat = request.thread_id();
    let mut messages = ui_messages(request.messages, chat);
    let mut body = request.options.fields.clone();
    for own in ["messages", "message", "messageId"] {
        body.shift_remove(own);
    }
    let tools = request.options.client_tools.iter().map(|tool| {
        (tool.name.clone(), json!({"description": tool.description, "parameters": tool.parameters}))
    });
    let tools: Map<_, _> = tools.collect();
    body.extend((!tools.is_empty()).then(|| ("tools".into(), tools.into())));

    let asked = request.messages.iter().rfind(|message| message.role == Role::User);
    let sent = asked.and_then(Sent::of).unwrap_or_default();
    let (trigger, message_id) = match messages.last().filter(|last| last["role"] == "assistant") {
        Some(continued) => (None, Some(continued["id"].clone())),
        None => (sent.trigger, sent.message_id.map(Value::from)),
    };
    body.insert("id".into(), chat.into());
    match sent.is_alone {
        true => body.insert("message".into(), messages.pop().into()),
        false => body.insert("messages".into(), messages.into()),
    };
    body.insert("trigger".into(), trigger.as_deref().unwrap_or("submit-message").into());
    body.extend(message_id.map(|id| ("messageId".into(), id)));
    body.insert("runstream".into(), request.caller());
    Ok(body.into())
}

/// A message keeps the id that its page or endpoint gave it. Any other is named for its place.
fn ui_messages(history: &[Message], chat: &str) -> Vec<Value> {
    let is_step =
        |it: &Message| matches!(it.role, Role::Assistant | Role::Tool) && Sent::of(it).is_none();
    let groups = history.chunk_by(|one, next| is_step(one) && is_step(next));
    let messages = groups.enumerate().filter_map(|(place, group)| {
        let (first, by_place) = (group.first()?, format!("{chat}-{place}"));
        if !is_step(first) {
            let id = Sent::of(first).map(|sent| sent.id).filter(|id| !id.is_empty());
            return Some(to_ui_message(first, &id.unwrap_or(by_place)));
        }
        let mut fold = MessageFold::default();
        chunks_of(group).into_iter().for_each(|chunk| fold.apply(chunk));
        let id = fold.id().map_or(by_place, str::to_owned);
        fold.into_message(&id)
    });
    messages.collect()
}

fn chunks_of(answer: &[Message]) -> Vec<Value> {
    let parts = || answer.iter().flat_map(|message| &message.parts);
    let mut chunks = Vec::new();
    if parts().any(|part| matches!(&part.kind, PartKind::Data(data) if is_own(data))) {
        let mut encoder = Encoder::default();
        parts().for_each(|part| encoder.part(part, &mut chunks));
        encoder.close(&mut chunks);
        return chunks;
    }
    for message in answer {
        chunks.extend((message.role == Role::Assistant).then(|| json!({"type": "start-step"})));
        message.parts.iter().for_each(|part| translate(part, &mut chunks));
    }
    chunks
}

/// A part of an answer that was not given in this format.
fn translate(part: &Part, chunks: &mut Vec<Value>) {
    let mut block = |kind: BlockKind, text: &str| {
        let mut delta = kind.chunk("delta", "0");
        delta["delta"] = text.into();
        chunks.extend([kind.chunk("start", "0"), delta, kind.chunk("end", "0")]);
    };
    match &part.kind {
        PartKind::Text { text, sources, .. } => {
            block(BlockKind::Text, text);
            chunks.extend(Source::distinct(sources).map(source_chunk));
        }
        PartKind::Reasoning { text, .. } if !text.is_empty() => block(BlockKind::Reasoning, text),
        PartKind::ToolCall(call) => chunks.push(json!({
            "type": "tool-input-available",
            "toolCallId": call.call_id,
            "toolName": call.tool,
            "input": call.arguments,
        })),
        PartKind::ToolResult(result) => {
            let mut chunk = match result.is_error {
                true => json!({"type": "tool-output-error", "errorText": result.output}),
                false => {
                    json!({"type": "tool-output-available", "output": tool_output(&result.output)})
                }
            };
            chunk["toolCallId"] = result.call_id.as_str().into();
            chunks.push(chunk);
        }
        PartKind::File(_) => chunks.extend(ui_parts(std::slice::from_ref(part))),
        PartKind::Data(data) => chunks.extend(data_chunk(data)),
        _ => {}
    }
}
