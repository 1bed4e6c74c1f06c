//! `runstream mcp serve`

use std::{path::PathBuf, time::Duration};

use runstream::{Config, Host};
use runstream_server::Server;
use runstream_store::Location;

use crate::{
    commands::{
        serve::{logs::Logs, stop_signal},
        store::locate,
    },
    exit::{Exit, Outcome},
    setup::{Setup, mention_starter_model},
};

/// Clients kill a server that is slow to leave, and the calls have been cancelled by then.
const GRACE: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub(crate) struct Args {
    /// An agent to offer; can be repeated [default: all]
    #[arg(short, long, value_name = "NAME")]
    agent: Vec<String>,
    /// The SQLite file that keeps the conversations [default: one that is deleted at the end]
    #[arg(long, value_name = "PATH")]
    store: Option<PathBuf>,
    #[command(flatten)]
    setup: Setup,
    #[command(flatten)]
    logs: Logs,
}

pub(crate) async fn execute(mut args: Args) -> Outcome {
    if let Some(place) = &mut args.store {
        // Servers on the same database would take this process's runs, and use their own tools.
        let Location::File(file) = locate(place)? else {
            return Err(Exit::misused(
                "--store takes a file. For PostgreSQL, use `runstream serve`.",
            ));
        };
        *place = std::path::absolute(file)?;
    }
    args.setup.enter_project()?;
    let config = args.setup.config()?;
    let _logging = args.logs.start();
    let outcome = serve(args, &config).await;
    config.shutdown().await;
    outcome
}

async fn serve(Args { agent: mut names, store, .. }: Args, config: &Config) -> Outcome {
    let failed = |why: &dyn ToString| Exit::Failed(why.to_string());
    if names.is_empty() {
        names.extend(config.agent_names().map(String::from));
    }
    names.sort();
    names.dedup();
    let mut agents = Vec::new();
    for name in &names {
        mention_starter_model(config, name);
        agents.push(config.agent(name).await?);
    }
    let stop = stop_signal()?;

    // Each window of an editor starts a server of its own, and only one can have an SQLite file.
    let private = std::os::unix::fs::PermissionsExt::from_mode(0o700);
    let folder =
        tempfile::Builder::new().prefix("runstream-mcp-").permissions(private).tempdir()?;
    let place = store.unwrap_or_else(|| folder.path().join("runs.db"));
    let store = locate(&place)?.open().await.map_err(|why| failed(&why))?;
    // A client may start a server only to ask for its version, and then kill it. That one must not
    // begin the tools of a run that a crash has left.
    let host = Host::builder(store).agents(agents).recover(false);
    let server = Server::builder(host).shutdown_grace(GRACE).start().await;
    let server = server.map_err(|why| failed(&why))?;
    let outcome = server.serve_mcp_stdio(stop).await;
    server.shutdown().await;
    outcome.map_err(|why| Exit::Failed(format!("The MCP client could not be served: {why}.")))
}
