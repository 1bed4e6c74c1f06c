//! A continuation is a run of an outside agent with no input. It adds to the answer before it, and
//! a client holds the two as one message, under the first run's id.

use std::time::Duration;

use runstream_host::HostError;
use runstream_protocol::{
    EventKind, RunId, RunOptions,
    api::{Parent, RunInfo},
};

use super::{Thread, Turn};
use crate::{
    error::ApiError,
    formats::log::{Load, LogReader},
};

/// The most runs of one answer that a request looks up.
const MAX_RUNS: usize = 200;
/// How long a request waits for a queued run to log its input.
const TIME_TO_START: Duration = Duration::from_millis(500);

impl Thread<'_> {
    /// Tabs that ask together get the same run.
    pub(in crate::formats) async fn continue_answer(
        &self,
        run: &RunId,
        options: RunOptions,
    ) -> Result<RunId, ApiError> {
        let turn = Turn { parent: Parent::Run(run.clone()), input: Vec::new() };
        self.start(turn, options, Some(&format!("continue {} {run}", self.id))).await
    }

    /// The runs that `run` continues, in order.
    pub(in crate::formats) async fn continued_by(
        &self,
        run: &RunInfo,
    ) -> Result<Vec<RunInfo>, HostError> {
        let mut earlier = Vec::<RunInfo>::new();
        loop {
            let run = earlier.last().unwrap_or(run);
            match &run.parent {
                Some(parent)
                    if earlier.len() < MAX_RUNS && self.is_continuation(&run.id).await? =>
                {
                    earlier.push(self.tenant.run(parent).await?);
                }
                _ => return Ok(earlier.into_iter().rev().collect()),
            }
        }
    }

    /// Adds the continuations of a branch's last run, if they lead towards the latest run.
    pub(super) async fn add_continuations(&self, branch: &mut Vec<RunId>) -> Result<(), HostError> {
        let latest = self.latest.as_ref().map(|run| run.id.clone());
        if self.format.is_none() || branch.last() == latest.as_ref() {
            return Ok(());
        }
        let to_latest = self.tenant.branch(self.id, latest).await?;
        for run in to_latest.strip_prefix(&branch[..]).unwrap_or_default().iter().take(MAX_RUNS) {
            if !self.is_continuation(run).await? {
                break;
            }
            branch.push(run.clone());
        }
        Ok(())
    }

    pub(super) async fn is_continuation(&self, run: &RunId) -> Result<bool, HostError> {
        if self.format.is_none() {
            return Ok(false);
        }
        let log = LogReader::open(self.tenant, run, Load::AnswerText).await?;
        let mut log = log.without_replaced_deltas();
        let events = match log.run().last_seq {
            0 => tokio::time::timeout(TIME_TO_START, log.next()).await.unwrap_or(Ok(None))?,
            _ => log.next().await?,
        };
        let first = events.iter().flatten().next().map(|event| &event.kind);
        Ok(matches!(first, Some(EventKind::RunStarted { input, .. }) if input.is_empty()))
    }
}
