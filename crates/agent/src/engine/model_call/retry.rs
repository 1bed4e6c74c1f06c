//! What to do after a failed model call. It all follows from the step's discarded attempts, so
//! it holds across a restart.

use std::{sync::Arc, time::Duration};

use runstream_protocol::ErrorInfo;

use crate::{Model, ModelError, ModelErrorKind, engine::Engine};

pub(crate) const DEFAULT_RETRIES: u32 = 3;
/// With the default delay these take over a minute, which is how long most rate limits last.
const RATE_LIMIT_RETRIES: u32 = 8;
const MAX_BACKOFF: Duration = Duration::from_secs(30);
const MAX_RETRY_AFTER: Duration = Duration::from_secs(60);

pub(crate) fn is_transient(kind: ModelErrorKind) -> bool {
    use ModelErrorKind::*;
    matches!(
        kind,
        Connection | Timeout | Truncated | RateLimited | Server | InvalidResponse | EmptyResponse
    )
}

fn kinds(errors: &[ErrorInfo]) -> impl Iterator<Item = ModelErrorKind> {
    errors.iter().filter_map(|error| error.code.parse().ok())
}

impl Engine {
    /// A log may name a fallback that the agent no longer has; the first choice then stands in.
    pub(crate) fn model(&self, fallback: u32) -> &Arc<dyn Model> {
        let setup = &self.agent.setup;
        let chosen = fallback.checked_sub(1).and_then(|index| setup.fallbacks.get(index as usize));
        chosen.unwrap_or_else(|| self.first_model())
    }

    /// How long to wait before the same request is sent again, or `None` if that is of no use.
    pub(super) fn retry_delay(&self, error: &ModelError) -> Option<Duration> {
        let earlier = || kinds(self.state.discards());
        if self.is_out_of_retries(earlier().chain([error.kind])) {
            return self.has_fallback_left().then_some(Duration::ZERO);
        }
        let failures = earlier().filter(|kind| is_transient(*kind)).count() as u32;
        is_transient(error.kind).then(|| self.backoff(error, failures))
    }

    /// Our own wait, or the provider's if that is longer. Jitter only shortens ours, and only
    /// lengthens the provider's.
    pub(crate) fn backoff(&self, error: &ModelError, earlier_failures: u32) -> Duration {
        let doubled = self.agent.spec.retry_delay.saturating_mul(1 << earlier_failures.min(16));
        let own = doubled.min(MAX_BACKOFF).mul_f64(1.0 - fastrand::f64() / 4.0);
        let asked = error.retry_after.unwrap_or_default().min(MAX_RETRY_AFTER);
        own.max(asked.mul_f64(1.0 + fastrand::f64() / 10.0))
    }

    /// The model for the next attempt: the one in use, or the next if that one is spent.
    pub(crate) fn fallback_to_use(&self) -> u32 {
        let move_on =
            self.is_out_of_retries(kinds(self.state.discards())) && self.has_fallback_left();
        self.state.fallback() + u32::from(move_on)
    }

    /// How many of the current step's attempts had an empty response.
    pub(crate) fn empty_responses(&self) -> usize {
        kinds(self.state.discards()).filter(|kind| *kind == ModelErrorKind::EmptyResponse).count()
    }

    fn has_fallback_left(&self) -> bool {
        (self.state.fallback() as usize) < self.agent.setup.fallbacks.len()
    }

    /// Whether these failures leave the model in use no more attempts. A rate limit is waited out
    /// unless there is another model to turn to, or the agent has a limit of its own.
    pub(crate) fn is_out_of_retries(&self, failures: impl Iterator<Item = ModelErrorKind>) -> bool {
        let own_limit = self.agent.spec.max_retries;
        let waits_out = own_limit.is_none() && !self.has_fallback_left();
        let (mut limited, mut others) = (0, 0);
        for kind in failures {
            match kind {
                ModelErrorKind::Quota => return true,
                ModelErrorKind::RateLimited if waits_out => limited += 1,
                kind => others += u32::from(is_transient(kind)),
            }
        }
        limited > RATE_LIMIT_RETRIES || others > own_limit.unwrap_or(DEFAULT_RETRIES)
    }
}
