//! What a seed chooses before its history begins. Each history leaves some kinds of request and of
//! fault out, and has much of others, which finds more than the same mixture every time.

use std::time::Duration;

use runstream_simulation::store::Network;
use tokio::time::sleep;

use crate::{faults::Fault, history::Request};

#[derive(Debug)]
pub(crate) struct Scenario {
    pub(crate) lease: Duration,
    /// See [`Server::new`](runstream_simulation::store::Server::new).
    pub(crate) reminds: bool,
    /// Each link's, until the faults stop.
    pub(crate) network: Network,
    pub(crate) max_running: usize,
    pub(crate) max_queued: usize,
    pub(crate) max_crashes: u32,
    pub(crate) quota_of_runs: Option<u64>,
    pub(crate) quota_of_tokens: Option<u64>,
    pub(crate) quota_at_once: Option<u64>,
    pub(crate) retention: Option<Duration>,
    pub(crate) has_webhook: bool,
    /// So many of the nodes have no agents. They serve requests, and take only cancelled runs.
    pub(crate) bare_nodes: usize,
    /// Some run calls a tool that kills its process, every time.
    pub(crate) has_poison: bool,
    pub(crate) sessions: usize,
    pub(crate) clients: usize,
    pub(crate) requests_each: usize,
    /// The usual longest time between two requests of a client, or two faults.
    pub(crate) pace_ms: u64,
    pub(crate) requests: Mixture<Request>,
    pub(crate) fault_count: usize,
    pub(crate) faults: Mixture<Fault>,
}

/// Kinds of thing, each with its weight.
#[derive(Debug)]
pub(crate) struct Mixture<T>(Vec<(T, u32)>);

impl Scenario {
    pub(crate) fn random() -> Self {
        let (reminds, is_healthy) = (!one_in(4), one_in(8));
        let rate = |is_possible: bool| if is_possible { pick(&[0.0, 0.0, 0.02, 0.1]) } else { 0.0 };
        let faults = Fault::WEIGHTS.into_iter().filter(|(it, _)| reminds || !it.loses_notices());
        // A branch needs eight turns for a snapshot.
        let is_long = one_in(32);
        let sends = [(Request::Send, if is_long { 150 } else { 24 })];
        Self {
            lease: Duration::from_secs(pick(&[2, 3, 6])),
            reminds,
            network: Network {
                latency_ms: pick(&[0, 1, 1, 3, 8]),
                failures: rate(!is_healthy),
                lost_notices: rate(!is_healthy && reminds) * 4.0,
                cut: None,
            },
            max_running: pick(&[1, 2, 4, 100]),
            max_queued: pick(&[2, 100, 100]),
            max_crashes: pick(&[2, 3, 5]),
            quota_of_runs: one_in(6).then(|| fastrand::u64(1..5)),
            quota_of_tokens: one_in(6).then(|| fastrand::u64(10..100)),
            quota_at_once: one_in(6).then(|| fastrand::u64(1..4)),
            retention: one_in(16).then(|| Duration::from_secs(fastrand::u64(2..6))),
            has_webhook: one_in(6),
            bare_nodes: pick(&[0, 0, 0, 0, 1, 2]),
            has_poison: one_in(32),
            sessions: if is_long { 1 } else { fastrand::usize(1..=2) },
            clients: fastrand::usize(2..=3),
            requests_each: if is_long { 12 } else { fastrand::usize(2..=7) },
            pace_ms: pick(&[10, 50, 200]),
            requests: Mixture::random(sends.into_iter().chain(Request::WEIGHTS)),
            fault_count: if is_healthy { 0 } else { fastrand::usize(1..=5) },
            faults: Mixture::random(faults),
        }
    }

    /// Waits for the time between two requests or faults. Now and then that is long enough for a run to move.
    pub(crate) async fn pause(&self) {
        let longest = if one_in(12) { self.lease.as_millis() as u64 * 2 } else { self.pace_ms };
        sleep(up_to(longest)).await;
    }
}

impl<T: Copy> Mixture<T> {
    /// The first kind is never left out.
    fn random(usual: impl IntoIterator<Item = (T, u32)>) -> Self {
        let vary = |(place, (kind, weight)): (usize, (T, u32))| {
            (kind, weight * if place == 0 { 1 } else { pick(&[0, 1, 1, 3]) })
        };
        Self(usual.into_iter().enumerate().map(vary).filter(|(_, weight)| *weight > 0).collect())
    }

    pub(crate) fn draw(&self) -> T {
        let mut left = fastrand::u32(..self.0.iter().map(|(_, weight)| weight).sum::<u32>());
        let is_drawn =
            |(_, weight): &&(T, u32)| left.checked_sub(*weight).map(|it| left = it).is_none();
        self.0.iter().find(is_drawn).unwrap_or(&self.0[0]).0
    }
}

pub(crate) fn one_in(times: u32) -> bool {
    fastrand::u32(..times) == 0
}

pub(crate) fn pick<T: Clone>(choices: &[T]) -> T {
    choices[fastrand::usize(..choices.len())].clone()
}

pub(crate) fn up_to(millis: u64) -> Duration {
    Duration::from_millis(fastrand::u64(..=millis))
}
