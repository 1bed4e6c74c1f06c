use runstream::{Event, EventKind, FailureKind, ResumeReason};
use runstream_testkit::{Gate, MockUpstream, Reply};
use rustix::process::{Signal, kill_process};
use serde_json::{Value, json};

use super::node::*;
use crate::support::{Finish, Project};

fn shell_project(first: Reply, command: &str, more: &str) -> Project {
    let replies = [first.call("bash", json!({"command": command})), Reply::new().text("Done.")];
    Project::served(MockUpstream::start(replies), &format!("allow = ['bash']\n{more}"))
}

fn has(log: &[Event], wanted: impl Fn(&EventKind) -> bool) -> bool {
    log.iter().any(|event| wanted(&event.kind))
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn shell_commands_die_with_the_server_and_are_not_run_again() {
    let project = shell_project(Reply::new(), "sleep 600 & echo $$ $! >> pids; wait", "");
    let node = project.serve();
    let run = node.client().run_stream("default", "Go.").await.unwrap();
    eventually(async || std::fs::read(project.path("pids")).is_ok_and(|it| it.ends_with(b"\n")))
        .await;
    let pids = project.read("pids");
    assert!(project.commands() >= 2);
    drop(node);
    eventually(async || project.commands() == 0).await;

    let node = project.serve();
    let log = stored_log(&node.client(), run.id()).await;
    assert!(has(&log, |it| matches!(
        it,
        EventKind::ToolFailed { kind: FailureKind::OutcomeUnknown, .. }
    )));
    assert_eq!(project.read("pids"), pids);
}

#[tokio::test]
async fn sigterm_lets_a_tool_finish_and_the_next_start_does_the_rest() {
    let project =
        shell_project(Reply::new(), "echo begun; until [ -e go ]; do sleep 0.02; done", "");
    let mut node = project.serve();
    let mut run = node.client().run_stream("default", "Go.").await.unwrap();
    until(&mut run, "tool_output_delta").await;
    kill_process(node.pid(), Signal::TERM).unwrap();
    eventually(async || node.log().contains("shutting down")).await;
    project.write("go", "");
    until(&mut run, "tool_completed").await;
    eventually(async || node.process.0.try_wait().unwrap().is_some()).await;
    assert!(node.process.0.wait().unwrap().success());
    assert_eq!(project.upstream.requests().len(), 1);

    let node = project.serve();
    let log = stored_log(&node.client(), run.id()).await;
    assert!(has(&log, |it| matches!(
        it,
        EventKind::RunResumed { reason: ResumeReason::Handover, .. }
    )));
    assert_eq!(node.client().run(run.id()).await.unwrap().output.unwrap(), "Done.");
}

#[tokio::test]
async fn a_tool_that_outlasts_the_grace_period_does_not_hold_the_server() {
    let project =
        shell_project(Reply::new(), "echo begun; sleep 600", "[server]\nshutdown_grace = '100ms'");
    let mut node = project.serve();
    let mut run = node.client().run_stream("default", "Go.").await.unwrap();
    until(&mut run, "tool_output_delta").await;
    kill_process(node.pid(), Signal::TERM).unwrap();
    eventually(async || node.process.0.try_wait().unwrap().is_some()).await;
    let node = project.serve();
    assert!(has(&stored_log(&node.client(), run.id()).await, |it| it.type_name() == "tool_failed"));
}

/// A limit of 0 on the size of the server's files fails every write, as a full disk does.
#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_full_disk_shows_nothing_uncommitted_starts_no_tool_and_is_recovered_from() {
    use runstream::client::Client;
    use rustix::process::{Resource, Rlimit, getrlimit, prlimit};

    let gate = Gate::new();
    let project =
        shell_project(Reply::new().text("before ").hold(&gate).text("after "), "mkdir effect", "");
    let node = project.serve();
    let client = Client::builder(node.url()).reconnect_delays([]).build().unwrap();
    let mut run = node.client().run_stream("default", "Go.").await.unwrap();
    let mut read = until(&mut run, "text_delta").await;

    let http = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
    let mint = http.post(node.url() + "/v1/tokens").header("content-type", "application/json");
    let minted = mint.body(json!({"run_id": run.id()}).to_string()).send().await.unwrap();
    let minted: Value = serde_json::from_str(&minted.text().await.unwrap()).unwrap();
    let token = minted["token"].as_str().unwrap();

    let roomy = getrlimit(Resource::Fsize);
    prlimit(Some(node.pid()), Resource::Fsize, Rlimit { current: Some(0), ..roomy }).unwrap();
    gate.open();
    let get = async |path: &str| -> Value {
        let response = http.get(node.url() + path).send().await.unwrap();
        serde_json::from_str(&response.text().await.unwrap()).unwrap()
    };
    eventually(async || get("/healthz").await["error"]["code"] == "store_unavailable").await;
    let refusal = client.run_stream("default", "Another.").await.unwrap_err();
    assert_eq!((refusal.status(), refusal.code()), (Some(503), "store_unavailable"));
    assert!(refusal.message().contains("disk"), "{refusal}");
    let send = format!("/v1/runs/{}/cancel?token={token}", run.id());
    let for_a_token = http.post(node.url() + &send).send().await.unwrap().text().await.unwrap();
    let health = [get("/healthz").await, get(&format!("/healthz?token={token}")).await];
    assert!(for_a_token.contains("store_unavailable") && !for_a_token.contains("disk"));
    assert_eq!(health.map(|it| it.to_string().contains("disk")), [true, false]);
    let later = get(&format!("/v1/runs/{}/events?after={}&wait=1", run.id(), read.len())).await;
    assert_eq!(later, json!({"events": [], "done": false}));
    assert!(!project.path("effect").exists());

    prlimit(Some(node.pid()), Resource::Fsize, roomy).unwrap();
    read.extend(until(&mut run, "run_completed").await);
    assert!(project.path("effect").exists());
    assert_eq!(get("/healthz").await["status"], "ok");
    drop(node);
    assert_eq!(stored_log(&project.serve().client(), run.id()).await, read);
}

#[test]
fn a_second_server_on_the_same_file_is_refused() {
    let project = Project::served(MockUpstream::start([]), "");
    let _first = project.serve();
    project.serve_command().finish().exited(1).complained("runs.db");
}

#[tokio::test]
async fn the_file_tools_keep_off_a_store_inside_the_root() {
    let calls = Reply::new()
        .call("read_file", json!({"path": "./runs.db"}))
        .call("write_file", json!({"path": "runs.db-wal", "content": ""}))
        .call("grep", json!({"pattern": "SQLite", "path": "runs.db"}));
    let project = Project::new([calls, Reply::new().text("Done.")]);
    let flags = ["serve", "--listen", "127.0.0.1:0", "--store", "runs.db", "--allow", "*"];
    let node = Node::start(&mut project.mocked(&flags));
    let run = node.client().run_stream("default", "Go.").await.unwrap();
    stored_log(&node.client(), run.id()).await;

    let results = project.upstream.requests()[1].tool_results();
    assert_eq!(results.len(), 3);
    assert!(results.iter().all(|it| it.contains("Runstream's own files")), "{results:?}");
}
