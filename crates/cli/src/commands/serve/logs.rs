//! The server's log, on standard error.

use std::io::{self, IsTerminal};

use tracing_appender::non_blocking::{NonBlockingBuilder, WorkerGuard};
use tracing_subscriber::{
    filter::{LevelFilter, Targets},
    fmt,
    prelude::*,
};

/// Lines that may wait for whoever reads the log. More are dropped, so that no run waits.
const BACKLOG: usize = 10_000;

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Log")]
pub(crate) struct Logs {
    /// What to log: a level, or a list such as warn,runstream_server=debug
    #[arg(
        long,
        value_name = "FILTER",
        env = "RUNSTREAM_LOG",
        default_value = "warn,runstream=info"
    )]
    log: Targets,
    /// How to write it [default: text on a terminal, json elsewhere]
    #[arg(long, value_name = "FORMAT")]
    log_format: Option<Format>,
}

impl Logs {
    /// Dropping the guard writes the last lines.
    pub(crate) fn start(&self) -> WorkerGuard {
        let queue = NonBlockingBuilder::default().buffered_lines_limit(BACKLOG);
        let (writer, guard) = queue.finish(io::stderr());
        let lines = fmt::layer().with_writer(writer).with_target(false);
        let usual = if io::stderr().is_terminal() { Format::Text } else { Format::Json };
        let lines = match self.log_format.unwrap_or(usual) {
            Format::Text => lines.boxed(),
            Format::Json => lines.json().flatten_event(true).boxed(),
        };
        // The MCP library quotes what servers send, which may repeat a credential.
        let safe =
            Targets::new().with_default(LevelFilter::TRACE).with_target("rmcp", LevelFilter::OFF);
        tracing_subscriber::registry().with(lines).with(self.log.clone()).with(safe).init();
        guard
    }
}
