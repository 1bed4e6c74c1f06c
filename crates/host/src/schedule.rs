//! Which runs this host works on, and when: it claims them from the store, and starts their drivers.

use std::{
    collections::{HashMap, HashSet},
    future::poll_fn,
    pin::pin,
    sync::{Arc, OnceLock},
};

use futures_util::{StreamExt, stream::BoxStream};
use parking_lot::Mutex;
use runstream_protocol::{LOG_VERSION, RunId};
use runstream_store::{Claim, Claimed, NodeId, Notice, StoreError, rules::shares::Room};
use tokio::{
    runtime::{Handle, RuntimeFlavor},
    sync::Notify,
    task::JoinSet,
    time::Instant,
};
use tokio_util::sync::CancellationToken;

use crate::{
    RunLabel,
    backoff::Backoff,
    commit::OwnedRun,
    drive::{Driver, Phase, Services},
    pacing::Pacing,
    read::Feeds,
};

/// The most runs that are chosen among for one claim, of each share and in all.
const CHOSEN_PER_CLAIM: usize = 128;

pub(crate) struct Scheduler {
    services: Arc<Services>,
    feeds: Arc<Feeds>,
    max_running: usize,
    sole_owner: Option<String>,
    /// The only runs to claim, for a host that does not take up whatever it finds.
    adopted: Option<Mutex<HashSet<RunId>>>,
    running: Mutex<HashMap<RunId, Running>>,
    may_claim: Notify,
}

#[derive(Clone)]
struct Running {
    run: Arc<OwnedRun>,
    share: Arc<str>,
    /// Cancelled once its driver has gone.
    stopped: CancellationToken,
}

/// Makes room for another run when a driver returns or is dropped.
struct Permit {
    scheduler: Arc<Scheduler>,
    running: Running,
}

impl Scheduler {
    pub(crate) fn new(
        services: Arc<Services>,
        feeds: Arc<Feeds>,
        max_running: usize,
        sole_owner: Option<String>,
        recover: bool,
    ) -> Self {
        Self {
            services,
            feeds,
            max_running,
            sole_owner,
            adopted: (!recover).then(Mutex::default),
            running: Mutex::default(),
            may_claim: Notify::new(),
        }
    }

    /// Claims runs and drives them. It returns once a shutdown has begun and the last one has gone.
    pub(crate) async fn run(self: Arc<Self>, node: NodeId, pacing: Pacing) {
        let (mut drivers, mut serial, mut backoff) = (JoinSet::new(), 0, Backoff::default());
        while self.services.phase() == Phase::Serving {
            while drivers.try_join_next().is_some() {}
            let began = Instant::now();
            let claimed = match self.claim(node, serial).await {
                Ok(claimed) => claimed,
                Err(error) => {
                    self.services.committer.note_failure(&error);
                    backoff.wait().await;
                    continue;
                }
            };
            (serial, backoff) = (serial + 1, Backoff::default());
            if claimed.is_empty() {
                self.may_claim.notified().await;
            }
            for run in claimed {
                drivers.spawn(self.clone().start_driver(run));
            }
            pacing.wait(began, self.running()).await;
        }
        while drivers.join_next().await.is_some() {}
    }

    /// Passes on the store's notices. The host is a member of the store until this is dropped.
    pub(crate) async fn listen(self: Arc<Self>, mut notices: BoxStream<'static, Notice>) {
        while let Some(notice) = notices.next().await {
            self.feeds.hear(&notice);
            match notice {
                Notice::Claimable => self.claim_soon(),
                Notice::Command(id) => {
                    self.running.lock().get(&id).inspect(|running| running.run.wake.notify_one());
                }
                Notice::Unreachable(error) => self.services.committer.note_failure(&error),
                Notice::Missed => self.wake_all(),
                _ => {}
            }
        }
    }

    pub(crate) fn running(&self) -> usize {
        self.running.lock().len()
    }

    pub(crate) fn claim_soon(&self) {
        self.may_claim.notify_one();
    }

    /// Takes a shutdown one step further.
    pub(crate) fn enter(&self, phase: Phase) {
        self.services.enter(phase);
        self.wake_all();
    }

