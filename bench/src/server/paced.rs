//! Many runs at a model's pace, with one reader each, beside two proxies that store nothing.

use std::time::Duration;

use anyhow::Result;
use rustix::process::{Resource, getrlimit};
use tokio::time::sleep;

use super::{
    load::Api,
    services::{Server, nginx, relay},
};
use crate::{
    Bench,
    process::Service,
    report::Series,
    workload::{Content, Workload},
};

const SUBJECTS: [&str; 3] = ["nginx", "relay", "server"];

pub(super) async fn cpu_and_disk(bench: &mut Bench) -> Result<()> {
    let (runs, workload) =
        (500 / bench.shrink, Workload::paced(Content::Words, 500 / bench.shrink));
    let deltas = (runs * workload.deltas) as f64;
    let cost = async |service: &Service, rest: Duration| {
        let before = service.cpu_micros()?;
        Api::new(&service.url)?.load(runs, workload).await?;
        sleep(rest).await;
        anyhow::Ok((service.cpu_micros()? - before) / deltas)
    };
    let (mut cpu, [mut written, mut kept]): ([Series; 3], [Series; 2]) = Default::default();
    for _ in 0..bench.rounds {
        cpu[0].0.push(cost(&nginx(bench).await?.0, Duration::ZERO).await?);
        cpu[1].0.push(cost(&relay(bench).await?, Duration::ZERO).await?);
        let server = Server::start(bench).await?;
        // Sealing a run's log follows its end, and is part of its cost.
        cpu[2].0.push(cost(&server.service, Duration::from_secs(2) / bench.shrink as u32).await?);
        written.0.push(server.service.written_bytes()? / deltas);
        kept.0.push(server.stop()? / deltas);
    }
    for (subject, series) in SUBJECTS.iter().zip(&cpu) {
        bench.report.show(&format!("500 paced runs: {subject}, µs a delta"), series);
    }
    bench.report.judge("500 paced runs: server ÷ relay", &cpu[2].over(&cpu[1]), 1.5);
    bench.report.show("500 paced runs: bytes written a delta", &written);
    bench.report.judge("500 finished runs: bytes kept a delta", &kept, 40.0);
    Ok(())
}

pub(super) async fn delay(bench: &mut Bench) -> Result<()> {
    let (runs, workload) =
        (200 / bench.shrink, Workload::paced(Content::Clock, 250 / bench.shrink));
    let p99 = async |service: &Service| {
        anyhow::Ok(Api::new(&service.url)?.load(runs, workload).await?.quantile(0.99))
    };
    let mut delays: [Series; 3] = Default::default();
    for _ in 0..bench.rounds {
        delays[0].0.push(p99(&nginx(bench).await?.0).await?);
        delays[1].0.push(p99(&relay(bench).await?).await?);
        delays[2].0.push(p99(&Server::start(bench).await?.service).await?);
    }
    let [by_nginx, by_relay, by_server] =
        SUBJECTS.map(|it| format!("200 paced runs: {it}, p99 ms"));
    bench.report.show(&by_nginx, &delays[0]);
    bench.report.show(&by_relay, &delays[1]);
    bench.report.judge(&by_server, &delays[2], 15.0);
    Ok(())
}

pub(super) async fn slow_runs(bench: &mut Bench) -> Result<()> {
    // Each run takes two sockets, and the server a few files of its own.
    let room = getrlimit(Resource::Nofile).current.map_or(u64::MAX, |files| files / 2 - 50);
    let runs = room.min(10_000 / bench.shrink);
    // Long enough for the last to start before the first ends.
    let workload = Workload { content: Content::Words, deltas: 25, gap_ms: 1000 / bench.shrink };
    let mut each = Series::default();
    for _ in 0..bench.rounds.min(2) {
        let server = Server::start(bench).await?;
        let before = server.service.peak_kb()?;
        server.api.load(runs, workload).await?;
        each.0.push((server.service.peak_kb()? - before) / runs as f64);
    }
    bench.report.judge(&format!("{runs} slow live runs with a reader each: KB a run"), &each, 80.0);
    Ok(())
}
