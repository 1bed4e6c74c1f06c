//! Runs one tool call on a task of its own: its time-out, its live output, and its result.

use std::{sync::Arc, time::Duration};

use runstream_protocol::{Answered, CallId, EventKind, FailureKind};
use serde_json::Value;
use tokio::{sync::mpsc::UnboundedSender, task::JoinError, time::Instant};
use tokio_util::{
    sync::{CancellationToken, DropGuard},
    task::AbortOnDropHandle,
};

use super::{
    after_tool::{CallResult, Review},
    live_output::{Held, LiveOutput, Streamed},
};
use crate::{
    InvalidArguments, MissingSecret, NeedsInput, Placement, RunContext, Tool, ToolContext,
    ToolError, ToolOutput, permission::Rule, tool::with_causes,
};

/// How long a stopped tool gets to run its clean-up, if it is blocking its thread.
const CLEAN_UP: Duration = Duration::from_millis(500);

pub(super) const STOPPED: &str =
    "The run was stopped during this call. It may have done part of its work.";

pub(super) enum TaskEvent {
    Live(EventKind),
    Result(CallId, EventKind),
    Asks(CallId, NeedsInput),
}

pub(super) struct ToolTask {
    pub(super) tool: Arc<dyn Tool>,
    pub(super) name: String,
    pub(super) call_id: CallId,
    pub(super) run: RunContext,
    pub(super) answered: Option<Arc<Answered>>,
    pub(super) timeout: Duration,
    pub(super) progress_extends_timeout: bool,
    pub(super) result_limit: usize,
    pub(super) live_limit: usize,
    pub(super) review: Review,
    pub(super) placement: Option<Arc<Placement>>,
    pub(super) restrictions: Arc<[Rule]>,
    pub(super) stop: CancellationToken,
    /// Bounded by `live_limit`, not by the channel, so that a slow reader never stalls a tool.
    pub(super) events: UnboundedSender<TaskEvent>,
}

enum CallOutcome {
    Returned(Result<Result<ToolOutput, ToolError>, JoinError>),
    TimedOut,
    Stopped,
}

impl ToolTask {
    pub(super) async fn run(self, arguments: Value) {
        let started = Instant::now();
        let live = Arc::new(LiveOutput::new(&self));
        let mut outcome = self.supervise(arguments, &live).await;
        let duration_ms = started.elapsed().as_millis() as u64;
        let (streamed, held) = live.close();
        if let CallOutcome::Returned(Ok(Err(error))) = outcome {
            let error = match error.downcast::<NeedsInput>() {
                Ok(needs) => match Box::pin(self.ask(*needs)).await {
                    Ok(()) => return,
                    Err(why) => {
                        format!("The tool's request cannot be put to the user: {why}.").into()
                    }
                },
                Err(other) => other,
            };
            outcome = CallOutcome::Returned(Ok(Err(error)));
        }
        let raw = self.describe(outcome, streamed);
        let failure = raw.failure;
        let result = tokio::select! {
            biased;
            result = self.check(raw, held, duration_ms) => result,
            () = self.stop.cancelled() => {
                let message = "The run was stopped after this call ran, before its output was checked.";
                self.failure(failure.unwrap_or(FailureKind::Cancelled), message.into(), duration_ms)
            }
        };
        self.events.send(TaskEvent::Result(self.call_id, result)).ok();
    }

    /// What a tool says to the user is its output, and so passes the same guardrails.
    async fn ask(&self, mut needs: NeedsInput) -> Result<(), String> {
        let abandon = needs.hold.as_ref().map(|hold| hold.abandoned.clone().drop_guard());
        needs.check()?;
        let screening = self.review.screen(needs.prompt.message.take().unwrap_or_default());
        let screened = self.stop.run_until_cancelled(screening).await;
        needs.prompt.message = Some(screened.ok_or("the run was stopped")??);
        abandon.map(DropGuard::disarm);
        self.events.send(TaskEvent::Asks(self.call_id.clone(), needs)).ok();
        Ok(())
    }

