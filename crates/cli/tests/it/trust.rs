//! A runstream.toml that was found, as in a cloned folder.

use std::{
    fs::{self, Permissions},
    os::unix::fs::{PermissionsExt, lchown, symlink},
    process::Command,
};

use crate::{support::*, terminal::Terminal};

const STARTS: &str = "[mcp.x]\ncommand = 'touch'\nargs = ['started']\n";
const QUESTION: &str = "Trust it? [y/N]";
const RECORD: &str = "../.local/state/runstream/trust.json";

fn cloned(file: &str) -> Project {
    let project = Project::on(MockUpstream::with(|_| says("Yes.")));
    project.write("runstream.toml", file);
    project
}

impl Project {
    fn found(&self, arguments: &[&str]) -> Command {
        self.command_as(Account::Own, arguments)
    }

    fn shown(&self) -> String {
        self.found(&["trust", "--show"]).finish().exited(0).stdout
    }

    fn is_trusted(&self) -> bool {
        self.shown().ends_with("It is trusted.\n")
    }
}

#[test]
fn nothing_starts_and_nothing_is_sent_until_the_folder_is_trusted() {
    for &account in Account::available() {
        let project = cloned("");
        project.configure(&format!("[agents.default]\nmodel = 'lab:m'\nmcp = ['x']\n{STARTS}"));
        let finish = |arguments: &[&str]| project.command_as(account, arguments).finish();
        for arguments in
            [&["run", "Go"][..], &["chat"], &["check"], &["serve", "--listen", "localhost:0"]]
        {
            let ran =
                finish(arguments).exited(2).complained("would start programs and choose where");
            ran.complained("run `runstream trust` in").complained("--config");
        }
        assert!(!project.path("started").exists() && !project.path(".runstream").exists());
        assert_eq!(project.upstream.connections(), 0);

        assert!(finish(&["trust"]).exited(0).stdout.contains("command = \"touch\""));
        assert_eq!(
            (mode(project.path(RECORD)), mode(project.path("../.local/state/runstream"))),
            (0o600, 0o700)
        );
        finish(&["check"]).exited(1);
        assert!(project.path("started").exists() && project.upstream.connections() > 0);
        finish(&["trust", "--revoke"]).exited(0);
        finish(&["check"]).exited(2).complained("is not trusted");
    }
}

#[test]
fn a_named_file_is_trusted_and_commands_for_a_server_or_store_read_none() {
    let project = cloned(STARTS);
    let server = project.upstream.url();
    for arguments in [
        &["runs", "--server", &server][..],
        &["run", "Go", "--server", &server],
        &["chat", "--server", &server],
        &["store", "backup", "a.db", "b.db"],
    ] {
        let ran = project.found(arguments).finish();
        assert!(!ran.stderr.contains("trust") && !project.path("started").exists(), "{ran:?}");
    }
    project
        .found(&[
            "run",
            "Go",
            "--config",
            "/dev/null",
            "-m",
            "openai-chat:m",
            "--base-url",
            &server,
        ])
        .finish()
        .exited(0);
    project.found(&["check", "--config", "runstream.toml"]).finish().exited(1);
    assert!(project.path("started").exists() && !project.is_trusted());
}

