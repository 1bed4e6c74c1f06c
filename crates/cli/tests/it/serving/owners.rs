//! What one owner sees of another, and what a token sees of its owner.

use runstream_protocol::check_finished_log;

use super::node::{Node, eventually, soon};
use crate::support::*;

pub(super) const ALICE: &str = "alice-key-0123456789";
pub(super) const BOB: &str = "bob-key-012345678901";
const METRICS: &str = "metrics-key-01234567";

pub(super) fn serve(project: &Project) -> Node {
    let keys = [("ALICE", ALICE), ("BOB", BOB), ("RUNSTREAM_METRICS_KEY", METRICS)];
    Node::start(project.serve_command().envs(keys))
}

pub(super) const KEYS: &str = "[server.keys]\nalice = 'ALICE'\nbob = 'BOB'";

pub(super) struct Caller(String, String);

impl Caller {
    pub(super) fn new(node: &Node, credential: &str) -> Self {
        Self(node.url(), credential.into())
    }

    /// A GET, or with a body a POST.
    pub(super) async fn ask(&self, path: &str, body: Option<Value>, accept: &str) -> (u16, String) {
        let http = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
        let url = format!("{}{path}", self.0);
        let request = match body {
            Some(body) => {
                http.post(url).header("content-type", "application/json").body(body.to_string())
            }
            None => http.get(url),
        };
        let response =
            soon(request.bearer_auth(&self.1).header("accept", accept).send()).await.unwrap();
        (response.status().as_u16(), soon(response.text()).await.unwrap())
    }

    async fn text(&self, path: &str, body: Option<Value>, accept: &str) -> String {
        let (status, text) = self.ask(path, body, accept).await;
        assert!(status < 300, "{path}: {text}");
        text
    }

    pub(super) async fn json(&self, path: &str, body: Option<Value>) -> Value {
        serde_json::from_str(&self.text(path, body, "*/*").await).unwrap()
    }

    async fn metric(&self, name: &str) -> Option<f64> {
        let text = self.text("/metrics", None, "*/*").await;
        text.lines().find_map(|line| line.strip_prefix(&format!("runstream_{name} "))?.parse().ok())
    }
}

