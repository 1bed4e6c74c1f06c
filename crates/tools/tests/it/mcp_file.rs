use runstream_tools::McpServer;

use crate::support::{Project, in_own_process, savings};

/// A server that prints what it was started with and exits, which puts that in the error.
const FILE: &str = r#"{
  // As editors allow: comments, and a comma at the end.
  "mcpServers": {
    "café": {
      "command": "sh",
      "args": ["-c", "echo $0 $1 $PORT $(ls) >&2", "${GREETING}", "${env:ABSENT:-thé}"],
      "env": {"PORT": 8080},
      "cwd": "${workspaceFolder}/work",
      "autoApprove": [],
    },
    "off": {"command": "${ABSENT}", "disabled": true},
    "remote": {"type": "http", "url": "https://mcp.invalid", "headers": {"A": "b"}}
  }
}
"#;

#[tokio::test]
async fn a_file_means_the_same_however_it_was_saved() {
    if !in_own_process(&[("GREETING", "hello")]) {
        return;
    }
    let project = Project::new();
    project.write("work/here", "");
    let mut files = savings(FILE);
    files.push(("VS Code", FILE.replace("mcpServers", "servers").into()));
    for (way, bytes) in files {
        let servers = McpServer::from_file(project.write(".vscode/mcp.json", bytes)).unwrap();
        assert_eq!(servers.iter().map(McpServer::name).collect::<Vec<_>>(), ["café", "remote"]);
        let error = servers[0].connect().await.unwrap_err().to_string();
        assert!(error.ends_with("hello thé 8080 here"), "{way}: {error}");
    }
}

#[tokio::test]
async fn each_editors_file_is_read_as_it_is() {
    if !in_own_process(&[("API_TOKEN", "one")]) {
        return;
    }
    let project = Project::new();
    project.write("token", "one\n");
    let shown = r#""command": "sh", "args": ["-c", "printenv A B >&2"]"#;
    let here = serde_json::json!(std::env::current_dir().unwrap());
    let files = [
        (
            ".vscode/mcp.json",
            r#"{"inputs": [{"id": "api-token", "password": true}, {"id": "b", "default": "two #2"}],
            "servers": {"x": {"type": "stdio", SHOWN, "env": {"A": "${input:api-token}", "B": "${input:b}"}}}}"#,
        ),
        (
            ".cursor/mcp.json",
            r#"{"mcpServers": {"x": {SHOWN, "envFile": ".env", "env": {"A": "one"}}}}"#,
        ),
        (
            ".gemini/settings.json",
            r#"{"mcp": {"excluded": ["y"]}, "mcpServers": {"y": {}, "x": {SHOWN, "timeout": 5000,
            "env": {"A": "$API_TOKEN", "B": "two #2"}}}}"#,
        ),
        (
            "mcp_config.json",
            r#"{"mcpServers": {"x": {SHOWN, "env": {"A": "${file:token}", "B": "two #2"}}}}"#,
        ),
        (
            ".zed/settings.json",
            r#"{"context_servers": {"x": {SHOWN, "env": {"A": "one", "B": "two #2"}}}}"#,
        ),
        (
            ".claude.json",
            r#"{"mcpServers": {"x": {"command": "other"}},
            "projects": {HERE: {"mcpServers": {"x": {SHOWN, "env": {"A": "one", "B": "two #2"}}}}}}"#,
        ),
        (
            "opencode.json",
            r#"{"mcp": {"x": {"type": "local", "command": ["sh", "-c", "printenv A B >&2"],
            "environment": {"A": "{env:API_TOKEN}", "B": "two #2"}}}}"#,
        ),
    ];
    for (way, variables) in savings("# Keys\nA=other # old\n\nexport B = \"two #2\" # new\n") {
        project.write(".env", variables);
        for (name, text) in files {
            let text = text.replace("SHOWN", shown).replace("HERE", &here.to_string());
            let servers = McpServer::from_file(project.write(name, text)).unwrap();
            let error = servers[0].connect().await.unwrap_err().to_string();
            assert!(servers.len() == 1 && error.ends_with("one\ntwo #2"), "{name}, {way}: {error}");
        }
    }
}

