//! What one caller holds leaves room for the others.

use std::time::Duration;

use futures_util::{SinkExt, StreamExt, future::join_all};
use runstream_server::Server;
use serde_json::{Value, json};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};
use tokio_tungstenite::{
    connect_async,
    tungstenite::{
        Message,
        protocol::frame::{
            Frame,
            coding::{Data, OpCode},
        },
    },
};

use crate::{access::mint, support::*, web_socket::Socket};

const MIB: usize = 1 << 20;

/// A new session's path, and a token for it.
async fn visitor(owner: &Api) -> (String, String) {
    let session = owner.session(Value::Null).await;
    let token = mint(owner, &session, json!({})).await;
    (session, token)
}

/// Opens readers of the session until one is refused.
async fn all_readers(api: &Api, session: &str) -> Vec<reqwest::Response> {
    let mut readers = Vec::new();
    loop {
        let response = api.get(&format!("{session}/events")).send().await.unwrap();
        if response.status() != 200 {
            assert_eq!(response.headers()["connection"], "close");
            assert!(response.text().await.unwrap().contains("your share"));
            return readers;
        }
        readers.push(response);
    }
}

/// A request that sends its body only once the server asks for it.
struct Offer(TcpStream);

impl Offer {
    async fn make(site: &Site, credential: &str, session: &str, length: usize) -> Self {
        let mut stream = TcpStream::connect(site.address).await.unwrap();
        let head = format!(
            "POST {session}/messages HTTP/1.1\r\nhost: localhost\r\nexpect: 100-continue\r\n\
             authorization: Bearer {credential}\r\ncontent-type: application/json\r\n\
             content-length: {length}\r\n\r\n"
        );
        stream.write_all(head.as_bytes()).await.unwrap();
        Self(stream)
    }

    async fn status(&mut self) -> u16 {
        let mut head = Vec::new();
        while !head.ends_with(b"\r\n\r\n") {
            head.push(soon(self.0.read_u8()).await.unwrap());
        }
        str::from_utf8(&head[9..12]).unwrap().parse().unwrap()
    }

    fn is_unanswered(&self) -> bool {
        self.0.try_read(&mut [0]).is_err_and(|error| error.kind() == std::io::ErrorKind::WouldBlock)
    }
}

fn padded(json: Value, length: usize) -> String {
    let json = json.to_string();
    json.clone() + &" ".repeat(length - json.len())
}

#[tokio::test]
async fn readers_leave_connections_for_other_users_and_owners() {
    let site = Site::with(|host| with_keys(host).max_connections(200)).await;
    let (alice, bob) = (site.holding(ALICE), site.holding(BOB));
    let ((greedy, token), (quiet, other)) = (visitor(&alice).await, visitor(&alice).await);
    let of_token = all_readers(&site.holding(&token), &greedy).await;
    assert!((9..=11).contains(&of_token.len()), "{}", of_token.len());
    let second_token = mint(&alice, &greedy, json!({})).await;
    site.holding(&second_token).get(&greedy).refused(429, "too_many_connections").await;
    let of_key = all_readers(&alice, &greedy).await;
    assert!((90..100).contains(&(of_token.len() + of_key.len())), "{}", of_key.len());
    assert_eq!(site.holding(&other).turn(&quiet, json!({"input": "hi"})).await["output"], "hi");
    assert!(all_readers(&bob, &bob.session(Value::Null).await).await.len() > 40);
    drop((of_token, of_key));
    let holder = site.holding(&token);
    eventually(async || holder.get(&greedy).send().await.unwrap().status() == 200).await;
}

