//! An agent that runs elsewhere, behind the binary.

use runstream::{Event, NewRun, RunStatus};
use runstream_testkit::Gate;
use rustix::process::kill_process;
use standardwebhooks::Webhook;

use super::{
    node::{Node, eventually, soon, stored_log, until},
    users::{BackEnd, serve_on, stores},
};
use crate::support::*;

const SIGNING_SECRET: &str = "whsec_dGhlIHNpZ25pbmcgc2VjcmV0IG9mIGEgdGVzdA==";

/// The mock is the agent. `more` goes on from its table.
fn in_front_of(replies: impl IntoIterator<Item = Reply>, more: &str) -> Project {
    let project = Project::new(replies);
    let url = project.upstream.url();
    project.configure(&format!(
        "[agents.default]\nurl = '{url}/chat/completions'\nformat = 'openai-chat'\n{more}"
    ));
    project
}

fn turn(text: &str) -> NewRun {
    NewRun::in_session("chat", text)
}

async fn serve_a_session(command: &mut std::process::Command) -> Node {
    let node = Node::start(command);
    let body = json!({"agent": "default", "id": "chat", "user": "ada", "context": {"plan": "pro"}});
    post(&node, "/v1/sessions", body).await;
    node
}

fn http() -> reqwest::Client {
    reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap()
}

async fn post(node: &Node, path: &str, body: Value) -> Value {
    let request = http().post(node.url() + path).header("content-type", "application/json");
    let response = request.body(body.to_string()).send().await.unwrap();
    response.text().await.unwrap().parse().unwrap()
}

fn ending(log: &[Event]) -> Value {
    let last = json!(log.last());
    json!([last["status"], last["output"], last["error"]["code"]])
}

fn conversation(project: &Project, request: usize) -> Vec<Value> {
    let sent = &project.upstream.requests()[request].body;
    sent["messages"].as_array().unwrap().iter().map(|it| it["content"].clone()).collect()
}

#[tokio::test]
async fn after_kill_9_in_mid_answer_the_agent_has_had_one_request_and_the_conversation_goes_on() {
    for store in stores() {
        let store = if store.starts_with("postgres") { store + "?lease=2" } else { store };
        let project = in_front_of([Reply::new().text("Half an").stall(), says("Whole.")], "");
        let node = serve_a_session(&mut serve_on(&project, &store)).await;
        let mut run = node.client().start(turn("One.")).await.unwrap();
        until(&mut run, "text_delta").await;
        drop(node);

        let node = Node::start(&mut serve_on(&project, &store));
        let log = stored_log(&node.client(), run.id()).await;
        assert_eq!(ending(&log), json!(["failed", "Half an", "interrupted"]));
        assert_eq!(project.upstream.requests().len(), 1);

        let next = node.client().start(turn("Two.")).await.unwrap();
        let log = stored_log(&node.client(), next.id()).await;
        assert_eq!(ending(&log), json!(["completed", "Whole.", null]));
        assert_eq!(conversation(&project, 1), ["One.", "Half an", "Two."]);
    }
}

#[tokio::test]
async fn after_kill_9_an_open_call_s_outcome_is_unknown() {
    let frames = runstream_testkit::sample_frames("ai-sdk");
    let until_a_result = frames.into_iter().take_while(|frame| !frame.contains("tool-output"));
    let project = Project::new([]);
    project.upstream.page("/chat", Reply::raw(until_a_result.collect::<String>()).stall());
    let url = format!("http://{}/chat", project.upstream.address());
    project.configure(&format!("[agents.default]\nurl = '{url}'\nformat = 'ai-sdk'"));
    let node = project.serve();
    let mut run = node.client().run_stream("default", "Go.").await.unwrap();
    until(&mut run, "tool_called").await;
    drop(node);

    let log = stored_log(&project.serve().client(), run.id()).await;
    assert_eq!(ending(&log), json!(["failed", "é a", "interrupted"]));
    let failed = json!(log.iter().find(|event| event.kind.type_name() == "tool_failed"));
    assert_eq!(json!([failed["call_id"], failed["kind"]]), json!(["a", "outcome_unknown"]));
    assert_eq!(project.upstream.other_targets().len(), 1);
}

