//! A host as its store sees it: one node, which claims runs and hears notices.

use std::{
    collections::{HashMap, HashSet},
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Arc, OnceLock},
    time::Duration,
};

use futures_util::{StreamExt, stream::BoxStream};
use parking_lot::Mutex;
use runstream_agent::{Agent, Caller};
use runstream_protocol::{LOG_VERSION, RunId, SessionId, api::RunInfo};
use runstream_store::{Claim, Claimed, NodeId, Notice, Store, StoreError};
use tokio::{sync::Notify, task::JoinSet};

use crate::{
    Observer, RunLabel, Stats,
    commit::{Outbox, Slot},
    driver::{Driver, Probation},
    feed::Feeds,
    patience::Backoff,
    workspaces::Workspaces,
};

/// How far a shutdown has come.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Phase {
    #[default]
    Serving,
    /// Runs start nothing more, and are handed over once their tools have finished.
    Draining,
    /// The grace period is over, and runs are handed over as they are.
    Abandoning,
}

#[derive(Clone, Copy)]
pub(crate) struct Limits {
    pub(crate) running: usize,
    pub(crate) queued: usize,
    pub(crate) crashes: u32,
}

/// What a host's tasks and handles share.
pub(crate) struct Node {
    pub(crate) store: Arc<dyn Store>,
    pub(crate) agents: Vec<Agent>,
    pub(crate) workspaces: Workspaces,
    pub(crate) guests: Mutex<HashMap<SessionId, (Agent, Caller)>>,
    /// On whose behalf its own agents run.
    caller: Caller,
    pub(crate) limits: Limits,
    pub(crate) observers: Vec<Box<dyn Observer>>,
    pub(crate) outbox: Outbox,
    pub(crate) feeds: Arc<Feeds>,
    pub(crate) probation: Probation,
    pub(crate) stats: Mutex<Stats>,
    /// The only runs to claim, for a host that does not take up whatever it finds.
    adopted: Option<Mutex<HashSet<RunId>>>,
    slots: Mutex<HashMap<RunId, Arc<Slot>>>,
    may_claim: Notify,
    phase: Mutex<Phase>,
    failure: Mutex<Option<String>>,
}

impl Node {
    pub(crate) fn new(
        store: Arc<dyn Store>,
        agents: Vec<Agent>,
        workspaces: Workspaces,
        limits: Limits,
        observers: Vec<Box<dyn Observer>>,
        recover: bool,
    ) -> Self {
        Self {
            store,
            agents,
            workspaces,
            guests: Mutex::default(),
            caller: Caller::current(),
            limits,
            observers,
            outbox: Outbox::default(),
            feeds: Arc::default(),
            probation: Probation::default(),
            stats: Mutex::default(),
            adopted: (!recover).then(Mutex::default),
            slots: Mutex::default(),
            may_claim: Notify::new(),
            phase: Mutex::default(),
            failure: Mutex::default(),
        }
    }

    pub(crate) fn agent(&self, name: &str) -> Option<&Agent> {
        self.agents.iter().find(|agent| agent.name() == name)
    }

    fn guest(&self, session: Option<&SessionId>) -> Option<(Agent, Caller)> {
        self.guests.lock().get(session?).cloned()
    }

    /// The agent of that name for a run in this session, which may have a guest.
    pub(crate) fn agent_in(&self, session: Option<&SessionId>, name: &str) -> Option<Agent> {
        let guest = self.guest(session).map(|(agent, _)| agent);
        guest.filter(|agent| agent.name() == name).or_else(|| self.agent(name).cloned())
    }

    fn agent_names(&self) -> Arc<[String]> {
        let guests = self.guests.lock();
        let agents = self.agents.iter().chain(guests.values().map(|(agent, _)| agent));
        let names: HashSet<_> = agents.map(Agent::name).collect();
        names.into_iter().map(String::from).collect()
    }

    pub(crate) fn running(&self) -> usize {
        self.slots.lock().len()
    }

    pub(crate) fn phase(&self) -> Phase {
        *self.phase.lock()
    }

    pub(crate) fn enter(&self, next: Phase) {
        let mut phase = self.phase.lock();
        *phase = next.max(*phase);
        drop(phase);
        self.wake_all();
    }

    fn wake_all(&self) {
        self.may_claim.notify_one();
        self.slots.lock().values().for_each(|slot| slot.signal.notify_one());
    }

    /// An observer that panics takes no run with it.
    pub(crate) fn observe(&self, tell: impl Fn(&dyn Observer)) {
        for observer in &self.observers {
            catch_unwind(AssertUnwindSafe(|| tell(&**observer))).ok();
        }
    }

    pub(crate) fn failure(&self) -> Option<String> {
        self.failure.lock().clone()
    }

    /// Takes note of a write that failed. The store counts as failing until a commit succeeds.
    pub(crate) fn note_failure(&self, error: &StoreError) {
        if matches!(error, StoreError::Failed(_) | StoreError::Closed)
            && self.failure.lock().replace(error.to_string()) != Some(error.to_string())
        {
            tracing::error!(%error, "The store cannot be written. Runs wait until it can.");
            self.outbox.probe();
        }
    }

    pub(crate) fn note_recovery(&self) {
        if self.failure.lock().take().is_some() {
            tracing::info!("The store can be written again.");
        }
    }

    pub(crate) fn adopt(&self, run: &RunId) {
        if let Some(adopted) = &self.adopted {
            adopted.lock().insert(run.clone());
            self.may_claim.notify_one();
        }
    }

