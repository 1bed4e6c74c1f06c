//! How cost follows the size of the job, and of the store.

use std::time::Instant;

use anyhow::{Context, Result, ensure};
use futures_util::future::try_join_all;
use memchr::memmem;
use serde_json::json;

use super::{
    load::{Api, RUNS, document, read_run},
    services::{SQLITE, Server},
};
use crate::{
    Bench, frames,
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

pub(crate) async fn measure(bench: &mut Bench) -> Result<()> {
    longer_jobs(bench).await?;
    late_turns(bench).await?;
    fuller_store(bench).await
}

/// One long job beside ten that are a tenth as long, so that both take long enough to measure.
async fn longer_jobs(bench: &mut Bench) -> Result<()> {
    let jobs =
        [("delta", Job::Deltas, 1_000_000), ("step", Job::Steps, 1000), ("turn", Job::Turns, 500)];
    let empty = Server::start(bench).await?.stop()?;
    for (name, job, full_size) in jobs {
        let size = (full_size / bench.shrink).max(10);
        let [mut storage, mut early, mut late]: [Series; 3] = Default::default();
        for _ in 0..bench.rounds.min(3) {
            let (short_bytes, short_cpu) = cost(bench, job, 10, size / 10).await?;
            let (long_bytes, long_cpu) = cost(bench, job, 1, size).await?;
            storage.0.push(10.0 * (long_bytes - empty) / (short_bytes - empty));
            early.0.push(short_cpu);
            late.0.push(long_cpu);
        }
        let report = &mut bench.report;
        report.judge(&format!("Ten times the {name}s: storage"), &storage, 11.0);
        if let Job::Deltas = job {
            report.judge("Ten times the deltas: CPU a delta", &late.over(&early), SAME);
        } else {
            report.show(&format!("The last {name} of {}: ms of CPU", full_size / 10), &early);
            report.show(&format!("The last {name} of {full_size}: ms of CPU"), &late);
        }
    }
    Ok(())
}

/// The store's size, and the server's milliseconds of CPU for a step or turn in the last tenth of the
/// job. A burst runs ahead of its reader, so for deltas it is the mean of all.
async fn cost(bench: &Bench, job: Job, times: u64, size: u64) -> Result<(f64, f64)> {
    let (server, mut micros) = (Server::start(bench).await?, 0.0);
    let (api, spent) = (&server.api, || server.service.cpu_micros());
    let measured = if let Job::Deltas = job { size } else { size.div_ceil(10) };
    for _ in 0..times {
        let mut before = spent()?;
        match job {
            Job::Deltas => drop(api.load(1, Workload::burst(Content::Words, size)).await?),
            Job::Steps => {
                let (run, mut left) =
                    (api.stream(RUNS, Workload::burst(Content::Steps, size)), size);
                let each = |frame: &[u8]| {
                    if memmem::find(frame, br#""type":"tool_completed""#).is_some() {
                        left -= 1;
                        before = if left == measured { spent()? } else { before };
                    }
                    Ok(())
                };
                frames::read(run.send().await?, each).await?;
                ensure!(left == 0, "{left} steps were not taken");
            }
            Job::Turns => {
                let session = new_session(api).await?;
                converse(api, &session, size - measured).await?;
                before = spent()?;
                converse(api, &session, measured).await?;
            }
        }
        micros += spent()? - before;
    }
    Ok((server.stop()?, micros / 1000.0 / (times * measured) as f64))
}

/// Gives the path that takes its messages.
async fn new_session(api: &Api) -> Result<String> {
    let session = document(api.post("/v1/sessions", &json!({"agent": "default"}))).await?;
    Ok(format!("/v1/sessions/{}/messages", session["id"].as_str().context("no id")?))
}

async fn converse(api: &Api, session: &str, turns: u64) -> Result<()> {
    let answer = Workload::burst(Content::Words, 100);
    for _ in 0..turns {
        read_run(api.stream(session, answer), answer).await?;
    }
    Ok(())
}

/// The window keeps a request under 24 KB. A summary is made about every 25 turns, so each of the two
/// figures is for the hundred turns around the one that it names.
async fn late_turns(bench: &mut Bench) -> Result<()> {
    const SESSIONS: usize = 4;
    let [mut early, mut late]: [Series; 2] = Default::default();
    for _ in 0..bench.rounds.min(3) {
        let server = Server::on(bench, SQLITE, "context_window = 8000")?;
        let sessions = try_join_all((0..SESSIONS).map(|_| new_session(&server.api))).await?;
        let cost = async |turns: u64| {
            let (before, turns) = (server.service.cpu_micros()?, turns.div_ceil(bench.shrink));
            for session in &sessions {
                converse(&server.api, session, turns).await?;
            }
            let spent = server.service.cpu_micros()? - before;
            anyhow::Ok(spent / 1000.0 / (turns as f64 * SESSIONS as f64))
        };
        cost(50).await?;
        early.0.push(cost(100).await?);
        cost(800).await?;
        late.0.push(cost(100).await?);
    }
    bench.report.show("A compacted session: turn 100, ms of CPU", &early);
    bench.report.judge("A compacted session: turn 1,000 ÷ turn 100", &late.over(&early), 1.2);
    Ok(())
}

async fn fuller_store(bench: &mut Bench) -> Result<()> {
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
