//! Programs that others wrote, in front of the server.

use runstream::client::{Client, Connection};
use runstream_testkit::{Gate, MockUpstream, Reply, free_address, skip};

use super::node::*;
use crate::support::Project;

#[tokio::test]
async fn it_streams_live_through_nginx_with_a_default_proxy_pass() {
    let gate = Gate::new();
    let reply = Reply::new().text("first").hold(&gate).text(" second");
    let project = Project::served(MockUpstream::start([reply]), "");
    let node = project.serve();
    let front = free_address();
    let site = format!("server {{ listen {front}; location / {{ proxy_pass {}; }} }}", node.url());
    let Some(_nginx) = project.nginx(&site, front) else { return };

    let client = Client::new(format!("http://{front}")).unwrap();
    let run = client.run_stream("default", "Go.").await.unwrap();
    let mut run = run.on_connection(|now| assert_eq!(*now, Connection::Streaming));
    let mut read = until(&mut run, "text_delta").await;
    gate.open();
    read.extend(until(&mut run, "run_completed").await);
    assert_eq!(read, stored_log(&node.client(), run.id()).await);
}

#[test]
fn schemathesis_finds_no_5xx_and_no_answer_that_the_document_does_not_describe() {
    let program = std::env::var("RUNSTREAM_SCHEMATHESIS").unwrap_or("schemathesis".into());
    let Some(mut schemathesis) = find(&[&program], "--version") else {
        return skip("schemathesis is not installed; `cargo xtask test` installs it with pip");
    };
    let project = Project::served(MockUpstream::with(|_| Reply::new().text("Hello.")), "");
    let node = project.serve();
    let known = "[parameters]\n'path.agent' = 'default'\n'body.agent' = 'default'\n";
    project.write("schemathesis.toml", known);
    let checks = "not_a_server_error,status_code_conformance,content_type_conformance,\
                  response_schema_conformance";
    let examples = std::env::var("RUNSTREAM_FUZZ_EXAMPLES").unwrap_or("10".into());
    let output = schemathesis
        .args(["run", &format!("{}/openapi.json", node.url()), "--checks", checks, "--seed", "1"])
        .args(["--max-examples", &examples, "--suppress-health-check", "all", "--no-color"])
        // A session's stream has no end to wait for.
        .args(["--request-timeout", "60", "--exclude-operation-id", "getSessionEvents"])
        .current_dir(project.path(""))
        .env("NO_PROXY", "127.0.0.1")
        .output()
        .unwrap();
    let report = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    println!("{report}");
    assert!(output.status.success());
    assert!(!project.upstream.requests().is_empty(), "no generated request started a run");
}

#[cfg(feature = "otel")]
#[tokio::test]
async fn the_usual_variable_sends_traces_to_a_collector_before_the_server_stops() {
    use std::{
        io::{BufRead, BufReader},
        net::TcpListener,
    };

    use rustix::process::{Signal, kill_process};

    let collector = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/", collector.local_addr().unwrap());
    let project = Project::served(MockUpstream::start([Reply::new().text("Hello.")]), "");
    let node = Node::start(project.serve_command().env("OTEL_EXPORTER_OTLP_ENDPOINT", url));
    soon(node.client().run_stream("default", "Go.").await.unwrap().wait()).await.unwrap();
    kill_process(node.pid(), Signal::TERM).unwrap();
    let (export, _) = soon(async {
        collector.set_nonblocking(true).unwrap();
        tokio::net::TcpListener::from_std(collector).unwrap().accept().await.unwrap()
    })
    .await;
    let export = export.into_std().unwrap();
    export.set_nonblocking(false).unwrap();
    assert_eq!(BufReader::new(export).lines().next().unwrap().unwrap(), "POST /v1/traces HTTP/1.1");
}
