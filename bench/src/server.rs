//! The shipped `runstream serve`, with its default settings and fsynced commits, beside a bare relay.

use std::{fs, process::Command, time::Duration};

use anyhow::{Context, Result, ensure};
use memchr::memmem;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::{task::JoinSet, time::sleep};

use crate::{
    Bench, frames,
    process::{self, Service},
    report::Series,
    workload::{Content, Workload},
};

/// Runs start this far apart, so that no listen queue overflows.
const STAGGER: Duration = Duration::from_millis(1);

pub(crate) async fn measure(bench: &mut Bench) -> Result<()> {
    cpu_and_disk(bench).await?;
    delay(bench).await?;
    slow_runs(bench).await?;
    stalled_readers(bench).await
}

async fn cpu_and_disk(bench: &mut Bench) -> Result<()> {
    let runs = 500 / bench.shrink;
    let workload = Workload { content: Content::Words, deltas: 500 / bench.shrink, gap_ms: 20 };
    let deltas = (runs * workload.deltas) as f64;
    let cpu = async |service: &Service| {
        let before = service.cpu_micros()?;
        load(&service.url, runs, workload).await?;
        // Sealing a run's log follows its end, and is part of its cost.
        sleep(Duration::from_secs(2) / bench.shrink as u32).await;
        anyhow::Ok((service.cpu_micros()? - before) / deltas)
    };
    let [mut floor, mut ours, mut disk]: [Series; 3] = Default::default();
    for _ in 0..bench.rounds {
        floor.0.push(cpu(&relay(bench).await?).await?);
        let (service, folder) = server(bench).await?;
        ours.0.push(cpu(&service).await?);
        service.stop()?;
        let sizes = fs::read_dir(&folder)?.map(|file| anyhow::Ok(file?.metadata()?.len()));
        disk.0.push(sizes.sum::<Result<u64>>()? as f64 / deltas);
    }
    bench.report.show("500 paced runs: relay, µs a delta", &floor);
    bench.report.show("500 paced runs: server, µs a delta", &ours);
    bench.report.judge("500 paced runs: server ÷ relay", &ours.over(&floor), 2.0);
    bench.report.judge("500 finished runs: the store's files, bytes a delta", &disk, 40.0);
    Ok(())
}

async fn delay(bench: &mut Bench) -> Result<()> {
    let runs = 200 / bench.shrink;
    let workload = Workload { content: Content::Clock, deltas: 250 / bench.shrink, gap_ms: 20 };
    let p99 = async |service: &Service| {
        anyhow::Ok(load(&service.url, runs, workload).await?.quantile(0.99))
    };
    let (mut floor, mut ours) = (Series::default(), Series::default());
    for _ in 0..bench.rounds {
        floor.0.push(p99(&relay(bench).await?).await?);
        let (service, _folder) = server(bench).await?;
        ours.0.push(p99(&service).await?);
    }
    bench.report.show("200 paced runs: relay, p99 ms from upstream to reader", &floor);
    bench.report.judge("200 paced runs: server, p99 ms from upstream to reader", &ours, 25.0);
    Ok(())
}

async fn slow_runs(bench: &mut Bench) -> Result<()> {
    let runs = 5000 / bench.shrink;
    // Long enough for the last to start before the first ends.
    let workload = Workload { content: Content::Words, deltas: 20, gap_ms: 1000 / bench.shrink };
    let mut each = Series::default();
    for _ in 0..bench.rounds.min(2) {
        let (service, _folder) = server(bench).await?;
        let before = service.peak_kb()?;
        load(&service.url, runs, workload).await?;
        each.0.push((service.peak_kb()? - before) / runs as f64);
    }
    bench.report.judge("5,000 slow live runs with a reader each: KB a run", &each, 100.0);
    Ok(())
}

