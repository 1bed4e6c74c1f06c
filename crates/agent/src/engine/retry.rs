//! What to do after a failed model call. It all follows from the step's discarded attempts, so
//! it holds across a restart.

use std::time::Duration;

use runstream_protocol::ErrorInfo;

use super::Engine;
use crate::{ModelError, ModelErrorKind};

const MAX_BACKOFF: Duration = Duration::from_secs(30);
const MAX_RETRY_AFTER: Duration = Duration::from_secs(60);

pub(super) fn is_transient(kind: ModelErrorKind) -> bool {
    use ModelErrorKind::*;
    matches!(kind, Connection | Timeout | Truncated | RateLimited | Server | InvalidResponse)
}

fn kinds(errors: &[ErrorInfo]) -> impl Iterator<Item = ModelErrorKind> {
    errors.iter().filter_map(|error| error.code.parse().ok())
}

impl Engine {
    /// How long to wait before the next attempt, or `None` to give up.
    pub(super) fn retry_delay(&self, error: &ModelError) -> Option<Duration> {
        let earlier = || kinds(self.state.discards());
        if error.kind == ModelErrorKind::ContextTooLong {
            let first_time = earlier().all(|kind| kind != error.kind);
            return (first_time && self.can_compact()).then_some(Duration::ZERO);
        }
        if self.is_spent(earlier().chain([error.kind])) {
            return self.has_fallback_left().then_some(Duration::ZERO);
        }
        is_transient(error.kind).then(|| self.backoff(error, self.state.discards().len() as u32))
    }

    /// Jitter only shortens our own wait, and only lengthens the one that a provider asks for.
    pub(super) fn backoff(&self, error: &ModelError, earlier_failures: u32) -> Duration {
        match error.retry_after {
            Some(asked) => asked.min(MAX_RETRY_AFTER).mul_f64(1.0 + fastrand::f64() / 10.0),
            None => {
                let doubled =
                    self.agent.setup.retry_delay.saturating_mul(1 << earlier_failures.min(16));
                doubled.min(MAX_BACKOFF).mul_f64(1.0 - fastrand::f64() / 4.0)
            }
        }
    }

    /// The model for the next attempt: the one in use, or the next if that one is spent.
    pub(super) fn fallback_to_use(&self) -> u32 {
        let move_on = self.is_spent(kinds(self.state.discards())) && self.has_fallback_left();
        self.state.fallback() + u32::from(move_on)
    }

    /// Whether the provider turned down the latest attempt as too long.
    pub(super) fn overflowed(&self) -> bool {
        kinds(self.state.discards()).last() == Some(ModelErrorKind::ContextTooLong)
    }

    fn has_fallback_left(&self) -> bool {
        (self.state.fallback() as usize) < self.agent.setup.fallbacks.len()
    }

    fn is_spent(&self, failures: impl Iterator<Item = ModelErrorKind>) -> bool {
        let mut transient = 0;
        for kind in failures {
            transient += u32::from(is_transient(kind));
            if kind == ModelErrorKind::Quota || transient > self.agent.setup.max_retries {
                return true;
            }
        }
        false
    }
}
