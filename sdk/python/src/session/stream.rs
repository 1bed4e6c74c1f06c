//! Reading the stream of a whole session, from a store or a server.

use std::sync::Arc;

use futures_util::{FutureExt, Stream, StreamExt, stream::BoxStream};
use pyo3::prelude::*;
use runstream::SessionEvent;
use serde_json::{Value, json};
use tokio::sync::Mutex;

use crate::{
    job::Job,
    outcome::{Failure, Outcome},
    process::Owned,
};

/// A batch is closed once it has this much JSON.
const BATCH_BYTES: usize = 64 << 10;

type Entry = Outcome<(String, SessionEvent)>;

#[pyclass(frozen, module = "runstream._native")]
pub(crate) struct SessionReader(Owned<Arc<Mutex<Entries>>>);

struct Entries {
    stream: BoxStream<'static, Entry>,
    /// It came after the last batch's entries, and is given next.
    failure: Option<Failure>,
}

impl SessionReader {
    /// Takes cursors and their events.
    pub(crate) fn new(entries: impl Stream<Item = Entry> + Send + 'static) -> Self {
        let entries = Entries { stream: entries.fuse().boxed(), failure: None };
        Self(Owned::new(Arc::new(Mutex::new(entries))))
    }
}

#[pymethods]
impl SessionReader {
    /// Waits for some pairs of a cursor and an event's JSON text. There are none at the end.
    fn next(&self) -> Job {
        let entries = self.0.clone();
        Job::once(async move { entries.lock().await.next_batch().await })
    }
}

impl Entries {
    async fn next_batch(&mut self) -> Outcome {
        if let Some(failure) = self.failure.take() {
            return Err(failure);
        }
        let (mut batch, mut bytes) = (Vec::new(), 0);
        let mut next = self.stream.next().await;
        while let Some(entry) = next {
            match entry {
                Ok((cursor, event)) => {
                    let text = serde_json::to_string(&event).unwrap_or_default();
                    bytes += text.len();
                    batch.push(Value::Array(vec![cursor.into(), text.into()]));
                }
                Err(failure) if batch.is_empty() => return Err(failure),
                Err(failure) => self.failure = Some(failure),
            }
            if self.failure.is_some() || bytes >= BATCH_BYTES {
                break;
            }
            next = self.stream.next().now_or_never().flatten();
        }
        Ok(json!(batch))
    }
}
