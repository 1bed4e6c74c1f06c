//! Finding the run that keeps bringing the process down.
//!
//! Every run that was going shares the blame for a crash, so the count alone would fail them all.
//! It stops one short of the limit, and each suspect has its last attempt in isolation.

use std::sync::Arc;

use runstream_store::Appended;
use tokio::sync::Mutex;
use tokio_util::sync::CancellationToken;

use super::{Driver, Exit, Phase};

#[derive(Default)]
pub(crate) struct Isolation {
    /// Held by the one suspect that is going.
    lock: Arc<Mutex<()>>,
    /// A run has been failed for its crashes, so the other suspects can go on together.
    cause_found: CancellationToken,
}

impl Driver {
    /// Returns when the run may go on.
    pub(super) async fn check_crashes(&mut self) -> Result<(), Exit> {
        let (services, run) = (self.services.clone(), self.run.clone());
        let (crashes, limit) = (self.claimed.crashes, services.max_crashes);
        if crashes >= limit {
            services.isolation.cause_found.cancel();
            tracing::error!(run = %run.lease.run, crashes, "A run is failed for its crashes.");
            let message = format!(
                "The process died {crashes} times in a row while it worked on this run, and the \
                 run made no progress. Look for a tool or an input that brings it down."
            );
            return Err(Exit::failed("crash_loop", message));
        }
        if crashes + 1 < limit {
            return Ok(());
        }
        let mut turn = std::pin::pin!(services.isolation.lock.clone().lock_owned());
        while crashes > 0 && self.isolated.is_none() {
            let is_cancelled = || async {
                Ok(services.store.run(&self.claimed.owner, &run.lease.run).await?.cancelled)
            };
            if super::retry(is_cancelled).await? || services.phase() != Phase::Serving {
                return Ok(());
            }
            tokio::select! {
                biased;
                () = services.isolation.cause_found.cancelled() => return Ok(()),
                guard = &mut turn => self.isolated = Some(guard),
                () = run.wake.notified() => self.confirm_lease().await?,
            }
        }
        let after = self.record.last_seq();
        match services.committer.commit(&run, after, |it| it.append().attempts = Some(limit)).await
        {
            Appended::Committed { .. } => Ok(()),
            Appended::Overtaken | Appended::Fenced => Err(Exit::LeaseLost),
        }
    }
}