    pub(crate) fn adopt_unfinished(&self, run: &RunInfo) {
        if !run.status.is_finished() {
            self.adopt(&run.id);
        }
    }

    pub(crate) fn disown(&self, run: &RunId) {
        if let Some(adopted) = &self.adopted {
            adopted.lock().remove(run);
        }
    }

    /// Makes room for another run. The same run may already have been claimed again.
    pub(crate) fn vacate(&self, slot: &Arc<Slot>) {
        let mut slots = self.slots.lock();
        if slots.get(&slot.lease.run).is_some_and(|held| Arc::ptr_eq(held, slot)) {
            slots.remove(&slot.lease.run);
        }
        drop(slots);
        slot.feed.hint_release();
        self.observe(|observer| observer.released(&slot.label));
        slot.vacated.cancel();
        self.may_claim.notify_one();
    }

    fn occupy(self: &Arc<Self>, claimed: Claimed) -> impl Future<Output = ()> + use<> {
        let id = claimed.lease.run.clone();
        let (agent, session_id) = (claimed.agent.clone(), claimed.session.clone());
        let label = RunLabel {
            id: id.clone(),
            owner: claimed.owner.clone(),
            agent,
            session_id,
            trace: OnceLock::new(),
        };
        let slot = Arc::new(Slot::new(claimed.lease.clone(), label, self.feeds.get(&id)));
        let earlier = self.slots.lock().insert(id, slot.clone());
        let earlier = earlier.map(|earlier| {
            earlier.signal.notify_one();
            earlier.vacated.clone()
        });
        let caller = self.guest(claimed.session.as_ref()).map_or(self.caller, |guest| guest.1);
        let spans = crate::trace::call_spans(self.clone(), slot.clone());
        let driver = Driver::new(self.clone(), slot, claimed);
        caller.scope(async move {
            if let Some(vacated) = earlier {
                vacated.cancelled().await;
            }
            spans.scope(driver.drive()).await;
        })
    }
}

/// Claims runs and drives them. It returns once a shutdown has begun and the last one has gone.
pub(crate) async fn work(node: Arc<Node>, id: NodeId) {
    let (mut drivers, mut serial, mut backoff) = (JoinSet::new(), 0, Backoff::default());
    while node.phase() == Phase::Serving {
        while drivers.try_join_next().is_some() {}
        let claim = Claim {
            node: id,
            serial,
            room: node.limits.running.saturating_sub(node.running()),
            agents: node.agent_names(),
            log_version: LOG_VERSION,
            only: node.adopted.as_ref().map(|adopted| adopted.lock().iter().cloned().collect()),
            attempts_cap: node.limits.crashes - 1,
        };
        let claimed = match node.store.claim(claim).await {
            Ok(claimed) => claimed,
            Err(error) => {
                node.note_failure(&error);
                backoff.wait().await;
                continue;
            }
        };
        (serial, backoff) = (serial + 1, Backoff::default());
        if claimed.is_empty() {
            node.may_claim.notified().await;
        }
        for run in claimed {
            drivers.spawn(node.occupy(run));
        }
    }
    while drivers.join_next().await.is_some() {}
}

/// Passes on the store's notices. The node is a member until this is dropped.
pub(crate) async fn listen(node: Arc<Node>, mut notices: BoxStream<'static, Notice>) {
    while let Some(notice) = notices.next().await {
        match notice {
            Notice::Claimable => node.may_claim.notify_one(),
            Notice::Command(run) => {
                node.slots.lock().get(&run).inspect(|slot| slot.signal.notify_one());
            }
            Notice::Appended(run) => node.feeds.find(&run).iter().for_each(|feed| feed.hint()),
            Notice::Released(run) => {
                node.feeds.find(&run).iter().for_each(|feed| feed.hint_release())
            }
            Notice::Unheard => node.feeds.hint_all(),
            Notice::Unreachable(error) => {
                node.note_failure(&error);
                // Its readers so find that they cannot be served here.
                node.feeds.hint_all();
            }
            Notice::Missed => {
                node.wake_all();
                node.feeds.hint_all();
            }
        }
    }
}

/// Says which unfinished runs this host will never take up.
pub(crate) async fn warn_of_stranded_runs(node: Arc<Node>) {
    for (agent, runs) in node.store.unfinished_by_agent().await.unwrap_or_default() {
        if node.adopted.is_none() && node.agent(&agent).is_none() {
            tracing::warn!(
                agent,
                runs,
                "Runs wait for an agent that is not configured. Bring it back, or cancel them."
            );
        }
    }
}

/// Deletes what has been unused for `age`: within a tenth of that, and an hour at most.
pub(crate) async fn expire(node: Arc<Node>, age: Duration) {
    let pause = (age / 10).clamp(Duration::from_millis(100), Duration::from_secs(3600));
    let mut has_deleted = false;
    loop {
        match node.store.expire(age).await {
            Ok(0) if std::mem::take(&mut has_deleted) => node.workspaces.sweep(&*node.store).await,
            Ok(0) => tokio::time::sleep(pause).await,
            Ok(count) => {
                has_deleted = true;
                tracing::debug!(count, "Deleted sessions and runs past their retention.");
            }
            Err(error) => {
                tracing::warn!(%error, "Old sessions could not be deleted.");
                tokio::time::sleep(pause).await;
            }
        }
    }
}
