//! `bash`.

mod environment;
mod notes;
mod output;
mod subject;
mod words;
mod wrappers;

use std::{
    fs::File,
    io::{self, PipeWriter, Read},
    path::{Path, PathBuf},
    process::{ExitStatus, Stdio},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    thread,
    time::Duration,
};

pub(crate) use environment::Variables;
use runstream_agent::{
    InvalidArguments, Subject, Tool, ToolContext, ToolFuture, ToolOutput, ToolSpec,
};
use runstream_protocol::Level;
use serde_json::{Value, json};
use tokio::{io::AsyncReadExt, net::unix::pipe, process::Command, runtime::Handle, sync::oneshot};

use self::{environment::Inherit, output::Output};
use crate::{
    content::MIB,
    environment::Environment,
    files::Root,
    process::Watchdog,
    sandbox::{self, Limits, Policy},
};

/// Linux takes no longer argument.
const MAX_COMMAND_BYTES: usize = 128 * 1024 - 1;
/// The most that a pipe can be made to hold without privileges.
const MAX_PIPE_BYTES: u64 = MIB as u64;
/// In a private workspace, names the root that can be read beside it.
const COMMON_ROOT: &str = "COMMON_ROOT";
const OUTSIDE: &str = "outside_sandbox";

#[derive(Clone, Debug, Default)]
pub(crate) struct ShellSettings {
    pub(crate) readable: Vec<PathBuf>,
    pub(crate) writable: Vec<PathBuf>,
    pub(crate) network: bool,
    pub(crate) limits: Limits,
    pub(crate) unconfined: bool,
    pub(crate) timeout: Option<Duration>,
    pub(crate) environment: Environment,
}

pub(crate) struct Bash {
    spec: ToolSpec,
    root: Arc<Root>,
    settings: ShellSettings,
    has_warned: AtomicBool,
}

/// How one call runs.
enum Mode {
    Sandboxed,
    /// It has asked to leave the sandbox.
    Outside,
    /// The settings turn the sandbox off.
    Unconfined,
    /// The system has no sandbox, for this reason.
    Unavailable(String),
}

impl Bash {
    pub(crate) fn new(root: Arc<Root>, settings: ShellSettings) -> Self {
        let mut parameters = json!({
            "type": "object",
            "properties": {"command": {"type": "string"}},
            "required": ["command"],
        });
        if !settings.unconfined {
            let description = "Ask the user to let it run outside the sandbox, if that stopped it";
            parameters["properties"][OUTSIDE] =
                json!({"type": "boolean", "description": description});
        }
        let description = "Run a bash command. Each call starts afresh in the root folder, has no \
                           input, and stops whatever it left in the background when it ends.";
        let mut spec = ToolSpec::new("bash", description, parameters);
        (spec.needs_approval, spec.timeout) = (true, settings.timeout);
        Self { spec, root, settings, has_warned: AtomicBool::new(false) }
    }

    fn mode(&self, arguments: &Value) -> Mode {
        if self.settings.unconfined {
            Mode::Unconfined
        } else if arguments[OUTSIDE] == true {
            Mode::Outside
        } else {
            sandbox::check().map_or_else(Mode::Unavailable, |()| Mode::Sandboxed)
        }
    }

    async fn run(&self, script: &str, mode: Mode, context: &ToolContext) -> io::Result<ToolOutput> {
        let root = self.root.placed()?;
        let common = root.common.as_ref().map(|common| &*common.path);
        check_apart(&mode, common.is_some()).map_err(io::Error::other)?;
        let ShellSettings { environment, network, .. } = &self.settings;
        let mut variables = environment::for_command(
            environment,
            match mode {
                Mode::Outside => Inherit::AllButKeys,
                Mode::Sandboxed if !network => Inherit::Harmless,
                _ => Inherit::HarmlessAndProxies,
            },
        );
        variables.insert("PWD".into(), root.path.clone().into());
        variables.extend(common.map(|path| (COMMON_ROOT.into(), path.into())));
        let withheld = environment::withheld(environment, &variables);

        // Both output streams go into one pipe, which keeps them in order.
        let (reader, writer) = io::pipe()?;
        let mut output = Output::new(context);
        let mut notes = Vec::new();
        let status = if let Mode::Sandboxed = mode {
            let running = sandbox::run(self.policy(&root), script.to_owned(), variables, writer);
            let ending = follow(running, reader, &mut output).await?;
            notes.extend(notes::on_sandbox(
                &ending,
                output.end(),
                &root.path,
                *network,
                common.is_some(),
            ));
            notes.extend(notes::on_hidden_files(&ending, script, &root.path));
            ending.status
        } else {
            let mut writable = None;
            if let Mode::Unavailable(why) = &mode {
                if !self.has_warned.swap(true, Ordering::Relaxed) {
                    context.log(Level::Warn, "The shell is not sandboxed", no_sandbox(why));
                }
                writable = Some(self.policy(&root).writable_without_sandbox());
            }
            let running = Self::run_directly(&root.path, script, variables, writer, writable);
            follow(running, reader, &mut output).await?
        };
        let complaint = if status.success() { "" } else { output.end() };
        notes.extend(notes::on_variables(&withheld, script, complaint));
        Ok(output.finish(status, notes))
    }

