//! `bash`.

mod sandbox;
mod subject;
mod words;
mod wrappers;

use std::{
    env,
    fs::File,
    io::{self, Read},
    os::unix::process::ExitStatusExt,
    path::PathBuf,
    process::{ExitStatus, Stdio},
    sync::atomic::{AtomicBool, Ordering},
    thread,
    time::Duration,
};

use encoding_rs::UTF_8;
use runstream_agent::{
    InvalidArguments, Subject, Tool, ToolContext, ToolError, ToolFuture, ToolOutput, ToolSpec,
};
use runstream_protocol::Level;
use serde_json::{Value, json};
use tokio::{io::AsyncReadExt, net::unix::pipe, process::Command, runtime::Handle, sync::oneshot};

use crate::{
    content::{MIB, TextStream},
    environment::Environment,
    process::{ProcessTree, Watchdog},
};
use sandbox::Confinement;

/// Linux takes no longer argument.
const MAX_COMMAND_BYTES: usize = 128 * 1024 - 1;
/// The most that a pipe can be made to hold without privileges.
const MAX_PIPE_BYTES: u64 = MIB as u64;
/// How programs report the error that Landlock gives, whether or not they capitalise it.
const REFUSAL: &str = "ermission denied";
/// Nobody is there to close an editor or a pager, or to answer a prompt. An editor that is `true`
/// accepts the text as it stands. Each program's own variable is set, as it beats its settings.
const UNATTENDED: &[(&str, &str)] = &[
    ("EDITOR", "true"),
    ("VISUAL", "true"),
    ("GIT_EDITOR", "true"),
    ("GIT_SEQUENCE_EDITOR", "true"),
    ("GH_EDITOR", "true"),
    ("HGEDITOR", "true"),
    ("JJ_EDITOR", "true"),
    ("KUBE_EDITOR", "true"),
    ("SVN_EDITOR", "true"),
    ("PAGER", "cat"),
    ("GIT_PAGER", "cat"),
    ("GH_PAGER", "cat"),
    ("MANPAGER", "cat"),
    ("AWS_PAGER", ""),
    ("GIT_ASKPASS", ""),
    ("GIT_TERMINAL_PROMPT", "0"),
    ("GCM_INTERACTIVE", "never"),
    ("GH_PROMPT_DISABLED", "1"),
    ("SSH_ASKPASS_REQUIRE", "never"),
    ("DEBIAN_FRONTEND", "noninteractive"),
    // Python would hold its output back until the end, since a pipe is not a terminal.
    ("PYTHONUNBUFFERED", "1"),
];

#[derive(Clone, Debug, Default)]
pub(crate) struct ShellSettings {
    pub(crate) writable: Vec<PathBuf>,
    pub(crate) unconfined: bool,
    pub(crate) timeout: Option<Duration>,
    pub(crate) environment: Environment,
}

pub(crate) struct Bash {
    spec: ToolSpec,
    root: PathBuf,
    environment: Environment,
    /// `None` if the sandbox is off.
    writable: Option<Vec<PathBuf>>,
    has_warned: AtomicBool,
}

impl Bash {
    pub(crate) fn new(root: PathBuf, settings: ShellSettings) -> Self {
        let ShellSettings { writable, unconfined, timeout, environment } = settings;
        let parameters = json!({
            "type": "object",
            "properties": {"command": {"type": "string"}},
            "required": ["command"],
        });
        let description = "Run a bash command. Each call starts afresh in the root folder, has no \
                           input, and stops whatever it left in the background when it ends.";
        let mut spec = ToolSpec::new("bash", description, parameters);
        (spec.needs_approval, spec.timeout) = (true, timeout);
        let temporary = environment.set.get("TMPDIR").map_or_else(env::temp_dir, PathBuf::from);
        let writable = (!unconfined).then(|| [vec![root.clone(), temporary], writable].concat());
        Self { spec, root, environment, writable, has_warned: AtomicBool::new(false) }
    }

