//! Finding the run that keeps bringing the process down.
//!
//! Every run that was going shares the blame for a crash, so the count alone would fail them all.
//! It stops one short of the limit, and the last attempt is a trial that one suspect has at a time.

use std::sync::Arc;

use tokio::sync::Mutex;
use tokio_util::sync::CancellationToken;

use super::{Driver, Exit};
use crate::node::Phase;
use runstream_store::Appended;

#[derive(Default)]
pub(crate) struct Probation {
    dock: Arc<Mutex<()>>,
    /// A run has been failed for its crashes, so the other suspects need no trial.
    solved: CancellationToken,
}

impl Driver {
    /// Returns when the run may go on.
    pub(super) async fn await_trial(&mut self) -> Result<(), Exit> {
        let (node, slot) = (self.node.clone(), self.slot.clone());
        let (crashes, limit) = (self.claimed.crashes, node.limits.crashes);
        if crashes >= limit {
            node.probation.solved.cancel();
            tracing::error!(run = %slot.lease.run, crashes, "A run is failed for its crashes.");
            let message = format!(
                "The process died {crashes} times in a row while it worked on this run, and the \
                 run made no progress. Look for a tool or an input that brings it down."
            );
            return Err(Exit::failed("crash_loop", message));
        }
        if crashes + 1 < limit {
            return Ok(());
        }
        let mut turn = std::pin::pin!(node.probation.dock.clone().lock_owned());
        while crashes > 0 && self.trial.is_none() {
            self.fetch_mail().await?;
            if self.mail.cancels() || node.phase() != Phase::Serving {
                return Ok(());
            }
            tokio::select! {
                biased;
                () = node.probation.solved.cancelled() => return Ok(()),
                trial = &mut turn => self.trial = Some(trial),
                () = slot.signal.notified() => self.confirm_lease().await?,
            }
        }
        let after = self.record.last_seq;
        match node.outbox.commit(&slot, after, |draft| draft.attempts = Some(limit)).await {
            Appended::Committed { .. } => Ok(()),
            Appended::Overtaken | Appended::Fenced => Err(Exit::Lost),
        }
    }
}
