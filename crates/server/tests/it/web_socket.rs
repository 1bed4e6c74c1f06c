use std::{collections::HashMap, time::Duration};

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use futures_util::{SinkExt, StreamExt};
use jsonschema::Validator;
use reqwest::Method;
use runstream_server::Server;
use serde_json::{Value, json};
use tokio::net::TcpStream;
use tokio_tungstenite::{
    MaybeTlsStream, WebSocketStream, connect_async,
    tungstenite::{ClientRequestBuilder, Message},
};

use crate::{access::mint, openapi::validator, session_stream::ends, support::*};

pub(crate) struct Socket {
    stream: WebSocketStream<MaybeTlsStream<TcpStream>>,
    schema: Validator,
    /// By the path of their run or session.
    pub(crate) events: HashMap<String, Vec<Value>>,
    ends: Vec<Value>,
}

impl Socket {
    /// Gives its credential as a browser has to.
    pub(crate) async fn open(site: &Site, credential: &str) -> Self {
        let request =
            ClientRequestBuilder::new(format!("ws://{}/v1/ws", site.address).parse().unwrap())
                .with_sub_protocol("runstream.v1")
                .with_sub_protocol(format!(
                    "runstream.bearer.{}",
                    URL_SAFE_NO_PAD.encode(credential)
                ));
        let schema = validator(site, "Notice").await;
        let stream = connect_async(request).await.unwrap().0;
        Self { stream, schema, events: HashMap::new(), ends: Vec::new() }
    }

    /// The next notice, or the reason for closing.
    pub(crate) async fn read(&mut self) -> Result<Value, String> {
        let notice: Value = loop {
            match soon(self.stream.next()).await.unwrap().unwrap() {
                Message::Text(text) => break serde_json::from_str(&text).unwrap(),
                Message::Close(frame) => return Err(frame.unwrap().reason.to_string()),
                _ => {}
            }
        };
        assert!(self.schema.is_valid(&notice), "{notice}");
        if let Some(events) = notice["events"].as_array() {
            let path = match notice["run_id"].as_str() {
                Some(run) => format!("/v1/runs/{run}"),
                None => format!("/v1/sessions/{}", notice["session_id"].as_str().unwrap()),
            };
            self.events.entry(path).or_default().extend(events.clone());
        }
        let is_end = notice["type"] == "end" || notice["type"] == "session_end";
        self.ends.extend(is_end.then(|| notice.clone()));
        Ok(notice)
    }

    pub(crate) async fn ask(&mut self, mut command: Value) -> Value {
        command["id"] = "mine".into();
        self.stream.send(Message::text(command.to_string())).await.unwrap();
        loop {
            let notice = self.read().await.unwrap();
            if notice["id"] == "mine" {
                return notice;
            }
        }
    }

    async fn start(&mut self, input: &str) -> Value {
        let command = json!({"type": "start", "agent": "default", "body": {"input": input}});
        self.ask(command).await["run"].take()
    }

    pub(crate) async fn until_ends(&mut self, count: usize) {
        while self.ends.len() < count {
            self.read().await.unwrap();
        }
    }

    /// Reads until an entry of a session is `wanted`, and gives the cursor of its message.
    pub(crate) async fn until_entry(&mut self, wanted: impl Fn(&Value) -> bool) -> Value {
        loop {
            let mut notice = self.read().await.unwrap();
            let entries =
                notice["events"].as_array().filter(|_| notice["type"] == "session_events");
            if entries.is_some_and(|entries| entries.iter().any(&wanted)) {
                return notice["cursor"].take();
            }
        }
    }

    async fn closing(&mut self) -> String {
        loop {
            if let Err(reason) = self.read().await {
                return reason;
            }
        }
    }
}

#[tokio::test]
async fn one_socket_carries_many_runs_with_the_same_events_as_sse() {
    let site = Site::with(with_keys).await;
    let (alice, mut socket) = (site.holding(ALICE), Socket::open(&site, ALICE).await);
    let mut runs = Vec::new();
    for _ in 0..10 {
        runs.push(socket.start("drip 20").await);
    }
    socket.until_ends(10).await;
    for run in runs.iter().map(run_path) {
        assert_eq!(socket.events.remove(&run).unwrap(), alice.log(&run).await);
    }
    socket.ask(json!({"type": "subscribe", "run_id": runs[0]["id"], "after": 4})).await;
    socket.until_ends(11).await;
    assert_eq!(socket.events[&run_path(&runs[0])], alice.log(&run_path(&runs[0])).await[4..]);
    assert!(socket.ends.iter().all(|end| end["error"].is_null()));
}

