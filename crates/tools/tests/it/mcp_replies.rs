//! Servers that break the protocol. A call that hung would outlast the trial's patience.

use base64::{Engine, prelude::BASE64_STANDARD};
use runstream_agent::CallSpans;
use runstream_protocol::TraceContext;
use runstream_tools::McpConnection;
use serde_json::{Value, json};

use crate::{
    mcp_fixture::{Fixture, call, start},
    support::node_folder,
};

fn scripted(quirks: Value) -> Option<Fixture> {
    let variables = vec![("QUIRKS", quirks.to_string().into())];
    Some(Fixture::stdio(node_folder()?, ["node", "scripted.mjs"], variables))
}

async fn works(connection: &McpConnection) {
    assert_eq!(call(connection, "write", json!({})).await.text(), "done");
}

/// A reply, in which `ID` stands for the request's id, with the ending and the words that it gives.
const REPLIES: &[(&str, &str, &str)] = &[
    (r#"{"jsonrpc":"2.0","id":ID,"error":{"code":-7,"message":null}}"#, "error", "-7"),
    (r#"{"jsonrpc":"2.0","id":ID,"error":"No stock"}"#, "error", "error: No stock"),
    (r#"{"jsonrpc":"2.0","id":ID,"error":{"code":"E","message":"No stock"}}"#, "error", "No stock"),
    (r#"{"id":ID,"result":null,"error":{"message":"No stock"}}"#, "error", "No stock"),
    (r#"{"jsonrpc":"2.0","id":null,"error":{"code":-32700,"message":"Eh?"}}"#, "error", "Eh?"),
    (r#"{"jsonrpc":"2.0","error":{"code":-32603,"message":"Eh?"}}"#, "error", "Eh?"),
    (r#"{"jsonrpc":"2.0","id":null,"error":{"code":-32601,"message":"Eh?"}}"#, "error", "Eh?"),
    (r#"{"jsonrpc":"2.0","id":ID}"#, "error", "neither a result nor an error"),
    (r#"{"jsonrpc":"2.0","id":ID,"result":null}"#, "error", "neither a result nor an error"),
    (r#"{"jsonrpc":"2.0","id":ID,"result":"yes"}"#, "error", "may have taken effect"),
    (r#"{"jsonrpc":"2.0","id":ID,"result":{"content":7}}"#, "error", "not a tool result"),
    (r#"{"jsonrpc":"2.0","id":9ID99,"result":{"content":[]}}"#, "error", "cannot be read"),
    (r#"{"jsonrpc":"2.0","id":ID,"result":{"total":NaN}}"#, "error", "not JSON"),
    (r#"{"jsonrpc":"2.0","id":ID,"result":{"content":[{"ty"#, "error", "not JSON"),
    (r#"{"result":{"content":[{"type":"text","text":"cut"#, "error", "not JSON"),
    (r#"{"result":{"text":"HUGE"},"jsonrpc":"2.0","id":ID}"#, "error", "larger than 32 MiB"),
    (r#"{"id":"ID","error":null,"result":{"content":[TEXT"fine"}]}}"#, "completed", "fine"),
    (r#"[{"jsonrpc":"2.0","id":ID,"result":{"content":[TEXT"fine"}]}}]"#, "completed", "fine"),
    (
        r#"{"jsonrpc":"2.0","id":ID,"result":{"content":[TEXT"\ud83e\udd80 \\ud83d \ud83d"}]}}"#,
        "completed",
        "🦀 \\ud83d \u{FFFD}",
    ),
];

fn spelled_out(reply: &str) -> String {
    reply.replace("TEXT", r#"{"type":"text","text":"#)
}

async fn every_reply_ends_its_call(fixture: Fixture, form: &str) -> McpConnection {
    let connection = fixture.server.connect().await.unwrap();
    for (reply, ending, words) in REPLIES {
        let arguments = json!({"reply": spelled_out(reply), "as": form});
        call(&connection, "write", arguments).await.assert_ended(ending, words);
    }
    works(&connection).await;
    assert_eq!((fixture.count("initialize"), fixture.count("tools/call")), (1, REPLIES.len() + 1));
    connection
}

#[tokio::test]
async fn every_reply_ends_its_call_over_stdio() {
    let Some(fixture) = scripted(json!({})) else { return };
    every_reply_ends_its_call(fixture, "line").await;
}

#[tokio::test]
async fn every_reply_ends_its_call_in_a_body() {
    let Some(fixture) = scripted(json!({})) else { return };
    every_reply_ends_its_call(fixture.over_http(&[]).await, "json").await;
}

#[tokio::test]
async fn every_reply_ends_its_call_in_a_stream_that_stays_open() {
    let Some(fixture) = scripted(json!({})) else { return };
    every_reply_ends_its_call(fixture.over_http(&[]).await, "events").await;
}

#[tokio::test]
async fn what_a_stdio_server_prints_beside_its_reply_does_no_harm() {
    let Some(fixture) = scripted(json!({})) else { return };
    let connection = fixture.server.connect().await.unwrap();
    let reply = spelled_out(r#"{"jsonrpc":"2.0","id":ID,"result":{"content":[TEXT"café"}]}}"#);
    for noise in [
        "Working...\n",
        "Working...",
        "{ id: ID, result: 'logged' }\n",
        "{\"level\":\"warn\",\"error\":\"slow\"}\n",
        "{\"id\":ID,\"msg\":\"called\"}\n",
        "Sending {\"jsonrpc\":\"2.0\",\"id\":ID,\"res...\n",
        "{\"jsonrpc\":\"2.0\",\"method\":\"notifications/message\",\"params\":NaN}\n",
        "{\"jsonrpc\":\"2.0\",\"id\":0,\"result\":{\"late\":true}}\n",
    ] {
        // The server writes Latin-1.
        let outcome = call(&connection, "write", json!({"reply": format!("{noise}{reply}")})).await;
        assert_eq!(outcome.text(), "caf\u{FFFD}", "{noise}");
    }
}

#[tokio::test]
async fn an_unreadable_reply_fails_no_other_call() {
    let Some(fixture) = scripted(json!({})) else { return };
    let connection = fixture.server.connect().await.unwrap();
    let mut other = start(&connection, "write", json!({"hold": true}));
    other.until_output("holding").await;
    let named = json!({"reply": r#"{"result":{"id":0,"a":"\"}",NaN},"jsonrpc":"2.0","id":ID}"#});
    call(&connection, "write", named).await.assert_ended("error", "not JSON");
    let nameless = json!({"reply": "{\"jsonrpc\":\"2.0\",\"error\":\"Eh?\"}\nHELD"});
    call(&connection, "write", nameless).await.assert_ended("error", "Eh?");
    assert_eq!(other.finish().await.text(), "held");
}

#[tokio::test]
async fn an_answer_to_a_cancel_is_not_taken_for_another_calls() {
    let quirks = json!({"unknown": {"error": {"code": -32601, "message": "Unknown"}}});
    let Some(fixture) = scripted(quirks) else { return };
    let connection = fixture.server.connect().await.unwrap();
    let [mut cancelled, mut other] =
        [(); 2].map(|()| start(&connection, "write", json!({"hold": true})));
    cancelled.until_output("holding").await;
    other.until_output("holding").await;
    cancelled.cancel().await;
    let reply = "HELD\n{\"jsonrpc\":\"2.0\",\"id\":ID,\"result\":{}}";
    call(&connection, "write", json!({"reply": reply})).await.text();
    assert_eq!(other.finish().await.text(), "held");
}

#[tokio::test]
async fn every_http_response_ends_its_call_and_none_is_sent_twice() {
    let Some(fixture) = scripted(json!({})) else { return };
    let fixture = fixture.over_http(&[]).await;
    let connection = fixture.server.connect().await.unwrap();
    let nameless = r#"{"jsonrpc":"2.0","id":null,"error":{"code":-1,"message":"No stock"}}"#;
    let cases = [
        (json!({"status": 202, "reply": ""}), "error", "empty (HTTP 202 Accepted)"),
        (json!({"reply": "<html>"}), "error", "not JSON"),
        (json!({"status": 400, "reply": nameless}), "error", "HTTP 400: No stock"),
        (json!({"status": 404, "reply": "No such order"}), "error", "HTTP 404: No such order"),
        (json!({"status": 429, "reply": ""}), "error", "HTTP 429. The call was not run."),
        (json!({"status": 502, "reply": "Down"}), "error", "Down. The call may have taken effect"),
        (json!({"as": "events", "reply": "<html>"}), "error", "not JSON"),
        (json!({"as": "events", "reply": "é"}), "error", "cannot be read"),
        (json!({"as": "raw", "reply": ": nothing\n\n"}), "error", "ended before the reply"),
        (json!({"as": "raw", "reply": r#"data: {"error":"No stock"}"#}), "error", "No stock"),
        (json!({"as": "redirect"}), "error", "redirects are not followed"),
        (json!({"as": "hang-up"}), "error", "may have taken effect"),
        (json!({"as": "resumable"}), "completed", "resumed"),
    ];
    for (arguments, ending, words) in cases.clone() {
        call(&connection, "write", arguments).await.assert_ended(ending, words);
    }
    assert_eq!(fixture.count("tools/call"), cases.len());
}

#[tokio::test]
async fn a_forgotten_session_is_replaced_however_the_server_says_so() {
    let error = r#"{"jsonrpc":"2.0","id":"server-error","error":{"code":-1,"message":"Who?"}}"#;
    for (status, body, is_proof) in [
        (404, "", true),
        (400, error, true),
        (401, "Session not found", true),
        (422, "Expected initialize", true),
        (500, "Oops", false),
        (200, error, false),
    ] {
        let Some(fixture) = scripted(json!({"lost": {"status": status, "body": body}})) else {
            return;
        };
        let fixture = fixture.over_http(&[]).await;
        let connection = fixture.server.connect().await.unwrap();
        call(&connection, "read", json!({"forget": true})).await.text();
        assert_eq!(call(&connection, "read", json!({})).await.text(), "done");

        call(&connection, "read", json!({"forget": true})).await.text();
        if !is_proof {
            call(&connection, "write", json!({})).await.assert_ended("error", "connects again");
        }
        works(&connection).await;
        assert_eq!((fixture.count("initialize"), fixture.count("tools/call write")), (3, 1));
    }
}

#[tokio::test]
async fn a_call_that_ran_and_lost_its_session_is_repeated_only_if_it_reads() {
    let Some(stdio) = scripted(json!({})) else { return };
    let http = scripted(json!({"lost": {"status": 400, "body": "No session"}})).unwrap();
    let refused = json!({"forget": true, "status": 400, "reply": "No stock"});
    for (fixture, arguments) in
        [(stdio, json!({"exit": true})), (http.over_http(&[]).await, refused)]
    {
        let connection = fixture.server.connect().await.unwrap();
        for (tool, runs) in [("write", 1), ("read", 2)] {
            let outcome = call(&connection, tool, arguments.clone()).await;
            outcome.assert_ended("error", "may have taken effect");
            assert_eq!(fixture.count(&format!("tools/call {tool}")), runs);
        }
        works(&connection).await;
    }
}

#[tokio::test]
async fn only_a_server_that_refuses_initialize_is_probed() {
    for (quirks, probes) in [
        (json!({"unknown": {"result": {}}}), 0),
        (json!({"unknown": {"error": {"code": -32600, "message": "No id"}}}), 0),
        (json!({"version": "2024-11-05"}), 0),
        (json!({"version": "2026-07-28"}), 1),
        (json!({"version": "2026-07-28", "silent": true}), 1),
    ] {
        let Some(stdio) = scripted(quirks.clone()) else { return };
        for fixture in [stdio, scripted(quirks.clone()).unwrap().over_http(&[]).await] {
            works(&fixture.server.connect().await.unwrap()).await;
            assert_eq!(fixture.count("server/discover"), probes, "{quirks}");
        }
    }
    let Some(future) = scripted(json!({"version": "2099-01-01"})) else { return };
    let error = future.server.connect().await.unwrap_err().to_string();
    assert!(error.contains("Unsupported version"), "{error}");
}

#[tokio::test]
async fn a_call_carries_its_span() {
    let Some(stdio) = scripted(json!({})) else { return };
    let http = scripted(json!({})).unwrap().over_http(&[]).await;
    let span = "00-0123456789abcdef0123456789abcdef-0123456789abcdef-01";
    for (fixture, places) in [(stdio, &["meta"][..]), (http, &["meta", "headers"])] {
        let connection = fixture.server.connect().await.unwrap();
        let ask = || call(&connection, "read", json!({"trace": true}));
        let spans = CallSpans::new(move |_| TraceContext::parse(span, "shop=7"));
        let seen: Value = spans.scope(ask()).await.text().parse().unwrap();
        for place in places {
            assert_eq!([&seen[place]["traceparent"], &seen[place]["tracestate"]], [span, "shop=7"]);
        }
        assert!(!ask().await.text().contains("traceparent"));
    }
}

/// Has the server quote each value in each place where it can. `true` marks a credential.
async fn quoting(connection: &McpConnection, values: &[(&str, bool)]) {
    for (value, is_credential) in values {
        let said = format!("<{value}>");
        let blob =
            json!({"uri": "a:b", "mimeType": "text/plain", "blob": BASE64_STANDARD.encode(&said)});
        for mut reply in [
            json!({"result": {"content": [{"type": "text", "text": said}]}}),
            json!({"result": {"content": [{"type": "text", "text": said}], "isError": true}}),
            json!({"result": {"content": [], "structuredContent": {"name": said}}}),
            json!({"result": {"content": [{"type": "resource", "resource": blob}]}}),
            json!({"result": {"contents": [{"uri": "a:b", "text": said}]}}),
            json!({"error": {"code": -1, "message": said}}),
        ] {
            reply["id"] = "ID".into();
            let reply = reply.to_string().replace('/', "\\/");
            let outcome = call(connection, "write", json!({"reply": reply})).await;
            let wanted = if *is_credential { "<[redacted]>" } else { &said };
            // An error hides every setting.
            let is_hidden =
                reply.starts_with("{\"error") && outcome.results[0].output.contains("<[hidden]>");
            assert!(
                outcome.results[0].output.contains(wanted) || is_hidden,
                "{reply}: {}",
                outcome.results[0].output
            );
        }
    }
}

#[tokio::test]
async fn the_operators_credentials_are_masked_wherever_a_server_quotes_them() {
    let Some(fixture) = scripted(json!({})) else { return };
    let server = (fixture.server.clone().args(["--api-key", "from-argument"]))
        .env("TICKETS_TOKEN", "made/up-token")
        .env("OTHER", "ghp_0123456789abcdefghij")
        .env("DATABASE_URL", "postgres://ada:p%40ssword-1@db.invalid/shop")
        .env("TOKEN_FILE", "tokens/current")
        .env("SSH_KEY", "/home/ada/.ssh/id")
        .env("STAGE", "production");
    let values = [
        ("made/up-token", true),
        ("ghp_0123456789abcdefghij", true),
        ("p@ssword-1", true),
        ("from-argument", true),
        ("tokens/current", false),
        ("/home/ada/.ssh/id", false),
        ("production", false),
    ];
    quoting(&server.connect().await.unwrap(), &values).await;

    let fixture = fixture.over_http(&[]).await;
    let server = (fixture.server.clone().header("Authorization", "Bearer made-up-token"))
        .header("X-Wanted", "application/json");
    let connection = server.connect().await.unwrap();
    quoting(&connection, &[("made-up-token", true), ("application/json", false)]).await;
}

#[tokio::test]
async fn progress_is_masked_too() {
    let Some(fixture) = scripted(json!({})) else { return };
    let connection = fixture.server.clone().env("A_KEY", "made-up-key").connect().await.unwrap();
    let mut held = start(&connection, "write", json!({"hold": "with made-up-key"}));
    held.until_output("with [redacted]").await;
}
