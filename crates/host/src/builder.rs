use std::{collections::HashMap, fmt, path::PathBuf, sync::Arc, time::Duration};

use runstream_agent::Agent;
use runstream_store::{Quota, Repository, Store};
use tokio::{
    sync::{Mutex, Semaphore},
    task::JoinSet,
    time::Instant,
};

use crate::{
    Host, HostError, Observer, Webhook,
    blobs::Blobs,
    commit::Committer,
    drive::{InputLimit, Isolation, Phase, Services},
    host::{Limits, Parts, Tasks},
    maintenance,
    observe::Monitor,
    pacing::Pacing,
    producer::{AgentProducer, Queues},
    read::{Feeds, ReadQueues, Source},
    schedule::Scheduler,
    scopes::Scopes,
    secrets::Keyring,
    vault::{Audience, SignIn, Vaults},
    webhooks,
    workspaces::{self, Workspaces},
};

const UPLOADS_STORED_AT_ONCE: usize = 2;
const FILE_READERS: [&str; 3] = ["read_file", "glob", "grep"];
const FILE_WRITERS: [&str; 3] = ["write_file", "edit_file", "bash"];
/// A node that has just died counts as a member until its lease runs out.
const DEAD_NODE_WAIT: Duration = Duration::from_secs(10);

/// Sets up a [`Host`].
#[must_use]
pub struct HostBuilder {
    store: Arc<dyn Store>,
    agents: Vec<Agent>,
    limits: Limits,
    retention: Option<Duration>,
    recover: bool,
    commit_interval: Option<Duration>,
    observers: Vec<Box<dyn Observer>>,
    workspaces: workspaces::Settings,
    quota: Option<Quota>,
    secrets_keys: Option<Vec<[u8; 32]>>,
    sign_in: SignIn,
    webhooks: HashMap<String, Arc<dyn Webhook>>,
}

impl HostBuilder {
    pub(crate) fn new(store: Arc<dyn Store>) -> Self {
        Self {
            store,
            agents: Vec::new(),
            limits: Limits {
                running: 10_000,
                queued: 10_000,
                queued_bytes: 1 << 30,
                running_bytes: 32 << 20,
                file_bytes: 100 << 20,
                crashes: 5,
            },
            retention: None,
            recover: true,
            commit_interval: None,
            observers: Vec::new(),
            quota: None,
            secrets_keys: None,
            sign_in: SignIn::default(),
            webhooks: HashMap::new(),
            workspaces: workspaces::Settings {
                folder: None,
                sole_owner: Some("default".into()),
                is_shared: false,
            },
        }
    }

    /// Offers an agent, under its name.
    pub fn agent(self, agent: Agent) -> Self {
        self.agents([agent])
    }

    /// Offers several agents.
    pub fn agents(mut self, agents: impl IntoIterator<Item = Agent>) -> Self {
        self.agents.extend(agents);
        self
    }

    /// Limits the runs that this host works on at once; others are queued. The default is 10,000.
    /// With 0 it only serves the runs of the other hosts of its store.
    pub fn max_running(mut self, runs: usize) -> Self {
        self.limits.running = runs;
        self
    }

    /// Limits the runs that wait in the whole store; more are refused. The default is 10,000.
    pub fn max_queued(mut self, runs: usize) -> Self {
        self.limits.queued = runs;
        self
    }

    /// Limits the size of the input that waits in the whole store; once it is passed, large requests
    /// are refused. The default is 1 GiB.
    pub fn max_queued_bytes(mut self, bytes: u64) -> Self {
        self.limits.queued_bytes = bytes;
        self
    }

    /// Limits the files and long texts that one user's running runs give their models, together. A run
    /// with under 1 MiB does not count, and a larger one waits until it fits or is alone. The default is
    /// 32 MiB.
    pub fn max_running_bytes(mut self, bytes: u64) -> Self {
        self.limits.running_bytes = bytes;
        self
    }

    /// Limits the size of an upload. The default is 100 MiB.
    pub fn max_file_bytes(mut self, bytes: u64) -> Self {
        self.limits.file_bytes = bytes;
        self
    }

