//! Logging the messages that a user sends into a live run.

use std::time::Duration;

use runstream_protocol::{EventKind, Level, Message};

use super::{Stop, unless};
use crate::{Refused, engine::Engine, guardrail::Checks};

/// How long a run that is stopping waits for guardrails to check what it has acknowledged.
pub(crate) const GUARDRAIL_GRACE: Duration = Duration::from_secs(5);

impl Engine {
    /// Logs the steering messages that have arrived, once the input guardrails have seen them.
    pub(crate) async fn join_steering(&mut self) -> Result<(), Stop> {
        while self.is_top
            && let Some(messages) = self.inbox.peek_steering()
        {
            let checked = unless(self.termination(), self.guards.input.input(messages)).await?;
            self.log_steering(checked, false).await;
        }
        Ok(())
    }

    /// Logs the steering messages that the run will not answer. The inbox must have been closed.
    pub(super) async fn flush_steering(&mut self, unanswered: bool) {
        let deadline = tokio::time::Instant::now() + GUARDRAIL_GRACE;
        while self.is_top
            && !self.state.is_summarised()
            && let Some(messages) = self.inbox.peek_steering()
        {
            let checked = check_by(deadline, &self.guards.input, messages).await;
            self.log_steering(checked, unanswered).await;
        }
    }

    async fn log_steering(&mut self, checked: Result<Vec<Message>, String>, unanswered: bool) {
        self.inbox.settle_steering(
            checked.as_ref().map(drop).map_err(|why| Refused::Blocked(why.clone())),
        );
        for kind in steering_events(checked, unanswered) {
            self.emit(kind).await;
        }
    }
}

async fn check_by(
    deadline: tokio::time::Instant,
    checks: &Checks,
    messages: Vec<Message>,
) -> Result<Vec<Message>, String> {
    let checked = tokio::time::timeout_at(deadline, checks.input(messages)).await;
    checked.unwrap_or_else(|_| Err(UNCHECKED.into()))
}

/// What stands in the log in place of text that no guardrail has passed.
pub(crate) const UNCHECKED: &str = "The run ended before a guardrail could check it.";

/// The events for steering that the input guardrails have passed, or blocked.
pub(crate) fn steering_events(
    checked: Result<Vec<Message>, String>,
    unanswered: bool,
) -> Vec<EventKind> {
    match checked {
        Ok(messages) => {
            messages.into_iter().map(|it| EventKind::steering(it, unanswered)).collect()
        }
        Err(reason) => {
            let title = "A guardrail blocked a steering message";
            vec![EventKind::new_log(Level::Warn, title, reason, None)]
        }
    }
}
