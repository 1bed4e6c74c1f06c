//! Bounding the memory that one share's running runs take for large input, such as files.
//!
//! A run holds several copies of what its model is given, so a few large ones at once can take more than
//! thousands of others. A share's large runs therefore wait for each other.

use runstream_store::WeakMap;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::{Driver, Exit, Phase};

/// A run whose files and long texts are smaller than this together does not count.
pub(super) const LARGE_BYTES: usize = 1 << 20;

pub(crate) struct InputLimit {
    kibibytes: u32,
    /// By owner and share.
    shares: WeakMap<(String, String), Semaphore>,
}

impl InputLimit {
    pub(crate) fn new(bytes: u64) -> Self {
        Self { kibibytes: (bytes >> 10).clamp(1, 1 << 28) as u32, shares: WeakMap::default() }
    }

    /// A run that is larger than the limit goes alone.
    fn reserve(
        &self,
        share: (String, String),
        bytes: usize,
    ) -> impl Future<Output = Option<OwnedSemaphorePermit>> + use<> {
        let room =
            self.shares.get_or_insert_with(share, || Semaphore::new(self.kibibytes as usize));
        let wanted = (bytes >> 10).min(self.kibibytes as usize) as u32;
        async move { room.acquire_many_owned(wanted).await.ok() }
    }
}

impl Driver {
    /// Waits until the run may load this much. A sole owner's own runs never wait.
    pub(super) async fn reserve_memory(&mut self, bytes: usize) -> Result<(), Exit> {
        self.run.mark_large();
        let (owner, share) = (self.claimed.owner.clone(), self.claimed.share.clone());
        if share.is_empty() && self.services.workspaces.is_sole_owner(&owner) {
            return Ok(());
        }
        let mut reserving =
            std::pin::pin!(self.services.input_limit.reserve((owner, share), bytes));
        loop {
            tokio::select! {
                biased;
                permit = &mut reserving => {
                    self.memory = permit;
                    return Ok(());
                }
                () = std::future::ready(()), if self.commands.has_cancel() => return Err(Exit::cancelled()),
                () = self.run.wake.notified() => {}
            }
            if self.services.phase() != Phase::Serving {
                return Err(Exit::Handover);
            }
            self.confirm_lease().await?;
            self.fetch_commands().await?;
        }
    }
}
