//! What holds in every dialect, and through every cloud.

use runstream_agent::Agent;
use runstream_models::HttpModel;
use runstream_protocol::{Message, StopReason};
use runstream_testkit::{Dialect, Gate, MockUpstream, Reply, Route};
use serde_json::json;

use crate::support::{Finished, agent, provider, read, run};

macro_rules! in_every_dialect {
    ($($test:ident),* $(,)?) => {
        in_every_dialect!(chat, super::Dialect::Chat.into(); $($test)*);
        in_every_dialect!(responses, super::Dialect::Responses.into(); $($test)*);
        in_every_dialect!(anthropic, super::Dialect::Anthropic.into(); $($test)*);
        in_every_dialect!(gemini, super::Dialect::Gemini.into(); $($test)*);
        in_every_dialect!(bedrock, super::Dialect::Bedrock.into(); $($test)*);
        in_every_dialect!(vertex_gemini, super::Route::VERTEX_GEMINI; $($test)*);
        in_every_dialect!(vertex_claude, super::Route::VERTEX_CLAUDE; $($test)*);
    };
    ($module:ident, $route:expr; $($test:ident)*) => {
        mod $module {$(
            #[tokio::test]
            async fn $test() {
                super::$test($route).await
            }
        )*}
    };
}

in_every_dialect![
    reasoning_and_text_stream_delta_by_delta,
    a_delta_arrives_before_the_response_ends,
    parallel_calls_run_and_ids_may_repeat_across_steps,
    a_call_cut_by_the_limit_never_runs,
    a_refusal_ends_the_run,
    a_body_that_just_stops_is_truncated,
    a_retry_voids_what_was_shown,
    errors_in_a_stream_are_sorted_like_their_http_twins,
    missing_usage_is_estimated,
    plain_json_is_replayed_as_one_delta,
    a_provider_can_be_told_not_to_stream,
    provider_data_goes_back_only_to_its_origin,
    dropping_the_run_hangs_up,
    a_rate_limit_says_how_long_to_wait,
];

fn model(route: Route, mock: &MockUpstream) -> HttpModel {
    provider(route.preset, mock).model(route.model).unwrap()
}

async fn script(
    route: Route,
    replies: impl IntoIterator<Item = Reply>,
) -> (Finished, MockUpstream) {
    let mock = MockUpstream::start(replies);
    (run(agent(model(route, &mock))).await, mock)
}

async fn reasoning_and_text_stream_delta_by_delta(route: Route) {
    let reply = Reply::new().reasoning("Hm").reasoning("m.").deltas(["Hé", "llo 🌍"]).usage(12, 7);
    let (run, _) = script(route, [reply]).await;
    assert_eq!(run.all("reasoning_delta", "/text"), ["Hm", "m."]);
    assert_eq!(run.all("reasoning_completed", "/text"), ["Hmm."]);
    assert_eq!(run.all("text_delta", "/text"), ["Hé", "llo 🌍"]);
    assert_eq!(run.output(), "Héllo 🌍");
    let usage = run.response().usage();
    assert_eq!((usage.input_tokens, usage.output_tokens, usage.estimated), (12, 7, false));
}

async fn a_delta_arrives_before_the_response_ends(route: Route) {
    let gate = Gate::new();
    let mock = MockUpstream::start([Reply::new().text("One").hold(&gate).text(" two")]);
    let stream = agent(model(route, &mock)).build().unwrap().run_stream("Go.");
    let run = read(stream, |seen| {
        if seen == 3 {
            gate.open()
        }
    });
    assert_eq!(run.await.output(), "One two");
}

