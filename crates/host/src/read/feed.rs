//! What the readers of one run share: where its log ends, and its latest commits.

use std::{
    collections::{HashMap, VecDeque},
    sync::{Arc, Weak},
    time::{Duration, Instant},
};

use parking_lot::{Mutex, MutexGuard};
use runstream_protocol::RunId;
use runstream_store::{Lines, Notice, Repository, Result, SessionKey, Store, StoreError};
use tokio::{
    sync::{Notify, watch},
    task::JoinSet,
};

use crate::backoff::retry_briefly;

/// A reader that is further behind than these reads from the store.
const RECENT_COMMITS: usize = 32;
const RECENT_BYTES: usize = 16 << 10;
const RECENT_AGE: Duration = Duration::from_millis(250);

/// The feeds of the runs that this host owns or has readers for, and of the sessions that it has
/// readers for.
#[derive(Default)]
pub(crate) struct Feeds(Mutex<Registry>);

#[derive(Default)]
struct Registry {
    feeds: HashMap<RunId, Weak<Feed>>,
    /// Each tells a session's readers that it may have changed.
    sessions: HashMap<SessionKey, watch::Sender<()>>,
    closed: bool,
}

pub(crate) struct Feed {
    pub(crate) run: RunId,
    tail: Mutex<Tail>,
    changed: Notify,
    /// Held by the one task that fetches for all readers.
    fetching: tokio::sync::Mutex<()>,
    registry: Arc<Feeds>,
}

/// All of it is committed.
#[derive(Default)]
pub(crate) struct Tail {
    pub(crate) last_seq: u64,
    pub(crate) finished: bool,
    /// The host has shut down, so nothing more will be heard.
    pub(crate) closed: bool,
    /// How often the run may have lost its owner.
    pub(crate) releases: u64,
    /// With none, no commit is kept.
    pub(super) readers: usize,
    /// How many of them have taken the latest commit that was kept.
    pub(super) caught_up: usize,
    /// How often the log may have grown without a word to this feed.
    notices: u64,
    notices_followed: u64,
    recent: VecDeque<(Instant, Lines)>,
    recent_bytes: usize,
}

impl Feeds {
    pub(crate) fn of_run(self: &Arc<Self>, run: &RunId) -> Arc<Feed> {
        let mut registry = self.0.lock();
        if let Some(feed) = registry.feeds.get(run).and_then(Weak::upgrade) {
            return feed;
        }
        let tail = Mutex::new(Tail { closed: registry.closed, ..Tail::default() });
        let (run, fetching) = (run.clone(), tokio::sync::Mutex::new(()));
        let feed =
            Arc::new(Feed { run, tail, changed: Notify::new(), fetching, registry: self.clone() });
        registry.feeds.insert(feed.run.clone(), Arc::downgrade(&feed));
        feed
    }

    /// Changes whenever the session may have, and closes when the host shuts down.
    pub(crate) fn of_session(&self, key: SessionKey) -> watch::Receiver<()> {
        let Registry { sessions, closed, .. } = &mut *self.0.lock();
        if *closed {
            return watch::channel(()).1;
        }
        if sessions.len() == sessions.capacity() {
            sessions.retain(|_, sender| sender.receiver_count() > 0);
        }
        sessions.entry(key).or_default().subscribe()
    }

    /// Wakes the readers whom a notice from the store concerns.
    pub(crate) fn hear(&self, notice: &Notice) {
        let find = |run| self.0.lock().feeds.get(run).and_then(Weak::upgrade);
        match notice {
            Notice::Committed { run, lines, finished } => {
                find(run).iter().for_each(|feed| feed.note_commit(lines, *finished));
            }
            Notice::Appended(run) => find(run).iter().for_each(|feed| feed.note_append()),
            Notice::Released(run) => find(run).iter().for_each(|feed| feed.note_release()),
            Notice::Session(key) => {
                self.0.lock().sessions.get(key).inspect(|sender| sender.send_replace(()));
            }
            // If the store cannot be reached, the readers so find that they cannot be served here.
            Notice::Unheard | Notice::Missed | Notice::Unreachable(_) => {
                self.all().iter().for_each(|feed| feed.note_release());
                self.0.lock().sessions.values().for_each(|sender| sender.send_replace(()));
            }
            Notice::Claimable | Notice::Command(_) => {}
        }
    }

