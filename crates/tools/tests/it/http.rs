use std::{io, process::Command, time::Duration};

use axum::{
    Router,
    body::{Body, Bytes},
    http::{HeaderMap, StatusCode},
    response::{IntoResponse, Redirect, Response},
    routing::post,
};
use futures_util::stream;
use runstream_agent::Reply;
use runstream_tools::HttpTool;
use serde_json::{Value, json};
use tokio::{net::TcpListener, sync::mpsc};

use crate::support::{Outcome, PNG, Trial, node_folder};

const SECRET: &str = concat!("whsec_", "bWFkZS11cC1mb3ItdGhlc2UtdGVzdHMtb25seQ==");

/// A backend that gives one prepared response, and passes on each request that it gets.
struct Backend {
    url: String,
    requests: mpsc::UnboundedReceiver<(HeaderMap, String)>,
}

impl Backend {
    async fn answering(response: impl IntoResponse) -> Self {
        let response = std::sync::Arc::new(std::sync::Mutex::new(Some(response.into_response())));
        let (sender, requests) = mpsc::unbounded_channel();
        let handler = move |headers: HeaderMap, body: String| async move {
            sender.send((headers, body)).ok();
            response.lock().unwrap().take().unwrap_or_default()
        };
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/?key=made-up-query", listener.local_addr().unwrap());
        tokio::spawn(axum::serve(listener, Router::new().fallback(post(handler))).into_future());
        Self { url, requests }
    }

    /// The response's body is whatever is sent, until the sender is dropped.
    async fn streaming() -> (Self, mpsc::UnboundedSender<io::Result<Bytes>>) {
        let (sender, mut pieces) = mpsc::unbounded_channel::<io::Result<Bytes>>();
        let body = Body::from_stream(stream::poll_fn(move |context| pieces.poll_recv(context)));
        (Self::answering(Response::new(body)).await, sender)
    }

    fn start(&self) -> Trial {
        Trial::of(vec![tool(&self.url).build().unwrap()], "order", json!({"item": "thé"}))
    }
}

fn tool(url: &str) -> HttpTool {
    HttpTool::new("order", "Places an order.", json!({"type": "object"}), url)
        .secret(SECRET)
        .header("Authorization", "Bearer made-up-token")
}

async fn outcome_of(response: impl IntoResponse) -> Outcome {
    Backend::answering(response).await.start().finish().await
}

#[tokio::test]
async fn the_request_passes_the_official_standard_webhooks_check() {
    let mut backend = Backend::answering("Ordered.").await;
    let outcome = backend.start().finish().await;
    assert_eq!(outcome.text(), "Ordered.");
    assert!(!outcome.log().contains("made-up"));
    let (headers, body) = backend.requests.recv().await.unwrap();
    let call_id = &outcome.results[0].call_id;
    let wanted = json!({"call_id": call_id, "arguments": {"item": "thé"}, "context": {"user": 7}});
    assert_eq!(body.parse::<Value>().unwrap(), wanted);
    assert_eq!(headers["webhook-id"], call_id.to_string());
    assert_eq!(headers["authorization"], "Bearer made-up-token");
    assert_eq!(headers["content-type"], "application/json");

    let Some(folder) = node_folder() else { return };
    let headers = headers.iter().map(|(name, value)| (name.as_str(), value.to_str().unwrap()));
    let headers = headers.collect::<Value>().to_string();
    let manual = include_str!("../../../../docs/tools.md");
    let sample = manual.split_once("```js\n").unwrap().1.split_once("```").unwrap().0;
    let script = format!(
        "const [, secret, rawBody, headers] = process.argv, request = {{headers: JSON.parse(headers)}};
        {sample} process.exit(args.item && context.user === 7 ? 0 : 1)"
    );
    let verifies = |body: &str| {
        let mut node = Command::new("node");
        node.current_dir(&folder).args([
            "--input-type=module",
            "-e",
            &script,
            SECRET,
            body,
            &headers,
        ]);
        node.output().unwrap().status.success()
    };
    assert!(verifies(&body));
    assert!(!verifies(&body.replace("thé", "tea")));
}

#[tokio::test]
async fn a_response_streams() {
    let (backend, body) = Backend::streaming().await;
    let mut trial = backend.start();
    body.send(Ok(Bytes::from_static(b"caf\xC3"))).unwrap();
    assert_eq!(trial.until_output("caf").await, "caf");
    body.send(Ok(Bytes::from_static(b"\xA9"))).unwrap();
    drop(body);
    assert_eq!(trial.finish().await.text(), "café");
}

