use std::time::Duration;

use reqwest::{Method, RequestBuilder};
use runstream_server::{Server, ServerBuilder};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::*;

pub(crate) async fn mint(owner: &Api, path: &str, mut body: Value) -> String {
    let (kind, id) = path["/v1/".len()..].split_once("s/").unwrap();
    body[format!("{kind}_id")] = id.into();
    owner.token(body).await
}

/// One request for each thing that can be done to a run or a session.
fn reaching(api: &Api, run: &str, session: &str) -> Vec<RequestBuilder> {
    let denial = json!({"decisions": [{"call_id": "c", "action": "deny"}]});
    vec![
        api.get(run),
        api.get(&format!("{run}/events")),
        api.get(&format!("{run}/events")).header("accept", "text/event-stream"),
        api.post(&format!("{run}/cancel"), json!({})),
        api.post(&format!("{run}/resume"), denial),
        api.post(&format!("{run}/messages"), json!({"input": "x"})),
        api.request(Method::DELETE, &format!("{run}/messages/1")),
        api.post(&format!("{run}/regenerate"), json!({})),
        api.get(session),
        api.get(&format!("{session}/events")),
        api.patch(session, json!({"title": "Mine"})),
        api.post(&format!("{session}/fork"), json!({})),
        api.get(&format!("{session}/messages")),
        api.post(&format!("{session}/messages"), json!({"input": "x"})),
        api.post(&format!("{session}/cancel"), json!({})),
        api.request(Method::DELETE, session),
        api.post("/v1/tokens", json!({"run_id": run.rsplit('/').next()})),
    ]
}

#[tokio::test]
async fn every_described_route_but_health_needs_a_key() {
    let site = Site::with(with_keys).await;
    let document = site.get("/openapi.json").expect(200).await;
    site.get("/healthz").expect(200).await;
    let paths = document["paths"].as_object().unwrap();
    for (path, methods) in paths
        .iter()
        .filter(|(path, _)| !["/healthz", "/v1/oauth/callback"].contains(&path.as_str()))
    {
        for method in methods.as_object().unwrap().keys() {
            for api in [site.api.clone(), site.holding("not-one-of-the-keys")] {
                let request = api.request(method.to_uppercase().parse().unwrap(), path);
                // OpenAI's routes refuse in OpenAI's words.
                let code = request.expect(401).await["error"]["code"].take();
                assert!(code == "unauthorized" || code == "invalid_api_key", "{path}: {code}");
            }
        }
    }
    let in_url = site.get(&format!("/v1/runs?token={ALICE}")).refused(401, "unauthorized").await;
    assert!(in_url.contains("do not go in URLs"));
}

#[tokio::test]
async fn a_key_sees_only_its_own() {
    let site = Site::with(with_keys).await;
    let (alice, bob) = (site.holding(ALICE), site.holding(BOB));
    let (run, session) = (alice.start("hang").await, alice.session(Value::Null).await);
    for request in reaching(&bob, &run, &session) {
        request.expect(404).await;
    }
    for list in ["/v1/runs", "/v1/sessions"] {
        assert_eq!(bob.get(list).expect(200).await["data"], json!([]));
        assert_eq!(alice.get(list).expect(200).await["data"].as_array().unwrap().len(), 1);
    }
}

#[tokio::test]
async fn a_token_reaches_only_its_run_or_session() {
    let site = Site::with(with_keys).await;
    let alice = site.holding(ALICE);
    let (run, session) = (alice.start("hang").await, alice.session(Value::Null).await);
    for own in [alice.start("hi").await, alice.session(Value::Null).await] {
        let all = json!({"scopes": ["read", "send", "cancel", "approve"]});
        let token = mint(&alice, &own, all).await;
        site.get(&format!("{own}?token={token}")).expect(200).await;
        let holder = site.holding(&token);
        let mut requests = reaching(&holder, &run, &session);
        let lists = ["/v1/runs", "/v1/sessions", "/v1/agents", "/metrics", "/v1/runs/absent"];
        requests.extend(lists.map(|path| holder.get(path)));
        requests.push(holder.post(START, json!({"input": "x"})));
        requests.push(holder.post("/v1/sessions", json!({"agent": "default"})));
        for request in requests {
            request.refused(403, "forbidden").await;
        }
    }
}

