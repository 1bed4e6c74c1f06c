//! A reader's batches as a stream of parsed entries.

use std::{
    fmt,
    pin::Pin,
    task::{Context, Poll},
};

use futures_util::{Stream, StreamExt, stream, stream::BoxStream};
use runstream_protocol::Event;

use crate::HostError;

/// A stored run's events. It stays open through a pause, and ends after `run_completed` or an
/// error. Dropping it leaves the run going.
#[must_use = "a stream does nothing until it is read"]
pub struct Events<T = Event>(BoxStream<'static, Result<T, HostError>>);

impl<T: Send + 'static> Events<T> {
    /// `next` gives the reader's next entries, and the reader back.
    pub(super) fn new<R: Send + 'static, F>(reader: R, next: fn(R) -> F) -> Self
    where
        F: Future<Output = Option<Result<(Vec<T>, R), HostError>>> + Send + 'static,
    {
        let batches = stream::unfold(Some(reader), move |reader| async move {
            Some(match next(reader?).await? {
                Ok((entries, reader)) => (entries.into_iter().map(Ok).collect(), Some(reader)),
                Err(error) => (vec![Err(error)], None),
            })
        });
        Self(batches.flat_map(stream::iter).fuse().boxed())
    }

    /// The next event, as `StreamExt::next` gives it. No event is lost if the wait is abandoned.
    pub async fn next(&mut self) -> Option<Result<T, HostError>> {
        self.0.next().await
    }
}

impl<T> Stream for Events<T> {
    type Item = Result<T, HostError>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.0.poll_next_unpin(cx)
    }
}

impl<T> fmt::Debug for Events<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Events").finish_non_exhaustive()
    }
}
