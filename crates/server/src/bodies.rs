//! What callers send, over HTTP and the WebSocket alike.

use std::fmt;

use runstream_protocol::{
    Decision, Input, Message, RunId, RunOptions, SessionId,
    api::{CallDecision, OnBusy, Parent},
};
use schemars::JsonSchema;
use serde::{
    Deserialize, Deserializer,
    de::{self, value::SeqAccessDeserializer},
};
use serde_json::{Map, Value, json};

/// The text of one user message, or whole messages.
#[derive(JsonSchema)]
#[schemars(untagged, rename = "Input")]
pub(crate) enum InputBody {
    Text(#[schemars(length(min = 1))] String),
    Messages(#[schemars(length(min = 1))] Vec<Message>),
}

/// Unlike a derived one, this keeps the error from inside a message.
impl<'de> Deserialize<'de> for InputBody {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Visitor;

        impl<'de> de::Visitor<'de> for Visitor {
            type Value = InputBody;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a string or an array of messages")
            }

            fn visit_str<E>(self, text: &str) -> Result<InputBody, E> {
                Ok(InputBody::Text(text.to_owned()))
            }

            fn visit_string<E>(self, text: String) -> Result<InputBody, E> {
                Ok(InputBody::Text(text))
            }

            fn visit_seq<A: de::SeqAccess<'de>>(self, items: A) -> Result<InputBody, A::Error> {
                Vec::deserialize(SeqAccessDeserializer::new(items)).map(InputBody::Messages)
            }
        }

        deserializer.deserialize_any(Visitor)
    }
}

impl From<InputBody> for Input {
    fn from(body: InputBody) -> Self {
        match body {
            InputBody::Text(text) => text.into(),
            InputBody::Messages(messages) => messages.into(),
        }
    }
}

/// Refuses the unknown fields that the type, which is also read from logs, would pass over.
fn strictly<'de, D: Deserializer<'de>, T: Deserialize<'de>>(from: D) -> Result<T, D::Error> {
    let mut unknown = None;
    let value = serde_ignored::deserialize(from, |path| {
        unknown.get_or_insert_with(|| path.to_string().replace("?.", ""));
    })?;
    unknown.map_or(Ok(value), |name| Err(de::Error::custom(format!("unknown field `{name}`"))))
}

/// A misspelt `arguments` would approve the call as the model wrote it.
fn strict_decisions<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<CallDecision>, D::Error> {
    #[derive(Deserialize)]
    struct Written {
        #[serde(flatten)]
        call: CallDecision,
        #[serde(flatten)]
        fields: Map<String, Value>,
    }
    let check = |Written { call, fields }| {
        let own: &[&str] = match call.decision {
            Decision::Approve { .. } => &["arguments", "always"],
            Decision::Deny { .. } => &["reason", "cancelled"],
            _ => &["output", "is_error"],
        };
        let is_known = |name: &str| matches!(name, "call_id" | "action") || own.contains(&name);
        match fields.keys().find(|name| !is_known(name)) {
            Some(name) => Err(de::Error::custom(format!("unknown field `{name}`"))),
            None => Ok(call),
        }
    };
    Vec::<Written>::deserialize(from)?.into_iter().map(check).collect()
}

/// A run to start.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct StartRequest {
    /// This turn's messages.
    pub(crate) input: InputBody,
    /// Data for tools and permission callbacks. The model never sees it.
    pub(crate) context: Option<Value>,
    /// What is set for this run alone.
    #[serde(default, deserialize_with = "strictly")]
    pub(crate) options: Option<RunOptions>,
    /// The conversation before this turn.
    pub(crate) history: Option<Vec<Message>>,
    /// The user that it is for.
    #[schemars(length(min = 1, max = 128))]
    pub(crate) user: Option<String>,
    /// The ids of uploads, which go with the last user message.
    #[schemars(length(max = 20))]
    pub(crate) files: Option<Vec<String>>,
}

/// The next turn of a session.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct SendRequest {
    /// This turn's messages. A token can send only user messages.
    pub(crate) input: InputBody,
    /// The ids of uploads, which go with the last user message.
    #[schemars(length(max = 20))]
    pub(crate) files: Option<Vec<String>>,
    /// In place of the session's context. A token cannot set it.
    pub(crate) context: Option<Value>,
    /// What is set for this run alone. A token can set only `fields`.
    #[serde(default, deserialize_with = "strictly")]
    pub(crate) options: Option<RunOptions>,
    /// What to do if the session has an unfinished run; `queue` by default.
    pub(crate) on_busy: Option<OnBusy>,
    /// The run that it continues, or null for the start; the session's head by default. To edit a
    /// message, send the new text with the `parent` of that message's run.
    #[serde(default)]
    #[schemars(with = "Option<RunId>")]
    pub(crate) parent: Parent,
}

/// Another answer to a run's input.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct RegenerateRequest {
    /// Each one that is set takes the place of the run's. A token can set only `fields`.
    #[schemars(with = "Option<RunOptions>")]
    pub(crate) options: Option<OptionChanges>,
    /// What to do if the session has an unfinished run; `queue` by default.
    pub(crate) on_busy: Option<OnBusy>,
    /// The fork to answer in, for a run that it inherited. By default the token's session, or else
    /// the run's.
    pub(crate) session_id: Option<SessionId>,
}

/// Options that take the place of earlier ones.
#[derive(Default)]
pub(crate) struct OptionChanges {
    pub(crate) options: RunOptions,
    /// Those that were sent with their default, such as `"approved": []`.
    pub(crate) defaults: Map<String, Value>,
}

impl<'de> Deserialize<'de> for OptionChanges {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct Strict(#[serde(deserialize_with = "strictly")] RunOptions);

        let sent = Map::deserialize(from)?;
        let Strict(options) = serde_path_to_error::deserialize(&Value::from(sent.clone()))
            .map_err(de::Error::custom)?;
        // An option that has its default is left out of the JSON, and so is a budget's limit that is null.
        let has_null =
            |it: &Value| it.as_object().is_some_and(|it| it.values().any(Value::is_null));
        let (set, mut defaults) = (json!(options), sent);
        defaults
            .retain(|name, value| set.get(name).is_none() || name == "budget" && has_null(value));
        Ok(Self { options, defaults })
    }
}

/// Where a fork begins.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ForkRequest {
    /// The finished run that it continues; the session's head by default.
    pub(crate) from: Option<RunId>,
}

/// A message for a live run.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct SteerRequest {
    /// What the run takes up at its next step.
    pub(crate) input: InputBody,
}

/// Decisions on some or all of a run's pending calls.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ResumeRequest {
    /// One for each call that is being decided.
    #[schemars(length(min = 1))]
    #[serde(deserialize_with = "strict_decisions")]
    pub(crate) decisions: Vec<CallDecision>,
}
