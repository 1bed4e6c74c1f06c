//! Cursors on what has been committed. A reader holds no queue: it takes the latest commits from a
//! feed in memory, and anything older from the store.

mod batch;
mod events;
mod feed;
mod redact;
mod replaced;
mod run;
mod session;
mod waiting;

use std::{any::Any, sync::Arc};

use runstream_store::{Lines, Repository, StoreError};

pub use batch::Batch;
pub use events::Events;
pub(crate) use feed::{Feed, Feeds};
pub(crate) use redact::Redact;
pub use run::Reader;
pub use session::{SessionBatch, SessionCursor, SessionEvents, SessionReader};

use crate::{HostError, blobs::Blobs, observe::Monitor};

/// What all of a host's readers use.
pub(crate) struct Source {
    pub(crate) store: Repository,
    pub(crate) blobs: Blobs,
    pub(crate) feeds: Arc<Feeds>,
    pub(crate) monitor: Arc<Monitor>,
    /// The host's tasks, which go on for as long as it has a reader.
    pub(crate) _tasks: Arc<dyn Any + Send + Sync>,
}

/// Whose data is read, and in what form it is shown.
#[derive(Clone)]
pub(crate) struct View {
    pub(crate) source: Arc<Source>,
    pub(crate) owner: Arc<str>,
    /// See [`Tenant::redacted`](crate::Tenant::redacted).
    pub(crate) redacts: bool,
    /// See [`Tenant::by_reference`](crate::Tenant::by_reference).
    pub(crate) keeps_references: bool,
}

impl View {
    pub(crate) fn store(&self) -> &Repository {
        &self.source.store
    }

    /// All that is read from the store for a caller goes through here.
    pub(crate) fn show<T: Redact>(&self, read: Result<T, StoreError>) -> Result<T, HostError> {
        let read = if self.redacts { read.and_then(T::redact) } else { read };
        read.map_err(|error| self.show_error(error))
    }

    pub(crate) fn show_error(&self, error: impl Into<HostError>) -> HostError {
        if self.redacts { error.into().redacted() } else { error.into() }
    }

    /// Expands only as many of the lines as fit in about `room` bytes, and at least one.
    async fn show_lines(&self, lines: Lines, room: usize) -> Result<Lines, HostError> {
        let (lines, blobs) = (self.show(Ok(lines))?, &self.source.blobs);
        if self.keeps_references || !blobs.has_references(lines.bytes()) {
            return Ok(lines);
        }
        let mut size = 0;
        let is_last = |line: &runstream_store::Line<'_>| {
            size += blobs.expanded_size(line.json);
            size >= room
        };
        let last = lines.iter().find(is_last).map_or(lines.last(), |line| line.seq);
        let lines = lines.slice(lines.after(), last);
        let expand = || blobs.expand_some(lines.bytes(), |_| true);
        match Box::pin(crate::backoff::retry_briefly(expand)).await {
            Ok(whole) => Ok(whole.map(|whole| Lines::new(lines.after(), whole)).unwrap_or(lines)),
            Err(error) => Err(self.show_error(error)),
        }
    }
}
