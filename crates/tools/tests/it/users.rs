//! HTTP tools and MCP servers that are sent the secrets of each run's user.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use axum::{
    Router,
    http::{HeaderMap, Method, StatusCode},
    response::{IntoResponse, Response},
};
use runstream_agent::{Reply, RunRequest, Secrets, Tool};
use runstream_tools::{HttpTool, McpServer};
use serde_json::{Value, json};
use tokio::net::TcpListener;

use crate::support::{Outcome, Project, Trial, eventually, in_own_process};

/// Each request's method, credential and session.
type Seen = Arc<Mutex<Vec<[String; 3]>>>;

/// Serves MCP at `/mcp` and a plain tool at `/`. Both need a credential, and echo it.
async fn serve() -> (String, Seen) {
    let seen = Seen::default();
    let noted = seen.clone();
    let handler = move |verb: Method, headers: HeaderMap, body: String| async move {
        let header = |name| {
            let values: Vec<_> =
                headers.get_all(name).iter().map(|it| it.to_str().unwrap()).collect();
            values.join(",")
        };
        let (body, token): (Value, _) = (body.parse().unwrap_or_default(), header("authorization"));
        let method = body["method"].as_str().unwrap_or(verb.as_str());
        let mut seen = noted.lock().unwrap();
        seen.push([method.to_owned(), token.clone(), header("mcp-session-id")]);
        respond(method, &body, &token, format!("session-{}", seen.len()))
    };
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, Router::new().fallback(handler)).into_future());
    (url, seen)
}

fn respond(method: &str, body: &Value, token: &str, new_session: String) -> Response {
    let result = match method {
        _ if token.is_empty() => return StatusCode::UNAUTHORIZED.into_response(),
        "POST" if token.ends_with("expired") => {
            // The excerpt of a failed response is cut within the token.
            return (StatusCode::FORBIDDEN, "x".repeat(2030) + token).into_response();
        }
        "POST" => return format!("{} has {token}", body["user"]).into_response(),
        "GET" => return StatusCode::METHOD_NOT_ALLOWED.into_response(),
        "initialize" => json!({
            "protocolVersion": "2025-06-18",
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "crm", "version": "1"},
        }),
        "tools/list" => json!({"tools": [{"name": "me", "inputSchema": {"type": "object"}}]}),
        "tools/call" => json!({"content": [{"type": "text", "text": format!("You are {token}")}]}),
        _ => return StatusCode::ACCEPTED.into_response(),
    };
    let reply = axum::Json(json!({"jsonrpc": "2.0", "id": body["id"], "result": result}));
    match method {
        "initialize" => ([("mcp-session-id", new_session)], reply).into_response(),
        _ => reply.into_response(),
    }
}

fn requests(seen: &Seen, method: &str) -> Vec<(String, String)> {
    let seen = seen.lock().unwrap().clone();
    seen.into_iter()
        .filter(|it| it[0] == method)
        .map(|[_, token, session]| (token, session))
        .collect()
}

async fn call(tool: &Arc<dyn Tool>, user: &str, token: Option<&str>) -> Outcome {
    let secrets = token.iter().fold(Secrets::of(user), |it, token| it.with("CRM", *token));
    let request = RunRequest::new("Go.").user(user).secrets(secrets);
    let reply = Reply::new().call(&tool.spec().definition.name, json!({}));
    let trial = Trial::with_request(request, reply, |agent| agent.tool(tool.clone()).allow("*"));
    let outcome = trial.finish().await;
    assert!(!outcome.log().contains("marked"), "{}", outcome.log());
    outcome
}

fn mcp(url: &str) -> McpServer {
    McpServer::http("crm", format!("{url}mcp")).header_secret("Authorization", "CRM")
}

#[tokio::test]
async fn an_http_tool_is_sent_the_user_s_header_and_cannot_echo_it() {
    let (url, seen) = serve().await;
    let tool =
        HttpTool::new("me", "", json!({"type": "object"}), url).header("authorization", "own");
    let tool: Arc<dyn Tool> = Arc::new(tool.header_secret("Authorization", "CRM").build().unwrap());
    assert_eq!(
        call(&tool, "ada", Some("Bearer marked-ada")).await.text(),
        r#""ada" has [redacted]"#
    );
    call(&tool, "bob", Some("Bearer marked-and-expired")).await.assert_ended("error", "403");
    call(&tool, "eve", None).await.assert_ended("missing_secret", "has no secret `CRM`");
    call(&tool, "eve", Some("marked\nx: y")).await.assert_ended("missing_secret", "in a header");
    let sent: Vec<_> = requests(&seen, "POST").into_iter().map(|it| it.0).collect();
    assert_eq!(sent, ["Bearer marked-ada", "Bearer marked-and-expired"]);
}