#[tokio::test]
async fn a_response_that_breaks_off_is_a_failure() {
    let (backend, body) = Backend::streaming().await;
    let mut trial = backend.start();
    body.send(Ok("half".into())).unwrap();
    trial.until_output("half").await;
    body.send(Err(io::Error::other("crash"))).unwrap();
    trial.finish().await.assert_ended("error", "may have taken effect");
}

#[tokio::test]
async fn a_cancel_or_a_time_out_closes_the_request() {
    let (backend, body) = Backend::streaming().await;
    let mut trial = backend.start();
    body.send(Ok("working".into())).unwrap();
    trial.until_output("working").await;
    trial.cancel().await.assert_ended("cancelled", "working");
    tokio::time::timeout(Duration::from_secs(60), body.closed()).await.unwrap();

    let (backend, _body) = Backend::streaming().await;
    let hasty = tool(&backend.url).build().unwrap().timeout(Duration::from_millis(50));
    Trial::of(vec![hasty], "order", json!({})).finish().await.assert_ended("timeout", "50ms");
}

#[tokio::test]
async fn responses_are_read_by_their_type() {
    assert_eq!(outcome_of(StatusCode::NO_CONTENT).await.text(), "[204 No Content]");
    let latin1 = ([("content-type", "text/plain; charset=ISO-8859-1")], &b"caf\xE9"[..]);
    assert_eq!(outcome_of(latin1).await.text(), "café");
    let image = outcome_of(([("content-type", "image/jpeg")], PNG)).await;
    assert_eq!(image.results[0].files[0].media_type, "image/png");
    outcome_of(([("content-type", "image/png")], "no")).await.assert_ended("error", "not a PNG");
    outcome_of("x".repeat(1 << 20)).await.assert_ended("completed", "bytes left out");
}

#[tokio::test]
async fn an_error_reaches_the_model_without_secrets() {
    let body = format!("Sold out. made-up-token made-up-query {SECRET} {}", "x".repeat(50_000));
    let outcome = outcome_of((StatusCode::CONFLICT, body)).await;
    outcome.assert_ended("error", "409 Conflict. Sold out. [hidden] [hidden] whsec_[hidden]");
    assert!(outcome.results[0].output.len() < 2200);

    // A bound socket that does not listen refuses connections, and keeps the port ours.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let url = format!("http://{}/?key=made-up-query", socket.local_addr().unwrap());
    let outcome = Trial::of(vec![tool(&url).build().unwrap()], "order", json!({})).finish().await;
    outcome.assert_ended("error", "No answer from http://127.0.0.1");
    assert!(!outcome.log().contains("made-up") && !outcome.log().contains("taken effect"));
}

#[tokio::test]
async fn a_redirect_is_not_followed() {
    let mut elsewhere = Backend::answering("Ordered.").await;
    let outcome = outcome_of(Redirect::temporary(&elsewhere.url)).await;
    outcome.assert_ended("error", "307 Temporary Redirect. Redirects are not followed.");
    assert!(elsewhere.requests.try_recv().is_err());
}

#[tokio::test]
async fn nothing_is_sent_for_a_call_that_is_not_permitted() {
    let mut backend = Backend::answering("Ordered.").await;
    let tool = tool(&backend.url).build().unwrap().needs_approval();
    let trial = Trial::new(Reply::new().call("order", json!({})), |agent| agent.tool(tool));
    assert_eq!(trial.finish().await.ending(), "asked");
    assert!(backend.requests.try_recv().is_err());
}

#[test]
fn wrong_settings_are_named_but_not_quoted() {
    let url = "http://backend.invalid";
    for (tool, reason) in [
        (tool("backend.invalid/made-up"), "URL"),
        (tool(url).secret("made-up!"), "not base64"),
        (tool(url).secret(""), "not base64"),
        (tool(url).header("X-Key", "made-up\r\nX-Other: 1"), "line break"),
    ] {
        let error = format!("{tool:?} {}", tool.clone().build().unwrap_err());
        assert!(error.contains("order") && error.contains(reason), "{error}");
        assert!(!error.contains("made-up"), "{error}");
    }
}

#[tokio::test]
async fn a_body_that_is_not_text_fails_the_call_with_the_cause() {
    for (header, body, cause) in [
        (("content-type", "application/zip"), &b"PK\x03\x04"[..], "application/zip"),
        (("content-type", "text/plain"), b"\x1f\x8b\x08\0", "is binary"),
        (("content-encoding", "gzip"), b"\x1f\x8b\x08\0", "compressed with gzip"),
    ] {
        outcome_of(([header], body)).await.assert_ended("error", cause);
    }
}
