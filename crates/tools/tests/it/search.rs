use runstream_agent::{Agent, AgentBuilder, Permission, Script};
use serde_json::json;

use crate::support::{Project, savings};

fn repository() -> Project {
    let project = Project::new();
    for path in [".git/config", ".hidden", "target/out.rs", "src/a.rs", "src/deep/b.rs", "README"] {
        project.write(path, "first\nNeedle\nlast\n");
    }
    project.write(".gitignore", "target\n");
    project.write("program", "\0Needle");
    project
}

#[tokio::test]
async fn glob_lists_in_order_and_leaves_out_what_git_ignores() {
    let project = repository();
    for (arguments, listed) in [
        (json!({"pattern": "*"}), ".gitignore\n.hidden\nREADME\nprogram\nsrc/\n"),
        (json!({"pattern": "**/*.rs"}), "src/a.rs\nsrc/deep/b.rs\n"),
        (json!({"pattern": "./src/*.{rs,py}"}), "src/a.rs\n"),
        (json!({"pattern": "*/*.rs", "path": "src"}), "src/deep/b.rs\n"),
        (json!({"pattern": "src/a.rs"}), "src/a.rs\n"),
        (json!({"pattern": "target/*"}), "target/out.rs\n"),
    ] {
        assert_eq!(project.call("glob", arguments).await.text(), listed);
    }
    project.call("glob", json!({"pattern": "*.rs"})).await.assert_ended("completed", "**/");
    project.call("glob", json!({"pattern": "[a"})).await.assert_ended("error", "unclosed");
}

#[tokio::test]
async fn grep_finds_lines() {
    let project = repository();
    for (arguments, found) in [
        (
            json!({"pattern": "Ne+dle"}),
            "README:2:Needle\nsrc/a.rs:2:Needle\nsrc/deep/b.rs:2:Needle\n",
        ),
        (
            json!({"pattern": "needle", "ignore_case": true, "glob": "b.*"}),
            "src/deep/b.rs:2:Needle\n",
        ),
        (
            json!({"pattern": "N", "path": ".hidden", "context": 1}),
            ".hidden-1-first\n.hidden:2:Needle\n.hidden-3-last\n",
        ),
    ] {
        assert_eq!(project.call("grep", arguments).await.text(), found);
    }
    project.call("grep", json!({"pattern": "hay"})).await.assert_ended("completed", "hidden");
    project.call("grep", json!({"pattern": "("})).await.assert_ended("error", "unclosed group");
}

#[tokio::test]
async fn grep_finds_the_same_however_a_file_was_saved() {
    let project = Project::new();
    for (way, bytes) in savings("café\nthé\n") {
        project.write("a", bytes);
        let found = project.call("grep", json!({"pattern": "^\\w+é$"})).await;
        assert_eq!(found.text(), "a:1:café\na:2:thé\n", "{way}");
    }
}

#[tokio::test]
async fn long_results_are_cut_with_a_note() {
    let project = Project::new();
    project.write("a", format!("{}\n{}", "x".repeat(9000), "x\n".repeat(5000)));
    let found = project.call("grep", json!({"pattern": "x"})).await;
    let lines: Vec<_> = found.text().lines().collect();
    assert_eq!(lines[0], format!("a:1:{} [line cut]", "x".repeat(500)));
    assert_eq!(lines.len(), 1001);
    assert!(lines[1000].starts_with("[There are more."));
}

#[tokio::test]
async fn a_long_line_is_shown_around_its_match() {
    let project = Project::new();
    let filler = "é".repeat(600);
    let lines = format!("{filler}<needle>{filler}\n{filler}<needle>\r\n");
    project.write("a", [lines.as_bytes(), &[0xFF; 700], b"<needle>"].concat());
    let found = project.call("grep", json!({"pattern": "needle"})).await;
    let lines: Vec<_> = found.text().lines().collect();
    assert!(lines[0].starts_with("a:1:[line cut] é") && lines[0].ends_with("é [line cut]"));
    assert!(lines[0].contains("é<needle>é") && lines[1].ends_with("é<needle>"), "{lines:?}");
    assert!(lines[2].ends_with("\u{FFFD}<needle>") && lines.iter().all(|line| line.len() < 530));
}

#[tokio::test]
async fn a_search_does_not_show_what_rules_hide() {
    let project = Project::new();
    project.write("secret/key", "private");
    project.write("open", "public");
    project.link("alias", "secret");
    let setups: [fn(AgentBuilder) -> AgentBuilder; 4] = [
        |agent| agent.deny("read_file(secret*)"),
        |agent| agent.ask("read_file(*/key)"),
        |agent| agent.deny("grep(secret/key)"),
        |agent| agent.deny("*(*key)"),
    ];
    for setup in setups {
        let all = project.call_under(setup, "grep", json!({"pattern": "p"})).await;
        assert_eq!(all.text(), "open:1:public\n[Files left out by permission rules: 1.]");
        for path in ["secret/key", "alias"] {
            let one = project.call_under(setup, "grep", json!({"pattern": "p", "path": path}));
            assert!(!one.await.log().contains("private"));
        }
    }
    let listed = project.call_under(setups[3], "glob", json!({"pattern": "**"})).await;
    assert_eq!(listed.text(), "alias\nopen\nsecret/\n[Files left out by permission rules: 1.]");
}

#[tokio::test]
async fn an_approved_search_is_not_held_back_by_the_rule_that_asked() {
    let project = Project::new();
    project.write("secret", "private");
    let approving =
        |agent: AgentBuilder| agent.ask("*(secret)").permission(|_| async { Permission::Allow });
    let found = project.call_under(approving, "grep", json!({"pattern": "p", "path": "secret"}));
    assert_eq!(found.await.text(), "secret:1:private\n");
}

#[tokio::test]
async fn a_parents_rules_bind_a_sub_agents_search() {
    let project = Project::new();
    project.write("secret", "private");
    let model = Script::new().calls("grep", json!({"pattern": "p"})).says("Done.");
    let helper = Agent::builder(model).name("helper").tools(project.workspace.tools());
    let setup =
        |agent: AgentBuilder| agent.delegate(helper.build().unwrap()).deny("read_file(sec*)");
    let log = project.call_under(setup, "helper", json!({"task": "Look."})).await.log();
    assert!(log.contains("left out by permission rules") && !log.contains("private"));
}
