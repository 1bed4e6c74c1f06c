//! Work on a repository, in a real terminal.

use std::fs;

use crate::{chat::PROMPT, support::*, terminal::Terminal};

const SKILL: &str = "---\nname: NAME\ndescription: Knows about NAME.\n---\nThe steps of NAME.\n";

fn instructions(project: &Project) -> String {
    let request = project.upstream.requests().pop().unwrap();
    let first = &request.body["messages"][0];
    if first["role"] == "user" { String::new() } else { first["content"].as_str().unwrap().into() }
}

#[test]
fn the_default_agent_has_instructions_agents_md_and_skills() {
    let project = Project::new([calls("skill", json!({"name": "release"})), says("Loaded.")]);
    project
        .write(".git/HEAD", "")
        .write("AGENTS.md", "Top rule")
        .write("web/AGENTS.md", "Web rule");
    project.write(".agents/skills/release/SKILL.md", SKILL.replace("NAME", "release"));
    project.write(".agents/skills/broken/SKILL.md", "Nothing");
    project.write("../.agents/skills/mine/SKILL.md", SKILL.replace("NAME", "mine"));
    project.write("../elsewhere/SKILL.md", SKILL.replace("NAME", "elsewhere"));
    std::os::unix::fs::symlink(project.path("../elsewhere"), project.path(".agents/skills/link"))
        .unwrap();

    let mut terminal =
        Terminal::open(project.mocked(&["chat"]).current_dir(project.path("web")), 200);
    terminal
        .wait_for("· 2 AGENTS.md files · 2 skills ·")
        .wait_for("broken/SKILL.md cannot be used");
    let top = project.path("").canonicalize().unwrap();
    let advice = format!("For the whole repository, pass --root {}\n", top.display());
    terminal.wait_for("/web, so Git will not work").wait_for(&advice);
    terminal.wait_for("link/SKILL.md cannot be used: it leads outside");
    terminal.answer(PROMPT, "Release it").wait_for("✓ skill release").wait_for("Loaded.");
    terminal.answer(PROMPT, "/exit").exited(0);
    let text = instructions(&project);
    let places =
        ["You are a software engineer", "Top rule", "Web rule"].map(|it| text.find(it).unwrap());
    assert!(places.is_sorted(), "{text}");
    let [first, second] = &project.upstream.requests()[..] else { panic!("two requests") };
    assert!(first.mentions("mine: Knows about mine.") && !first.mentions("The steps of"));
    assert!(second.tool_results()[0].contains("The steps of release."));
}

#[test]
fn run_says_on_a_terminal_that_the_root_is_only_part_of_a_repository() {
    let project = Project::on(MockUpstream::with(|_| says("Fine.")));
    project.write(".git/HEAD", "").write("web/index.html", "");
    for (flags, is_said) in [(&[][..], true), (&["--root", ".."], false)] {
        let mut run = project.mocked(&["run", "Go"]);
        let mut terminal = Terminal::open(run.args(flags).current_dir(project.path("web")), 200);
        assert_eq!(terminal.exited(0).screen().contains("pass --root /"), is_said);
    }
    let piped = project.mocked(&["run", "Go", "--root", "web"]).finish().exited(0);
    assert!(!piped.stderr.contains("--root"));
}

#[test]
fn settings_choose_what_an_agent_is_told() {
    let project = Project::on(MockUpstream::with(|_| says("Fine.")));
    project.write("AGENTS.md", "Top rule").write("team/a/SKILL.md", SKILL.replace("NAME", "team"));
    project.write(".agents/skills/b/SKILL.md", SKILL.replace("NAME", "usual"));
    for (section, told) in [
        (
            "default]\ntools = ['bash']\ninstructions = 'Own'\nskills = ['team']",
            [false, true, true, true],
        ),
        ("default]\ntools = ['bash']\nagents_md = false\nskills = []", [true, false, false, false]),
        ("default]\ntools = ['read_file']", [false; 4]),
        ("other]\ntools = ['bash']", [false; 4]),
        ("other]\nagents_md = true\nskills = ['team']", [false, true, true, false]),
    ] {
        project.configure(&format!("[agents.{section}")).mocked(&["run", "Go"]).finish().exited(0);
        let request = project.upstream.requests().pop().unwrap();
        let texts = ["software engineer", "Top rule", "about team", "about usual"];
        assert_eq!(texts.map(|text| request.mentions(text)), told, "{section}");
    }
    let missing =
        project.configure("[agents.default]\nskills = ['absent']").mocked(&["run", "Go"]).finish();
    missing.exited(2).complained("runstream.toml:2:11: Cannot read skills from");
}

#[test]
fn the_configuration_is_found_from_a_subfolder_and_still_needs_trust() {
    let read = |path: &str| calls("read_file", json!({"path": path}));
    let project =
        Project::new([read("top.txt"), read("private/note"), says("Read."), says("Inner.")]);
    project.write("top.txt", "At the top").write("private/note", "Hidden");
    project.configure("[agents.default]\nmodel = 'lab:m'\ntools = ['read_file', 'bash']\ndeny = ['read_file(private/*)']");
    let below = |arguments: &[&str]| {
        let mut command = project.program(BINARY, arguments);
        command.current_dir(project.path("private"));
        command
    };
    below(&["run", "Go"]).finish().exited(2).complained("project/runstream.toml is not trusted");
    let mut terminal = Terminal::open(&below(&["run", "Go"]), 200);
    terminal
        .wait_for("as if started in its folder")
        .answer("[y/N]", "y")
        .wait_for("Read.")
        .exited(0);
    let results = project.upstream.requests()[2].tool_results();
    assert!(results[0] == "At the top" && results[1].contains("forbids"), "{results:?}");
    assert!(instructions(&project).contains("started you in \"private\""));
    assert!(below(&["trust", "--show"]).finish().exited(0).stdout.contains("It is trusted."));

    // The search ends at the top of a repository, and below the home folder.
    let found =
        || below(&["check", "--model", "none:m"]).finish().stdout.contains("runstream.toml");
    assert!(found());
    project.write("private/.git", "");
    assert!(!found());
    fs::remove_file(project.path("private/.git")).unwrap();
    fs::rename(project.path("runstream.toml"), project.path("../runstream.toml")).unwrap();
    assert!(!found());
}

