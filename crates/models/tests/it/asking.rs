//! One request to a model, with no loop around it.

use futures_util::TryStreamExt;
use runstream_agent::{Model, ModelError, ModelEvent, ModelRequest, ModelSettings};
use runstream_models::HttpModel;
use runstream_protocol::{File, Message, Role, ToolCall, ToolDefinition, ToolResult};
use runstream_testkit::{MockUpstream, Reply};
use serde_json::{Value, json};

use crate::support::provider;

/// A request with one tool, to be changed by a test.
pub(crate) struct Asking {
    pub(crate) messages: Vec<Message>,
    pub(crate) tools: Vec<ToolDefinition>,
    pub(crate) settings: ModelSettings,
    pub(crate) answer: Option<Value>,
}

impl Asking {
    pub(crate) fn new() -> Self {
        Self::saying("Go.")
    }

    pub(crate) fn saying(text: &str) -> Self {
        Self {
            messages: vec![Message::user(text)],
            tools: vec![ToolDefinition::new("echo", "Repeats.", json!({"type": "object"}))],
            settings: ModelSettings::default(),
            answer: None,
        }
    }

    pub(crate) async fn to(&self, model: &HttpModel) -> Result<Vec<ModelEvent>, ModelError> {
        let mut request = ModelRequest::new(&self.messages, &self.settings);
        request.instructions = "Be brief.";
        request.tools = &self.tools;
        request.output_schema = self.answer.as_ref();
        request.cache_key = Some("conversation1");
        model.stream(request).try_collect().await
    }

    /// The body that a preset's model sends, which the vendor's rules must pass at the first try.
    pub(crate) async fn of(&self, preset: impl ToString, model: &str) -> Value {
        self.of_model(|mock| provider(preset, mock).model(model).unwrap()).await
    }

    pub(crate) async fn of_model(&self, model: impl FnOnce(&MockUpstream) -> HttpModel) -> Value {
        let mock = MockUpstream::start([Reply::new().text("Done.")]);
        self.to(&model(&mock)).await.unwrap();
        let [request] = mock.requests().try_into().unwrap();
        request.body
    }
}

/// `expected` maps JSON pointers to their values, with null for none.
#[track_caller]
pub(crate) fn assert_has(body: &Value, expected: Value) {
    for (pointer, value) in expected.as_object().unwrap() {
        assert_eq!(body.pointer(pointer).unwrap_or(&Value::Null), value, "{pointer} in {body:#}");
    }
}

/// A call and its result.
pub(crate) fn step(id: &str, tool: &str, output: &str, files: Vec<File>) -> [Message; 2] {
    let mut result = ToolResult::new(id, tool, output, false);
    result.files = files;
    let call = ToolCall::new(id, tool, json!({}));
    [
        Message::new(Role::Assistant, vec![call.into()]),
        Message::new(Role::Tool, vec![result.into()]),
    ]
}
