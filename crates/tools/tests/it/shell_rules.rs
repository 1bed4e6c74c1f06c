//! Rules are judged by the real gate, and what they let through is run by the real bash, with
//! stand-ins for `cargo` and `rm` that only leave a mark.

use std::{env, fs, os::unix::fs::PermissionsExt};

use runstream_agent::AgentBuilder;
use serde_json::json;

use crate::support::Project;

fn project() -> Project {
    let project = Project::new();
    for (name, script) in [("bin/cargo", "#!/bin/sh\n"), ("bin/rm", "#!/bin/sh\n: >mark\n")] {
        fs::set_permissions(project.write(name, script), PermissionsExt::from_mode(0o755)).unwrap();
    }
    let path = format!("{}/bin:{}", project.root.display(), env::var("PATH").unwrap());
    project.with(|it| it.env("PATH", path))
}

fn only_tests(agent: AgentBuilder) -> AgentBuilder {
    agent.allow("bash(cargo test*)").allow("bash(tail *)")
}

fn all_but_rm(agent: AgentBuilder) -> AgentBuilder {
    agent.allow("bash").deny("bash(rm *)")
}

async fn judge(
    project: &Project,
    rules: fn(AgentBuilder) -> AgentBuilder,
    command: &str,
) -> String {
    let ending = project.call_under(rules, "bash", json!({"command": command})).await.ending();
    assert!(!project.root.join("mark").exists(), "{command:?} got through");
    ending
}

async fn expect(rules: fn(AgentBuilder) -> AgentBuilder, ending: &str, commands: &[&str]) {
    let project = project();
    for command in commands {
        assert_eq!(judge(&project, rules, command).await, ending, "{command:?}");
    }
}

#[tokio::test]
async fn an_allow_rule_covers_plain_commands_that_match() {
    let commands = [
        "cargo test",
        "  cargo   test -p a --features=b,c -- --nocapture\n",
        "cargo test 'a; rm x' \"b && c\" '$(rm x)' d\\;e",
        "cargo test 2>&1 | tail -n 20",
        "cargo test >/dev/null && cargo test --doc # rm x",
        "cargo test \\\n  --all",
        "cargo test 2>/dev/null || cargo test tests/*.rs -- --skip a::b",
        "(cargo test -p a; cargo test -p b) 2>&1",
    ];
    expect(only_tests, "completed", &commands).await;
}

#[tokio::test]
async fn an_allow_rule_covers_nothing_more() {
    let commands = [
        "cargo test; rm x",
        "cargo test && rm x",
        "cargo test | rm x",
        "cargo test & rm x",
        "cargo test\nrm x",
        "cargo test $(rm x)",
        "cargo test \"`rm x`\"",
        "cargo test <(rm x)",
        "cargo test ${a:-$(rm x)}",
        "cargo test $HOME",
        "cargo test >mark",
        "cargo test 2>>mark",
        "cargo test >&mark",
        "cargo test 2>&1 >mark",
        "cargo test 3<>mark",
        "cargo test >/dev/null/../../mark",
        ">mark cargo test",
        "cargo test <bin/rm",
        "cargo test <<E\n$(rm x)\nE",
        "RUSTC_WRAPPER=rm cargo test",
        "PATH=.; cargo test",
        "cargo() { rm x; }; cargo test",
        "cargo test 'unclosed",
        "cargo test )",
        "cargo test\r#; rm x",
        "cargo test a#; rm x",
        "cargo build",
        "",
    ];
    expect(only_tests, "asked", &commands).await;
}

#[tokio::test]
async fn a_deny_rule_sees_through_spellings_and_wrappers() {
    let commands = [
        "rm x",
        "true && (rm x)",
        "echo $(rm x)",
        "'r'm x",
        "\\rm x",
        "bin/rm x",
        "A=1 env B=2 timeout 5 rm x",
        "bash -c 'sh -c \"rm x\"'",
        "echo x | xargs rm",
        "find . -exec rm {} +",
        "for a in x; do rm $a; done",
        "eval 'rm x'",
    ];
    expect(all_but_rm, "denied", &commands).await;
    let unclear =
        ["'r'\\m x", "a=rm; $a x", "{rm,x}", "echo rm x | sh", "bin/r? x", "$'\\x72m' x", "if"];
    expect(all_but_rm, "asked", &unclear).await;
    expect(all_but_rm, "completed", &["echo rm x", "echo a >file"]).await;
}

/// The parser is not bash's own, so every pair of the characters on which they could differ is
/// tried on both.
#[tokio::test]
async fn bash_never_runs_more_than_the_rule_saw() {
    let marks = [
        "", " ", "\n", "\\\n", "\\", "#", " #", "'", "\"", "`", "$", ";", "&", "|", "(", "{", "<",
        ">", "\r", "\u{A0}", "=", "!",
    ];
    let project = project();
    let mut ran = 0;
    for (first, second) in marks.iter().flat_map(|first| marks.map(|second| (first, second))) {
        let command = format!("cargo test{first}{second}rm x{first}");
        for rules in [only_tests, all_but_rm] {
            ran += usize::from(judge(&project, rules, &command).await == "completed");
        }
    }
    assert!(ran > 20, "only {ran} commands were allowed");
}

#[tokio::test]
async fn always_stands_for_a_prefix_only_of_a_routine_command() {
    let project = project();
    let offered = async |rules: fn(AgentBuilder) -> AgentBuilder, command: &str| {
        let refusal = project.call_under(rules, "bash", json!({"command": command})).await;
        refusal.results[0].output.split('`').nth_back(1).unwrap().to_owned()
    };
    for (command, pattern) in [
        ("cargo test -p a 2>&1", "cargo test*"),
        ("npm run build -- --watch", "npm run build*"),
        ("python3 -m pytest tests", "python3 -m pytest*"),
        ("npx tsc --noEmit", "npx tsc:*"),
    ] {
        assert_eq!(offered(|it| it, command).await, format!("bash({pattern})"));
    }
    #[rustfmt::skip]
    let exact = [
        "rm a", "sh build.sh", "git push", "git -c a=b status", "git", "cargo publish", "cargo",
        "npm run deploy", "npx other", "python3 -c 1", "sudo cargo test", "A=1 cargo test",
        "./cargo test", "cargo test > log", "cargo test; ls", "cargo test $(ls)", "find . -delete",
    ];
    for command in exact {
        assert_eq!(offered(|it| it, command).await, format!("bash({command})"));
    }
    let asks = |it: AgentBuilder| it.ask("bash(cargo test --release*)");
    assert_eq!(offered(asks, "cargo test -q").await, "bash(cargo test -q)");
    assert_eq!(offered(asks, "cargo check -q").await, "bash(cargo check*)");
}
