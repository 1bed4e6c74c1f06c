//! A folder to run the binary in, and what came of it.

use std::{
    fs,
    io::{BufRead, BufReader, Lines, Write},
    os::unix::{fs::MetadataExt, process::CommandExt},
    path::{Path, PathBuf},
    process::{Child, ChildStdout, Command, Stdio},
    thread,
    time::{Duration, Instant},
};

pub(crate) use runstream_testkit::{Dialect, Gate, MockUpstream, Reply};
pub(crate) use rustix::process::Signal;
pub(crate) use serde_json::{Value, json};

pub(crate) const BINARY: &str = env!("CARGO_BIN_EXE_runstream");

const NOBODY: u32 = 65_534;

/// Who runs a program.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Account {
    Own,
    Nobody,
}

impl Account {
    /// Only root can be another account too.
    pub(crate) fn available() -> &'static [Self] {
        if rustix::process::geteuid().is_root() { &[Self::Own, Self::Nobody] } else { &[Self::Own] }
    }

    pub(crate) fn assume(self, command: &mut Command) -> &mut Command {
        if self == Self::Nobody { command.uid(NOBODY).gid(NOBODY) } else { command }
    }
}

pub(crate) fn mode(path: impl AsRef<Path>) -> u32 {
    fs::metadata(path).unwrap().mode() & 0o777
}

/// An empty project with its own home folder, and a mock provider.
pub(crate) struct Project {
    folder: tempfile::TempDir,
    pub(crate) upstream: MockUpstream,
    pub(crate) dialect: Dialect,
}

impl Project {
    pub(crate) fn new(replies: impl IntoIterator<Item = Reply>) -> Self {
        Self::on(MockUpstream::start(replies))
    }

    pub(crate) fn on(upstream: MockUpstream) -> Self {
        let project =
            Self { folder: tempfile::tempdir().unwrap(), upstream, dialect: Dialect::Chat };
        fs::create_dir(project.path("")).unwrap();
        project
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join("project").join(name)
    }

    pub(crate) fn write(&self, name: &str, content: impl AsRef<[u8]>) -> &Self {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
        self
    }

    pub(crate) fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// Writes runstream.toml, and after `text` a provider `lab` for the mock.
    pub(crate) fn configure(&self, text: &str) -> &Self {
        let (api, url) = (self.dialect, self.upstream.url());
        self.write(
            "runstream.toml",
            format!("{text}\n[providers.lab]\napi = '{api}'\nbase_url = '{url}'\n"),
        )
    }

    /// The binary with none of this machine's keys or settings. The project's runstream.toml, if it
    /// has one by now, is named and so trusted.
    pub(crate) fn command(&self, arguments: &[&str]) -> Command {
        let mut command = self.program(BINARY, arguments);
        if self.path("runstream.toml").exists() {
            command.env("RUNSTREAM_CONFIG", "runstream.toml");
        }
        command
    }

    /// The binary as this account, which is given the project and its home. No file is named.
    pub(crate) fn command_as(&self, account: Account, arguments: &[&str]) -> Command {
        let Account::Nobody = account else { return self.program(BINARY, arguments) };
        // The build's folder may be closed to other accounts.
        let binary = self.folder.path().join("runstream");
        if !binary.exists() && fs::hard_link(BINARY, &binary).is_err() {
            fs::copy(BINARY, &binary).unwrap();
        }
        std::os::unix::fs::chown(self.folder.path(), Some(NOBODY), Some(NOBODY)).unwrap();
        let owner = format!("{NOBODY}:{NOBODY}");
        self.program("chown", &["-hR", &owner, "."]).finish().exited(0);
        let mut command = self.program(binary, arguments);
        account.assume(&mut command);
        command
    }

    /// Any program, in the project and with its home.
    pub(crate) fn program(&self, name: impl AsRef<Path>, arguments: &[&str]) -> Command {
        let mut command = Command::new(name.as_ref());
        command.args(arguments).current_dir(self.path("")).env_clear();
        command.env("PATH", std::env::var_os("PATH").unwrap()).env("HOME", self.folder.path());
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    /// As `command`, with the flags that choose the mock.
    pub(crate) fn mocked(&self, arguments: &[&str]) -> Command {
        let mut command = self.command(arguments);
        command.args([
            "--model",
            &format!("{}:m", self.dialect),
            "--base-url",
            &self.upstream.url(),
        ]);
        if self.dialect == Dialect::Bedrock {
            command.envs(self.upstream.cloud_variables());
        }
        command
    }
}

#[derive(Debug)]
pub(crate) struct Ran {
    pub(crate) status: Option<i32>,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

pub(crate) trait Finish {
    fn finish(&mut self) -> Ran;
    fn finish_with_input(&mut self, input: impl AsRef<[u8]>) -> Ran;
    fn live(&mut self) -> Live;
}

impl Finish for Command {
    fn finish(&mut self) -> Ran {
        collect(self.spawn().unwrap())
    }

