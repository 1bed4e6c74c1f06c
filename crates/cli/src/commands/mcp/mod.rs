//! `runstream mcp`

mod login;
mod serve;

use crate::exit::Outcome;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Sign in to an MCP server in your browser
    Login(login::Args),
    /// Delete the tokens that a sign-in has left on this machine
    Logout(login::Args),
    /// Offer the agents as tools to the MCP client that starts this command
    Serve(serve::Args),
}

pub(crate) async fn execute(command: Command) -> Outcome {
    match command {
        Command::Login(args) => login::login(args).await,
        Command::Logout(args) => login::logout(args).await,
        Command::Serve(args) => serve::execute(args).await,
    }
}
