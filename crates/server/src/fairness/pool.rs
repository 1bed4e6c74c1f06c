//! A limit that many share. Each may take more only in proportion to what is still free, so however
//! much some want, there is room left for a newcomer. Switches share their buffers by the same rule,
//! under the name of dynamic thresholds.

use std::{
    collections::{HashMap, VecDeque},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use runstream_protocol::{RunId, SessionId};
use tokio::sync::oneshot;

/// An owner's key may hold this many times what its owner could still take.
const KEY_FACTOR: usize = 16;
/// A token's holder may hold this fraction of it.
const TOKEN_DIVISOR: usize = 8;

/// One of the parties that a pool is shared among.
#[derive(Clone, PartialEq)]
pub(crate) struct Share {
    pub(crate) owner: Arc<str>,
    pub(crate) holder: Holder,
}

/// Whom a request counts against, within its owner.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum Holder {
    Key,
    User(Arc<str>),
    Session(SessionId),
    Run(RunId),
}

/// Some units of one resource. Clones share them.
#[derive(Clone)]
pub(crate) struct Pool(Arc<Mutex<State>>);

/// Gives its units back when it is dropped.
pub(crate) struct Permit {
    pool: Pool,
    share: Share,
    units: usize,
}

struct State {
    free: usize,
    /// If not, nothing is kept free for other owners.
    has_several_owners: bool,
    /// The most that a key may hold, however much is free.
    key_limit: usize,
    /// Those that hold or wait for anything.
    owners: HashMap<Arc<str>, Owner>,
    grants: u64,
}

#[derive(Default)]
struct Owner {
    total: usize,
    held: HashMap<Holder, usize>,
    waiting: HashMap<Holder, VecDeque<Waiter>>,
    /// The keys of `waiting`, from the one that was served longest ago.
    turns: VecDeque<Holder>,
    last_grant: u64,
}

struct Waiter {
    units: usize,
    grant: oneshot::Sender<Permit>,
}

impl Pool {
    pub(crate) fn new(size: usize, has_several_owners: bool) -> Self {
        let (key_limit, owners) = (size, HashMap::new());
        let state = State { free: size, has_several_owners, key_limit, owners, grants: 0 };
        Self(Arc::new(Mutex::new(state)))
    }

    /// Lets no key hold more than this.
    pub(crate) fn key_limit(self, units: usize) -> Self {
        self.state().key_limit = units;
        self
    }

    /// `None` if the share has had its part.
    pub(crate) fn try_take(&self, share: &Share, units: usize) -> Option<Permit> {
        let is_taken = self.state().take(share, units);
        is_taken.then(|| self.permit(share.clone(), units))
    }

    /// Waits for room. Owners are served in turn, their shares in turn, and each share in order.
    pub(crate) async fn take(&self, share: &Share, units: usize) -> Permit {
        loop {
            let (grant, granted) = oneshot::channel();
            {
                let mut state = self.state();
                if state.take(share, units) {
                    return self.permit(share.clone(), units);
                }
                let owner = state.owners.entry(share.owner.clone()).or_default();
                owner.enqueue(&share.holder, Waiter { units, grant });
            }
            if let Ok(permit) = granted.await {
                return permit;
            }
        }
    }

    /// Whether a share that holds nothing is waiting, so that others are in its way.
    pub(crate) fn is_contended(&self) -> bool {
        self.state().owners.values().any(|owner| {
            owner.waiting.iter().any(|(holder, queue)| {
                !owner.held.contains_key(holder) && queue.iter().any(|it| !it.grant.is_closed())
            })
        })
    }

    fn give_back(&self, share: &Share, units: usize) {
        let served: Vec<_> = {
            let mut state = self.state();
            state.give_back(share, units);
            std::iter::from_fn(|| state.serve_next()).collect()
        };
        // The permit of one that has just left is dropped, which takes the lock.
        for (share, waiter) in served {
            drop(waiter.grant.send(self.permit(share, waiter.units)));
        }
    }

