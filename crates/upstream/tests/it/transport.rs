//! Requests and their failures, on a real socket.

use std::time::Duration;

use runstream_agent::{Agent, RunError, RunRequest, Secrets};
use runstream_protocol::{EventKind, Status};
use runstream_testkit::{MockUpstream, Reply, free_address};
use runstream_upstream::{Format, OutsideAgent};

const SECRET: &str = "a-secret-of-the-user";

pub(crate) fn chat(mock: &MockUpstream) -> OutsideAgent {
    OutsideAgent::new(format!("{}/chat/completions", mock.url()), Format::OpenAiChat)
}

pub(crate) fn built(agent: OutsideAgent) -> Agent {
    agent.builder().unwrap().retry_delay(Duration::ZERO).build().unwrap()
}

async fn failure(agent: OutsideAgent) -> RunError {
    let request = RunRequest::new("Go").secrets(Secrets::of("ada").with("KEY", SECRET));
    built(agent).start(request).finish().await.unwrap_err()
}

#[tokio::test]
async fn a_request_has_its_headers_and_is_not_sent_without_its_user_s_secret() {
    let mock = MockUpstream::start([Reply::new().text("Hi.")]);
    let agent =
        chat(&mock).secret("whsec_c2VjcmV0").header("x-team", "a").header_secret("x-key", "KEY");
    let agent = built(agent);
    assert_eq!(agent.run("Go").await.unwrap_err().code(), "missing_secret");
    let request = RunRequest::new("Go").secrets(Secrets::of("ada").with("KEY", SECRET));
    assert_eq!(agent.start(request).finish().await.unwrap().output, "Hi.");
    let [sent] = &mock.requests()[..] else { panic!("not one request") };
    assert_eq!((sent.header("x-team"), sent.header("x-key")), (Some("a"), Some(SECRET)));
    assert!(sent.header("webhook-signature").unwrap().starts_with("v1,"));
}

#[tokio::test]
async fn each_failure_has_its_code_and_cause_and_is_not_retried() {
    let said = || Reply::new().text("Half");
    let huge = format!("data: {}\n\n", "x".repeat(33 << 20));
    for (reply, code, cause) in [
        (said().cut(), "interrupted", "cut off"),
        (said().stop_short(), "interrupted", "cut off"),
        (Reply::hang_up(), "interrupted", "before it answered"),
        (said().error_event(500, "Out of ink."), "upstream_error", "Out of ink."),
        (Reply::error(500, format!("No {SECRET}.")), "server", "No [redacted]."),
        (Reply::error(401, "Who?"), "auth", "answered 401"),
        (Reply::raw("").status(307).header("location", "/v1"), "invalid_request", "Redirects"),
        (Reply::raw("<html>Hello</html>"), "invalid_response", "no server-sent events"),
        (Reply::raw(format!("data: {{}}\n\ndata: {{{SECRET}\n\n")), "invalid_response", "Frame 2 "),
        (Reply::raw(huge), "response_too_large", "Frame 1 "),
    ] {
        let mock = MockUpstream::start([reply]);
        let error = failure(chat(&mock)).await;
        assert!(error.code() == code && error.message().contains(cause), "{code}: {error:?}");
        assert!(!error.message().contains(SECRET) && !error.message().contains("127.0.0.1"));
        assert_eq!(mock.requests().len(), 1);
    }
    let nowhere = format!("http://{}/chat?key=a-key-in-the-url", free_address());
    let error = failure(OutsideAgent::new(nowhere, Format::OpenAiChat)).await;
    assert!(error.code() == "connection" && !error.message().contains("a-key"), "{error:?}");
}

#[tokio::test]
async fn silence_ends_the_run() {
    for reply in [Reply::silence(), Reply::new().text("Half").stall()] {
        let mock = MockUpstream::start([reply]);
        let error = failure(chat(&mock).idle_timeout(Duration::from_millis(300))).await;
        assert!(error.code() == "interrupted" && error.message().contains("`idle_timeout`"));
    }
}

#[tokio::test]
async fn a_cancel_closes_the_request() {
    let mock = MockUpstream::start([Reply::new().text("Half").stall()]);
    let mut run = built(chat(&mock)).run_stream("Go");
    while !matches!(run.next().await.unwrap().unwrap().kind, EventKind::TextDelta { .. }) {}
    run.handle().cancel();
    let error = run.finish().await.unwrap_err();
    assert_eq!((error.partial().status, &*error.partial().output), (Status::Cancelled, "Half"));
    mock.wait_for_hang_ups(1).await;
}

#[tokio::test]
async fn an_agent_that_is_safe_to_retry_is_asked_again_after_a_loss_but_not_a_refusal() {
    let replies =
        [Reply::new().text("Half").cut(), Reply::error(503, "Busy."), Reply::new().text("Whole.")];
    let mock = MockUpstream::start(replies);
    let agent = built(chat(&mock).retry_safe(true));
    assert_eq!(agent.run("Go").await.unwrap().output, "Whole.");
    assert_eq!(agent.run("Go").await.unwrap_err().code(), "invalid_request");
    assert_eq!(mock.requests().len(), 4);
}
