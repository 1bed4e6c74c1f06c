//! Reading a run from any cursor, live or long after.

use std::{fmt, sync::Arc, time::Duration};

use runstream_protocol::{Event, RunId, api::RunInfo};
use runstream_store::{Lines, StoreError, paging::CHUNK_BYTES};

use super::{
    Batch, Events, View,
    feed::{Feed, Tail},
    replaced::Replaced,
};
use crate::{HostError, history};

/// A page ends early once it is about this large.
const PAGE_BYTES: usize = 1 << 20;

/// A cursor in one run's log. It holds no queue, so one that is not read costs nothing and misses
/// nothing. No event is lost if a wait is abandoned.
pub struct Reader {
    view: View,
    run: Box<RunInfo>,
    feed: Arc<Feed>,
    cursor: u64,
    skips_replaced: bool,
    replaced: Option<Box<Replaced>>,
}

impl Reader {
    pub(crate) async fn open(view: View, id: &RunId, cursor: u64) -> Result<Self, HostError> {
        Self::find(view.clone(), id, cursor).await.map_err(|error| view.show_error(error))
    }

    /// The feed is held before the run is read, so no commit falls between them.
    pub(super) async fn find(view: View, id: &RunId, cursor: u64) -> Result<Self, StoreError> {
        let feed = view.source.feeds.of_run(id);
        let run = Box::new(view.redact(view.run(id).await?.info)?);
        feed.learn(run.last_seq, run.status.is_finished());
        feed.tail().readers += 1;
        view.source.monitor.stats.lock().readers += 1;
        Ok(Self { view, run, feed, cursor, skips_replaced: false, replaced: None })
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
        let tail = self.feed.tail();
        tail.finished && self.cursor >= tail.last_seq
    }

    /// Waits for at least one event, through any pause. `None` after the end.
    pub async fn next(&mut self) -> Result<Option<Batch>, HostError> {
        loop {
            let batch = self.gather(usize::MAX, CHUNK_BYTES / 2).await?;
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
        let mut timeout = std::pin::pin!(tokio::time::sleep(wait));
        loop {
            let batch = self.gather(limit, PAGE_BYTES).await?;
            if !batch.is_empty() || limit == 0 {
                return Ok(batch);
            }
            tokio::select! {
                biased;
                more = self.more() => if !more? { return Ok(batch) },
                () = &mut timeout => return Ok(batch),
            }
        }
    }

    /// The same events, parsed.
    pub fn into_events(mut self) -> Events {
        self.view.keeps_references = false;
        Events::new(self, |mut reader| async {
            Some(reader.next().await.transpose()?.and_then(|batch| Ok((parse(&batch)?, reader))))
        })
    }

    /// Takes what is known to be there. The cursor moves only once nothing is left to wait for.
    async fn gather(&mut self, limit: usize, enough_bytes: usize) -> Result<Batch, HostError> {
        if self.skips_replaced && self.replaced.is_none() {
            let store = &**self.view.store();
            let found = Box::pin(Replaced::find(store, &self.run, self.cursor)).await;
            self.replaced = Some(Box::new(found.map_err(|error| self.view.show_error(error))?));
        }
        let (mut batch, mut cursor) = (Batch::default(), self.cursor);
        let end = self.feed.tail().last_seq;
        while cursor < end && batch.len() < limit && batch.byte_len() < enough_bytes {
            let recent = self.feed.tail().recent_after(cursor);
            let lines = match recent {
                Some(lines) => lines,
                None => {
                    let run = self.feed.run.clone();
                    let read = async move |view: View| {
                        history::following(&**view.store(), &run, cursor).await
                    };
                    let read = Box::pin(self.view.read_queued(read)).await;
                    read.map_err(|error| self.view.show_error(error))?
                }
            };
            let lines = self.view.show_lines(lines, enough_bytes).await?;
            cursor = self.take(&lines, &mut batch, limit);
        }
        if std::mem::replace(&mut self.cursor, cursor) < cursor {
            let mut tail = self.feed.tail();
            tail.caught_up += usize::from(cursor == tail.last_seq);
        }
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
        let cursor = self.cursor;
        let news = move |tail: &Tail| match tail {
            _ if cursor < tail.last_seq || tail.finished => {
                Some(News::More(cursor < tail.last_seq))
            }
            _ if tail.closed => Some(News::Closed),
            _ => tail.is_stale().then_some(News::Stale),
        };
        loop {
            match self.feed.wait_for(news).await {
                News::More(is_there) => return Ok(is_there),
                News::Closed => return Err(HostError::ShuttingDown),
                News::Stale => {
                    let following = self.feed.clone().follow_notices(self.view.store().clone());
                    Box::pin(following).await.map_err(|error| self.view.show_error(error))?
                }
            }
        }
    }
}

/// What ends a reader's wait.
enum News {
    /// Whether the log goes past the cursor. If not, it has ended.
    More(bool),
    Closed,
    /// Another node may have added to the log.
    Stale,
}

fn parse(batch: &Batch) -> Result<Vec<Event>, HostError> {
    let events = batch.iter().map(|(_, json)| serde_json::from_slice(json));
    events.collect::<Result<_, _>>().map_err(|error| StoreError::from(error).into())
}

impl Drop for Reader {
    fn drop(&mut self) {
        self.feed.tail().readers -= 1;
        self.view.source.monitor.stats.lock().readers -= 1;
    }
}

impl fmt::Debug for Reader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Reader");
        fields.field("run_id", &self.run.id).field("cursor", &self.cursor).finish_non_exhaustive()
    }
}
