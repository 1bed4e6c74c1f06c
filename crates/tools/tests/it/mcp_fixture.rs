//! An MCP server that a test owns, over either transport.

use std::{ffi::OsString, fs, path::PathBuf, process::Stdio};

use runstream_tools::{McpConnection, McpServer};
use rustix::process::{Pid, Signal, kill_process, test_kill_process};
use serde_json::Value;
use tempfile::NamedTempFile;
use tokio::process::{Child, Command};

use crate::support::{Outcome, Trial, eventually};

/// It serves HTTP if it has `$PORT`, and writes what a test cannot see into the file `$NOTES`.
pub(crate) struct Fixture {
    /// The program and its arguments.
    command: Vec<OsString>,
    variables: Vec<(&'static str, OsString)>,
    pub(crate) folder: PathBuf,
    pub(crate) notes: NamedTempFile,
    /// The HTTP server, which is ours to start.
    pub(crate) process: Option<Child>,
    pub(crate) server: McpServer,
}

impl Fixture {
    pub(crate) fn stdio(
        folder: PathBuf,
        command: impl IntoIterator<Item: Into<OsString>>,
        mut variables: Vec<(&'static str, OsString)>,
    ) -> Self {
        let command: Vec<OsString> = command.into_iter().map(Into::into).collect();
        let notes = NamedTempFile::new().unwrap();
        variables.push(("NOTES", notes.path().into()));
        let server = McpServer::stdio("all", &command[0]).args(&command[1..]).cwd(&folder);
        let server = variables.iter().fold(server, |server, (name, it)| server.env(*name, it));
        Self { command, variables, folder, notes, process: None, server }
    }

    pub(crate) async fn over_http(mut self, arguments: &[&str]) -> Self {
        self.command.extend(arguments.iter().map(Into::into));
        let port = self.listen("0").await;
        self.server = McpServer::http("all", format!("http://127.0.0.1:{port}/mcp"));
        self
    }

    async fn listen(&mut self, port: &str) -> String {
        fs::write(&self.notes, "").unwrap();
        let mut server = Command::new(&self.command[0]);
        server.args(&self.command[1..]).current_dir(&self.folder).kill_on_drop(true);
        server.envs(self.variables.clone()).env("PORT", port);
        self.process = Some(server.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap());
        self.noted("port ").await
    }

    /// Kills the server, and starts it again if it is ours to start.
    pub(crate) async fn restart(&mut self) {
        if let Some(process) = &mut self.process {
            process.kill().await.unwrap();
            let port = self.noted("port ").await;
            self.listen(&port).await;
        } else {
            let pid = self.pid().await;
            kill_process(pid, Signal::KILL).unwrap();
            eventually("the server's end", || test_kill_process(pid).err()).await;
        }
    }

    /// The rest of the latest note that starts like this.
    pub(crate) async fn noted(&self, start: &str) -> String {
        let find = || {
            let notes = fs::read_to_string(&self.notes).unwrap();
            notes.lines().rev().find_map(|line| line.strip_prefix(start)).map(str::to_owned)
        };
        eventually(start, find).await
    }

    /// How many notes start like this.
    pub(crate) fn count(&self, start: &str) -> usize {
        fs::read_to_string(&self.notes).unwrap().lines().filter(|it| it.starts_with(start)).count()
    }

    pub(crate) async fn pid(&self) -> Pid {
        Pid::from_raw(self.noted("pid ").await.parse().unwrap()).unwrap()
    }
}

pub(crate) fn start(connection: &McpConnection, tool: &str, arguments: Value) -> Trial {
    Trial::of(connection.tools(), &format!("all__{tool}"), arguments)
}

pub(crate) async fn call(connection: &McpConnection, tool: &str, arguments: Value) -> Outcome {
    start(connection, tool, arguments).finish().await
}