#[tokio::test]
async fn after_kill_9_an_agent_that_is_safe_to_retry_is_asked_again() {
    let project =
        in_front_of([Reply::new().text("Half").stall(), says("Whole.")], "retry_safe = true");
    let node = project.serve();
    let mut run = node.client().run_stream("default", "Go.").await.unwrap();
    until(&mut run, "text_delta").await;
    drop(node);
    let log = stored_log(&project.serve().client(), run.id()).await;
    assert_eq!(ending(&log), json!(["completed", "Whole.", null]));
    assert_eq!(conversation(&project, 1), ["Go."]);
}

#[tokio::test]
async fn sigterm_lets_an_answer_finish_within_the_grace_period() {
    for (grace, expected) in [
        ("60s", json!(["completed", "Half, whole.", null])),
        ("100ms", json!(["failed", "Half", "interrupted"])),
    ] {
        let gate = Gate::new();
        let reply = Reply::new().text("Half").hold(&gate).text(", whole.");
        let project = in_front_of([reply], &format!("[server]\nshutdown_grace = '{grace}'"));
        let mut node = project.serve();
        let mut run = node.client().run_stream("default", "Go.").await.unwrap();
        until(&mut run, "text_delta").await;
        kill_process(node.pid(), Signal::TERM).unwrap();
        eventually(async || node.log().contains("shutting down")).await;
        if expected[0] == "completed" {
            gate.open();
        }
        eventually(async || node.process.0.try_wait().unwrap().is_some()).await;
        assert_eq!(ending(&stored_log(&project.serve().client(), run.id()).await), expected);
        assert_eq!(project.upstream.requests().len(), 1);
    }
}

#[tokio::test]
async fn with_no_file_stop_closes_the_request_and_a_message_in_mid_answer_waits_its_turn() {
    let project = Project::new([Reply::new().text("Half").stall(), says("Next.")]);
    let url = format!("{}/chat/completions", project.upstream.url());
    let mut command = project.serve_command();
    let node = serve_a_session(command.args(["--upstream", &url, "--format", "openai-chat"])).await;
    let mut run = node.client().start(turn("One.")).await.unwrap();
    until(&mut run, "text_delta").await;
    let message = json!({"input": "Two.", "on_busy": "steer"});
    let queued = post(&node, "/v1/sessions/chat/messages", message).await;
    assert_eq!(queued["status"], "queued", "{queued}");

    node.client().cancel(run.id()).await.unwrap();
    project.upstream.wait_for_hang_ups(1).await;
    assert_eq!(
        ending(&stored_log(&node.client(), run.id()).await),
        json!(["cancelled", "Half", null])
    );
    stored_log(&node.client(), &queued["id"].as_str().unwrap().into()).await;
    assert_eq!(conversation(&project, 1), ["One.", "Half", "Two."]);
}

