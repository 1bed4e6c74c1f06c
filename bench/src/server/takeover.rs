//! A node is killed with many live runs, and another on the same PostgreSQL takes them over.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use futures_util::{StreamExt, TryStreamExt, stream};
use memchr::memmem;
use reqwest::Response;
use runstream_testkit::Postgres;
use tokio::{task::JoinSet, time::timeout};

use super::services::Server;
use crate::{
    Bench,
    report::Series,
    workload::{Content, Workload},
};

/// The default lease, and two seconds.
const TARGET_SECONDS: f64 = 8.0;

pub(crate) async fn measure(bench: &mut Bench) -> Result<()> {
    let postgres = Postgres::start_with(&["fsync=on"]).context("PostgreSQL is not installed")?;
    let workload = Workload { content: Content::Words, deltas: 600, gap_ms: 1000 };
    let [mut first, mut last]: [Series; 2] = Default::default();
    for _ in 0..bench.rounds.min(3) {
        let lease = if bench.shrink == 1 { "" } else { "?lease=2" };
        let store = postgres.new_database() + lease;
        let owner = Server::on(bench, &store, "")?;
        let starts = stream::iter(0..2000 / bench.shrink).map(|_| owner.api.start(workload));
        let runs: Vec<_> = starts.buffered(20).try_collect().await?;
        // The survivor joins only once the owner has begun every run.
        for run in &runs {
            await_model_call(&mut owner.api.attach(run).send().await?).await?;
        }
        let survivor = Server::on(bench, &store, "")?;
        let mut readers = JoinSet::new();
        for run in &runs {
            let mut events = survivor.api.attach(run).send().await?;
            await_model_call(&mut events).await?;
            readers.spawn(async move { await_model_call(&mut events).await });
        }
        let killed = Instant::now();
        drop(owner);
        let resumed = timeout(Duration::from_secs(120), readers.join_all()).await?;
        let seconds = resumed.into_iter().map(|at| Ok((at? - killed).as_secs_f64()));
        let seconds = Series(seconds.collect::<Result<_>>()?);
        first.0.push(seconds.quantile(0.0));
        last.0.push(seconds.quantile(1.0));
    }
    bench.report.show("2,000 runs of a killed node: s until the first goes on", &first);
    bench.report.judge("2,000 runs of a killed node: s until all go on", &last, TARGET_SECONDS);
    Ok(())
}

/// Reads on until a model call begins, and gives that moment.
async fn await_model_call(events: &mut Response) -> Result<Instant> {
    let mut read = Vec::new();
    while let Some(chunk) = events.chunk().await? {
        read.extend_from_slice(&chunk);
        if memmem::find(&read, br#""type":"step_started""#).is_some() {
            return Ok(Instant::now());
        }
    }
    bail!("a run ended with {}", String::from_utf8_lossy(&read))
}
