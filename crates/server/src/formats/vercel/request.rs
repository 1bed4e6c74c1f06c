//! What `useChat` posts.

use std::collections::BTreeMap;

use runstream_protocol::{
    Decision, InputRequest, Message, Part, RunOptions, SessionId, api::CallDecision,
};
use runstream_upstream::{
    ai_sdk::{FORMAT, Sent, from_ui_message},
    endpoint_id,
};
use schemars::JsonSchema;
use serde::{Deserialize, de::DeserializeOwned};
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
/// Any other field is a model setting, or else is stored with the run, for tools. An outside agent is
/// sent them all.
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
    pub(super) trigger: Option<String>,
    pub(super) message_id: Option<String>,
    /// Tools that the client runs, by name, each with `description` and `parameters`.
    #[schemars(with = "Option<BTreeMap<String, Value>>")]
    tools: Option<Value>,
    /// What the page tells the model, which follows the user's message.
    #[schemars(with = "Option<String>")]
    system: Option<Value>,
    /// `temperature`, `maxOutputTokens`, `stopSequences` and `toolChoice`, for this turn.
    #[schemars(with = "Option<Map<String, Value>>")]
    call_settings: Option<Value>,
    #[serde(flatten)]
    fields: Map<String, Value>,
}

fn parse<T: DeserializeOwned + Default>(name: &str, value: Option<Value>) -> Result<T, ApiError> {
    let parsed = value.map(serde_json::from_value).transpose();
    let parsed =
        parsed.map_err(|why| ApiError::invalid(format!("`{name}` is not valid: {why}.")))?;
    Ok(parsed.unwrap_or_default())
}

impl UiChatRequest {
    /// `format` is the agent's, if it runs elsewhere.
    pub(super) fn take_messages(&mut self, format: Option<&str>) -> Vec<UiMessage> {
        let mut messages = self.messages.take().unwrap_or_default();
        messages.extend(self.message.take());
        if format == Some(FORMAT) {
            for message in &mut messages {
                let (id, metadata) = (message.id.clone(), message.metadata.take());
                message.sent = Some(Sent { id, metadata, ..Sent::default() });
            }
        }
        messages
    }

    /// The run's options, and what the page tells the model.
    pub(super) fn take_options(
        &mut self,
        format: Option<&str>,
    ) -> Result<(RunOptions, Option<Part>), ApiError> {
        let mut options = RunOptions::default();
        let tools = self.tools.take_if(|_| format != Some(FORMAT));
        for (name, mut tool) in parse::<BTreeMap<String, ClientTool>>("tools", tools)? {
            tool.name = name;
            options.client_tools.push(tool.into());
        }
        let fields = std::mem::take(&mut self.fields);
        let (system, call_settings) = (self.system.take(), self.call_settings.take());
        if format.is_some() {
            let named =
                [("tools", self.tools.take()), ("system", system), ("callSettings", call_settings)];
            options.fields = fields;
            options
                .fields
                .extend(named.into_iter().filter_map(|(name, it)| Some((name.into(), it?))));
            return Ok((options, None));
        }
        // With `config`, assistant-ui asks for another model.
        let is_setting = |name: &str| settings::is_setting(name) || name == "config";
        let (settings, fields) = fields.into_iter().partition(|(name, _)| is_setting(name));
        options.fields = fields;
        settings::apply("", settings, &mut options)?;
        settings::apply("callSettings.", parse("callSettings", call_settings)?, &mut options)?;
        let system: String = parse("system", system)?;
        let facts = Some(("Instructions", system.as_str())).filter(|it| !it.1.trim().is_empty());
        Ok((options, context::part(facts)))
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
    pub(super) parts: Vec<Value>,
    #[serde(default)]
    pub(super) metadata: Value,
    /// Present if the agent is to get the message back as it is.
    #[serde(skip)]
    pub(super) sent: Option<Sent>,
}

impl HistoryMessage for UiMessage {
    fn id(&self) -> &str {
        &self.id
    }

    fn role(&self) -> &str {
        &self.role
    }

    /// For a model of ours, its text and files. The other kinds of part are for showing.
    fn read(&self) -> Result<Message, ApiError> {
        if let Some(sent) = &self.sent {
            return Ok(from_ui_message(role(&self.role), &self.parts, sent));
        }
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
            let id = &request.call_id;
            let shown = if self.sent.is_some() { endpoint_id(id) } else { id.as_str() };
            let part = self.parts.iter().rfind(|part| part["toolCallId"] == shown)?;
            let decision = decision(part).filter(|decision| decision.fits(request.reason))?;
            Some(CallDecision::new(id.clone(), decision))
        });
        decided.collect()
    }

    /// Whether it has an approval or a denial that the agent has not been seen to act on.
    pub(super) fn has_responded(&self) -> bool {
        self.parts.iter().any(|part| part["state"] == "approval-responded")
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
