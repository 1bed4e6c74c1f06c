//! `runstream mcp`

mod serve;

use crate::exit::Outcome;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Offer the agents as tools to the MCP client that starts this command
    Serve(serve::Args),
}

pub(crate) async fn execute(command: Command) -> Outcome {
    match command {
        Command::Serve(args) => serve::execute(args).await,
    }
}