    fn permit(&self, share: Share, units: usize) -> Permit {
        Permit { pool: self.clone(), share, units }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Permit {
    pub(crate) fn share(&self) -> &Share {
        &self.share
    }

    /// Gives back all but these units.
    pub(crate) fn shrink_to(&mut self, units: usize) {
        if units < self.units {
            self.pool.give_back(&self.share, std::mem::replace(&mut self.units, units) - units);
        }
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.shrink_to(0);
    }
}

impl State {
    fn take(&mut self, share: &Share, units: usize) -> bool {
        let fits = self.owners.get(&share.owner).map_or(units <= self.free, |owner| {
            let room = owner.room(self.free, self.has_several_owners);
            !owner.waiting.contains_key(&share.holder)
                && owner.fits(&share.holder, units, room, self.key_limit)
        });
        if fits {
            self.add(share, units);
        }
        fits
    }

    fn add(&mut self, share: &Share, units: usize) {
        let owner = self.owners.entry(share.owner.clone()).or_default();
        *owner.held.entry(share.holder.clone()).or_default() += units;
        (self.free, self.grants) = (self.free - units, self.grants + 1);
        (owner.total, owner.last_grant) = (owner.total + units, self.grants);
    }

    fn give_back(&mut self, share: &Share, units: usize) {
        self.free += units;
        let Some(owner) = self.owners.get_mut(&share.owner) else { return };
        owner.total -= units;
        match owner.held.get_mut(&share.holder) {
            Some(held) if *held > units => *held -= units,
            _ => drop(owner.held.remove(&share.holder)),
        }
        if owner.total == 0 && owner.turns.is_empty() {
            self.owners.remove(&share.owner);
        }
    }

    fn serve_next(&mut self) -> Option<(Share, Waiter)> {
        let ready = self.owners.iter_mut().filter_map(|(name, owner)| {
            let room = owner.room(self.free, self.has_several_owners);
            let turn = owner.next_turn(room, self.key_limit)?;
            Some((name, owner, turn))
        });
        let (name, owner, turn) = ready.min_by_key(|(_, owner, _)| owner.last_grant)?;
        let (holder, waiter) = owner.dequeue(turn)?;
        let share = Share { owner: name.clone(), holder };
        self.add(&share, waiter.units);
        Some((share, waiter))
    }
}

impl Owner {
    /// How much more it may take. One of several holds no more than it leaves free.
    fn room(&self, free: usize, is_one_of_several: bool) -> usize {
        match is_one_of_several && self.total > 0 {
            true => free.saturating_sub(self.total) / 2,
            false => free,
        }
    }

    /// A share that holds nothing may have whatever there is room for.
    fn fits(&self, holder: &Holder, units: usize, room: usize, key_limit: usize) -> bool {
        let Some(left) = room.checked_sub(units) else { return false };
        let most = match holder {
            Holder::Key => left.saturating_mul(KEY_FACTOR).min(key_limit),
            _ => left / TOKEN_DIVISOR,
        };
        self.held.get(holder).is_none_or(|held| held + units <= most)
    }

    fn enqueue(&mut self, holder: &Holder, waiter: Waiter) {
        let queue = self.waiting.entry(holder.clone()).or_insert_with(|| {
            self.turns.push_back(holder.clone());
            VecDeque::new()
        });
        if queue.len() == queue.capacity() {
            queue.retain(|waiter| !waiter.grant.is_closed());
        }
        queue.push_back(waiter);
    }

    /// The place in `turns` of the first share that can be served. It drops waiters that have left.
    fn next_turn(&mut self, room: usize, key_limit: usize) -> Option<usize> {
        let mut turn = 0;
        while let Some(holder) = self.turns.get(turn).filter(|_| room > 0) {
            let queue = self.waiting.get_mut(holder)?;
            while queue.pop_front_if(|waiter| waiter.grant.is_closed()).is_some() {}
            match queue.front().map(|waiter| waiter.units) {
                Some(units) if self.fits(holder, units, room, key_limit) => return Some(turn),
                Some(_) => turn += 1,
                None => drop(self.waiting.remove(&self.turns.remove(turn)?)),
            }
        }
        None
    }

    fn dequeue(&mut self, turn: usize) -> Option<(Holder, Waiter)> {
        let holder = self.turns.remove(turn)?;
        let queue = self.waiting.get_mut(&holder)?;
        let waiter = queue.pop_front()?;
        match queue.is_empty() {
            true => drop(self.waiting.remove(&holder)),
            false => self.turns.push_back(holder.clone()),
        }
        Some((holder, waiter))
    }
}
