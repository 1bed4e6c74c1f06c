//! What a tool keeps from one call to the next, for as long as a conversation lasts.

use std::{
    any::Any,
    sync::{Arc, Weak},
};

use parking_lot::Mutex;
use tokio_util::sync::{CancellationToken, DropGuard};

/// Stands for one conversation in this process, and ends when its last clone is dropped.
///
/// A session or a host gives its runs one as a dependency. Any other run has its own. Only an agent
/// that [keeps state](crate::Agent::keeps_state) is given one.
#[derive(Clone)]
pub struct ConversationScope(Arc<Inner>);

struct Inner {
    alive: DropGuard,
    states: Mutex<Vec<Weak<dyn Any + Send + Sync>>>,
}

impl Default for ConversationScope {
    fn default() -> Self {
        let alive = CancellationToken::new().drop_guard();
        Self(Arc::new(Inner { alive, states: Mutex::default() }))
    }
}

impl ConversationScope {
    /// The conversation's value of this type. It lasts only while the tool holds it somewhere, as in
    /// a task, and a new one is made after that.
    pub fn state<T: Any + Default + Send + Sync>(&self) -> Arc<T> {
        let mut states = self.0.states.lock();
        states.retain(|state| state.strong_count() > 0);
        let kept = states.iter().find_map(|state| state.upgrade()?.downcast().ok());
        kept.unwrap_or_else(|| {
            let state = Arc::<T>::default();
            states.push(Arc::downgrade(&state) as Weak<T>);
            state
        })
    }

    /// Fires when the conversation ends.
    pub fn ended(&self) -> CancellationToken {
        self.0.alive.token().child_token()
    }

    /// Ends it now, whoever else holds it.
    pub fn end(&self) {
        self.0.alive.token().cancel();
    }

    /// Whether a tool keeps anything in it.
    pub fn has_state(&self) -> bool {
        self.0.states.lock().iter().any(|state| state.strong_count() > 0)
    }

    /// Whether it has a clone, as it does while one of its runs is live.
    pub fn is_shared(&self) -> bool {
        Arc::strong_count(&self.0) > 1
    }
}
