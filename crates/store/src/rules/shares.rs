//! How the queue and the room to run are shared, so that no caller can keep them from the others.
//!
//! They are shared among owners, and within an owner among *shares*. A share is a user, or a token's
//! session that has no user, or else the owner itself, whose share has the empty name.

use std::collections::{HashMap, VecDeque};

use runstream_protocol::RunId;

use crate::Waiting;

/// A share may run one more while it has fewer than this many times the room that is free. So one
/// alone takes three quarters, and each further one most of what is left.
const SHARE_FACTOR: usize = 3;
/// The same for all of an owner's shares together.
const OWNER_FACTOR: usize = 7;

/// The share of a user.
pub fn of_user(user: &str) -> String {
    format!("u{user}")
}

/// The share of a token's session that has no user.
pub fn of_session(session: &str) -> String {
    format!("s{session}")
}

/// A share that holds less of the queue than this is still let in once the queue is at its `limit`.
pub(crate) fn small_part(limit: u64) -> u64 {
    (limit / 100).max(1)
}

/// The limit for such a share, given what its owner holds. The last part is kept for owners that are
/// not the cause.
pub(crate) fn raised_limit(limit: u64, of_owner: u64) -> u64 {
    limit.saturating_add(if of_owner.saturating_mul(2) < limit { limit } else { limit.div_ceil(2) })
}

/// The runs that one host works on, by whose they are.
#[derive(Clone, Debug)]
pub struct Room {
    capacity: usize,
    /// It has nobody to leave room for but its own shares, and its own runs leave none.
    sole_owner: Option<String>,
    running: usize,
    owners: HashMap<String, HashMap<String, usize>>,
    totals: HashMap<String, usize>,
}

impl Room {
    /// Room for `capacity` runs, with none in it.
    pub fn new(capacity: usize, sole_owner: Option<String>) -> Self {
        Self { capacity, sole_owner, running: 0, owners: HashMap::new(), totals: HashMap::new() }
    }

    /// Takes note of a run.
    pub fn add(&mut self, owner: &str, share: &str) {
        self.running += 1;
        *self.totals.entry(owner.into()).or_default() += 1;
        *self.owners.entry(owner.into()).or_default().entry(share.into()).or_default() += 1;
    }

    /// How many runs a host with this many may start, whoever's they are.
    pub fn uncontended(capacity: usize, running: usize) -> usize {
        (capacity - capacity / (SHARE_FACTOR + 1)).saturating_sub(running)
    }

    /// Picks up to `most` of these, which are the oldest first. The next is always of the owner that runs
    /// the fewest, and of its share that runs the fewest.
    pub fn choose(mut self, waiting: Vec<Waiting>, most: usize) -> Vec<RunId> {
        let mut shares = HashMap::<(String, String), VecDeque<(usize, RunId)>>::new();
        for (age, Waiting { run, owner, share }) in waiting.into_iter().enumerate() {
            shares.entry((owner, share)).or_default().push_back((age, run));
        }
        let mut chosen = Vec::new();
        while chosen.len() < most {
            let ranked = shares.iter_mut().filter_map(|((owner, share), runs)| {
                Some(((self.rank(owner, share)?, runs.front()?.0), owner, share, runs))
            });
            let Some((_, owner, share, runs)) = ranked.min_by_key(|one| one.0) else { break };
            chosen.extend(runs.pop_front().map(|(_, run)| run));
            self.add(owner, share);
        }
        chosen
    }

    /// What the owner and the share hold, if they may have more.
    fn rank(&self, owner: &str, share: &str) -> Option<(usize, usize)> {
        let free = self.capacity.checked_sub(self.running).filter(|free| *free > 0)?;
        let of_owner = self.totals.get(owner).copied().unwrap_or(0);
        let of_share = self.owners.get(owner).and_then(|it| it.get(share)).copied().unwrap_or(0);
        let is_sole = self.sole_owner.as_deref() == Some(owner);
        let fits = |held: usize, factor: usize| held < free.saturating_mul(factor);
        let may = (is_sole || fits(of_owner, OWNER_FACTOR))
            && (is_sole && share.is_empty() || fits(of_share, SHARE_FACTOR));
        may.then_some((of_owner, of_share))
    }
}
