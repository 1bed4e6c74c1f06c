//! AG-UI's `RunAgentInput`.

use runstream_protocol::{
    Decision, InputReason, InputRequest, Message, Part, PartKind, RunOptions, SessionId,
    api::CallDecision,
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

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
    #[schemars(with = "Option<Vec<Value>>")]
    tools: Option<Vec<ClientTool>>,
    /// Facts for the model, which follow the user's message.
    #[schemars(with = "Option<Vec<Value>>")]
    context: Option<Vec<Fact>>,
    /// Answers to interrupts.
    #[schemars(with = "Option<Vec<Value>>")]
    resume: Option<Vec<Resume>>,
    /// The application's state, which the model is told with the `context`.
    #[serde(default)]
    state: Value,
    /// `toolChoice`, `temperature`, `maxOutputTokens` and `stopSequences` are honoured, and other
    /// model settings refused. The rest is for the middleware on the way, and is not read.
    #[serde(default)]
    forwarded_props: Value,
    #[serde(flatten)]
    others: Map<String, Value>,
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
    pub(super) fn take_options(&mut self) -> Result<RunOptions, ApiError> {
        let mut options = RunOptions::default();
        options.client_tools = self.tools.take().into_iter().flatten().map(Into::into).collect();
        let mut others = std::mem::take(&mut self.others);
        others.retain(|name, _| !matches!(name.as_str(), "protocolVersion" | "parentRunId"));
        settings::apply("", others, &mut options)?;
        if let Value::Object(mut forwarded) = self.forwarded_props.take() {
            forwarded.retain(|name, _| settings::is_setting(name));
            settings::apply("forwardedProps.", forwarded, &mut options)?;
        }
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
        let content = self.get("content").unwrap_or(&Value::Null);
        let content = Option::<Content<Value>>::deserialize(content)
            .map_err(|error| ApiError::invalid(format!("A `content` is not valid: {error}.")))?;
        let parts = content.map(|content| content.into_parts(part)).transpose()?;
        Ok(Message::new(role(self.role()), parts.unwrap_or_default()))
    }
}

fn part(part: Value) -> Result<Part, ApiError> {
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
