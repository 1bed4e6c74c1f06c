use std::collections::HashMap;

use serde_json::{Map, Value};

use crate::{Message, Part, PartKind, Role, ToolCall, ToolResult};

const NO_RESULT: &str = "No result was recorded for this call. It may or may not have run.";

/// Brings a caller's history into the shape that a run's own messages have: no message is empty,
/// arguments are objects, and each assistant message with calls is followed by one `tool` message
/// that answers each of them, in order. A history already in that shape is returned unchanged.
pub fn legal_history(messages: Vec<Message>) -> Vec<Message> {
    let mut legal = Vec::with_capacity(messages.len());
    let mut turn = OpenTurn::default();
    for mut message in messages {
        if message.role == Role::Assistant {
            turn.close(&mut legal);
            message.parts.retain(|part| !matches!(part.kind, PartKind::ToolResult(_)));
            message.parts.iter_mut().for_each(require_object_arguments);
            turn.calls = message.tool_calls().cloned().collect();
            turn.results = turn.calls.iter().map(|call| (call.call_id.clone(), None)).collect();
            legal.extend(Some(message).filter(has_content));
        } else {
            turn.take(message);
        }
    }
    turn.close(&mut legal);
    legal
}

/// False for a message that every provider would refuse as blank.
pub fn has_content(message: &Message) -> bool {
    message.parts.iter().any(|part| match &part.kind {
        PartKind::Text { text, sources } => !text.trim().is_empty() || !sources.is_empty(),
        PartKind::Reasoning { .. } => false,
        _ => true,
    })
}

fn require_object_arguments(part: &mut Part) {
    if let PartKind::ToolCall(call) = &mut part.kind
        && !call.arguments.is_object()
    {
        let written = std::mem::replace(&mut call.arguments, Value::Object(Map::new()));
        call.unparsed_arguments = (!written.is_null()).then(|| written.to_string());
    }
}

/// What follows one assistant message.
#[derive(Default)]
struct OpenTurn {
    calls: Vec<ToolCall>,
    results: HashMap<crate::CallId, Option<Part>>,
    others: Vec<Message>,
}

impl OpenTurn {
    fn take(&mut self, message: Message) {
        let mut rest = Vec::with_capacity(message.parts.len());
        for part in message.parts {
            match &part.kind {
                PartKind::ToolResult(result) => match self.results.get_mut(&result.call_id) {
                    Some(slot @ None) => *slot = Some(part),
                    // It answers no open call, so it can only be passed on as text.
                    _ => rest
                        .push(Part::text(format!("Result of {}: {}", result.tool, result.output))),
                },
                PartKind::Text { .. } | PartKind::File(_) | PartKind::Data(_) => rest.push(part),
                _ => {}
            }
        }
        let role = if message.role == Role::System { Role::System } else { Role::User };
        self.others.extend(Some(Message::new(role, rest)).filter(has_content));
    }

    fn close(&mut self, legal: &mut Vec<Message>) {
        let Self { calls, mut results, others } = std::mem::take(self);
        if !calls.is_empty() {
            let answers = calls.into_iter().map(|call| {
                let found = results.remove(&call.call_id).flatten();
                found.unwrap_or_else(|| {
                    ToolResult::new(call.call_id, call.tool, NO_RESULT, true).into()
                })
            });
            legal.push(Message::new(Role::Tool, answers.collect()));
        }
        legal.extend(others);
    }
}