#[tokio::test]
async fn a_token_sends_only_user_messages_and_approves_only_if_asked_to() {
    let site = Site::with(with_keys).await;
    let alice = site.holding(ALICE);
    let session = alice.session(json!({"user": 7})).await;
    let holder = site.holding(&mint(&alice, &session, json!({})).await);
    let messages = format!("{session}/messages");
    let text = json!({"type": "text", "text": "x"});
    let result = json!({"type": "tool_result", "call_id": "c", "tool": "pay", "output": "paid"});
    for body in [
        json!({"input": "who", "context": {"user": 8}}),
        json!({"input": "pay", "options": {"approved": ["pay"]}}),
        json!({"input": [{"role": "system", "parts": [text]}, {"role": "user", "parts": [text]}]}),
        json!({"input": [{"role": "user", "parts": [result]}]}),
    ] {
        holder.post(&messages, body).refused(403, "forbidden").await;
    }
    let pause = async |input: &str| {
        let run = run_path(&holder.post(&messages, json!({"input": input})).expect(202).await);
        (holder.follow(&run).await.until("run_paused").await, run)
    };
    let (paused, run) = pause("question").await;
    let answer = decide(&paused, json!({"action": "answer", "output": "yes"}));
    holder.post(&format!("{run}/resume"), answer).expect(200).await;
    assert_eq!(holder.ending(&run).await["output"], "got yes");

    let (paused, run) = pause("pay").await;
    let (resume, approval) =
        (format!("{run}/resume"), decide(&paused, json!({"action": "approve"})));
    assert!(
        holder
            .post(&resume, approval.clone())
            .refused(403, "forbidden")
            .await
            .contains("`approve`")
    );
    let approver = site.holding(&mint(&alice, &run, json!({"scopes": ["approve"]})).await);
    assert_eq!(
        approver.post(&resume, approval).expect(200).await["last_seq"],
        0,
        "it may not read"
    );
    assert_eq!(holder.ending(&run).await["output"], "got paid {}");
}

#[tokio::test]
async fn each_scope_allows_only_its_own_requests() {
    let site = Site::with(with_keys).await;
    let alice = site.holding(ALICE);
    let session = alice.session(Value::Null).await;
    let messages = format!("{session}/messages");
    for scope in ["read", "send", "cancel", "approve"] {
        let holder = site.holding(&mint(&alice, &session, json!({"scopes": [scope]})).await);
        let hello = || holder.post(&messages, json!({"input": "hello"}));
        for (needs, status, request) in [
            ("read", 200, holder.get(&messages)),
            ("send", 202, hello()),
            ("cancel", 200, holder.post(&format!("{session}/cancel"), json!({}))),
            ("send and read", 200, hello().header("accept", "text/event-stream")),
            (
                "send and cancel",
                202,
                holder.post(&messages, json!({"input": "x", "on_busy": "interrupt"})),
            ),
        ] {
            request.expect(if needs == scope { status } else { 403 }).await;
        }
    }
    assert_eq!(alice.get("/v1/runs").expect(200).await["data"].as_array().unwrap().len(), 1);
}

#[tokio::test]
async fn a_token_outlives_a_restart_but_not_its_key_its_time_or_an_edit() {
    let site = Site::with(|host| with_keys(host).heartbeat(Duration::from_millis(50))).await;
    let alice = site.holding(ALICE);
    let run = alice.start("pay").await;
    let token = mint(&alice, &run, json!({})).await;
    let brief = mint(&alice, &run, json!({"expires_in": 3})).await;
    site.holding(&brief).follow(&run).await.rest().await;
    site.holding(&brief).get(&run).refused(401, "token_expired").await;
    let spliced =
        format!("{}.{}", token.rsplit_once('.').unwrap().0, brief.rsplit_once('.').unwrap().1);
    site.holding(&spliced).get(&run).refused(401, "unauthorized").await;

    let site = Site::in_folder(site.stop().await, with_keys).await;
    site.holding(&token).get(&run).expect(200).await;
    let site =
        Site::in_folder(site.stop().await, |host| Server::builder(host).key("alice", BOB)).await;
    site.holding(&token).get(&run).refused(401, "unauthorized").await;
    site.holding(BOB).get(&run).expect(200).await;
}

