//! The protocol's reference server, over both transports.

use std::{fs, path::Path, time::Duration};

use runstream_protocol::EventKind;
use runstream_tools::{McpConnection, McpServer};
use rustix::process::test_kill_process;
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use crate::{
    mcp_fixture::{Fixture, call, start},
    support::{Trial, eventually, in_own_process, node_folder},
};

const ARGUMENTS: [&str; 3] = [
    "--import",
    "./observe.mjs",
    "node_modules/@modelcontextprotocol/server-everything/dist/index.js",
];
const SLOW: &str = "trigger-long-running-operation";

fn over_stdio() -> Option<Fixture> {
    Some(Fixture::stdio(node_folder()?, ["node"].iter().chain(&ARGUMENTS), Vec::new()))
}

async fn in_mid_call(connection: &McpConnection) -> Trial {
    let mut trial = start(connection, SLOW, json!({"duration": 300, "steps": 3000}));
    trial.until_output("1/3000").await;
    trial
}

async fn echoes(connection: &McpConnection) {
    assert_eq!(call(connection, "echo", json!({"message": "é\n🦀"})).await.text(), "Echo: é\n🦀");
}

async fn results_and_progress_arrive(everything: Fixture) {
    let connection = everything.server.connect().await.unwrap();
    echoes(&connection).await;
    let image = call(&connection, "get-tiny-image", json!({})).await;
    let file = &image.results[0].files[0];
    assert!(file.media_type == "image/png" && file.data.starts_with("iVBORw0KGgo"));
    let weather = call(&connection, "get-structured-content", json!({"location": "Chicago"})).await;
    assert!(weather.text().parse::<Value>().unwrap()["temperature"].is_number());
    let refused = call(&connection, "get-resource-reference", json!({"resourceId": -1})).await;
    refused.assert_ended("error", "Invalid resourceId");

    let slow = call(&connection, SLOW, json!({"duration": 0.03, "steps": 3})).await;
    slow.assert_ended("completed", "Long running operation completed");
    let progress = slow.events.iter().filter_map(|event| match &event.kind {
        EventKind::ToolOutputDelta { text, metadata, .. } => Some(json!([text, metadata])),
        _ => None,
    });
    let wanted = [1., 2., 3.].map(|n| json!([format!("{n}/3\n"), {"progress": n, "total": 3.}]));
    assert_eq!(progress.collect::<Vec<_>>(), wanted);
    connection.shutdown().await;
    call(&connection, "get-tiny-image", json!({})).await.assert_ended("error", "shut down");
}

async fn a_cancel_reaches_the_server(everything: Fixture) {
    let connection = everything.server.connect().await.unwrap();
    assert_eq!(in_mid_call(&connection).await.cancel().await.ending(), "cancelled");
    everything.noted("aborted").await;
    echoes(&connection).await;

    // As on Ctrl-C, where the program shuts the server down at once.
    fs::write(&everything.notes, "").unwrap();
    in_mid_call(&connection).await.cancel().await;
    connection.shutdown().await;
    everything.noted("aborted").await;
}

async fn dropping_everything_cancels_too(everything: Fixture) {
    let connection = everything.server.connect().await.unwrap();
    drop((in_mid_call(&connection).await, connection));
    everything.noted("aborted").await;
    if everything.process.is_none() {
        let pid = everything.pid().await;
        eventually("the server's end", || test_kill_process(pid).err()).await;
    }
}

async fn a_server_that_dies_fails_its_calls_and_is_used_again(mut everything: Fixture) {
    let connection = everything.server.connect().await.unwrap();
    let calls = [in_mid_call(&connection).await, in_mid_call(&connection).await];
    let first = everything.pid().await;
    everything.restart().await;
    for call in calls {
        call.finish().await.assert_ended("error", "may have taken effect");
    }
    echoes(&connection).await;
    assert_ne!(everything.pid().await, first);
    connection.shutdown().await;
}

async fn a_restart_between_calls_fails_none(mut everything: Fixture) {
    let connection = everything.server.connect().await.unwrap();
    everything.restart().await;
    let writing = call(&connection, "toggle-simulated-logging", json!({})).await;
    writing.assert_ended("completed", "Started");
    everything.restart().await;
    tokio::join!(echoes(&connection), echoes(&connection), echoes(&connection));
    connection.shutdown().await;
}