    pub(crate) fn close(&self) {
        let mut registry = self.0.lock();
        registry.closed = true;
        registry.sessions.clear();
        drop(registry);
        self.all().iter().for_each(|feed| feed.update(|tail| tail.closed = true));
    }

    /// A feed takes the registry's lock when it is dropped, so none may be dropped under it.
    fn all(&self) -> Vec<Arc<Feed>> {
        self.0.lock().feeds.values().filter_map(Weak::upgrade).collect()
    }
}

impl Feed {
    pub(crate) fn tail(&self) -> MutexGuard<'_, Tail> {
        self.tail.lock()
    }

    /// Waits until `check` finds something.
    pub(crate) async fn wait_for<T>(&self, check: impl Fn(&Tail) -> Option<T>) -> T {
        loop {
            let changed = self.changed.notified();
            if let Some(found) = check(&self.tail()) {
                return found;
            }
            changed.await;
        }
    }

    fn update(&self, change: impl FnOnce(&mut Tail)) {
        change(&mut self.tail());
        self.changed.notify_waiters();
    }

    /// Events that follow a gap wait for it to be read, once for all readers.
    fn note_commit(&self, lines: &Lines, finished: bool) {
        let follows = lines.after() <= self.tail().last_seq;
        if follows { self.publish(lines, finished) } else { self.note_append() }
    }

    fn note_append(&self) {
        self.update(|tail| tail.notices += 1);
    }

    pub(crate) fn note_release(&self) {
        self.update(|tail| (tail.notices, tail.releases) = (tail.notices + 1, tail.releases + 1));
    }

    /// Shares committed events.
    pub(crate) fn publish(&self, lines: &Lines, finished: bool) {
        self.update(|tail| {
            tail.advance(lines.last(), finished);
            match tail.readers > 0 {
                true => tail.keep(lines),
                false => (tail.recent, tail.recent_bytes) = (VecDeque::new(), 0),
            }
        });
    }

    /// Takes note of where the store says that the log ends.
    pub(crate) fn learn(&self, last_seq: u64, finished: bool) {
        if self.tail().advance(last_seq, finished) {
            self.changed.notify_waiters();
        }
    }

    /// Reads what another node has added, once for all readers. It does so in a task, so that a
    /// reader which is not polled holds up no other.
    pub(crate) async fn follow_notices(self: Arc<Self>, store: Repository) -> Result<()> {
        let mut task = JoinSet::new();
        task.spawn(async move { self.fetch(&*store).await });
        task.join_next().await.and_then(Result::ok).unwrap_or(Err(StoreError::Closed))
    }

    async fn fetch(&self, store: &dyn Store) -> Result<()> {
        let _turn = self.fetching.lock().await;
        let (is_stale, notices, after) = {
            let tail = self.tail();
            (tail.is_stale(), tail.notices, tail.last_seq)
        };
        if is_stale {
            let chunk = retry_briefly(|| store.read(&self.run, after)).await?;
            self.update(|tail| {
                tail.advance(chunk.last_seq, chunk.finished);
                tail.keep(&chunk.lines);
                tail.notices_followed = notices;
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

impl Tail {
    pub(crate) fn is_stale(&self) -> bool {
        self.notices > self.notices_followed && !self.finished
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
    /// Earlier ones stay only while some reader is behind.
    fn keep(&mut self, lines: &Lines) {
        if lines.is_empty() {
            return;
        }
        self.recent_bytes += lines.bytes().len();
        let now = Instant::now();
        let is_read = std::mem::take(&mut self.caught_up) >= self.readers;
        while self.recent.len() > 1
            && let Some((kept_at, oldest)) = self.recent.front()
            && (is_read
                || self.recent.len() >= RECENT_COMMITS
                || self.recent_bytes > RECENT_BYTES
                || now - *kept_at > RECENT_AGE)
        {
            self.recent_bytes -= oldest.bytes().len();
            self.recent.pop_front();
        }
        self.recent.push_back((now, lines.clone()));
    }
}