#[test]
fn always_covers_the_same_command_with_other_arguments() {
    let commands = ["cargo test -p a", "cargo test -p b", "cargo publish"];
    let project = Project::new(commands.map(bash).into_iter().chain([says("Over.")]));
    let mut terminal = Terminal::open(&project.mocked(&["chat"]), 80);
    terminal.answer(PROMPT, "Test").wait_for("always allow bash(cargo test*) in this conversation");
    terminal.answer("[y/a/n]", "a").wait_for("always allow bash(cargo publish) in");
    terminal.answer("[y/a/n]", "n").wait_for("Over.").answer(PROMPT, "/exit").exited(0);
    assert_eq!(terminal.screen().matches("Allow?").count(), 2);
    assert!(project.upstream.requests()[2].tool_results()[1].contains("exit status"));
}

#[cfg(target_os = "linux")]
#[test]
fn a_dev_server_serves_an_edit_and_the_conversation_goes_on_after_a_kill() {
    let serve =
        json!({"command": "python3 -m http.server 8000 --bind 127.0.0.1", "background": true});
    let fetch = || bash("curl -s --retry 60 --retry-delay 1 --retry-connrefused 127.0.0.1:8000");
    let edit = json!({"path": "index.html", "old_text": "Hello", "new_text": "Welcome"});
    let project = Project::new([
        calls("bash", serve),
        fetch(),
        says("It is up."),
        calls("edit_file", edit),
        fetch(),
        says("It has changed."),
        says("The server has stopped."),
    ]);
    let root = project.write("index.html", "<h1>Hello</h1>\n").path("").canonicalize().unwrap();
    let has_processes = || {
        let mut all = fs::read_dir("/proc").unwrap().flatten();
        all.any(|it| it.path().join("cwd").read_link().is_ok_and(|folder| folder == root))
    };
    let mut terminal = Terminal::open(&project.mocked(&["chat"]), 80);
    terminal.answer(PROMPT, "Start the site").answer("[y/a/n]", "y").wait_for("curl");
    terminal.answer("[y/a/n]", "a").wait_for("<h1>Hello</h1>").wait_for("It is up.");
    terminal.answer(PROMPT, "/model openai-chat:other").wait_for("The model is now");
    terminal.answer(PROMPT, "Say welcome").answer("[y/a/n]", "y").wait_for("It has changed.");
    terminal.wait_until(|screen| screen.ends_with(PROMPT));
    assert!(has_processes());
    terminal.kill();
    eventually("the server has gone", || !has_processes());
    assert_eq!(project.upstream.requests()[5].tool_results()[3], "<h1>Welcome</h1>\n");

    let mut again = Terminal::open(&project.mocked(&["chat", "--continue"]), 80);
    again.wait_for("Continuing: Start the site\n│ > Say welcome\n│ It has changed.");
    again
        .answer(PROMPT, "Is it up?")
        .wait_for("The server has stopped.")
        .answer(PROMPT, "/exit")
        .exited(0);
    let last = project.upstream.requests().pop().unwrap();
    assert!(last.mentions("<h1>Welcome</h1>") && last.mentions(" is gone, with its output."));
}

#[test]
fn the_user_lists_and_stops_jobs_and_a_new_conversation_has_none() {
    for flags in [&[][..], &["--no-save"]] {
        let start = || calls("bash", json!({"command": "echo up; sleep 300", "background": true}));
        let project = Project::new(
            ["One.", "Two.", "Three.", "Four."].into_iter().flat_map(|it| [start(), says(it)]),
        );
        let mut chat = project.mocked(&["chat", "--allow", "bash(echo up; sleep 300)"]);
        let mut terminal = Terminal::open(chat.args(flags), 80);
        terminal.answer(PROMPT, "Go").answer(PROMPT, "/jobs").wait_for("running  echo up; sleep");
        terminal.answer(PROMPT, "/stop job_0").wait_for("No such job");
        terminal.answer(PROMPT, "/stop").wait_for("stopped  echo up; sleep");
        terminal.answer(PROMPT, "Again").wait_for("is gone").wait_for("Two.");
        let stopped =
            |count| move |screen: &str| screen.matches("stopped  echo up").count() == count;
        terminal.answer(PROMPT, "/fork").wait_for("stops its jobs").wait_until(stopped(2));
        terminal.answer(PROMPT, "More").wait_for("Three.");
        terminal.answer(PROMPT, "/new").wait_until(stopped(3));
        terminal.answer(PROMPT, "/jobs").wait_for("No job is running.");
        if flags.is_empty() {
            terminal.answer(PROMPT, "Last").wait_for("Four.").answer(PROMPT, "/resume");
            terminal.answer("(Enter for none)", "1").wait_until(stopped(4));
        }
        terminal.answer(PROMPT, "/exit").exited(0);
    }
}
