//! Which producer takes the runs of each queue.

use std::{collections::HashMap, fmt, sync::Arc};

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::{AgentProducer, Producer};

/// The queues that a host offers. Of the producers of one, the last is used.
#[derive(Default)]
pub(crate) struct Queues(Mutex<HashMap<String, Vec<Arc<dyn Producer>>>>);

/// While this is kept, its host takes the runs of a queue. Those under way outlast it.
#[must_use = "the offer ends when this is dropped"]
pub struct Offer {
    queues: Arc<Queues>,
    queue: String,
    producer: Arc<dyn Producer>,
    is_unused: CancellationToken,
}

impl Offer {
    /// Ends the offer, and waits until no run that was taken under it is still under way.
    pub async fn end(self) {
        let is_unused = self.is_unused.clone();
        drop(self);
        is_unused.cancelled().await;
    }
}

impl Queues {
    pub(crate) fn offer(self: &Arc<Self>, queue: String, producer: Arc<AgentProducer>) -> Offer {
        let is_unused = producer.dropped();
        self.offer_until(queue, producer, is_unused)
    }

    /// `is_unused` fires when no run has the producer any more.
    pub(crate) fn offer_until(
        self: &Arc<Self>,
        queue: String,
        producer: Arc<dyn Producer>,
        is_unused: CancellationToken,
    ) -> Offer {
        self.add(queue.clone(), producer.clone());
        Offer { queues: self.clone(), queue, producer, is_unused }
    }

    /// Offers the queue for as long as the host lives.
    pub(crate) fn add(&self, queue: String, producer: Arc<dyn Producer>) {
        self.0.lock().entry(queue).or_default().push(producer);
    }

    pub(crate) fn producer(&self, queue: &str) -> Option<Arc<dyn Producer>> {
        self.0.lock().get(queue)?.last().cloned()
    }

    pub(crate) fn names(&self) -> Arc<[String]> {
        self.0.lock().keys().cloned().collect()
    }
}

impl Drop for Offer {
    fn drop(&mut self) {
        let mut queues = self.queues.0.lock();
        let Some(producers) = queues.get_mut(&self.queue) else { return };
        producers.retain(|producer| !Arc::ptr_eq(producer, &self.producer));
        if producers.is_empty() {
            queues.remove(&self.queue);
        }
    }
}

impl fmt::Debug for Offer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Offer").field("queue", &self.queue).finish_non_exhaustive()
    }
}
