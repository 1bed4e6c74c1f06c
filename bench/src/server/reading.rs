//! Readers: of many slow runs, many of one run, one long after, and some that stall.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures_util::future::try_join_all;
use rustix::process::{Resource, getrlimit};
use serde_json::json;

use super::{
    load::{read_all, read_run},
    services::Server,
};
use crate::{
    Bench,
    report::Series,
    workload::{Content, Workload},
};

pub(crate) async fn measure(bench: &mut Bench) -> Result<()> {
    slow_runs(bench).await?;
    crowd(bench).await?;
    replay(bench).await?;
    stalled(bench).await?;
    stalled_on_a_file(bench).await
}

async fn slow_runs(bench: &mut Bench) -> Result<()> {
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

async fn crowd(bench: &mut Bench) -> Result<()> {
    let (readers, workload) =
        (1000 / bench.shrink, Workload::paced(Content::Clock, 300 / bench.shrink));
    let [mut cpu, mut delay]: [Series; 2] = Default::default();
    for _ in 0..bench.rounds.min(3) {
        let server = Server::start(bench).await?;
        let (before, run) = (server.service.cpu_micros()?, server.api.start(workload).await?);
        let delays = read_all((0..readers).map(|_| server.api.attach(&run)), workload).await?;
        cpu.0.push((server.service.cpu_micros()? - before) / (readers * workload.deltas) as f64);
        delay.0.push(delays.quantile(0.99));
    }
    bench.report.show("1,000 readers of one paced run: µs a delta a reader", &cpu);
    bench.report.show("1,000 readers of one paced run: p99 ms", &delay);
    Ok(())
}

async fn replay(bench: &mut Bench) -> Result<()> {
    let workload = Workload::burst(Content::Words, 1_000_000 / bench.shrink);
    let server = Server::start(bench).await?;
    let run = server.api.start(workload).await?;
    server.api.await_end(&run).await?;
    let mut rates = Series::default();
    for _ in 0..bench.rounds {
        let began = Instant::now();
        read_run(server.api.attach(&run), workload).await?;
        rates.0.push(workload.deltas as f64 / began.elapsed().as_secs_f64() / 1e6);
    }
    bench.report.judge_at_least("Replay of a million events: millions a second", &rates, 0.5);
    Ok(())
}

/// A run that has any reader keeps its latest two commits, which at its end hold the whole answer.
/// So readers are compared with one, not none. They are many, since the run's own peak varies by
/// some 20 MB.
async fn stalled(bench: &mut Bench) -> Result<()> {
    const READERS: usize = 500;
    let peak = async |readers: usize, deltas: u64| {
        let server = Server::start(bench).await?;
        let run = server.api.start(Workload::burst(Content::Words, deltas / bench.shrink)).await?;
        let _stalled = try_join_all((0..readers).map(|_| server.api.attach(&run).send())).await?;
        server.api.await_end(&run).await?;
        await_idle(&server).await?;
        server.service.peak_kb()
    };
    let (mut short, mut long) = (Series::default(), Series::default());
    for _ in 0..bench.rounds.min(3) {
        for (series, deltas) in [(&mut short, 100_000), (&mut long, 1_000_000)] {
            let one = peak(1, deltas).await?;
            series.0.push((peak(1 + READERS, deltas).await? - one) / READERS as f64);
        }
    }
    bench.report.show("A stalled reader, 13 MB behind: KB", &short);
    let growth = long.combine(&short, |long, short| long - short);
    bench.report.judge("A stalled reader: KB more for a further 117 MB", &growth, 100.0);
    Ok(())
}

/// The file is random bytes, which is how a photograph or a PDF looks to a compressor.
async fn stalled_on_a_file(bench: &mut Bench) -> Result<()> {
    let (bytes, readers) = (22_000_000 / bench.shrink as usize, 200 / bench.shrink);
    let mut random = fastrand::Rng::with_seed(1);
    let base64: String = (0..bytes / 3 * 4).map(|_| random.alphanumeric()).collect();
    let prompt = Workload::burst(Content::Words, 100).to_string();
    let parts = json!([
        {"type": "text", "text": prompt},
        {"type": "file", "media_type": "application/pdf", "name": "report.pdf", "data": base64},
    ]);
    let body = json!({"input": [{"role": "user", "parts": parts}]});
    let mut added = Series::default();
    for _ in 0..bench.rounds.min(3) {
        let server = Server::start(bench).await?;
        let run = server.api.start_with(&body).await?;
        server.api.await_end(&run).await?;
        let server = server.restart(bench).await?;
        let before = server.service.peak_kb()?;
        let mut stalled =
            try_join_all((0..readers).map(|_| server.api.attach(&run).send())).await?;
        await_idle(&server).await?;
        added.0.push((server.service.peak_kb()? - before) / 1000.0);
        let whole = stalled.swap_remove(0).text().await?;
        ensure!(whole.contains(&base64), "a reader did not get the file");
    }
    bench.report.judge("200 stalled readers of a 22 MB file: MB", &added, 100.0);
    Ok(())
}

/// A reader has not stalled until the server has filled its socket.
async fn await_idle(server: &Server) -> Result<()> {
    let mut spent = f64::MIN;
    while server.service.cpu_micros()? - spent > 20_000.0 {
        spent = server.service.cpu_micros()?;
        tokio::time::sleep(Duration::from_millis(500)).await;
    }
    Ok(())
}
