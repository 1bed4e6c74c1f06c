//! What a response costs.

use runstream_agent::{Model, ModelEvent};
use runstream_models::{HttpModel, Price, Profile, Provider, default_model_name_with};
use runstream_protocol::Usage;
use runstream_testkit::{MockUpstream, Reply};
use serde_json::{Value, json};

use crate::{
    setup::{preset, variables},
    support::{agent, chat_finish, model_events, provider, run, sse},
};

#[test]
fn every_default_model_has_a_price_and_a_window() {
    let names = Provider::preset_key_variables()
        .filter_map(|variable| default_model_name_with(variables(&[(variable, "k")])));
    let unlisted = names.filter(|name| {
        let (provider, model) = name.split_once(':').unwrap();
        let model = preset(provider, &[]).api_key("k").model(model).unwrap();
        model.cost_usd(&Usage::new(1, 1)).is_none() || Model::context_window(&model).is_none()
    });
    assert_eq!(unlisted.collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn prices_come_from_the_table_unless_given_and_unknown_is_not_zero() {
    let model = |provider, name| preset(provider, &[]).api_key("k").model(name).unwrap();
    let mut usage = Usage::new(100_000, 10_000);
    (usage.cache_read_tokens, usage.cache_write_tokens) = (50_000, 20_000);
    let cents = |model: &dyn Model| model.cost_usd(&usage).map(|cost| (cost * 1e4).round() / 1e2);

    // $1 for input, $0.10 and $1.25 for the cache, and $5 for output.
    let haiku = model("anthropic", "claude-haiku-4-5-20251001");
    assert_eq!((cents(&haiku), Model::context_window(&haiku)), (Some(11.0), Some(200_000)));
    let given = haiku.price(Price::per_million_tokens(2.0, 10.0).cache_read(0.0)).context_window(9);
    assert_eq!((cents(&given), Model::context_window(&given)), (Some(20.0), Some(9)));
    for unknown in [model("openai", "no-such-model"), model("ollama", "gpt-oss:20b")] {
        assert_eq!((cents(&unknown), Model::context_window(&unknown)), (None, None));
    }
}

#[tokio::test]
async fn a_cost_that_the_provider_reports_yields_only_to_a_given_price() {
    let usage =
        json!({"usage": {"prompt_tokens": 1_000_000, "completion_tokens": 1, "cost": 0.25}});
    let mock = MockUpstream::with(move |_| Reply::raw(sse([chat_finish("stop"), usage.clone()])));
    let model = provider("openrouter", &mock).model("openai/gpt-4o").unwrap();
    let priced = model.clone().price(Price::per_million_tokens(3.0, 0.0));
    for (model, cost) in [(model, 0.25), (priced, 3.0)] {
        assert_eq!(run(agent(model)).await.first_response().2.cost_usd, Some(cost));
    }
}

#[test]
fn the_newest_models_and_a_deployment_of_one_are_priced() {
    let model = |provider, name| preset(provider, &[]).api_key("k").model(name).unwrap();
    let deployment = preset("azure", &[]).base_url("https://host.test").model("prod").unwrap();
    assert_eq!(deployment.cost_usd(&Usage::new(1, 1)), None);
    let like = Profile::from_json(json!({"like": "gpt-4o"})).unwrap();
    for (model, cents, window) in [
        (model("anthropic", "claude-opus-5-6"), 60.0, 1_000_000),
        (model("anthropic", "claude-sonnet-5-6"), 30.0, 1_000_000),
        (model("anthropic", "claude-fable-5-2"), 120.0, 1_000_000),
        (model("openai", "gpt-6.2-sol"), 30.0, 1_050_000),
        (model("openai", "gpt-6.3-astra"), 120.0, 1_050_000),
        (model("gemini", "gemini-4-neon"), 45.0, 1_048_576),
        (deployment.profile(like), 35.0, 128_000),
    ] {
        let cost = model.cost_usd(&Usage::new(100_000, 10_000)).map(|cost| (cost * 1e2).round());
        assert_eq!((cost, Model::context_window(&model)), (Some(cents), Some(window)), "{model:?}");
    }
}

/// The cost in the last usage of a whole response, in hundredths of a cent.
async fn cost(mock: &MockUpstream, model: &HttpModel, response: Value) -> Option<f64> {
    mock.push(Reply::raw(response.to_string()));
    let mut events = model_events(model).await.into_iter().rev();
    let usage = events.find_map(|event| match event.unwrap() {
        ModelEvent::Usage(usage) => Some(usage),
        _ => None,
    });
    usage.unwrap().cost_usd.map(|cost| (cost * 1e4).round())
}

#[tokio::test]
async fn searches_and_one_hour_cache_writes_are_paid_for() {
    let mock = MockUpstream::start([]);
    let claude = |one_hour: u64, searches: u64| {
        json!({"content": [], "stop_reason": "end_turn", "usage": {
            "cache_creation_input_tokens": 100_000,
            "cache_creation": {"ephemeral_1h_input_tokens": one_hour},
            "server_tool_use": {"web_search_requests": searches}}})
    };
    // $1.25 for a million tokens kept for five minutes, $2 for an hour, and a cent a search.
    let haiku = provider("anthropic", &mock).model("claude-haiku-4-5").unwrap();
    assert_eq!(cost(&mock, &haiku, claude(0, 0)).await, Some(1_250.0));
    assert_eq!(cost(&mock, &haiku, claude(100_000, 0)).await, Some(2_000.0));
    assert_eq!(cost(&mock, &haiku, claude(0, 3)).await, Some(1_550.0));
    let free = Price::per_million_tokens(0.0, 0.0);
    assert_eq!(cost(&mock, &haiku.price(free), claude(0, 3)).await, Some(300.0));
    let unlisted = provider("anthropic", &mock).model("m").unwrap().price(free);
    assert_eq!(cost(&mock, &unlisted, claude(0, 3)).await, None);
    let mut answer = claude(0, 3);
    answer["content"] = json!([{"type": "text", "text": "Found."}]);
    mock.push(Reply::raw(answer.to_string()).header("content-type", "application/json"));
    assert_eq!(run(agent(unlisted)).await.response().usage().cost_usd, None);

    let call = |action| json!({"type": "web_search_call", "action": {"type": action}});
    let response = json!({"output": [call("search"), call("open_page"), call("search")],
        "usage": {"input_tokens": 1}});
    let gpt = provider("openai", &mock).model("gpt-6.1-sol").unwrap();
    assert_eq!(cost(&mock, &gpt, response).await, Some(200.0));

    let response = json!({"usageMetadata": {"promptTokenCount": 1}, "candidates": [
        {"finishReason": "STOP", "groundingMetadata": {"webSearchQueries": ["a", "b"]}}]});
    let gemini = provider("gemini", &mock).model("gemini-3.8-flash").unwrap();
    assert_eq!(cost(&mock, &gemini, response).await, Some(280.0));
}
