//! Three nodes, their store, and the way in which clients reach them.

use std::{
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use parking_lot::{Mutex, MutexGuard};
use runstream_host::{Host, HostBuilder, HostError, Quota, Tenant};
use runstream_simulation::{
    note,
    store::{Database, Link, Network, Server},
};
use tokio::{
    runtime::Handle,
    time::{sleep, timeout},
};

use crate::{
    agents::{Agents, Backend},
    ledger::Ledger,
    machine::Process,
    runner::{ensure, fail},
    scenario::{Scenario, one_in, up_to},
};

pub(crate) const OWNER: &str = "ada";
pub(crate) const NODES: usize = 3;

/// A process has one history, so its models and tools find it here.
static CLUSTER: OnceLock<Cluster> = OnceLock::new();

pub(crate) struct Cluster {
    pub(crate) scenario: Scenario,
    pub(crate) server: Arc<Server>,
    agents: Agents,
    ledger: Mutex<Ledger>,
    /// Every node that has been started, and by its slot the latest.
    nodes: Mutex<[Vec<Node>; NODES]>,
    /// Runs the store, the clients and the faults.
    outside: Handle,
    is_calm: AtomicBool,
}

#[derive(Clone)]
pub(crate) struct Node {
    pub(crate) slot: usize,
    pub(crate) process: Process,
    pub(crate) link: Link,
    /// It is set once the node serves.
    pub(crate) host: Arc<OnceLock<Host>>,
    is_gone: Arc<AtomicBool>,
}

/// What a client learns of its request.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Answer<T> {
    Done(T),
    Refused(HostError),
    /// It may have taken effect, or may yet.
    Unknown,
}

pub(crate) fn cluster() -> &'static Cluster {
    CLUSTER.wait()
}

pub(crate) fn database() -> MutexGuard<'static, Database> {
    cluster().server.database()
}

pub(crate) fn ledger() -> MutexGuard<'static, Ledger> {
    cluster().ledger.lock()
}

