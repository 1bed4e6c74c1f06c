//! What the Rust peers share. The contract is in `bench/src/subject.rs`.

use std::{
    env, fs,
    sync::atomic::{AtomicUsize, Ordering},
    time::Duration,
};

use anyhow::{Context, Result};
use rustix::time::{ClockId, clock_gettime};
use serde_json::{Value, json};
use tokio::task::JoinSet;

static TEXT_BYTES: AtomicUsize = AtomicUsize::new(0);

pub fn upstream() -> Result<String> {
    argument(1)
}

pub fn schema() -> Value {
    json!({"type": "object", "properties": {"text": {"type": "string"}}})
}

pub fn save(arguments: &Value) -> String {
    TEXT_BYTES.fetch_add(arguments["text"].as_str().map_or(0, str::len), Ordering::Relaxed);
    "Saved.".into()
}

/// Takes a piece of the answer, and says whether to read on.
pub async fn take(text: &str, stall: Duration) -> bool {
    TEXT_BYTES.fetch_add(text.len(), Ordering::Relaxed);
    if !stall.is_zero() {
        tokio::time::sleep(stall).await;
    }
    stall.is_zero()
}

pub async fn measure<F>(run: impl Fn(String, Duration) -> F) -> Result<()>
where
    F: Future<Output = Result<()>> + Send + 'static,
{
    let (streams, prompt) = (argument(2)?.parse::<u32>()?, argument(4)?);
    let stall = Duration::from_millis(argument(5)?.parse()?);
    run(argument(3)?, Duration::ZERO).await?;
    TEXT_BYTES.store(0, Ordering::Relaxed);
    let before = spent()?;
    let runs: JoinSet<_> = (0..streams).map(|_| run(prompt.clone(), stall)).collect();
    runs.join_all().await.into_iter().collect::<Result<()>>()?;
    let (after, text_bytes) = (spent()?, TEXT_BYTES.load(Ordering::Relaxed));
    let (cpu_micros, peak_kb) = (after.0 - before.0, after.1 - before.1);
    println!("{}", json!({"cpu_micros": cpu_micros, "peak_kb": peak_kb, "text_bytes": text_bytes}));
    Ok(())
}

fn argument(index: usize) -> Result<String> {
    env::args().nth(index).context("an argument is missing")
}

fn spent() -> Result<(f64, f64)> {
    let cpu = Duration::try_from(clock_gettime(ClockId::ProcessCPUTime))?;
    let status = fs::read_to_string("/proc/self/status")?;
    let peak = status.split("VmHWM:").nth(1).and_then(|rest| rest.split_whitespace().next());
    Ok((cpu.as_secs_f64() * 1e6, peak.context("no peak")?.parse::<f64>()? * 1.024))
}
