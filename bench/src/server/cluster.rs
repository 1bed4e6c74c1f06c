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
        match runs {
            200 => bench.report.judge(&format!("{load}: p99 ms"), &delay, 100.0),
            _ => bench.report.show(&format!("{load}: p99 ms"), &delay),
        }
        for (part, series) in ["owner", "reader's node", "PostgreSQL"].iter().zip(&cpu) {
            bench.report.show(&format!("{load}: {part}, µs a delta"), series);
        }
    }
    Ok(())
}
