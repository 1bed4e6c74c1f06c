//! Prometheus metrics. Every label has a bounded set of values.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, PoisonError, atomic::Ordering},
    time::Duration,
};

use axum::http::StatusCode;
use prometheus_client::{
    encoding::text::encode,
    metrics::{
        counter::Counter,
        family::Family,
        gauge::Gauge,
        histogram::{Histogram, exponential_buckets},
    },
    registry::{Metric, Registry},
};
use runstream_host::{Health, Observer, RunLabel, Stats, Tenant};
use runstream_protocol::{
    Event, EventKind, Status,
    api::{RunQuery, RunStatus},
};

/// An owner's runs are counted by listing them, up to this many of each status.
const MOST_COUNTED: u64 = 10_000;

type By<M> = Family<Vec<(&'static str, String)>, M>;

#[derive(Clone)]
pub(crate) struct Metrics {
    whole: Arc<RunMetrics>,
    owners: Arc<Mutex<HashMap<String, Arc<Owner>>>>,
    commit: Histogram,
    requests: By<Counter>,
    connections: Gauge,
    readers: Gauge,
}

/// What is known both of the whole server and of each owner.
struct RunMetrics {
    registry: Registry,
    first_token: Histogram,
    runs: By<Gauge>,
    store_failing: Gauge,
    ended: By<Counter>,
    events: Counter,
    tokens: By<Counter>,
}

struct Owner {
    metrics: RunMetrics,
    /// Of the runs that have ended on this node.
    totals: Mutex<Stats>,
}

/// Counts as an open connection until it is dropped.
pub(crate) struct OpenConnection(Gauge);

impl Drop for OpenConnection {
    fn drop(&mut self) {
        self.0.dec();
    }
}

fn add<M: Metric + Clone>(registry: &mut Registry, name: &str, help: &str, metric: M) -> M {
    registry.register(name, help, metric.clone());
    metric
}

fn seconds(least: f64) -> Histogram {
    Histogram::new(exponential_buckets(least, 2.0, 14))
}

fn level(value: u64) -> i64 {
    value.try_into().unwrap_or(i64::MAX)
}

impl RunMetrics {
    fn new() -> Self {
        let mut registry = Registry::with_prefix("runstream");
        let to = &mut registry;
        Self {
            first_token: add(
                to,
                "time_to_first_token_seconds",
                "From the request for a run to its first delta",
                seconds(0.01),
            ),
            runs: add(to, "runs", "Unfinished runs", By::default()),
            store_failing: add(to, "store_failing", "1 while writes fail", Gauge::default()),
            ended: add(to, "runs_ended", "Runs that have ended", By::default()),
            events: add(to, "events", "Events committed", Counter::default()),
            tokens: add(to, "tokens", "Model tokens, sub-agents included", By::default()),
            registry,
        }
    }

    fn encode(&self, stats: Stats, health: &Health) -> String {
        let raise = |counter: &Counter, total| counter.inner().fetch_max(total, Ordering::Relaxed);
        let Stats { running, queued, paused, completed, failed, cancelled, .. } = stats;
        for (status, count) in [("running", running), ("queued", queued), ("paused", paused)] {
            self.runs.get_or_create(&vec![("status", status.into())]).set(level(count));
        }
        for (family, label, value, total) in [
            (&self.ended, "status", "completed", completed),
            (&self.ended, "status", "failed", failed),
            (&self.ended, "status", "cancelled", cancelled),
            (&self.tokens, "type", "input", stats.input_tokens),
            (&self.tokens, "type", "output", stats.output_tokens),
        ] {
            raise(&family.get_or_create(&vec![(label, value.into())]), total);
        }
        raise(&self.events, stats.events);
        self.store_failing.set(matches!(health, Health::StoreFailing(_)).into());
        let mut text = String::new();
        // Writing to a string does not fail.
        let _ = encode(&mut text, &self.registry);
        text
    }
}

impl Metrics {
    pub(super) fn new() -> Self {
        let mut whole = RunMetrics::new();
        let to = &mut whole.registry;
        Self {
            commit: add(to, "commit_seconds", "How long a commit takes", seconds(0.000_25)),
            requests: add(to, "http_requests", "Requests answered", By::default()),
            connections: add(to, "connections", "Open connections", Gauge::default()),
            readers: add(to, "readers", "Open streams, subscriptions and polls", Gauge::default()),
            whole: Arc::new(whole),
            owners: Arc::default(),
        }
    }

    pub(crate) fn connection(&self) -> OpenConnection {
        self.connections.inc();
        OpenConnection(self.connections.clone())
    }

    pub(super) fn request(&self, route: &str, status: StatusCode) {
        let labels = vec![("route", route.to_owned()), ("status", status.as_str().to_owned())];
        self.requests.get_or_create(&labels).inc();
    }

    /// The whole server's figures.
    pub(crate) fn encode(&self, stats: Stats, health: &Health) -> String {
        self.readers.set(level(stats.readers));
        self.whole.encode(stats, health)
    }

    /// One owner's figures, which say nothing of any other's.
    pub(crate) async fn encode_for(&self, tenant: &Tenant, health: &Health) -> String {
        let owner = self.owner(tenant.owner());
        let mut stats = *owner.totals.lock().unwrap_or_else(PoisonError::into_inner);
        stats.running = count(tenant, RunStatus::Running).await;
        stats.queued = count(tenant, RunStatus::Queued).await;
        stats.paused = count(tenant, RunStatus::Paused).await;
        owner.metrics.encode(stats, health)
    }

    fn owner(&self, name: &str) -> Arc<Owner> {
        let new = || Arc::new(Owner { metrics: RunMetrics::new(), totals: Mutex::default() });
        let mut owners = self.owners.lock().unwrap_or_else(PoisonError::into_inner);
        owners.entry(name.into()).or_insert_with(new).clone()
    }

    fn add_to_totals(&self, run: &RunLabel, add: impl FnOnce(&mut Stats)) {
        add(&mut self.owner(&run.owner).totals.lock().unwrap_or_else(PoisonError::into_inner));
    }
}

/// As for the whole server, what cannot be read counts as none.
async fn count(tenant: &Tenant, status: RunStatus) -> u64 {
    let (mut query, mut count) = (RunQuery::default(), 0);
    (query.status, query.limit) = (Some(status), Some(200));
    while let Ok(page) = tenant.runs(query.clone()).await {
        count += page.data.len() as u64;
        query.cursor = page.next_cursor;
        if query.cursor.is_none() || count >= MOST_COUNTED {
            break;
        }
    }
    count
}

impl Observer for Metrics {
    fn event(&self, run: &RunLabel, event: &Event) {
        match &event.kind {
            EventKind::RunSummary { usage, .. } => self.add_to_totals(run, |totals| {
                totals.input_tokens = totals.input_tokens.saturating_add(usage.input_tokens);
                totals.output_tokens = totals.output_tokens.saturating_add(usage.output_tokens);
            }),
            EventKind::RunCompleted { status, .. } => self.add_to_totals(run, |totals| {
                totals.events += event.seq;
                totals.completed += u64::from(*status == Status::Completed);
                totals.failed += u64::from(*status == Status::Failed);
                totals.cancelled += u64::from(*status == Status::Cancelled);
            }),
            _ => {}
        }
    }

    fn first_token(&self, run: &RunLabel, wait: Duration) {
        self.whole.first_token.observe(wait.as_secs_f64());
        self.owner(&run.owner).metrics.first_token.observe(wait.as_secs_f64());
    }

    fn commit(&self, _: u64, latency: Duration) {
        self.commit.observe(latency.as_secs_f64());
    }
}
