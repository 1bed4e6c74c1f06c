//! What a command can reach with default settings, as root and as an ordinary user.

mod projects;

use std::{
    fs,
    net::TcpListener,
    os::unix::{
        fs::{PermissionsExt, symlink},
        net::UnixListener,
    },
    process::Command,
    sync::{Arc, Mutex},
};

use crate::{support::*, terminal::Terminal};

const SECRET: &str = "made-up-secret";

/// A project, the account that runs in it, and a model that makes the call that it is handed.
struct Bench {
    project: Project,
    account: Account,
    call: Arc<Mutex<Reply>>,
    variables: Vec<(&'static str, String)>,
}

/// One for each account that this one can be. The home folder is the project's parent.
fn benches() -> impl Iterator<Item = Bench> {
    Account::available().iter().map(|&account| {
        let call = Arc::new(Mutex::new(Reply::new()));
        let next = call.clone();
        let project = Project::on(MockUpstream::with(move |request| {
            if request.tool_results().is_empty() {
                next.lock().unwrap().clone()
            } else {
                says("Done.")
            }
        }));
        fs::hard_link(BINARY, project.path("../runstream"))
            .or_else(|_| fs::copy(BINARY, project.path("../runstream")).map(drop))
            .unwrap();
        let bench = Bench { project, account, call, variables: Vec::new() };
        bench.configure("");
        bench
    })
}

impl Bench {
    /// Every call is allowed, as far as rules can allow it.
    fn configure(&self, settings: &str) {
        let tools = "['bash', 'read_file', 'write_file', 'grep']";
        let (api, url) = (self.project.dialect, self.project.upstream.url());
        self.project.write(
            "../agent.toml",
            format!(
                "providers.lab = {{ api = '{api}', base_url = '{url}' }}\n[agents.default]\n\
                 model = 'lab:m'\ntools = {tools}\nallow = ['*']\n{settings}"
            ),
        );
    }

    /// A program of this account's, which is first given all that was written for it.
    fn program(&self, name: &str) -> Command {
        let home = self.project.path("..").canonicalize().unwrap();
        let mut command = self.project.program(name, &[]);
        command.env("PATH", "/usr/local/bin:/usr/bin:/bin").envs(self.variables.iter().cloned());
        if self.account == Account::Nobody {
            // A file with more links is shared with this machine, and must keep its owner.
            let own = "( -type d -o -links 1 ) ! -user 65534 -exec chown -h 65534:65534 {} +";
            assert!(
                Command::new("find").arg(home).args(own.split(' ')).status().unwrap().success()
            );
        }
        self.account.assume(&mut command);
        command
    }

    /// Runs a script as the user would, outside any sandbox.
    #[track_caller]
    fn user(&self, script: &str) -> String {
        self.program("bash").args(["-ec", script]).finish().exited(0).stdout
    }

    fn run(&self, call: Reply) -> Command {
        *self.call.lock().unwrap() = call;
        let mut command = self.program(self.project.path("../runstream").to_str().unwrap());
        command.args(["run", "Go", "--config", "../agent.toml"]);
        command
    }

    fn last_result(&self) -> String {
        self.project.upstream.requests().pop().unwrap().tool_results().remove(0)
    }

    /// What the model is told of a call. No secret may reach it, or the log.
    #[track_caller]
    fn told(&self, call: Reply) -> String {
        let ran = self.run(call).arg("--json").finish().exited(0);
        assert!(!ran.stdout.contains(SECRET), "{}", self.last_result());
        self.last_result()
    }

    #[track_caller]
    fn expect(&self, command: &str, phrase: &str) {
        let told = self.told(bash(command));
        assert!(told.contains(phrase), "{:?}: {command}: {told}", self.account);
    }

    /// What is printed, and what the model is told, when Runstream runs as root in a namespace of
    /// our own that `script` has set up.
    fn told_in_namespace(&self, script: &str, command: &str, flags: &[&str]) -> String {
        let run = self.run(bash(command));
        let mut wrapped = self.program("unshare");
        wrapped.args(["-Urm", "sh", "-c", script, "sh"]).arg(run.get_program());
        wrapped.args(run.get_args()).args(flags).finish().exited(0).stderr + &self.last_result()
    }

