//! What became of recent images, since every step of a conversation sends them again.

use std::{
    collections::VecDeque,
    hash::{BuildHasher, RandomState},
    sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError},
};

use super::{Bounds, Fitted};

const MOST_ENTRIES: usize = 4_096;
const MOST_BYTES: usize = 64 << 20;

/// The hash has a secret key, so nobody can make an image that is taken for another user's.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Key(u64, usize, Bounds);

/// `None` for an image that cannot be fitted.
type Outcome = Option<Arc<Fitted>>;

pub(super) fn key(data: &str, bounds: Bounds) -> Key {
    static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::new);
    Key(HASHER.hash_one(data), data.len(), bounds)
}

pub(super) fn get(key: Key) -> Option<Outcome> {
    let mut entries = entries();
    let place = entries.iter().position(|(known, _)| *known == key)?;
    let (_, outcome) = entries.remove(place)?;
    entries.push_front((key, outcome.clone()));
    Some(outcome)
}

pub(super) fn put(key: Key, outcome: Outcome) {
    let mut entries = entries();
    entries.push_front((key, outcome));
    entries.truncate(MOST_ENTRIES);
    let mut bytes = 0;
    entries.retain(|(_, outcome)| {
        let size = outcome.as_ref().and_then(|it| it.data.as_ref()).map_or(0, String::len);
        bytes += size;
        size == 0 || bytes <= MOST_BYTES
    });
}

/// The most recently used comes first.
fn entries() -> MutexGuard<'static, VecDeque<(Key, Outcome)>> {
    static ENTRIES: Mutex<VecDeque<(Key, Outcome)>> = Mutex::new(VecDeque::new());
    ENTRIES.lock().unwrap_or_else(PoisonError::into_inner)
}
