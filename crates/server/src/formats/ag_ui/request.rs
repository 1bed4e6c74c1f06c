//! AG-UI's `RunAgentInput`.

use runstream_protocol::{
    Decision, InputReason, InputRequest, Message, Part, PartKind, RunOptions, SessionId,
    api::CallDecision,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::{
    error::ApiError,
    formats::{
        content::{ClientTool, Content, file, file_at, unsupported_part},
        context, settings,
        thread::{HistoryMessage, role},
    },
};

/// A message as the client holds it. It is kept whole, because a snapshot gives it back.
pub(super) type Held = Map<String, Value>;

pub(super) fn field<'a>(message: &'a Held, name: &str) -> &'a str {
    message.get(name).and_then(Value::as_str).unwrap_or_default()
}

/// AG-UI's `RunAgentInput`. Any other field is refused if its value could change the answer.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct AgUiRequest {
    /// The thread, which is a session.
    pub(super) thread_id: SessionId,
    pub(super) run_id: String,
    pub(super) messages: Vec<Held>,
    /// Tools that the client runs.
    pub(super) tools: Option<Vec<Value>>,
    /// Facts for the model, which follow the user's message.
    #[schemars(with = "Option<Vec<Value>>")]
    context: Option<Vec<Fact>>,
    /// Answers to interrupts.
    #[schemars(with = "Option<Vec<Value>>")]
    pub(super) resume: Option<Vec<Resume>>,
    /// The application's state. Tools can read it, and the model is told it with the `context`.
    #[serde(default)]
    pub(super) state: Value,
    /// Tools and outside agents get it. For an agent of ours, `toolChoice`, `temperature`,
    /// `maxOutputTokens` and `stopSequences` are honoured, and other model settings refused.
    #[serde(default)]
    pub(super) forwarded_props: Value,
    #[serde(flatten)]
    others: Map<String, Value>,
}

#[derive(Deserialize, Serialize)]
struct Fact {
    description: String,
    value: String,
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Resume {
    pub(super) interrupt_id: String,
    pub(super) status: ResumeStatus,
    #[serde(default, skip_serializing_if = "Value::is_null")]
    payload: Value,
    #[serde(flatten)]
    others: Map<String, Value>,
}

#[derive(Deserialize, Serialize, PartialEq)]
#[serde(rename_all = "lowercase")]
pub(super) enum ResumeStatus {
    Resolved,
    Cancelled,
}

impl AgUiRequest {
    /// What the page sent beside its messages and tools.
    pub(super) fn fields(&self) -> Map<String, Value> {
        let fields = [
            ("state", self.state.clone()),
            ("forwardedProps", self.forwarded_props.clone()),
            ("context", json!(self.context)),
        ];
        let is_sent = |value: &Value| ![Value::Null, json!({}), json!([])].contains(value);
        let fields = fields.into_iter().filter(|(_, value)| is_sent(value));
        self.others().chain(fields.map(|(name, value)| (name.into(), value))).collect()
    }

    fn others(&self) -> impl Iterator<Item = (String, Value)> {
        let others = self.others.clone().into_iter();
        others.filter(|(name, _)| !matches!(name.as_str(), "protocolVersion" | "parentRunId"))
    }

    /// An outside agent has no model settings of ours, and reads those in the fields if it likes.
    pub(super) fn options(&self, is_outside: bool) -> Result<RunOptions, ApiError> {
        let mut options = RunOptions::default();
        for tool in self.tools.iter().flatten() {
            let tool = ClientTool::deserialize(tool)
                .map_err(|error| ApiError::invalid(format!("A tool is not valid: {error}.")))?;
            options.client_tools.push(tool.into());
        }
        if !is_outside {
            settings::apply("", self.others().collect(), &mut options)?;
            let forwarded = self.forwarded_props.as_object().into_iter().flatten();
            let forwarded = forwarded.filter(|(name, _)| settings::is_setting(name));
            let forwarded = forwarded.map(|(name, value)| (name.clone(), value.clone()));
            settings::apply("forwardedProps.", forwarded.collect(), &mut options)?;
        }
        options.fields = self.fields();
        Ok(options)
    }

