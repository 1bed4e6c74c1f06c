//! What is done when a provider names a setting that it does not take.

use runstream_agent::{ModelErrorKind as Kind, ReasoningEffort as Effort, ToolChoice};
use runstream_models::Profile;
use runstream_testkit::{MockUpstream, Reply};
use serde_json::{Value, json};

use crate::{
    asking::{Asking, assert_has},
    support::provider,
};

/// Refuses every request that has anything at `place`.
fn refusing(place: &'static str, words: &'static str) -> MockUpstream {
    MockUpstream::with(move |request| match request.body.pointer(place) {
        Some(_) => Reply::error(400, words),
        None => Reply::new().text("Done."),
    })
}

fn with_every_setting() -> Asking {
    let answer = json!({"type": "object", "properties": {}, "additionalProperties": false});
    let mut asking = Asking { answer: Some(answer), ..Asking::new() };
    asking.settings.reasoning_effort = Some(Effort::High);
    asking.settings.temperature = Some(0.5);
    asking.settings.max_output_tokens = Some(2_000);
    asking
}

#[tokio::test]
async fn a_setting_of_our_own_is_left_out_and_stays_out() {
    let (azure, claude) = (("azure", "prod"), ("anthropic", "claude-sonnet-5-5"));
    for ((preset, name), place, words) in [
        (azure, "/reasoning/summary", "Verify the organization to get reasoning summaries."),
        (azure, "/include", "This model does not support encrypted content."),
        (azure, "/prompt_cache_key", "Unknown parameter: 'prompt_cache_key'."),
        (azure, "/text/format", "'text.format' is not supported here."),
        (azure, "/temperature", "Unsupported parameter: 'temperature'."),
        (claude, "/thinking/block_binding", "thinking.adaptive.block_binding: no such input"),
        (claude, "/thinking/block_binding", "Unexpected value for the `anthropic-beta` header."),
        (claude, "/thinking/display", "thinking.adaptive.display: no such input"),
        (claude, "/system/0/cache_control", "system.0.cache_control: no such input"),
        (("openai-chat", "m"), "/stream_options", "Unknown field stream_options"),
        (("openai-chat", "m"), "/max_tokens", "'max_tokens' is not supported with this model."),
        (("openai-chat", "m"), "/messages/1", "The role 'system' is unsupported."),
    ] {
        let (mock, asking) = (refusing(place, words), with_every_setting());
        let model = provider(preset, &mock).model(name).unwrap();
        for (model, requests) in [(model.clone(), 2), (model, 3)] {
            asking.to(&model).await.unwrap_or_else(|error| panic!("{error}"));
            assert_eq!(mock.requests().len(), requests, "{words}");
        }
        let last = mock.requests().pop().unwrap();
        assert!(last.mentions("Be brief.") && last.body.to_string().contains("2000"), "{words}");
    }
}

#[tokio::test]
async fn a_value_that_the_provider_offers_is_taken() {
    let mut effort = Asking::new();
    effort.settings.reasoning_effort = Some(Effort::XHigh);
    for (asking, preset, words, expected) in [
        (
            effort,
            "openai-chat",
            "No reasoning_effort 'xhigh' here. Supported values are: 'low' and 'medium'.",
            json!({"/reasoning_effort": "medium"}),
        ),
        (
            Asking::new(),
            "openai-chat",
            "Function tools need reasoning_effort to be off.",
            json!({"/reasoning_effort": "none"}),
        ),
        (
            Asking::new(),
            "anthropic",
            "max_tokens: 8192 > 4096, the most for m-20250101",
            json!({"/max_tokens": 4096}),
        ),
    ] {
        let mock = MockUpstream::start([Reply::error(400, words), Reply::new().text("Done.")]);
        asking.to(&provider(preset, &mock).model("m").unwrap()).await.unwrap();
        assert_has(&mock.requests()[1].body, expected);
    }
}

#[tokio::test]
async fn a_setting_of_the_users_is_an_error_that_says_what_to_change() {
    let mut asking = with_every_setting();
    asking.settings.tool_choice = ToolChoice::Required;
    asking.settings.extra_body.insert("session_id".into(), "mine".into());
    for (preset, profile, place, words, advice) in [
        ("openai-chat", json!({}), "/temperature", "Unsupported: temperature", "`temperature`"),
        ("azure", json!({}), "/temperature", "temperature must be below 0.4", "`temperature`"),
        ("azure", json!({}), "/reasoning", "Unsupported: reasoning.effort", "`efforts`"),
        ("openai-chat", json!({}), "/tool_choice", "tool_choice is unsupported", "`forced_tools`"),
        (
            "openai-chat",
            json!({}),
            "/tools",
            "No function tools with an effort",
            "openai-responses",
        ),
        ("openrouter", json!({}), "/session_id", "Unknown field session_id", "session_id"),
        (
            "azure",
            json!({"temperature": "optional"}),
            "/temperature",
            "Unsupported: temperature",
            "",
        ),
    ] {
        let mock = refusing(place, words);
        let model = provider(preset, &mock).model("m").unwrap();
        let error =
            asking.to(&model.profile(Profile::from_json(profile).unwrap())).await.unwrap_err();
        assert!(error.kind == Kind::InvalidRequest && error.message.contains(advice), "{error}");
        assert_eq!(mock.requests().len(), 1, "{words}");
    }
}

#[tokio::test]
async fn corrections_are_bounded_and_those_that_do_not_help_are_forgotten() {
    let all = "Unsupported: prompt_cache_key, include, summary, json_schema, 'system', temperature";
    let mock = MockUpstream::with(move |_| Reply::error(400, format!("{all}, effort: one of low")));
    let (model, asking) = (provider("azure", &mock).model("m").unwrap(), with_every_setting());
    assert_eq!(asking.to(&model).await.unwrap_err().kind, Kind::InvalidRequest);
    mock.push(Reply::new().text("Done."));
    asking.to(&model).await.unwrap();
    let bodies: Vec<Value> = mock.requests().into_iter().map(|request| request.body).collect();
    assert_eq!((bodies.len(), bodies.first()), (8, bodies.last()));
}

#[tokio::test]
async fn one_schema_that_is_refused_does_not_stop_the_next_from_being_enforced() {
    let mock = MockUpstream::with(|_| Reply::new().text("{}"));
    mock.push(Reply::error(400, "Invalid schema for response_format: 'x' is not supported."));
    let (model, asking) = (provider("openai", &mock).model("gpt-5").unwrap(), with_every_setting());
    for _ in 0..2 {
        asking.to(&model).await.unwrap();
    }
    let enforced = mock.requests().into_iter().map(|request| request.body.get("text").is_some());
    assert_eq!(enforced.collect::<Vec<_>>(), [true, false, true]);
}
