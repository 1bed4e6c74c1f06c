//! Files and long texts, which are stored apart from the logs and must reach every client whole.

use std::time::Duration;

use base64::{Engine, engine::general_purpose::STANDARD};
use reqwest::RequestBuilder;
use runstream_agent::{Agent, Reply, Script, dynamic_tool};
use runstream_protocol::Role;
use serde_json::{Value, json};

use crate::{access::mint, session_stream::ends, support::*, web_socket::Socket};

/// Several pieces long, with escapes and characters that the end of a piece can fall in.
fn long_text(word: &str) -> String {
    format!("{word} \"é😀\" \\ \n").repeat(12_000)
}

fn file_data() -> String {
    STANDARD.encode((0..200_000_u32).map(|n| (n % 251) as u8).collect::<Vec<_>>())
}

fn user_message() -> Value {
    let file = json!({"type": "file", "media_type": "image/png", "data": file_data()});
    json!({"role": "user", "parts": [{"type": "text", "text": long_text("asked")}, file]})
}

/// Its agent `long` calls a tool and answers, all at length. Heartbeats come as often as they can.
async fn site() -> Site {
    let model = Script::from_fn(|request| match request.messages.last().unwrap().role {
        Role::Tool => Reply::new().text(long_text("answer")),
        _ => Reply::new().call("copy", json!({"media_type": "a", "data": long_text("argument")})),
    });
    let copy = dynamic_tool("copy", "", json!({"type": "object"}), async |_, _| {
        Ok(json!({"text": "x".repeat(34_000)}).to_string())
    });
    let agent = Agent::builder(model).name("long").tools([copy]).build().unwrap();
    Site::with(|host| with_keys(host.agent(agent)).heartbeat(Duration::from_millis(1))).await
}

/// A new session's path, and a key or a token for it.
async fn session(site: &Site, as_token: bool) -> (String, String) {
    let alice = site.holding(ALICE);
    let session = alice.post("/v1/sessions", json!({"agent": "long"})).expect(201).await;
    let path = format!("/v1/sessions/{}", id(&session));
    let credential = if as_token { mint(&alice, &path, json!({})).await } else { ALICE.into() };
    (path, credential)
}

fn find<'a>(all: &'a [Value], kind: &str) -> &'a Value {
    all.iter().rfind(|it| it["type"] == kind).unwrap_or_else(|| panic!("no {kind}"))
}

/// Keeps a failure from printing megabytes.
#[track_caller]
fn assert_same(actual: &Value, expected: impl Into<Value>) {
    assert!(*actual == expected.into(), "{:.300}", actual.to_string());
}

#[tokio::test]
async fn every_transport_gives_them_whole() {
    let site = site().await;
    for as_token in [false, true] {
        let (session, credential) = session(&site, as_token).await;
        let (api, mut socket) = (site.holding(&credential), Socket::open(&site, &credential).await);
        let mut live = api.follow(&session).await;
        let run = api.turn(&session, json!({"input": [user_message()]})).await;
        assert_same(&run["output"], long_text("answer"));
        let log = api.log(&run_path(&run)).await;
        assert_same(&log[0]["input"][0], user_message());
        assert_same(&find(&log, "tool_called")["arguments"]["data"], long_text("argument"));
        assert_same(&find(&log, "run_completed")["output"], long_text("answer"));

        let (mut paged, mut pages) = (Vec::new(), 0);
        while paged.len() < log.len() {
            let page = api.get(&format!("{}/events?after={}", run_path(&run), paged.len()));
            let page = page.expect(200).await;
            paged.extend(page["events"].as_array().unwrap().clone());
            assert_eq!(page["done"], paged.len() == log.len());
            pages += 1;
        }
        assert!(pages > 1, "the limit on a page counts the strings that are stored apart");
        socket.ask(json!({"type": "subscribe", "run_id": run["id"]})).await;
        socket.until_ends(1).await;
        socket.ask(json!({"type": "subscribe_session", "session_id": id_in(&session)})).await;
        socket.until_entry(ends(&run)).await;
        let mut ways: Vec<_> = socket.events.into_values().chain([paged]).collect();
        for feed in [&mut live, &mut api.follow(&session).await] {
            ways.push(feed.entries_until(ends(&run)).await.into_iter().map(|it| it.1).collect());
        }
        assert_same(&find(&ways[4], "turn_started")["run"], run.clone());
        for mut events in ways {
            events.retain(|event| event["seq"].is_u64());
            assert_same(&json!(events), log.clone());
        }
        let messages = api.list(&format!("{session}/messages")).await;
        assert_same(&messages[0]["parts"], user_message()["parts"].take());
        assert_same(&messages[3]["parts"][0]["text"], long_text("answer"));
    }
}

/// The JSON frames of a format's stream.
async fn frames(request: RequestBuilder) -> Vec<Value> {
    let (mut feed, mut frames) = (request.stream().await, Vec::new());
    while let Some(frame) = feed.frame().await {
        if frame != ": heartbeat" && frame != "data: [DONE]" {
            frames.push(serde_json::from_str(frame.strip_prefix("data: ").unwrap()).unwrap());
        }
    }
    frames
}

