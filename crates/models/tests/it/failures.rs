//! Deadlines, limits, and what an error says.

use std::time::Duration;

use futures_util::{FutureExt, StreamExt};
use runstream_agent::{Model, ModelError, ModelErrorKind as Kind, ModelEvent, ModelRequest};
use runstream_models::{HttpModel, Provider};
use runstream_protocol::{Finish, Message};
use runstream_testkit::{Dialect, Gate, MockUpstream, Reply};
use serde_json::json;
use tokio::net::TcpSocket;

use crate::support::{agent, chat, chat_finish, failure, model, provider, run, sse};

const SHORT: Duration = Duration::from_millis(50);

/// A failure that comes long before the 30 s after which the system would give up by itself.
async fn deadline(model: &HttpModel) -> ModelError {
    tokio::time::timeout(Duration::from_secs(8), failure(model)).await.expect("no deadline passed")
}

async fn failure_of(reply: Reply) -> ModelError {
    failure(&model(Dialect::Chat, &MockUpstream::start([reply]))).await
}

#[track_caller]
fn assert_says(error: &ModelError, kind: Kind, words: &str) {
    assert!(error.kind == kind && error.message.contains(words), "{error:?}");
}

fn with_keep_alives(dialect: Dialect, reply: Reply) -> Reply {
    let ping = match dialect {
        Dialect::Bedrock => runstream_testkit::bedrock_frame(&json!({"ping": {}})),
        _ => ": ping\n\n".into(),
    };
    (0..2_000).fold(reply, |reply, _| reply.bytes(&*ping).pause(Duration::from_millis(5)))
}

/// A port of our own at which nothing listens yet.
fn unserved() -> (TcpSocket, Provider) {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let url = format!("http://{}/v1", socket.local_addr().unwrap());
    (socket, Provider::new("lab", runstream_models::Dialect::OpenAiChat, url))
}

#[tokio::test]
async fn a_server_that_is_not_running_is_named() {
    let (socket, provider) = unserved();
    let error = failure(&provider.model("m").unwrap()).await;
    assert_says(&error, Kind::Connection, &socket.local_addr().unwrap().to_string());
}

/// Linux leaves a connection unanswered once the listener's backlog is full.
#[cfg(target_os = "linux")]
#[tokio::test]
async fn connecting_has_a_deadline() {
    let (socket, provider) = unserved();
    let listener = socket.listen(0).unwrap();
    let _waiting = std::net::TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    let error = deadline(&provider.connect_timeout(SHORT).model("m").unwrap()).await;
    assert_says(&error, Kind::Timeout, "took no connection");
}

#[tokio::test]
async fn the_first_token_has_a_deadline_that_keep_alives_do_not_move() {
    for dialect in Dialect::ALL {
        for reply in
            [Reply::silence(), Reply::new().stall(), with_keep_alives(dialect, Reply::new())]
        {
            let mock = MockUpstream::start([reply]);
            let model = provider(dialect, &mock).first_token_timeout(SHORT).model("m").unwrap();
            assert_says(&deadline(&model).await, Kind::Timeout, "first_token_timeout");
        }
    }
}

#[tokio::test]
async fn each_gap_has_a_deadline() {
    for dialect in Dialect::ALL {
        let mock = MockUpstream::start([Reply::new().text("So").stall()]);
        let model = provider(dialect, &mock).idle_timeout(SHORT).model("m").unwrap();
        assert_says(&deadline(&model).await, Kind::Timeout, "idle_timeout");
        mock.wait_for_hang_ups(1).await;
    }
}

async fn pass(time: Duration) {
    tokio::time::pause();
    tokio::time::advance(time).await;
    tokio::time::resume();
}

#[tokio::test]
async fn neither_the_readers_absence_nor_a_long_response_passes_a_deadline() {
    let gates = [(); 8].map(|()| Gate::new());
    let reply = gates.iter().fold(Reply::new(), |reply, gate| reply.text("x").hold(gate));
    let mock = MockUpstream::start([reply]);
    let (messages, settings) = ([Message::user("Go.")], Default::default());
    let mut stream = model(Dialect::Chat, &mock).stream(ModelRequest::new(&messages, &settings));
    for gate in gates {
        assert!(matches!(stream.next().await, Some(Ok(ModelEvent::Text { .. }))));
        // The reader waits for three minutes of the five allowed, and then leaves for a day.
        for seconds in [20; 9].into_iter().chain([86_400]) {
            assert_eq!(stream.next().now_or_never(), None);
            pass(Duration::from_secs(seconds)).await;
        }
        assert_eq!(stream.next().now_or_never(), None);
        gate.open();
    }
    assert_eq!(stream.collect::<Vec<_>>().await.pop(), Some(Ok(ModelEvent::Finish(Finish::Stop))));
}

#[tokio::test]
async fn a_response_stands_if_only_its_usage_is_lost() {
    let whole = || Reply::raw(sse([chat(json!({"content": "Hi"})), chat_finish("stop")]));
    for reply in [whole().cut(), whole().stall(), whole().bytes("data: {\"usa")] {
        let mock = MockUpstream::start([reply]);
        let model = provider(Dialect::Chat, &mock).idle_timeout(SHORT).model("m").unwrap();
        assert_eq!(run(agent(model)).await.output(), "Hi");
    }
}

#[tokio::test]
async fn an_event_over_the_limit_fails_before_it_ends() {
    let filler = "x".repeat(33 << 20);
    for opening in ["data: {\"a\":\"", "{\"a\":\""] {
        let error = failure_of(Reply::raw(opening).bytes(&*filler).stall()).await;
        assert_says(&error, Kind::ResponseTooLarge, "32 MiB");
    }
}

