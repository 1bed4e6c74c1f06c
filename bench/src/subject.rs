//! A program that reads agent runs from the mock, and reports what that cost it.
//!
//! Every subject, in any language, takes `UPSTREAM STREAMS WARM_UP PROMPT STALL_MS`. It runs the
//! warm-up prompt once, then the prompt `STREAMS` times at once, and prints a [`Cost`] for the latter.
//! With a stall, it stops reading at the first text, waits that long, and reports.

use std::{ffi::OsString, path::PathBuf, process::Command};

use anyhow::{Result, ensure};
use clap::Args;
use runstream::Dialect;

use crate::{
    process::Cost,
    workload::{Content, Workload},
};

/// Long enough for an eager reader to take in many megabytes.
const STALL_MS: u64 = 2000;

#[derive(Args)]
pub(crate) struct Job {
    pub(crate) upstream: String,
    pub(crate) streams: u64,
    pub(crate) warm_up: Workload,
    pub(crate) workload: Workload,
    pub(crate) stall_ms: u64,
}

pub(crate) struct Subject {
    command: Vec<OsString>,
    upstream: String,
    authority: Option<PathBuf>,
}

impl Subject {
    pub(crate) fn new(upstream: &str, command: impl IntoIterator<Item: Into<OsString>>) -> Self {
        let command = command.into_iter().map(Into::into).collect();
        Self { command, upstream: upstream.into(), authority: None }
    }

    /// One of this program's own readers.
    pub(crate) fn own(upstream: &str, reader: &str, dialect: Dialect) -> Result<Self> {
        let arguments = ["read", reader, dialect.name()].map(PathBuf::from);
        Ok(Self::new(upstream, [std::env::current_exe()?].into_iter().chain(arguments)))
    }

    /// For an upstream with TLS, the file of its certificate authority.
    pub(crate) fn trusting(self, authority: PathBuf) -> Self {
        Self { authority: Some(authority), ..self }
    }

    pub(crate) fn cost(&self, streams: u64, workload: Workload) -> Result<Cost> {
        let cost = self.run(streams, workload, 0)?;
        let (got, sent) = (cost.text_bytes, streams * workload.text_bytes());
        ensure!(got == sent, "{:?} got {got} of {sent} bytes of {workload}", self.command);
        Ok(cost)
    }

    /// Its cost while the mock has `deltas` to send and the consumer takes none.
    pub(crate) fn stalled(&self, deltas: u64) -> Result<Cost> {
        let cost = self.run(1, Workload::burst(Content::Words, deltas), STALL_MS)?;
        ensure!(cost.text_bytes > 0, "{:?} stalled before its first text", self.command);
        Ok(cost)
    }

    fn run(&self, streams: u64, workload: Workload, stall_ms: u64) -> Result<Cost> {
        let warm_up = Workload::burst(workload.content, workload.deltas.min(10));
        let mut command = Command::new(&self.command[0]);
        command.envs(self.authority.iter().map(|file| ("SSL_CERT_FILE", file)));
        command.args(&self.command[1..]).arg(&self.upstream).arg(streams.to_string());
        Cost::of(command.args([warm_up.to_string(), workload.to_string(), stall_ms.to_string()]))
    }
}
