//! How cost follows the size of the job, and of the store.

use std::time::Instant;

use anyhow::{Context, Result, ensure};
use serde_json::json;

use super::{
    load::{Api, RUNS, document, read_run},
    services::Server,
};
use crate::{
    Bench,
    report::Series,
    workload::{Content, Workload},
};

/// "No more" and "no slower" allow this much, as two runs of the same thing differ by about as much.
const SAME: f64 = 1.1;

#[derive(Clone, Copy)]
enum Job {
    Deltas,
    Steps,
    Turns,
}

/// One long job beside ten that are a tenth as long, so that both take long enough to measure.
pub(super) async fn longer_jobs(bench: &mut Bench) -> Result<()> {
    let jobs = [
        ("deltas", Job::Deltas, 1_000_000),
        ("steps", Job::Steps, 1000),
        ("turns", Job::Turns, 500),
    ];
    let empty = Server::start(bench).await?.stop()?;
    for (name, job, size) in jobs {
        let size = (size / bench.shrink).max(10);
        let [mut storage, mut cpu]: [Series; 2] = Default::default();
        for _ in 0..bench.rounds.min(3) {
            let (short_bytes, short_cpu) = cost(bench, job, 10, size / 10).await?;
            let (long_bytes, long_cpu) = cost(bench, job, 1, size).await?;
            storage.0.push(10.0 * (long_bytes - empty) / (short_bytes - empty));
            cpu.0.push(long_cpu / short_cpu);
        }
        bench.report.judge(&format!("Ten times the {name}: storage"), &storage, 11.0);
        bench.report.judge(&format!("Ten times the {name}: CPU a byte exchanged"), &cpu, SAME);
    }
    Ok(())
}

/// The store's size, and the server's CPU for each byte to or from the provider.
async fn cost(bench: &Bench, job: Job, times: u64, size: u64) -> Result<(f64, f64)> {
    let (server, mock) = (Server::start(bench).await?, Api::new(&bench.upstream)?);
    let traffic = async || document(mock.get("")).await?.as_f64().context("no count");
    let (cpu, bytes) = (server.service.cpu_micros()?, traffic().await?);
    for _ in 0..times {
        match job {
            Job::Deltas => drop(server.api.load(1, Workload::burst(Content::Words, size)).await?),
            Job::Steps => drop(server.api.load(1, Workload::burst(Content::Steps, size)).await?),
            Job::Turns => converse(&server.api, size).await?,
        }
    }
    let cpu = (server.service.cpu_micros()? - cpu) / (traffic().await? - bytes);
    Ok((server.stop()?, cpu))
}

async fn converse(api: &Api, turns: u64) -> Result<()> {
    let session = document(api.post("/v1/sessions", &json!({"agent": "default"}))).await?;
    let path = format!("/v1/sessions/{}/messages", session["id"].as_str().context("no id")?);
    let answer = Workload::burst(Content::Words, 100);
    for _ in 0..turns {
        read_run(api.stream(&path, answer), answer).await?;
    }
    Ok(())
}

pub(super) async fn fuller_store(bench: &mut Bench) -> Result<()> {
    let answer = Workload::burst(Content::Words, 100);
    let mut stores = Vec::new();
    for runs in [2000 / bench.shrink, 20_000 / bench.shrink] {
        let server = Server::start(bench).await?;
        let oldest = server.api.start(answer).await?;
        for _ in 0..runs / 20 {
            server.api.load(20, answer).await?;
        }
        stores.push((server, oldest));
    }
    for action in ["a new run", "a replay", "a list"] {
        let once = async |(server, oldest): &(Server, String)| {
            let (api, began) = (&server.api, Instant::now());
            match action {
                "a new run" => drop(read_run(api.stream(RUNS, answer), answer).await?),
                "a replay" => drop(read_run(api.attach(oldest), answer).await?),
                _ => {
                    let page = document(api.get("/v1/runs?limit=20")).await?;
                    ensure!(page["data"].as_array().map(Vec::len) == Some(20), "got {page}");
                }
            }
            anyhow::Ok(began.elapsed().as_secs_f64())
        };
        let mut ratios = Series::default();
        for _ in 0..bench.rounds {
            let [mut few, mut many]: [Series; 2] = Default::default();
            for _ in 0..100 / bench.shrink {
                few.0.push(once(&stores[0]).await?);
                many.0.push(once(&stores[1]).await?);
            }
            ratios.0.push(many.median() / few.median());
        }
        bench.report.judge(&format!("Ten times the stored runs: time for {action}"), &ratios, SAME);
    }
    Ok(())
}
