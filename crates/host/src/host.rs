use std::{fmt, sync::Arc, time::Duration};

use runstream_agent::Agent;
use runstream_protocol::api::AgentInfo;
use runstream_store::{NodeId, Store};
use tokio::{
    sync::{Mutex, Semaphore},
    task::JoinSet,
    time::timeout,
};

use crate::{
    Health, HostBuilder, HostError, Offer, Stats, Tenant,
    drive::{Phase, Services},
    producer::AgentProducer,
    read::{Source, View},
    schedule::Scheduler,
};

/// How long a shutdown waits for its last commits, once the grace period is over.
const LAST_COMMITS: Duration = Duration::from_secs(3);

/// Runs agents with their logs in a store, so that runs outlive their readers and the process.
///
/// Clones share one host. Dropping the last of them, and of its tenants and readers, stops all work
/// as a crash would; [`Host::shutdown`] is the gentle way.
#[derive(Clone)]
pub struct Host(pub(crate) Arc<Parts>);

pub(crate) struct Parts {
    pub(crate) agents: Vec<Agent>,
    pub(crate) limits: Limits,
    pub(crate) secret: [u8; 32],
    pub(crate) node: NodeId,
    /// Bounds the memory that uploads take on their way from the disk to the store.
    pub(crate) storing_uploads: Semaphore,
    pub(crate) scheduler: Arc<Scheduler>,
    pub(crate) services: Arc<Services>,
    pub(crate) source: Arc<Source>,
    pub(crate) tasks: Arc<Mutex<Tasks>>,
}

#[derive(Clone, Copy)]
pub(crate) struct Limits {
    pub(crate) running: usize,
    pub(crate) queued: usize,
    pub(crate) queued_bytes: u64,
    pub(crate) running_bytes: u64,
    pub(crate) file_bytes: u64,
    pub(crate) crashes: u32,
}

/// No task holds this, so the last handle or reader to go aborts them.
pub(crate) struct Tasks {
    pub(crate) scheduler: JoinSet<()>,
    pub(crate) background: JoinSet<()>,
}

impl Host {
    /// Begins a host that keeps its runs in `store`.
    pub fn builder(store: impl Store) -> HostBuilder {
        HostBuilder::new(Arc::new(store))
    }

    /// The runs and sessions of one owner, who can see no others. This is cheap.
    pub fn tenant(&self, owner: impl Into<Arc<str>>) -> Tenant {
        let source = self.0.source.clone();
        let view = View {
            source,
            owner: owner.into(),
            user: None,
            agents: None,
            redacts: false,
            keeps_references: false,
        };
        Tenant::new(self.clone(), view)
    }

    /// Takes the runs of this queue with this agent, for as long as the offer is kept. The agents that
    /// the host was built with each take the queue of their name. See [`Tenant::in_queue`].
    pub fn offer(&self, queue: impl Into<String>, agent: Agent) -> Offer {
        let offer = self.services().queues.offer(queue.into(), AgentProducer::new(agent));
        self.scheduler().claim_soon();
        offer
    }

    /// The agents on offer, in the order in which they were added.
    pub fn agents(&self) -> Vec<AgentInfo> {
        let describe = |agent: &Agent| {
            let tools = agent.tools().iter().map(|tool| tool.name.clone()).collect();
            let (name, description) = (agent.name().into(), agent.description().into());
            let mut info = AgentInfo::new(name, description, agent.model_name().into(), tools);
            info.format = agent.format().map(Into::into);
            info
        };
        self.0.agents.iter().map(describe).collect()
    }

    /// The agent of that name.
    pub fn agent(&self, name: &str) -> Result<&Agent, HostError> {
        let found = self.0.agents.iter().find(|agent| agent.name() == name);
        found.ok_or_else(|| self.unknown_agent(name))
    }

    /// What the tools of its conversations keep, whoever owns them.
    #[doc(hidden)]
    pub fn scopes(&self) -> Vec<runstream_agent::ConversationScope> {
        self.services().scopes.all()
    }

    /// Random bytes to sign tokens with, the same for every host of this store and every restart.
    pub fn signing_secret(&self) -> &[u8; 32] {
        &self.0.secret
    }

    /// How large an upload may be.
    pub fn max_file_bytes(&self) -> u64 {
        self.limits().file_bytes
    }

    /// Whether it can take runs.
    pub fn health(&self) -> Health {
        match self.services().phase() {
            Phase::Serving => {
                self.services().committer.failure().map_or(Health::Ready, Health::StoreFailing)
            }
            _ => Health::ShuttingDown,
        }
    }

    /// Its load and its totals.
    pub async fn stats(&self) -> Stats {
        let backlog = self.services().store.backlog().await.unwrap_or_default();
        let (queued, paused, running) =
            (backlog.queued, backlog.paused, self.scheduler().running() as u64);
        Stats { queued, paused, running, ..*self.services().monitor.stats.lock() }
    }

    /// Takes no more runs, gives running tools `grace` to finish, and leaves every unfinished run for
    /// the next host. Readers then get [`HostError::ShuttingDown`] after the last committed event.
    pub async fn shutdown(&self, grace: Duration) {
        self.scheduler().enter(Phase::Draining);
        let drained = || async { self.0.tasks.lock().await.scheduler.join_next().await };
        if timeout(grace, drained()).await.is_err() {
            self.scheduler().enter(Phase::Abandoning);
            timeout(LAST_COMMITS, drained()).await.ok();
        }
        let mut tasks = self.0.tasks.lock().await;
        tasks.scheduler.shutdown().await;
        tasks.background.shutdown().await;
        self.services().scopes.end_all();
        self.0.source.feeds.close();
        // The process may end with a handle still held, and so without closing the store.
        if let Ok(Err(error)) = timeout(LAST_COMMITS, self.services().store.scrub()).await {
            tracing::warn!(%error, "The store could not be tidied.");
        }
    }

    /// Refuses a file that a run would not find in its workspace.
    pub(crate) async fn check_workspaces_for_files(&self) -> Result<(), HostError> {
        if self.services().workspaces.is_shared() {
            let why = "A file that the model cannot be given whole goes in a private workspace, and \
                with `workspace = \"shared\"` there is none. Put it in the agent's root yourself.";
            return Err(HostError::Invalid(why.into()));
        }
        self.check_workspaces_are_common().await
    }

    /// A later step or turn of a run may be on any host, so all must see the same workspaces.
    pub(crate) async fn check_workspaces_are_common(&self) -> Result<(), HostError> {
        let Services { store, workspaces, .. } = self.services();
        // A store that is a file has all its hosts in one process.
        if store.file().is_some()
            || !store.compare_workspaces(self.0.node, &workspaces.folder_id()).await?
        {
            return Ok(());
        }
        Err(HostError::Invalid(
            "Another node of this store keeps workspaces in a different folder, so files would be lost \
             when a run or a session moves. Give every node the same `workspaces` folder, on a volume \
             that they share, or take the tools that write files from the agents."
                .into(),
        ))
    }

    pub(crate) fn unknown_agent(&self, name: &str) -> HostError {
        let known = self.0.agents.iter().map(|agent| agent.name().into()).collect();
        HostError::UnknownAgent { name: name.into(), known }
    }

    pub(crate) fn scheduler(&self) -> &Scheduler {
        &self.0.scheduler
    }

    pub(crate) fn services(&self) -> &Services {
        &self.0.services
    }

    pub(crate) fn limits(&self) -> Limits {
        self.0.limits
    }
}

impl fmt::Debug for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Host").field("agents", &self.0.agents).finish_non_exhaustive()
    }
}
