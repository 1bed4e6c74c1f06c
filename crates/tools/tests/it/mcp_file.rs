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

#[test]
fn a_fault_is_named_with_its_place() {
    let project = Project::new();
    let error = |bytes: &[u8]| McpServer::from_file(project.write("m.json", bytes)).unwrap_err();
    for (server, reason) in [
        ("{}", "needs a \"command\" or a \"url\""),
        (r#"{"command": "a", "url": "b"}"#, "not both"),
        (r#"{"command": "a", "args": "-y b"}"#, "expected a list"),
        (r#"{"command": "${NOT_SET_ANYWHERE}"}"#, "NOT_SET_ANYWHERE is not set"),
        (r#"{"command": "a", "disabled": "true"}"#, "without quotes"),
        (r#"{"type": "sse", "url": "b"}"#, "streamable HTTP"),
        (r#"{"command": "a"}, "x": {"command": "b"}"#, "already given"),
        (r#"{"command": "a" "args": []}"#, "comma"),
    ] {
        let error = error(format!("{{\"mcpServers\":\n{{\"x\": {server}}}}}").as_bytes());
        let error = error.to_string();
        assert!(error.contains("m.json:2:") && error.contains(reason), "{error}");
    }
    assert!(error(b"").to_string().contains("expected {\"mcpServers\""));
    assert!(error(b"{\"caf\xE9\": 1}").to_string().contains("m.json:1:6: this is not UTF-8"));
    let missing = McpServer::from_file(project.root.join("gone.json")).unwrap_err();
    assert!(missing.to_string().contains("gone.json"));
}
