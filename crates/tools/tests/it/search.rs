use serde_json::json;

use crate::support::{Project, savings};

fn repository() -> Project {
    let project = Project::new();
    for path in [".git/config", ".env", "target/out.rs", "src/a.rs", "src/deep/b.rs", "README"] {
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
        (json!({"pattern": "*"}), ".env\n.gitignore\nREADME\nprogram\nsrc/\n"),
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
        (json!({"pattern": "Ne+dle"}), "README:2:Needle\nsrc/a.rs:2:Needle\nsrc/deep/b.rs:2:Needle\n"),
        (json!({"pattern": "needle", "ignore_case": true, "glob": "b.*"}), "src/deep/b.rs:2:Needle\n"),
        (json!({"pattern": "N", "path": ".env", "context": 1}), ".env-1-first\n.env:2:Needle\n.env-3-last\n"),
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
