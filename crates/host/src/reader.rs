//! Reading a run from any cursor, live or long after.

use std::{
    fmt,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use futures_util::{Stream, StreamExt, stream, stream::BoxStream};
use runstream_protocol::{Event, api::RunInfo};
use runstream_store::{Lines, StoreError, rules::CHUNK_BYTES};
use tokio::sync::watch;

use crate::{
    Batch, Host, HostError,
    feed::{Feed, Tip},
    logs,
    patience::through_outage,
    redact::Redact,
    replaced::Replaced,
};

/// A page ends early once it is about this large.
const PAGE_BYTES: usize = 1 << 20;

/// A cursor in one run's log. It holds no queue, so one that is not read costs nothing and misses
/// nothing. No event is lost if a wait is abandoned.
pub struct Reader {
    host: Host,
    run: Box<RunInfo>,
    feed: Arc<Feed>,
    tip: watch::Receiver<Tip>,
    cursor: u64,
    redacts: bool,
    skips_replaced: bool,
    replaced: Option<Box<Replaced>>,
}

impl Reader {
    /// `tip` has watched the feed since before `run` was read, so no commit falls between them.
    pub(crate) fn new(
        host: Host,
        run: RunInfo,
        (feed, tip): (Arc<Feed>, watch::Receiver<Tip>),
        cursor: u64,
        redacts: bool,
    ) -> Self {
        feed.learn(run.last_seq, run.status.is_finished());
        host.node.stats.lock().readers += 1;
        Self {
            host,
            run: Box::new(run),
            feed,
            tip,
            cursor,
            redacts,
            skips_replaced: false,
            replaced: None,
        }
    }

    /// Leaves out the deltas that a later event had replaced when the reader was opened, for a quick
    /// catch-up. Those of a step still in flight, and all later ones, come as usual.
    #[must_use]
    pub fn without_replaced_deltas(mut self) -> Self {
        self.skips_replaced = true;
        self
    }

    /// The run as it stood when the reader was opened.
    pub fn run(&self) -> &RunInfo {
        &self.run
    }

    /// The `seq` that the next event follows.
    pub fn cursor(&self) -> u64 {
        self.cursor
    }

    /// Whether the run has ended, and the cursor is at or past its end.
    pub fn is_done(&self) -> bool {
        let tip = self.tip.borrow();
        tip.finished && self.cursor >= tip.last_seq
    }

    /// Waits for at least one event, through any pause. `None` after the end.
    pub async fn next(&mut self) -> Result<Option<Batch>, HostError> {
        loop {
            let batch = self.gather(usize::MAX, CHUNK_BYTES / 2).await;
            let batch = batch.map_err(|error| self.shown(error))?;
            if !batch.is_empty() {
                return Ok(Some(batch));
            }
            if !self.more().await? {
                return Ok(None);
            }
        }
    }

    /// At most `limit` events, and not much more than a megabyte. If there are none yet, it waits
    /// up to `wait` for some.
    pub async fn page(&mut self, limit: usize, wait: Duration) -> Result<Batch, HostError> {
        let mut patience = std::pin::pin!(tokio::time::sleep(wait));
        loop {
            let batch = self.gather(limit, PAGE_BYTES).await.map_err(|error| self.shown(error))?;
            if !batch.is_empty() || limit == 0 {
                return Ok(batch);
            }
            tokio::select! {
                biased;
                more = self.more() => if !more? { return Ok(batch) },
                () = &mut patience => return Ok(batch),
            }
        }
    }

    /// The same events, parsed.
    pub fn into_events(self) -> Events {
        let batches = stream::unfold(Some(self), |reader| async {
            let mut reader = reader?;
            match reader.next().await.transpose()?.and_then(|batch| parse(&batch)) {
                Ok(events) => Some((events.into_iter().map(Ok).collect(), Some(reader))),
                Err(error) => Some((vec![Err(error)], None)),
            }
        });
        Events(batches.flat_map(stream::iter).fuse().boxed())
    }

    fn shown(&self, error: HostError) -> HostError {
        if self.redacts { error.redacted() } else { error }
    }

    /// Takes what is known to be there. The cursor moves only once nothing is left to wait for.
    async fn gather(&mut self, limit: usize, enough_bytes: usize) -> Result<Batch, HostError> {
        let (store, run) = (&*self.host.node.store, &self.feed.run);
        if self.skips_replaced && self.replaced.is_none() {
            let found = Box::pin(Replaced::find(store, &self.run, self.cursor)).await?;
            self.replaced = Some(Box::new(found));
        }
        let (mut batch, mut cursor) = (Batch::default(), self.cursor);
        let end = self.tip.borrow().last_seq;
        while cursor < end && batch.len() < limit && batch.byte_len() < enough_bytes {
            let recent = self.tip.borrow().recent_after(cursor);
            let lines = match recent {
                Some(lines) => lines,
                None => {
                    let read = move || logs::following(store, run, cursor);
                    Box::pin(through_outage(read)).await?
                }
            };
            let lines = if self.redacts { lines.redact()? } else { lines };
            cursor = self.take(&lines, &mut batch, limit);
        }
        self.cursor = cursor;
        Ok(batch)
    }

    /// Adds what fits, and gives the `seq` to go on from.
    fn take(&self, lines: &Lines, batch: &mut Batch, limit: usize) -> u64 {
        let Some(replaced) = self.replaced.as_ref().filter(|all| all.reaches_past(lines.after()))
        else {
            return batch.fill(lines, limit);
        };
        for kept in lines.filter(|line| !replaced.covers(line)) {
            let last = batch.fill(&kept, limit);
            if batch.len() == limit {
                return last;
            }
        }
        lines.last()
    }

    /// Waits until the log goes past the cursor. False if it never will.
    async fn more(&mut self) -> Result<bool, HostError> {
        loop {
            let is_stale = {
                let tip = self.tip.borrow_and_update();
                if self.cursor < tip.last_seq || tip.finished {
                    return Ok(self.cursor < tip.last_seq);
                }
                if tip.closed {
                    return Err(HostError::ShuttingDown);
                }
                tip.is_stale()
            };
            match is_stale {
                true => {
                    let following = self.feed.clone().follow_hints(self.host.node.store.clone());
                    Box::pin(following).await.map_err(|error| self.shown(error.into()))?
                }
                false => self.tip.changed().await.map_err(|_| HostError::ShuttingDown)?,
            }
        }
    }
}

fn parse(batch: &Batch) -> Result<Vec<Event>, HostError> {
    let events = batch.iter().map(|(_, json)| serde_json::from_slice(json));
    events.collect::<Result<_, _>>().map_err(|error| StoreError::from(error).into())
}

impl Drop for Reader {
    fn drop(&mut self) {
        self.host.node.stats.lock().readers -= 1;
    }
}

impl fmt::Debug for Reader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Reader");
        fields.field("run_id", &self.run.id).field("cursor", &self.cursor).finish_non_exhaustive()
    }
}

/// A stored run's events. It stays open through a pause, and ends after `run_completed` or an
/// error. Dropping it leaves the run going.
#[must_use = "a stream does nothing until it is read"]
pub struct Events(BoxStream<'static, Result<Event, HostError>>);

impl Events {
    /// The next event, as `StreamExt::next` gives it. No event is lost if the wait is abandoned.
    pub async fn next(&mut self) -> Option<Result<Event, HostError>> {
        self.0.next().await
    }
}

impl Stream for Events {
    type Item = Result<Event, HostError>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.0.poll_next_unpin(cx)
    }
}

impl fmt::Debug for Events {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Events").finish_non_exhaustive()
    }
}
