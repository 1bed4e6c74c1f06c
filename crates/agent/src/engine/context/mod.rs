//! Keeps the conversation to what the provider will take.
//!
//! [`compaction`] summarises older steps before the window is full. If a request is refused all the
//! same, [`recovery`] sends it again with less in it, in the order that [`reductions`] plans.

mod compaction;
mod initial_history;
mod recovery;
mod reductions;

pub(crate) use initial_history::InitialHistory;
pub(super) use recovery::Recovery;

use super::Engine;

impl Engine {
    pub(super) fn context_window(&self) -> Option<u64> {
        let model = self.model(self.fallback_to_use());
        self.agent.spec.context_window.or_else(|| model.context_window())
    }
}
