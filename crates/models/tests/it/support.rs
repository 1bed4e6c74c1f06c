use std::time::Duration;

use futures_util::StreamExt;
use runstream_agent::{
    Agent, AgentBuilder, FunctionTool, Model, ModelError, ModelEvent, ModelRequest, ModelSettings,
    Response, Run, RunError, dynamic_tool,
};
use runstream_models::{HttpModel, Provider};
use runstream_protocol::{Event, EventKind, Finish, Message, PartKind, Usage, check_finished_log};
use runstream_testkit::{Dialect, MockUpstream, Reply};
use serde_json::{Value, json};

/// A preset pointed at the mock. It sees the mock's variables, and none of the machine's.
pub(crate) fn provider(preset: impl ToString, mock: &MockUpstream) -> Provider {
    let (variables, preset) = (mock.cloud_variables(), Provider::preset(&preset.to_string()));
    preset.unwrap().environment(move |name| variables.get(name).cloned()).base_url(mock.url())
}

pub(crate) fn model(preset: impl ToString, mock: &MockUpstream) -> HttpModel {
    provider(preset, mock).model("mock").unwrap()
}

/// Answers with its arguments.
pub(crate) fn echo() -> FunctionTool {
    dynamic_tool("echo", "Repeats.", json!({"type": "object"}), |arguments, _| async move {
        Ok(arguments.to_string())
    })
}

pub(crate) fn agent(model: HttpModel) -> AgentBuilder {
    Agent::builder(model).tool(echo()).retry_delay(Duration::ZERO)
}

/// A run that has been read to its end, and whose log is well formed.
pub(crate) struct Finished {
    pub(crate) events: Vec<Event>,
    pub(crate) outcome: Result<Response, RunError>,
}

pub(crate) async fn run(agent: AgentBuilder) -> Finished {
    read(agent.build().unwrap().run_stream("Go."), |_| {}).await
}

/// `seen` is told how many events have been read.
pub(crate) async fn read(mut run: Run, mut seen: impl FnMut(usize)) -> Finished {
    let mut events = Vec::new();
    while let Some(Ok(event)) = run.next().await {
        events.push(event);
        seen(events.len());
    }
    check_finished_log(&events).unwrap_or_else(|fault| panic!("{fault}\n{events:#?}"));
    Finished { events, outcome: run.finish().await }
}

impl Finished {
    pub(crate) fn response(&self) -> &Response {
        self.outcome.as_ref().unwrap_or_else(|error| error.partial())
    }

    #[track_caller]
    pub(crate) fn output(&self) -> &str {
        &self.outcome.as_ref().unwrap().output
    }

    #[track_caller]
    pub(crate) fn error(&self) -> &RunError {
        self.outcome.as_ref().unwrap_err()
    }

    /// One field of every event of a type.
    pub(crate) fn all(&self, kind: &str, pointer: &str) -> Vec<Value> {
        let events = self.events.iter().map(|event| json!(event));
        let events = events.filter(|event| event["type"] == kind);
        events.map(|event| event.pointer(pointer).cloned().unwrap_or_default()).collect()
    }

    pub(crate) fn first_response(&self) -> (&Message, Finish, Usage) {
        let found = self.events.iter().find_map(|event| match &event.kind {
            EventKind::AssistantMessage { message, finish, usage, .. } => {
                Some((message, *finish, *usage))
            }
            _ => None,
        });
        found.expect("an assistant message")
    }

    /// The first response, in the form of the recordings' expected results.
    pub(crate) fn decoded(&self) -> Value {
        let (message, finish, _) = self.first_response();
        let (mut reasoning, mut calls) = (String::new(), Vec::new());
        for part in &message.parts {
            match &part.kind {
                PartKind::Reasoning { text, .. } => reasoning.push_str(text),
                PartKind::ToolCall(call) => {
                    let id = part.provider.as_ref().map(|provider| &provider.data["id"]);
                    let broken = call.unparsed_arguments.as_deref().map(Value::from);
                    let arguments = broken.unwrap_or_else(|| call.arguments.clone());
                    calls.push(json!({"id": id, "name": call.tool, "arguments": arguments}));
                }
                _ => {}
            }
        }
        json!({"text": message.text(), "reasoning": reasoning, "tool_calls": calls, "finish": finish})
    }
}

/// Plays a body to the loop, which makes one attempt. Any later request gets a plain answer.
pub(crate) async fn play(dialect: Dialect, body: impl Into<Vec<u8>>) -> (Finished, MockUpstream) {
    let mock = MockUpstream::with(|_| Reply::new().text("Done."));
    mock.push(Reply::raw(body));
    (run(agent(model(dialect, &mock)).max_retries(0)).await, mock)
}

/// What a model's own stream holds, with no loop around it.
pub(crate) async fn model_events(model: &HttpModel) -> Vec<Result<ModelEvent, ModelError>> {
    let (messages, settings) = ([Message::user("Go.")], ModelSettings::default());
    model.stream(ModelRequest::new(&messages, &settings)).collect().await
}

/// The error with which a model's response ends.
pub(crate) async fn failure(model: &HttpModel) -> ModelError {
    model_events(model).await.pop().unwrap().unwrap_err()
}

/// An event stream of these events. A string stands for itself, as `[DONE]` does.
pub(crate) fn sse(events: impl IntoIterator<Item = Value>) -> String {
    let frame = |event: Value| match event.as_str() {
        Some(marker) => format!("data: {marker}\n\n"),
        None => format!("data: {event}\n\n"),
    };
    events.into_iter().map(frame).collect()
}

/// A reply in which each piece is an HTTP chunk, and so a read, of its own.
pub(crate) fn in_pieces<'a>(pieces: impl IntoIterator<Item = &'a [u8]>) -> Reply {
    pieces.into_iter().fold(Reply::raw(""), Reply::bytes)
}

/// A Chat Completions chunk.
pub(crate) fn chat(delta: Value) -> Value {
    json!({"choices": [{"index": 0, "delta": delta}]})
}

pub(crate) fn chat_finish(reason: &str) -> Value {
    json!({"choices": [{"index": 0, "delta": {}, "finish_reason": reason}]})
}

/// A Gemini chunk.
pub(crate) fn gemini(parts: Value, finish: Option<&str>) -> Value {
    json!({"candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": finish}]})
}
