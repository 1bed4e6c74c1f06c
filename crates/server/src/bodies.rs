//! What callers send, over HTTP and the WebSocket alike.

use std::fmt;

use runstream_protocol::{
    Input, Message, RunOptions,
    api::{CallDecision, OnBusy},
};
use schemars::JsonSchema;
use serde::{
    Deserialize, Deserializer,
    de::{self, value::SeqAccessDeserializer},
};
use serde_json::Value;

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

/// A run to start.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct StartRequest {
    /// This turn's messages.
    pub(crate) input: InputBody,
    /// Data for tools and permission callbacks. The model never sees it.
    pub(crate) context: Option<Value>,
    /// What is set for this run alone.
    pub(crate) options: Option<RunOptions>,
    /// The conversation before this turn.
    pub(crate) history: Option<Vec<Message>>,
}

/// The next turn of a session.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct SendRequest {
    /// This turn's messages. A token can send only user messages.
    pub(crate) input: InputBody,
    /// In place of the session's context. A token cannot set it.
    pub(crate) context: Option<Value>,
    /// What is set for this run alone. A token cannot set it.
    pub(crate) options: Option<RunOptions>,
    /// What to do if the session has an unfinished run; `queue` by default.
    pub(crate) on_busy: Option<OnBusy>,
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
    pub(crate) decisions: Vec<CallDecision>,
}
