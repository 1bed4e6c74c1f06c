//! Starting the servers that are measured, each warmed by one short run.

use std::{fs, net::TcpListener, process::Command};

use anyhow::{Context, Result};
use tempfile::TempDir;

use super::load::Api;
use crate::{
    Bench,
    process::{self, Service},
    workload::{Content, Workload},
};

pub(super) const SQLITE: &str = "runs.db";
/// Variables and their values, which are keys to a server whose settings name them.
pub(super) const KEYS: [(&str, &str); 2] =
    [("FIRST_KEY", "the-first-owners-key"), ("SECOND_KEY", "the-second-owners-key")];

/// The shipped binary on a store of its own.
pub(super) struct Server {
    pub(super) service: Service,
    pub(super) api: Api,
    folder: TempDir,
}

impl Server {
    pub(super) async fn start(bench: &Bench) -> Result<Self> {
        let server = Self::on(bench, SQLITE, "")?;
        warm(&server.api).await?;
        Ok(server)
    }

    /// `settings` go on from the table of the default agent.
    pub(super) fn on(bench: &Bench, store: &str, settings: &str) -> Result<Self> {
        let folder = folder(bench)?;
        let upstream = &bench.upstream;
        let config = format!(
            "[providers.mock]\napi = 'openai-chat'\nbase_url = '{upstream}'\n\
             [agents.default]\nmodel = 'mock:bench'\ntools = ['glob']\nmax_steps = 10000\n\
             {settings}"
        );
        fs::write(folder.path().join("runstream.toml"), config)?;
        Self::in_folder(bench, folder, store)
    }

    /// A new process on the same SQLite store, whose peak of memory owes nothing to earlier work.
    pub(super) async fn restart(self, bench: &Bench) -> Result<Self> {
        let server = self.reopen(bench)?;
        warm(&server.api).await?;
        Ok(server)
    }

    /// As [`Server::restart`], with no run to warm it.
    pub(super) fn reopen(self, bench: &Bench) -> Result<Self> {
        self.service.stop()?;
        Self::in_folder(bench, self.folder, SQLITE)
    }

    fn in_folder(bench: &Bench, folder: TempDir, store: &str) -> Result<Self> {
        let mut command = Command::new(&bench.binary);
        command.current_dir(&folder).env_clear().envs(KEYS);
        command.args(["serve", "--listen", "127.0.0.1:0", "--store", store]);
        command.args(["--config", "runstream.toml"]);
        let service = Service::start(command)?;
        Ok(Self { api: Api::new(&service.url)?, service, folder })
    }

    /// Stops it, and gives the size of its files.
    pub(super) fn stop(self) -> Result<f64> {
        self.service.stop()?;
        let sizes = fs::read_dir(&self.folder)?.map(|file| anyhow::Ok(file?.metadata()?.len()));
        Ok(sizes.sum::<Result<u64>>()? as f64)
    }
}

pub(super) async fn relay(bench: &Bench) -> Result<Service> {
    warmed(Service::start(process::this(&["relay", &bench.upstream])?)?).await
}

/// nginx as a streaming proxy to the mock, in one process.
pub(super) async fn nginx(bench: &Bench) -> Result<(Service, TempDir)> {
    let (folder, address) = (folder(bench)?, TcpListener::bind("127.0.0.1:0")?.local_addr()?);
    let temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
        .map(|kind| format!("{kind}_temp_path {kind};"))
        .concat();
    let config = format!(
        "daemon off; master_process off; pid nginx.pid; events {{ worker_connections 8192; }}
         http {{ access_log off; {temporary} server {{ listen {address};
           location / {{ proxy_pass {}; proxy_http_version 1.1; proxy_buffering off; }} }} }}",
        bench.upstream
    );
    fs::write(folder.path().join("nginx.conf"), config)?;
    let mut command = Command::new("nginx");
    command.args(["-e", "stderr", "-c", "nginx.conf", "-p"]).arg(folder.path());
    Ok((warmed(Service::start_on(command, address)?).await?, folder))
}

/// It lies beside the binary, as the temporary folder may be in memory.
pub(super) fn folder(bench: &Bench) -> Result<TempDir> {
    Ok(tempfile::tempdir_in(bench.binary.parent().context("no folder")?)?)
}

async fn warmed(service: Service) -> Result<Service> {
    warm(&Api::new(&service.url)?).await?;
    Ok(service)
}

async fn warm(api: &Api) -> Result<()> {
    api.load(1, Workload::burst(Content::Words, 10)).await.map(drop)
}