    /// Limits what each user may use. Give every host of a store the same.
    pub fn quota(self, quota: Quota) -> Self {
        Self { quota: Some(quota), ..self }
    }

    /// Sets the keys of users' secrets. The first encrypts. What another has encrypted can be read, and
    /// is moved to the first.
    ///
    /// By default they are in `RUNSTREAM_SECRETS_KEY` and `RUNSTREAM_SECRETS_OLD_KEY`. With none, an
    /// SQLite store gets a key file beside it.
    pub fn secrets_keys(self, keys: impl IntoIterator<Item = [u8; 32]>) -> Self {
        Self { secrets_keys: Some(keys.into_iter().collect()), ..self }
    }

    /// Has `webhook` told when a run of this owner's ends or needs input. Give every host of a store
    /// the same.
    pub fn webhook(mut self, owner: impl Into<String>, webhook: impl Webhook) -> Self {
        self.webhooks.insert(owner.into(), Arc::new(webhook));
        self
    }

    /// Fails a run once this many processes in a row have died under it with no progress made. The
    /// default is 5, and the least is 1.
    pub fn max_crashes(mut self, crashes: u32) -> Self {
        self.limits.crashes = crashes.max(1);
        self
    }

    /// Deletes whole sessions, and runs outside any, once they have been finished and unused for
    /// this long. By default nothing is deleted.
    pub fn retention(self, age: impl Into<Option<Duration>>) -> Self {
        Self { retention: age.into(), ..self }
    }

    /// Whether to continue every unfinished run in the store, as is the default. Otherwise a run goes
    /// on only once this host has been asked to start, adopt, decide, steer or cancel it or another
    /// run of its session.
    pub fn recover(self, recover: bool) -> Self {
        Self { recover, ..self }
    }

    /// Sets how long deltas are gathered for one commit. Longer costs less and shows them later. By
    /// default it grows with the number of running runs, from nothing to 10 ms on SQLite and 40 ms on
    /// PostgreSQL.
    pub fn commit_interval(self, interval: Duration) -> Self {
        Self { commit_interval: Some(interval), ..self }
    }

    /// Names the owner whose runs work in their agent's root, which is `default` at first. Every
    /// other owner's work in a private workspace, and can only read the root. A server sets this
    /// from its keys.
    pub fn sole_owner(mut self, owner: Option<&str>) -> Self {
        self.workspaces.sole_owner = owner.map(String::from);
        self
    }

    /// Has every new run work in its agent's root, where each can read what the others write.
    pub fn shared_workspace(mut self, is_shared: bool) -> Self {
        self.workspaces.is_shared = is_shared;
        self
    }

    /// Keeps private workspaces in this folder, which should hold nothing else. The default is
    /// beside an SQLite store, or else `~/.local/state/runstream/workspaces`.
    pub fn workspaces(mut self, folder: impl Into<PathBuf>) -> Self {
        self.workspaces.folder = Some(folder.into());
        self
    }

    /// Adds an observer.
    pub fn observer(mut self, observer: impl Observer) -> Self {
        self.observers.push(Box::new(observer));
        self
    }

    /// Sets where a browser comes back from signing in to an MCP server that has no `redirect_url`.
    /// Nothing need say whose it is, so one user can have another open their link and grant access.
    /// Hand what arrives there to [`Host::finish_sign_in`].
    pub fn unverified_oauth_callback(mut self, url: impl Into<String>) -> Self {
        self.sign_in.callback_url = Some(url.into());
        self
    }

    /// Says whose the runs are that have no user.
    #[doc(hidden)]
    pub fn audience(mut self, audience: Audience) -> Self {
        self.sign_in.audience = audience;
        self
    }

