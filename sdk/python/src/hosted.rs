//! Reading a run that a host owns, in this process or on a server.

use std::{collections::HashSet, future::pending, sync::Arc};

use futures_util::{Stream, StreamExt};
use parking_lot::Mutex;
use runstream::{
    CallDecision, CallId, ErrorInfo, Event, EventKind, Message, RunId, RunInfo, client::Client,
};
use runstream_protocol::RunState;
use serde_json::{Value, json};

use crate::{
    job::{Channel, Command},
    outcome::{Failure, Kind, Outcome},
    session::Worker,
};

#[derive(Clone)]
pub(crate) enum Backend {
    Store(Worker),
    Server(Client),
}

/// Which of a run's events Python gets.
#[derive(Clone, Copy)]
pub(crate) struct Window {
    pub(crate) after: u64,
    /// It ends where the run waits for a decision that Python has not made.
    pub(crate) ends_at_pause: bool,
}

#[derive(Clone)]
pub(crate) struct HostedRun {
    backend: Backend,
    id: RunId,
    decided: Arc<Mutex<HashSet<CallId>>>,
}

impl HostedRun {
    pub(crate) fn new(backend: Backend, id: RunId) -> Self {
        Self { backend, id, decided: Arc::default() }
    }

    pub(crate) async fn decide(&self, decisions: Vec<CallDecision>) -> Outcome<RunInfo> {
        // Someone else may have been first, and then too the run goes on.
        self.decided.lock().extend(decisions.iter().map(|one| one.call_id.clone()));
        let ids: Vec<_> = decisions.iter().map(|one| one.call_id.clone()).collect();
        let outcome: Outcome<_> = match &self.backend {
            Backend::Store(worker) => worker.decide(&self.id, decisions).await,
            Backend::Server(client) => {
                let pairs = decisions.into_iter().map(|one| (one.call_id, one.decision));
                client.decide(&self.id, pairs).await.map_err(Into::into)
            }
        };
        if outcome.as_ref().is_err_and(|failure| !failure.is("not_pending")) {
            self.decided.lock().retain(|id| !ids.contains(id));
        }
        outcome
    }

    async fn steer(&self, messages: Vec<Message>) -> Outcome<RunInfo> {
        match &self.backend {
            Backend::Store(worker) => worker.steer(&self.id, messages).await,
            Backend::Server(client) => Ok(client.steer(&self.id, messages).await?),
        }
    }

    async fn cancel(&self) -> Outcome<RunInfo> {
        match &self.backend {
            Backend::Store(worker) => worker.cancel(&self.id).await,
            Backend::Server(client) => Ok(client.cancel(&self.id).await?),
        }
    }

    async fn execute(self, command: Command) -> Outcome {
        match command {
            Command::Describe => {}
            Command::Steer(messages) => drop(self.steer(messages).await?),
            Command::Decide(decision) => drop(self.decide(vec![decision]).await?),
            Command::Suspend => {
                return Err(Failure::request("refused", "A stored run cannot be suspended."));
            }
        }
        Ok(json!(self.id))
    }

    /// Hands Python the `events` in the window, and gives the fold of them all.
    pub(crate) async fn forward_events<E: Into<Failure>>(
        &self,
        mut events: impl Stream<Item = Result<Event, E>> + Unpin,
        Window { after, ends_at_pause }: Window,
        channel: &Channel,
    ) -> Outcome<RunState> {
        let hosted = self.clone();
        channel.on_command(move |command| hosted.clone().execute(command));
        let reading = async {
            let mut state = RunState::new(self.id.clone(), Vec::new());
            while let Some(event) = events.next().await.transpose().map_err(Into::into)? {
                state.apply(&event);
                let is_last = match &event.kind {
                    _ if event.seq <= after => continue,
                    EventKind::RunPaused { pending, .. } if ends_at_pause => Some(pending.clone()),
                    EventKind::RunCompleted { .. } => Some(Vec::new()),
                    _ => None,
                };
                channel.send(event).await;
                let decided = self.decided.lock();
                if is_last.is_some_and(|open| !open.iter().any(|it| decided.contains(&it.call_id)))
                {
                    break;
                }
            }
            Ok(state)
        };
        let stopping = async {
            tokio::select! {
                biased;
                () = channel.cancelled.cancelled() => drop(self.cancel().await?),
                () = observer_left(channel) => {}
            }
            observer_left(channel).await;
            Err(Failure::left())
        };
        tokio::select! {
            read = reading => read,
            stopped = stopping => stopped,
        }
    }
}

/// Any other reader that leaves has stopped the run, and reads on to give its result.
async fn observer_left(channel: &Channel) {
    channel.left.cancelled().await;
    if !channel.is_observer() {
        pending::<()>().await;
    }
}

/// The result of a run whose every event has been folded.
pub(crate) fn outcome_of_state(state: RunState) -> Outcome {
    let ending = state.ending().cloned();
    let mut result = json!({
        "run_id": state.run_id(),
        "status": state.status(),
        "stop_reason": ending.as_ref().map(|ending| ending.stop_reason),
        "output": state.output(),
        "summary": state.summary(),
        "pending": state.pending(),
        "unanswered": state.unanswered(),
    });
    result["new_messages"] = json!(state.into_messages().1);
    outcome_of(result, ending.and_then(|ending| ending.error))
}

/// The result of a run as its host describes it, which has no messages.
pub(crate) fn outcome_of_info(run: RunInfo) -> Outcome {
    let result = json!({
        "run_id": run.id,
        "status": run.status,
        "stop_reason": run.stop_reason,
        "output": run.output.unwrap_or_default(),
        "summary": run.summary,
        "pending": run.pending,
    });
    outcome_of(result, run.error)
}

fn outcome_of(result: Value, error: Option<ErrorInfo>) -> Outcome {
    let cancelled = || ErrorInfo::new("cancelled", "The run was cancelled.");
    match error.or_else(|| (result["status"] == "cancelled").then(cancelled)) {
        Some(error) => Err(Failure::new(Kind::Run, &error.code, error.message, result)),
        None => Ok(result),
    }
}
