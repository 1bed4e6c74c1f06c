//! Tools for a model whose chat template knows about them.

use std::collections::HashMap;

use runstream_protocol::{Message, Role, ToolCall, ToolDefinition};
use serde_json::{Value, json};

use super::{CallFormat, Turns, result_text, template::Template, visible_text};
use crate::vocabulary::Vocabulary;

/// Learns how the model writes a call by having its template write one. `None` if the template
/// leaves out tools or calls, or does not write a name and then the arguments as JSON.
pub(super) fn call_format(template: &Template, vocabulary: &Vocabulary) -> Option<CallFormat> {
    const NAME: &str = "probe_tool";
    const ARGUMENTS: &str = r#"{"probe_key": "probe_value"}"#;
    let schema = json!({"type": "object", "properties": {"probe_key": {"type": "string"}}});
    let tools = definitions(&[ToolDefinition::new(NAME, "Probes.", schema)]);
    let call = ToolCall::new("probe", NAME, serde_json::from_str(ARGUMENTS).ok()?);
    let exchange = [Message::user("Go."), Message::new(Role::Assistant, vec![call.into()])];

    let asked = template.render(&turns("", &exchange[..1]), &tools, true).ok()?;
    let called = template.render(&turns("", &exchange), &tools, false).ok()?;
    let (open, rest) = called.strip_prefix(&asked)?.split_once(NAME)?;
    let (middle, rest) = rest.split_once(ARGUMENTS)?;
    let end = vocabulary.stop_texts().filter_map(|stop| rest.find(&stop)).min()?;
    let (open, close) = (open.trim_start(), rest[..end].trim_end());
    (asked.contains(NAME) && !open.is_empty() && !middle.is_empty()).then(|| CallFormat {
        open: open.into(),
        middle: middle.into(),
        close: close.into(),
        is_native: true,
    })
}

/// The `tools` variable of a template.
pub(super) fn definitions(tools: &[ToolDefinition]) -> Value {
    let entries = tools.iter().map(|tool| {
        let function =
            json!({"name": tool.name, "description": tool.description, "parameters": tool.parameters});
        json!({"type": "function", "function": function})
    });
    if tools.is_empty() { Value::Null } else { entries.collect() }
}

/// The `messages` variable of a template.
pub(super) fn turns(system: &str, messages: &[Message]) -> Value {
    let mut turns = Turns::new(system);
    // The runtime's ids are long and random. Some templates insist on nine characters.
    let mut ids = HashMap::new();
    let mut id = |call_id| {
        let next = ids.len();
        format!("call{:05}", ids.entry(call_id).or_insert(next))
    };
    for message in messages {
        let text = visible_text(message);
        let calls = message.tool_calls().map(|call| {
            let function = json!({"name": call.tool, "arguments": call.arguments});
            json!({"id": id(&call.call_id), "type": "function", "function": function})
        });
        let calls: Vec<_> = calls.collect();
        match message.role {
            Role::User => turns.say("user", &text),
            Role::Assistant if calls.is_empty() => turns.say("assistant", &text),
            Role::Assistant => {
                turns.push(json!({"role": "assistant", "content": text, "tool_calls": calls}));
            }
            _ => {}
        }
        for result in message.tool_results() {
            let (id, content) = (id(&result.call_id), result_text(result));
            turns.push(json!({"role": "tool", "tool_call_id": id, "name": result.tool, "content": content}));
        }
    }
    turns.into_value()
}
