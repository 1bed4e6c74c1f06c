//! AG-UI's `RunAgentInput`.

use runstream_protocol::{
    Decision, InputReason, InputRequest, Message, Part, SessionId, ToolDefinition,
    api::CallDecision,
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::{
    error::ApiError,
    formats::{
        content::{ClientTool, Content, file, file_at, unsupported_part},
        thread::{Thread, input_of, role},
    },
};

/// A message as the client holds it. It is kept whole, because a snapshot gives it back.
pub(super) type Held = Map<String, Value>;

pub(super) fn field<'a>(message: &'a Held, name: &str) -> &'a str {
    message.get(name).and_then(Value::as_str).unwrap_or_default()
}

/// AG-UI's `RunAgentInput`. `state` and `forwardedProps` are ignored.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct AgUiRequest {
    /// The thread, which is a session.
    pub(super) thread_id: SessionId,
    pub(super) run_id: String,
    pub(super) messages: Vec<Held>,
    /// Tools that the client runs.
    #[schemars(with = "Option<Vec<Value>>")]
    tools: Option<Vec<ClientTool>>,
    /// Facts for the model, which follow the user's message.
    #[schemars(with = "Option<Vec<Value>>")]
    context: Option<Vec<Fact>>,
    /// Answers to interrupts.
    #[schemars(with = "Option<Vec<Value>>")]
    resume: Option<Vec<Resume>>,
}

#[derive(Deserialize)]
struct Fact {
    description: String,
    value: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Resume {
    interrupt_id: String,
    status: ResumeStatus,
    #[serde(default)]
    payload: Value,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
enum ResumeStatus {
    Resolved,
    Cancelled,
}

impl AgUiRequest {
    pub(super) fn take_tools(&mut self) -> Vec<ToolDefinition> {
        self.tools.take().into_iter().flatten().map(Into::into).collect()
    }

    /// The messages that are new to the session.
    pub(super) fn input(&self, thread: &Thread<'_>) -> Result<Vec<Message>, ApiError> {
        let held = self.messages.iter().collect();
        let unseen = thread.unseen(held, |one| field(one, "id"), |one| field(one, "role"));
        let mut input = input_of(unseen.into_iter().map(message))?;
        if let (Some(last), Some(facts @ [_, ..])) = (input.last_mut(), self.context.as_deref()) {
            let lines = facts.iter().map(|fact| format!("\n{}: {}", fact.description, fact.value));
            let lines: String = lines.collect();
            last.parts.push(Part::text(format!("\n\nContext from the application:{lines}")));
        }
        Ok(input)
    }

    pub(super) fn unknown_interrupt(&self, pending: &[InputRequest]) -> Option<&str> {
        let mut ids = self.resume.iter().flatten().map(|entry| entry.interrupt_id.as_str());
        ids.find(|id| pending.iter().all(|request| request.call_id.as_str() != *id))
    }

    /// An interrupt is answered in `resume`, and a client's tool by a tool message.
    pub(super) fn decisions(
        &self,
        pending: &[InputRequest],
    ) -> Result<Vec<CallDecision>, ApiError> {
        let mut decisions = Vec::new();
        for request in pending {
            let id = request.call_id.as_str();
            let entry = self.resume.iter().flatten().find(|entry| entry.interrupt_id == id);
            let result = self.messages.iter().rfind(|one| field(one, "toolCallId") == id);
            let decision = match (entry, result) {
                (Some(entry), _) => entry.decision(request.reason)?,
                (_, Some(result)) if request.reason != InputReason::Approval => {
                    match field(result, "error") {
                        "" => Decision::answer(message(result)?.text()),
                        error => Decision::fail(error),
                    }
                }
                _ => continue,
            };
            decisions.push(CallDecision::new(id, decision));
        }
        Ok(decisions)
    }
}

impl Resume {
    fn decision(&self, reason: InputReason) -> Result<Decision, ApiError> {
        let payload = &self.payload;
        if self.status == ResumeStatus::Cancelled {
            return Ok(Decision::deny(""));
        }
        if reason != InputReason::Approval {
            return Ok(Decision::answer(payload.clone()));
        }
        match (payload["approved"].as_bool(), &payload["editedArgs"]) {
            (Some(true), Value::Null) => Ok(Decision::approve()),
            (Some(true), arguments) => Ok(Decision::approve_with(arguments.clone())),
            (Some(false), _) => Ok(Decision::deny(payload["reason"].as_str().unwrap_or_default())),
            (None, _) => {
                Err(ApiError::invalid("An approval's `payload` needs `approved`: true or false."))
            }
        }
    }
}

fn message(held: &Held) -> Result<Message, ApiError> {
    let content =
        Option::<Content<Value>>::deserialize(held.get("content").unwrap_or(&Value::Null))
            .map_err(|error| ApiError::invalid(format!("A `content` is not valid: {error}.")))?;
    let parts = content.map(|content| content.into_parts(part)).transpose()?;
    Ok(Message::new(role(field(held, "role")), parts.unwrap_or_default()))
}

fn part(part: Value) -> Result<Part, ApiError> {
    let (kind, source) = (part["type"].as_str().unwrap_or_default(), &part["source"]);
    match (kind, part["text"].as_str(), source["value"].as_str()) {
        ("text", Some(text), _) => Ok(Part::text(text)),
        ("image" | "document", _, Some(data)) if source["type"] == "data" => {
            file(source["mimeType"].as_str().unwrap_or_default(), data, None)
        }
        ("image" | "document", _, Some(url)) => file_at(url, None),
        _ => Err(unsupported_part(kind)),
    }
}