impl Cluster {
    pub(crate) fn start(scenario: Scenario, agents: Agents) -> &'static Self {
        let cluster = CLUSTER.get_or_init(|| Self {
            server: Server::new(scenario.lease, scenario.reminds),
            ledger: Mutex::new(Ledger::new(scenario.sessions)),
            nodes: Mutex::default(),
            outside: Handle::current(),
            is_calm: AtomicBool::new(false),
            scenario,
            agents,
        });
        (0..NODES).for_each(|slot| cluster.boot(slot));
        cluster
    }

    /// The nodes that are alive, though they may be frozen or still starting.
    pub(crate) fn nodes(&self) -> Vec<Node> {
        let nodes = self.nodes.lock();
        let latest = nodes.iter().filter_map(|slot| slot.last());
        latest.filter(|node| !node.is_gone.load(Relaxed)).cloned().collect()
    }

    /// Whether the faults have stopped.
    pub(crate) fn is_calm(&self) -> bool {
        self.is_calm.load(Relaxed)
    }

    pub(crate) fn calm_down(&self) {
        note!("fault", "there are no more");
        self.is_calm.store(true, Relaxed);
        self.nodes().iter().for_each(|node| *node.link.network() = self.usual_network());
    }

    pub(crate) fn usual_network(&self) -> Network {
        let network = self.scenario.network;
        if self.is_calm() {
            Network { failures: 0.0, lost_notices: 0.0, ..network }
        } else {
            network
        }
    }

    /// Ends a node's process, and starts another in its place after a while.
    pub(crate) fn replace(&'static self, node: &Node, after: Duration) {
        if !node.is_gone.swap(true, Relaxed) {
            node.process.kill();
            let slot = node.slot;
            self.outside.spawn(async move {
                sleep(after).await;
                self.boot(slot);
            });
        }
    }

    fn boot(&'static self, slot: usize) {
        let starts = &mut self.nodes.lock()[slot];
        let name = format!("node {}{}", ["A", "B", "C"][slot], starts.len() + 1);
        let link = Link::new(&self.server, &name);
        *link.network() = self.usual_network();
        let process =
            Process::start(name).unwrap_or_else(|it| fail("A node starts", &it.to_string()));
        let node = Node { slot, process, link, host: Arc::default(), is_gone: Arc::default() };
        starts.push(node.clone());
        node.process.runtime().clone().spawn(async move {
            while node.host.get().is_none() {
                match self.builder(&node).start().await {
                    Ok(host) => drop(node.host.set(host)),
                    Err(_) => sleep(Duration::from_millis(200)).await,
                }
            }
            note!(node.process.name(), "serves");
        });
    }

    fn builder(&self, node: &Node) -> HostBuilder {
        let scenario = &self.scenario;
        let is_bare = node.slot < scenario.bare_nodes;
        // With no folder for workspaces, a host touches no disk and starts no thread.
        let builder = Host::builder(node.link.clone())
            .workspaces("")
            .secrets_keys([])
            .agents(self.agents.all().filter(|_| !is_bare))
            .max_running(scenario.max_running)
            .max_queued(scenario.max_queued)
            .max_crashes(scenario.max_crashes)
            .retention(scenario.retention);
        let quota = scenario.quota_of_runs.into_iter().fold(Quota::new(), Quota::runs);
        let quota = scenario.quota_of_tokens.into_iter().fold(quota, Quota::tokens);
        let quota = scenario.quota_at_once.into_iter().fold(quota, Quota::running);
        let builder = if quota == Quota::new() { builder } else { builder.quota(quota) };
        if scenario.has_webhook { builder.webhook(OWNER, Backend) } else { builder }
    }

    /// Has some node serve a request, as a load balancer would. A client that runs out of patience
    /// hangs up, which drops the request wherever it has got to.
    pub(crate) async fn ask<T, F>(
        &self,
        user: Option<&'static str>,
        request: impl FnOnce(Tenant) -> F + Send + 'static,
    ) -> Answer<T>
    where
        T: Send + 'static,
        F: Future<Output = Result<T, HostError>> + Send,
    {
        let patience = match fastrand::u8(..8) {
            0 if !self.is_calm() => up_to(4 * self.scenario.network.latency_ms + 2),
            1..4 if !self.is_calm() => up_to(3000),
            _ => Duration::MAX,
        };
        let (node, host) = loop {
            let serving =
                self.nodes().into_iter().filter_map(|it| Some((it.host.get()?.clone(), it)));
            match fastrand::choice(Vec::from_iter(serving)) {
                Some((host, node)) => break (node, host),
                None => sleep(up_to(if one_in(2) { 10 } else { 500 })).await,
            }
        };
        let tenant = user.into_iter().fold(host.tenant(OWNER), Tenant::for_user);
        let mut task = node.process.runtime().spawn(async { request(tenant).await });
        let outcome = timeout(patience, &mut task).await;
        task.abort();
        match outcome {
            Ok(Ok(Ok(value))) => Answer::Done(value),
            Ok(Ok(Err(HostError::Store(why)))) => {
                ensure!(!why.contains("damaged"), "A sound store reports no damage", "{why}");
                Answer::Unknown
            }
            Ok(Ok(Err(refusal))) => Answer::Refused(refusal),
            Ok(Err(_)) | Err(_) => Answer::Unknown,
        }
    }
}

impl<T> Answer<T> {
    pub(crate) fn map<U>(self, change: impl FnOnce(T) -> U) -> Answer<U> {
        match self {
            Self::Done(value) => Answer::Done(change(value)),
            Self::Refused(refusal) => Answer::Refused(refusal),
            Self::Unknown => Answer::Unknown,
        }
    }

    pub(crate) fn is_done(&self) -> bool {
        matches!(self, Self::Done(_))
    }

    pub(crate) fn is_refused(&self) -> bool {
        matches!(self, Self::Refused(_))
    }
}
