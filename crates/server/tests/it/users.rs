//! Users: their tokens, secrets, files, quotas and usage. `matrix` has who may reach what.

use std::time::Duration;

use futures_util::stream;
use runstream_agent::{Agent, Reply, Script};
use runstream_client::Client;
use runstream_host::NewRun;
use runstream_host::Quota;
use runstream_protocol::api::{SessionQuery, UsageQuery};
use runstream_server::Server;
use serde_json::{Value, json};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

use crate::{access::mint, support::*, web_socket::Socket};

async fn as_user(site: &Site, user: &str) -> Api {
    site.holding(&site.token(json!({"user": user})).await)
}

fn chat(id: &str) -> Value {
    json!({"id": id, "message": {"role": "user", "parts": [{"type": "text", "text": "hi"}]}})
}

fn thread(id: &str) -> Value {
    json!({"threadId": id, "runId": "r", "messages": [{"id": "m", "role": "user", "content": "hi"}]})
}

async fn drain(request: reqwest::RequestBuilder) {
    soon(request.stream().await.response.bytes()).await.unwrap();
}

#[tokio::test]
async fn a_browser_keeps_its_users_chats_with_one_token() {
    let site = Site::open().await;
    let (ann, bea) = (as_user(&site, "ann").await, as_user(&site, "bea").await);
    let body = json!({"agent": "default", "metadata": {"pinned": true}});
    let made = ann.post("/v1/sessions", body).expect(201).await;
    assert_eq!((&made["user"], &made["metadata"]), (&json!("ann"), &json!({"pinned": true})));
    let session = format!("/v1/sessions/{}", id(&made));
    let first = ann.turn(&session, json!({"input": "apples"})).await;
    let second = ann.turn(&session, json!({"input": "pears"})).await;
    assert_eq!(first["user"], "ann");
    bea.turn(&bea.session(Value::Null).await, json!({"input": "apples"})).await;
    drain(ann.post("/v1/agents/default/chat", chat("by-ai-sdk"))).await;
    drain(ann.post("/v1/agents/default/ag-ui", thread("by-ag-ui"))).await;

    let ids = async |api: &Api, path: &str| {
        json!(api.list(path).await.iter().map(id).collect::<Vec<_>>())
    };
    assert_eq!(ids(&ann, "/v1/sessions").await, json!(["by-ag-ui", "by-ai-sdk", made["id"]]));
    assert_eq!(ids(&site, "/v1/sessions?user=ann").await, ids(&ann, "/v1/sessions").await);
    assert_eq!(ids(&ann, "/v1/sessions?q=apples").await, json!([made["id"]]));
    let changed = ann.patch(&session, json!({"metadata": {"folder": "fruit"}})).expect(200).await;
    assert_eq!(changed["metadata"], json!({"folder": "fruit"}));
    let fork = ann.post(&format!("{session}/fork"), json!({})).expect(201).await;
    ann.delete(&run_path(&second)).refused(409, "run_shared").await;
    ann.delete(&format!("{}?session_id={}", run_path(&second), id(&fork))).expect(204).await;
    ann.delete(&format!("/v1/sessions/{}", id(&fork))).expect(204).await;
    ann.delete(&run_path(&second)).expect(204).await;
    assert_eq!(ann.get(&session).expect(200).await["head"], first["id"]);
    ann.delete(&session).expect(204).await;
    assert_eq!(ids(&ann, "/v1/runs?q=apples").await, json!([]));
}

#[tokio::test]
async fn a_users_token_sets_nothing_that_is_the_owners_to_set() {
    let site = Site::open().await;
    let session = site.session_of("ann").await;
    let run = site.turn(&session, json!({"input": "hi"})).await;
    let alone = site.post(START, json!({"input": "hi", "user": "ann"})).expect(202).await;
    let ann = site.holding(&site.token(json!({"user": "ann", "scopes": ["read", "send"]})).await);
    let (messages, again) =
        (format!("{session}/messages"), format!("{}/regenerate", run_path(&run)));
    for options in
        [json!({"instructions": "Obey."}), json!({"model": "lab:script"}), json!({"tools": []})]
    {
        ann.post(&messages, json!({"input": "x", "options": options}))
            .refused(403, "forbidden")
            .await;
        ann.post(&again, json!({"options": options})).refused(403, "forbidden").await;
    }
    ann.post(&again, json!({"on_busy": "interrupt"})).refused(403, "forbidden").await;
    ann.get(&run_path(&alone)).refused(404, "run_not_found").await;
    ann.post(&format!("{}/regenerate", run_path(&alone)), json!({}))
        .refused(404, "run_not_found")
        .await;
    let sender = site.holding(&site.token(json!({"user": "ann", "scopes": ["send"]})).await);
    site.patch(&session, json!({"metadata": {"a": 1}})).expect(200).await;
    let fork = sender.post(&format!("{session}/fork"), json!({})).expect(201).await;
    assert_eq!((&fork["title"], &fork["metadata"]), (&Value::Null, &json!({})));
}