#[tokio::test]
async fn a_large_event_under_the_limit_is_read() {
    let text = "x".repeat(4 << 20);
    let mock = MockUpstream::start([Reply::new().text(&text)]);
    assert!(run(agent(model(Dialect::Chat, &mock))).await.output() == text);
}

#[tokio::test]
async fn what_is_never_shown_has_a_limit_too() {
    let unknown = format!("data: {{\"padding\":\"{}\"}}\n\n", "x".repeat(1 << 20));
    let error = failure_of(Reply::raw(unknown.repeat(129)).stall()).await;
    assert_says(&error, Kind::ResponseTooLarge, "128 MiB");
}

#[tokio::test]
async fn what_is_not_a_models_answer_is_described() {
    let page = "<html><head><title>Bad gateway</title></head></html>";
    let moved = Reply::raw("").status(307).header("location", "/elsewhere?key=hush");
    for (reply, kind, words) in [
        (Reply::raw(page), Kind::InvalidResponse, "HTML page titled \"Bad gateway\""),
        (Reply::raw(page).status(502), Kind::Server, "502: an HTML page"),
        (Reply::raw(r#"{"status": "ok"}"#), Kind::InvalidResponse, "Check the base URL"),
        (Reply::raw("data: {oops}\n\n"), Kind::InvalidResponse, "cannot be read as openai-chat"),
        (Reply::raw(""), Kind::Truncated, "empty body"),
        (Reply::raw("").status(404), Kind::InvalidRequest, "/v1/chat/completions"),
        (moved, Kind::InvalidRequest, "/elsewhere. Redirects are not followed"),
    ] {
        assert_says(&failure_of(reply).await, kind, words);
    }
}

#[tokio::test]
async fn every_form_of_retry_after_is_read() {
    let busy = || Reply::error(503, "Busy");
    let dated = busy()
        .header("date", "Mon, 01 Jan 2001 00:00:00 GMT")
        .header("retry-after", "Mon, 01 Jan 2001 00:00:09 GMT");
    let google = json!({"error": {"code": 429, "details": [{"retryDelay": "1.5s"}]}});
    for (reply, millis) in [
        (busy().header("retry-after", "3"), Some(3_000)),
        (busy().header("retry-after", "3").header("retry-after-ms", "250"), Some(250)),
        (busy().header("retry-after", "1").header("retry-after-ms", "0"), Some(1_000)),
        (Reply::new().error_event(429, "Busy. Please try again in 12.0s. Thanks."), Some(12_000)),
        (Reply::error(429, "Try again in 1m26.5s"), Some(86_500)),
        (Reply::error(429, "Try again in 250ms."), Some(250)),
        (Reply::error(429, "Please retry after 6 seconds."), Some(6_000)),
        (Reply::error(429, "Please wait 2 minutes, then retry."), Some(120_000)),
        (Reply::error(429, "Try again in a while."), None),
        (dated, Some(9_000)),
        (Reply::raw(google.to_string()).status(429), Some(1_500)),
        (busy().header("retry-after", "-1"), None),
        (busy().header("retry-after", "1e999"), None),
    ] {
        assert_eq!(failure_of(reply).await.retry_after, millis.map(Duration::from_millis));
    }
}

#[tokio::test]
async fn a_key_that_the_server_echoes_reaches_no_event_or_error() {
    let echoes: [fn(String) -> Reply; 5] = [
        |all| Reply::error(401, all),
        |all| Reply::new().text("So").error_event(500, all),
        |all| Reply::raw(format!("Unexpected {all}")),
        |all| Reply::raw(format!("<html><title>{all}</title>")).status(500),
        |all| Reply::raw(json!({"odd": all}).to_string()).status(400),
    ];
    for dialect in Dialect::ALL {
        for echo in echoes {
            let mock = MockUpstream::with(move |request| {
                let values: Vec<_> = request.headers.iter().map(|(_, value)| &**value).collect();
                echo(format!("{} {} {}", values.join(" "), request.target, request.body["api_key"]))
            });
            let provider = provider(dialect, &mock)
                .base_url(format!("{}?token=hush%2F1", mock.url()))
                .api_key("hush/2\"")
                .header("x-gateway", "Bearer hush3");
            let model = provider.model("m").unwrap();
            let agent = agent(model.clone()).extra_header("x-team", "hush4").max_retries(1);
            let run = run(agent.extra_body("api_key", "hush5")).await;
            let shown = format!("{} {:?} {provider:?} {model:?}", json!(run.events), run.outcome);
            assert!(shown.contains("[redacted]") && !shown.contains("hush"), "{shown}");
        }
    }
}

#[test]
fn a_model_works_from_a_second_runtime_while_the_first_is_idle() {
    let mock = MockUpstream::with(|_| Reply::new().text("Hi").plain_json());
    let deadline = Duration::from_secs(20);
    let model = provider(Dialect::Chat, &mock).first_token_timeout(deadline).model("m").unwrap();
    let runtime = || tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let runtimes = [runtime(), runtime()];
    for runtime in runtimes.iter().cycle().take(4) {
        let finished = runtime.block_on(async {
            let finished = run(agent(model.clone()).max_retries(0)).await;
            tokio::task::yield_now().await;
            finished
        });
        assert_eq!(finished.output(), "Hi");
    }
    assert_eq!(mock.connections(), 2);
}
