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
        ("kill -9 $$", "[killed by signal 9]"),
        (r"printf '\377'", "\u{FFFD}"),
        ("pwd", &format!("{}\n", project.root.display())),
    ] {
        assert_eq!(project.bash(command).await.text(), result);
    }
    project.bash(&"#".repeat(128 << 10)).await.assert_ended("error", "128 KiB");
}

#[tokio::test]
async fn keys_are_not_inherited() {
    let hidden =
        ["OPENAI_API_KEY", "ANTHROPIC_AUTH_TOKEN", "GOOGLE_API_KEY", "RUNSTREAM_TOKEN", "LAB_KEY"];
    let kept = [("WANTED_API_KEY", "passed-on"), ("COLOUR", "plain-value")];
    if !in_own_process(&[&hidden.map(|name| (name, "made-up-key"))[..], &kept].concat()) {
        return;
    }
    let project = Project::new().with(|it| it.hide_env("LAB_KEY").pass_env("WANTED_API_KEY"));
    let outcome = project.bash("env").await;
    let parent = project.bash("tr '\\0' '\\n' </proc/$PPID/environ | grep LAB_KEY").await.log();
    assert!(!parent.contains("made-up-key") || parent.contains("not fully sandboxed"));
    assert!(!outcome.log().contains("made-up-key"));
    assert!(kept.iter().all(|(name, value)| outcome.text().contains(&format!("{name}={value}"))));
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

#[tokio::test]
async fn the_sandbox_lets_commands_write_only_where_it_should() {
    let project = Project::new().with(|it| it.writable("../cache").writable("../absent"));
    project.write("../cache/old", "");
    project.write("../outside/file", "private");
    project.link("link", "../outside");
    let allowed = "set -e; mkdir d; echo >a; mv a d; echo >$TMPDIR/a; echo >../cache/a; \
                   echo >/dev/null; cat ../outside/file";
    let outcome = project.bash(allowed).await;
    assert_eq!(outcome.text(), "private");
    if outcome.log().contains("not fully sandboxed") {
        return crate::support::skip("this system has no Landlock, or an old one");
    }
    for command in [
        "echo >../outside/new",
        "echo >>link/file",
        "truncate -s 0 ../outside/file",
        "rm ../outside/file",
        "mv ../outside/file .",
        "mkdir ../outside/folder",
    ] {
        project.bash(command).await.assert_ended("completed", "the sandbox lets commands write");
    }
    project.bash("ln ../outside/file hard").await.assert_ended("completed", "[exit status 1]");
    assert_eq!(project.read("../outside/file"), b"private");
    assert_eq!(std::fs::read_dir(&project.outside).unwrap().count(), 1);

    // The limit binds the command, and not the program that runs it.
    project.write("../outside/ours", "");
    let project = project.with(|it| it.sandbox(false));
    assert_eq!(project.bash("echo free >link/new; cat link/new").await.text(), "free\n");
}