#[tokio::test]
async fn a_request_is_signed_and_a_token_can_set_its_fields_but_sees_none_of_its_failure() {
    let agent = BackEnd::start(|_| {
        axum::response::IntoResponse::into_response((
            axum::http::StatusCode::BAD_GATEWAY,
            "No db-7.",
        ))
    })
    .await;
    let project = Project::new([]);
    let settings =
        "format = 'openai-chat'\nsecret_env = 'SIGNING'\nheaders_env = { x-key = 'KEY' }";
    project.configure(&format!("[agents.default]\nurl = '{}'\n{settings}", agent.url));
    let mut command = project.serve_command();
    let node = serve_a_session(command.env("SIGNING", SIGNING_SECRET).env("KEY", "k")).await;
    let minted = post(&node, "/v1/tokens", json!({"session_id": "chat"})).await;
    let page =
        runstream::client::Client::builder(node.url()).api_key(minted["token"].as_str().unwrap());
    let page = page.build().unwrap();

    let mut options = runstream::RunOptions::default();
    options.fields.extend([("theme".into(), "dark".into()), ("user".into(), "eve".into())]);
    let run = page.start(turn("Go.").options(options)).await.unwrap();
    let seen = json!(stored_log(&page, run.id()).await).to_string();
    assert!(
        seen.contains("(server)") && !seen.contains("db-7") && !seen.contains("dark"),
        "{seen}"
    );
    let run = soon(node.client().run(run.id())).await.unwrap();
    assert!(
        run.status == RunStatus::Failed
            && run.error.unwrap().message.contains("502 Bad Gateway. No db-7.")
    );

    let [(_, headers, body)] = &agent.received()[..] else { panic!("not one request") };
    Webhook::new(SIGNING_SECRET).unwrap().verify(body, headers).unwrap();
    let body: Value = serde_json::from_slice(body).unwrap();
    assert_eq!(json!([body["theme"], body["user"]]), json!(["dark", "ada"]));
    assert!(
        body["metadata"]["runstream"].as_str().unwrap().contains(r#""context":{"plan":"pro"}"#)
    );
    assert_eq!(headers["x-key"], "k");
}

#[test]
fn it_runs_in_the_terminal_and_as_a_sub_agent_and_check_sends_it_nothing() {
    let lead = "[agents.lead]\nmodel = 'lab:m'\ndelegates = ['default']";
    let replies = [
        says("Alone."),
        calls("default", json!({"task": "Help."})),
        says("Helped."),
        says("Done."),
    ];
    let project = in_front_of(replies, lead);
    assert_eq!(project.command(&["run", "Go."]).finish().exited(0).stdout.trim(), "Alone.");
    project.command(&["run", "Go.", "--agent", "lead"]).finish().exited(0);
    assert_eq!(conversation(&project, 2), ["Help."]);
    assert_eq!(project.upstream.requests()[3].tool_results(), ["Helped."]);

    let project = in_front_of([], "");
    assert!(
        project.command(&["check"]).finish().exited(0).stdout.contains("openai-chat, not tried")
    );
    let found = project.command_as(Account::Own, &["run", "Go."]).finish();
    found.exited(2).complained("choose where conversations and keys are sent");
    assert_eq!(project.upstream.connections(), 0);
}

#[test]
fn a_mistake_in_its_settings_is_named() {
    let project = Project::new([]);
    let url = format!("url = '{}'", project.upstream.url());
    for (lines, complaint) in [
        (url.clone(), "`url` needs a `format`"),
        ("format = 'ai-sdk'".into(), "`format` is only for an agent that has a `url`"),
        (format!("{url}\nformat = 'vercel'"), "use one of ai-sdk, ag-ui"),
        (format!("{url}\nformat = 'ag-ui'\ntools = ['bash']"), "`tools` cannot be set"),
        (format!("{url}\nformat = 'ag-ui'\nmax_retries = 2"), "needs `retry_safe = true`"),
        (format!("{url}\nformat = 'ag-ui'\nmodel = 'gpt'"), "names no `model`"),
        (format!("{url}\nformat = 'ag-ui'\nsecret_env = 'UNSET'"), "variable UNSET"),
        ("url = 'localhost:3000'\nformat = 'ag-ui'".into(), "not a valid http://"),
    ] {
        let run = project
            .configure(&format!("[agents.default]\n{lines}"))
            .command(&["run", "Go."])
            .finish();
        run.exited(2).complained("runstream.toml:").complained(complaint);
    }
    let serve = |flags: &[&str]| project.serve_command().args(flags).finish().exited(2);
    let url = project.upstream.url();
    serve(&["--upstream", &url]).complained("--format");
    serve(&["--upstream", &url, "--format", "ag-ui"])
        .complained("takes the place of the file's agents");
}

#[tokio::test]
async fn a_page_can_call_a_server_that_has_no_file_if_a_flag_names_its_origin() {
    let project = Project::new([]);
    let (url, page) = (project.upstream.url(), "http://localhost:3000");
    let mut command = project.serve_command();
    command.args(["--upstream", &url, "--format", "ai-sdk", "--allow-origin", page]);
    let node = serve_a_session(&mut command).await;
    for (origin, status) in [(page, 200), ("http://localhost:3001", 403)] {
        let request = http().get(node.url() + "/v1/sessions/chat");
        assert_eq!(request.header("origin", origin).send().await.unwrap().status(), status);
    }
}
