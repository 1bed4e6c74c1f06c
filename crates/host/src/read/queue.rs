//! One caller can hold thousands of streams, and one change wakes them all. Their reads wait in a
//! queue of that caller's own, so that nobody else's read is behind them at the store.

use std::sync::Arc;

use runstream_store::{Result, StoreError, WeakMap};
use tokio::{sync::Semaphore, task::JoinSet, time::timeout};

use super::View;
use crate::backoff::{READ_TIMEOUT, retry_briefly};

/// An owner, a user, and whether it is a token that reads.
type Caller = (Arc<str>, Option<Arc<str>>, bool);

pub(crate) struct ReadQueues {
    reads_per_caller: usize,
    callers: WeakMap<Caller, Semaphore>,
}

impl ReadQueues {
    pub(crate) fn new(reads_per_caller: usize) -> Self {
        Self { reads_per_caller, callers: WeakMap::default() }
    }

    fn of(&self, caller: Caller) -> Arc<Semaphore> {
        self.callers.get_or_insert_with(caller, || Semaphore::new(self.reads_per_caller))
    }
}

impl View {
    /// Reads for a stream, and again through a short outage. One read of a caller's goes at once. The
    /// others wait in tasks, so that a stream which is not polled holds up no other.
    pub(super) async fn read_queued<T: Send + 'static, F>(
        &self,
        read: impl FnOnce(Self) -> F + Clone,
    ) -> Result<T>
    where
        F: Future<Output = Result<T>> + Send + 'static,
    {
        let queue = self.source.queues.of((self.owner.clone(), self.user.clone(), self.redacts));
        if Arc::strong_count(&queue) == 1 {
            return retry_briefly(|| read.clone()(self.clone())).await;
        }
        retry_briefly(|| take_turn(queue.clone(), read.clone()(self.clone()))).await
    }
}

async fn take_turn<T: Send + 'static>(
    queue: Arc<Semaphore>,
    read: impl Future<Output = Result<T>> + Send + 'static,
) -> Result<T> {
    let mut task = JoinSet::new();
    task.spawn(async move {
        let late = |_| StoreError::Failed("The store cannot keep up with reading.".into());
        let _permit = timeout(READ_TIMEOUT, queue.acquire()).await.map_err(late)?;
        read.await
    });
    task.join_next().await.and_then(Result::ok).unwrap_or(Err(StoreError::Closed))
}
