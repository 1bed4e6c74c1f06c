//! A Chat Completions request, in the terms of a run.

use runstream_protocol::{AskMode, Message, RunOptions};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{
    chunks::Delivery,
    common::NamedSchema,
    messages::{ChatMessage, convert},
};
use crate::{
    error::ApiError,
    formats::{content::ClientTool, settings},
};

/// OpenAI's request. `temperature`, `max_tokens`, `max_completion_tokens`, `stop` and `tool_choice`
/// are honoured too. Any other parameter is refused if its value could change the answer.
#[derive(Deserialize, JsonSchema)]
pub(super) struct ChatCompletionRequest {
    /// The agent's name.
    model: String,
    #[schemars(with = "Vec<Value>")]
    messages: Vec<ChatMessage>,
    stream: Option<bool>,
    stream_options: Option<Value>,
    /// Functions that the caller runs.
    #[schemars(with = "Option<Vec<Value>>")]
    tools: Option<Vec<Tool>>,
    /// `false` gives the caller one call in each response.
    parallel_tool_calls: Option<bool>,
    #[schemars(with = "Option<Value>")]
    response_format: Option<ResponseFormat>,
    /// The user that the run is for.
    pub(super) user: Option<String>,
    #[serde(flatten)]
    settings: Map<String, Value>,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Tool {
    Function { function: ClientTool },
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case", deny_unknown_fields)]
enum ResponseFormat {
    Text {},
    JsonObject {},
    JsonSchema { json_schema: NamedSchema },
}

/// What a request asks for.
pub(super) struct Chat {
    pub(super) agent: String,
    /// The conversation as the caller knows it.
    pub(super) messages: Vec<Message>,
    pub(super) options: RunOptions,
    pub(super) delivery: Delivery,
}

impl ChatCompletionRequest {
    pub(super) fn read(self) -> Result<Chat, ApiError> {
        let mut options = RunOptions::default();
        options.ask = AskMode::Deny;
        let tools = self.tools.into_iter().flatten();
        options.client_tools = tools.map(|Tool::Function { function }| function.into()).collect();
        options.output_schema = self.response_format.and_then(ResponseFormat::into_schema);
        settings::apply("", self.settings, &mut options)?;
        let streamed = self.stream.unwrap_or(false);
        let asked = self.stream_options.is_some_and(|it| it["include_usage"] == true);
        let delivery = Delivery {
            streamed,
            with_usage: asked || !streamed,
            only_output: options.output_schema.is_some(),
            one_call: self.parallel_tool_calls == Some(false),
        };
        Ok(Chat { agent: self.model, messages: convert(self.messages)?, options, delivery })
    }
}

impl ResponseFormat {
    fn into_schema(self) -> Option<Value> {
        match self {
            Self::Text {} => None,
            Self::JsonObject {} => Some(json!({"type": "object"})),
            Self::JsonSchema { json_schema } => Some(json_schema.into()),
        }
    }
}
