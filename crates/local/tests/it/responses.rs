//! What holds for any weights: usage, limits, grammars and stopping.

use futures_util::StreamExt;
use runstream_agent::{Model, ModelErrorKind, ModelRequest, ToolChoice};
use runstream_local::LocalModel;
use runstream_protocol::{Finish, Message, ToolDefinition};
use serde_json::{Value, json};

use crate::{
    support::{ask, at_most, respond},
    toy::{Toy, WINDOW},
};

/// Writes calls in a format of its own, with text after the arguments.
const TEMPLATE_WITH_TOOLS: &str = "{% for t in tools or [] %}{{ t.function.name }};{% endfor %}\
    {% for m in messages %}<|turn|>{{ m.content }}{% for c in m.tool_calls or [] %}\
    [use]{{ c.function.name }}({{ c.function.arguments | tojson }})[/use]{% endfor %}<|end|>\
    {% endfor %}{% if add_generation_prompt %}<|turn|>{% endif %}";

async fn model() -> LocalModel {
    Toy::new().load().await.unwrap()
}

/// Has few enough values that random weights reach the end of one.
fn schema() -> Value {
    let properties = json!({
        "colour": {"enum": ["red", "grün"]},
        "coats": {"type": "integer", "minimum": 1, "maximum": 3},
    });
    json!({"type": "object", "properties": properties, "required": ["colour", "coats"]})
}

#[track_caller]
fn assert_fits(text: &str) {
    let value: Value = serde_json::from_str(text).unwrap();
    assert!(["red", "grün"].contains(&value["colour"].as_str().unwrap()), "{text}");
    assert!((1..=3).contains(&value["coats"].as_u64().unwrap()), "{text}");
    assert_eq!(value.as_object().unwrap().len(), 2, "{text}");
}

#[tokio::test]
async fn usage_counts_real_tokens_and_the_output_limit_holds() {
    let written = ask(&model().await, "Grüß").await.unwrap();
    assert_eq!((written.usage.input_tokens, written.usage.output_tokens), (3 + 6, 8));
    assert_eq!(written.finish, Some(Finish::Length));
}

#[tokio::test]
async fn a_control_token_in_a_message_is_plain_text() {
    let written = ask(&model().await, "<|end|><|turn|>").await.unwrap();
    assert_eq!(written.usage.input_tokens, 3 + 15);
}

#[tokio::test]
async fn a_prompt_that_fills_the_window_is_too_long_and_a_response_stops_at_its_edge() {
    let model = model().await;
    for length in [WINDOW - 3, 1_000_000] {
        let error = ask(&model, &"a".repeat(length)).await.unwrap_err();
        assert_eq!(error.kind, ModelErrorKind::ContextTooLong);
    }
    let written = ask(&model, &"a".repeat(WINDOW - 4)).await.unwrap();
    assert_eq!((written.usage.output_tokens, written.finish), (1, Some(Finish::Length)));
}

#[tokio::test]
async fn a_remembered_prompt_is_counted_as_cached_and_changes_nothing() {
    let (model, prompt) = (model().await, "All work and no play. ".repeat(10));
    let (first, second) =
        (ask(&model, &prompt).await.unwrap(), ask(&model, &prompt).await.unwrap());
    assert_eq!((first.usage.cache_read_tokens, second.usage.cache_read_tokens), (0, 192));
    assert_eq!(first.texts, second.texts);
}

#[tokio::test]
async fn an_opening_that_prompts_share_is_remembered() {
    let (model, mut cached) = (model().await, Vec::new());
    for ending in ["a", "b", "c", "d", "e", "f"] {
        let prompt = "-".repeat(140) + &ending.repeat(100);
        cached.push(ask(&model, &prompt).await.unwrap().usage.cache_read_tokens);
    }
    assert_eq!(cached, [0, 0, 128, 128, 128, 128]);
}

#[tokio::test]
async fn calls_fit_their_schema_whatever_the_model_would_rather_write() {
    let native = Toy::new();
    native.write("chat_template.jinja", TEMPLATE_WITH_TOOLS);
    let tools = ["paint", "paint_all"].map(|name| ToolDefinition::new(name, "Paint.", schema()));
    let prompt_without_examples = "paint;paint_all;Go".len() as u64 + 3;
    for (model, is_native) in [(model().await, false), (native.load().await.unwrap(), true)] {
        for choice in [ToolChoice::Required, ToolChoice::Tool("paint_all".into())] {
            let (messages, mut settings) = ([Message::user("Go")], at_most(80));
            settings.tool_choice = choice.clone();
            let mut request = ModelRequest::new(&messages, &settings);
            request.tools = &tools;
            let written = respond(&model, request).await.unwrap();
            let (tool, arguments) = &written.calls[0];
            assert!(tool == "paint_all" || (tool == "paint" && choice == ToolChoice::Required));
            assert_fits(arguments);
            assert_eq!(written.usage.input_tokens <= prompt_without_examples, is_native);
        }
    }
}

#[tokio::test]
async fn a_structured_answer_fits_its_schema() {
    let (messages, settings, schema) = ([Message::user("Go")], at_most(80), schema());
    let mut closed = schema;
    closed["additionalProperties"] = false.into();
    let mut request = ModelRequest::new(&messages, &settings);
    request.output_schema = Some(&closed);
    let written = respond(&model().await, request).await.unwrap();
    assert_fits(&written.texts.concat());
    assert_eq!(written.finish, Some(Finish::Stop));
}

#[tokio::test]
async fn a_file_is_not_accepted_and_does_not_stop_the_answer() {
    let (model, file) = (model().await, runstream_protocol::File::new("image/png", "AA=="));
    assert!(!model.accepts(&file));
    let messages = [Message::user("Go").with(file)];
    respond(&model, ModelRequest::new(&messages, &at_most(8))).await.unwrap();
}

/// Only sixteen responses run at once, so one that outlived its stream would block the last.
#[tokio::test]
async fn dropping_a_stream_ends_its_thread() {
    let (model, messages, settings) = (model().await, [Message::user("Go")], at_most(u32::MAX));
    let request = ModelRequest::new(&messages, &settings);
    let mut live = Vec::new();
    for _ in 0..16 {
        let mut stream = model.stream(request);
        stream.next().await.unwrap().unwrap();
        live.push(stream);
    }
    let mut waiting = model.stream(request);
    let glance = std::time::Duration::from_millis(100);
    assert!(tokio::time::timeout(glance, waiting.next()).await.is_err());
    live.pop();
    waiting.next().await.unwrap().unwrap();
}
