//! The way from a run to its readers, which leads through the store: each run buffers its next
//! append, and one task commits the buffers of all runs together and only then publishes them.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use parking_lot::Mutex;
use runstream_protocol::{Event, Timestamp, api::RunStatus};
use runstream_store::{Append, Appended, Lease, Lines, LinesWriter, Repository, StoreError};
use tokio::{
    sync::{Notify, oneshot, watch},
    time::{Instant, timeout},
};

use crate::{RunLabel, backoff::Backoff, observe::Monitor, pacing::Pacing, read::Feed};

/// A run whose lease this host holds.
pub(crate) struct OwnedRun {
    pub(crate) lease: Lease,
    pub(crate) label: RunLabel,
    pub(crate) feed: Arc<Feed>,
    /// Has its driver look at its commands, its lease and whether the host is shutting down.
    pub(crate) wake: Notify,
    is_fenced: AtomicBool,
    is_large: AtomicBool,
    buffer: Mutex<Option<Buffer>>,
}

/// An append that is still growing. Most hold only deltas, and every live run has room for one, so all
/// else is made when it is first needed.
pub(crate) struct Buffer {
    pub(crate) lines: LinesWriter,
    lease: Lease,
    details: Option<Box<Details>>,
}

pub(crate) struct Details {
    /// All of the append but its lines.
    pub(crate) append: Append,
    pub(crate) report: Report,
    waiter: Option<oneshot::Sender<Appended>>,
}

/// What the host's monitor is told once an append has been committed.
#[derive(Default)]
pub(crate) struct Report {
    pub(crate) events: Vec<Event>,
    /// It holds the first delta of a run that was asked for at this time.
    pub(crate) first_delta_since: Option<Timestamp>,
}

impl Buffer {
    pub(crate) fn details(&mut self) -> &mut Details {
        self.details.get_or_insert_with(|| {
            let append = Append::new(self.lease.clone(), Lines::default());
            Box::new(Details { append, report: Report::default(), waiter: None })
        })
    }

    pub(crate) fn append(&mut self) -> &mut Append {
        &mut self.details().append
    }

    fn finish(self) -> (Append, Report, Option<oneshot::Sender<Appended>>) {
        let lines = self.lines.finish();
        match self.details {
            Some(it) => (Append { lines, ..it.append }, it.report, it.waiter),
            None => (Append::new(self.lease, lines), Report::default(), None),
        }
    }
}

impl OwnedRun {
    pub(crate) fn new(lease: Lease, label: RunLabel, feed: Arc<Feed>) -> Self {
        Self {
            lease,
            label,
            feed,
            wake: Notify::new(),
            is_fenced: AtomicBool::new(false),
            is_large: AtomicBool::new(false),
            buffer: Mutex::new(None),
        }
    }

    pub(crate) fn mark_large(&self) {
        self.is_large.store(true, Ordering::Relaxed);
    }

    /// Whether its input is so large that copying or encoding it would hold up a thread of the runtime.
    pub(crate) fn is_large(&self) -> bool {
        self.is_large.load(Ordering::Relaxed)
    }

    /// Whether a commit has found that the run has another owner.
    pub(crate) fn is_fenced(&self) -> bool {
        self.is_fenced.load(Ordering::Acquire)
    }

    fn take_buffer(&self) -> Option<Buffer> {
        self.buffer.lock().take()
    }
}

pub(crate) struct Committer {
    store: Repository,
    monitor: Arc<Monitor>,
    /// The runs that have a buffer.
    buffering: Mutex<Vec<Arc<OwnedRun>>>,
    has_work: Notify,
    has_waiter: Notify,
    failure: Mutex<Option<String>>,
    has_webhooks: watch::Sender<()>,
}

impl Committer {
    pub(crate) fn new(store: Repository, monitor: Arc<Monitor>) -> Self {
        Self {
            store,
            monitor,
            buffering: Mutex::default(),
            has_work: Notify::new(),
            has_waiter: Notify::new(),
            failure: Mutex::default(),
            has_webhooks: watch::Sender::new(()),
        }
    }

    /// Changes the run's buffer, atomically. A new one is for the events that follow `after`.
    pub(crate) fn buffer<T>(
        &self,
        run: &Arc<OwnedRun>,
        after: u64,
        edit: impl FnOnce(&mut Buffer) -> T,
    ) -> T {
        let mut buffer = run.buffer.lock();
        let is_new = buffer.is_none();
        let value = edit(buffer.get_or_insert_with(|| Buffer {
            lines: LinesWriter::new(after),
            lease: run.lease.clone(),
            details: None,
        }));
        drop(buffer);
        if is_new {
            let mut buffering = self.buffering.lock();
            buffering.push(run.clone());
            if buffering.len() == 1 {
                self.has_work.notify_one();
            }
        }
        value
    }

    /// As [`Committer::buffer`], and waits for the commit, which it may bring forward. While the store fails,
    /// the wait goes on.
    pub(crate) fn commit<F: FnOnce(&mut Buffer)>(
        &self,
        run: &Arc<OwnedRun>,
        after: u64,
        edit: F,
    ) -> impl Future<Output = Appended> + use<F> {
        let (waiter, outcome) = oneshot::channel();
        self.buffer(run, after, |buffer| {
            edit(buffer);
            buffer.details().waiter = Some(waiter);
        });
        self.has_waiter.notify_one();
        async { outcome.await.unwrap_or(Appended::Fenced) }
    }