#[tokio::test]
async fn commands_work_over_the_socket() {
    let site = Site::open().await;
    let mut socket = Socket::open(&site, "").await;
    let (paying, hanging) = (socket.start("pay").await, socket.start("hang").await);
    let paused = site.follow(&run_path(&paying)).await.until("run_paused").await;
    let session = site.session(Value::Null).await;
    let session = session.rsplit('/').next().unwrap();
    for command in [
        json!({"type": "steer", "run_id": paying["id"], "body": {"input": "thanks"}}),
        json!({"type": "resume", "run_id": paying["id"], "body": decide(&paused, json!({"action": "approve"}))}),
        json!({"type": "unsubscribe", "run_id": hanging["id"]}),
        json!({"type": "cancel", "run_id": hanging["id"]}),
        json!({"type": "send", "session_id": session, "body": {"input": "hang"}}),
        json!({"type": "cancel_session", "session_id": session}),
    ] {
        assert_eq!(socket.ask(command).await["type"], "reply");
    }
    assert_eq!(site.ending(&run_path(&hanging)).await["status"], "cancelled");
    socket.until_ends(2).await;
    let endings = socket.events.values().flatten().filter(|event| event["type"] == "run_completed");
    let mut statuses: Vec<_> = endings.map(|event| event["status"].to_string()).collect();
    statuses.sort();
    assert_eq!(statuses, [r#""cancelled""#, r#""completed""#]);
    assert_eq!(socket.events[&run_path(&paying)].last().unwrap()["output"], "thanks");
    assert!(socket.ends.iter().all(|end| end["run_id"] != hanging["id"]));
}

#[tokio::test]
async fn a_refused_command_leaves_the_socket_open_until_its_token_expires() {
    let site = Site::with(|host| with_keys(host).heartbeat(Duration::from_millis(50))).await;
    let alice = site.holding(ALICE);
    let (own, other) = (alice.start("hang").await, alice.start("hang").await);
    let mut socket = Socket::open(&site, &mint(&alice, &own, json!({"expires_in": 5})).await).await;
    for (command, code) in [
        (json!({"type": "dance"}), "invalid_request"),
        (json!({"type": "subscribe", "run_id": other.rsplit('/').next()}), "forbidden"),
        (json!({"type": "start", "agent": "default", "body": {"input": "x"}}), "forbidden"),
    ] {
        assert_eq!(socket.ask(command).await["error"]["code"], code);
    }
    let subscribed =
        socket.ask(json!({"type": "subscribe", "run_id": own.rsplit('/').next()})).await;
    assert_eq!(run_path(&subscribed["run"]), own);
    assert_eq!(socket.closing().await, "token_expired");
}

#[tokio::test]
async fn a_socket_follows_at_most_a_thousand_runs() {
    let site = Site::with(|host| Server::builder(host.max_running(1))).await;
    let mut socket = Socket::open(&site, "").await;
    let first = socket.start("hang").await;
    for _ in 1..1_000 {
        assert!(socket.start("hang").await.is_object());
    }
    let another = json!({"type": "start", "agent": "default", "body": {"input": "x"}});
    assert_eq!(socket.ask(another.clone()).await["error"]["code"], "too_many_subscriptions");
    socket.ask(json!({"type": "unsubscribe", "run_id": first["id"]})).await;
    assert_eq!(socket.ask(another).await["type"], "reply");
}

#[tokio::test]
async fn a_peer_that_answers_no_ping_is_dropped() {
    let timing = Duration::from_secs(1);
    let site =
        Site::with(|host| Server::builder(host).heartbeat(timing / 10).client_timeout(timing))
            .await;
    let mut socket = Socket::open(&site, "").await;
    socket.start("hang").await;
    eventually(async || site.metric("readers").await == 0.0).await;
}

#[tokio::test]
async fn shutdown_ends_each_subscription_and_then_the_socket() {
    let site = Site::open().await;
    let mut socket = Socket::open(&site, "").await;
    socket.start("hang").await;
    let (_, reason) = tokio::join!(site.stop(), socket.closing());
    assert_eq!(
        (&*reason, &socket.ends[0]["error"]["code"]),
        ("shutting_down", &json!("shutting_down"))
    );
}

#[tokio::test]
async fn a_session_is_branched_renamed_and_forked_over_the_socket() {
    let site = Site::open().await;
    let mut socket = Socket::open(&site, "").await;
    let path = site.session(Value::Null).await;
    let (session, first) = (id_in(&path), site.turn(&path, json!({"input": "one"})).await);
    let body = json!({"input": "history", "parent": null});
    let edit = socket.ask(json!({"type": "send", "session_id": session, "body": body})).await;
    let again = socket.ask(json!({"type": "regenerate", "run_id": edit["run"]["id"]})).await;
    socket.until_ends(2).await;
    assert_ne!(edit["run"]["id"], again["run"]["id"]);
    for reply in [edit, again] {
        assert_eq!(socket.events[&run_path(&reply["run"])].last().unwrap()["output"], "history");
    }
    let body = json!({"head": first["id"], "title": "Plans"});
    socket.ask(json!({"type": "update_session", "session_id": session, "body": body})).await;
    let fork = socket.ask(json!({"type": "fork", "session_id": session})).await["session"].take();
    assert_eq!((&fork["head"], &fork["title"]), (&first["id"], &json!("Plans")));
    assert_ne!(fork["id"], session);

    let busy = site.send(&path, json!({"input": "hang"})).await;
    site.follow(&run_path(&busy)).await.until("text_delta").await;
    site.send(&path, json!({"input": "never mind", "on_busy": "steer"})).await;
    let number = site.list(&format!("{path}/messages")).await.pop().unwrap()["steering_id"].take();
    let withdraw = json!({"type": "withdraw", "run_id": busy["id"], "steering_id": number});
    assert_eq!(socket.ask(withdraw.clone()).await["run"]["id"], busy["id"]);
    assert_eq!(socket.ask(withdraw).await["error"]["code"], "not_waiting");
}

#[tokio::test]
async fn a_session_is_followed_from_its_cursor_until_it_is_deleted() {
    let site = Site::with(with_keys).await;
    let alice = site.holding(ALICE);
    let (path, other) = (alice.session(Value::Null).await, alice.session(Value::Null).await);
    let token = mint(&alice, &path, json!({})).await;
    let mut socket = Socket::open(&site, &token).await;
    let subscribe = |path: &str, after: Value| json!({"type": "subscribe_session", "session_id": id_in(path), "after": after});
    for (command, code) in [
        (subscribe(&other, Value::Null), "forbidden"),
        (subscribe(&path, json!("x")), "invalid_request"),
        (json!({"type": "fork", "session_id": id_in(&path)}), "forbidden"),
    ] {
        assert_eq!(socket.ask(command).await["error"]["code"], code);
    }
    let (mut cursor, mut expected) = (Value::Null, Vec::new());
    for input in ["many 3", "hello"] {
        let run = alice.turn(&path, json!({"input": input})).await;
        assert_eq!(socket.ask(subscribe(&path, cursor)).await["session"]["head"], run["id"]);
        cursor = socket.until_entry(ends(&run)).await;
        socket.ask(json!({"type": "unsubscribe_session", "session_id": id_in(&path)})).await;
        expected.extend(site.holding(&token).log(&run_path(&run)).await);
    }
    socket.ask(subscribe(&path, cursor)).await;
    alice.request(Method::DELETE, &path).expect(204).await;
    socket.until_ends(1).await;
    assert_eq!(socket.ends, [json!({"type": "session_end", "session_id": id_in(&path)})]);
    let mut entries = socket.events.remove(&path).unwrap();
    assert_eq!(entries.pop().unwrap()["type"], "session_deleted");
    entries.retain(|entry| entry["seq"].is_u64());
    assert_eq!(entries, expected);
}