macro_rules! over_both_transports {
    ($($check:ident),*) => {$(
        mod $check {
            #[tokio::test]
            async fn stdio() {
                let Some(everything) = super::over_stdio() else { return };
                super::$check(everything).await;
            }

            #[tokio::test]
            async fn http() {
                let Some(everything) = super::over_stdio() else { return };
                super::$check(everything.over_http(&["streamableHttp"]).await).await;
            }
        }
    )*};
}

over_both_transports!(
    results_and_progress_arrive,
    a_cancel_reaches_the_server,
    dropping_everything_cancels_too,
    a_restart_between_calls_fails_none,
    a_server_that_dies_fails_its_calls_and_is_used_again
);

#[tokio::test]
async fn progress_extends_the_time_out_and_silence_does_not() {
    let Some(everything) = over_stdio() else { return };
    let server = everything.server.clone().timeout(Duration::from_secs(3));
    let connection = server.connect().await.unwrap();
    let (busy, silent) = tokio::join!(
        call(&connection, SLOW, json!({"duration": 4, "steps": 40})),
        call(&connection, SLOW, json!({"duration": 300, "steps": 1})),
    );
    assert_eq!((&*busy.ending(), &*silent.ending()), ("completed", "timeout"));
    everything.noted("aborted").await;
    connection.shutdown().await;
    assert!(test_kill_process(everything.pid().await).is_err());
}

#[tokio::test]
async fn a_server_gets_only_the_keys_that_it_is_given() {
    if !in_own_process(&[("OPENAI_API_KEY", "made-up-key"), ("LAB_KEY", "made-up-key")]) {
        return;
    }
    let Some(everything) = over_stdio() else { return };
    let server = everything.server.clone().hide_env("LAB_KEY").env("OWN_API_KEY", "given");
    let connection = server.connect().await.unwrap();
    let variables = call(&connection, "get-env", json!({})).await;
    assert!(variables.text().contains("\"OWN_API_KEY\": \"given\""));
    assert!(!variables.text().contains("made-up-key"));
    connection.shutdown().await;
}

#[tokio::test]
async fn a_file_starts_a_server_and_chooses_its_tools() {
    let Some(everything) = over_stdio() else { return };
    // Real servers print banners where only messages belong.
    let script = format!("echo Starting...; exec node {}", ARGUMENTS.join(" "));
    let settings = json!({"mcpServers": {"all": {
        "command": "sh",
        "args": ["-c", script],
        "cwd": everything.folder,
        "env": {"NOTES": everything.notes.path()},
        "includeTools": ["echo", "get-sum", "toggle-simulated-logging"],
        "excludeTools": ["get-sum"],
    }}});
    let file = NamedTempFile::new().unwrap();
    fs::write(&file, settings.to_string()).unwrap();
    let connection = McpServer::from_file(&file).unwrap()[0].connect().await.unwrap();
    let tools = connection.tools();
    let specs = tools.iter().map(|it| (&*it.spec().definition.name, it.spec().needs_approval));
    let wanted = [("all__echo", false), ("all__toggle-simulated-logging", true)];
    assert_eq!(specs.collect::<Vec<_>>(), wanted);
    echoes(&connection).await;
    connection.shutdown().await;

    let error = everything.server.clone().only_tools(["ehco"]).connect().await.unwrap_err();
    assert!(error.to_string().contains("no tool named \"ehco\""), "{error}");
}

#[tokio::test]
async fn a_server_that_cannot_start_says_why() {
    let shell = |script| McpServer::stdio("x", "sh").args(["-c", script]).env("K", "made-up-key");
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let url = format!("http://{}/mcp?key=made-up-key", socket.local_addr().unwrap());
    for (server, reason) in [
        (McpServer::stdio("x", "no-such-program"), "cannot run \"no-such-program\""),
        (shell("echo bad key $K >&2; exit 3"), "bad key [hidden]"),
        (shell("sleep 300").startup_timeout(Duration::from_millis(50)), "within 50ms"),
        (shell("").cwd(Path::new("no/such/folder")), "there is no folder"),
        (McpServer::http("x", url), "refused"),
    ] {
        let error = server.connect().await.unwrap_err().to_string();
        assert!(error.contains("\"x\"") && error.contains(reason), "{error}");
        assert!(!error.contains("made-up-key"), "{error}");
    }
}