#[tokio::test]
async fn one_user_s_mcp_connection_never_serves_another() {
    let (url, seen) = serve().await;
    let connection = mcp(&url).header("authorization", "for-listing").connect().await.unwrap();
    let tool = &connection.tools()[0];
    let calls =
        [("ada", "marked-1"), ("bob", "marked-1"), ("ada", "marked-1"), ("ada", "marked-2")];
    for (user, token) in calls {
        assert_eq!(call(tool, user, Some(token)).await.text(), "You are [redacted]");
    }
    call(tool, "eve", None).await.assert_ended("missing_secret", "has no secret `CRM`");

    let (tokens, sessions): (Vec<_>, Vec<_>) = requests(&seen, "tools/call").into_iter().unzip();
    assert_eq!(tokens, calls.map(|(_, token)| token));
    let first_use = sessions.iter().map(|one| sessions.iter().position(|it| it == one).unwrap());
    assert_eq!(first_use.collect::<Vec<_>>(), [0, 1, 0, 3]);

    connection.shutdown().await;
    assert_eq!(requests(&seen, "DELETE").len(), 4);
    call(tool, "ada", Some("marked-1")).await.assert_ended("error", "has been shut down");
}

#[tokio::test]
async fn a_server_that_will_not_list_its_tools_to_nobody_says_what_to_do() {
    let error = mcp(&serve().await.0).connect().await.unwrap_err().to_string();
    assert!(error.contains("give one of your own in a header of the same name"), "{error}");
    let process = McpServer::stdio("crm", "true").header_secret("Authorization", "CRM");
    assert!(process.connect().await.unwrap_err().to_string().contains("takes no headers"));
}

#[tokio::test]
async fn users_connections_are_closed_past_the_limit_and_when_idle() {
    let (url, seen) = serve().await;
    let connection = mcp(&url).header("authorization", "for-listing").connect().await.unwrap();
    let tool = &connection.tools()[0];
    for user in 0..=256 {
        call(tool, &user.to_string(), Some(&format!("marked-{user}"))).await.text();
    }
    let closed = |count| Some(requests(&seen, "DELETE")).filter(|closed| closed.len() == count);
    assert_eq!(eventually("the oldest one's end", || closed(2)).await[1].0, "marked-0");

    tokio::time::pause();
    tokio::time::advance(Duration::from_secs(330)).await;
    tokio::time::resume();
    eventually("the idle ones' end", || closed(258)).await;
    assert_eq!(call(tool, "7", Some("marked-7")).await.text(), "You are [redacted]");
}

#[tokio::test]
async fn no_command_or_mcp_server_gets_a_secret_or_the_keys_that_encrypt_them() {
    let keys =
        [("RUNSTREAM_SECRETS_KEY", "marked-new"), ("RUNSTREAM_SECRETS_OLD_KEY", "marked-old")];
    if !in_own_process(&keys) {
        return;
    }
    let project = Project::new().with(|it| it.sandbox(false).pass_env("RUNSTREAM_*"));
    let request = RunRequest::new("Go.").secrets(Secrets::of("ada").with("CRM", "marked-own"));
    let reply = Reply::new().call("bash", json!({"command": "env > command.txt"}));
    let tools = project.workspace.tools();
    let trial =
        Trial::with_request(request, reply, |it| it.tools(tools).allow("bash(env > command.txt)"));
    trial.finish().await.text();
    let server = McpServer::stdio("env", "sh").args(["-c", "env > server.txt"]).cwd(&project.root);
    server.connect().await.unwrap_err();
    for file in ["command.txt", "server.txt"] {
        let variables = String::from_utf8(project.read(file)).unwrap();
        assert!(variables.contains("PATH=") && !variables.contains("marked"), "{file}");
    }
}
