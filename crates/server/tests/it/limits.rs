use std::time::Duration;

use reqwest::Method;
use runstream_server::Server;
use serde_json::json;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpSocket, TcpStream},
};

use crate::support::*;

const MIB: usize = 1024 * 1024;

/// Sends all of `request` before it reads, as simple clients do.
async fn exchange(site: &Site, request: &[u8]) -> String {
    let mut stream = TcpStream::connect(site.address).await.unwrap();
    stream.write_all(request).await.unwrap();
    let mut response = String::new();
    soon(stream.read_to_string(&mut response)).await.unwrap();
    response
}

fn post_head(length: &str) -> String {
    format!(
        "POST {START} HTTP/1.1\r\nhost: localhost\r\ncontent-type: application/json\r\n{length}\r\n\r\n"
    )
}

#[tokio::test]
async fn every_refusal_is_json_that_names_the_cause() {
    let site = Site::open().await;
    let events = format!("{}/events", site.start("hi").await);
    let raw = |body: &[u8]| site.post(START, json!({})).body(body.to_vec());
    let nested = format!(r#"{{"input":"[[\"","context":{}{}}}"#, "[".repeat(64), "]".repeat(64));
    let wide = format!(r#"{{"input":"x","context":[{}0]}}"#, "0,".repeat(1_000_000));
    let robot = json!({"input": [{"role": "robot", "parts": []}]});
    let form = site.request(Method::POST, START).header("content-type", "text/plain").body("{}");
    for (request, status, code, cause) in [
        (site.get("/v2"), 404, "not_found", "/v2"),
        (site.request(Method::PUT, "/v1/runs"), 405, "method_not_allowed", "PUT"),
        (site.post("/v1/agents/x/runs", json!({"input": "x"})), 404, "agent_not_found", "default"),
        (site.get("/v1/runs/%FF"), 400, "invalid_request", "UTF-8"),
        (site.get("/v1/runs?status=late"), 400, "invalid_request", "`status`"),
        (site.get("/v1/runs?cursor=%00"), 400, "invalid_request", "cursor"),
        (site.get("/v1/ws"), 400, "invalid_request", "WebSocket"),
        (site.get(&format!("{events}?after=-1")), 400, "invalid_request", "`after`"),
        (site.get(&format!("{events}?limit=0")), 400, "invalid_request", "`limit`"),
        (site.get(&format!("{events}?wait=NaN")), 400, "invalid_request", "`wait`"),
        (site.get(&events).header("last-event-id", "x"), 400, "invalid_request", "Last-Event-ID"),
        (form, 415, "unsupported_media_type", "application/json"),
        (raw(b""), 400, "invalid_json", "EOF"),
        (raw(br#"{"input":"x"} {}"#), 400, "invalid_json", "trailing"),
        (raw(b"{\"input\":\"\xff\"}"), 400, "invalid_json", "UTF-8"),
        (raw(br#"["x",null,null,null]"#), 400, "invalid_request", "object"),
        (raw(br#"{"prompt":"x"}"#), 400, "invalid_request", "`prompt`"),
        (raw(br#"{"input":[]}"#), 400, "invalid_request", "input"),
        (site.post(START, robot), 400, "invalid_request", "`input[0].role`"),
        (raw(nested.as_bytes()), 400, "json_too_deep", "64"),
        (raw(wide.as_bytes()), 413, "body_too_large", "million"),
        (site.post("/v1/tokens", json!({})), 400, "invalid_request", "exactly one"),
    ] {
        let message = request.refused(status, code).await;
        assert!(message.contains(cause), "{cause} is not in: {message}");
    }
}

#[tokio::test]
async fn a_body_at_the_limits_or_as_an_editor_saves_it_is_taken() {
    let site = Site::open().await;
    let (plain, nested) = (r#"{"input":"é"}"#, "[".repeat(63) + &"]".repeat(63));
    let marked = format!("\u{feff}{plain}\r\n");
    for body in [
        marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        marked.into_bytes(),
        format!(r#"{{"input":"é","context":{nested}}}"#).into_bytes(),
        (plain.to_owned() + &" ".repeat(32 * MIB - plain.len())).into_bytes(),
    ] {
        let run = run_path(&site.post(START, json!({})).body(body).expect(202).await);
        assert_eq!(site.ending(&run).await["output"], "é");
    }
}

#[tokio::test]
async fn a_body_over_the_limit_is_refused_however_it_comes() {
    let site = Site::open().await;
    let (length, body) = (32 * MIB + 1, " ".repeat(32 * MIB + 1));
    let declared = post_head(&format!("content-length: {length}"));
    let chunked = post_head("transfer-encoding: chunked") + &format!("{length:x}\r\n{body}");
    for request in [declared.clone(), declared + &body, chunked] {
        let response = exchange(&site, request.as_bytes()).await;
        assert!(response.starts_with("HTTP/1.1 413") && response.contains("32 MiB"), "{response}");
    }
}

#[tokio::test]
async fn headers_over_the_limit_are_refused() {
    let site = Site::open().await;
    for (bytes, status) in [(65_000, 200), (66_000, 431), (100_000, 431)] {
        let filler = "x".repeat(bytes);
        let request = format!("GET /healthz HTTP/1.1\r\nconnection: close\r\nx: {filler}\r\n\r\n");
        let response = exchange(&site, request.as_bytes()).await;
        assert!(response.starts_with(&format!("HTTP/1.1 {status}")), "{bytes}: {response}");
    }
}

#[tokio::test]
async fn runs_past_the_limits_queue_and_then_are_refused() {
    let site = Site::with(|host| Server::builder(host.max_running(1).max_queued(1))).await;
    site.follow(&site.start("work").await).await.until("tool_called").await;
    let queued = site.start("next").await;
    site.post(START, json!({"input": "x"})).refused(429, "queue_full").await;
    site.gate.add_permits(1);
    assert_eq!(site.ending(&queued).await["output"], "next");
}

#[tokio::test]
async fn a_connection_past_the_limit_is_told_so() {
    let site = Site::with(|host| Server::builder(host).max_connections(1)).await;
    let holder = TcpStream::connect(site.address).await.unwrap();
    site.get("/healthz").refused(429, "too_many_connections").await;
    drop(holder);
    eventually(async || site.get("/healthz").send().await.unwrap().status() == 200).await;
}

#[tokio::test]
async fn clients_that_stall_are_dropped_and_lose_nothing() {
    let site =
        Site::with(|host| Server::builder(host).client_timeout(Duration::from_secs(2))).await;
    let half_body = post_head("content-length: 9") + "{";
    let (silent, half_head, half_body) = tokio::join!(
        exchange(&site, b""),
        exchange(&site, b"GET /healthz HTTP/1.1\r\nhost"),
        exchange(&site, half_body.as_bytes()),
    );
    assert_eq!((&*silent, &*half_head), ("", ""));
    assert!(half_body.starts_with("HTTP/1.1 408") && half_body.contains("request_timeout"));

    let run = site.start("flood 500").await;
    let socket = TcpSocket::new_v4().unwrap();
    socket.set_recv_buffer_size(4096).unwrap();
    let mut stalled = socket.connect(site.address).await.unwrap();
    let head = format!(
        "GET {run}/events HTTP/1.1\r\nhost: localhost\r\naccept: text/event-stream\r\n\r\n"
    );
    stalled.write_all(head.as_bytes()).await.unwrap();
    stalled.read_u8().await.unwrap();
    eventually(async || site.get(&run).expect(200).await["status"] == "completed").await;
    eventually(async || site.metric("connections").await == 1.0).await;
    assert_eq!(site.metric("readers").await, 0.0);
    let end = site.get(&format!("{run}/events?after=501&limit=1")).expect(200).await;
    assert!(end["events"][0]["text"].as_str().unwrap().starts_with("499 é"));
}

#[tokio::test]
async fn a_misspelt_option_or_decision_is_refused() {
    let site = Site::open().await;
    let messages = format!("{}/messages", site.session(json!(null)).await);
    let tool = json!({"name": "t", "parameters": {}, "descripton": ""});
    for (options, field) in [
        (json!({"max_step": 1}), "`max_step`"),
        (json!({"budget": {"token": 1}}), "`budget.token`"),
        (json!({"client_tools": [tool]}), "`client_tools.0.descripton`"),
    ] {
        for path in [START, &messages] {
            let request = site.post(path, json!({"input": "x", "options": options}));
            let message = request.refused(400, "invalid_request").await;
            assert!(message.contains(field), "{message}");
        }
    }
    let run = site.start("pay").await;
    let paused = site.follow(&run).await.until("run_paused").await;
    let slip = decide(&paused, json!({"action": "approve", "argument": {}}));
    let message = site.post(&format!("{run}/resume"), slip).refused(400, "invalid_request").await;
    assert!(message.contains("`argument`"), "{message}");
}