    fn finish_with_input(&mut self, input: impl AsRef<[u8]>) -> Ran {
        let mut child = self.stdin(Stdio::piped()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(input.as_ref()).unwrap();
        collect(child)
    }

    fn live(&mut self) -> Live {
        let mut child = self.spawn().unwrap();
        let lines = BufReader::new(child.stdout.take().unwrap()).lines();
        Live { child, lines, seen: String::new() }
    }
}

fn collect(child: Child) -> Ran {
    let output = child.wait_with_output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Ran { status: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
}

impl Ran {
    #[track_caller]
    pub(crate) fn exited(self, status: i32) -> Self {
        assert_eq!(self.status, Some(status), "{self:#?}");
        self
    }

    #[track_caller]
    pub(crate) fn complained(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "no {text:?} in {:?}", self.stderr);
        self
    }

    /// The value at a JSON pointer in each event of a type, at any depth, of a well-formed log.
    #[track_caller]
    pub(crate) fn each(&self, type_name: &str, pointer: &str) -> Value {
        let events = self.stdout.lines().map(|line| serde_json::from_str(line).unwrap());
        let events: Vec<runstream::Event> = events.collect();
        runstream_protocol::check_finished_log(&events).unwrap();
        let kinds = events.iter().map(|event| event.kind.innermost());
        let wire = kinds.filter(|kind| kind.type_name() == type_name).map(|kind| json!(kind));
        wire.map(|event| event.pointer(pointer).cloned().unwrap_or_default()).collect()
    }

    #[track_caller]
    pub(crate) fn first(&self, type_name: &str, pointer: &str) -> String {
        self.each(type_name, pointer)[0].as_str().unwrap().to_owned()
    }
}

/// A running `--json` command.
pub(crate) struct Live {
    child: Child,
    lines: Lines<BufReader<ChildStdout>>,
    seen: String,
}

impl Live {
    /// Reads up to the next event of a type.
    pub(crate) fn until(&mut self, type_name: &str) -> Value {
        loop {
            let Some(Ok(line)) = self.lines.next() else {
                panic!("no {type_name} in {}", self.seen)
            };
            self.seen += &format!("{line}\n");
            let event: Value = serde_json::from_str(&line).unwrap();
            if event["type"] == type_name {
                return event;
            }
        }
    }

    pub(crate) fn signal(&self, signal: Signal) {
        rustix::process::kill_process(rustix::process::Pid::from_child(&self.child), signal)
            .unwrap();
    }

    pub(crate) fn finish(self) -> Ran {
        let rest: String = self.lines.map(|line| line.unwrap() + "\n").collect();
        Ran { stdout: self.seen + &rest, ..collect(self.child) }
    }

    /// Closes the pipe, does `then`, and waits for the process.
    pub(crate) fn hang_up(self, then: impl FnOnce()) -> Ran {
        drop(self.lines);
        then();
        collect(self.child)
    }
}

/// Waits for something outside this process, which sends no event.
#[track_caller]
pub(crate) fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !holds() {
        assert!(Instant::now() < deadline, "still waiting until {what}");
        thread::sleep(Duration::from_millis(10));
    }
}

/// A process that has died but was not reaped yet does not count.
pub(crate) fn is_running(pid: &str) -> bool {
    let stat = fs::read_to_string(Path::new("/proc").join(pid).join("stat"));
    stat.is_ok_and(|stat| !stat.contains(") Z "))
}

pub(crate) fn says(text: &str) -> Reply {
    Reply::new().deltas(text.split_inclusive(' '))
}

pub(crate) fn calls(tool: &str, arguments: Value) -> Reply {
    Reply::new().call(tool, arguments)
}

pub(crate) fn bash(command: &str) -> Reply {
    calls("bash", json!({"command": command}))
}

/// The same text as editors and shells on other systems save it.
pub(crate) fn as_people_save_it(text: &str) -> [Vec<u8>; 3] {
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let utf16 = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    [text.trim_end().into(), windows.into_bytes(), utf16]
}
