//! Many runs at a model's pace, with one reader each, beside two proxies that store nothing.

use std::{
    fs::File,
    os::unix::fs::FileExt,
    time::{Duration, Instant},
};

use anyhow::Result;
use tokio::time::sleep;

use super::{
    load::Api,
    services::{Server, folder, nginx, relay},
};
use crate::{
    Bench,
    process::Service,
    report::Series,
    workload::{Content, Workload},
};

const SUBJECTS: [&str; 3] = ["nginx", "relay", "server"];

pub(crate) async fn cpu_and_disk(bench: &mut Bench) -> Result<()> {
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
    bench.report.judge("500 paced runs: server ÷ relay", &cpu[2].over(&cpu[1]), 1.4);
    bench.report.judge("500 paced runs: bytes written a delta", &written, 400.0);
    bench.report.judge("500 finished runs: bytes kept a delta", &kept, 40.0);
    Ok(())
}

/// The worst delays under load, and the usual one when there is little to do.
pub(crate) async fn delay(bench: &mut Bench) -> Result<()> {
    let [mut by_nginx, mut by_relay, mut by_server]: [Series; 3] = Default::default();
    for _ in 0..bench.rounds {
        let p99 = async |service: &Service| delay_within(bench, service, 200, 0.99).await;
        by_nginx.0.push(p99(&nginx(bench).await?.0).await?);
        by_relay.0.push(p99(&relay(bench).await?).await?);
        by_server.0.push(p99(&Server::start(bench).await?.service).await?);
    }
    bench.report.show("200 paced runs: nginx, p99 ms", &by_nginx);
    bench.report.show("200 paced runs: relay, p99 ms", &by_relay);
    bench.report.judge("200 paced runs: server, p99 ms", &by_server, 15.0);

    let mut added = Series::default();
    for _ in 0..bench.rounds {
        let median = async |service: &Service| delay_within(bench, service, 50, 0.5).await;
        let by_relay = median(&relay(bench).await?).await?;
        added.0.push(median(&Server::start(bench).await?.service).await? - by_relay);
    }
    let fsyncs = Series((0..bench.rounds).map(|_| fsync_ms(bench)).collect::<Result<_>>()?);
    let beyond = added.combine(&fsyncs, |added, fsync| added - fsync);
    bench.report.show("50 paced runs: median ms that the server adds to the relay's", &added);
    bench.report.show("One fsync, ms", &fsyncs);
    bench.report.judge("50 paced runs: ms added beyond one fsync", &beyond, 1.0);
    Ok(())
}

/// The delay that this share of all deltas is within.
async fn delay_within(bench: &Bench, service: &Service, runs: u64, share: f64) -> Result<f64> {
    let workload = Workload::paced(Content::Clock, 250 / bench.shrink);
    Ok(Api::new(&service.url)?.load(runs.div_ceil(bench.shrink), workload).await?.quantile(share))
}

/// The median time to write a page over another and sync it, where the server's store lies.
fn fsync_ms(bench: &Bench) -> Result<f64> {
    let folder = folder(bench)?;
    let file = File::create(folder.path().join("synced"))?;
    let sync = |_| {
        let began = Instant::now();
        file.write_all_at(&[1; 4096], 0).and_then(|()| file.sync_all())?;
        Ok(began.elapsed().as_secs_f64() * 1000.0)
    };
    Ok(Series((0..=500 / bench.shrink).map(sync).collect::<Result<_>>()?).median())
}