#[tokio::test]
async fn a_sole_owners_key_can_use_nearly_every_connection() {
    let site = Site::with(|host| Server::builder(host).max_connections(200)).await;
    let (session, token) = visitor(&site).await;
    let readers = all_readers(&site, &session).await;
    assert!(readers.len() > 185, "{}", readers.len());
    site.holding(&token).get(&session).expect(200).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_large_body_waits_unread_behind_its_senders_own_and_no_others() {
    let site = Site::with(with_keys).await;
    let alice = site.holding(ALICE);
    let ((greedy, token), (quiet, other)) = (visitor(&alice).await, visitor(&alice).await);
    let body = padded(json!({"input": "hi"}), 8 * MIB);
    let mut first = Offer::make(&site, &token, &greedy, body.len()).await;
    assert_eq!(first.status().await, 100);
    let left = Offer::make(&site, &token, &greedy, body.len()).await;
    let mut second = Offer::make(&site, &token, &greedy, body.len()).await;
    let send = |token: &str, session: &str| {
        site.holding(token).post(&format!("{session}/messages"), json!({"input": "small"}))
    };
    send(&token, &greedy).expect(202).await;
    send(&other, &quiet).body(body.clone()).expect(202).await;
    assert!(second.is_unanswered());
    drop(left);
    first.0.write_all(body.as_bytes()).await.unwrap();
    assert_eq!((first.status().await, second.status().await), (202, 100));
    second.0.write_all(body.as_bytes()).await.unwrap();
    assert_eq!(second.status().await, 202);
}

#[tokio::test]
async fn a_slow_body_loses_its_room_to_one_that_waits() {
    let timeout = Duration::from_secs(2);
    let site = Site::with(|host| Server::builder(host).client_timeout(timeout)).await;
    let mut slow = Vec::new();
    for _ in 0..4 {
        let (session, token) = visitor(&site).await;
        let mut offer = Offer::make(&site, &token, &session, 32 * MIB).await;
        assert_eq!(offer.status().await, 100);
        slow.push(tokio::spawn(async move {
            // Over the usual slowest rate, so with nobody waiting it could take ten minutes.
            while offer.is_unanswered() {
                offer.0.write_all(&[b' '; 5_000]).await.unwrap();
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }));
    }
    let (session, token) = visitor(&site).await;
    let request = site.holding(&token).post(&format!("{session}/messages"), json!({}));
    request.body(padded(json!({"input": "hi"}), MIB)).expect(202).await;
    soon(futures_util::future::select_all(slow)).await.0.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_web_sockets_large_messages_wait_for_room_too_and_none_is_lost() {
    let site = Site::with(|host| with_keys(host).heartbeat(Duration::from_millis(50))).await;
    let alice = site.holding(ALICE);
    let (session, token) = visitor(&alice).await;
    let mut blocker = Offer::make(&site, &token, &session, 16 * MIB).await;
    assert_eq!(blocker.status().await, 100);
    let url = format!("ws://{}/v1/ws?token={token}", site.address);
    let (mut sink, mut notices) = connect_async(url).await.unwrap().0.split();
    let command = |id: usize, length| {
        let (session_id, body) = (id_in(&session), json!({"input": "hi"}));
        padded(json!({"type": "send", "id": id, "session_id": session_id, "body": body}), length)
    };
    let fragment = |text: &str, kind, is_last| {
        Message::Frame(Frame::message(text.to_owned(), OpCode::Data(kind), is_last))
    };
    let split = command(2, 200_000);
    let messages = [
        Message::text(command(0, 2 * MIB)),
        Message::text(command(1, 200)),
        fragment(&split[..100_000], Data::Text, false),
        Message::Ping(Default::default()),
        fragment(&split[100_000..], Data::Continue, true),
        Message::text(command(3, 200)),
    ];
    tokio::spawn(
        async move { sink.send_all(&mut futures_util::stream::iter(messages).map(Ok)).await },
    );
    let mut next = async || loop {
        if let Message::Text(text) = soon(notices.next()).await.unwrap().unwrap() {
            break serde_json::from_str::<Value>(&text).unwrap();
        }
    };
    for _ in 0..10 {
        assert_eq!(next().await["type"], "heartbeat");
    }
    drop(blocker);
    for id in 0..4 {
        let mut notice = next().await;
        while notice["id"].is_null() {
            notice = next().await;
        }
        assert_eq!((&notice["type"], &notice["id"]), (&json!("reply"), &json!(id)));
    }
}

#[tokio::test]
async fn requests_that_wait_for_a_run_or_a_client_hold_no_turn() {
    const MORE_THAN_FIT: usize = 70;
    let site = Site::open().await;
    let (session, run) = (site.session(Value::Null).await, site.start("pay").await);
    let paused = site.follow(&run).await.until("run_paused").await;
    let poll = format!("{run}/events?wait=30&after={}", paused["seq"]);
    let completion = json!({"model": "default", "messages": [{"role": "user", "content": "work"}]});
    let (mut waiting, mut offers, mut sockets) = (Vec::new(), Vec::new(), Vec::new());
    for _ in 0..MORE_THAN_FIT {
        waiting.push(tokio::spawn(site.get(&poll).send()));
        waiting.push(tokio::spawn(site.post("/v1/chat/completions", completion.clone()).send()));
        let mut offer = Offer::make(&site, "any", &session, 100).await;
        assert_eq!(offer.status().await, 100);
        offers.push(offer);
        sockets.push(connect_async(format!("ws://{}/v1/ws", site.address)).await.unwrap());
    }
    eventually(async || site.metric("readers").await == waiting.len() as f64).await;
    let mut socket = Socket::open(&site, "any").await;
    assert_eq!(socket.ask(json!({"type": "cancel", "run_id": id_in(&run)})).await["type"], "reply");
    site.gate.add_permits(MORE_THAN_FIT);
    for response in soon(join_all(waiting)).await {
        assert_eq!(response.unwrap().unwrap().status(), 200);
    }
}

#[tokio::test]
async fn more_requests_than_fit_wait_their_turn() {
    let site = Site::with(with_keys).await;
    let (session, token) = visitor(&site.holding(ALICE)).await;
    let (holder, messages) = (site.holding(&token), format!("{session}/messages"));
    let send = |_| holder.post(&messages, json!({"input": "hang"})).expect(202);
    join_all((0..100).map(send)).await;
    assert_eq!(holder.list(&format!("{messages}?limit=200")).await.len(), 100);
}