    /// Changes with each commit that holds a webhook.
    pub(crate) fn watch_webhooks(&self) -> watch::Receiver<()> {
        self.has_webhooks.subscribe()
    }

    /// Why the store cannot be written, if it cannot.
    pub(crate) fn failure(&self) -> Option<String> {
        self.failure.lock().clone()
    }

    /// Takes note of a write that failed. The store counts as failing until a commit succeeds, and
    /// one is tried even if there is nothing to commit.
    pub(crate) fn note_failure(&self, error: &StoreError) {
        if matches!(error, StoreError::Failed(_) | StoreError::Closed)
            && self.failure.lock().replace(error.to_string()) != Some(error.to_string())
        {
            tracing::error!(%error, "The store cannot be written. Runs wait until it can.");
            self.has_work.notify_one();
        }
    }

    /// Commits for as long as the host lives. `running` counts the host's runs.
    pub(crate) async fn run(self: Arc<Self>, pacing: Pacing, running: impl Fn() -> usize) {
        let mut began: Option<Instant> = None;
        loop {
            self.has_work.notified().await;
            if let Some(began) = began {
                pacing.wait(began, running()).await;
                if let Some(rest) = pacing.rest_for_deltas(began) {
                    timeout(rest, self.has_waiter.notified()).await.ok();
                }
            }
            let runs = std::mem::take(&mut *self.buffering.lock());
            if !runs.is_empty() || self.failure().is_some() {
                self.commit_group(&runs, *began.insert(Instant::now())).await;
            }
        }
    }

    async fn commit_group(&self, runs: &[Arc<OwnedRun>], began: Instant) {
        let take = |run| Some((run, OwnedRun::take_buffer(run)?));
        let buffers: Vec<_> = runs.iter().map(Arc::as_ref).filter_map(take).collect();
        let mut sources = Vec::with_capacity(buffers.len());
        let appends = buffers.into_iter().map(|(run, buffer)| {
            let (append, report, waiter) = buffer.finish();
            sources.push((run, report, waiter));
            append
        });
        let appends: Arc<[Append]> = appends.collect();
        let outcomes = self.commit_until_answered(&appends).await;
        let (latency, events) = (began.elapsed(), self.count(&appends, &outcomes));
        for ((append, (run, report, waiter)), outcome) in appends.iter().zip(sources).zip(outcomes)
        {
            match outcome {
                Appended::Committed { .. } => {
                    self.report(&run.label, &report);
                    run.feed.publish(&append.lines, append.status().is_finished());
                }
                Appended::Overtaken => {}
                Appended::Fenced => {
                    run.is_fenced.store(true, Ordering::Release);
                    run.wake.notify_one();
                }
            }
            waiter.map(|waiter| waiter.send(outcome));
        }
        if appends.iter().any(|append| !append.webhooks.is_empty()) {
            self.has_webhooks.send_replace(());
        }
        if events > 0 {
            self.monitor.tell(|observer| observer.commit(events, latency));
        }
    }

    /// A commit that failed may have taken effect, so the very same one is sent again.
    async fn commit_until_answered(&self, appends: &Arc<[Append]>) -> Vec<Appended> {
        let mut backoff = Backoff::default();
        loop {
            match self.store.commit(appends.clone()).await {
                Ok(outcomes) => {
                    if self.failure.lock().take().is_some() {
                        tracing::info!("The store can be written again.");
                    }
                    return outcomes;
                }
                Err(error) => self.note_failure(&error),
            }
            backoff.wait().await;
        }
    }

    /// Adds what was committed to the host's statistics, and gives the number of events.
    fn count(&self, appends: &[Append], outcomes: &[Appended]) -> u64 {
        let (mut stats, mut events) = (self.monitor.stats.lock(), 0);
        for (append, outcome) in appends.iter().zip(outcomes) {
            let Appended::Committed { .. } = outcome else { continue };
            events += append.lines.len() as u64;
            for spent in &append.spending {
                stats.input_tokens += spent.input_tokens as u64;
                stats.output_tokens += spent.output_tokens as u64;
            }
            let status = append.status();
            stats.completed += u64::from(status == RunStatus::Completed);
            stats.failed += u64::from(status == RunStatus::Failed);
            stats.cancelled += u64::from(status == RunStatus::Cancelled);
        }
        stats.events += events;
        events
    }

    fn report(&self, label: &RunLabel, report: &Report) {
        if let Some(since) = report.first_delta_since {
            let wait = Duration::from_millis(now().millis_since(since));
            self.monitor.tell(|observer| observer.first_token(label, wait));
        }
        for event in &report.events {
            self.monitor.tell(|observer| observer.event(label, event));
        }
    }
}

pub(crate) fn now() -> Timestamp {
    let elapsed = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    Timestamp::from_unix_millis(elapsed.as_millis() as i64)
}
