//! `runstream serve`

pub(super) mod logs;
mod memory;

use std::{
    io::{self, Write},
    path::PathBuf,
};

use runstream::{Config, Format, Host};
use runstream_server::{
    ServerBuilder, ServerError,
    section::{Address, Section},
};
use runstream_store::Location;
use rustix::process::{Resource, Rlimit, Signal, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};

use self::logs::Logs;
use crate::{
    commands::store::locate,
    exit::{CANCELLED, Exit, Outcome},
    setup::{Setup, mention_starter_model, mention_unused_files},
};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Where to listen; any address but loopback needs an API key, such as one in
    /// RUNSTREAM_API_KEY [default: 127.0.0.1:7373]
    #[arg(long, value_name = "ADDR", env = "RUNSTREAM_LISTEN", value_parser = address)]
    listen: Option<Address>,
    /// The SQLite file that keeps the runs, or the postgres:// URL of a database that many servers
    /// share [default: .runstream/runs.db]
    #[arg(long, value_name = "PATH|URL", env = "RUNSTREAM_STORE", hide_env_values = true)]
    store: Option<PathBuf>,
    /// Serve the agent that already runs at this address, under the name `default`
    #[arg(long, value_name = "URL", requires = "format", conflicts_with_all = ["base_url", "root", "allow", "max_steps", "max_retries"])]
    upstream: Option<String>,
    /// What the upstream speaks: ai-sdk, ag-ui, openai-chat or openai-responses
    #[arg(long, value_name = "FORMAT", requires = "upstream")]
    format: Option<Format>,
    /// Let pages from an origin such as http://localhost:3000 call the server; can be repeated
    #[arg(long, value_name = "ORIGIN")]
    allow_origin: Vec<String>,
    #[command(flatten)]
    setup: Setup,
    #[command(flatten)]
    logs: Logs,
}

fn address(text: &str) -> Result<Address, &'static str> {
    text.to_owned().try_into()
}

pub(crate) async fn execute(args: Args) -> Outcome {
    let mut config = args.setup.config()?;
    if let Some((url, format)) = args.upstream.clone().zip(args.format) {
        config = config.upstream(url, format)?;
    }
    let section: Section = config.server_section()?;
    let _logging = args.logs.start();
    let outcome = serve(&args, &config, &section).await;
    config.shutdown().await;
    outcome
}

async fn serve(args: &Args, config: &Config, section: &Section) -> Outcome {
    let keys = section.read_keys().map_err(Exit::Misused)?;
    config.agent_names().take(1).for_each(|name| mention_starter_model(config, name));
    for name in config.agent_names() {
        mention_unused_files(config, name).await;
    }
    let place = section.store(config, args.store.clone()).map_err(Exit::Failed)?;
    let location = locate(&place)?;
    section.check_against(location).map_err(Exit::Misused)?;
    let store = location.open().await.map_err(|why| Exit::Failed(why.to_string()))?;
    let guarded = match location {
        Location::File(_) => config.clone(),
        Location::Postgres(_) => config.clone().hide_env("PGPASSWORD"),
    };
    let agents = guarded.agents().await?;
    let cannot_listen = |why| Exit::Failed(format!("Cannot listen for signals: {why}."));
    let stop = stop_signal().map_err(cannot_listen)?;
    // With a handler, a limit on file size fails the write instead of killing the process.
    let _too_large = signal(SignalKind::from_raw(Signal::XFSZ.as_raw())).map_err(cannot_listen)?;
    raise_open_file_limit();
    memory::return_large_buffers();

    let server = section.server(config, Host::builder(store).agents(agents), keys);
    let server = args.allow_origin.iter().fold(server, ServerBuilder::allow_origin);
    let Address(address) = args.listen.or(section.listen).unwrap_or_default();
    let listening = server.listen(address).await.map_err(|error| match error {
        ServerError::NeedsKey(_) => Exit::misused(format!(
            "{error} Set RUNSTREAM_API_KEY or `[server.keys]`, or listen on 127.0.0.1."
        )),
        ServerError::CannotTellAccounts(_) => Exit::misused(format!(
            "{error} Set RUNSTREAM_API_KEY to one, such as `openssl rand -hex 24` makes."
        )),
        ServerError::Config(why) => Exit::Misused(why),
        other => Exit::Failed(other.to_string()),
    })?;
    // A server has no need of its standard output, which may be closed.
    let _ = writeln!(io::stdout(), "Listening on http://{}", listening.address());
    tracing::info!(address = %listening.address(), store = %location, "listening");
    listening.serve(stop).await;
    Ok(())
}

/// Resolves at the first SIGTERM or SIGINT. A Ctrl-C after that ends the process at once.
pub(super) fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        tokio::spawn(async move {
            interrupt.recv().await;
            std::process::exit(CANCELLED.into())
        });
    })
}

/// The usual soft limit of 1,024 would allow only some hundreds of live runs.
fn raise_open_file_limit() {
    const ENOUGH: u64 = 1 << 17;
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let current = current.map(|current| current.max(maximum.unwrap_or(ENOUGH).min(ENOUGH)));
    if let Err(error) = setrlimit(Resource::Nofile, Rlimit { current, maximum }) {
        tracing::warn!(%error, "cannot raise the limit on open files");
    }
}
