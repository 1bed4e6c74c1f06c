//! Nodes, and which of them owns each run.

use std::{sync::Arc, time::Duration};

use runstream_protocol::{RunId, api::RunStatus};
use runstream_store::{Claim, Claimed, Lease, NodeId, Notice, Result, StoreError, Waiting};

use super::{Database, Run};
use crate::note;

pub(super) struct Node {
    capacity: usize,
    queues: Arc<[String]>,
    joined: u64,
    expires_at: i64,
    /// Until then it evicts no other, since they may all have shared an outage.
    judges_from: i64,
    /// A claim that was sent before this one was is refused.
    last_ticket: i64,
}

/// What a node learns as it renews its lease.
pub(crate) struct Renewal {
    pub(crate) joined: u64,
    pub(crate) sees_expired: bool,
    pub(crate) sees_claimable: bool,
    pub(crate) commanded: Vec<(RunId, u64)>,
}

pub(crate) fn lease_is_short() -> StoreError {
    StoreError::Failed("This node's lease was not renewed in time.".into())
}

impl Database {
    /// The name of the link by which a member joined.
    pub fn name_of(&self, node: NodeId) -> &str {
        &self.names[node.0 as usize]
    }

    pub(crate) fn name_node(&mut self, name: Arc<str>) -> NodeId {
        self.names.push(name);
        NodeId(self.names.len() as u64 - 1)
    }

    pub(crate) fn renew(&mut self, id: NodeId, capacity: usize, is_first: bool) -> Renewal {
        let (now, lease, ticket) = (self.now(), self.lease_ms, self.next_ticket());
        let node = self.nodes.entry(id.0).or_insert_with(|| {
            // It is alive, so the runs that it lost did not bring it down.
            for run in self.runs.iter_mut().filter(|run| run.lost_by == Some(id)) {
                (run.lost_by, run.attempts) = (None, run.attempts.min(run.node.is_some().into()));
            }
            Node {
                capacity,
                queues: Arc::default(),
                joined: ticket as u64,
                expires_at: now + lease,
                judges_from: lease + if is_first { self.started_at } else { now },
                last_ticket: ticket,
            }
        });
        if node.expires_at < now + lease / 2 {
            node.judges_from = now + lease;
        }
        node.expires_at = now + lease;
        let (joined, judges) = (node.joined, node.judges_from <= now);
        let commanded =
            self.stored().filter(|run| run.node == Some(id) && run.row.last_command > 0);
        Renewal {
            joined,
            sees_expired: judges && self.nodes.values().any(|node| node.expires_at < now),
            sees_claimable: self.stored().any(|run| run.row.claimable),
            commanded: commanded.map(|run| (run.id().clone(), run.row.last_command)).collect(),
        }
    }

    pub(crate) fn evict_expired(&mut self) {
        let now = self.now();
        let expired = self.nodes.iter().filter(|(_, node)| node.expires_at < now);
        Vec::from_iter(expired.map(|(id, _)| NodeId(*id)))
            .into_iter()
            .for_each(|id| self.evict(id));
    }

    pub(crate) fn evict(&mut self, node: NodeId) {
        note!("store", "{} is no longer a member", self.name_of(node));
        for run in self.runs.iter_mut().filter(|run| !run.is_erased && run.node == Some(node)) {
            note!("store", "{} loses its owner", run.id());
            (run.row.info.status, run.row.claimable) = (RunStatus::Queued, true);
            (run.token, run.evictions) = (run.token + 1, run.evictions + 1);
            run.lost_by = run.node.take();
        }
        self.nodes.remove(&node.0);
        self.announce(Notice::Claimable);
    }

    /// How long the lease holds if it is not renewed, unless it has been lost.
    pub(crate) fn time_left(&self, lease: &Lease) -> Option<Duration> {
        let owner = self.find(&lease.run).ok().filter(|run| run.token == lease.token)?.node?;
        let left = self.nodes.get(&owner.0)?.expires_at - self.now();
        Some(Duration::from_millis(left.max(0) as u64))
    }