async fn parallel_calls_run_and_ids_may_repeat_across_steps(route: Route) {
    let call = |reply: Reply, n| reply.call("echo", json!({"n": n}));
    let replies = [
        call(call(Reply::new().text("Look."), 1), 2),
        call(Reply::new(), 3),
        Reply::new().text("Six"),
    ];
    let (run, mock) = script(route, replies).await;
    assert_eq!(run.output(), "Six");
    assert_eq!(mock.requests()[0].tools(), ["echo"]);
    assert_eq!(mock.requests()[2].tool_results(), [r#"{"n":1}"#, r#"{"n":2}"#, r#"{"n":3}"#]);
    assert_eq!(run.response().usage().input_tokens, 30);
}

async fn a_call_cut_by_the_limit_never_runs(route: Route) {
    let cut = Reply::new().call("echo", json!({"n": 1})).raw_call("echo", r#"{"n": 2"#).length();
    let (run, mock) = script(route, [cut, Reply::new().text("Sorry.")]).await;
    assert_eq!(run.all("tool_called", "/arguments"), [json!({"n": 1})]);
    assert_eq!(run.all("assistant_message", "/cut_off")[0], json!(["echo"]));
    assert_eq!(mock.requests()[1].tool_results().len(), 1);
}

async fn a_refusal_ends_the_run(route: Route) {
    let (run, _) = script(route, [Reply::new().text("No.").refusal()]).await;
    assert_eq!((run.output(), run.response().stop_reason), ("No.", Some(StopReason::Refusal)));
}

async fn a_body_that_just_stops_is_truncated(route: Route) {
    let said = Reply::new().text("Half").call("echo", json!({}));
    for reply in [said.clone().stop_short(), said.cut()] {
        let mock = MockUpstream::start([reply]);
        let run = run(agent(model(route, &mock)).max_retries(0)).await;
        assert_eq!(run.error().code(), "truncated");
        assert_eq!(run.response().output, "Half");
        assert!(run.all("tool_called", "").is_empty());
        assert!(run.response().usage().output_tokens > 0);
    }
}

async fn a_retry_voids_what_was_shown(route: Route) {
    let replies = [
        Reply::hang_up(),
        Reply::new().text("Wrong").cut(),
        Reply::new().text("Wrong").error_event(503, "Busy"),
        Reply::new().text("Right"),
    ];
    let (run, mock) = script(route, replies).await;
    assert_eq!(run.all("step_discarded", "/error/code"), ["connection", "truncated", "server"]);
    assert_eq!(run.output(), "Right");
    assert_eq!(mock.requests()[3].body, mock.requests()[0].body);
}

async fn errors_in_a_stream_are_sorted_like_their_http_twins(route: Route) {
    for (status, words, code, attempts) in [
        (400, "Bad field", "invalid_request", 1),
        (400, "The prompt is too long", "context_too_long", 1),
        (401, "Who are you", "auth", 1),
        (402, "Pay up", "quota", 1),
        (403, "Not yours", "auth", 1),
        (404, "No such model", "invalid_request", 1),
        (429, "Slow down", "rate_limited", 2),
        (500, "Oops", "server", 2),
        (529, "Overloaded", "server", 2),
    ] {
        let late = Reply::new().text("So").error_event(status, words);
        for reply in [Reply::error(status, words), late.clone(), late.plain_json()] {
            let mock = MockUpstream::with(move |_| reply.clone());
            let run = run(agent(model(route, &mock)).max_retries(1)).await;
            assert_eq!((run.error().code(), mock.requests().len()), (code, attempts), "{status}");
            assert!(run.error().message().contains(words), "{}", run.error());
        }
    }
}

async fn missing_usage_is_estimated(route: Route) {
    let (run, _) = script(route, [Reply::new().text("Some words here").no_usage()]).await;
    let usage = run.response().usage();
    assert!(usage.estimated && usage.input_tokens > 0 && usage.output_tokens > 0, "{usage:?}");
}

fn whole_replies() -> [Reply; 2] {
    let first = Reply::new().reasoning("Hm.").deltas(["a", "b"]).call("echo", json!({"n": 1}));
    [first, Reply::new().deltas(["c", "d"])]
}

fn assert_replayed(run: &Finished) {
    assert_eq!(run.all("reasoning_delta", "/text"), ["Hm."]);
    assert_eq!(run.all("text_delta", "/text"), ["ab", "cd"]);
    assert_eq!(run.all("tool_called", "/arguments"), [json!({"n": 1})]);
    assert_eq!(run.response().usage().total_tokens(), 30);
}

async fn plain_json_is_replayed_as_one_delta(route: Route) {
    let (run, whole) = script(route, whole_replies().map(Reply::plain_json)).await;
    assert_replayed(&run);
    let (_, streamed) = script(route, whole_replies()).await;
    assert_eq!(whole.requests()[1].body, streamed.requests()[1].body);
}

async fn a_provider_can_be_told_not_to_stream(route: Route) {
    let mock = MockUpstream::start(whole_replies());
    let model = provider(route.preset, &mock).streaming(false).model(route.model).unwrap();
    assert_replayed(&run(agent(model)).await);
}

async fn provider_data_goes_back_only_to_its_origin(route: Route) {
    let first = Reply::new().reasoning("Private thought").call("echo", json!({"n": 1}));
    let (run, mock) = script(route, [first, Reply::new().text("One")]).await;
    let mut history = run.response().history.clone();
    history.push(Message::user("Again."));
    for next in Route::all() {
        mock.push(Reply::new().text("Two"));
        let answer = agent(model(next, &mock)).build().unwrap().run(&history).await.unwrap();
        let request = mock.requests().pop().unwrap();
        assert_eq!(answer.output, "Two");
        assert_eq!(request.tool_results(), [r#"{"n":1}"#]);
        assert_eq!(request.mentions("Private thought"), next == route, "{next:?}");
        let is_signed = next == route && route.dialect != Dialect::Chat;
        assert_eq!(request.mentions(Reply::SIGNATURE), is_signed, "{next:?}");
    }
    // The same dialect is not the same provider.
    let other =
        runstream_models::Provider::new("other", route.dialect.name().parse().unwrap(), mock.url());
    mock.push(Reply::new().text("Three"));
    Agent::builder(other.model("mock").unwrap()).build().unwrap().run(&history).await.unwrap();
    let request = mock.requests().pop().unwrap();
    assert!(!request.mentions("Private thought") && !request.mentions(Reply::SIGNATURE));
}

async fn dropping_the_run_hangs_up(route: Route) {
    let mock = MockUpstream::start([Reply::new().text("So").stall()]);
    let mut run = agent(model(route, &mock)).build().unwrap().run_stream("Go.");
    while json!(run.next().await.unwrap().unwrap())["type"] != "text_delta" {}
    drop(run);
    mock.wait_for_hang_ups(1).await;
}

async fn a_rate_limit_says_how_long_to_wait(route: Route) {
    let mock = MockUpstream::start([Reply::error(429, "Slow down").header("retry-after", "20")]);
    let mut run = agent(model(route, &mock)).build().unwrap().run_stream("Go.");
    let wait = loop {
        if let Some(wait) = json!(run.next().await.unwrap().unwrap())["retry_in_ms"].as_u64() {
            break wait;
        }
    };
    assert!((20_000..=22_000).contains(&wait), "{wait}");
}
