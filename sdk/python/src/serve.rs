//! The durable server, with Python's agents in it.

use std::{future::ready, io, path::PathBuf, sync::Arc};

use pyo3::prelude::*;
use runstream::Host;
use runstream_server::{
    ServerError,
    section::{Address, Section},
};
use runstream_store::Location;
use serde_json::{Value, json};
use tracing::{Level, Metadata};
use tracing_subscriber::{
    filter::Targets,
    fmt::{self, MakeWriter},
    prelude::*,
};

use crate::{
    agent::Agent,
    job::{Channel, Job},
    outcome::{Failure, read},
    process::Process,
    session::open_store,
};

/// Serves until the job is cancelled or left. `settings` go before those in the first agent's file.
#[pyfunction]
pub(crate) fn serve(
    caller: u64,
    agents: Vec<PyRef<'_, Agent>>,
    settings: &str,
    store: Option<PathBuf>,
    api_key: Option<String>,
    verbose: bool,
) -> PyResult<Job> {
    let lazy_agents: Vec<_> = agents.iter().map(|agent| agent.0.clone()).collect();
    let config =
        lazy_agents.first().ok_or_else(|| Failure::config("There is no agent."))?.config.clone();
    let section = read::<Section>(settings)?.or(config.server_section().map_err(Failure::from)?);
    let mut keys = section.read_keys().map_err(Failure::config)?;
    keys.extend(
        api_key.filter(|key| keys.iter().all(|it| it.1 != *key)).map(|key| ("default".into(), key)),
    );
    log_to_python(if verbose { Level::INFO } else { Level::WARN });
    Ok(Job::new(caller, async move |channel: Arc<Channel>| {
        let place = section.store(&config, store).map_err(Failure::config)?;
        let location = Location::new(place.as_os_str()).map_err(Failure::config)?;
        section.check_against(location).map_err(Failure::config)?;
        let mut host = Host::builder(open_store(&place).await?);
        for lazy in &lazy_agents {
            host = host.agent(lazy.agent().await?);
        }
        let Address(address) = section.listen.unwrap_or_default();
        let listening =
            section.server(&config, host, keys).listen(address).await.map_err(explain)?;
        let url = json!(format!("http://{}", listening.address()));
        channel.on_command(move |_| ready(Ok(url.clone())));
        let stop = async {
            channel.cancelled.run_until_cancelled(channel.left.cancelled()).await;
        };
        listening.serve(stop).await;
        Ok(Value::Null)
    }))
}

fn explain(error: ServerError) -> Failure {
    match error {
        ServerError::NeedsKey(_) => Failure::config(format_args!(
            "{error} Pass `api_key`, set RUNSTREAM_API_KEY, or listen on 127.0.0.1."
        )),
        ServerError::CannotTellAccounts(_) => {
            Failure::config(format_args!("{error} Pass `api_key`, or set RUNSTREAM_API_KEY."))
        }
        ServerError::Listen(..) => Failure::request("cannot_listen", error),
        ServerError::Host(error) => error.into(),
        other => Failure::config(other),
    }
}

/// The first server of a process sets the level.
fn log_to_python(level: Level) {
    let lines = fmt::layer().without_time().with_level(false).with_target(false);
    let wanted = Targets::new().with_default(Level::WARN).with_target("runstream", level);
    // The MCP library quotes what servers send, which may repeat a credential.
    let wanted = wanted.with_target("rmcp", tracing_subscriber::filter::LevelFilter::OFF);
    let _ = tracing_subscriber::registry().with(lines.with_writer(Line(0))).with(wanted).try_init();
}

/// Takes one line at this level of Python's `logging`.
struct Line(u8);

impl MakeWriter<'_> for Line {
    type Writer = Self;

    fn make_writer(&self) -> Self {
        Self(self.0)
    }

    fn make_writer_for(&self, metadata: &Metadata<'_>) -> Self {
        Self(match *metadata.level() {
            Level::ERROR => 40,
            Level::WARN => 30,
            _ => 20,
        })
    }
}

impl io::Write for Line {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        Process::current().calls.log(self.0, String::from_utf8_lossy(line).trim_end().into());
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
