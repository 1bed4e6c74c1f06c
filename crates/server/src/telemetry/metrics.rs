//! Prometheus metrics. Every label has a bounded set of values.

use std::{
    sync::{Arc, atomic::Ordering},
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
use runstream_host::{Health, Observer, RunLabel, Stats};

type By<M> = Family<Vec<(&'static str, String)>, M>;

#[derive(Clone)]
pub(crate) struct Metrics {
    registry: Arc<Registry>,
    first_token: Histogram,
    commit: Histogram,
    requests: By<Counter>,
    connections: Gauge,
    runs: By<Gauge>,
    readers: Gauge,
    store_failing: Gauge,
    ended: By<Counter>,
    events: Counter,
    tokens: By<Counter>,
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

impl Metrics {
    pub(super) fn new() -> Self {
        let mut registry = Registry::with_prefix("runstream");
        let to = &mut registry;
        let seconds = |least| Histogram::new(exponential_buckets(least, 2.0, 14));
        Self {
            first_token: add(
                to,
                "time_to_first_token_seconds",
                "From the request for a run to its first delta",
                seconds(0.01),
            ),
            commit: add(to, "commit_seconds", "How long a commit takes", seconds(0.000_25)),
            requests: add(to, "http_requests", "Requests answered", By::default()),
            connections: add(to, "connections", "Open connections", Gauge::default()),
            runs: add(to, "runs", "Unfinished runs", By::default()),
            readers: add(to, "readers", "Open streams, subscriptions and polls", Gauge::default()),
            store_failing: add(to, "store_failing", "1 while writes fail", Gauge::default()),
            ended: add(to, "runs_ended", "Runs that have ended", By::default()),
            events: add(to, "events", "Events committed", Counter::default()),
            tokens: add(to, "tokens", "Model tokens, sub-agents included", By::default()),
            registry: Arc::new(registry),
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

    pub(crate) fn encode(&self, stats: Stats, health: &Health) -> String {
        let level = |value: u64| value.try_into().unwrap_or(i64::MAX);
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
        self.readers.set(level(stats.readers));
        self.store_failing.set(matches!(health, Health::StoreFailing(_)).into());
        let mut text = String::new();
        // Writing to a string does not fail.
        let _ = encode(&mut text, &self.registry);
        text
    }
}

impl Observer for Metrics {
    fn first_token(&self, _: &RunLabel, wait: Duration) {
        self.first_token.observe(wait.as_secs_f64());
    }

    fn commit(&self, _: u64, latency: Duration) {
        self.commit.observe(latency.as_secs_f64());
    }
}