#[tokio::test]
async fn a_server_inherits_no_credential_of_a_cloud() {
    let withheld = [
        "AWS_ACCESS_KEY_ID",
        "AWS_SECRET_ACCESS_KEY",
        "AWS_SESSION_TOKEN",
        "AWS_WEB_IDENTITY_TOKEN_FILE",
        "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
        "GOOGLE_APPLICATION_CREDENTIALS",
        "CLOUDSDK_AUTH_ACCESS_TOKEN",
        "AZURE_CLIENT_SECRET",
        "AZURE_CLIENT_CERTIFICATE_PATH",
        "AZURE_FEDERATED_TOKEN_FILE",
        "IDENTITY_HEADER",
    ];
    let variables: Vec<_> =
        withheld.iter().chain(&["AWS_REGION"]).map(|it| (*it, "mark")).collect();
    if !in_own_process(&variables) {
        return;
    }
    let server = McpServer::stdio("x", "sh").args(["-c", "env | grep =mark$ >&2"]);
    let error = server.connect().await.unwrap_err().to_string();
    assert!(error.ends_with("ends:\nAWS_REGION=mark"), "{error}");
}

#[tokio::test]
async fn only_a_projects_own_file_starts_its_servers_in_the_workspace() {
    let project = Project::new();
    let file = r#"{"servers": {"x": {"command": "sh", "args": ["-c", "pwd -P >&2"]}}}"#;
    let (root, here) = (project.root.canonicalize().unwrap(), std::env::current_dir().unwrap());
    for (name, folder) in [(".vscode/mcp.json", &root), (".mcp.json", &root), ("my.json", &here)] {
        let servers = McpServer::from_file(project.write(name, file)).unwrap();
        let error = servers[0].connect().await.unwrap_err().to_string();
        assert!(error.ends_with(folder.to_str().unwrap()), "{name}: {error}");
    }
}

#[tokio::test]
async fn a_fault_is_named_with_its_place() {
    let project = Project::new();
    let error = async |bytes: &[u8]| match McpServer::from_file(project.write("m.json", bytes)) {
        Ok(servers) => servers[0].connect().await.unwrap_err(),
        Err(error) => error,
    };
    for (server, reason) in [
        ("{}", "needs a \"command\" or a \"url\""),
        (r#"{"command": "a", "url": "b"}"#, "not both"),
        (r#"{"command": "a", "args": "-y b"}"#, "expected a list"),
        (r#"{"command": "${NOT_SET_ANYWHERE}"}"#, "NOT_SET_ANYWHERE is not set"),
        (r#"{"command": "a", "disabled": "true"}"#, "without quotes"),
        (r#"{"command": "${input:api-token}"}"#, "set the variable API_TOKEN"),
        (r#"{"command": "a", "envFile": "m.json"}"#, "m.json:1: expected NAME=value"),
        (r#"{"url": "b", "headersHelper": "c"}"#, "not supported"),
        (r#"{"command": "a"}, "x": {"command": "b"}"#, "already given"),
        (r#"{"command": "a" "args": []}"#, "comma"),
    ] {
        let error = error(format!("{{\"mcpServers\":\n{{\"x\": {server}}}}}").as_bytes()).await;
        let error = error.to_string();
        assert!(error.contains("m.json:2:") && error.contains(reason), "{error}");
    }
    assert!(error(b"").await.to_string().contains("expected {\"mcpServers\""));
    assert!(error(b"{\"caf\xE9\": 1}").await.to_string().contains("m.json:1:6: this is not UTF-8"));
    let missing = McpServer::from_file(project.root.join("gone.json")).unwrap_err();
    assert!(missing.to_string().contains("gone.json"));
}
