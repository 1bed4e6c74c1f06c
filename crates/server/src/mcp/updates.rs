//! Follows a run for a tool call, and says what its client is to be sent.

use std::{sync::Arc, time::Duration};

use axum::http::StatusCode;
use futures_util::{StreamExt, stream::BoxStream};
use runstream_host::{Batch, Reader};
use runstream_protocol::{Decision, Event, EventKind, InputReason, RunId, api::RunInfo};
use serde_json::Value;
use tokio::time::{Instant, sleep_until};

use super::{
    Agents, Transport,
    input::{Elicitation, Modes},
    results,
};
use crate::{auth::now, error::ApiError};

const NOBODY_TO_ASK: &str =
    "This needs a person's decision, and the MCP client cannot ask for one.";
/// How long before its token expires a client is told to come back with another.
const EXPIRY_MARGIN: Duration = Duration::from_millis(250);

pub(super) enum Update {
    /// What the agent is doing. It is repeated at each heartbeat, which keeps a client waiting.
    Progress(String),
    /// All that the user is to be asked now, which may be nothing.
    Ask(Vec<Elicitation>),
    /// The call's result. It is the last update.
    Done(Value),
    /// The run goes on, and a new request can follow it. It is the last update.
    Interrupted(ApiError),
}

struct Follower {
    agents: Arc<Agents>,
    run: RunId,
    after: u64,
    modes: Modes,
    /// The keys of the requests whose results the client has sent.
    answered: Vec<String>,
    reader: Option<Reader>,
    /// The run may have ended, or have other requests for input.
    is_stale: bool,
    doing: String,
    repeat_at: Instant,
}

impl Agents {
    pub(super) fn updates(
        self: &Arc<Self>,
        run: &RunInfo,
        modes: Modes,
        answered: Vec<String>,
    ) -> BoxStream<'static, Update> {
        let follower = Follower {
            agents: self.clone(),
            run: run.id.clone(),
            after: run.last_seq,
            modes,
            answered,
            reader: None,
            is_stale: true,
            doing: "Working".into(),
            repeat_at: Instant::now(),
        };
        let updates = futures_util::stream::unfold(Some(follower), async |follower| {
            let mut follower = follower?;
            let update = follower.next().await.unwrap_or_else(|error| {
                let can_pass = error.status == StatusCode::SERVICE_UNAVAILABLE
                    || error.error.code == "token_expired";
                match can_pass {
                    true => Update::Interrupted(error),
                    false => Update::Done(results::refusal(&error)),
                }
            });
            let goes_on = matches!(update, Update::Progress(_) | Update::Ask(_));
            Some((update, goes_on.then_some(follower)))
        });
        updates.boxed()
    }
}

impl Follower {
    async fn next(&mut self) -> Result<Update, ApiError> {
        let caller = &self.agents.clone().caller;
        loop {
            let reader = match &mut self.reader {
                Some(reader) => reader,
                unopened => unopened.insert(caller.read(&self.run, self.after, true).await?),
            };
            if std::mem::take(&mut self.is_stale) {
                return self.look().await;
            }
            let left = caller.expires().map(|it| it.unix_millis() - now().unix_millis());
            let left = left.map(|millis| Duration::from_millis(millis.max(0).unsigned_abs()));
            let expiry = left.map(|left| Instant::now() + left.saturating_sub(EXPIRY_MARGIN));
            let is_news = tokio::select! {
                biased;
                () = sleep_until(expiry.unwrap_or(self.repeat_at)), if expiry.is_some() => {
                    return Err(ApiError::token_expired());
                }
                () = sleep_until(self.repeat_at) => true,
                batch = reader.next() => self.note(batch?),
            };
            if is_news {
                self.repeat_at = Instant::now() + self.agents.app.limits.heartbeat;
                return Ok(Update::Progress(self.doing.clone()));
            }
        }
    }

    /// Says whether the agent is now doing something else.
    fn note(&mut self, batch: Option<Batch>) -> bool {
        self.is_stale = batch.is_none();
        let mut doing = None;
        for (_, json) in batch.iter().flat_map(Batch::iter) {
            let Ok(Event { kind, .. }) = serde_json::from_slice(json) else { continue };
            self.is_stale |= matches!(
                kind.innermost(),
                EventKind::InputRequested { .. } | EventKind::InputReceived { .. }
            );
            doing = activity(&kind).or(doing);
        }
        let news = doing.filter(|doing| *doing != self.doing);
        news.map(|doing| self.doing = doing).is_some()
    }

    /// Reads where the run stands, and settles what nobody could be asked.
    async fn look(&self) -> Result<Update, ApiError> {
        let agents = &self.agents;
        let run = agents.run(&self.run).await?;
        if run.status.is_finished() {
            return agents.ending(&run).await.map(Update::Done);
        }
        let (mut asked, mut others) = (Vec::new(), Vec::new());
        for request in &run.pending {
            match agents.elicitation(request, self.modes) {
                // The user is giving their consent, and the run will go on by itself.
                Some(Elicitation { key, .. })
                    if request.reason == InputReason::Authorization
                        && self.answered.contains(&key) => {}
                Some(elicitation) => asked.push(elicitation),
                None if request.reason == InputReason::Question => others.push(request),
                None if agents.transport == Transport::Http => others.push(request),
                None => agents.decide(&run.id, request, Decision::deny(NOBODY_TO_ASK)).await?,
            }
        }
        // The next message answers the first question.
        let question = run.pending.iter().find(|it| it.reason == InputReason::Question);
        Ok(match others.first().filter(|_| asked.is_empty()) {
            Some(other) => Update::Done(agents.waiting(&run, question.unwrap_or(other))),
            None => Update::Ask(asked),
        })
    }
}

/// It names tools and agents, and quotes nothing that was said.
fn activity(kind: &EventKind) -> Option<String> {
    Some(match kind {
        EventKind::StepStarted { step, .. } => format!("Thinking (step {step})"),
        EventKind::TextDelta { .. } => "Writing".into(),
        EventKind::StepDiscarded { .. } => "Trying the model again".into(),
        EventKind::ToolCalled { tool, .. } => format!("Calling {tool}"),
        EventKind::InputRequested { tool, .. } => format!("Waiting for a decision on {tool}"),
        EventKind::DelegationStarted { agent, .. } => format!("Handing a task to {agent}"),
        EventKind::DelegationEvent { event, .. } => {
            format!("Sub-agent: {}", activity(&event.kind)?)
        }
        _ => return None,
    })
}