#[tokio::test]
async fn an_owners_metrics_are_its_own_and_the_metrics_key_reads_only_the_servers() {
    let replies = [says("Hi.").usage(7, 3), says("Hi.").usage(100, 50), says("Hi ").stall()];
    let project = Project::served(MockUpstream::start(replies), KEYS);
    let node = serve(&project);
    let [alice, bob, operator] = [ALICE, BOB, METRICS].map(|key| Caller::new(&node, key));
    let (start, input) = ("/v1/agents/default/runs", || Some(json!({"input": "Go"})));
    alice.text(start, input(), "text/event-stream").await;
    bob.text(start, input(), "text/event-stream").await;
    bob.json(start, input()).await;
    eventually(async || bob.metric("time_to_first_token_seconds_count").await == Some(2.0)).await;
    for (name, figures) in [
        (r#"tokens_total{type="input"}"#, [7.0, 100.0, 107.0]),
        (r#"runs_ended_total{status="completed"}"#, [1.0, 1.0, 2.0]),
        (r#"runs{status="running"}"#, [0.0, 1.0, 1.0]),
        ("time_to_first_token_seconds_count", [1.0, 2.0, 3.0]),
    ] {
        for (caller, figure) in [&alice, &bob, &operator].into_iter().zip(figures) {
            assert_eq!(caller.metric(name).await, Some(figure), "{name} for {}", caller.1);
        }
    }
    let [own, whole] =
        [alice.text("/metrics", None, "*/*").await, operator.text("/metrics", None, "*/*").await];
    for shared in ["commit_seconds", "connections", "http_requests", "readers"] {
        assert!(whole.contains(shared) && !own.contains(shared), "{shared}");
    }
    assert_eq!(operator.ask("/v1/runs", None, "*/*").await.0, 401);
}

#[tokio::test]
async fn a_token_sees_no_context_instructions_or_error_details_by_any_route() {
    let upstream = MockUpstream::with(|request| match request.tools().contains(&"helper".into()) {
        true if request.tool_results().is_empty() => {
            says("Asking. ").call("helper", json!({"task": "Look"}))
        }
        _ => Reply::error(401, "The key of PRIVATE-account is wrong"),
    });
    let project =
        Project::served(upstream, &format!("delegates = ['helper']\n[agents.helper]\n{KEYS}"));
    let node = serve(&project);
    let alice = Caller::new(&node, ALICE);
    let session = json!({"agent": "default", "id": "s", "context": {"crm": "PRIVATE-context"}});
    alice.json("/v1/sessions", Some(session)).await;
    let message = |role, text| json!({"role": role, "parts": [{"type": "text", "text": text}]});
    let input = [message("system", "PRIVATE-instructions"), message("user", "Hello")];
    let turn = json!({"input": input, "options": {"approved": ["bash(PRIVATE-rule)"]}});
    let whole = alice.text("/v1/sessions/s/messages", Some(turn), "text/event-stream").await;
    for secret in ["context", "instructions", "rule", "account"] {
        assert!(whole.contains(&format!("PRIVATE-{secret}")), "a key sees the {secret}");
    }
    let runs = alice.json("/v1/runs", None).await;
    let run = format!("/v1/runs/{}", runs["data"][0]["id"].as_str().unwrap());
    let token = alice.json("/v1/tokens", Some(json!({"session_id": "s"}))).await;
    let browser = Caller::new(&node, token["token"].as_str().unwrap());

    let said = json!({"id": "m", "role": "user", "parts": [{"type": "text", "text": "Again"}]});
    let typed = json!({"id": "n", "role": "user", "content": "Again"});
    let (json, stream) = ("application/json", "text/event-stream");
    for (path, body, accept) in [
        ("/v1/sessions/s", None, json),
        ("/v1/sessions/s/messages", None, json),
        ("/v1/runs?session_id=s", None, json),
        (&run, None, json),
        (&format!("{run}/cancel"), Some(json!({})), json),
        (&format!("{run}/events"), None, json),
        (&format!("{run}/events?deltas=false&limit=1"), None, json),
        (&format!("{run}/events?after=3"), None, stream),
        ("/v1/agents/default/chat/s/messages", None, json),
        ("/v1/agents/default/chat/s/stream?replay_finished=true", None, stream),
        ("/v1/sessions/s/messages", Some(json!({"input": "Again"})), stream),
        ("/v1/agents/default/chat", Some(json!({"id": "s", "messages": [said]})), stream),
        (
            "/v1/agents/default/ag-ui",
            Some(json!({"threadId": "s", "runId": "r", "messages": [typed]})),
            stream,
        ),
    ] {
        let seen = browser.text(path, body.clone(), accept).await;
        assert!(!seen.contains("PRIVATE"), "{path}: {seen}");
        if body.is_none() {
            assert!(alice.text(path, None, accept).await.contains("PRIVATE"), "{path}");
        } else {
            assert!(seen.contains("operator can see the details"), "{path}: {seen}");
        }
    }

    let events = async |caller: &Caller| -> Vec<runstream::Event> {
        serde_json::from_value(caller.json(&format!("{run}/events"), None).await["events"].take())
            .unwrap()
    };
    let (redacted, stored) = (events(&browser).await, events(&alice).await);
    check_finished_log(&redacted).unwrap();
    assert_eq!(redacted.len(), stored.len());
    for (shown, event) in redacted.iter().zip(&stored) {
        let json = json!(event).to_string();
        let is_private = json.contains("PRIVATE") || json.contains("tool_definitions");
        assert_eq!(shown == event, !is_private, "{shown:?}");
    }
    assert_eq!(browser.json(&run, None).await["error"]["code"], runs["data"][0]["error"]["code"]);
}

#[tokio::test]
async fn a_token_is_not_told_the_words_of_a_failure_that_the_run_got_past() {
    let upstream = MockUpstream::with(|request| {
        match request.mentions("Poison") && request.mentions("Next") {
            true => Reply::error(400, "PRIVATE-account may not send that"),
            false => says("Hi."),
        }
    });
    let project = Project::served(upstream, KEYS);
    let node = serve(&project);
    let alice = Caller::new(&node, ALICE);
    alice.json("/v1/sessions", Some(json!({"agent": "default", "id": "s"}))).await;
    let token = alice.json("/v1/tokens", Some(json!({"session_id": "s"}))).await;
    let browser = Caller::new(&node, token["token"].as_str().unwrap());
    let send = async |input| {
        browser
            .text("/v1/sessions/s/messages", Some(json!({"input": input})), "text/event-stream")
            .await
    };
    send("Poison").await;
    let seen = send("Next").await;
    assert!(seen.contains("step_discarded") && seen.contains("context_set_aside"), "{seen}");
    assert!(!seen.contains("PRIVATE"), "{seen}");
}