fn joined(frames: &[Value], kind: &str) -> Value {
    let deltas = frames.iter().filter(|frame| frame["type"] == kind);
    deltas.map(|frame| frame["delta"].as_str().unwrap()).collect::<String>().into()
}

#[tokio::test]
async fn the_ai_sdk_gets_them_whole() {
    let site = site().await;
    let file = format!("data:image/png;base64,{}", file_data());
    let parts = json!([
        {"type": "text", "text": long_text("asked")},
        {"type": "file", "mediaType": "image/png", "url": file},
    ]);
    for as_token in [false, true] {
        let (session, credential) = session(&site, as_token).await;
        let (api, id) = (site.holding(&credential), id_in(&session));
        let message = json!({"role": "user", "parts": parts});
        let body = json!({"id": id, "message": message, "system": long_text("context")});
        let replay = format!("/v1/agents/long/chat/{id}/stream?replay_finished=true");
        for request in [api.post("/v1/agents/long/chat", body), api.get(&replay)] {
            let frames = frames(request).await;
            assert_same(&joined(&frames, "text-delta"), long_text("answer"));
            let input = &find(&frames, "tool-input-available")["input"];
            assert_same(&input["data"], long_text("argument"));
            assert!(frames.iter().all(|frame| frame["type"] != "reset-step"));
        }
        let stored = api.list(&format!("/v1/agents/long/chat/{id}/messages")).await;
        assert_same(&stored[0]["parts"], parts.clone());
        let answer = stored[1]["parts"].as_array().unwrap();
        assert_same(&find(answer, "text")["text"], long_text("answer"));
        let log = api.log(&run_path(&stored[1])).await;
        let output = find(&log, "tool_completed")["output"].as_str().unwrap();
        let output = serde_json::from_str(output).unwrap_or_else(|_| json!(output));
        assert_same(&find(answer, "tool-copy")["output"], output);
    }
}

#[tokio::test]
async fn ag_ui_gets_them_whole() {
    let site = site().await;
    let source = json!({"type": "data", "mimeType": "image/png", "value": file_data()});
    let content =
        json!([{"type": "text", "text": long_text("asked")}, {"type": "image", "source": source}]);
    let data_of = |arguments: &Value| {
        serde_json::from_str::<Value>(arguments.as_str().unwrap()).unwrap()["data"].take()
    };
    for as_token in [false, true] {
        let (session, credential) = session(&site, as_token).await;
        let run = |messages: Value| {
            let body = json!({"threadId": id_in(&session), "runId": "r", "messages": messages, "state": long_text("state")});
            frames(site.holding(&credential).post("/v1/agents/long/ag-ui", body))
        };
        let live = run(json!([{"id": "u", "role": "user", "content": content}])).await;
        assert_same(&joined(&live, "TEXT_MESSAGE_CONTENT"), long_text("answer"));
        assert_same(&data_of(&joined(&live, "TOOL_CALL_ARGS")), long_text("argument"));
        assert_same(&find(&live, "RUN_FINISHED")["result"], long_text("answer"));
        let rejoined = run(json!([])).await;
        let held = &find(&rejoined, "MESSAGES_SNAPSHOT")["messages"];
        assert_same(&held[0]["content"], content.clone());
        let arguments = &held[1]["toolCalls"][0]["function"]["arguments"];
        assert_same(&data_of(arguments), long_text("argument"));
        assert_same(&held[3]["content"], long_text("answer"));
    }
}

#[tokio::test]
async fn openai_clients_get_them_whole() {
    let site = site().await;
    let image = json!({"url": format!("data:image/png;base64,{}", file_data())});
    let content = json!([
        {"type": "text", "text": long_text("asked")},
        {"type": "image_url", "image_url": image},
    ]);
    let complete = |stream: bool, tools: Value| {
        let messages = json!([{"role": "user", "content": content}]);
        let body = json!({"model": "long", "messages": messages, "stream": stream, "tools": tools});
        site.holding(ALICE).post("/v1/chat/completions", body)
    };
    let whole = complete(false, Value::Null).expect(200).await;
    assert_same(&whole["choices"][0]["message"]["content"], long_text("answer"));
    let chunks = frames(complete(true, Value::Null)).await;
    let text = chunks.iter().filter_map(|it| it["choices"][0]["delta"]["content"].as_str());
    assert_same(&text.collect::<String>().into(), long_text("answer"));
    let own = json!([{"type": "function", "function": {"name": "copy"}}]);
    let called = complete(false, own).expect(200).await;
    let arguments = &called["choices"][0]["message"]["tool_calls"][0]["function"]["arguments"];
    let arguments: Value = serde_json::from_str(arguments.as_str().unwrap()).unwrap();
    assert_same(&arguments["data"], long_text("argument"));
}
