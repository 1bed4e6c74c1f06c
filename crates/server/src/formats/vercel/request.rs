//! What `useChat` posts.

use std::collections::BTreeMap;

use runstream_protocol::{
    Decision, InputRequest, Message, Part, RunOptions, SessionId, api::CallDecision,
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::{
    error::ApiError,
    formats::{
        content::{ClientTool, file_at},
        context, settings,
        thread::{HistoryMessage, role},
    },
};

/// The body that the AI SDK's `DefaultChatTransport` sends, with what assistant-ui adds to it.
/// Any other field is refused if its value could change the answer.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct UiChatRequest {
    /// The chat, which is a session.
    pub(super) id: SessionId,
    #[schemars(with = "Option<Vec<Value>>")]
    messages: Option<Vec<UiMessage>>,
    /// The last message alone, in place of `messages`.
    #[schemars(with = "Option<Value>")]
    message: Option<UiMessage>,
    trigger: Option<String>,
    pub(super) message_id: Option<String>,
    /// Tools that the client runs, by name, each with `description` and `parameters`.
    #[schemars(with = "Option<BTreeMap<String, Value>>")]
    tools: Option<BTreeMap<String, ClientTool>>,
    /// What the page tells the model, which follows the user's message.
    system: Option<String>,
    /// `temperature`, `maxOutputTokens`, `stopSequences` and `toolChoice`, for this turn.
    call_settings: Option<Map<String, Value>>,
    #[serde(flatten)]
    settings: Map<String, Value>,
}

impl UiChatRequest {
    pub(super) fn take_messages(&mut self) -> Vec<UiMessage> {
        self.messages.take().into_iter().flatten().chain(self.message.take()).collect()
    }

    pub(super) fn take_options(&mut self) -> Result<RunOptions, ApiError> {
        let mut options = RunOptions::default();
        for (name, mut tool) in self.tools.take().into_iter().flatten() {
            tool.name = name;
            options.client_tools.push(tool.into());
        }
        settings::apply("", std::mem::take(&mut self.settings), &mut options)?;
        let call_settings = self.call_settings.take().unwrap_or_default();
        settings::apply("callSettings.", call_settings, &mut options)?;
        Ok(options)
    }

    pub(super) fn context(&self) -> Option<Part> {
        let system = self.system.as_deref().filter(|text| !text.trim().is_empty());
        context::part(system.map(|text| ("Instructions", text)))
    }

    /// Whether the request has only `message`, and so says nothing of what came before.
    pub(super) fn has_no_history(&self) -> bool {
        self.messages.is_none()
    }

    pub(super) fn regenerates(&self) -> bool {
        self.trigger.as_deref() == Some("regenerate-message")
    }
}

#[derive(Deserialize)]
pub(super) struct UiMessage {
    #[serde(default)]
    pub(super) id: String,
    pub(super) role: String,
    parts: Vec<Value>,
    #[serde(default)]
    pub(super) metadata: Value,
}

impl HistoryMessage for UiMessage {
    fn id(&self) -> &str {
        &self.id
    }

    fn role(&self) -> &str {
        &self.role
    }

    /// Its text and files. The other kinds of part are for showing.
    fn read(&self) -> Result<Message, ApiError> {
        let parts = self.parts.iter().filter_map(|part| {
            let field = |name: &str| part[name].as_str();
            match field("type")? {
                "text" => Some(Ok(Part::text(field("text")?))),
                "file" => {
                    let name = field("filename").map(str::to_owned);
                    Some(file_at(field("url").unwrap_or_default(), name))
                }
                _ => None,
            }
        });
        Ok(Message::new(role(&self.role), parts.collect::<Result<_, _>>()?))
    }
}

impl UiMessage {
    /// Only calls that still wait are read, so what the client says of any other changes nothing.
    pub(super) fn decisions(&self, pending: &[InputRequest]) -> Vec<CallDecision> {
        let decided = pending.iter().filter_map(|request| {
            let id = request.call_id.as_str();
            let part = self.parts.iter().find(|part| part["toolCallId"] == id)?;
            let decision = decision(part).filter(|decision| decision.fits(request.reason))?;
            Some(CallDecision::new(id, decision))
        });
        decided.collect()
    }
}

fn decision(part: &Value) -> Option<Decision> {
    let approval = &part["approval"];
    Some(match part["state"].as_str()? {
        "approval-responded" if approval["approved"].as_bool()? => Decision::approve(),
        "approval-responded" => Decision::deny(approval["reason"].as_str().unwrap_or_default()),
        "output-available" => Decision::answer(part["output"].clone()),
        "output-error" => Decision::fail(part["errorText"].as_str().unwrap_or("The tool failed.")),
        _ => return None,
    })
}