    /// The tool has its own task, so that one which blocks or panics cannot take this one along.
    async fn supervise(&self, arguments: Value, live: &Arc<LiveOutput>) -> CallOutcome {
        let over = CancellationToken::new();
        let context = ToolContext {
            call_id: self.call_id.clone(),
            run: self.run.clone(),
            cancellation: over.clone(),
            placement: self.placement.clone(),
            output_limit: self.result_limit,
            restrictions: self.restrictions.clone(),
            sink: live.clone(),
            answered: self.answered.clone(),
        };
        let (tool, over) = (self.tool.clone(), over.drop_guard());
        let placement = self.placement.clone();
        let call = crate::caller::spawn(async move {
            let call = async { tool.call(arguments, context).await };
            match placement {
                Some(placement) => placement.scope(call).await,
                None => call.await,
            }
        });
        let mut call = AbortOnDropHandle::new(call);
        let stopped = tokio::select! {
            biased;
            returned = &mut call => return CallOutcome::Returned(returned),
            () = self.stop.cancelled() => CallOutcome::Stopped,
            () = self.time_out(live) => CallOutcome::TimedOut,
        };
        call.abort();
        drop(over);
        tokio::time::timeout(CLEAN_UP, call).await.ok();
        stopped
    }

    async fn time_out(&self, live: &LiveOutput) {
        let mut left = self.timeout;
        while !left.is_zero() {
            tokio::time::sleep(left).await;
            let idle = live.idle_time();
            left = match self.progress_extends_timeout {
                true => self.timeout.saturating_sub(idle),
                false => Duration::ZERO,
            };
        }
    }

    fn describe(&self, outcome: CallOutcome, streamed: Streamed) -> CallResult {
        let Streamed { text: streamed, missing, held_back } = streamed;
        let (kind, message) = match outcome {
            CallOutcome::Returned(Ok(Ok(ToolOutput { text, files, after_streamed }))) => {
                let (text, missing) = if after_streamed {
                    (streamed + &held_back + &text, missing)
                } else {
                    (text, 0)
                };
                return CallResult { failure: None, text, missing, files };
            }
            CallOutcome::Returned(Ok(Err(error))) if error.is::<InvalidArguments>() => {
                (FailureKind::InvalidArguments, format!("Invalid arguments: {error}"))
            }
            CallOutcome::Returned(Ok(Err(error))) if error.is::<MissingSecret>() => {
                (FailureKind::MissingSecret, error.to_string())
            }
            CallOutcome::Returned(Ok(Err(error))) => (FailureKind::Error, with_causes(&*error)),
            CallOutcome::Returned(Err(panic)) => (FailureKind::Error, panic_message(panic)),
            CallOutcome::TimedOut => {
                let how = if self.progress_extends_timeout { "made no progress" } else { "ran" };
                (
                    FailureKind::Timeout,
                    format!("The call {how} for {:?} and was stopped.", self.timeout),
                )
            }
            CallOutcome::Stopped => (FailureKind::Cancelled, STOPPED.to_owned()),
        };
        // A stream that was broken off may end in half of something that a guardrail would catch.
        let (text, missing) = match streamed.is_empty() || self.review.has_hooks() {
            true => (message, 0),
            false => (format!("{message}\n\nIts output so far:\n{streamed}"), missing),
        };
        CallResult { failure: Some(kind), text, missing, files: Vec::new() }
    }

    async fn check(&self, raw: CallResult, held: Vec<Held>, duration_ms: u64) -> EventKind {
        let call_id = self.call_id.clone();
        let send = |kind| drop(self.events.send(TaskEvent::Live(kind)));
        let result = match self.review.apply(raw).await {
            Ok(result) => result,
            Err(withheld) => {
                withheld.failure.into_iter().for_each(|note| send(*note));
                return EventKind::new_tool_denied(call_id, &self.name, withheld.reason);
            }
        };
        for entry in held {
            match entry {
                Held::Log(level, title, content) => {
                    if let Ok(title) = self.review.screen(title).await
                        && let Ok(content) = self.review.screen(content).await
                    {
                        send(EventKind::new_log(level, title, content, Some(call_id.clone())));
                    }
                }
                Held::Data(mut data) => {
                    if self.review.screen_json(&mut data.value).await.is_ok() {
                        send(data.into());
                    }
                }
            }
        }
        result.into_event(call_id, &self.name, duration_ms)
    }

    fn failure(&self, kind: FailureKind, message: String, duration_ms: u64) -> EventKind {
        EventKind::tool_failure(self.call_id.clone(), &self.name, kind, message, duration_ms)
    }
}

fn panic_message(error: JoinError) -> String {
    let Ok(payload) = error.try_into_panic() else {
        return "The tool's task was shut down.".into();
    };
    let text = payload.downcast_ref::<String>().map(String::as_str);
    let text = text.or(payload.downcast_ref::<&str>().copied());
    format!("The tool panicked: {}", text.unwrap_or("no message"))
}