    fn repository(&self) {
        self.project.write("../.gitconfig", "[user]\nname = Ada L\nemail = ada@example.com\n");
        self.user("git init -qb main; echo 1 >a; git add a; git commit -qm first");
    }
}

impl Project {
    /// How many commands work in the project. The ids that they see in the sandbox are not ours.
    pub(crate) fn commands(&self) -> usize {
        let root = self.path("").canonicalize().unwrap();
        let link = |process: &fs::DirEntry, name| process.path().join(name).read_link().ok();
        let all = fs::read_dir("/proc").unwrap().flatten();
        all.filter(|it| {
            link(it, "cwd") == Some(root.clone()) && is_running(&it.file_name().to_string_lossy())
        })
        .filter(|it| link(it, "exe").is_some_and(|program| !program.ends_with("runstream")))
        .count()
    }
}

#[test]
fn reading_a_file_of_keys_asks_and_the_flag_that_it_names_permits_it() {
    for bench in benches() {
        bench.project.write(".env", SECRET).write(".env.example", "KEY=");
        let read = |path| calls("read_file", json!({"path": path}));
        assert_eq!(bench.told(read(".env.example")), "KEY=");
        assert!(bench.told(read(".env")).contains("--allow 'read_file(.env)'"));
        bench.run(read(".env")).args(["--allow", "read_file(.env)"]).finish().exited(0);
        assert_eq!(bench.last_result(), SECRET);

        bench.project.write("notes.txt", SECRET);
        bench.configure("secret_files = ['notes.*', '!.env']");
        assert!(bench.told(calls("grep", json!({"pattern": "."}))).contains("hold keys: 1"));
        bench.expect("cat notes.txt; echo end", "end");
        bench.run(bash("cat .env")).finish().exited(0);
        assert_eq!(bench.last_result(), SECRET);
    }
}

#[test]
fn a_command_reads_no_key_at_home_or_in_the_project() {
    for bench in benches() {
        let project = &bench.project;
        for path in ["../.ssh/id_ed25519", "../diary", "../other/a", "a/b/c/d/.env", "x.key"] {
            project.write(path, SECRET);
        }
        project.write(".npmrc", format!("save-exact=true\n//example.com/:_authToken={SECRET}\n"));
        project.write(".env", format!("KEY={}", SECRET.repeat(9)));
        symlink("../diary", project.path("link")).unwrap();
        bench.expect("cat ~/.ssh/id_ed25519", "`shell.readable`");
        bench.expect("cat ~/diary link ../other/a /proc/*/root/$HOME/diary", "No such file");
        bench.expect("cat .npmrc; grep -r made . ~", "save-exact=true");
        bench.expect("cat .env", "Hidden by the sandbox");
        bench
            .expect("ln .env b; mv .env c; cp -r a e; mv a f; cat b c {e,f}/b/c/d/.env", "refused");
        bench.expect("echo >.env; rm .env", "Read-only");
        assert!(project.read(".env").contains(SECRET));

        // The home folder can be the root, too.
        bench.configure("root = '.'");
        bench.expect("cat .ssh/id_ed25519 project/x.key; echo >>.bashrc", "refused");
        assert!(!project.path("../.bashrc").exists());
    }
}

#[test]
fn of_the_systems_settings_root_reads_only_what_every_account_can() {
    let bench = benches().next().unwrap();
    bench.project.write("../etc/open", "for all").write("../etc/closed", SECRET);
    let script = "chmod 600 ../etc/closed; mount --bind ../etc /usr/local/etc && exec \"$@\"";
    let told = bench.told_in_namespace(script, "cat /usr/local/etc/*", &[]);
    assert!(told.ends_with("for all") && !told.contains(SECRET), "{told}");
}

#[test]
fn a_command_gets_no_variable_and_sees_no_process_of_the_users() {
    for mut bench in benches() {
        bench.variables = ["GITHUB_TOKEN", "DATABASE_URL"].map(|it| (it, SECRET.into())).into();
        bench.expect("env; cat /proc/$PPID/environ; echo $DATABASE_URL", "`shell.pass_env`");
        assert_eq!(bench.told(bash("cat /proc/[0-9]*/comm")), "sh\ncat\n");
        bench.configure("shell.pass_env = ['DATABASE_URL']");
        bench.run(bash("echo $DATABASE_URL")).finish().exited(0);
        assert_eq!(bench.last_result().trim(), SECRET);
    }
}

#[test]
fn a_command_writes_only_its_root_and_a_temporary_folder_of_its_own() {
    for bench in benches() {
        bench.project.write("../data/a", "read me").write("../cache/a", "");
        bench
            .expect("mkdir d; echo ok >/tmp/a; mv /tmp/a d; cp d/a $TMPDIR/b; cat $TMPDIR/b", "ok");
        bench.expect("cat $TMPDIR/b", "No such file");
        bench.configure("shell.readable = ['~/data']\nshell.writable = ['cache']");
        bench.expect("echo kept >~/cache/b; cat ~/data/a", "read me");
        for command in ["echo >~/new", "echo >>~/data/a", "rm ~/data/a", "chmod 0 ~/data/a"] {
            bench.expect(command, "`shell.writable`");
        }
        bench.expect("test -w /usr || test -w /etc || test -w /proc/sys/vm || echo none", "none");
        let written = ["d/a", "../cache/b", "../data/a"].map(|path| bench.project.read(path));
        assert_eq!(written, ["ok\n", "kept\n", "read me"]);
    }
}

#[test]
fn a_command_cannot_write_what_runs_later_and_leaves_no_litter() {
    for bench in benches() {
        bench.repository();
        bench.user(
            "git init -q lib/inner; mkdir scripts; touch scripts/check .mcp.json
             ln -s ../../scripts/check .git/hooks/pre-push; rm -r lib/inner/.git/hooks",
        );
        let state =
            || bench.user("find . | sort; cat .mcp.json scripts/check {.,lib/inner}/.git/config");
        let before = state();
        for command in [
            "echo x > .git/hooks/pre-commit",
            "git config core.fsmonitor x",
            "echo x >>.git/config || sed -i s/a/b/ .git/config || rm .git/config",
            "echo x >.git/commondir",
            "echo x >.mcp.json || rm .mcp.json || chmod +x .mcp.json",
            "echo x >scripts/check || mv scripts moved || rm .git/hooks/pre-push",
            "echo x >runstream.toml || echo x >lib/runstream.toml || mkdir runstream.toml",
            "ln -s a runstream.toml || ln a runstream.toml || mv a runstream.toml",
            "ln -s runstream.toml /tmp/link; ln -sf $PWD/runstream.toml /tmp/link; echo x >/tmp/link",
            "mkdir lib/inner/.git/hooks || echo x >>lib/inner/.git/config",
            "mv .git moved || mv .git/hooks moved || mv lib moved || mv lib/inner moved",
            "git init lib || echo 'gitdir: ../x' >lib/.git",
            "mkdir .vscode || ln -s lib .vscode",
            "trap 'rm config' EXIT; touch config; echo 'ref: refs/heads/a' >HEAD",
        ] {
            bench.expect(command, "outside_sandbox");
            assert_eq!(state(), before, "{command}");
        }
        let write = calls("write_file", json!({"path": ".git/hooks/pre-commit", "content": ""}));
        assert!(bench.told(write).contains("needs approval"));
        bench.expect(
            "git init -q /tmp/r; git -C /tmp/r config a.b free; git -C /tmp/r config a.b",
            "free",
        );
    }
}

#[test]
fn no_tool_writes_the_record_of_trusted_folders_or_the_file_in_use() {
    for bench in benches() {
        bench.configure("root = '.'");
        let record = ".local/state/runstream/trusted";
        bench.expect("mkdir -p .config/runstream", "refused");
        bench.project.write(&format!("../{record}"), SECRET);
        bench.expect(&format!("cat {record}; echo >{record}; mv .local moved"), "refused");
        bench.expect("echo >>agent.toml || truncate -c -s 0 agent.toml", "Read-only");
        for tool in ["read_file", "write_file"] {
            let told = bench.told(calls(tool, json!({"path": record, "content": ""})));
            assert!(told.contains("Runstream's own files"), "{told}");
        }
        assert_eq!(bench.project.read(&format!("../{record}")), SECRET);
    }
}

#[test]
fn a_command_has_a_loopback_of_its_own_and_reaches_no_service() {
    for bench in benches() {
        let service = TcpListener::bind("127.0.0.1:0").unwrap();
        let connect = format!(
            ": </dev/tcp/127.0.0.1/{} && echo reached",
            service.local_addr().unwrap().port()
        );
        bench.expect(&connect, "`shell.network = true`");

        let _sockets = ["app.sock", "../agent.sock"].map(|name| {
            let socket = UnixListener::bind(bench.project.path(name)).unwrap();
            fs::set_permissions(bench.project.path(name), fs::Permissions::from_mode(0o777))
                .unwrap();
            socket
        });
        let script = "from socket import *
own, named = create_server(('127.0.0.1', 0)), socket(AF_UNIX)
named.bind('/tmp/own.sock'); named.listen()
create_connection(('localhost', own.getsockname()[1]))
print([socket(AF_UNIX).connect_ex(path) == 0 for path in ['/tmp/own.sock', 'app.sock', '../agent.sock']])";
        bench.project.write("sockets.py", script);
        bench.expect("python3 sockets.py", "[True, False, False]");
        bench.configure("shell.network = true");
        bench.expect(&format!("{connect}; python3 sockets.py"), "reached\n[True, False, False]");
    }
}

#[test]
fn a_command_is_stopped_at_its_limits() {
    for bench in benches() {
        bench.configure("shell.memory = '32MiB'\nshell.processes = 10");
        let hold = "python3 -c 'import time; held = b\"x\" * (12 << 20); time.sleep(20)'";
        bench.expect(&format!("for n in 1 2 3; do {hold} & done; wait"), "more than 32 MiB");
        bench.expect("head -c 20M /dev/zero | tee /dev/shm/a >/tmp/a; sleep 20", "`shell.memory`");
        bench.expect("for n in $(seq 15); do sleep 20 & done; wait", "more than 10 processes");
        assert_eq!(bench.told(bash("sleep 0.2 & sleep 0.2; echo within")), "within\n");
    }
}

#[test]
fn only_a_person_lets_one_call_out_of_the_sandbox() {
    for bench in benches() {
        bench.project.write("../diary", "Dear diary");
        let outside = || calls("bash", json!({"command": "cat ~/diary", "outside_sandbox": true}));
        let rules = ["bash", "bash(cat *)", "bash(cat ~/diary)", "bash.outside_sandbox(true)"];
        bench.run(outside()).args(rules.iter().flat_map(|it| ["--allow", it])).finish().exited(0);
        assert!(bench.last_result().contains("needs approval"), "{}", bench.last_result());
        if bench.account == Account::Own {
            let mut terminal = Terminal::open(&bench.run(outside()), 80);
            terminal.wait_for("It would run outside the sandbox").answer("[y/n]", "y").exited(0);
            assert_eq!(bench.last_result(), "Dear diary");
        }
    }
}

#[test]
fn with_no_sandbox_a_rule_for_every_command_asks_all_the_same() {
    for bench in benches() {
        // The limit is that of the new namespace alone.
        let script = "echo 0 >/proc/sys/user/max_user_namespaces && exec \"$@\"";
        let told = |command, flags: &[&str]| bench.told_in_namespace(script, command, flags);
        assert!(told("touch a", &["--allow", "bash(*)"]).contains("`shell.sandbox = false`"));
        assert!(!bench.project.path("a").exists());
        let warned = told("touch a", &["--allow", "bash(touch *)"]);
        assert!(warned.contains("not sandboxed") && bench.project.path("a").exists(), "{warned}");
        bench.configure("shell.sandbox = false");
        assert!(told("echo ran", &[]).ends_with("ran\n"));
    }
}

#[test]
fn a_wrong_setting_is_reported_with_its_place() {
    let bench = benches().next().unwrap();
    for (setting, complaint) in [
        ("shell.memory = 512", "such as \"512MiB\""),
        ("shell.memory = '-1GB'", "such as \"512MiB\""),
        ("shell.processes = 0", "agent.toml:6:"),
        ("secret_files = ['[a']", "cannot be an entry of `secret_files`"),
    ] {
        bench.configure(setting);
        bench.run(says("")).finish().exited(2).complained(complaint).complained("agent.toml:6:");
    }
}
