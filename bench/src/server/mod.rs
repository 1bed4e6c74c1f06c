//! The shipped `runstream serve`, with its default settings and fsynced commits.

pub(crate) mod cluster;
pub(crate) mod floods;
mod growth;
mod load;
mod paced;
mod reading;
pub(crate) mod relay;
pub(crate) mod resumable;
mod services;

use anyhow::Result;

use crate::Bench;

pub(crate) async fn measure(bench: &mut Bench) -> Result<()> {
    paced::cpu_and_disk(bench).await?;
    paced::delay(bench).await?;
    paced::slow_runs(bench).await?;
    reading::crowd(bench).await?;
    reading::replay(bench).await?;
    reading::stalled(bench).await?;
    reading::stalled_on_a_file(bench).await
}

pub(crate) async fn measure_growth(bench: &mut Bench) -> Result<()> {
    growth::longer_jobs(bench).await?;
    growth::late_turns(bench).await?;
    growth::fuller_store(bench).await
}
