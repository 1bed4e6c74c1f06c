//! `runstream run` on a terminal.

use crate::{support::*, terminal::Terminal};

const ALLOW: &str = "Allow? [y/a/n]";

fn mending() -> Project {
    let answer = "## Fixed\n\nThe sum was a **difference**, so 加法 failed.\n\n- read `add.sh`\n- changed one sign\n\n\
        | Test | Result |\n|---|---|\n| add | ok |\n\n```sh\necho $(($1 + $2))\n```\n";
    let project = Project::new([
        Reply::new()
            .reasoning("The tests come first.")
            .call("bash", json!({"command": "echo 1 failed; exit 3"})),
        calls("edit_file", json!({"path": "add.sh", "old_text": "$1 - $2", "new_text": "$1 + $2"})),
        says("This try is cut").cut(),
        says(answer),
    ]);
    project.write("add.sh", "echo $(($1 - $2))\n");
    project
}

#[test]
fn a_whole_run_in_a_wide_and_a_narrow_window() {
    for columns in [80, 40] {
        let project = mending();
        project.configure("[agents.default]\nmodel = 'lab:m'\ntools = ['bash', 'edit_file']\nallow = ['*']\nretry_delay = 0");
        let screen =
            Terminal::open(&project.command(&["run", "Fix it"]), columns).exited(0).screen();
        insta::assert_snapshot!(format!("whole_run_{columns}"), screen);
    }
}

#[test]
fn no_color_turns_styles_off() {
    let style = regex::Regex::new(r"\x1b\[[0-9;]*m").unwrap();
    for (no_color, is_styled) in [("", true), ("1", false)] {
        let project = Project::new([says("Some **bold** text.")]);
        let mut terminal =
            Terminal::open(project.mocked(&["run", "Go"]).env("NO_COLOR", no_color), 80);
        assert_eq!(style.is_match(&terminal.exited(0).raw()), is_styled);
    }
}

#[test]
fn output_shows_while_a_command_runs_and_ctrl_c_stops_it() {
    let project = Project::new([bash("echo compiling; sleep 600")]);
    let mut terminal = Terminal::open(&project.mocked(&["run", "Go", "--allow", "bash"]), 80);
    terminal.wait_until(|screen| screen.matches("compiling").count() == 2);
    let running = terminal.screen();
    let stopped = terminal.press("stray keys\r\x03").exited(130).screen();
    insta::assert_snapshot!(format!("{running}\n--- after Ctrl-C ---\n{stopped}"));
    eventually("the command is gone", || project.commands() == 0);
}

#[test]
fn control_sequences_from_a_model_or_a_tool_never_reach_the_terminal() {
    let project = Project::new([
        bash("printf '\\033]52;c;AAAA\\a\\033[2Jout' # \x1b[2J"),
        Reply::new().deltas(["Safe\x1b", "]0;title\x07\x1b[", "2J text\u{9b}2J."]),
    ]);
    let mut terminal = Terminal::open(&project.mocked(&["run", "Go"]), 80);
    let raw = terminal.answer(ALLOW, "y").exited(0).wait_for("Safe text").raw();
    assert!(
        !raw.contains("\x1b]") && !raw.contains("\x1b[2J") && !raw.contains(['\x07', '\u{9b}'])
    );
}

#[test]
fn approvals_and_questions_are_put_to_the_user() {
    let project = Project::new([
        bash("echo once >> log"),
        bash("rm log"),
        calls("ask_user", json!({"question": "Which colour?"})),
        says("Done."),
    ]);
    let mut terminal = Terminal::open(&project.mocked(&["run", "Go"]), 80);
    terminal.answer(ALLOW, "yes, but carefully").answer(ALLOW, "y").answer(ALLOW, "n keep the log");
    insta::assert_snapshot!(terminal.answer("decline):", "Blue").exited(0).screen());
    let results = project.upstream.requests()[3].tool_results();
    assert!(results[1].contains("keep the log") && results[2] == "Blue", "{results:?}");
    assert_eq!(project.read("log"), "once\n");
}

#[test]
fn keys_typed_ahead_approve_nothing_and_ctrl_c_ends_a_prompt() {
    let gate = Gate::new();
    let project =
        Project::new([says("Thinking").hold(&gate).call("bash", json!({"command": "touch made"}))]);
    let mut terminal = Terminal::open(&project.mocked(&["run", "Go"]), 80);
    terminal.wait_for("Thinking").press("y\r");
    gate.open();
    terminal.answer(ALLOW, "what?").wait_until(|screen| screen.matches(ALLOW).count() == 2);
    terminal.press("\x03").exited(130);
    assert!(!project.path("made").exists());
}

#[test]
fn other_calls_go_on_while_a_prompt_is_open() {
    let project = Project::new([
        calls("read_file", json!({"path": "a"})).call("read_file", json!({"path": "b"})),
        says("Done."),
    ]);
    project.write("a", "Asked for").write("b", "Free");
    project.configure(
        "[agents.default]\nmodel = 'lab:m'\ntools = ['read_file']\nask = ['read_file(a)']",
    );
    let mut saving = project.program("/bin/sh", &["-c", "\"$0\" run Go --json > log", BINARY]);
    let mut terminal = Terminal::open(saving.env("RUNSTREAM_CONFIG", "runstream.toml"), 80);
    terminal.wait_for(ALLOW);
    eventually("the allowed call has run", || project.read("log").contains("Free"));
    terminal.answer(ALLOW, "y").exited(0);
    assert!(project.upstream.requests()[1].tool_results()[0].contains("Asked for"));
}

#[test]
fn a_sub_agent_asks_by_name_on_the_terminal_though_the_input_is_piped() {
    let project = Project::new([
        calls("helper", json!({"task": "Make it."})),
        bash("touch made-by-the-helper"),
        calls("ask_user", json!({"question": "Which colour?"})),
        says("Made."),
        says("Done."),
    ]);
    project.configure("[agents.default]\nmodel = 'lab:m'\ndelegates = ['helper']\n[agents.helper]\ntools = ['bash', 'ask_user']");
    let mut shell = std::process::Command::new("/bin/sh");
    shell
        .args(["-c", "echo diff | \"$0\" run Go -f - -c runstream.toml", BINARY])
        .current_dir(project.path(""));
    let mut terminal = Terminal::open(shell.env("PATH", std::env::var_os("PATH").unwrap()), 40);
    terminal.wait_for("From the sub-agent helper:").wait_for(
        "  a  always allow\n     bash(touch made-by-the-helper)\n     in this conversation\n",
    );
    terminal.answer(ALLOW, "y").answer("decline):", "Bl\x1b[D\x1bOH\x1b[3~ue").exited(0);
    assert!(project.path("made-by-the-helper").exists());
    assert_eq!(project.upstream.requests()[3].tool_results()[1], "Blue");
}
