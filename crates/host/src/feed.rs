//! What the readers of one run share: where its log ends, and its latest commits.

use std::{
    collections::{HashMap, VecDeque},
    sync::{Arc, Weak},
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use runstream_protocol::RunId;
use runstream_store::{Lines, Result, Store, StoreError};
use tokio::{sync::watch, task::JoinSet};

use crate::patience::through_outage;

/// A reader that is further behind than these reads from the store.
const RECENT_COMMITS: usize = 32;
const RECENT_BYTES: usize = 16 << 10;
const RECENT_AGE: Duration = Duration::from_millis(250);

/// The feeds of the runs that this host owns or has readers for.
#[derive(Default)]
pub(crate) struct Feeds(Mutex<Registry>);

#[derive(Default)]
struct Registry {
    feeds: HashMap<RunId, Weak<Feed>>,
    closed: bool,
}

pub(crate) struct Feed {
    pub(crate) run: RunId,
    tip: watch::Sender<Tip>,
    /// Held by the one task that fetches for all readers.
    fetching: tokio::sync::Mutex<()>,
    registry: Arc<Feeds>,
}

/// All of it is committed.
#[derive(Default)]
pub(crate) struct Tip {
    pub(crate) last_seq: u64,
    pub(crate) finished: bool,
    /// The host has shut down, so nothing more will be heard.
    pub(crate) closed: bool,
    /// How often the run may have lost its owner.
    pub(crate) releases: u64,
    /// How often the log may have grown without a word to this feed.
    hints: u64,
    hints_followed: u64,
    recent: VecDeque<(Instant, Lines)>,
    recent_bytes: usize,
}

impl Feeds {
    pub(crate) fn get(self: &Arc<Self>, run: &RunId) -> Arc<Feed> {
        let mut registry = self.0.lock();
        if let Some(feed) = registry.feeds.get(run).and_then(Weak::upgrade) {
            return feed;
        }
        let tip = watch::Sender::new(Tip { closed: registry.closed, ..Tip::default() });
        let (run, fetching) = (run.clone(), Default::default());
        let feed = Arc::new(Feed { run, tip, fetching, registry: self.clone() });
        registry.feeds.insert(feed.run.clone(), Arc::downgrade(&feed));
        feed
    }

    pub(crate) fn find(&self, run: &RunId) -> Option<Arc<Feed>> {
        self.0.lock().feeds.get(run).and_then(Weak::upgrade)
    }

    pub(crate) fn hint_all(&self) {
        self.all().iter().for_each(|feed| feed.hint_release());
    }

    pub(crate) fn close(&self) {
        self.0.lock().closed = true;
        self.all().iter().for_each(|feed| feed.tip.send_modify(|tip| tip.closed = true));
    }

    /// A feed takes the registry's lock when it is dropped, so none may be dropped under it.
    fn all(&self) -> Vec<Arc<Feed>> {
        self.0.lock().feeds.values().filter_map(Weak::upgrade).collect()
    }
}

impl Feed {
    pub(crate) fn watch(&self) -> watch::Receiver<Tip> {
        self.tip.subscribe()
    }

    pub(crate) fn hint(&self) {
        self.tip.send_modify(|tip| tip.hints += 1);
    }

    pub(crate) fn hint_release(&self) {
        self.tip.send_modify(|tip| (tip.hints, tip.releases) = (tip.hints + 1, tip.releases + 1));
    }

    /// Shares committed events. With no readers, nothing is kept.
    pub(crate) fn publish(&self, lines: &Lines, finished: bool) {
        let has_readers = self.tip.receiver_count() > 0;
        self.tip.send_modify(|tip| {
            tip.advance(lines.last(), finished);
            match has_readers {
                true => tip.keep(lines),
                false => (tip.recent, tip.recent_bytes) = Default::default(),
            }
        });
    }

    /// Takes note of where the store says that the log ends.
    pub(crate) fn learn(&self, last_seq: u64, finished: bool) {
        self.tip.send_if_modified(|tip| tip.advance(last_seq, finished));
    }

    /// Reads what another node has added, once for all readers. It does so in a task, so that a
    /// reader which is not polled holds up no other.
    pub(crate) async fn follow_hints(self: Arc<Self>, store: Arc<dyn Store>) -> Result<()> {
        let mut task = JoinSet::new();
        task.spawn(async move { self.fetch(&*store).await });
        task.join_next().await.and_then(Result::ok).unwrap_or(Err(StoreError::Closed))
    }

    async fn fetch(&self, store: &dyn Store) -> Result<()> {
        let _turn = self.fetching.lock().await;
        let (is_stale, hints, after) = {
            let tip = self.tip.borrow();
            (tip.is_stale(), tip.hints, tip.last_seq)
        };
        if is_stale {
            let chunk = through_outage(|| store.read(&self.run, after)).await?;
            self.tip.send_modify(|tip| {
                tip.advance(chunk.last_seq, chunk.finished);
                tip.keep(&chunk.lines);
                tip.hints_followed = hints;
            });
        }
        Ok(())
    }
}

impl Drop for Feed {
    fn drop(&mut self) {
        let mut registry = self.registry.0.lock();
        if registry.feeds.get(&self.run).is_some_and(|feed| feed.strong_count() == 0) {
            registry.feeds.remove(&self.run);
        }
    }
}

impl Tip {
    pub(crate) fn is_stale(&self) -> bool {
        self.hints > self.hints_followed && !self.finished
    }

    /// The events that follow `cursor`, if the next of them is still in memory.
    pub(crate) fn recent_after(&self, cursor: u64) -> Option<Lines> {
        let holds_next = |lines: &&Lines| lines.after() <= cursor && cursor < lines.last();
        let mut newest_first = self.recent.iter().rev().map(|(_, lines)| lines);
        newest_first.find(holds_next).map(|lines| lines.slice(cursor, u64::MAX))
    }

    fn advance(&mut self, last_seq: u64, finished: bool) -> bool {
        let before = (self.last_seq, self.finished);
        (self.last_seq, self.finished) = (before.0.max(last_seq), before.1 || finished);
        before != (self.last_seq, self.finished)
    }

    /// The latest two commits stay whatever their size and age, for a reader that keeps up with a burst.
    fn keep(&mut self, lines: &Lines) {
        if lines.is_empty() {
            return;
        }
        self.recent_bytes += lines.bytes().len();
        let now = Instant::now();
        while self.recent.len() > 1
            && let Some((kept_at, oldest)) = self.recent.front()
            && (self.recent.len() >= RECENT_COMMITS
                || self.recent_bytes > RECENT_BYTES
                || now - *kept_at > RECENT_AGE)
        {
            self.recent_bytes -= oldest.bytes().len();
            self.recent.pop_front();
        }
        self.recent.push_back((now, lines.clone()));
    }
}
