//! JSON as JavaScript writes it, and fields that nothing reads.

use futures_util::{SinkExt, StreamExt};
use reqwest::Method;
use serde_json::{Value, json};
use tokio_tungstenite::{connect_async, tungstenite::Message};

use crate::support::*;

/// The answer to one command on a WebSocket.
async fn command(site: &Site, json: String) -> Value {
    let (mut socket, _) = connect_async(format!("ws://{}/v1/ws", site.address)).await.unwrap();
    socket.send(Message::text(json)).await.unwrap();
    loop {
        let frame = soon(socket.next()).await.unwrap().unwrap();
        let notice: Value = serde_json::from_slice(&frame.into_data()).unwrap();
        if notice["type"] != "heartbeat" {
            return notice;
        }
    }
}

#[tokio::test]
async fn half_a_character_becomes_the_replacement_character_on_every_route() {
    let site = Site::open().await;
    let written = r"cut \ud83d, \uDE00, \ud83d\ud83d\ude00, \\ud83d \\\ud83d\n\u00e9 \ud83d";
    let read = "cut \u{FFFD}, \u{FFFD}, \u{FFFD}😀, \\ud83d \\\u{FFFD}\né \u{FFFD}";
    let json = |body: Value| body.to_string().replace("TEXT", written);
    let said = json!([{"role": "user", "content": "TEXT"}]);
    let parts = json!({"role": "user", "parts": [{"type": "text", "text": "TEXT"}]});
    for (path, body) in [
        (START, json!({"input": "TEXT", "context": {"TEXT": 1}})),
        (&format!("{}/messages", site.session(Value::Null).await), json!({"input": "TEXT"})),
        ("/v1/chat/completions", json!({"model": "default", "messages": said})),
        ("/v1/agents/default/chat", json!({"id": "chat", "message": parts})),
        ("/v1/agents/default/ag-ui", json!({"threadId": "thread", "runId": "r", "messages": said})),
    ] {
        let request = site.request(Method::POST, path).header("content-type", "application/json");
        let response = request.body(json(body)).send().await.unwrap();
        assert!(response.status().is_success(), "{path}: {:?}", response.text().await);
        let run = response.headers()["runstream-run-id"].to_str().unwrap();
        assert_eq!(site.ending(&format!("/v1/runs/{run}")).await["output"], read, "{path}");
    }
    let start = json!({"type": "start", "agent": "default", "body": {"input": "TEXT"}});
    let reply = command(&site, json(start)).await;
    assert_eq!(site.ending(&run_path(&reply["run"])).await["output"], read);
}

#[tokio::test]
async fn an_unknown_field_of_a_command_is_refused_by_name() {
    let site = Site::open().await;
    let body = json!({"input": "hi"});
    for mut sent in [
        json!({"type": "subscribe", "run_id": "run_1"}),
        json!({"type": "start", "agent": "default", "body": body, "subscribe": false}),
    ] {
        (sent["id"], sent["afer"]) = (7.into(), 3.into());
        let answer = command(&site, sent.to_string()).await;
        assert_eq!(
            (&answer["id"], &answer["error"]["code"]),
            (&json!(7), &json!("invalid_request"))
        );
        assert!(answer["error"]["message"].as_str().unwrap().contains("`afer`"), "{answer}");
    }
}
