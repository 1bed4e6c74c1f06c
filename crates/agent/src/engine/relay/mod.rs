//! The run of an agent that runs elsewhere: send it the conversation, log its response, and if it
//! asks for input, send it the decisions.
//!
//! The agent may have side effects, so a request whose response was lost is not sent again unless
//! the agent is safe to retry. A suspension lets a response finish, as it does a tool.
//!
//! | Module | Does |
//! | --- | --- |
//! | [`request`] | Announces a request, and puts it together |
//! | [`response`] | Reads one response to its end |
//! | [`steps`] | Logs its text and its calls as steps |
//! | [`calls`] | Logs what becomes of the calls |
//! | [`screening`] | Masks secrets, and applies the guardrails to all but the text |

mod calls;
mod request;
mod response;
mod screening;
mod steps;

use std::{convert::Infallible, future::poll_fn, sync::Arc, task::Poll};

use runstream_protocol::{ErrorInfo, EventKind, Level, Next};

use response::Response;

use super::{
    Engine, Stop,
    model_call::{AttemptError, DEFAULT_RETRIES},
    unless,
};
use crate::{ModelError, ModelErrorKind, Upstream, upstream_code::INTERRUPTED};

/// Bounds a run whose decisions are made with no person and no pause.
const MAX_REQUESTS: u32 = 100;

/// Why a response is not whole.
enum Failure {
    Upstream(ErrorInfo),
    Stopped(Stop),
}

impl From<AttemptError> for Failure {
    fn from(error: AttemptError) -> Self {
        match error {
            AttemptError::Failed(error) => Self::Upstream(error.into()),
            AttemptError::Stopped(stop) => Self::Stopped(stop),
        }
    }
}

impl From<Stop> for Failure {
    fn from(stop: Stop) -> Self {
        Self::Stopped(stop)
    }
}

fn is_transient(error: &ErrorInfo) -> bool {
    use ModelErrorKind::{Connection, RateLimited, Server};
    error.code == INTERRUPTED || matches!(error.code.parse(), Ok(Connection | RateLimited | Server))
}

impl Engine {
    pub(super) async fn relay(&mut self, upstream: Arc<dyn Upstream>) -> Result<Infallible, Stop> {
        let retries = self.agent.spec.max_retries.unwrap_or(DEFAULT_RETRIES);
        let (retries, mut failures) = (if upstream.is_retry_safe() { retries } else { 0 }, 0);
        for _ in 0..MAX_REQUESTS {
            match self.state.next() {
                Next::Answered(reason) => return Err(Stop::because(reason)),
                Next::End(ending) => return Err(Stop::End(ending)),
                _ if self.state.is_responding() => self.give_up_open_calls().await,
                _ => self.await_decisions().await?,
            }
            self.check_limits()?;
            let mut response = Response::new(self);
            self.announce_request(&mut response).await?;
            match self.read(&*upstream, &mut response).await {
                Ok(()) => failures = 0,
                Err(Failure::Upstream(error))
                    if failures < retries
                        && is_transient(&error)
                        && !self.state.is_bound_by_text() =>
                {
                    self.prepare_retry(response, error, failures).await?;
                    failures += 1;
                }
                Err(failure) => self.break_off(response, failure).await?,
            }
        }
        let message =
            format!("The agent was sent {MAX_REQUESTS} requests, and still asks for more.");
        Err(Stop::failed("too_many_requests", message))
    }

    /// Says whether a run that is taken up from its log may go on. If not, the log is closed as it
    /// stands, with what was said.
    pub(super) fn check_can_continue(&self) -> Result<(), Stop> {
        let upstream = self.agent.setup.upstream.as_ref();
        if upstream.is_some() != self.state.is_outside() {
            let message = "The agent has gained or lost its `url` since this run began.";
            return Err(Stop::failed("invalid_run", message));
        }
        if self.state.is_responding() && !upstream.is_some_and(|it| it.is_retry_safe()) {
            let message = "The server stopped while the agent was answering.";
            return Err(Stop::failed(INTERRUPTED, message));
        }
        Ok(())
    }

    /// Returns once every request for input has its decision, since they are sent together.
    async fn await_decisions(&mut self) -> Result<(), Stop> {
        loop {
            let pending = self.state.pending();
            let decided =
                |engine: &Self| pending.iter().find(|it| engine.inbox.has_decision(&it.call_id));
            if pending.is_empty() {
                return Ok(());
            } else if let Some(request) = decided(self) {
                self.receive_input(request).await?;
                continue;
            }
            self.check_interrupted()?;
            if self.may_pause() && (!self.is_top || self.inbox.close_if_empty()) {
                return Err(Stop::Pause);
            }
            let changed = poll_fn(|cx| {
                self.inbox.watch(cx.waker());
                match decided(self).is_some() || self.may_pause() {
                    true => Poll::Ready(()),
                    false => Poll::Pending,
                }
            });
            unless(self.interruption(), changed).await?;
        }
    }

    /// The steps that are whole stay, and the next request goes on from them.
    async fn prepare_retry(
        &mut self,
        response: Response,
        error: ErrorInfo,
        failures: u32,
    ) -> Result<(), Stop> {
        let wait = self.backoff(&ModelError::new(ModelErrorKind::Connection, ""), failures);
        let (timer, usage) = (tokio::time::sleep(wait), response.usage());
        self.emit(match self.state.usage_in_flight().is_some() {
            true => EventKind::new_step_discarded(error, wait.as_millis() as u64, usage),
            false => {
                EventKind::new_log(Level::Error, "The agent is asked again", error.message, None)
            }
        })
        .await;
        unless(self.interruption(), timer).await
    }
}
