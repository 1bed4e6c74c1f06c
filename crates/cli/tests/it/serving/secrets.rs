//! A user's secret goes where the configuration sends it, and nowhere else.

use std::{fs, io::Read, path::Path};

use axum::{
    Json,
    http::StatusCode,
    response::{IntoResponse, Response},
};
use runstream::{NewRun, client::Client};
use runstream_testkit::Postgres;
use rustix::process::kill_process;

use super::{
    node::{Node, eventually, stored_log},
    users::{BackEnd, Received, serve_on, stores},
};
use crate::support::*;

/// It is in every secret, and in the key that encrypts them on PostgreSQL.
const MARK: &str = "c0ffee5ec7e7";
/// It is in the messages, to show that each search would find what is there.
const PLAIN: &str = "a-word-in-plain-sight";
const ZSTANDARD_MAGIC: [u8; 4] = [0x28, 0xb5, 0x2f, 0xfd];

/// An HTTP tool that works, one that fails, and an MCP server. Each repeats its credential.
fn echo((path, headers, body): &Received) -> Response {
    let credential = headers.get("authorization").map_or("", |it| it.to_str().unwrap());
    let request: Value = serde_json::from_slice(body).unwrap_or_default();
    let said = format!("You sent {credential}.");
    let content = json!([{"type": "text", "text": said}]);
    let mut reply = match (path.as_str(), request["method"].as_str().unwrap_or_default()) {
        ("/works", _) => return said.into_response(),
        ("/fails", _) => return (StatusCode::FORBIDDEN, said).into_response(),
        (_, "initialize") => json!({"result": {
            "protocolVersion": "2025-06-18",
            "capabilities": {"tools": {}},
            "serverInfo": {"name": said, "version": "1"},
        }}),
        (_, "tools/list") => {
            json!({"result": {"tools": [{"name": "me", "inputSchema": {"type": "object"}}]}})
        }
        (_, "tools/call") if request["params"]["arguments"]["fail"] == true => {
            json!({"error": {"code": -32000, "message": said}})
        }
        (_, "tools/call") => json!({"result": {"content": content}}),
        ("/mcp", "") => return StatusCode::METHOD_NOT_ALLOWED.into_response(),
        _ => return StatusCode::ACCEPTED.into_response(),
    };
    (reply["jsonrpc"], reply["id"]) = ("2.0".into(), request["id"].clone());
    Json(reply).into_response()
}

/// Calls every tool and repeats their results, or refuses the key and repeats that.
fn provider() -> MockUpstream {
    MockUpstream::with(|request| {
        let key = request.header("authorization").unwrap_or_default();
        let tools = request.tools();
        let of_mcp = tools.iter().find(|name| name.ends_with("me")).unwrap();
        match &request.tool_results()[..] {
            _ if request.mentions("Refuse.") => Reply::error(401, format!("{key} is wrong.")),
            [] => bash("env")
                .call("works", json!({}))
                .call("fails", json!({}))
                .call(of_mcp, json!({}))
                .call(of_mcp, json!({"fail": true})),
            results => says(&results.join("\n")),
        }
    })
}

fn read_all(path: &Path, bytes: &mut Vec<u8>) {
    match fs::read_dir(path) {
        Ok(entries) => entries.for_each(|entry| read_all(&entry.unwrap().path(), bytes)),
        Err(_) => bytes.extend(fs::read(path).unwrap_or_default()),
    }
}

/// The binary values in a dump.
fn unhex(dump: &str) -> Vec<u8> {
    let values = dump.split("\\x").skip(1).map(|rest| rest.as_bytes().chunks_exact(2));
    let byte = |pair: &[u8]| u8::from_str_radix(str::from_utf8(pair).ok()?, 16).ok();
    values.flat_map(|pairs| pairs.map_while(byte)).collect()
}

/// The content of every Zstandard frame in these bytes, as far as each can be read.
fn unpacked(bytes: &[u8]) -> Vec<u8> {
    let mut content = Vec::new();
    for (start, _) in bytes.windows(4).enumerate().filter(|(_, it)| *it == ZSTANDARD_MAGIC) {
        let mut frame = zstd::Decoder::new(&bytes[start..]).unwrap().single_frame();
        frame.read_to_end(&mut content).ok();
    }
    content
}

/// All that was stored: the files, and the rows of PostgreSQL.
fn stored_bytes(project: &Project, store: &str) -> Vec<u8> {
    let mut bytes = Vec::new();
    read_all(project.path("").parent().unwrap(), &mut bytes);
    if let Some(cluster) = Postgres::shared().filter(|_| store != "runs.db") {
        let dump = cluster.dump(store);
        bytes.extend(unhex(&dump).into_iter().chain(dump.bytes()));
    }
    bytes
}

