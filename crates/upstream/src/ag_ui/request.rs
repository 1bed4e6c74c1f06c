//! The `RunAgentInput` for a branch.

use runstream_agent::UpstreamRequest;
use runstream_protocol::{Decided, InputReason, Role};
use serde_json::{Map, Value, json};

use super::{
    frame::remove,
    history::History,
    interrupt::{Interrupt, ON_INTERRUPT, legacy_resume},
    thread::thread_id,
    transcript::Transcript,
};

/// What the agent is told of the conversation.
pub(super) struct Sent {
    pub(super) transcript: Transcript,
    /// The page's, if it has sent one since the agent last answered.
    pub(super) new_state: Option<Value>,
    resume: Vec<Value>,
    legacy_resume: Option<Value>,
}

impl Sent {
    pub(super) fn new(request: &UpstreamRequest<'_>) -> Self {
        let mut history = History::default();
        for (at, message) in request.messages.iter().enumerate() {
            history.add(message, &format!("{}-{at}", request.thread_id()));
        }
        let (mut resume, mut legacy) = (Vec::new(), None);
        for Decided { call, decision } in request.decisions {
            let id = call.call_id.as_str();
            if let Some(interrupt) = Interrupt::of_call(Interrupt::all(&history.finished), id) {
                let is_approval = interrupt.approves() == Some(id);
                let reason =
                    if is_approval { InputReason::Approval } else { InputReason::Question };
                resume.push(interrupt.answer(decision, reason));
                // The agent writes the result of a call that was denied.
                history.unframed.retain(|result| result.call_id != call.call_id);
            } else if id == ON_INTERRUPT {
                legacy = Some(legacy_resume(decision));
            }
        }
        let has_answered = request.messages.last().is_some_and(|last| last.role != Role::User);
        let is_fresh =
            !has_answered || request.decisions.iter().any(|it| it.decision.fields().is_some());
        let new_state = request.options.fields.get("state").filter(|_| is_fresh).cloned();
        Self { transcript: history.finish(), new_state, resume, legacy_resume: legacy }
    }
}

pub(crate) fn request(request: &UpstreamRequest<'_>) -> Result<Value, String> {
    let (sent, fields) = (Sent::new(request), &request.options.fields);
    let list = |name: &str| fields.get(name).and_then(Value::as_array).cloned().unwrap_or_default();
    let mut tools = list("tools");
    tools.extend(request.options.client_tools.iter().map(|tool| {
        json!({"name": tool.name, "description": tool.description, "parameters": tool.parameters})
    }));
    let messages = sent.transcript.messages().filter(|message| message["role"] != "activity");
    let mut input = json!({
        "threadId": thread_id(request),
        "runId": request.id,
        "protocolVersion": "1.0",
        "state": sent.new_state.as_ref().or(sent.transcript.state()).unwrap_or(&json!({})),
        "messages": messages.collect::<Vec<_>>(),
        "tools": tools,
        "context": list("context"),
        "forwardedProps": forwarded_props(request, sent.legacy_resume),
    });
    if !sent.resume.is_empty() {
        input["resume"] = sent.resume.into();
    }
    Ok(input)
}

fn forwarded_props(request: &UpstreamRequest<'_>, legacy_resume: Option<Value>) -> Value {
    let fields = &request.options.fields;
    // Any other field joins the props. A front end of another format may use these names too.
    let has_place = |name: &str, value: &Value| match name {
        "state" | "forwardedProps" => true,
        "context" | "tools" => value.is_array(),
        "resume" | "result" => !request.decisions.is_empty(),
        _ => false,
    };
    let others = fields.iter().filter(|(name, value)| !has_place(name, value));
    let forwarded = fields.get("forwardedProps").and_then(Value::as_object).into_iter().flatten();
    let props = others.chain(forwarded).map(|(name, value)| (name.clone(), value.clone()));
    let mut props = Value::Object(props.collect::<Map<_, _>>());
    // Only a decision answers an interrupt, so that the log shows who was allowed what.
    if let Some(command) = props.get_mut("command") {
        remove(command, "resume");
    }
    match (legacy_resume, props.get_mut("command")) {
        (Some(answer), Some(Value::Object(command))) => {
            drop(command.insert("resume".into(), answer))
        }
        (Some(answer), _) => props["command"] = json!({"resume": answer}),
        (None, _) => {}
    }
    props["runstream"] = request.caller();
    props
}
