//! What a server does for its users, as its configuration and real processes give it.

use std::{
    process::Command,
    sync::{Arc, Mutex},
};

use axum::{
    Router,
    body::Bytes,
    http::{HeaderMap, StatusCode, Uri},
    response::{IntoResponse, Response},
};
use runstream::{Decision, NewRun, RunStatus, client::Client};
use runstream_testkit::Postgres;
use standardwebhooks::Webhook;
use tokio::net::TcpListener;

use super::node::{Node, eventually, soon, stored_log, until};
use crate::support::*;

const SIGNING_SECRET: &str = "whsec_dGhlIHNpZ25pbmcgc2VjcmV0IG9mIGEgdGVzdA==";
const OLD_SIGNING_SECRET: &str = "whsec_YW4gb2xkZXIgc2VjcmV0IG9mIHRoZSB0ZXN0";

/// A request's path, headers and body.
pub(super) type Received = (String, HeaderMap, Bytes);

/// An HTTP server of the test's own, which keeps what it is sent.
pub(super) struct BackEnd {
    pub(super) url: String,
    received: Arc<Mutex<Vec<Received>>>,
}

impl BackEnd {
    pub(super) async fn start(
        answer: impl Fn(&Received) -> Response + Send + Sync + 'static,
    ) -> Self {
        let (received, answer) = (Arc::<Mutex<Vec<Received>>>::default(), Arc::new(answer));
        let record = received.clone();
        let handler = async move |uri: Uri, headers: HeaderMap, body: Bytes| {
            let request = (uri.path().to_owned(), headers, body);
            let response = answer(&request);
            record.lock().unwrap().push(request);
            response
        };
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        tokio::spawn(axum::serve(listener, Router::new().fallback(handler)).into_future());
        Self { url, received }
    }

    pub(super) fn received(&self) -> Vec<Received> {
        self.received.lock().unwrap().clone()
    }
}

/// An SQLite file, and a new PostgreSQL database if there can be one.
pub(super) fn stores() -> impl Iterator<Item = String> {
    ["runs.db".into()].into_iter().chain(Postgres::shared().map(Postgres::new_database))
}

pub(super) fn serve_on(project: &Project, store: &str) -> Command {
    let mut command = project.serve_command();
    command.env("RUNSTREAM_STORE", store);
    command
}

/// Its model runs the command that follows `$ `, and answers with the result.
fn obedient() -> MockUpstream {
    MockUpstream::with(|request| {
        let last = request.body["messages"].as_array().unwrap().last().unwrap();
        let text = last["content"].as_str().or(last["content"][0]["text"].as_str()).unwrap();
        match text.strip_prefix("$ ") {
            Some(command) => bash(command.lines().next().unwrap()),
            None => says(text).usage(60, 40),
        }
    })
}

async fn run_for(client: &Client, user: &str, input: &str) -> Result<String, String> {
    let request = NewRun::new("default", input).user(user);
    let ended = async { client.start(request).await?.wait().await };
    soon(ended).await.map(|run| run.output.unwrap()).map_err(|error| error.code().into())
}

#[tokio::test]
async fn quotas_hold_across_nodes() {
    let Some(cluster) = Postgres::shared() else { return };
    let settings = "[server.quota]\nruns = 5\ntokens = 1000\nper = 'week'";
    let upstream = MockUpstream::with(|request| match request.mentions("Dear.") {
        true => says("Done.").usage(900, 100),
        false => says("Done."),
    });
    let (project, store) = (Project::served(upstream, settings), cluster.new_database());
    let nodes = [(); 2].map(|()| Node::start(&mut serve_on(&project, &store)));
    let clients = nodes.each_ref().map(Node::client);

    let at_once = clients.iter().cycle().take(20).map(|client| run_for(client, "ann", "Go."));
    let mut outcomes = futures_util::future::join_all(at_once).await;
    outcomes.retain(|outcome| *outcome != Err("quota_exceeded".into()));
    assert_eq!(outcomes, vec![Ok("Done.".to_owned()); 5]);

    assert_eq!(run_for(&clients[0], "bea", "Dear.").await, Ok("Done.".into()));
    let refusal = clients[1].start(NewRun::new("default", "Go.").user("bea")).await.unwrap_err();
    assert_eq!((refusal.status(), refusal.code()), (Some(429), "quota_exceeded"));
    assert_eq!(refusal.retry_after().unwrap().as_secs().div_ceil(86_400), 7);
    assert_eq!(project.upstream.requests().len(), 6);
}