    pub(super) fn context(&self) -> Option<Part> {
        let state = (!settings::is_unset(&self.state)).then(|| self.state.to_string());
        let facts = self.context.iter().flatten().map(|fact| (&*fact.description, &*fact.value));
        context::part(facts.chain(state.as_deref().map(|state| ("State", state))))
    }

    /// CopilotKit writes the answer to an approval down as the call's result too. The real one is
    /// yet to come, and takes its place.
    pub(super) fn drop_results_of_approvals(&mut self, pending: &[InputRequest]) {
        for approval in pending.iter().filter(|it| it.reason == InputReason::Approval) {
            self.messages.retain(|one| field(one, "toolCallId") != approval.call_id.as_str());
        }
    }

    pub(super) fn unknown_interrupt(&self, pending: &[InputRequest]) -> Option<&str> {
        let mut ids = self.resume.iter().flatten().map(|entry| entry.interrupt_id.as_str());
        ids.find(|id| pending.iter().all(|request| request.call_id.as_str() != *id))
    }

    /// An interrupt is answered in `resume`, and a client's tool by a tool message. A decision
    /// carries no file, so the results' files are given apart.
    pub(super) fn decisions(
        &self,
        pending: &[InputRequest],
    ) -> Result<(Vec<CallDecision>, Vec<Part>), ApiError> {
        let (mut decisions, mut files) = (Vec::new(), Vec::new());
        for request in pending {
            let id = request.call_id.as_str();
            let entry = self.resume.iter().flatten().find(|entry| entry.interrupt_id == id);
            let result = self.messages.iter().rfind(|one| field(one, "toolCallId") == id);
            let decision = match (entry, result) {
                (Some(entry), _) => entry.decision(request.reason)?,
                (_, Some(result)) if !field(result, "error").is_empty() => {
                    Decision::fail(field(result, "error"))
                }
                (_, Some(result)) => {
                    let result = result.read()?;
                    let is_file = |part: &&Part| matches!(part.kind, PartKind::File(_));
                    files.extend(result.parts.iter().filter(is_file).cloned());
                    Decision::answer(result.text())
                }
                _ => continue,
            };
            decisions.push(CallDecision::new(id, decision));
        }
        Ok((decisions, files))
    }
}

impl Resume {
    fn decision(&self, reason: InputReason) -> Result<Decision, ApiError> {
        let payload = &self.payload;
        if self.status == ResumeStatus::Cancelled {
            return Ok(Decision::deny(""));
        }
        if reason == InputReason::Authorization || reason.is_from_tool() && payload.is_null() {
            return Ok(Decision::approve());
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

impl HistoryMessage for Held {
    fn id(&self) -> &str {
        field(self, "id")
    }

    fn role(&self) -> &str {
        field(self, "role")
    }

    fn read(&self) -> Result<Message, ApiError> {
        read(self, part)
    }
}

pub(super) fn read(
    message: &Held,
    part: impl Fn(Value) -> Result<Part, ApiError>,
) -> Result<Message, ApiError> {
    let content = message.get("content").unwrap_or(&Value::Null);
    let content = Option::<Content<Value>>::deserialize(content)
        .map_err(|error| ApiError::invalid(format!("A `content` is not valid: {error}.")))?;
    let parts = content.map(|content| content.into_parts(part)).transpose()?;
    Ok(Message::new(role(message.role()), parts.unwrap_or_default()))
}

pub(super) fn part(part: Value) -> Result<Part, ApiError> {
    let (kind, source) = (part["type"].as_str().unwrap_or_default(), &part["source"]);
    match (kind, part["text"].as_str(), source["value"].as_str()) {
        ("text", Some(text), _) => Ok(Part::text(text)),
        ("image" | "document", _, Some(data)) if source["type"] == "data" => {
            let name = part["metadata"]["filename"].as_str().map(str::to_owned);
            file(source["mimeType"].as_str().unwrap_or_default(), data, name)
        }
        ("image" | "document", _, Some(url)) => file_at(url, None),
        _ => Err(unsupported_part(kind)),
    }
}
