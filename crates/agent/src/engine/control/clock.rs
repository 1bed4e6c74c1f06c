//! The times of a run's events.

use std::time::{SystemTime, UNIX_EPOCH};

use runstream_protocol::Timestamp;
use tokio::time::Instant;

/// It reads the wall clock once, so that a run's times never go backwards.
pub(crate) struct Clock {
    start_millis: i64,
    start: Instant,
}

impl Clock {
    pub(super) fn not_before(earliest: Timestamp) -> Self {
        Self { start_millis: wall_clock().max(earliest).unix_millis(), start: Instant::now() }
    }

    pub(crate) fn now(&self) -> Timestamp {
        Timestamp::from_unix_millis(self.start_millis + self.start.elapsed().as_millis() as i64)
    }
}

pub(crate) fn wall_clock() -> Timestamp {
    let since_epoch = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    Timestamp::from_unix_millis(since_epoch.as_millis() as i64)
}
