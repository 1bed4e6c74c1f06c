//! The way from a run to its readers, which leads through the store: each run drafts its next
//! append, and one task commits the drafts of all runs together and only then publishes them.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use parking_lot::Mutex;
use runstream_protocol::{Event, Timestamp, api::RunStatus};
use runstream_store::{Append, Appended, Lease, LinesWriter, Progress, Release};
use tokio::{
    sync::{Notify, oneshot},
    time::Instant,
};
use tokio_util::sync::CancellationToken;

use crate::{RunLabel, feed::Feed, node::Node, patience::Backoff};

/// A run that this host owns.
pub(crate) struct Slot {
    pub(crate) lease: Lease,
    pub(crate) label: RunLabel,
    pub(crate) feed: Arc<Feed>,
    /// Tells its driver to look at its commands, its lease and the host's phase.
    pub(crate) signal: Notify,
    /// Cancelled once its driver has gone.
    pub(crate) vacated: CancellationToken,
    fenced: AtomicBool,
    draft: Mutex<Option<Draft>>,
}

/// An append that is still growing, and what is to be done when it has been committed.
pub(crate) struct Draft {
    pub(crate) lines: LinesWriter,
    pub(crate) progress: Option<Box<Progress>>,
    pub(crate) attempts: Option<u32>,
    pub(crate) commands_read: u64,
    pub(crate) consumed: Vec<u64>,
    pub(crate) release: Option<Release>,
    pub(crate) sequel: Sequel,
}

#[derive(Default)]
pub(crate) struct Sequel {
    pub(crate) observed: Vec<Event>,
    /// It holds the first delta of a run that was asked for at this time.
    pub(crate) first_delta_since: Option<Timestamp>,
    pub(crate) input_tokens: u64,
    pub(crate) output_tokens: u64,
    waiter: Option<oneshot::Sender<Appended>>,
}

impl Slot {
    pub(crate) fn new(lease: Lease, label: RunLabel, feed: Arc<Feed>) -> Self {
        let (signal, vacated, fenced, draft) = Default::default();
        Self { lease, label, feed, signal, vacated, fenced, draft }
    }

    pub(crate) fn is_fenced(&self) -> bool {
        self.fenced.load(Ordering::Acquire)
    }

    fn take_draft(&self) -> Option<(Append, Sequel)> {
        let Draft { lines, progress, attempts, commands_read, consumed, release, sequel } =
            self.draft.lock().take()?;
        let (lease, lines) = (self.lease.clone(), lines.finish());
        Some((
            Append { lease, lines, progress, attempts, commands_read, consumed, release },
            sequel,
        ))
    }
}

/// The runs that have a draft.
#[derive(Default)]
pub(crate) struct Outbox {
    drafting: Mutex<Vec<Arc<Slot>>>,
    has_work: Notify,
    has_waiter: Notify,
}

impl Outbox {
    /// Changes the run's draft, atomically. A new one is for the events that follow `after`.
    pub(crate) fn draft<T>(
        &self,
        slot: &Arc<Slot>,
        after: u64,
        edit: impl FnOnce(&mut Draft) -> T,
    ) -> T {
        let mut draft = slot.draft.lock();
        let is_new = draft.is_none();
        let value = edit(draft.get_or_insert_with(|| Draft {
            lines: LinesWriter::new(after),
            progress: None,
            attempts: None,
            commands_read: 0,
            consumed: Vec::new(),
            release: None,
            sequel: Sequel::default(),
        }));
        drop(draft);
        if is_new {
            let mut drafting = self.drafting.lock();
            drafting.push(slot.clone());
            if drafting.len() == 1 {
                self.has_work.notify_one();
            }
        }
        value
    }

    /// As [`Outbox::draft`], and has the draft committed at once. While the store fails, this waits.
    pub(crate) fn commit<F: FnOnce(&mut Draft)>(
        &self,
        slot: &Arc<Slot>,
        after: u64,
        edit: F,
    ) -> impl Future<Output = Appended> + use<F> {
        let (waiter, outcome) = oneshot::channel();
        self.draft(slot, after, |draft| {
            edit(draft);
            draft.sequel.waiter = Some(waiter);
        });
        self.has_waiter.notify_one();
        async { outcome.await.unwrap_or(Appended::Fenced) }
    }

    /// Has the store tested, even if there is nothing to commit.
    pub(crate) fn probe(&self) {
        self.has_work.notify_one();
    }
}

/// Commits for as long as the host lives. Commits are `interval` apart, unless a run waits for one.
pub(crate) async fn commit_drafts(node: Arc<Node>, interval: Duration) {
    let outbox = &node.outbox;
    let mut began: Option<Instant> = None;
    loop {
        outbox.has_work.notified().await;
        if let Some(rest) = began.and_then(|began| interval.checked_sub(began.elapsed())) {
            tokio::time::timeout(rest, outbox.has_waiter.notified()).await.ok();
        }
        let slots = std::mem::take(&mut *outbox.drafting.lock());
        let drafts = slots
            .iter()
            .filter_map(|slot| slot.take_draft().map(|(append, sequel)| (append, (slot, sequel))));
        let (appends, sequels): (Vec<_>, Vec<_>) = drafts.unzip();
        if appends.is_empty() && node.failure().is_none() {
            continue;
        }
        let (appends, start) = (Arc::<[Append]>::from(appends), *began.insert(Instant::now()));
        let outcomes = commit_at_last(&node, &appends).await;
        let (latency, mut events) = (start.elapsed(), 0);
        for ((append, (slot, mut sequel)), outcome) in appends.iter().zip(sequels).zip(outcomes) {
            match outcome {
                Appended::Committed { .. } => {
                    events += append.lines.len() as u64;
                    announce(&node, slot, append, &sequel);
                }
                Appended::Overtaken => {}
                Appended::Fenced => {
                    slot.fenced.store(true, Ordering::Release);
                    slot.signal.notify_one();
                }
            }
            sequel.waiter.take().map(|waiter| waiter.send(outcome));
        }
        if events > 0 {
            node.observe(|observer| observer.commit(events, latency));
        }
    }
}

/// A commit that failed may have taken effect, so the very same one is sent until it is answered.
async fn commit_at_last(node: &Node, appends: &Arc<[Append]>) -> Vec<Appended> {
    let mut backoff = Backoff::default();
    loop {
        match node.store.commit(appends.clone()).await {
            Ok(outcomes) => {
                node.note_recovery();
                return outcomes;
            }
            Err(error) => node.note_failure(&error),
        }
        backoff.wait().await;
    }
}

fn announce(node: &Node, slot: &Slot, append: &Append, sequel: &Sequel) {
    let status = append.status();
    {
        let mut stats = node.stats.lock();
        stats.events += append.lines.len() as u64;
        stats.input_tokens = stats.input_tokens.saturating_add(sequel.input_tokens);
        stats.output_tokens = stats.output_tokens.saturating_add(sequel.output_tokens);
        stats.completed += u64::from(status == RunStatus::Completed);
        stats.failed += u64::from(status == RunStatus::Failed);
        stats.cancelled += u64::from(status == RunStatus::Cancelled);
    }
    if let Some(since) = sequel.first_delta_since {
        let wait = Duration::from_millis(now().millis_since(since));
        node.observe(|observer| observer.first_token(&slot.label, wait));
    }
    for event in &sequel.observed {
        node.observe(|observer| observer.event(&slot.label, event));
    }
    slot.feed.publish(&append.lines, status.is_finished());
}

pub(crate) fn now() -> Timestamp {
    let elapsed = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    Timestamp::from_unix_millis(elapsed.as_millis() as i64)
}
