use std::{
    env, fs,
    path::{Path, PathBuf},
    process::Command,
    thread,
    time::Duration,
};

use runstream_agent::{Agent, AgentBuilder, Reply, Run, RunRequest, Script, Tool};
use runstream_protocol::{AskMode, Event, EventKind, ToolResult, check_finished_log};
use runstream_tools::Workspace;
use serde_json::{Value, json};
use tempfile::TempDir;

/// Only a test that is failing waits this long.
const PATIENCE: Duration = Duration::from_secs(90);
pub(crate) const PNG: &[u8] = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR";

/// A root folder, with a folder `outside` beside it.
pub(crate) struct Project {
    _folder: TempDir,
    pub(crate) root: PathBuf,
    pub(crate) outside: PathBuf,
    pub(crate) workspace: Workspace,
}

impl Project {
    pub(crate) fn new() -> Self {
        let folder = TempDir::new().unwrap();
        let [root, outside] = ["root", "outside"].map(|name| {
            fs::create_dir(folder.path().join(name)).unwrap();
            folder.path().join(name).canonicalize().unwrap()
        });
        let workspace = Workspace::open(&root).unwrap();
        Self { _folder: folder, root, outside, workspace }
    }

    pub(crate) fn with(mut self, change: impl FnOnce(Workspace) -> Workspace) -> Self {
        self.workspace = change(self.workspace);
        self
    }

    pub(crate) fn write(&self, path: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.root.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    pub(crate) fn link(&self, path: &str, target: impl AsRef<Path>) {
        std::os::unix::fs::symlink(target, self.root.join(path)).unwrap();
    }

    pub(crate) fn read(&self, path: &str) -> Vec<u8> {
        fs::read(self.root.join(path)).unwrap()
    }

    pub(crate) fn start(&self, tool: &str, arguments: Value) -> Trial {
        Trial::of(self.workspace.tools(), tool, arguments)
    }

    pub(crate) async fn call(&self, tool: &str, arguments: Value) -> Outcome {
        self.start(tool, arguments).finish().await
    }

    /// Makes a call under the agent's own rules, with nobody to ask.
    pub(crate) async fn call_under(
        &self,
        setup: impl FnOnce(AgentBuilder) -> AgentBuilder,
        tool: &str,
        arguments: Value,
    ) -> Outcome {
        let reply = Reply::new().call(tool, arguments);
        Trial::new(reply, |agent| setup(agent.tools(self.workspace.tools()))).finish().await
    }

    pub(crate) async fn bash(&self, command: &str) -> Outcome {
        self.call("bash", json!({"command": command})).await
    }
}

/// A run in which the model gives one reply with calls, and then an answer.
pub(crate) struct Trial {
    pub(crate) run: Run,
    model: Script,
    events: Vec<Event>,
}

impl Trial {
    pub(crate) fn new(reply: Reply, setup: impl FnOnce(AgentBuilder) -> AgentBuilder) -> Self {
        Self::with_request(RunRequest::new("Go."), reply, setup)
    }

    pub(crate) fn with_request(
        request: RunRequest,
        reply: Reply,
        setup: impl FnOnce(AgentBuilder) -> AgentBuilder,
    ) -> Self {
        let model = Script::new().reply(reply).says("Done.");
        let agent = setup(Agent::builder(model.clone())).build().unwrap();
        let request = request.ask(AskMode::Deny).context(json!({"user": 7}));
        Self { run: agent.start(request), model, events: Vec::new() }
    }

    /// One call, which is allowed.
    pub(crate) fn of(tools: Vec<impl Tool>, tool: &str, arguments: Value) -> Self {
        Self::new(Reply::new().call(tool, arguments), |agent| agent.tools(tools).allow("*"))
    }

    async fn next(&mut self) -> Option<&EventKind> {
        let event = tokio::time::timeout(PATIENCE, self.run.next()).await.unwrap()?.ok()?;
        self.events.push(event);
        self.events.last().map(|event| &event.kind)
    }

    /// Reads until the live output holds `text`, and gives that output.
    pub(crate) async fn until_output(&mut self, text: &str) -> String {
        while !live_output(&self.events).contains(text) {
            let is_over = self.next().await.is_none();
            assert!(!is_over, "{text:?} was never streamed: {:#?}", self.events);
        }
        live_output(&self.events)
    }

    pub(crate) async fn finish(mut self) -> Outcome {
        while self.next().await.is_some() {}
        check_finished_log(&self.events).unwrap();
        let messages = match self.run.finish().await {
            Ok(_) => self.model.requests().pop().unwrap().messages,
            Err(error) => error.partial().history.clone(),
        };
        let results = messages.iter().flat_map(|message| message.tool_results()).cloned();
        Outcome { results: results.collect(), events: self.events }
    }