    /// Has the run claimed even by a host that does not recover.
    pub(crate) fn adopt(&self, run: &RunId) {
        if let Some(adopted) = &self.adopted {
            adopted.lock().insert(run.clone());
            self.claim_soon();
        }
    }

    pub(crate) fn forget(&self, run: &RunId) {
        if let Some(adopted) = &self.adopted {
            adopted.lock().remove(run);
        }
    }

    fn wake_all(&self) {
        self.claim_soon();
        self.running.lock().values().for_each(|running| running.run.wake.notify_one());
    }

    /// While there is plenty of room, the oldest runs are taken. The last of it is shared out.
    async fn claim(&self, node: NodeId, serial: u64) -> Result<Vec<Claimed>, StoreError> {
        let (store, running) = (&self.services.store, self.running());
        let mut claim = Claim {
            node,
            serial,
            room: self.max_running.saturating_sub(running),
            queues: self.services.queues.names(),
            log_version: LOG_VERSION,
            only: self.adopted.as_ref().map(|adopted| adopted.lock().iter().cloned().collect()),
            chosen: None,
            attempts_cap: self.services.max_crashes - 1,
        };
        match Room::uncontended(self.max_running, running) {
            _ if claim.room == 0 || claim.only.is_some() => {}
            0 => {
                let most = claim.room.min(CHOSEN_PER_CLAIM);
                let chosen =
                    self.room().choose(store.waiting(claim.queues.clone(), most).await?, most);
                (claim.room, claim.chosen) = (chosen.len(), Some(chosen));
            }
            room => claim.room = room,
        }
        store.claim(claim).await
    }

    fn room(&self) -> Room {
        let mut room = Room::new(self.max_running, self.sole_owner.clone());
        self.running.lock().values().for_each(|it| room.add(&it.run.label.owner, &it.share));
        room
    }

    /// A run can be claimed again while its last driver here is still stopping, and then waits for it.
    fn start_driver(self: Arc<Self>, claimed: Claimed) -> impl Future<Output = ()> {
        let id = claimed.lease.run.clone();
        let label = RunLabel {
            id: id.clone(),
            owner: claimed.owner.clone(),
            user: claimed.user.clone(),
            agent: claimed.agent.clone(),
            session_id: claimed.session.clone(),
            trace: OnceLock::new(),
        };
        let run = Arc::new(OwnedRun::new(claimed.lease.clone(), label, self.feeds.of_run(&id)));
        let running = Running {
            run: run.clone(),
            share: claimed.share.as_str().into(),
            stopped: CancellationToken::new(),
        };
        let earlier = self.running.lock().insert(id, running.clone());
        let driver = Driver::new(self.services.clone(), run, claimed);
        let permit = Permit { scheduler: self, running };
        async move {
            if let Some(Running { run, stopped, .. }) = earlier {
                run.wake.notify_one();
                Box::pin(stopped.cancelled_owned()).await;
            }
            let (mut driving, run) = (pin!(driver.drive()), &permit.running.run);
            let has_ended = poll_fn(|cx| match run.is_large() {
                true => off_the_runtime(|| driving.as_mut().poll(cx)),
                false => driving.as_mut().poll(cx),
            });
            if has_ended.await {
                permit.scheduler.forget(&permit.running.run.lease.run);
            }
        }
    }
}

/// Hands this thread's other tasks to another meanwhile, if the runtime can have several.
fn off_the_runtime<T>(work: impl FnOnce() -> T) -> T {
    match Handle::current().runtime_flavor() {
        RuntimeFlavor::MultiThread => tokio::task::block_in_place(work),
        _ => work(),
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        let (scheduler, Running { run, stopped, .. }) = (&self.scheduler, &self.running);
        let mut running = scheduler.running.lock();
        if running.get(&run.lease.run).is_some_and(|latest| Arc::ptr_eq(&latest.run, run)) {
            running.remove(&run.lease.run);
        }
        drop(running);
        run.feed.note_release();
        scheduler.services.monitor.tell(|observer| observer.released(&run.label));
        stopped.cancel();
        scheduler.claim_soon();
    }
}
