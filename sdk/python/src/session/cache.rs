//! The sessions that an agent keeps in memory. The least recently used go first.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use parking_lot::Mutex;
use pyo3::prelude::*;
use runstream::SessionId;

use super::memory::Shared;
use crate::process::{Owned, Process};

/// `logging.WARNING`
const WARNING: u8 = 30;

#[pyclass(frozen, module = "runstream._native")]
pub(crate) struct SessionCache(pub(super) Owned<Arc<Mutex<Lru>>>);

#[pymethods]
impl SessionCache {
    #[new]
    fn new(max_count: usize, max_bytes: usize) -> Self {
        Self(Owned::new(Arc::new(Mutex::new(Lru { max_count, max_bytes, ..Lru::default() }))))
    }
}

#[derive(Default)]
pub(super) struct Lru {
    max_count: usize,
    max_bytes: usize,
    entries: HashMap<SessionId, Entry>,
    by_use: BTreeMap<u64, SessionId>,
    uses: u64,
    bytes: usize,
    has_warned: bool,
}

struct Entry {
    session: Arc<Shared>,
    last_use: u64,
    bytes: usize,
}

impl Lru {
    /// The session of this id, which now counts as just used.
    pub(super) fn get(&mut self, id: &SessionId) -> Option<Arc<Shared>> {
        let Entry { session, bytes, .. } = self.remove(id)?;
        self.put(&session, bytes);
        Some(session)
    }

    /// Notes that a session has been used, and how large it now is.
    pub(super) fn put(&mut self, session: &Arc<Shared>, bytes: usize) {
        let id = session.id();
        // It was dropped from here in mid-turn, and its id has since been given to a new session.
        if self.entries.get(id).is_some_and(|entry| !Arc::ptr_eq(&entry.session, session)) {
            return;
        }
        self.remove(id);
        // One that can never fit must not push all the others out first.
        if bytes > self.max_bytes {
            return self.warn();
        }
        self.uses += 1;
        self.bytes += bytes;
        self.by_use.insert(self.uses, id.clone());
        let entry = Entry { session: session.clone(), last_use: self.uses, bytes };
        self.entries.insert(id.clone(), entry);
        while (self.entries.len() > self.max_count || self.bytes > self.max_bytes)
            && let Some((_, oldest)) = self.by_use.pop_first()
        {
            self.remove(&oldest);
            self.warn();
        }
    }

    pub(super) fn forget(&mut self, session: &Arc<Shared>) {
        if self.entries.get(session.id()).is_some_and(|it| Arc::ptr_eq(&it.session, session)) {
            self.remove(session.id());
        }
    }

    fn remove(&mut self, id: &SessionId) -> Option<Entry> {
        let entry = self.entries.remove(id)?;
        self.by_use.remove(&entry.last_use);
        self.bytes -= entry.bytes;
        Some(entry)
    }

    fn warn(&mut self) {
        if !std::mem::replace(&mut self.has_warned, true) {
            let line = "An agent has begun to forget the sessions that it keeps in memory. Give \
                them a `store`, or raise `max_sessions` or `max_session_memory`.";
            Process::current().calls.log(WARNING, line.into());
        }
    }
}