/// Gives all that the server said, refusals too.
async fn use_secrets(node: &Node, client: &Client) -> String {
    for (name, value) in [("MODEL", "sk-"), ("TOOL", "Bearer tool-"), ("MCP", "Bearer mcp-")] {
        client.set_secret("ann", name, &format!("{value}{MARK}")).await.unwrap();
    }
    let mut said = json!(client.secrets("ann").await.unwrap()).to_string();
    let http = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
    for body in [format!("\"{MARK}\""), format!(r#"{{"{MARK}": 1}}"#), format!("{MARK}{{")] {
        let put = http.put(format!("{}/v1/users/ann/secrets/MODEL", node.url())).body(body);
        let refusal = put.header("content-type", "application/json").send().await.unwrap();
        assert_eq!(refusal.status(), 400);
        said += &refusal.text().await.unwrap();
    }
    let session = client.create_user_session("ann", "default", None).await.unwrap().id;
    for (input, status, (echo, count)) in
        [(PLAIN, "completed", ("You sent", 4)), ("Refuse.", "failed", ("is wrong", 1))]
    {
        let run = client.start(NewRun::in_session(session.clone(), input)).await.unwrap();
        let log = json!(stored_log(client, run.id()).await);
        let ending = log.as_array().unwrap().last().unwrap();
        assert_eq!(ending["status"], status, "{ending}");
        assert_eq!(ending.to_string().matches(echo).count(), count, "{ending}");
        said += &json!([log, client.run(run.id()).await.unwrap()]).to_string();
    }
    said + &json!(client.messages(&session, &Default::default()).await.unwrap()).to_string()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_secret_that_is_echoed_is_in_no_event_log_trace_error_model_request_or_stored_byte() {
    for store in stores() {
        let (tools, listener) =
            (BackEnd::start(echo).await, BackEnd::start(|_| ().into_response()).await);
        let (project, url, told) = (Project::on(provider()), &tools.url, &listener.url);
        let tool = |name| {
            format!(
                "[tools.{name}]\ndescription = ''\nurl = '{url}/{name}'\nheaders_secret.Authorization = 'TOOL'\n"
            )
        };
        let settings = format!(
            "[agents.default]\nmodel = 'own:m'\ntools = ['bash', 'works', 'fails']\nmcp = ['crm']\nallow = ['*']\n\
             [providers.own]\napi = 'openai-chat'\nbase_url = '{}'\napi_key_secret = 'MODEL'\n\
             [mcp.crm]\nurl = '{url}/mcp'\nheaders_secret.Authorization = 'MCP'\n\
             [server.webhooks.default]\nurl = '{told}/hooks'\nsecret_env = 'SIGNER'\n{}{}",
            project.upstream.url(),
            tool("works"),
            tool("fails"),
        );
        let mut command = serve_on(project.configure(&settings), &store);
        command.env("RUNSTREAM_LOG", "trace").env("SIGNER", format!("whsec_{MARK:A<32}"));
        command.envs(cfg!(feature = "otel").then_some(("OTEL_EXPORTER_OTLP_ENDPOINT", told)));
        command
            .envs((store != "runs.db").then(|| ("RUNSTREAM_SECRETS_KEY", format!("{MARK:0<64}"))));
        let mut node = Node::start(&mut command);
        let said = use_secrets(&node, &node.client()).await;
        let sent_to = |path: &str| {
            let requests = listener.received().into_iter().filter(|it| it.0 == path);
            requests.flat_map(|it| it.2).collect::<Vec<u8>>()
        };
        eventually(async || String::from_utf8_lossy(&sent_to("/hooks")).contains("run.failed"))
            .await;
        let while_running = stored_bytes(&project, &store);
        kill_process(node.pid(), Signal::TERM).unwrap();
        eventually(async || node.process.0.try_wait().unwrap().is_some()).await;

        let requests = project.upstream.requests();
        assert!(requests.iter().all(|it| it.header("authorization").unwrap().ends_with(MARK)));
        for (path, secret) in [("/works", "tool"), ("/fails", "tool"), ("/mcp", "mcp")] {
            let sent = format!("Bearer {secret}-{MARK}");
            let has_it = |it: &Received| {
                it.0 == path && it.1.get("authorization").is_some_and(|it| *it == *sent)
            };
            assert!(tools.received().iter().any(has_it), "{path}");
        }
        let stored = [while_running, stored_bytes(&project, &store)].concat();
        let bodies: String = requests.iter().map(|it| it.body.to_string()).collect();
        let traced = if cfg!(feature = "otel") { "execute_tool" } else { "" };
        for (place, bytes, known) in [
            ("the answers", said.into_bytes(), "HOME="),
            ("the log", node.log().into_bytes(), "[redacted] is wrong"),
            ("the traces", sent_to("/v1/traces"), traced),
            ("the webhooks", sent_to("/hooks"), "run.completed"),
            ("the model's requests", bodies.into_bytes(), "You sent [redacted]"),
            ("the store's logs", unpacked(&stored), "You sent [redacted]"),
            ("the store", stored, PLAIN),
        ] {
            let text = String::from_utf8_lossy(&bytes);
            assert!(text.contains(known), "{store}: {place} lack {known}");
            let found = text.lines().find(|line| line.contains(MARK));
            assert!(found.is_none(), "{store}: it is in {place}: {:.2000}", found.unwrap());
        }
    }
}