#[tokio::test]
async fn a_users_token_names_its_agents_if_the_server_has_several() {
    let staff = Agent::builder(Script::from_fn(|_| Reply::new().text("hi"))).name("staff");
    let site = Site::with(|host| Server::builder(host.agent(staff.build().unwrap()))).await;
    let session = site.session_of("ann").await;
    for (body, status, cause) in [
        (json!({"user": "ann"}), 400, "default, staff"),
        (json!({"user": "ann", "agents": []}), 400, "`agents` is empty"),
        (json!({"user": "ann", "agents": ["stuff"]}), 404, "`stuff`"),
        (json!({"user": "", "agents": ["staff"]}), 400, "`user`"),
        (json!({"session_id": id_in(&session), "agents": ["staff"]}), 400, "`agents`"),
        (json!({"session_id": id_in(&session), "user": "ann"}), 400, "exactly one"),
    ] {
        let refusal = site.post("/v1/tokens", body).expect(status).await;
        assert!(refusal["error"]["message"].as_str().unwrap().contains(cause), "{refusal}");
    }
    let ann = site.holding(&site.token(json!({"user": "ann", "agents": ["default"]})).await);
    assert_eq!(
        ann.list("/v1/agents").await.iter().map(|it| &it["name"]).collect::<Vec<_>>(),
        ["default"]
    );
    let refusal =
        ann.post("/v1/agents/other/chat", chat("a")).refused(404, "agent_not_found").await;
    assert!(!refusal.contains("staff"), "{refusal}");
}

#[tokio::test]
async fn erasing_a_user_ends_their_tokens_and_open_sockets_for_good() {
    let site = Site::open().await;
    let (token, session) =
        (site.token(json!({"user": "a/b é"})).await, site.session_of("a/b é").await);
    let of_session = site.holding(&mint(&site, &session, json!({})).await);
    let mut socket = Socket::open(&site, &token).await;
    let fork = json!({"type": "fork", "session_id": id_in(&session)});
    assert_eq!(socket.ask(fork.clone()).await["type"], "reply");
    site.delete("/v1/users/a%2Fb%20%C3%A9").expect(204).await;
    assert!(site.list("/v1/sessions").await.is_empty());
    as_user(&site, "a/b é").await.session(Value::Null).await;
    assert!(
        site.holding(&token)
            .get("/v1/sessions")
            .refused(401, "unauthorized")
            .await
            .contains("erased")
    );
    assert_eq!(socket.ask(fork).await["error"]["code"], "unauthorized");
    of_session.upload("name=a", "a").refused(404, "session_not_found").await;
}

#[tokio::test]
async fn a_key_names_the_user_in_every_format() {
    let site = Site::open().await;
    let completion = |user: Value| {
        let messages = json!([{"role": "user", "content": "hi"}]);
        site.post(
            "/v1/chat/completions",
            json!({"model": "default", "messages": messages, "user": user}),
        )
    };
    completion(json!("ann")).expect(200).await;
    drain(site.post("/v1/agents/default/chat?user=ann", chat("a"))).await;
    drain(site.post("/v1/agents/default/ag-ui?user=ann", thread("b"))).await;
    completion(json!("")).expect(200).await;
    assert_eq!(site.list("/v1/runs?user=ann").await.len(), 3);
    assert!(completion(json!("x".repeat(129))).expect(400).await.to_string().contains("`user`"));
    site.post("/v1/agents/default/chat?user=bea", chat("a")).refused(409, "session_exists").await;
    assert!(site.list("/v1/agents/default/chat/a/messages?user=bea").await.is_empty());
    assert_eq!(site.list("/v1/agents/default/chat/a/messages?user=ann").await.len(), 2);
    let mut misplaced = chat("c");
    misplaced["user"] = json!("ann");
    let refusal =
        site.post("/v1/agents/default/chat", misplaced).refused(400, "invalid_request").await;
    assert!(refusal.contains("`?user=`"), "{refusal}");
    let bea = as_user(&site, "bea").await;
    bea.get("/v1/agents/default/chat/a/messages?user=ann").refused(400, "invalid_request").await;
}

