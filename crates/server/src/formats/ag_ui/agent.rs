//! The state of one agent in an AG-UI stream, and the events that need no other.

use runstream_protocol::{
    CallId, Data, DelegationId, Event, EventKind, InputReason, InputRequest, ToolCall,
};
use serde_json::{Value, json};

use crate::formats::{
    content::without_nulls,
    step::{Block, BlockKind, Step},
};

/// Where the top agent, or one sub-agent, stands in the stream.
#[derive(Default)]
pub(super) struct AgentState {
    pub(super) subagent: Option<DelegationId>,
    /// A sub-agent's `SUBAGENT_STARTED`.
    pub(super) start: Option<Value>,
    pub(super) step: Step,
    pub(super) steps: u32,
    /// The messages of the step in flight.
    pub(super) drafts: Vec<String>,
    /// The one among them that carries the step's calls.
    pub(super) parent_message: Option<String>,
    /// The step's calls whose turn has not come. A client runs any call of its own that it sees.
    pub(super) unsent: Vec<ToolCall>,
    pub(super) asked: Vec<CallId>,
    pub(super) activities: usize,
}

pub(super) fn block_events(block: &Block, opens: bool) -> Vec<Value> {
    let id = &block.id;
    let plain = |kind: &str| json!({"type": kind, "messageId": id});
    let start = |kind: &str, role: &str| json!({"type": kind, "messageId": id, "role": role});
    match (block.kind, opens) {
        (BlockKind::Text, true) => vec![start("TEXT_MESSAGE_START", "assistant")],
        (BlockKind::Text, false) => vec![plain("TEXT_MESSAGE_END")],
        (BlockKind::Reasoning, true) => {
            vec![plain("REASONING_START"), start("REASONING_MESSAGE_START", "reasoning")]
        }
        (BlockKind::Reasoning, false) => {
            vec![plain("REASONING_MESSAGE_END"), plain("REASONING_END")]
        }
    }
}

impl AgentState {
    pub(super) fn step_event(&self, kind: &str) -> Value {
        json!({"type": kind, "stepName": format!("step {}", self.steps)})
    }

    /// The id of a new activity, which is a message of the step in flight.
    pub(super) fn activity_id(&mut self) -> String {
        self.activities += 1;
        let id = format!("{}-activity-{}", self.step.attempt(), self.activities);
        self.drafts.push(id.clone());
        id
    }

    /// Marks an event or a message as this agent's.
    pub(super) fn attribute(&self, mut object: Value) -> Value {
        if let Some(subagent) = &self.subagent {
            object["subagentRunId"] = json!(subagent);
        }
        object
    }
}

pub(super) fn interrupt(request: &InputRequest) -> Value {
    let (reason, message, schema) = if request.reason == InputReason::Approval {
        let properties = json!({
            "approved": {"type": "boolean"},
            "editedArgs": {"type": "object"},
            "reason": {"type": "string"},
        });
        let schema = json!({"type": "object", "properties": properties, "required": ["approved"]});
        ("tool_call", format!("Allow {}?", request.tool), schema)
    } else if request.reason.is_from_tool() {
        let prompt = &request.prompt;
        let lines: Vec<_> = prompt.message.iter().chain(&prompt.url).map(String::as_str).collect();
        ("input_required", lines.join("\n"), prompt.schema.clone().unwrap_or_default().into())
    } else {
        let question = request.arguments["question"].as_str().unwrap_or(&request.tool);
        ("input_required", question.to_owned(), json!({"type": "string"}))
    };
    json!({
        "id": request.call_id,
        "toolCallId": request.call_id,
        "reason": reason,
        "message": message,
        "responseSchema": schema,
    })
}

/// Data from a tool, or from an outside agent of another format.
pub(super) fn data_event(data: &Data) -> Option<Value> {
    if data.echo {
        return None;
    }
    let mut event = json!({"type": "CUSTOM", "name": data.name, "value": data.value});
    if data.id.is_some() || data.call_id.is_some() {
        event["metadata"] = without_nulls(json!({"id": data.id, "toolCallId": data.call_id}));
    }
    Some(event)
}

/// Data, progress and notices, which the format has no events for.
pub(super) fn custom(event: &Event) -> Option<Value> {
    if let EventKind::Data { data, .. } = &event.kind {
        return data_event(data);
    }
    let is_custom = matches!(
        event.kind,
        EventKind::ToolOutputDelta { .. }
            | EventKind::Log { .. }
            | EventKind::StepDiscarded { .. }
            | EventKind::ContextSetAside { .. }
            | EventKind::UserMessage { unanswered: true, .. }
    );
    let name = || format!("runstream.{}", event.kind.type_name());
    is_custom.then(|| json!({"type": "CUSTOM", "name": name(), "value": event}))
}
