use serde_json::json;

use crate::support::{Project, in_own_process};

#[tokio::test]
async fn output_arrives_while_the_command_runs() {
    let project = Project::new();
    // The character is split between two writes.
    let command = r"printf 'early \303'; until [ -e go ]; do sleep 0.02; done; printf '\251' >&2";
    let mut trial = project.start("bash", json!({"command": command}));
    assert_eq!(trial.until_output("early").await, "early ");
    project.write("go", "");
    assert_eq!(trial.finish().await.text(), "early é");
}

#[tokio::test]
async fn the_result_says_how_the_command_ended() {
    let project = Project::new();
    for (command, result) in [
        ("echo a; echo b >&2; echo c >/dev/stdout", "a\nb\nc\n"),
        ("printf failed; exit 3", "failed\n[exit status 3]"),
        ("cat", "[no output; exit status 0]"),
        (r"printf '\377'", "\u{FFFD}"),
        ("pwd", &format!("{}\n", project.root.display())),
    ] {
        assert_eq!(project.bash(command).await.text(), result);
    }
    project.bash(&"#".repeat(128 << 10)).await.assert_ended("error", "128 KiB");
    let project = project.with(|it| it.sandbox(false));
    assert_eq!(project.bash("kill -9 $$").await.text(), "[killed by signal 9]");
}

#[tokio::test]
async fn only_harmless_and_named_variables_are_inherited() {
    let keys = ["OPENAI_API_KEY", "ANTHROPIC_AUTH_TOKEN", "RUNSTREAM_TOKEN", "APP_KEY"];
    let others = [("WANTED_API_KEY", "a"), ("APP_MODE", "b"), ("LC_TIME", "C"), ("COLOUR", "red")];
    if !in_own_process(&[&keys.map(|name| (name, "made-up-key"))[..], &others].concat()) {
        return;
    }
    for sandbox in [true, false] {
        let project = Project::new().with(|it| {
            it.sandbox(sandbox).hide_env("APP_KEY").pass_env("WANTED_API_KEY").pass_env("APP_*")
        });
        let outcome = project.bash("env; echo $COLOUR").await;
        assert!(!outcome.log().contains("made-up-key"));
        let is_kept =
            others.map(|(name, value)| outcome.text().contains(&format!("{name}={value}")));
        assert_eq!(is_kept, [true, true, true, false]);
        outcome.assert_ended("completed", "not inherit COLOUR. The setting `shell.pass_env`");
    }
    let everything = Project::new().with(|it| it.pass_env("*")).bash("env").await;
    assert!(everything.text().contains("COLOUR=red") && !everything.log().contains("OPENAI"));
}

#[tokio::test]
async fn no_editor_pager_or_prompt_is_waited_for() {
    // It stands for a program that waits for a person.
    const WAITS: &str = "touch waited; false";
    let names = ["EDITOR", "VISUAL", "GIT_EDITOR", "GIT_SEQUENCE_EDITOR", "PAGER", "GIT_ASKPASS"];
    if !in_own_process(&names.map(|name| (name, WAITS))) {
        return;
    }
    let project = Project::new().with(|it| it.sandbox(false).env("GIT_CONFIG_GLOBAL", "/dev/null"));
    let script = format!(
        "git init -qb main; git config user.name A; git config user.email a@example.com
         for key in core.editor sequence.editor core.pager; do git config $key '{WAITS}'; done
         save() {{ echo $1 >a; git add a; git commit -qm $1; }}
         save base; git branch side; save ours; git checkout -q side; save theirs
         git rebase -i main; echo both >a; git add a; git rebase --continue
         git commit --amend; $EDITOR a; $PAGER a
         printf 'protocol=https\\nhost=example.invalid\\n' | git -c credential.helper= credential fill
         git log --format=%s"
    );
    let outcome = project.bash(&script).await;
    assert!(
        outcome.text().ends_with("prompts disabled\ntheirs\nours\nbase\n"),
        "{}",
        outcome.text()
    );
    assert!(!project.root.join("waited").exists());
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_gigabyte_of_output_costs_bounded_memory_and_log() {
    if !in_own_process(&[]) {
        return;
    }
    let command = "echo first; yes 0123456789 | head -c 1000000000; echo last";
    let outcome = Project::new().bash(command).await;
    let text = outcome.text();
    assert!(text.starts_with("first\n0123") && text.ends_with("last\n") && text.len() <= 64 << 10);
    let (head, rest) = text.split_once("\n[… ").unwrap();
    let (left_out, tail) = rest.split_once(" bytes left out …]\n").unwrap();
    assert_eq!(head.len() + left_out.parse::<usize>().unwrap() + tail.len(), 1_000_000_011);
    assert!(outcome.log().len() < 2 << 20, "{}", outcome.log().len());

    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let peak = status.split_once("VmHWM:").unwrap().1.split_whitespace().next().unwrap();
    assert!(peak.parse::<usize>().unwrap() < 100 << 10, "{peak} KiB");
}