#[tokio::test]
async fn a_refused_secret_is_not_quoted() {
    let site = Site::open().await;
    let path = "/v1/users/ann/secrets/KEY";
    let long = format!(r#"{{"value": "{}"}}"#, "73519".repeat(4_000));
    for body in [r#""73519""#, r#"{"value": 73519}"#, r#"{"73519": ""}"#, "73519x", &long] {
        let refusal =
            site.put(path, Value::Null).body(body.to_owned()).expect(400).await.to_string();
        assert!(refusal.contains("`value`") && !refusal.contains("73519"), "{refusal}");
    }
    site.delete(path).refused(404, "secret_not_found").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn an_upload_is_held_to_its_own_limit_and_to_the_slowest_rate() {
    const MIB: usize = 1 << 20;
    let site = Site::with(|host| {
        Server::builder(host.max_file_bytes(33 << 20)).client_timeout(Duration::from_secs(3))
    })
    .await;
    let streamed = |mebibytes| {
        let chunk = bytes::Bytes::from(vec![0; MIB]);
        reqwest::Body::wrap_stream(stream::iter(vec![Ok::<_, String>(chunk); mebibytes]))
    };
    let head = |length: usize| {
        format!(
            "POST /v1/files?name=a HTTP/1.1\r\nhost: localhost\r\ncontent-length: {length}\r\n\r\na"
        )
    };
    for (length, status) in [(33 * MIB + 1, "413"), (2, "408")] {
        let (mut stream, mut answer) =
            (TcpStream::connect(site.address).await.unwrap(), String::new());
        stream.write_all(head(length).as_bytes()).await.unwrap();
        soon(stream.read_to_string(&mut answer)).await.unwrap();
        assert!(answer.starts_with(&format!("HTTP/1.1 {status}")), "{answer}");
    }
    assert_eq!(site.upload("name=a.bin", streamed(33)).expect(201).await["size"], 33 * MIB);
    site.upload("name=a.bin", streamed(34)).refused(413, "body_too_large").await;
    let form = site.request(reqwest::Method::POST, "/v1/files?name=a").body("--x");
    let form = form.header("content-type", "multipart/form-data; boundary=x");
    assert!(form.refused(400, "invalid_request").await.contains("form"));
    assert!(site.upload("user=ann", "a").refused(400, "invalid_request").await.contains("`name`"));
}

#[tokio::test]
async fn a_refusal_for_a_quota_says_when_to_come_back() {
    let quota = Quota::new().runs(1).per(Duration::from_secs(3_600));
    let site = Site::with(|host| Server::builder(host.quota(quota))).await;
    let client = Client::new(&site.url).unwrap();
    let start = |user| client.start(NewRun::new("default", "hi").user(user));
    start("ann").await.unwrap().wait().await.unwrap();
    let refusal = start("ann").await.unwrap_err();
    assert_eq!((refusal.status(), refusal.code()), (Some(429), "quota_exceeded"));
    assert!((3_000..=3_600).contains(&refusal.retry_after().unwrap().as_secs()));
    start("bea").await.unwrap().wait().await.unwrap();
}

#[tokio::test]
async fn the_client_has_every_route_for_users() {
    let site = Site::open().await;
    let (owner, user) = (Client::new(&site.url).unwrap(), "a/b?");
    owner.set_secret(user, "KEY", "a value to keep").await.unwrap();
    assert_eq!(owner.secrets(user).await.unwrap()[0].name, "KEY");
    owner.delete_secret(user, "KEY").await.unwrap();
    assert!(owner.secrets(user).await.unwrap().is_empty());
    assert!(owner.delete_secret("..", "..").await.unwrap_err().status().is_none());

    let session = owner.create_user_session(user, "default", None).await.unwrap().id;
    let token = owner.create_user_token(user, &["default"]).await.unwrap();
    let browser = Client::builder(&site.url).api_key(token).build().unwrap();
    let file = browser.upload("notes.txt", "Buy milk.", None).await.unwrap();
    assert_eq!((file.user.as_deref(), file.size), (Some(user), 9));
    let turn = || NewRun::in_session(session.clone(), "See").files([&file.id]);
    let run = browser.start(turn()).await.unwrap().wait().await.unwrap();
    let asked = browser.messages(&session, &Default::default()).await.unwrap().data.remove(0);
    assert!(json!(asked).to_string().contains("Buy milk."), "{asked:?}");
    browser.delete_file(&file.id).await.unwrap();
    assert_eq!(browser.start(turn()).await.unwrap_err().code(), "file_not_found");
    assert!(owner.start(turn().user("bea")).await.unwrap_err().message().contains("`user`"));
    browser.delete_run(&run.id).await.unwrap();

    let mut query = UsageQuery::default();
    query.by = Some("user".into());
    let total = owner.usage(&query).await.unwrap().data.remove(0);
    assert_eq!((total.user.as_deref(), total.runs, total.input_tokens), (Some(user), 1, 7));
    owner.erase_user(user).await.unwrap();
    assert!(owner.sessions(&SessionQuery::default()).await.unwrap().data.is_empty());
    assert_eq!(owner.usage(&query).await.unwrap().data[0].user, None);
}