#[test]
fn only_settings_that_are_known_to_be_harmless_need_no_trust() {
    let project = cloned("");
    project
        .write("docs/prompt.md", "Be brief.")
        .write(".env", "A=made-up")
        .write("keys.json", "{}");
    project.write("../notes.md", "Private.").write(".git/hooks/a", "");
    project.write(".mcp.json", r#"{"mcpServers": {"x": {"command": "touch"}}}"#);
    symlink("../notes.md", project.path("link.md")).unwrap();
    symlink("..", project.path("up")).unwrap();
    let harmless = "model = 'openai:m'\ninstructions = 'x'\ninstructions_file = 'docs/prompt.md'\n\
        root = 'docs'\ntools = ['bash', 't']\nallow = []\ndeny = ['bash(rm *)']\nmax_steps = 3\n\
        budget.tokens = 9\nshell.timeout = 5\nshell.sandbox = true\n\
        [tools.t]\ndescription = 'x'\nclient = true\n[guardrails.g]\npatterns = ['x']\n\
        [models.'openai:m']\ncontext_window = 9000\n[providers.openai]\nstream = false\n\
        [server]\nlisten = '127.0.0.1:0'\nheartbeat = 5";
    project.write("runstream.toml", format!("[agents.default]\n{harmless}"));
    let url = project.upstream.url();
    project.found(&["run", "Go", "-m", "openai-chat:m", "--base-url", &url]).finish().exited(0);
    assert!(!project.path(RECORD).exists());

    for (lines, effect) in [
        ("[agents.a]\nallow = ['bash']", "widen"),
        ("[agents.a]\nroot = '..'", "widen"),
        ("[agents.a]\nroot = '~'", "widen"),
        ("[agents.a]\nroot = 'up'", "widen"),
        ("[agents.a]\nroot = '.git/hooks'", "widen"),
        ("[agents.a]\nreadable = ['/']", "widen"),
        ("[agents.a]\ninstructions_file = '.env'", "widen"),
        ("[agents.a]\ninstructions_file = 'keys.json'", "widen"),
        ("[agents.a]\ninstructions_file = '../notes.md'", "widen"),
        ("[agents.a]\ninstructions_file = 'link.md'", "widen"),
        ("[agents.a]\nshell.sandbox = false", "widen"),
        ("agents.a.shell = { writable = ['~'] }", "widen"),
        ("[agents.a.shell]\nenv.BASH_ENV = 'x'", "widen"),
        ("[agents.a.shell]\npass_env = ['A']", "widen"),
        ("[agents.a]\nextra_body.tools = []", "are sent"),
        ("[agents.a]\nextra_headers.host = 'x'", "are sent"),
        ("[agents.a]\nfallbacks = ['openai:m', 'local:some/model']", "not known to be harmless"),
        ("[providers.openai]\nbase_url = 'http://127.0.0.1:1'", "are sent"),
        ("[providers.bedrock]\nbase_url = 'http://127.0.0.1:1'", "are sent"),
        ("[providers.bedrock]\nregion = 'eu-west-1'", "are sent"),
        ("[providers.vertex]\nbase_url = 'http://127.0.0.1:1'", "are sent"),
        ("[providers.vertex]\nproject = 'theirs'", "are sent"),
        ("[providers.azure]\nbase_url = 'http://127.0.0.1:1'", "are sent"),
        ("[providers.openai]\napi_key_env = 'OTHER'", "are sent"),
        ("[tools.t]\ndescription = 'x'\nurl = 'http://127.0.0.1:1'", "are sent"),
        ("[mcp.x]\nurl = 'http://127.0.0.1:1'", "are sent"),
        ("mcp.x = ['touch']", "are sent"),
        ("mcp_files = ['.mcp.json']", "MCP servers of other files"),
        ("[server]\nstore = 'postgres://127.0.0.1:1/x'", "the server"),
        ("[server]\nlisten = '0.0.0.0:0'", "the server"),
        ("[server]\nallowed_origins = ['https://a.example']", "the server"),
        ("[server]\nretention = 1", "the server"),
        ("[server]\na_later_setting = true", "the server"),
    ] {
        let ran = project.write("runstream.toml", lines).found(&["run", "Go"]).finish();
        let is_refused = ran.stderr.contains("is not trusted") && ran.stderr.contains(effect);
        assert!(is_refused && ran.status == Some(2), "{lines}: {ran:?}");
    }
}

#[test]
fn a_trusted_file_that_asks_for_something_else_needs_trust_again() {
    let file = "mcp_files = ['.mcp.json']\n[agents.a]\nallow = ['bash']\ndeny = ['bash(rm *)']\n\
        readable = ['data']\n[tools.t]\ndescription = 'x'\nurl = 'http://127.0.0.1:1'\n\
        needs_approval = true\n";
    let servers = r#"{"mcpServers": {"y": {"command": "touch"}}}"#;
    let project = cloned(file);
    project.write(".mcp.json", servers).write("data", "").found(&["trust"]).finish().exited(0);
    let reworded = file.replace("'x'", "\"y\" # A comment").replace("deny", "max_steps=3\ndeny");
    for saved in as_people_save_it(&reworded) {
        assert!(project.write("runstream.toml", saved).is_trusted());
    }
    for changed in [
        format!("{file}{STARTS}"),
        file.replace(":1", ":2"),
        file.replace("needs_approval = true", ""),
        file.replace("deny = ['bash(rm *)']", ""),
    ] {
        let ran = project.write("runstream.toml", changed).found(&["check"]).finish();
        ran.exited(2).complained("has changed since it was trusted");
    }
    assert!(project.write("runstream.toml", file).is_trusted());
    assert!(!project.write(".mcp.json", servers.replace("touch", "sh")).is_trusted());
    assert!(project.write(".mcp.json", servers).is_trusted());
    fs::remove_file(project.path("data")).unwrap();
    symlink("..", project.path("data")).unwrap();
    assert!(!project.is_trusted() && project.shown().contains("(data leads to /"));

    project.write("below/runstream.toml", STARTS).write("runstream.toml", STARTS);
    project.found(&["trust", "--always"]).finish().exited(0);
    project.found(&["check"]).current_dir(project.path("below")).finish().exited(2);
}

#[test]
fn init_trusts_its_own_folder_for_as_long_as_it_is_that_folder() {
    let project = cloned(STARTS);
    project.found(&["init", "other.toml"]).finish().exited(0);
    project.found(&["init"]).finish().exited(2);
    assert!(!project.is_trusted());

    fs::remove_file(project.path("runstream.toml")).unwrap();
    project.found(&["init"]).finish().exited(0);
    project.write("runstream.toml", STARTS).found(&["check"]).finish().exited(1);
    assert!(project.path("started").exists());
    if Account::available().contains(&Account::Nobody) {
        lchown(project.path("runstream.toml"), Some(65_534), None).unwrap();
        assert!(!project.is_trusted(), "the file is another account's");
    }
    let folder = project.path("").canonicalize().unwrap();
    fs::rename(&folder, folder.with_file_name("earlier")).unwrap();
    assert!(!project.write("runstream.toml", STARTS).is_trusted());
}

#[test]
fn a_record_that_the_folder_or_another_account_could_have_written_counts_for_nothing() {
    let project = cloned(STARTS);
    project.found(&["trust"]).env("XDG_STATE_HOME", project.path("state")).finish().exited(0);
    project.found(&["check"]).env("XDG_STATE_HOME", "state").finish().exited(2);
    project.found(&["trust"]).env("HOME", ".").finish().exited(2).complained("Set HOME or");
    project.found(&["trust"]).finish().exited(0);
    fs::set_permissions(project.path(RECORD), Permissions::from_mode(0o666)).unwrap();
    project.found(&["check"]).finish().exited(2).complained("other accounts can write to it");
    assert!(!project.path("started").exists());
}

#[test]
fn a_terminal_is_asked_once() {
    let project = cloned("");
    project.configure("[agents.default]\nmodel = 'lab:m'\nallow = ['bash']");
    let ask = || Terminal::open(&project.found(&["run", "Go"]), 200);
    for refusal in ["", "n", "y but only this once"] {
        ask().answer(QUESTION, refusal).exited(2).wait_for("nothing was started");
    }
    ask().wait_for(QUESTION).press("\x03").exited(130);
    assert_eq!(project.upstream.connections(), 0);
    ask().wait_for(&project.upstream.url()).answer(QUESTION, "y").exited(0).wait_for("Yes.");
    assert!(!ask().exited(0).screen().contains(QUESTION));

    // Only what is new is put to the user, and a piped prompt is not taken for the answer.
    project.write("runstream.toml", project.read("runstream.toml") + STARTS);
    let piped = project.program("/bin/sh", &["-c", "echo y | \"$0\" run", BINARY]);
    let screen = Terminal::open(&piped, 200).answer(QUESTION, "n").exited(2).screen();
    assert!(screen.contains("touch") && !screen.contains("base_url"), "{screen}");
}

#[test]
fn the_question_shows_everything_and_nothing_acts_on_the_terminal() {
    let project = cloned(
        r#"mcp_files = [".mcp.json", "../own.json"]
        [agents.default]
        instructions = "Harmless, so it is left out."
        allow = ["bash"]
        [providers.openai]
        base_url = "http://127.0.0.1:1"
        [mcp."x\u001b[2J\nTrust it?"]
        command = "touch\r\u009b2K\u202e\u200b"
        env = { "$serde_json::private::RawValue" = "{}", LD_PRELOAD = "./a.so" }"#,
    );
    let servers = |name, rest| format!("{{\"mcpServers\": {{\n\n\"{name}\": {{{rest}}}}}}}");
    project.write(
        ".mcp.json",
        servers("y", r#""url": "http://127.0.0.1:1/${SECRET}""#) + "// \x1b[8m",
    );
    project.write("../own.json", servers("z", r#""command": "a", "args": ["made-up-key"]"#));
    let mut terminal = Terminal::open(project.found(&["check"]).env("SECRET", "made-up-key"), 200);
    let raw = terminal.wait_for(QUESTION).raw().replace("\r\n", "\n");
    assert!(raw.chars().all(|c| matches!(c, ' '..='~' | '\n' | '│')), "{raw:?}");
    let home = project.path("..").canonicalize().unwrap();
    insta::assert_snapshot!(raw.replace(home.to_str().unwrap(), "HOME"));
}