    pub(crate) async fn cancel(self) -> Outcome {
        self.run.handle().cancel();
        self.finish().await
    }
}

#[derive(Debug)]
pub(crate) struct Outcome {
    /// As the model received them.
    pub(crate) results: Vec<ToolResult>,
    pub(crate) events: Vec<Event>,
}

impl Outcome {
    /// `completed`, `denied`, `asked`, or the kind of failure.
    pub(crate) fn ending(&self) -> String {
        let ending = self.events.iter().find_map(|event| match &event.kind {
            EventKind::ToolCompleted { .. } => Some("completed".into()),
            EventKind::ToolDenied { reason, .. } if reason.contains("needs approval") => {
                Some("asked".into())
            }
            EventKind::ToolDenied { .. } => Some("denied".into()),
            EventKind::ToolFailed { kind, .. } => Some(json!(kind).as_str()?.to_owned()),
            _ => None,
        });
        ending.unwrap()
    }

    /// The result of a call that must have completed.
    #[track_caller]
    pub(crate) fn text(&self) -> &str {
        assert_eq!(self.ending(), "completed", "{:?}", self.results);
        &self.results[0].output
    }

    #[track_caller]
    pub(crate) fn assert_ended(&self, ending: &str, phrase: &str) {
        let is_right = self.ending() == ending && self.results[0].output.contains(phrase);
        assert!(is_right, "wanted {ending} with {phrase:?}: {} {:?}", self.ending(), self.results);
    }

    pub(crate) fn log(&self) -> String {
        serde_json::to_string(&self.events).unwrap()
    }
}

fn live_output(events: &[Event]) -> String {
    let pieces = events.iter().filter_map(|event| match &event.kind {
        EventKind::ToolOutputDelta { text, .. } => Some(text.as_str()),
        _ => None,
    });
    pieces.collect()
}

/// Waits for something outside this process, which sends no event.
pub(crate) async fn eventually<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let looking = async {
        loop {
            match look() {
                Some(found) => return found,
                None => tokio::time::sleep(Duration::from_millis(20)).await,
            }
        }
    };
    tokio::time::timeout(PATIENCE, looking).await.unwrap_or_else(|_| panic!("never saw: {what}"))
}

/// A zombie counts as gone: whether an orphan is reaped is up to the system.
#[cfg(target_os = "linux")]
pub(crate) fn is_running(pid: &str) -> bool {
    fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}

/// How many processes work in the root. The ids that a command sees in the sandbox are not ours.
#[cfg(target_os = "linux")]
pub(crate) fn members(project: &Project) -> usize {
    let all = fs::read_dir("/proc").unwrap().flatten();
    let here =
        all.filter(|it| it.path().join("cwd").read_link().is_ok_and(|at| at == project.root));
    here.filter(|it| is_running(it.file_name().to_str().unwrap())).count()
}

#[cfg(target_os = "linux")]
pub(crate) async fn all_die(project: &Project) {
    eventually("no process left", || (members(project) == 0).then_some(())).await;
}

/// The command that runs the current test again in a process of its own, or `None` in that process.
pub(crate) fn own_process() -> Option<Command> {
    const MARK: &str = "IS_TEST_CHILD";
    env::var_os(MARK).is_none().then(|| {
        let mut command = Command::new(env::current_exe().unwrap());
        command.args(["--exact", thread::current().name().unwrap()]).env(MARK, "1");
        command
    })
}

/// Runs the current test again with these variables. True in that process, where it should go on.
pub(crate) fn in_own_process(variables: &[(&str, &str)]) -> bool {
    let Some(mut command) = own_process() else { return true };
    let output = command.envs(variables.iter().copied()).output().unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success() && report.contains("1 passed"), "{report}");
    false
}

/// Says loudly that a test cannot run here. In CI that is a failure.
pub(crate) fn skip(reason: &str) {
    use std::io::Write;
    assert!(env::var_os("CI").is_none(), "{reason}");
    // The test harness would swallow `eprintln!`.
    std::io::stderr().write_all(format!("SKIPPED: {reason}\n").as_bytes()).unwrap();
}

/// The folder with the Node packages that judge us, if they are installed.
#[cfg(any(feature = "http", feature = "mcp"))]
pub(crate) fn node_folder() -> Option<PathBuf> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/node");
    let is_ready = folder.join("node_modules").is_dir();
    if !is_ready {
        skip("run `npm ci` in crates/tools/tests/node");
    }
    is_ready.then_some(folder)
}

/// One text in each of the ways that editors save it.
pub(crate) fn savings(text: &str) -> Vec<(&'static str, Vec<u8>)> {
    let crlf = text.replace('\n', "\r\n");
    let utf16 = |text: &str, bytes: fn(u16) -> [u8; 2]| {
        format!("\u{FEFF}{text}").encode_utf16().flat_map(bytes).collect()
    };
    vec![
        ("plain", text.into()),
        ("byte-order mark", format!("\u{FEFF}{text}").into()),
        ("UTF-16LE with CRLF", utf16(&crlf, u16::to_le_bytes)),
        ("UTF-16BE", utf16(text, u16::to_be_bytes)),
        ("CRLF", crlf.into()),
    ]
}