    async fn run(&self, script: &str, context: &ToolContext) -> Result<ToolOutput, ToolError> {
        if script.len() > MAX_COMMAND_BYTES {
            return Err("The command is over 128 KiB. Write it to a file, and run that.".into());
        }
        let (mut tree, mut pipe, confinement) = self
            .start(script)
            .await
            .map_err(|error| format!("Cannot start bash in {}: {error}.", self.root.display()))?;
        if let Some(warning) = confinement.warning()
            && !self.has_warned.swap(true, Ordering::Relaxed)
        {
            context.log(Level::Warn, "The shell is not fully sandboxed", warning);
        }

        let mut output = Output::new(context);
        let mut buffer = vec![0; 64 * 1024];
        let mut is_open = true;
        let status = loop {
            tokio::select! {
                status = tree.wait() => break status?,
                read = pipe.read(&mut buffer), if is_open => match read? {
                    0 => is_open = false,
                    length => output.push(&buffer[..length]),
                },
            }
        };
        tree.kill().await;
        // Takes only what is in the pipe now: a process that got away may hold it open for ever.
        let mut rest = File::from(pipe.into_nonblocking_fd()?).take(MAX_PIPE_BYTES);
        while let Ok(length @ 1..) = rest.read(&mut buffer) {
            output.push(&buffer[..length]);
        }
        let writable = self.writable.as_deref().filter(|_| confinement.limits_writes());
        Ok(output.finish(status, writable))
    }

    /// Both output streams go into one pipe, which keeps them in order.
    async fn start(&self, script: &str) -> io::Result<(ProcessTree, pipe::Receiver, Confinement)> {
        let (reader, writer) = io::pipe()?;
        let reader = pipe::Receiver::from_owned_fd(reader.into())?;
        let mut command = Command::new("bash");
        command.args(["-c", "--", script]).current_dir(&self.root).env("PWD", &self.root);
        command.stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer);
        command.envs(UNATTENDED.iter().copied());
        self.environment.apply(&mut command);

        // Landlock binds a thread and its children for good, so each command gets a new thread.
        let (runtime, writable) = (Handle::current(), self.writable.clone());
        let (sender, receiver) = oneshot::channel();
        thread::Builder::new().name("runstream-spawn".into()).spawn(move || {
            let _runtime = runtime.enter();
            let _ = sender.send(Watchdog::start().and_then(|watchdog| {
                let confinement = match writable {
                    Some(writable) => sandbox::confine_thread(&writable)?,
                    None => Confinement::Off,
                };
                Ok((watchdog.spawn(command)?, confinement))
            }));
        })?;
        let (tree, confinement) = receiver.await.map_err(io::Error::other)??;
        Ok((tree, reader, confinement))
    }
}

impl Tool for Bash {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn call(&self, arguments: Value, context: ToolContext) -> ToolFuture<'_> {
        Box::pin(async move {
            let missing = || InvalidArguments("`command` must be a string.".into());
            self.run(arguments["command"].as_str().ok_or_else(missing)?, &context).await
        })
    }

    fn subject(&self, arguments: &Value) -> Option<Subject> {
        arguments["command"].as_str().map(subject::of_script)
    }
}

/// Streams a command's output, and remembers only what the result's ending depends on.
struct Output<'a> {
    context: &'a ToolContext,
    stream: TextStream,
    /// The last few characters, since a phrase may be split between reads.
    recent: String,
    saw_refusal: bool,
}

impl<'a> Output<'a> {
    fn new(context: &'a ToolContext) -> Self {
        Self { context, stream: TextStream::new(UTF_8), recent: String::new(), saw_refusal: false }
    }

    fn push(&mut self, bytes: &[u8]) {
        let text = self.stream.push(bytes);
        if text.is_empty() {
            return;
        }
        self.context.output(&text);
        self.recent.push_str(&text);
        self.saw_refusal |= self.recent.contains(REFUSAL);
        let old = self.recent.len().saturating_sub(REFUSAL.len());
        self.recent.drain(..self.recent.floor_char_boundary(old));
    }

    fn finish(self, status: ExitStatus, writable: Option<&[PathBuf]>) -> ToolOutput {
        let cut_character = self.stream.finish();
        let last = self.recent + &cut_character;
        let mut notes = Vec::new();
        if let Some(writable) = writable.filter(|_| self.saw_refusal) {
            let paths: Vec<_> = writable.iter().map(|path| path.to_string_lossy()).collect();
            let note = format!(
                "If a write was denied: the sandbox lets commands write only under {}. The user \
                 can add a path to the agent's writable paths.",
                paths.join(", ")
            );
            notes.push(format!("[{note}]"));
            self.context.log(Level::Info, "The sandbox may have refused a write", note);
        }
        match (status.code(), status.signal()) {
            (Some(0), _) if !last.is_empty() => {}
            (Some(0), _) => notes.push("[no output; exit status 0]".to_owned()),
            (Some(code), _) => notes.push(format!("[exit status {code}]")),
            (None, signal) => notes.push(format!("[killed by signal {}]", signal.unwrap_or(0))),
        }
        let is_mid_line = !last.is_empty() && !last.ends_with('\n');
        let gap = if is_mid_line && !notes.is_empty() { "\n" } else { "" };
        ToolOutput::streamed(format!("{cut_character}{gap}{}", notes.join("\n")))
    }
}
