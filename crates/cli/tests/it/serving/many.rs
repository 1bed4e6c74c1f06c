//! Servers on PostgreSQL, and the way there.

use std::{
    io::{BufRead, BufReader, Write},
    net::TcpStream,
};

use runstream::client::Client;
use runstream_testkit::{MockUpstream, Postgres, Reply, free_address};
use rustix::process::{Signal, kill_process};
use serde_json::{Value, json};

use super::node::*;
use crate::support::{Finish, Project, bash};

const KEY: &str = "a-key-of-some-length";

fn serve(project: &Project, store: &str) -> Node {
    let mut command = project.serve_command();
    let variables =
        [("RUNSTREAM_STORE", store), ("RUNSTREAM_API_KEY", KEY), ("RUNSTREAM_LOG", "trace")];
    Node::start(command.envs(variables).env("PGPASSWORD", Postgres::PASSWORD))
}

fn client(node: &Node, key: &str) -> Client {
    Client::builder(node.url()).api_key(key).build().unwrap()
}

/// With no idempotency key, and no second try.
async fn post(url: String, body: Value) -> Value {
    let http = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
    let request = http.post(url).bearer_auth(KEY).header("content-type", "application/json");
    let answer = request.body(body.to_string()).send().await.unwrap().error_for_status().unwrap();
    serde_json::from_str(&answer.text().await.unwrap()).unwrap()
}

#[tokio::test]
async fn a_copied_store_keeps_its_runs_and_tokens_and_shows_its_password_to_nobody() {
    let Some(cluster) = Postgres::shared() else { return };
    let replies = [Reply::new().text("Before."), bash("env"), Reply::new().text("After.")];
    let project = Project::served(MockUpstream::start(replies), "allow = ['bash']");
    let (single, url) = (serve(&project, "runs.db"), cluster.new_database());
    let run = client(&single, KEY).run_stream("default", "Go.").await.unwrap();
    let log = stored_log(&client(&single, KEY), run.id()).await;
    let token = post(single.url() + "/v1/tokens", json!({"run_id": run.id()})).await;
    let token = token["token"].as_str().unwrap();
    let shown = stored_log(&client(&single, token), run.id()).await;
    let copy = |from: &str, to: &str| project.command(&["store", "copy", from, to]).finish();
    let mut said = vec![copy("runs.db", &url).exited(1).complained("in use").stderr];
    drop(single);
    said.push(copy(&url, "runs.db").exited(2).stderr);
    said.push(copy("runs.db", &url).exited(0).stdout);
    assert!(said[2].contains(&format!("runs: 1, events: {}", log.len())), "{said:?}");

    let without_password = url.replace(&format!(":{}", Postgres::PASSWORD), "");
    let (first, second) = (serve(&project, &without_password), serve(&project, &url));
    assert_eq!(stored_log(&client(&first, KEY), run.id()).await, log);
    assert_eq!(stored_log(&client(&first, token), run.id()).await, shown);
    // With the first gone, the tool runs where the URL holds the password too.
    said.push(first.log());
    kill_process(first.pid(), Signal::TERM).unwrap();
    eventually(async || first.log().contains("shutting down")).await;
    let run = client(&second, KEY).run_stream("default", "Go.").await.unwrap();
    let events = json!(stored_log(&client(&second, KEY), run.id()).await).to_string();
    assert!(events.contains("HOME="));
    let mut wrong = project.serve_command();
    wrong.args(["--store", &url.replace("throw", "wrong")]);
    let refusal = wrong.finish().exited(1).complained("authentication failed").stderr;
    for text in said.into_iter().chain([events, refusal, second.log()]) {
        assert!(!text.contains("s3cret"), "{text}");
    }
}

#[tokio::test]
async fn the_manuals_nginx_passes_over_nodes_that_are_dead_or_stopping() {
    let Some(cluster) = Postgres::shared() else { return };
    let upstream = MockUpstream::with(|request| match request.mentions("Linger.") {
        true => bash("echo begun; sleep 600"),
        false => Reply::new().text("Done."),
    });
    let (project, url) = (Project::served(upstream, "allow = ['bash']"), cluster.new_database());
    let stopping = serve(&project, &url);
    let mut lingering = client(&stopping, KEY).run_stream("default", "Linger.").await.unwrap();
    until(&mut lingering, "tool_output_delta").await;
    let (dead, well, front) = (serve(&project, &url), serve(&project, &url), free_address());
    let nodes = [stopping.address, dead.address, well.address];
    let Some(_nginx) = project.balancer(nodes, front) else { return };
    drop(dead);
    kill_process(stopping.pid(), Signal::TERM).unwrap();
    eventually(async || stopping.log().contains("shutting down")).await;

    for _ in 0..4 {
        post(format!("http://{front}/v1/agents/default/runs"), json!({"input": "Go."})).await;
    }
    assert_eq!(client(&well, KEY).runs(&Default::default()).await.unwrap().data.len(), 5);
    eventually(async || stopping.log().contains(r#""status":503"#)).await;

    let mut socket = TcpStream::connect(front).unwrap();
    let upgrade = format!(
        "GET /v1/ws HTTP/1.1\r\nHost: {front}\r\nOrigin: http://{front}\r\n\
         Authorization: Bearer {KEY}\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\
         Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n"
    );
    socket.write_all(upgrade.as_bytes()).unwrap();
    let status = BufReader::new(socket).lines().next().unwrap().unwrap();
    assert_eq!(status, "HTTP/1.1 101 Switching Protocols");
}