#[tokio::test]
async fn a_web_page_cannot_drive_the_server_unless_its_origin_is_allowed() {
    let site = Site::with(|host| {
        Server::builder(host).allow_origin("HTTPS://App.example:443/").allow_host("agents.example")
    })
    .await;
    let start = || site.post(START, json!({"input": "hi"}));
    for host in ["other.example", "localhost.other.example", "127.0.0.1.other.example:80"] {
        let origin = format!("http://{host}");
        start()
            .header("host", host)
            .header("origin", origin)
            .refused(403, "host_not_allowed")
            .await;
    }
    for origin in ["https://other.example", "null", "http://127.0.0.1:1", "http://app.example"] {
        for request in [start(), site.request(Method::OPTIONS, START), site.get("/v1/ws")] {
            request.header("origin", origin).refused(403, "origin_not_allowed").await;
        }
    }
    assert_eq!(site.get("/v1/runs").expect(200).await["data"], json!([]));
    for host in ["localhost:7373", "[::1]:7373", "Agents.example"] {
        start().header("host", host).header("origin", format!("http://{host}")).expect(202).await;
    }
    let asking =
        site.request(Method::OPTIONS, START).header("access-control-request-headers", "a, b");
    for (request, status) in [(asking, 204), (start(), 202), (site.get("/v1/runs/absent"), 404)] {
        let response = request.header("origin", "https://app.example").send().await.unwrap();
        assert_eq!(response.status(), status);
        assert_eq!(response.headers()["access-control-allow-origin"], "https://app.example");
        let methods = response.headers().get("access-control-allow-methods");
        assert_eq!(
            methods.is_some_and(|all| all.to_str().unwrap().contains("PUT, PATCH")),
            status == 204
        );
        let allowed = response.headers().get("access-control-allow-headers");
        assert_eq!(allowed.is_some_and(|names| names == "a, b"), status == 204);
    }
}

#[tokio::test]
async fn unsafe_settings_are_refused() {
    const SIGNING_SECRET: &str = "whsec_AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA";
    let folder = TempDir::new().unwrap();
    let builder = || Server::builder(host(&folder, tokio::sync::Semaphore::new(0).into()));
    let open = builder().listen(([0, 0, 0, 0], 0).into()).await.unwrap_err();
    assert!(open.to_string().contains("needs an API key"));
    type Mistake = fn(ServerBuilder) -> ServerBuilder;
    let cases: [(Mistake, _); 9] = [
        (|server| server.webhook("bob", "http://localhost", SIGNING_SECRET), "no API key"),
        (|server| server.webhook("default", "localhost", SIGNING_SECRET), "needs a URL"),
        (|server| server.webhook("default", "http://localhost", "whsec_c2hvcnQ="), "24 to 64"),
        (|server| server.webhook("default", "http://localhost", " "), "`whsec_`"),
        (|server| server.key("a", "short"), "16 or more"),
        (|server| server.key("a", ALICE).key("b", ALICE), "the same API key"),
        (|server| server.allow_origin("*"), "not an origin"),
        (|server| server.allow_host("https://a.example"), "not a host name"),
        (|server| server.heartbeat(Duration::ZERO), "from 1 ms"),
    ];
    for (configure, complaint) in cases {
        let error = configure(builder()).start().await.unwrap_err().to_string();
        assert!(error.contains(complaint), "{error}");
    }
}

