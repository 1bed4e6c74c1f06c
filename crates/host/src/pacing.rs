//! How far apart a host's commits are, and its claims. Each costs a few pages and an fsync, however
//! little it holds. So a host with few runs writes as soon as the store is free, and a busy one saves
//! by waiting. That also leaves new runs to the hosts that have fewest.

use std::time::Duration;

use tokio::time::{Instant, sleep};

/// With this many runs, a host waits as long as its store allows.
const BUSY_RUNS: u32 = 500;
/// A timer can be this late, so a shorter wait is left out.
const TIMER_TICK: Duration = Duration::from_millis(1);

#[derive(Clone, Copy)]
pub(crate) struct Pacing {
    /// The interval of a busy host.
    pub(crate) longest: Duration,
    /// The user's own interval for deltas. Nothing waits longer.
    pub(crate) fixed: Option<Duration>,
}

impl Pacing {
    /// Waits until a write may follow the one that began at `latest`, on a host with this many runs.
    pub(crate) async fn wait(self, latest: Instant, running: usize) {
        let interval = self.longest * running.min(BUSY_RUNS as usize) as u32 / BUSY_RUNS;
        if let Some(rest) = rest_of(interval.min(self.fixed.unwrap_or(interval)), latest) {
            sleep(rest).await;
        }
    }

    /// How much longer to gather deltas, unless a run asks for a commit.
    pub(crate) fn rest_for_deltas(self, latest: Instant) -> Option<Duration> {
        rest_of(self.fixed?, latest)
    }
}

fn rest_of(interval: Duration, began: Instant) -> Option<Duration> {
    interval.checked_sub(began.elapsed() + TIMER_TICK)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn the_wait_grows_with_the_runs_up_to_the_stores_interval_or_the_users() {
        let millis = Duration::from_millis;
        for (fixed, running, waited) in
            [(None, 1, 0), (None, 250, 4), (None, 9000, 9), (Some(3), 9000, 2), (Some(50), 1, 0)]
        {
            let (pacing, began) =
                (Pacing { longest: millis(10), fixed: fixed.map(millis) }, Instant::now());
            assert_eq!(pacing.rest_for_deltas(began), fixed.map(|it| millis(it - 1)));
            pacing.wait(began, running).await;
            assert_eq!(began.elapsed(), millis(waited), "{fixed:?} {running}");
        }
    }
}
