use std::{fmt, sync::Arc, time::Duration};

use runstream_agent::Agent;
use runstream_protocol::api::AgentInfo;
use runstream_store::Store;
use tokio::{sync::Mutex, task::JoinSet, time::timeout};

use crate::{
    Health, HostBuilder, HostError, Stats, Tenant,
    node::{Node, Phase},
};

/// How long a shutdown waits for its last commits, once the grace period is over.
const LAST_COMMITS: Duration = Duration::from_secs(3);

/// Runs agents with their logs in a store, so that runs outlive their readers and the process.
///
/// Clones share one host. Dropping the last of them, and of its tenants and readers, stops all work
/// as a crash would; [`Host::shutdown`] is the gentle way.
#[derive(Clone)]
pub struct Host {
    pub(crate) node: Arc<Node>,
    life: Arc<Life>,
}

/// Only handles hold this, and no task, so the last handle to go aborts the tasks.
struct Life {
    secret: [u8; 32],
    tasks: Mutex<Tasks>,
}

struct Tasks {
    work: JoinSet<()>,
    upkeep: JoinSet<()>,
}

impl Host {
    /// Begins a host that keeps its runs in `store`.
    pub fn builder(store: impl Store) -> HostBuilder {
        HostBuilder::new(Arc::new(store))
    }

    pub(crate) fn new(
        node: Arc<Node>,
        secret: [u8; 32],
        work: JoinSet<()>,
        upkeep: JoinSet<()>,
    ) -> Self {
        Self { node, life: Arc::new(Life { secret, tasks: Mutex::new(Tasks { work, upkeep }) }) }
    }

    /// The runs and sessions of one owner, who can see no others. This is cheap.
    pub fn tenant(&self, owner: impl Into<Arc<str>>) -> Tenant {
        Tenant::new(self.clone(), owner.into())
    }

    /// The agents on offer, in the order in which they were added.
    pub fn agents(&self) -> Vec<AgentInfo> {
        let describe = |agent: &Agent| {
            let tools = agent.tools().iter().map(|tool| tool.name.clone()).collect();
            let (name, description) = (agent.name().into(), agent.description().into());
            AgentInfo::new(name, description, agent.model_name().into(), tools)
        };
        self.node.agents.iter().map(describe).collect()
    }

    /// The agent of that name.
    pub fn agent(&self, name: &str) -> Result<&Agent, HostError> {
        self.node.agent(name).ok_or_else(|| HostError::UnknownAgent {
            name: name.into(),
            known: self.node.agents.iter().map(|agent| agent.name().into()).collect(),
        })
    }

    /// Random bytes to sign tokens with, the same for every host of this store and every restart.
    pub fn signing_secret(&self) -> &[u8; 32] {
        &self.life.secret
    }

    /// Whether it can take runs.
    pub fn health(&self) -> Health {
        match self.node.phase() {
            Phase::Serving => self.node.failure().map_or(Health::Ready, Health::StoreFailing),
            _ => Health::ShuttingDown,
        }
    }

    /// Its load and its totals.
    pub async fn stats(&self) -> Stats {
        let backlog = self.node.store.backlog().await.unwrap_or_default();
        let (queued, paused, running) =
            (backlog.queued, backlog.paused, self.node.running() as u64);
        Stats { queued, paused, running, ..*self.node.stats.lock() }
    }

    /// Takes no more runs, gives running tools `grace` to finish, and leaves every unfinished run for
    /// the next host. Readers then get [`HostError::ShuttingDown`] after the last committed event.
    pub async fn shutdown(&self, grace: Duration) {
        self.node.enter(Phase::Draining);
        let drained = || async { self.life.tasks.lock().await.work.join_next().await };
        if timeout(grace, drained()).await.is_err() {
            self.node.enter(Phase::Abandoning);
            timeout(LAST_COMMITS, drained()).await.ok();
        }
        let mut tasks = self.life.tasks.lock().await;
        tasks.work.shutdown().await;
        tasks.upkeep.shutdown().await;
        self.node.feeds.close();
        // The process may end with a handle still held, and so without closing the store.
        if let Ok(Err(error)) = timeout(LAST_COMMITS, self.node.store.scrub()).await {
            tracing::warn!(%error, "The store could not be tidied.");
        }
    }
}

impl fmt::Debug for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Host").field("agents", &self.node.agents).finish_non_exhaustive()
    }
}
