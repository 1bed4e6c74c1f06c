//! What goes wrong. Each fault passes by itself, and they may overlap.

use std::time::Duration;

use runstream_simulation::{
    note,
    store::{Cut, Outage},
};
use tokio::{
    task::JoinSet,
    time::{sleep, timeout},
};

use crate::{
    cluster::{Node, cluster, database, ledger},
    scenario::{one_in, pick, up_to},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fault {
    Crash,
    Shutdown,
    Freeze,
    Partition,
    /// Many of one node's statements fail, whether or not they take effect.
    FailingLink,
    ClockJump,
    DatabaseClockJump,
    DatabaseRestart,
    FullDisk,
}

impl Fault {
    pub(crate) const WEIGHTS: [(Self, u32); 9] = [
        (Self::Crash, 3),
        (Self::Shutdown, 2),
        (Self::Freeze, 3),
        (Self::Partition, 3),
        (Self::FailingLink, 3),
        (Self::ClockJump, 1),
        (Self::DatabaseClockJump, 1),
        (Self::DatabaseRestart, 1),
        (Self::FullDisk, 1),
    ];

    pub(crate) fn loses_notices(self) -> bool {
        self == Self::Partition
    }

    fn counted_as(self) -> &'static str {
        match self {
            Self::Crash => "crashes",
            Self::Shutdown => "shutdowns",
            Self::Freeze => "freezes",
            Self::Partition => "partitions",
            Self::FailingLink => "failing links",
            Self::ClockJump | Self::DatabaseClockJump => "clock jumps",
            Self::DatabaseRestart | Self::FullDisk => "outages of the store",
        }
    }

    async fn strike(self, node: Node) {
        let (cluster, name) = (cluster(), node.process.name());
        let lease_ms = cluster.scenario.lease.as_millis() as u64;
        // Too short to matter, about as long as a lease, or long enough to lose one.
        let time =
            pick(&[up_to(200), up_to(lease_ms), up_to(2 * lease_ms) + cluster.scenario.lease]);
        database().count(self.counted_as());
        match self {
            Self::Crash => {
                note!("fault", "{name} crashes");
                cluster.replace(&node, time);
            }
            Self::Shutdown => {
                let (Some(host), grace) = (node.host.get().cloned(), up_to(300)) else { return };
                note!("fault", "{name} is shut down, with a grace of {grace:?}");
                node.process.runtime().spawn(async move { host.shutdown(grace).await }).await.ok();
                sleep(up_to(5)).await;
                cluster.replace(&node, time);
            }
            Self::Freeze => {
                note!("fault", "{name} freezes for {time:?}");
                during(time, |is_on| node.process.set_frozen(is_on)).await;
            }
            Self::Partition => {
                let cut = pick(&[Cut::Statements, Cut::Statements, Cut::Answers]);
                note!("fault", "{name} loses all {cut:?} and notices for {time:?}");
                during(time, |is_on| node.link.network().cut = is_on.then_some(cut)).await;
            }
            Self::FailingLink => {
                note!("fault", "half of the statements of {name} fail for {time:?}");
                let usual = cluster.usual_network().failures;
                during(time, |is_on| {
                    node.link.network().failures = if is_on { 0.5 } else { usual }
                })
                .await;
            }
            Self::ClockJump => {
                let skew = fastrand::i64(-3_600_000..3_600_000);
                note!("fault", "the wall clock of {name} is off by {skew} ms");
                node.process.set_skew(skew);
            }
            Self::DatabaseClockJump => {
                let jump = time.as_millis() as i64 * if one_in(2) { 1 } else { -1 };
                note!("fault", "the store's clock jumps by {jump} ms");
                database().skew_ms += jump;
                ledger().has_store_clock_jumped = true;
            }
            Self::DatabaseRestart | Self::FullDisk => {
                let outage =
                    if self == Self::FullDisk { Outage::FullDisk } else { Outage::Restart };
                note!("fault", "the store has an outage for {time:?}: {outage:?}");
                during(time, |is_on| cluster.server.set_outage(is_on.then_some(outage))).await;
            }
        }
    }
}

/// Half of all faults end early if a run is taken over, so that its old owner races the new one.
async fn during(time: Duration, switch: impl Fn(bool)) {
    switch(true);
    if one_in(2) {
        sleep(time).await;
    } else if timeout(time, cluster().server.next_rise(|it| it.takeovers)).await.is_ok() {
        note!("fault", "one ends early");
        sleep(up_to(pick(&[0, 20]))).await;
    }
    switch(false);
}

/// Strikes as often as the scenario says, and returns when the last fault has passed.
pub(crate) async fn inject() {
    let (scenario, mut faults) = (&cluster().scenario, JoinSet::new());
    for _ in 0..scenario.fault_count {
        scenario.pause().await;
        // Little time passes between a commit and what follows from it, so most faults aim there.
        for _ in 0..fastrand::u8(..4) {
            timeout(Duration::from_secs(1), cluster().server.next_rise(|it| it.commits)).await.ok();
        }
        if one_in(2) {
            sleep(up_to(4 * scenario.network.latency_ms)).await;
        }
        faults.extend(victim().map(|node| scenario.faults.draw().strike(node)));
    }
    faults.join_all().await;
}

/// Mostly a node that has a run.
fn victim() -> Option<Node> {
    let (nodes, database) = (cluster().nodes(), database());
    let owners =
        Vec::from_iter(database.stored().filter_map(|run| Some(database.name_of(run.node?))));
    let busy = Vec::from_iter(nodes.iter().filter(|node| owners.contains(&node.process.name())));
    fastrand::choice(busy).filter(|_| !one_in(4)).or_else(|| fastrand::choice(&nodes)).cloned()
}
