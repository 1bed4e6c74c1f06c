//! Tells the built-in tools where a host has a run work.

use std::{path::PathBuf, sync::Arc};

use tokio::task::futures::TaskLocalFuture;

tokio::task_local! {
    static PLACEMENT: Arc<Placement>;
}

/// The tools of a run and of its sub-agents see the one in whose scope the run is polled, both as
/// they describe a call and as they carry it out.
#[derive(Debug, Default)]
pub struct Placement {
    /// The run's private workspace, which need not exist yet, or why it cannot have one. With
    /// `None` it works in its agent's root.
    pub workspace: Option<Result<PathBuf, String>>,
    /// The host's own files and folders. No tool may reach them, except for `workspace`.
    pub private: Vec<PathBuf>,
    /// After a pause, the run may go on in another process.
    pub may_move: bool,
}

impl Placement {
    /// The one in scope, if a host has set one.
    pub fn current() -> Option<Arc<Self>> {
        PLACEMENT.try_get().ok()
    }

    /// Has `work` see this one.
    pub fn scope<F: Future>(self: Arc<Self>, work: F) -> TaskLocalFuture<Arc<Self>, F> {
        PLACEMENT.scope(self, work)
    }
}
