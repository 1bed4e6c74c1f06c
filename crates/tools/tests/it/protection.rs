//! Files that hold keys, and files that run later, in the file tools.

use runstream_agent::AgentBuilder;
use serde_json::json;

use crate::support::Project;

const PRIVATE_KEY: &str = "-----BEGIN EC PRIVATE KEY-----\nmade-up\n";

fn allowing_all(agent: AgentBuilder) -> AgentBuilder {
    agent.allow("*").allow("*(*)").allow("*_file(./)")
}

async fn reading(project: &Project, path: &str) -> String {
    project.call_under(allowing_all, "read_file", json!({"path": path})).await.ending()
}

async fn writing(project: &Project, path: &str) -> String {
    let setup = |agent| allowing_all(agent).allow(format!("write_file({path})"));
    project.call_under(setup, "write_file", json!({"path": path, "content": ""})).await.ending()
}

#[tokio::test]
async fn a_file_that_holds_keys_asks_and_its_lookalikes_do_not() {
    let project = Project::new();
    for (path, content, ending) in [
        (".env", "", "asked"),
        ("api/.env.production", "", "asked"),
        ("deploy/prod.env", "", "asked"),
        ("b/.ENV", "", "asked"),
        ("keys/id_ed25519", "", "asked"),
        ("tls/server.key", "", "asked"),
        ("tls/both.pem", PRIVATE_KEY, "asked"),
        (".aws/sso/cache/a.json", "", "asked"),
        ("a/.npmrc", "//example.com/:_authToken=made-up\n", "asked"),
        ("a/.git/config", "url = https://me:made-up@example.com/a\n", "asked"),
        (".env.example", "", "completed"),
        ("api/.env.local.sample", "", "completed"),
        ("keys/id_ed25519.pub", "", "completed"),
        ("tls/chain.pem", "-----BEGIN CERTIFICATE-----\n", "completed"),
        (".npmrc", "save-exact=true\n", "completed"),
        (".git/config", "url = git@example.com:a\n", "completed"),
        ("venv/.env/lib/a.py", "", "completed"),
        ("node_modules/a/test.key", "", "completed"),
        ("src/env.rs", "", "completed"),
    ] {
        project.write(path, content);
        assert_eq!(reading(&project, path).await, ending, "{path}");
    }
    project.link("settings", ".env");
    project.link(".env.linked", "src/env.rs");
    for path in ["settings", ".env.linked", "src/../.env"] {
        assert_eq!(reading(&project, path).await, "asked", "{path}");
    }
}

#[tokio::test]
async fn only_a_rule_that_names_a_secret_allows_it() {
    let project = Project::new();
    project.write(".env", "A=made-up");
    let edit = json!({"path": ".env", "old_text": "A", "new_text": "B"});
    project.call_under(allowing_all, "edit_file", edit.clone()).await.assert_ended("asked", ".env");
    let named = |agent: AgentBuilder| agent.allow("*_file(./.env)");
    project.call_under(named, "edit_file", edit).await.assert_ended("completed", "Edited");
    let read = project.call_under(named, "read_file", json!({"path": ".env"})).await;
    assert_eq!(read.text(), "B=made-up");
}

#[tokio::test]
async fn searches_leave_secrets_out_unless_one_is_named_and_allowed() {
    let project = Project::new();
    project.write("prod.env", "word made-up");
    project.write("notes", "word");
    let note = "[Files left out as they may hold keys: 1.]";
    let found = project.call("grep", json!({"pattern": "word"})).await;
    assert_eq!(found.text(), format!("notes:1:word\n{note}"));
    assert_eq!(
        project.call("glob", json!({"pattern": "*"})).await.text(),
        format!("notes\n{note}")
    );
    let one = json!({"pattern": "word", "path": "prod.env"});
    assert_eq!(project.call("grep", one.clone()).await.ending(), "asked");
    let found = project.call_under(|agent| agent.allow("grep(prod.env)"), "grep", one).await;
    assert_eq!(found.text(), "prod.env:1:word made-up\n");
}

#[test]
fn the_manual_shows_the_list() {
    let list = runstream_tools::Workspace::SECRET_FILES.join("\n");
    assert!(include_str!("../../../../docs/tools.md").contains(&format!("```text\n{list}\n```")));
}

#[tokio::test]
async fn the_list_can_be_changed() {
    let entries = ["vault/", "./top.txt", "*.ini:password", "!.env.test", "!vault/README"];
    let project = Project::new().with(|it| it.secret_files(entries).unwrap());
    for (path, content, ending) in [
        ("a/vault/b/c", "", "asked"),
        ("top.txt", "", "asked"),
        ("a.ini", "password = 1", "asked"),
        (".env", "", "asked"),
        ("a/top.txt", "", "completed"),
        ("b.ini", "name = 1", "completed"),
        (".env.test", "", "completed"),
        ("vault/README", "", "completed"),
    ] {
        project.write(path, content);
        assert_eq!(reading(&project, path).await, ending, "{path}");
    }
    for wrong in ["", "[a", "a:(", "!a:b", "../a"] {
        let error = project.workspace.clone().secret_files([wrong]).unwrap_err().to_string();
        assert!(error.starts_with(&format!("{wrong:?} cannot be an entry")), "{error}");
    }
}

#[tokio::test]
async fn a_file_that_runs_later_asks_whatever_the_rules_allow() {
    let project = Project::new().with(|it| it.runs_later("agents.toml"));
    project
        .write(".git/config", "[core]\nhooksPath = tools/hooks\n[include]\npath = ../shared.cfg");
    project.write(".git/hooks/README", "");
    project.write(".git/modules/lib/HEAD", "");
    project.write("bare/config", "");
    project.link(".git/hooks/pre-push", "../../scripts/check");
    project.link("alias", ".git");
    for path in [
        "runstream.toml",
        "a/b/Runstream.toml",
        "a/.mcp.json",
        "agents.toml",
        ".git/config",
        ".git/commondir",
        ".git/hooks/pre-commit",
        ".git/modules/lib/hooks/post-checkout",
        "alias/hooks/pre-commit",
        "new/.git",
        "new/.git/config",
        "bare/HEAD",
        "tools/hooks/pre-commit",
        "shared.cfg",
        "scripts/check",
        ".vscode/tasks.json",
    ] {
        assert_eq!(writing(&project, path).await, "asked", "{path}");
    }
    for path in ["src/config", "src/hooks/use.js", ".gitignore", "scripts/other", "docs/HEAD"] {
        assert_eq!(writing(&project, path).await, "completed", "{path}");
    }
    assert_eq!(reading(&project, ".git/hooks/README").await, "completed");
}
