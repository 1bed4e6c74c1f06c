//! Two nodes on a PostgreSQL that fsyncs. One owns every run, and every reader is on the other.

use anyhow::{Context, Result};
use runstream_testkit::Postgres;

use super::services::Server;
use crate::{
    Bench, process,
    report::Series,
    workload::{Content, Workload},
};

pub(crate) async fn measure(bench: &mut Bench) -> Result<()> {
    let postgres = Postgres::start_with(&["fsync=on"]).context("PostgreSQL is not installed")?;
    read_from_another_node(bench, &postgres).await?;
    cost_to_the_database(bench, &postgres).await
}

/// What PostgreSQL spends on a run apart from its deltas, and what it writes for a delta. With its CPU
/// for a delta, these say how many runs it can carry.
async fn cost_to_the_database(bench: &mut Bench, postgres: &Postgres) -> Result<()> {
    let logged = || {
        let bytes = postgres.sql("SELECT pg_current_wal_insert_lsn() - '0/0'");
        anyhow::Ok(bytes.trim().parse::<f64>()?)
    };
    let (runs, paced) = (500 / bench.shrink, Workload::paced(Content::Words, 250 / bench.shrink));
    let [mut cpu, mut written]: [Series; 2] = Default::default();
    for _ in 0..bench.rounds.min(3) {
        let node = Server::on(bench, &postgres.new_database(), "")?;
        let before = logged()?;
        node.api.load(runs, paced).await?;
        written.0.push((logged()? - before) / (runs * paced.deltas) as f64);
        let before = process::family_cpu_micros(postgres.pid())?;
        node.api.load(runs, Workload::burst(Content::Words, 1)).await?;
        cpu.0.push((process::family_cpu_micros(postgres.pid())? - before) / 1000.0 / runs as f64);
    }
    bench.report.show("PostgreSQL: ms of CPU for a run of one delta", &cpu);
    bench.report.show("PostgreSQL: bytes of write-ahead log a delta", &written);
    Ok(())
}

async fn read_from_another_node(bench: &mut Bench, postgres: &Postgres) -> Result<()> {
    let workload = Workload::paced(Content::Clock, 500 / bench.shrink);
    for runs in [200, 500] {
        let deltas = (runs / bench.shrink * workload.deltas) as f64;
        let (mut delay, mut cpu): (Series, [Series; 3]) = Default::default();
        for _ in 0..bench.rounds.min(3) {
            let store = postgres.new_database();
            let owner = Server::on(bench, &store, "")?;
            let reader = Server::on(bench, &store, "[server]\nmax_running = 0")?;
            reader.api.load(1, Workload::burst(Content::Words, 10)).await?;
            let spent = || {
                let database = process::family_cpu_micros(postgres.pid())?;
                anyhow::Ok([owner.service.cpu_micros()?, reader.service.cpu_micros()?, database])
            };
            let before = spent()?;
            delay.0.push(reader.api.load(runs / bench.shrink, workload).await?.quantile(0.99));
            for (series, (after, before)) in cpu.iter_mut().zip(spent()?.into_iter().zip(before)) {
                series.0.push((after - before) / deltas);
            }
        }
        let load = format!("{runs} paced runs read from another node");
        bench.report.judge(&format!("{load}: p99 ms"), &delay, 50.0);
        for (part, series) in ["owner", "reader's node", "PostgreSQL"].iter().zip(&cpu) {
            bench.report.show(&format!("{load}: {part}, µs a delta"), series);
        }
    }
    Ok(())
}
