use futures_util::StreamExt;
use runstream_agent::{Model, ModelError, ModelEvent, ModelRequest, ModelSettings, Response, Run};
use runstream_protocol::{Event, Finish, Message, Usage, check_finished_log};
use serde_json::Value;

/// Runs to the end, and checks the log.
pub(crate) async fn finish(mut run: Run) -> (Vec<Event>, Response) {
    let mut events = Vec::new();
    while let Some(event) = run.next().await {
        events.push(event.unwrap());
    }
    check_finished_log(&events).unwrap();
    (events, run.finish().await.unwrap())
}

pub(crate) fn calls(response: &Response) -> Vec<(&str, &Value)> {
    let calls = response.new_messages.iter().flat_map(Message::tool_calls);
    calls.map(|call| (&*call.tool, &call.arguments)).collect()
}

/// One response, gathered from its events.
#[derive(Debug, Default)]
pub(crate) struct Written {
    pub(crate) texts: Vec<String>,
    /// Tools and their arguments.
    pub(crate) calls: Vec<(String, String)>,
    pub(crate) usage: Usage,
    pub(crate) finish: Option<Finish>,
}

pub(crate) async fn respond(
    model: &impl Model,
    request: ModelRequest<'_>,
) -> Result<Written, ModelError> {
    let (mut stream, mut written) = (model.stream(request), Written::default());
    while let Some(event) = stream.next().await {
        match event? {
            ModelEvent::Text { text, .. } => written.texts.push(text),
            ModelEvent::ToolCall { tool, .. } => written.calls.push((tool, String::new())),
            ModelEvent::ToolInput { text, .. } => written.calls.last_mut().unwrap().1 += &text,
            ModelEvent::Usage(usage) => written.usage = usage,
            ModelEvent::Finish(finish) => written.finish = Some(finish),
            _ => {}
        }
    }
    Ok(written)
}

pub(crate) fn at_most(tokens: u32) -> ModelSettings {
    let mut settings = ModelSettings::default();
    settings.max_output_tokens = Some(tokens);
    settings
}

/// A response of at most eight tokens.
pub(crate) async fn ask(model: &impl Model, prompt: &str) -> Result<Written, ModelError> {
    respond(model, ModelRequest::new(&[Message::user(prompt)], &at_most(8))).await
}

#[track_caller]
pub(crate) fn assert_says(error: impl ToString, words: &str) {
    let message = error.to_string();
    assert!(message.contains(words), "{words:?} is not in: {message}");
}