    fn policy(&self, root: &Root) -> Policy {
        let ShellSettings { readable, writable, network, limits, environment, .. } = &self.settings;
        Policy {
            root: root.path.clone(),
            protection: root.protection.clone(),
            readable: root.readable(),
            revealed: readable.clone(),
            writable: writable.clone(),
            temporary: environment.set.get("TMPDIR").map(|it| root.path.join(it)),
            network: *network,
            limits: *limits,
        }
    }

    /// With `writable`, the command can write only there, as far as the system can see to that.
    async fn run_directly(
        folder: &Path,
        script: &str,
        variables: Variables,
        output: PipeWriter,
        writable: Option<Vec<PathBuf>>,
    ) -> io::Result<ExitStatus> {
        let mut command = Command::new("bash");
        command.args(["-c", "--", script]).current_dir(folder).env_clear().envs(variables);
        command.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output);

        // Landlock binds a thread and its children for good, so each command gets a new thread.
        let runtime = Handle::current();
        let (sender, receiver) = oneshot::channel();
        thread::Builder::new().name("runstream-spawn".into()).spawn(move || {
            let _runtime = runtime.enter();
            let _ = sender.send(Watchdog::start().and_then(|watchdog| {
                writable.as_deref().map(sandbox::limit_writes_of_thread).transpose()?;
                watchdog.spawn(command)
            }));
        })?;
        let mut tree = receiver.await.map_err(io::Error::other)??;
        let status = tree.wait().await;
        tree.kill().await;
        status
    }
}

/// Streams what comes through the pipe until the command is over.
async fn follow<T>(
    command: impl Future<Output = io::Result<T>>,
    reader: io::PipeReader,
    output: &mut Output<'_>,
) -> io::Result<T> {
    let mut pipe = pipe::Receiver::from_owned_fd(reader.into())?;
    let mut command = std::pin::pin!(command);
    let mut buffer = vec![0; 64 * 1024];
    let mut is_open = true;
    let ending = loop {
        tokio::select! {
            ending = &mut command => break ending?,
            read = pipe.read(&mut buffer), if is_open => match read? {
                0 => is_open = false,
                length => output.push(&buffer[..length]),
            },
        }
    };
    // Takes only what is in the pipe now: a process that got away may hold it open for ever.
    let mut rest = File::from(pipe.into_nonblocking_fd()?).take(MAX_PIPE_BYTES);
    while let Ok(length @ 1..) = rest.read(&mut buffer) {
        output.push(&buffer[..length]);
    }
    Ok(ending)
}

/// Only the sandbox keeps a command in a private workspace from the others, and whoever approves a
/// call there may be the very user whom it is to keep out.
fn check_apart(mode: &Mode, is_private: bool) -> Result<(), String> {
    match mode {
        Mode::Outside if is_private => {
            Err("a run with a private workspace cannot leave the sandbox".into())
        }
        Mode::Unavailable(why) if is_private => Err(format!(
            "this system has no sandbox ({why}), so a command could read others' files. If that is \
             meant, set `shell.sandbox = false`"
        )),
        _ => Ok(()),
    }
}

fn no_sandbox(why: &str) -> String {
    format!(
        "This system has no sandbox: {why}. A command can read what you can and use the network, \
         so a rule that allows every command counts only with the setting `shell.sandbox = false`."
    )
}

impl Tool for Bash {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn call(&self, arguments: Value, context: ToolContext) -> ToolFuture<'_> {
        Box::pin(async move {
            let missing = || InvalidArguments("`command` must be a string.".into());
            let script = arguments["command"].as_str().ok_or_else(missing)?;
            if script.len() > MAX_COMMAND_BYTES {
                return Err("The command is over 128 KiB. Write it to a file, and run that.".into());
            }
            let ran = self.run(script, self.mode(&arguments), &context).await;
            ran.map_err(|error| format!("Cannot run the command: {error}.").into())
        })
    }

    fn subject(&self, arguments: &Value) -> Option<Subject> {
        let subject = subject::of_script(arguments["command"].as_str()?);
        let is_private = || self.root.placed().map_or(true, |root| root.common.is_some());
        Some(match self.mode(arguments) {
            Mode::Sandboxed | Mode::Unconfined => subject,
            // The call will fail, so nobody need be asked about it.
            _ if is_private() => subject,
            Mode::Unavailable(why) => subject.needs_narrow_rule(no_sandbox(&why)),
            Mode::Outside => subject.needs_person(
                "It would run outside the sandbox, with your files, variables and network. The \
                 settings `shell.network`, `shell.readable` and `shell.writable` widen the sandbox.",
            ),
        })
    }
}
