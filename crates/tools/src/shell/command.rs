//! Running one command, in the sandbox or without it.

use std::{
    fs::File,
    io::{self, PipeWriter, Read},
    os::unix::process::ExitStatusExt,
    path::{Path, PathBuf},
    process::{ExitStatus, Stdio},
    sync::Arc,
    thread,
};

use rustix::process::Signal;
use tokio::{io::AsyncReadExt, net::unix::pipe, process::Command, runtime::Handle, sync::oneshot};
use tokio_util::sync::CancellationToken;

use super::{
    Mode, ShellSettings, Variables,
    environment::{self, Inherit},
    notes,
    output::{Exit, Output, Sink},
};
use crate::{
    content::MIB,
    files::Root,
    process::Watchdog,
    sandbox::{self, Policy, Shared},
};

/// The most that a pipe can be made to hold without privileges.
const MAX_PIPE_BYTES: u64 = MIB as u64;
/// In a private workspace, names the root that can be read beside it.
const COMMON_ROOT: &str = "COMMON_ROOT";

/// A script, and all that it needs to run, even after its call.
pub(super) struct ShellCommand {
    pub(super) script: String,
    pub(super) mode: Mode,
    /// As its run sees it.
    pub(super) root: Arc<Root>,
    pub(super) settings: Arc<ShellSettings>,
    pub(super) shared: Option<Arc<Shared>>,
    pub(super) is_background: bool,
}

impl ShellCommand {
    /// After `cancel`, it returns when every process is gone.
    pub(super) async fn run(self, sink: Sink<'_>, cancel: &CancellationToken) -> io::Result<Exit> {
        let (root, network) = (&self.root.path, self.settings.network);
        let common = self.root.common.as_ref().map(|common| &*common.path);
        let mut variables = environment::for_command(
            &self.settings.environment,
            match self.mode {
                Mode::Outside => Inherit::AllButKeys,
                Mode::Sandboxed if !network => Inherit::Harmless,
                _ => Inherit::HarmlessAndProxies,
            },
        );
        variables.insert("PWD".into(), root.clone().into());
        variables.extend(common.map(|path| (COMMON_ROOT.into(), path.into())));
        let withheld = environment::withheld(&self.settings.environment, &variables);
        // A model may well put `&` after a server that it also asks to have in the background.
        let script = match self.is_background {
            true => format!("trap wait EXIT; {}", self.script),
            false => self.script.clone(),
        };

        // Both output streams go into one pipe, which keeps them in order.
        let (reader, writer) = io::pipe()?;
        let mut output = Output::new(sink);
        let mut notes = Vec::new();
        let status = if let Mode::Sandboxed = self.mode {
            let running = sandbox::run(self.policy(), script, variables, writer, cancel);
            let ending = follow(running, reader, &mut output).await?;
            notes.extend(notes::on_sandbox(&ending, output.end(), root, network, common.is_some()));
            notes.extend(notes::on_hidden_files(&ending, &self.script, root));
            ending.status
        } else {
            let lacks_sandbox = matches!(self.mode, Mode::Unavailable(_));
            let writable = lacks_sandbox.then(|| self.policy().writable_without_sandbox());
            let running = Self::run_directly(root, &script, variables, writer, writable, cancel);
            follow(running, reader, &mut output).await?
        };
        let complaint = if status.success() { "" } else { output.end() };
        notes.extend(notes::on_variables(&withheld, &self.script, complaint));
        Ok(output.finish(status, notes))
    }

    fn policy(&self) -> Policy {
        let ShellSettings { readable, writable, network, limits, environment, .. } =
            &*self.settings;
        Policy {
            root: self.root.path.clone(),
            protection: self.root.protection.clone(),
            readable: self.root.readable(),
            revealed: readable.clone(),
            writable: writable.clone(),
            temporary: environment.set.get("TMPDIR").map(|it| self.root.path.join(it)),
            network: *network,
            limits: *limits,
            shared: self.shared.clone(),
            is_lasting: self.is_background,
        }
    }

    /// With `writable`, the command can write only there, as far as the system can see to that.
    async fn run_directly(
        folder: &Path,
        script: &str,
        variables: Variables,
        output: PipeWriter,
        writable: Option<Vec<PathBuf>>,
        cancel: &CancellationToken,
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
        let status = cancel.run_until_cancelled(tree.wait()).await;
        tree.kill().await;
        status.unwrap_or(Ok(ExitStatus::from_raw(Signal::KILL.as_raw())))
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
