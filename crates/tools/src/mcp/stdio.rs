//! An MCP server as a child process.

use std::{ffi::OsStr, io, process::Stdio, time::Duration};

use tokio::{
    io::AsyncReadExt,
    process::{ChildStderr, ChildStdin, ChildStdout, Command},
    sync::watch,
    time::timeout,
};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::McpServer;
use crate::process::{ProcessTree, Watchdog};

/// How long a server has to exit once its input is closed, and again after SIGTERM.
const GRACE: Duration = Duration::from_secs(1);
const KEPT_STDERR_BYTES: usize = 4096;

/// Dropping this stops the server in the background.
pub(super) struct ServerProcess {
    stop: DropGuard,
    epitaph: watch::Receiver<Option<String>>,
}

impl ServerProcess {
    pub(super) fn start(
        program: &OsStr,
        server: &McpServer,
    ) -> io::Result<(Self, ChildStdout, ChildStdin)> {
        let mut command = Command::new(program);
        command.args(&server.arguments);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        server.environment.apply(&mut command);
        if let Some(folder) = &server.folder {
            if !folder.is_dir() {
                return Err(io::Error::other(format!("there is no folder {folder:?}")));
            }
            command.current_dir(folder);
        }
        let mut tree = Watchdog::start()?.spawn(command)?;
        let child = &mut tree.child;
        let pipes = (child.stdin().take(), child.stdout().take(), child.stderr().take());
        let (Some(stdin), Some(stdout), Some(stderr)) = pipes else {
            return Err(io::Error::other("its standard streams are not open"));
        };
        let stop = CancellationToken::new();
        let (sender, epitaph) = watch::channel(None);
        let supervision = supervise(tree, stderr, stop.clone());
        tokio::spawn(async move { sender.send(Some(supervision.await)) });
        Ok((Self { stop: stop.drop_guard(), epitaph }, stdout, stdin))
    }

    /// Returns when its processes are gone, with how it ended and the last that it wrote to stderr.
    pub(super) async fn stop(&self) -> String {
        self.stop.token().cancel();
        let mut epitaph = self.epitaph.clone();
        let ended = epitaph.wait_for(Option::is_some).await;
        ended.ok().and_then(|epitaph| epitaph.clone()).unwrap_or_default()
    }
}

/// Kills the rest of the tree when the server exits, so that no child keeps its output open.
async fn supervise(
    mut tree: ProcessTree,
    mut stderr: ChildStderr,
    stop: CancellationToken,
) -> String {
    let killed = CancellationToken::new();
    let run = async {
        let status = match stop.run_until_cancelled(tree.wait()).await {
            Some(status) => Some(status),
            None => timeout(GRACE, tree.wait()).await.ok(),
        };
        if status.is_none() {
            tree.terminate();
            let _ = timeout(GRACE, tree.wait()).await;
        }
        tree.kill().await;
        killed.cancel();
        status.and_then(Result::ok)
    };
    let mut tail = Vec::new();
    let listen = async {
        tokio::select! {
            () = keep_tail(&mut stderr, &mut tail) => {}
            () = async { killed.cancelled().await; tokio::time::sleep(GRACE).await } => {}
        }
    };
    let (status, ()) = tokio::join!(run, listen);

    let failure = status.filter(|status| !status.success());
    let mut epitaph = failure.map(|status| format!(" It ended with {status}.")).unwrap_or_default();
    if !tail.trim_ascii().is_empty() {
        epitaph.push_str(" Its standard error ends:\n");
        epitaph.push_str(&String::from_utf8_lossy(tail.trim_ascii()));
    }
    epitaph
}

async fn keep_tail(stderr: &mut ChildStderr, tail: &mut Vec<u8>) {
    let mut buffer = vec![0; KEPT_STDERR_BYTES];
    while let Ok(length @ 1..) = stderr.read(&mut buffer).await {
        tail.extend_from_slice(&buffer[..length]);
        tail.drain(..tail.len().saturating_sub(KEPT_STDERR_BYTES));
    }
}
