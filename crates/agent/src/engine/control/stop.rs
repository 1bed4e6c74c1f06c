//! What stops a run: its signals and its budget.

use std::time::Duration;

use runstream_protocol::{Ending, ErrorInfo, StopReason};
use tokio_util::sync::CancellationToken;

use crate::engine::Engine;

/// Why the loop leaves off.
pub(crate) enum Stop {
    End(Ending),
    Pause,
    Suspend,
}

impl Stop {
    pub(crate) fn because(reason: StopReason) -> Self {
        Self::End(Ending::because(reason))
    }

    pub(crate) fn failed(code: &str, message: impl Into<String>) -> Self {
        Self::End(Ending::failed(ErrorInfo::new(code, message)))
    }

    pub(crate) fn blocked(what: &str, reason: &str) -> Self {
        Self::failed(Ending::GUARDRAIL, format!("A guardrail blocked the {what}: {reason}"))
    }

    fn over_budget(limit: std::fmt::Arguments<'_>) -> Self {
        let message =
            format!("The run used up its budget of {limit}. Raise it to let it go further.");
        Self::failed(Ending::BUDGET, message)
    }

    fn out_of_time(limit_ms: u64) -> Self {
        Self::over_budget(format_args!("{:?}", Duration::from_millis(limit_ms)))
    }
}

#[derive(Clone)]
pub(crate) struct Signals {
    pub(crate) cancelled: CancellationToken,
    /// Fires on a suspension and on a cancel, so that one wait covers both.
    pub(super) interrupted: CancellationToken,
}

impl Signals {
    pub(crate) fn under(parent: Option<&CancellationToken>) -> Self {
        let cancelled = parent.map_or_else(CancellationToken::new, CancellationToken::child_token);
        Self { interrupted: cancelled.child_token(), cancelled }
    }

    pub(crate) fn cancel(&self) {
        self.cancelled.cancel();
    }

    pub(crate) fn suspend(&self) {
        self.interrupted.cancel();
    }

    fn stop(&self) -> Stop {
        match self.cancelled.is_cancelled() {
            true => Stop::because(StopReason::Cancelled),
            false => Stop::Suspend,
        }
    }
}

impl Engine {
    /// Checks what may stop a model call in mid-stream.
    pub(crate) fn check_interrupted(&self) -> Result<(), Stop> {
        if self.signals.interrupted.is_cancelled() {
            return Err(self.signals.stop());
        }
        match self.config.budget.time_ms {
            Some(limit) if self.state.summary().duration_ms >= limit => {
                Err(Stop::out_of_time(limit))
            }
            _ => Ok(()),
        }
    }

    /// Checks whether anything more may start.
    pub(crate) fn check_limits(&self) -> Result<(), Stop> {
        self.check_interrupted()?;
        let usage = self.state.summary().usage;
        match (self.config.budget.tokens, self.config.budget.cost_usd) {
            (Some(limit), _) if usage.total_tokens() >= limit => {
                Err(Stop::over_budget(format_args!("{limit} tokens")))
            }
            (_, Some(limit)) if usage.cost_usd.unwrap_or(0.0) >= limit => {
                Err(Stop::over_budget(format_args!("${limit}")))
            }
            (_, Some(limit)) if usage.cost_usd.is_none() && usage.total_tokens() > 0 => {
                let message = format!(
                    "The run used something that has no known price, so its budget of ${limit} \
                     cannot be kept. Budget in tokens."
                );
                Err(Stop::failed(Ending::BUDGET, message))
            }
            _ => Ok(()),
        }
    }

    /// Resolves when the run is cancelled or suspended, or its time is up.
    pub(crate) fn interruption(&self) -> impl Future<Output = Stop> + use<> {
        self.wait_for(self.signals.interrupted.clone())
    }

    /// As [`Engine::interruption`], for work that a suspension lets finish.
    pub(crate) fn termination(&self) -> impl Future<Output = Stop> + use<> {
        self.wait_for(self.signals.cancelled.clone())
    }

    fn wait_for(&self, signal: CancellationToken) -> impl Future<Output = Stop> + use<> {
        let signals = self.signals.clone();
        let limit = self.config.budget.time_ms.filter(|_| !self.state.waits_only_for_input());
        let timer = limit.map(|limit| {
            let used =
                self.state.summary().duration_ms + self.now().millis_since(self.state.last_time());
            (limit, Box::pin(tokio::time::sleep(Duration::from_millis(limit.saturating_sub(used)))))
        });
        async move {
            let Some((limit, timer)) = timer else {
                signal.cancelled().await;
                return signals.stop();
            };
            match signal.run_until_cancelled(timer).await {
                Some(()) => Stop::out_of_time(limit),
                None => signals.stop(),
            }
        }
    }
}

/// Does `work`, unless `stop` comes first. Work that needs no waiting is always done.
pub(crate) async fn unless<T>(
    stop: impl Future<Output = Stop>,
    work: impl Future<Output = T>,
) -> Result<T, Stop> {
    tokio::select! {
        biased;
        done = work => Ok(done),
        stop = stop => Err(stop),
    }
}
