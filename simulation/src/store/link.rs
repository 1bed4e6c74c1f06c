use std::{sync::Arc, time::Duration};

use parking_lot::{Mutex, MutexGuard};
use runstream_store::{Notice, Result, StoreError};
use tokio::{
    sync::oneshot,
    time::{Instant, sleep},
};

use super::{
    Database, Server,
    server::{Access, failed},
};
use crate::note;

/// One node's connections to the [`Server`]. Statements that are under way together arrive in any order.
#[derive(Clone)]
pub struct Link {
    pub(super) name: Arc<str>,
    pub(super) server: Arc<Server>,
    network: Arc<Mutex<Network>>,
}

/// How a link behaves at present. The default is one that is instant and never fails.
#[derive(Clone, Copy, Debug, Default)]
pub struct Network {
    /// The longest that a message usually takes. One in fifty takes up to fifty times as long.
    pub latency_ms: u64,
    /// The chance that a statement fails, whether or not it takes effect.
    pub failures: f64,
    /// The chance that the notices of one commit are lost.
    pub lost_notices: f64,
    /// What a partition keeps from arriving.
    pub cut: Option<Cut>,
}

/// What a partition keeps from arriving. No notice does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cut {
    /// Statements.
    Statements,
    /// Only the answers, so statements take effect and the node never learns of it.
    Answers,
}

/// What becomes of one statement.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Fate {
    Answered,
    NeverArrives,
    AnswerIsLost,
    /// Its sender is told that it failed, and it takes effect after that.
    ArrivesLate,
}

impl Network {
    fn delay(&self) -> Duration {
        let factor = if fastrand::u8(..50) == 0 { 50 } else { 1 };
        Duration::from_millis(fastrand::u64(..=self.latency_ms * factor))
    }

    fn fate(&self) -> Fate {
        match self.cut {
            Some(Cut::Statements) => Fate::NeverArrives,
            Some(Cut::Answers) => Fate::AnswerIsLost,
            None if fastrand::f64() >= self.failures => Fate::Answered,
            None => {
                [Fate::NeverArrives, Fate::AnswerIsLost, Fate::ArrivesLate][fastrand::usize(..3)]
            }
        }
    }
}

impl Link {
    /// For the node of this name.
    pub fn new(server: &Arc<Server>, name: &str) -> Self {
        Self { name: name.into(), server: server.clone(), network: Arc::default() }
    }

    /// How it behaves, which can be changed at any time.
    pub fn network(&self) -> MutexGuard<'_, Network> {
        self.network.lock()
    }

    /// When these notices arrive, if they do.
    pub(super) fn carry(&self, notices: &[Notice]) -> Option<Instant> {
        let network = *self.network();
        if notices.is_empty() || network.cut.is_some() {
            return None;
        }
        if fastrand::f64() < network.lost_notices {
            note!("network", "{} does not get {notices:?}", self.name);
            return None;
        }
        Some(Instant::now() + network.delay())
    }

    /// Sends a statement, and waits for its answer.
    pub(super) async fn call<T: Send + 'static>(
        &self,
        what: &'static str,
        access: Access,
        statement: impl FnOnce(&mut Database) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (link, network, (reply, answer)) = (self.clone(), *self.network(), oneshot::channel());
        let fate = network.fate();
        if fate != Fate::Answered {
            note!("network", "`{what}` of {}: {fate:?}", self.name);
        }
        self.server.runtime.spawn(async move {
            let (Self { server, .. }, broken) = (&link, || Err(failed("The connection broke.")));
            pause(network.delay()).await;
            if fate == Fate::ArrivesLate {
                reply.send(broken()).ok();
                sleep(Duration::from_millis(1 << fastrand::u8(..12))).await;
                note!("network", "`{what}` of {} arrives at last", link.name);
                return drop(server.execute(access, statement));
            }
            let outcome = (fate != Fate::NeverArrives).then(|| server.execute(access, statement));
            // A node gives up on its connections once a renewal has had no answer for this long.
            let is_cut = link.network().cut.is_some();
            pause(if is_cut { server.lease / 2 } else { network.delay() }).await;
            let outcome = outcome.filter(|_| fate == Fate::Answered && !is_cut);
            reply.send(outcome.unwrap_or_else(broken)).ok();
        });
        answer.await.unwrap_or(Err(StoreError::Closed))
    }
}

async fn pause(time: Duration) {
    if !time.is_zero() {
        sleep(time).await;
    }
}
