//! The `runstream` command.

mod commands;
mod exit;
mod interrupts;
mod remote;
mod saved;
mod setup;
mod view;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::{commands::*, exit::Outcome};

const EXIT_STATUS: &str =
    "Exit status: 0 completed, 1 failed, 2 wrong call or configuration, 130 cancelled.";

/// Run AI agents as streams of events that you can watch, save and resume.
#[derive(Parser)]
#[command(name = "runstream", version, after_help = EXIT_STATUS, max_term_width = 100)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run an agent on one prompt
    #[command(after_help = EXIT_STATUS)]
    Run(run::Args),
    /// Hold a conversation with an agent
    Chat(chat::Args),
    /// Serve the agents over HTTP, with runs that outlive the connection and the process
    Serve(serve::Args),
    /// Work with the Model Context Protocol
    #[command(subcommand)]
    Mcp(mcp::Command),
    /// List a server's runs
    Runs(runs::Args),
    /// Show a run on a server, live or ended; Ctrl-C leaves it going
    #[command(after_help = EXIT_STATUS)]
    Tail(tail::Args),
    /// Cancel a run on a server
    Cancel(cancel::Args),
    /// Approve, deny or answer a call that a run on a server waits for
    Approve(approve::Args),
    /// Back up an SQLite store, or move it to PostgreSQL
    #[command(subcommand)]
    Store(store::Args),
    /// Show a log that `run --json` saved
    Replay(replay::Args),
    /// Write a commented runstream.toml
    Init(init::Args),
    /// Let a folder's runstream.toml start programs, choose addresses and widen permissions
    Trust(trust::Args),
    /// Check the configuration, and try its keys, models and MCP servers
    Check(check::Args),
    /// Print a shell's completion script
    Completions(completions::Args),
}

impl Command {
    async fn execute(self) -> Outcome {
        match self {
            Self::Run(args) => run::execute(args).await,
            Self::Chat(args) => chat::execute(args).await,
            Self::Serve(args) => serve::execute(args).await,
            Self::Mcp(command) => mcp::execute(command).await,
            Self::Runs(args) => runs::execute(args).await,
            Self::Tail(args) => tail::execute(args).await,
            Self::Cancel(args) => cancel::execute(args).await,
            Self::Approve(args) => approve::execute(args).await,
            Self::Store(args) => store::execute(args).await,
            Self::Replay(args) => replay::execute(&args),
            Self::Init(args) => init::execute(&args),
            Self::Trust(args) => trust::execute(&args),
            Self::Check(args) => check::execute(args).await,
            Self::Completions(args) => completions::execute(&args),
        }
    }
}

fn main() -> ExitCode {
    let command = Cli::parse().command;
    let outcome = tokio::runtime::Runtime::new().map_err(Into::into).and_then(|runtime| {
        let outcome = runtime.block_on(command.execute());
        // A thread may still be blocked on standard input.
        runtime.shutdown_background();
        outcome
    });
    exit::report(outcome)
}