#[tokio::test(flavor = "multi_thread")]
async fn webhooks_outlive_a_kill_and_are_signed_as_the_standard_says() {
    for store in stores() {
        let is_up = Arc::new(Mutex::new(false));
        let taken = Arc::<Mutex<Vec<Value>>>::default();
        let (up, record) = (is_up.clone(), taken.clone());
        let back_end = BackEnd::start(move |(_, _, body)| match *up.lock().unwrap() {
            false => (StatusCode::TEMPORARY_REDIRECT, [("location", "/moved")]).into_response(),
            true => {
                record.lock().unwrap().push(serde_json::from_slice(body).unwrap());
                StatusCode::NO_CONTENT.into_response()
            }
        })
        .await;
        let settings = format!(
            "[server.webhooks.default]\nurl = '{}/hooks?t=in-the-url'\nsecret_env = 'SIGNER'",
            back_end.url
        );
        let project = Project::served(obedient(), &settings);
        serve_on(&project, &store).finish().exited(2).complained("Set SIGNER");
        let secrets = format!("{SIGNING_SECRET} {OLD_SIGNING_SECRET}");
        let serve = || Node::start(serve_on(&project, &store).env("SIGNER", &secrets));

        let node = serve();
        let request = NewRun::new("default", "$ env").user("ann");
        let mut run = node.client().start(request).await.unwrap();
        until(&mut run, "run_paused").await;
        eventually(async || node.log().contains("307 Temporary Redirect")).await;
        let mut logs = node.log();
        drop(node);
        *is_up.lock().unwrap() = true;

        let node = serve();
        eventually(async || !taken.lock().unwrap().is_empty()).await;
        let asked = taken.lock().unwrap()[0].clone();
        assert_eq!(
            (&asked["type"], &asked["data"]["user"]),
            (&json!("run.input_requested"), &json!("ann"))
        );
        let call = asked["data"]["call_id"].as_str().unwrap().into();
        node.client().decide(run.id(), [(call, Decision::approve())]).await.unwrap();
        let events = json!(stored_log(&node.client(), run.id()).await).to_string();
        assert!(events.contains("HOME=") && !events.contains("whsec_"), "{events}");
        let is_told =
            |it: &Value| it["type"] == "run.completed" && it["data"]["run_id"] == json!(run.id());
        eventually(async || taken.lock().unwrap().iter().any(is_told)).await;

        let received = back_end.received();
        for (path, headers, body) in &received {
            assert_eq!(path, "/hooks");
            for secret in [SIGNING_SECRET, OLD_SIGNING_SECRET] {
                Webhook::new(secret).unwrap().verify(body, headers).unwrap();
            }
            assert!(Webhook::new(SIGNING_SECRET).unwrap().verify(&body[1..], headers).is_err());
        }
        let mut ids: Vec<_> = received.iter().map(|it| &it.1["webhook-id"]).collect();
        ids.dedup();
        assert_eq!(ids.len(), 2, "a repeat has the id of the first attempt");
        logs += &node.log();
        assert!(!logs.contains("whsec_") && !logs.contains("in-the-url"), "{logs}");
    }
}

#[tokio::test]
async fn a_large_csv_is_read_by_a_tool_on_any_node_and_by_no_other_user() {
    let rows = (0..100_000).map(|row| format!("{row:07},{:03}\n", row % 1_000));
    let csv = rows.collect::<String>();
    assert_eq!(csv.len(), 1_200_000);
    for store in stores() {
        let settings = "allow = ['bash']\n[server]\nmax_file_bytes = 1200000";
        let project = Project::served(obedient(), settings);
        let node = Node::start(&mut serve_on(&project, &store));
        let token = node.client().create_user_token("ann", &["default"]).await.unwrap();
        let browser = |node: &Node| Client::builder(node.url()).api_key(&token).build().unwrap();
        let file = browser(&node).upload("sales.csv", csv.clone(), None).await.unwrap();
        let too_large = browser(&node).upload("more.csv", csv.clone() + "\n", None).await;
        assert_eq!(too_large.unwrap_err().status(), Some(413));
        drop(node);

        let node = Node::start(&mut serve_on(&project, &store));
        let (ann, path) = (browser(&node), file.path.unwrap());
        let session = ann.create_session("default", None).await.unwrap().id;
        let sum = format!("$ awk -F, '{{ sum += $2 }} END {{ print NR, sum }}' {path}");
        let turn = NewRun::in_session(session, sum.as_str()).files([&file.id]);
        let run = soon(ann.start(turn).await.unwrap().wait()).await.unwrap();
        assert!(run.output.as_ref().unwrap().contains("100000 49950000"), "{run:?}");
        let request = project.upstream.requests().remove(0);
        assert!(request.mentions(&path) && request.body.to_string().len() < 50_000);

        assert!(run_for(&node.client(), "bea", &sum).await.unwrap().contains("No such file"));
        let named = NewRun::new("default", "Go.").user("bea").files([&file.id]);
        assert_eq!(node.client().start(named).await.unwrap_err().code(), "file_not_found");
    }
}

#[tokio::test]
async fn the_commands_run_for_a_user_and_list_their_runs() {
    let project = Project::served(obedient(), "");
    let node = project.serve();
    let url = node.url();
    for user in ["ann", "bea"] {
        project.command(&["run", "--server", &url, "--user", user, user]).finish().exited(0);
    }
    let listed = project.command(&["runs", "--server", &url, "--user", "ann", "--json"]).finish();
    let run: runstream::RunInfo = serde_json::from_str(&listed.exited(0).stdout).unwrap();
    assert_eq!((run.output.as_deref(), run.status), (Some("ann"), RunStatus::Completed));
    project.command(&["run", "--user", "ann", "Go."]).finish().exited(2).complained("--server");
}

#[test]
fn a_wrong_quota_is_refused_with_its_place() {
    for (setting, advice) in [
        ("per = 'fortnight'", "`week`"),
        ("per = '0s'", "\"1s\""),
        ("cost_usd = -1", "more than 0"),
        ("run = 5", "`runs`"),
    ] {
        let project = Project::served(obedient(), &format!("[server.quota]\n{setting}"));
        project.serve_command().finish().exited(2).complained(advice).complained("toml:5:");
    }
}
