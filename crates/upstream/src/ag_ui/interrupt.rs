//! Interrupts as requests for input, and decisions as their answers.

use runstream_protocol::{Decision, InputReason};
use serde_json::{Value, json};

use super::frame::text;

/// The custom event that is an interrupt of LangGraph's, where the run's outcome has none.
pub(super) const ON_INTERRUPT: &str = "on_interrupt";

/// The tool of the call that stands for an interrupt which is no approval.
pub(super) const TOOL: &str = "interrupt";

/// An interrupt, as a run's outcome has it.
#[derive(Clone, Copy)]
pub struct Interrupt<'a>(pub &'a Value);

impl<'a> Interrupt<'a> {
    /// Those of a `RUN_FINISHED`.
    pub fn all(finished: &'a Value) -> impl Iterator<Item = Self> + Clone {
        finished["outcome"]["interrupts"].as_array().into_iter().flatten().map(Self)
    }

    /// What an entry of `resume` names it by.
    pub fn id(self) -> &'a str {
        text(self.0, "id")
    }

    /// The call that it asks approval for, if that is what it does.
    pub(super) fn approves(self) -> Option<&'a str> {
        let takes_yes_or_no = self.0["responseSchema"]["properties"]["approved"].is_object();
        self.0["toolCallId"].as_str().filter(|_| self.0["reason"] == "tool_call" || takes_yes_or_no)
    }

    /// The one among `all` that a request for input on this call stands for.
    pub fn of_call(mut all: impl Iterator<Item = Self> + Clone, call_id: &str) -> Option<Self> {
        let approval = all.clone().find(|it| it.approves() == Some(call_id));
        approval.or_else(|| all.find(|it| it.id() == call_id))
    }

    /// The arguments of the call that stands for it.
    pub(super) fn as_question(self) -> Value {
        let question = self.0["message"].as_str().unwrap_or(text(self.0, "reason"));
        json!({"question": question, "interrupt": self.0})
    }

    /// The entry of `resume` for a decision. The page's own entry is used if it says the same,
    /// since it may say more.
    pub(super) fn answer(self, decision: &Decision, reason: InputReason) -> Value {
        let sent = decision.fields().and_then(|fields| fields.get("resume"));
        if let (Some(sent), Some(fields)) = (sent, decision.fields())
            && sent["interruptId"] == self.id()
            && decision_of(sent, reason).with_fields(fields.clone()) == *decision
        {
            return sent.clone();
        }
        let payload = match decision {
            Decision::Answer { output, .. } => output.clone(),
            Decision::Approve { arguments: None, .. } => json!({"approved": true}),
            Decision::Approve { arguments, .. } => {
                json!({"approved": true, "editedArgs": arguments})
            }
            Decision::Deny { reason: why, .. } if reason == InputReason::Approval => match why {
                Some(why) => json!({"approved": false, "reason": why}),
                None => json!({"approved": false}),
            },
            _ => return json!({"interruptId": self.id(), "status": "cancelled"}),
        };
        json!({"interruptId": self.id(), "status": "resolved", "payload": payload})
    }
}

/// What an entry of `resume` decides. The agent defines the payload, so an approval is granted
/// unless the payload plainly refuses it.
pub fn decision_of(entry: &Value, reason: InputReason) -> Decision {
    let payload = &entry["payload"];
    match (reason, &payload["editedArgs"]) {
        _ if entry["status"] != "resolved" => Decision::deny(""),
        (InputReason::Approval, _) if payload["approved"] == false || *payload == false => {
            Decision::deny(text(payload, "reason"))
        }
        (InputReason::Approval, Value::Null) => Decision::approve(),
        (InputReason::Approval, arguments) => Decision::approve_with(arguments.clone()),
        _ => Decision::answer(payload.clone()),
    }
}

/// The answer that LangGraph's pages put in `forwardedProps`. JSON in a string is read as JSON.
pub fn legacy_answer(forwarded_props: &Value) -> Option<Value> {
    match &forwarded_props["command"]["resume"] {
        Value::Null => None,
        answer => Some(answer.as_str().and_then(|it| it.parse().ok()).unwrap_or(answer.clone())),
    }
}

/// The arguments of the call that stands for an `on_interrupt` event with this value.
pub(super) fn legacy_question(value: &Value) -> Value {
    let value = value.as_str().and_then(|it| it.parse().ok()).unwrap_or(value.clone());
    let words = [&value, &value["message"], &value["question"]].into_iter().find_map(Value::as_str);
    json!({"question": words.map_or_else(|| value.to_string(), str::to_owned), "interrupt": value})
}

/// What goes in `forwardedProps.command.resume` for a decision.
pub(super) fn legacy_resume(decision: &Decision) -> Value {
    match decision {
        Decision::Answer { output, .. } if !output.is_null() => output.clone(),
        _ => json!({"__agui_cancelled__": true}),
    }
}
