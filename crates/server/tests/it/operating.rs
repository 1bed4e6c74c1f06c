use std::time::Duration;

use axum::{Router, routing::get};
use runstream_server::Server;
use serde_json::json;
use tempfile::TempDir;
use tokio::{net::TcpListener, sync::Semaphore};

use crate::support::*;

#[tokio::test]
async fn a_quiet_stream_has_heartbeats_from_the_start() {
    let site = Site::with(|host| Server::builder(host).heartbeat(Duration::from_millis(20))).await;
    let run = site.start("pay").await;
    let paused = site.follow(&run).await.until("run_paused").await;
    let mut feed = site.get(&format!("{run}/events?after={}", paused["seq"])).stream().await;
    assert_eq!(feed.response.headers()["runstream-heartbeat-ms"], "20");
    for _ in 0..3 {
        assert_eq!(feed.frame().await.unwrap(), ": heartbeat");
    }
}

#[tokio::test]
async fn metrics_count_what_happened() {
    let site = Site::open().await;
    let events = site.log(&site.start("many 3").await).await.len();
    eventually(async || site.metric("readers").await == 0.0).await;
    assert_eq!(site.metric("events_total").await, events as f64);
    assert_eq!(site.metric(r#"tokens_total{type="input"}"#).await, 7.0);
    assert_eq!(site.metric(r#"tokens_total{type="output"}"#).await, 3.0);
    let mut feed = site.follow(&site.start("hang").await).await;
    feed.until("text_delta").await;
    for (name, value) in [
        ("time_to_first_token_seconds_count", 2.0),
        (r#"runs{status="running"}"#, 1.0),
        (r#"runs_ended_total{status="completed"}"#, 1.0),
        ("readers", 1.0),
        (r#"http_requests_total{route="/v1/agents/{agent}/runs",status="202"}"#, 2.0),
    ] {
        eventually(async || site.metric(name).await == value).await;
    }
    assert!(site.metric("commit_seconds_count").await >= 2.0);
}

#[tokio::test]
async fn shutdown_refuses_runs_lets_a_tool_finish_and_leaves_the_rest_for_the_next_start() {
    let site = Site::open().await;
    let run = site.start("work").await;
    let mut feed = site.follow(&run).await;
    feed.until("tool_output_delta").await;
    let (api, gate) = (site.api.clone(), site.gate.clone());
    let stopping = tokio::spawn(site.stop());
    eventually(async || api.get("/healthz").send().await.unwrap().status() == 503).await;
    api.post(START, json!({"input": "x"})).refused(503, "shutting_down").await;
    gate.add_permits(1);
    let last: Vec<_> = feed.rest().await.iter().map(|event| event["type"].clone()).collect();
    assert_eq!(last, ["tool_completed", "run_suspended"]);
    let site = Site::in_folder(stopping.await.unwrap(), Server::builder).await;
    assert_eq!(site.ending(&run).await["output"], "got worked");
}

#[tokio::test]
async fn the_router_nests_in_another_application() {
    let folder = TempDir::new().unwrap();
    let server = Server::builder(host(&folder, Semaphore::new(0).into())).start().await.unwrap();
    let app = Router::new().route("/", get("mine")).nest("/agents", server.router());
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/agents", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, app).into_future());
    let client = runstream_client::Client::new(&url).unwrap();
    let run = soon(client.run_stream("default", "hello").await.unwrap().wait()).await.unwrap();
    assert_eq!(run.output.as_deref(), Some("hello"));
    assert_eq!(server.host().tenant("default").run(&run.id).await.unwrap(), run);
    Api::at(url).get("/absent").refused(404, "not_found").await;
}
