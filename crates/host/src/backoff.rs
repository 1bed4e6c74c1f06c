//! Waiting for a store that is failing.

use std::time::Duration;

use runstream_store::{Result, StoreError};
use tokio::time::Instant;

/// Longer than a database takes to restart. After it a reader is better off with another host.
pub(crate) const READ_TIMEOUT: Duration = Duration::from_secs(10);

/// The waits between attempts: from 10 ms, doubling up to a second.
#[derive(Default)]
pub(crate) struct Backoff(Duration);

impl Backoff {
    pub(crate) async fn wait(&mut self) {
        self.0 = (self.0 * 2).clamp(Duration::from_millis(10), Duration::from_secs(1));
        tokio::time::sleep(self.0).await;
    }
}

/// Reads for someone who follows a run, and who should not lose it to a short outage.
pub(crate) async fn retry_briefly<T, F>(read: impl Fn() -> F) -> Result<T>
where
    F: Future<Output = Result<T>>,
{
    let (began, mut backoff) = (Instant::now(), Backoff::default());
    loop {
        match read().await {
            Err(StoreError::Failed(_)) if began.elapsed() < READ_TIMEOUT => backoff.wait().await,
            outcome => return outcome,
        }
    }
}
