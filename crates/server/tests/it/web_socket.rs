use std::{collections::HashMap, time::Duration};

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use futures_util::{SinkExt, StreamExt};
use jsonschema::Validator;
use runstream_server::Server;
use serde_json::{Value, json};
use tokio::net::TcpStream;
use tokio_tungstenite::{
    MaybeTlsStream, WebSocketStream, connect_async,
    tungstenite::{ClientRequestBuilder, Message},
};

use crate::{access::mint, openapi::validator, support::*};

struct Socket {
    stream: WebSocketStream<MaybeTlsStream<TcpStream>>,
    schema: Validator,
    events: HashMap<String, Vec<Value>>,
    ends: Vec<Value>,
}

impl Socket {
    /// Gives its credential as a browser has to.
    async fn open(site: &Site, credential: &str) -> Self {
        let request =
            ClientRequestBuilder::new(format!("ws://{}/v1/ws", site.address).parse().unwrap())
                .with_sub_protocol("runstream.v1")
                .with_sub_protocol(format!(
                    "runstream.bearer.{}",
                    URL_SAFE_NO_PAD.encode(credential)
                ));
        let (schema, (events, ends)) = (validator(site, "Notice").await, Default::default());
        Self { stream: connect_async(request).await.unwrap().0, schema, events, ends }
    }

    /// The next notice, or the reason for closing.
    async fn read(&mut self) -> Result<Value, String> {
        let notice: Value = loop {
            match soon(self.stream.next()).await.unwrap().unwrap() {
                Message::Text(text) => break serde_json::from_str(&text).unwrap(),
                Message::Close(frame) => return Err(frame.unwrap().reason.to_string()),
                _ => {}
            }
        };
        assert!(self.schema.is_valid(&notice), "{notice}");
        if let Some(events) = notice["events"].as_array() {
            let run = format!("/v1/runs/{}", notice["run_id"].as_str().unwrap());
            self.events.entry(run).or_default().extend(events.clone());
        }
        self.ends.extend((notice["type"] == "end").then(|| notice.clone()));
        Ok(notice)
    }

    async fn ask(&mut self, mut command: Value) -> Value {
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

    async fn until_ends(&mut self, count: usize) {
        while self.ends.len() < count {
            self.read().await.unwrap();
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