/// A run keeps its own answer, so the readers' share is the difference from the same run with none.
async fn stalled_readers(bench: &mut Bench) -> Result<()> {
    const READERS: usize = 100;
    let peak = async |readers: usize, deltas: u64| {
        let (service, _folder) = server(bench).await?;
        let client = client()?;
        let workload = Workload::burst(Content::Words, deltas / bench.shrink);
        let run = document(start(&client, &service.url, workload)).await?;
        let run = format!("{}/v1/runs/{}", service.url, run["id"].as_str().context("no id")?);
        let attach =
            |_| client.get(format!("{run}/events")).header("accept", "text/event-stream").send();
        let _stalled = futures_util::future::try_join_all((0..readers).map(attach)).await?;
        loop {
            match document(client.get(&run)).await?["status"].as_str() {
                Some("completed") => return service.peak_kb(),
                Some("queued" | "running") => sleep(Duration::from_millis(100)).await,
                status => anyhow::bail!("the run is {status:?}"),
            }
        }
    };
    let (mut short, mut long) = (Series::default(), Series::default());
    for _ in 0..bench.rounds.min(3) {
        for (series, deltas) in [(&mut short, 100_000), (&mut long, 1_000_000)] {
            series.0.push((peak(READERS, deltas).await? - peak(0, deltas).await?) / READERS as f64);
        }
    }
    bench.report.show("A stalled reader, 13 MB behind: KB", &short);
    bench.report.show("A stalled reader, 130 MB behind: KB", &long);
    bench.report.judge(
        "A stalled reader: KB more for the further 117 MB",
        &long.combine(&short, |a, b| a - b),
        100.0,
    );
    Ok(())
}

async fn relay(bench: &Bench) -> Result<Service> {
    warmed(Service::start(process::this(&["relay", &bench.upstream])?)?).await
}

/// The store lies beside the binary, as the temporary folder may be in memory.
async fn server(bench: &Bench) -> Result<(Service, TempDir)> {
    let folder = tempfile::tempdir_in(bench.binary.parent().context("no folder")?)?;
    let mut command = Command::new(&bench.binary);
    command.current_dir(&folder).env_clear().args([
        "serve",
        "--listen",
        "127.0.0.1:0",
        "--store",
        "runs.db",
    ]);
    command.args(["--model", "openai-chat:bench", "--base-url", &bench.upstream]);
    Ok((warmed(Service::start(command)?).await?, folder))
}

async fn warmed(service: Service) -> Result<Service> {
    load(&service.url, 1, Workload::burst(Content::Words, 10)).await?;
    Ok(service)
}

fn client() -> Result<reqwest::Client> {
    Ok(reqwest::Client::builder().no_proxy().build()?)
}

fn start(client: &reqwest::Client, url: &str, workload: Workload) -> reqwest::RequestBuilder {
    let request = client.post(format!("{url}/v1/agents/default/runs"));
    request
        .header("content-type", "application/json")
        .body(json!({"input": workload.to_string()}).to_string())
}

async fn document(request: reqwest::RequestBuilder) -> Result<Value> {
    Ok(serde_json::from_slice(&request.send().await?.error_for_status()?.bytes().await?)?)
}

/// Starts runs, reads each to its end, and gives the delay in milliseconds of every clock delta.
async fn load(url: &str, runs: u64, workload: Workload) -> Result<Series> {
    let (client, mut readers) = (client()?, JoinSet::new());
    let mut starts = tokio::time::interval(STAGGER);
    for _ in 0..runs {
        starts.tick().await;
        let request = start(&client, url, workload).header("accept", "text/event-stream");
        readers.spawn(read_run(request, workload));
    }
    let delays = readers.join_all().await.into_iter().collect::<Result<Vec<_>>>()?;
    Ok(Series(delays.concat()))
}

async fn read_run(request: reqwest::RequestBuilder, workload: Workload) -> Result<Vec<f64>> {
    let openings = [r#""text_delta","text":""#, r#"{"content":""#].map(memmem::Finder::new);
    let (mut deltas, mut delays) = (0, Vec::new());
    let each = |frame: &[u8]| {
        let start = openings.iter().find_map(|it| Some(it.find(frame)? + it.needle().len()));
        deltas += u64::from(start.is_some());
        if let Some(stamp) = start.and_then(|start| frame[start..].strip_prefix(b"@")) {
            let sent: i64 = str::from_utf8(stamp)?.split('"').next().unwrap_or_default().parse()?;
            delays.push((process::clock_micros() - sent) as f64 / 1000.0);
        }
        Ok(())
    };
    frames::read(request.send().await?, each).await?;
    ensure!(deltas == workload.deltas, "a reader got {deltas} of {} deltas", workload.deltas);
    Ok(delays)
}
