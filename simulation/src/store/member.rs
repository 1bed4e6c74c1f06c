//! A node's side of its lease, after `postgres/member.rs` of the store.

use std::time::Duration;

use futures_util::{StreamExt, stream};
use runstream_protocol::RunId;
use runstream_store::{Lease, Membership, NodeId, Notice, Result};
use tokio::{
    sync::mpsc::{self, UnboundedSender},
    time::{Instant, sleep, sleep_until},
};

use super::{
    Link,
    database::lease_is_short,
    server::{Access, Post},
};

const RENEWALS_PER_LEASE: u32 = 6;
const RENEWALS_PER_SWEEP: u64 = 10;

struct Member {
    link: Link,
    node: NodeId,
    capacity: usize,
    /// Changes when the node has been evicted and has come back.
    joined: Option<u64>,
    /// The runs that had commands at the last renewal, and the number of the latest.
    commanded: Vec<(RunId, u64)>,
    host: UnboundedSender<Post>,
}

impl Link {
    pub(super) async fn admit_member(&self, capacity: usize) -> Result<Membership> {
        let name = self.name.clone();
        let node = self.call("join", Access::Write, |db| Ok(db.name_node(name))).await?;
        let (host, posts) = mpsc::unbounded_channel();
        self.server.listeners.lock().push((node, self.clone(), host.clone()));
        let mut member =
            Member { link: self.clone(), node, capacity, joined: None, commanded: vec![], host };
        member.renew().await?;
        tokio::spawn(member.stay());
        let notices = stream::unfold(posts, |mut posts| async {
            let (arrival, notices): Post = posts.recv().await?;
            if arrival > Instant::now() {
                sleep_until(arrival).await;
            }
            Some((stream::iter(notices), posts))
        });
        Ok(Membership {
            node,
            secret: [7; 32],
            // A history has few runs, and they are to share commits all the same.
            commit_interval: Duration::from_secs(2),
            reads_per_caller: 2,
            notices: notices.flatten().boxed(),
        })
    }

    /// An answer counts only if the time that it gives had not passed when it was read.
    pub(super) async fn check_lease(&self, lease: Lease) -> Result<bool> {
        let asked = Instant::now();
        match self.call("confirm", Access::Read, move |db| Ok(db.time_left(&lease))).await? {
            None => Ok(false),
            Some(left) if left > asked.elapsed() + self.server.lease / 4 => Ok(true),
            Some(_) => Err(lease_is_short()),
        }
    }
}

impl Member {
    /// Renews until the host stops listening, and then leaves.
    async fn stay(mut self) {
        let (host, node) = (self.host.clone(), self.node);
        tokio::select! {
            () = host.closed() => {}
            () = self.keep_renewing() => {}
        }
        let leave = self.link.call("leave", Access::Write, move |db| {
            db.evict(node);
            Ok(())
        });
        leave.await.ok();
    }

    async fn keep_renewing(&mut self) {
        let interval = self.link.server.lease / RENEWALS_PER_LEASE;
        let mut pause = interval;
        for round in 1_u64.. {
            sleep(pause).await;
            let renewed = self.renew().await;
            pause = if renewed.is_ok() { interval } else { interval / 4 };
            match renewed {
                Ok(()) if round % RENEWALS_PER_SWEEP != 0 => {}
                Ok(()) => self.remind(vec![Notice::Unheard]),
                Err(error) => self.remind(vec![Notice::Unreachable(error)]),
            }
        }
    }

    async fn renew(&mut self) -> Result<()> {
        let (node, capacity, is_first) = (self.node, self.capacity, self.joined.is_none());
        let renewal =
            self.link.call("renew", Access::Read, move |db| Ok(db.renew(node, capacity, is_first)));
        let renewal = renewal.await?;
        let new = renewal.commanded.iter().filter(|one| !self.commanded.contains(one));
        let mut notices = Vec::from_iter(new.map(|(run, _)| Notice::Command(run.clone())));
        notices.extend(renewal.sees_claimable.then_some(Notice::Claimable));
        self.remind(notices);
        self.commanded = renewal.commanded;
        if self.joined.replace(renewal.joined).is_some_and(|before| before != renewal.joined) {
            self.tell(vec![Notice::Missed]);
        }
        if renewal.sees_expired {
            let link = self.link.clone();
            tokio::spawn(async move {
                let evict = link.call("evict", Access::Write, |db| {
                    db.evict_expired();
                    Ok(())
                });
                evict.await.ok();
            });
        }
        Ok(())
    }

    fn remind(&self, notices: Vec<Notice>) {
        if self.link.server.reminds && !notices.is_empty() {
            self.tell(notices);
        }
    }

    fn tell(&self, notices: Vec<Notice>) {
        self.host.send((Instant::now(), notices)).ok();
    }
}