#[tokio::test]
async fn a_token_does_not_reach_a_later_session_of_the_same_id() {
    let site = Site::with(with_keys).await;
    let (alice, session) = (site.holding(ALICE), "/v1/sessions/desk");
    let make = || alice.post("/v1/sessions", json!({"agent": "default", "id": "desk"})).expect(201);
    make().await;
    let all = json!({"scopes": ["read", "send", "cancel", "approve"]});
    let holder = site.holding(&mint(&alice, session, all).await);
    holder.get(session).expect(200).await;
    alice.request(Method::DELETE, session).expect(204).await;
    make().await;
    let run = alice.post(&format!("{session}/messages"), json!({"input": "hang"})).expect(202);
    let mut requests = reaching(&holder, &run_path(&run.await), session);
    requests.push(holder.get("/v1/runs?session_id=desk"));
    for request in requests {
        let response = request.send().await.unwrap();
        assert!(matches!(response.status().as_u16(), 403 | 404), "{response:?}");
    }
}

#[tokio::test]
async fn a_probe_by_address_reaches_only_the_health_check() {
    let site = Site::with(|host| with_keys(host).allow_host("agents.example")).await;
    let get = |path, host| site.holding(ALICE).get(path).header("host", host);
    for address in ["10.1.2.3:7373", "[fd00::1]"] {
        get("/healthz", address).expect(200).await;
        get("/v1/runs", address).refused(403, "host_not_allowed").await;
    }
    get("/healthz", "other.example").refused(403, "host_not_allowed").await;
}

#[tokio::test]
async fn a_tokens_web_socket_has_no_context_or_error_details() {
    use futures_util::{SinkExt, StreamExt};
    use tokio_tungstenite::{connect_async, tungstenite::Message};

    let site = Site::with(with_keys).await;
    let alice = site.holding(ALICE);
    let body = json!({"input": "fail", "context": "PRIVATE"});
    let run = alice.post(START, body).expect(202).await;
    alice.ending(&run_path(&run)).await;
    let token = mint(&alice, &run_path(&run), json!({})).await;
    let url = format!("ws://{}/v1/ws?token={token}", site.address);
    let (mut socket, _) = connect_async(url).await.unwrap();
    let subscribe = json!({"type": "subscribe", "run_id": id(&run)});
    socket.send(Message::text(subscribe.to_string())).await.unwrap();
    let mut seen = String::new();
    while !seen.contains(r#""type":"end""#) {
        seen += soon(socket.next()).await.unwrap().unwrap().to_text().unwrap();
    }
    assert!(seen.contains("run_completed") && seen.contains(r#""code":"auth""#), "{seen}");
    assert!(!seen.contains("PRIVATE") && !seen.contains("The key is wrong"), "{seen}");
}

#[tokio::test]
async fn steering_with_an_idempotency_key_is_taken_once_and_a_tokens_keys_are_its_own() {
    use futures_util::{SinkExt, StreamExt};
    use tokio_tungstenite::{connect_async, tungstenite::Message};

    let site = Site::with(with_keys).await;
    let alice = site.holding(ALICE);
    let run = alice.start("work").await;
    alice.follow(&run).await.until("tool_output_delta").await;
    let token = mint(&alice, &run, json!({})).await;
    let steer = |api: &Api, input| {
        api.post(&format!("{run}/messages"), json!({"input": input})).header("idempotency-key", "k")
    };
    steer(&alice, "one").expect(200).await;
    steer(&alice, "one").expect(200).await;
    steer(&alice, "two").refused(409, "idempotency_conflict").await;
    steer(&site.holding(&token), "two").expect(200).await;
    let url = format!("ws://{}/v1/ws?token={token}", site.address);
    let (mut socket, _) = connect_async(url).await.unwrap();
    let (id, body) = (run.rsplit('/').next(), json!({"input": "two"}));
    let repeat = json!({"type": "steer", "run_id": id, "body": body, "idempotency_key": "k"});
    socket.send(Message::text(repeat.to_string())).await.unwrap();
    while !soon(socket.next()).await.unwrap().unwrap().to_text().unwrap().contains("reply") {}
    site.gate.add_permits(1);
    let log = alice.log(&run).await;
    let said = log.iter().filter(|event| event["type"] == "user_message");
    let said: Vec<_> = said.map(|event| &event["message"]["parts"][0]["text"]).collect();
    assert_eq!(said, ["one", "two"]);
    steer(&alice, "one").expect(200).await;
}