    /// Starts the host on the current Tokio runtime.
    pub async fn start(self) -> Result<Host, HostError> {
        let queues = Arc::new(Queues::default());
        for agent in &self.agents {
            let name = agent.name();
            if queues.producer(name).is_some() {
                return Err(HostError::Invalid(format!(
                    "Two agents are named `{name}`. Rename one."
                )));
            }
            queues.add(name.into(), AgentProducer::new(agent.clone()));
        }
        let (store, limits) = (Repository::new(self.store), self.limits);
        let keyring = Arc::new(Keyring::open(self.secrets_keys, store.file())?);
        let sole_owner = self.workspaces.sole_owner.clone();
        let member = store.join(limits.running).await?;
        let blobs = Blobs::new(store.clone(), &member.secret);
        let (feeds, monitor) = (Arc::new(Feeds::default()), Arc::new(Monitor::new(self.observers)));
        let services = Arc::new(Services {
            store: store.clone(),
            blobs: blobs.clone(),
            committer: Arc::new(Committer::new(store.clone(), monitor.clone())),
            monitor: monitor.clone(),
            queues,
            workspaces: Workspaces::new(self.workspaces, store.file(), &member.secret),
            scopes: Scopes::default(),
            vaults: Vaults::new(store.clone(), keyring.clone(), self.sign_in),
            keyring,
            quota: self.quota,
            webhook_owners: self.webhooks.keys().cloned().collect(),
            max_crashes: limits.crashes,
            isolation: Isolation::default(),
            input_limit: InputLimit::new(limits.running_bytes),
            phase: Phase::Serving.into(),
        });
        let scheduler = Arc::new(Scheduler::new(
            services.clone(),
            feeds.clone(),
            limits.running,
            sole_owner,
            self.recover,
        ));

        let tasks = Tasks { scheduler: JoinSet::new(), background: JoinSet::new() };
        let tasks = Arc::new(Mutex::new(tasks));
        let queues = ReadQueues::new(member.reads_per_caller);
        let source =
            Arc::new(Source { store, blobs, feeds, queues, monitor, _tasks: tasks.clone() });
        let host = Host(Arc::new(Parts {
            agents: self.agents,
            limits,
            secret: member.secret,
            node: member.node,
            storing_uploads: Semaphore::new(UPLOADS_STORED_AT_ONCE),
            scheduler: scheduler.clone(),
            services: services.clone(),
            source,
            tasks: tasks.clone(),
        }));
        let Tasks { scheduler: scheduling, background } = &mut *tasks.lock().await;
        background.spawn(scheduler.clone().listen(member.notices));
        check_workspaces(&host).await?;

        let pacing = Pacing { longest: member.commit_interval, fixed: self.commit_interval };
        scheduling.spawn(scheduler.clone().run(member.node, pacing));
        background.spawn(services.committer.clone().run(pacing, move || scheduler.running()));
        background.spawn(maintenance::purge(services.clone()));
        background.spawn(maintenance::expire_uploads(services.clone()));
        background.spawn(maintenance::reseal_secrets(services.clone()));
        background.spawn(maintenance::sweep_workspaces(services.clone()));
        background.spawn(maintenance::index_old_runs(services.clone()));
        if self.recover {
            background.spawn(maintenance::warn_of_stranded_runs(services.clone()));
        }
        if let Some(age) = self.retention {
            background.spawn(maintenance::expire(services.clone(), age));
        }
        for (owner, webhook) in self.webhooks {
            background.spawn(webhooks::deliver(services.clone(), owner, webhook));
        }
        Ok(host)
    }
}

/// A host whose agents only read files may differ from the others. It then refuses uploads for them.
async fn check_workspaces(host: &Host) -> Result<(), HostError> {
    let has = |tools: [&str; 3]| {
        host.0.agents.iter().any(|agent| agent.has_tool(&|name| tools.contains(&name)))
    };
    let writes = has(FILE_WRITERS);
    if host.limits().running == 0
        || host.services().workspaces.is_shared()
        || !writes && !has(FILE_READERS)
    {
        return Ok(());
    }
    let deadline = Instant::now() + DEAD_NODE_WAIT;
    loop {
        match host.check_workspaces_are_common().await {
            Err(HostError::Invalid(_)) if !writes => return Ok(()),
            Err(_) if Instant::now() < deadline => {
                tokio::time::sleep(Duration::from_millis(500)).await
            }
            outcome => return outcome,
        }
    }
}

impl fmt::Debug for HostBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HostBuilder").field("agents", &self.agents).finish_non_exhaustive()
    }
}
