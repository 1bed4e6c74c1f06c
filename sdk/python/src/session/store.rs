//! This process's one connection to a store.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use pyo3::prelude::*;
use runstream::{CancellationToken, Host, Tenant};
use runstream_agent::Caller;
use runstream_store::Location;
use serde_json::Value;
use tokio::sync::Mutex;
use tokio_util::task::TaskTracker;

use super::Worker;
use crate::{
    agent::Agent,
    calls::CallerGuard,
    job::Job,
    outcome::{Failure, Outcome, read},
    process::Owned,
    records,
};

/// How long running tools get when the store is closed.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(2);
/// The owner that a server with no keys has, so that it can serve these sessions.
pub(super) const OWNER: &str = "default";

pub(crate) async fn open_store(place: &Path) -> Outcome<Arc<dyn runstream_store::Store>> {
    let location = Location::new(place.as_os_str()).map_err(Failure::config)?;
    location.open().await.map_err(|why| Failure::request("store_unavailable", why))
}

/// A store that is open, and a host on it that takes only the runs that it is told to.
#[derive(Clone)]
pub(super) struct Connection {
    pub(super) rows: Arc<dyn runstream_store::Store>,
    pub(super) host: Host,
    pub(super) tenant: Tenant,
    /// Closing waits for these, since each keeps the store open.
    pub(super) tasks: TaskTracker,
    pub(super) closing: CancellationToken,
}

#[pyclass(frozen, module = "runstream._native")]
#[derive(Clone)]
pub(crate) struct Store {
    place: PathBuf,
    /// `None` before its first use, and after it is closed.
    connection: Arc<Owned<Mutex<Option<Connection>>>>,
}

impl Store {
    pub(super) async fn connect(&self) -> Outcome<Connection> {
        let mut open = self.connection.lock().await;
        if let Some(connection) = &*open {
            return Ok(connection.clone());
        }
        let rows = open_store(&self.place).await?;
        let host = Host::builder(rows.clone()).recover(false).start().await?;
        let connection = Connection {
            rows,
            tenant: host.tenant(OWNER),
            host,
            tasks: TaskTracker::new(),
            closing: CancellationToken::new(),
        };
        Ok(open.insert(connection).clone())
    }
}

#[pymethods]
impl Store {
    #[new]
    fn new(place: PathBuf) -> PyResult<Self> {
        Location::new(place.as_os_str()).map_err(Failure::config)?;
        Ok(Self { place, connection: Arc::new(Owned::new(Mutex::new(None))) })
    }

    /// Continues the agent's turns that have lost their process, until the store is closed.
    fn recover(&self, agent: &Agent, caller: u64) -> PyResult<Job> {
        let (store, agent, caller) = (self.clone(), agent.0.built()?, CallerGuard(Caller(caller)));
        Ok(Job::once(async move {
            let connection = store.connect().await?;
            let worker = Worker::new(connection.clone(), agent, caller);
            connection.tasks.spawn(connection.closing.run_until_cancelled_owned(worker.recover()));
            Ok(Value::Null)
        }))
    }

    fn records(&self, request: &str, content: Option<Vec<u8>>) -> PyResult<Job> {
        let (store, request) = (self.clone(), read::<records::Request>(request)?);
        Ok(Job::once(async move {
            request.ask_store(store.connect().await?.tenant, content.unwrap_or_default()).await
        }))
    }

    /// Lets go of the store until its next use. Unfinished turns are left for another process.
    fn close(&self) -> Job {
        let store = self.clone();
        Job::once(async move {
            let mut open = store.connection.lock().await;
            if let Some(Connection { host, tasks, closing, .. }) = open.take() {
                closing.cancel();
                host.shutdown(SHUTDOWN_GRACE).await;
                tasks.close();
                tokio::time::timeout(SHUTDOWN_GRACE, tasks.wait()).await.ok();
            }
            Ok(Value::Null)
        })
    }
}