    pub(crate) fn claim(&mut self, claim: &Claim, ticket: i64) -> Result<Vec<Claimed>> {
        let now = self.now();
        let node = self.nodes.get_mut(&claim.node.0);
        let node = node.filter(|node| node.last_ticket < ticket && node.expires_at > now);
        let node = node.ok_or_else(lease_is_short)?;
        let (has_capacity, offers) = (node.capacity > 0, claim.only.is_none() && node.capacity > 0);
        node.last_ticket = ticket;
        node.queues = if offers { claim.queues.clone() } else { Arc::default() };

        let is_taken =
            |run: &&Run| run.node == Some(claim.node) && run.claim_serial == claim.serial;
        if self.stored().any(|run| is_taken(&run)) {
            self.count("repeated claims");
        } else {
            for place in self.choose(claim, has_capacity) {
                note!("store", "{} claims {}", self.name_of(claim.node), self.runs[place].id());
                let run = &mut self.runs[place];
                self.takeovers += u64::from(run.lost_by.is_some());
                (run.row.info.status, run.row.claimable) = (RunStatus::Running, false);
                (run.node, run.token) = (Some(claim.node), run.token + 1);
                (run.claim_serial, run.log_version) = (claim.serial, claim.log_version);
                run.crashes = run.attempts;
                run.attempts += u32::from(run.attempts < claim.attempts_cap);
            }
        }
        let mut taken = Vec::from_iter(self.stored().filter(is_taken));
        taken.sort_by_key(|run| !run.row.cancelled);
        Ok(taken.into_iter().map(|run| self.claimed(run)).collect())
    }

    /// A cancelled run needs no room. It is left to a node that offers its queue, if there is one.
    fn choose(&self, claim: &Claim, has_capacity: bool) -> Vec<usize> {
        let is_named = |run: &Run, id: &RunId| {
            let session = self.find(id).ok().and_then(|named| named.session);
            id == run.id() || session.is_some() && session == run.session
        };
        let claimable = self.runs.iter().enumerate().filter(|(_, run)| {
            (!run.is_erased && run.row.claimable && run.log_version <= claim.log_version)
                && claim.only.as_ref().is_none_or(|only| only.iter().any(|id| is_named(run, id)))
        });
        let cancelled = claimable.clone().filter(|(_, run)| {
            run.row.cancelled
                && (claim.queues.contains(run.queue()) && has_capacity
                    || self.nodes.values().all(|node| !node.queues.contains(run.queue())))
        });
        let others = claimable.filter(|(_, run)| {
            (!run.row.cancelled && claim.queues.contains(run.queue()))
                && claim.chosen.as_ref().is_none_or(|chosen| chosen.contains(run.id()))
        });
        cancelled.chain(others.take(claim.room)).map(|(place, _)| place).collect()
    }

    fn claimed(&self, run: &Run) -> Claimed {
        let info = &run.row.info;
        Claimed {
            lease: Lease { run: info.id.clone(), token: run.token },
            owner: run.owner.clone(),
            user: info.user.clone(),
            share: run.share.clone(),
            agent: info.agent.clone(),
            queue: run.queue().clone(),
            session: run.session.map(|key| self.session_at(key).info.id.clone()),
            last_seq: info.last_seq,
            crashes: run.crashes,
            created_at: info.created_at,
        }
    }

    pub(crate) fn offered_queues(&self) -> Result<Vec<String>> {
        Ok(self.live_nodes().flat_map(|node| node.queues.iter().cloned()).collect())
    }

    pub(crate) fn waiting(&self, queues: Arc<[String]>, each: usize) -> Result<Vec<Waiting>> {
        let mut waiting = Vec::<Waiting>::new();
        for run in self.stored().filter(|run| run.row.claimable && !run.row.cancelled) {
            let (owner, share) = (run.owner.clone(), run.share.clone());
            let before = waiting.iter().filter(|it| it.owner == owner && it.share == share).count();
            if before < each && queues.contains(run.queue()) {
                waiting.push(Waiting { run: run.id().clone(), owner, share });
            }
        }
        Ok(waiting)
    }

    /// How many more runs the members have room for.
    pub(super) fn free_room(&self) -> usize {
        let capacity: usize = self.live_nodes().map(|node| node.capacity).sum();
        capacity.saturating_sub(self.stored().filter(|run| run.node.is_some()).count())
    }

    fn live_nodes(&self) -> impl Iterator<Item = &Node> {
        self.nodes.values().filter(|node| node.expires_at > self.now())
    }
}
