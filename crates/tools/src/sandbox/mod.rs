//! The sandbox that commands run in.
//!
//! It uses only what the Linux kernel has, so there is no program to install:
//!
//! - Namespaces give a command its own file tree, processes and network. `layout` decides what is in
//!   the tree, and mounts keep the files that exist from being read or changed.
//! - A mount cannot guard a name that does not exist yet. So Landlock forbids the command to create
//!   any file, seccomp hands each attempt to the `broker`, and that creates the file if its name is
//!   harmless.
//! - One thread for each command is the broker, and measures its `usage`.
//! - While a conversation has a command in the background, its commands have one `shared` network
//!   and temporary folder. Each still has a file tree and processes of its own.

#[cfg(target_os = "linux")]
mod linux;

use std::{env, path::PathBuf, process::ExitStatus, sync::Arc};

#[cfg(target_os = "linux")]
pub(crate) use linux::{Shared, check, limit_writes_of_thread, run};
#[cfg(not(target_os = "linux"))]
pub(crate) use unsupported::{Shared, check, limit_writes_of_thread, run};

use crate::protection::Protection;

/// What a command may do, beside reading the system and toolchains.
#[cfg_attr(not(target_os = "linux"), expect(dead_code))]
pub(crate) struct Policy {
    pub(crate) root: PathBuf,
    pub(crate) protection: Protection,
    pub(crate) readable: Vec<PathBuf>,
    /// Readable too, even if they are on the list of secrets.
    pub(crate) revealed: Vec<PathBuf>,
    pub(crate) writable: Vec<PathBuf>,
    /// In place of a private temporary folder.
    pub(crate) temporary: Option<PathBuf>,
    pub(crate) network: bool,
    pub(crate) limits: Limits,
    /// In place of a network and temporary folders of its own.
    pub(crate) shared: Option<Arc<Shared>>,
    /// It runs for so long that people may replace the files that mounts guard.
    pub(crate) is_lasting: bool,
}

impl Policy {
    pub(crate) fn writable_without_sandbox(self) -> Vec<PathBuf> {
        [vec![self.root, self.temporary.unwrap_or_else(env::temp_dir)], self.writable].concat()
    }
}

/// `None` is the default.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Limits {
    pub(crate) memory: Option<u64>,
    pub(crate) processes: Option<u32>,
}

#[cfg_attr(not(target_os = "linux"), expect(dead_code))]
pub(crate) enum Limit {
    Memory(u64),
    Processes(u32),
    /// This file holds keys and was replaced, so that it is no longer hidden.
    Exposed(PathBuf),
}

/// How a command ended. All of its processes are gone.
pub(crate) struct Ending {
    pub(crate) status: ExitStatus,
    /// What it was stopped for.
    pub(crate) exceeded: Option<Limit>,
    /// The first path that it was not allowed to create or move.
    pub(crate) refused: Option<PathBuf>,
    /// The files that it read as blank, in whole or in part.
    pub(crate) hidden: Vec<PathBuf>,
}

#[cfg(not(target_os = "linux"))]
mod unsupported {
    use std::{io, path::PathBuf};

    use tokio_util::sync::CancellationToken;

    use super::{Ending, Limits, Policy};
    use crate::shell::Variables;

    pub(crate) struct Shared;

    impl Shared {
        pub(crate) async fn create(_: Limits) -> io::Result<Self> {
            Err(io::ErrorKind::Unsupported.into())
        }
    }

    pub(crate) fn check() -> Result<(), String> {
        Err("it needs Linux".into())
    }

    pub(crate) fn limit_writes_of_thread(_: &[PathBuf]) -> io::Result<()> {
        Ok(())
    }

    pub(crate) async fn run(
        _: Policy,
        _: String,
        _: Variables,
        _: io::PipeWriter,
        _: &CancellationToken,
    ) -> io::Result<Ending> {
        Err(io::ErrorKind::Unsupported.into())
    }
}
