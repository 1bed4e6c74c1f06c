//! Finds the runs behind a caller's conversation. The caller never saw the agent's own calls and
//! their results, nor the signatures that its provider wants back, so they are read from the logs.

use std::collections::HashSet;

use runstream_host::{HostError, NewRun, Tenant};
use runstream_protocol::{
    CallId, Decision, InputRequest, Message, PartKind, Role, RunId, RunState, ToolChoice,
    ToolResult,
    api::{CallDecision, RunInfo, RunStatus},
};

use super::{
    call_id::{Asked, Fingerprint, Origin},
    common::{MAX_RESTORED, required_call_note},
    request::Chat,
};
use crate::formats::log::{Load, Stored, steps_of};

pub(super) enum Plan {
    Start(Box<NewRun>),
    /// The results go to a paused run, whose step has more calls that wait behind them.
    Resume(Box<RunInfo>, Vec<CallDecision>),
}

/// Responses of one run that follow one another, each with the caller's results.
struct Exchange {
    origin: Origin,
    /// Where it is in the conversation.
    span: std::ops::Range<usize>,
}

/// Also gives the fingerprint for the ids of the calls that come next. `may_resume` is false for a
/// request that must lead to the same run when it is repeated.
pub(super) async fn plan(
    chat: Chat,
    tenant: &Tenant,
    may_resume: bool,
) -> Result<(Plan, Fingerprint), HostError> {
    let Chat { agent, mut messages, options, .. } = chat;
    let fingerprint = Fingerprint::of(&agent, &options, &messages);
    let is_forced = matches!(options.tool_choice, Some(ToolChoice::Required | ToolChoice::Tool(_)));
    let mut turn = messages.iter().rposition(|one| one.role == Role::User).unwrap_or(0);
    let end = messages.len();
    for Exchange { origin, span } in exchanges(&messages).into_iter().rev().take(MAX_RESTORED) {
        let Some(replay) = Replay::read(tenant, &origin.run, &messages[span.clone()]).await? else {
            continue;
        };
        if replay.run.status == RunStatus::Paused {
            let is_unchanged = span.end == end
                && origin.request == Fingerprint::of(&agent, &options, &messages[..span.start]);
            match replay.decisions().filter(|_| may_resume && is_unchanged && !is_forced) {
                Some(decisions) => {
                    return Ok((Plan::Resume(replay.run.into(), decisions), origin.request));
                }
                None => drop(tenant.cancel(&origin.run).await?),
            }
        }
        let steps = replay.into_steps();
        if span.start < turn {
            turn = turn - span.len() + steps.len();
        }
        messages.splice(span, steps);
    }
    let input = messages.split_off(turn);
    messages.extend(required_call_note(&options).map(Message::system));
    let run = NewRun::new(agent, input).history(messages).options(options);
    Ok((Plan::Start(run.into()), fingerprint))
}

/// A run's steps are in the history once, even if the caller repeats its calls.
fn exchanges(messages: &[Message]) -> Vec<Exchange> {
    let (mut found, mut seen) = (Vec::<Exchange>::new(), HashSet::new());
    for (at, message) in messages.iter().enumerate() {
        let origin = message.tool_calls().next().and_then(|call| Origin::of(&call.call_id));
        let adjacent = found.last_mut().filter(|last| last.span.end == at);
        match (adjacent, origin) {
            (Some(last), None) if message.role == Role::Tool => last.span.end += 1,
            (Some(last), Some(origin)) if origin.run == last.origin.run => last.span.end += 1,
            (_, Some(origin)) if seen.insert(origin.run.clone()) => {
                found.push(Exchange { origin, span: at..at + 1 });
            }
            _ => {}
        }
    }
    found
}

/// A run, as far as the end of the step that made an exchange's last call.
struct Replay {
    run: RunInfo,
    state: RunState,
    /// The caller's results, with the run's own ids.
    results: Vec<ToolResult>,
    /// The exchange's last call.
    last: CallId,
}

impl Replay {
    /// `None` unless the run is stored, and made all of the exchange's calls.
    async fn read(
        tenant: &Tenant,
        run: &RunId,
        exchange: &[Message],
    ) -> Result<Option<Self>, HostError> {
        let index = |id| Origin::of(id).filter(|it| it.run == *run).map(|it| it.index);
        let calls = exchange.iter().flat_map(Message::tool_calls).map(|call| index(&call.call_id));
        let Some(last) = calls.collect::<Option<Vec<_>>>().and_then(|all| all.into_iter().max())
        else {
            return Ok(None);
        };
        let mut log = match Stored::open(tenant, run, Load::AnswerWithFiles).await {
            Err(HostError::UnknownRun(_)) => return Ok(None),
            log => log?,
        };
        let info = log.run().clone();
        let (mut state, mut asked) = (RunState::new(run.clone(), Vec::new()), Asked::default());
        while (asked.0.len() <= last || !state.calls().is_empty())
            && let Some(event) = log.next().await?
        {
            asked.note(&event);
            state.apply(&event);
        }
        let results = exchange.iter().flat_map(Message::tool_results).map(|given| {
            let mut result = given.clone();
            result.call_id = asked.0.get(index(&given.call_id)?)?.clone();
            Some(result)
        });
        let (results, last) = (results.collect::<Option<_>>(), asked.0.get(last).cloned());
        Ok(results.zip(last).map(|(results, last)| Self { run: info, state, results, last }))
    }

    /// The results that the run waits for, if they leave it other calls of the step to go on with.
    fn decisions(&self) -> Option<Vec<CallDecision>> {
        let is_pending = |id: &CallId| self.run.pending.iter().any(|it| it.call_id == *id);
        let results: Vec<_> = self.results.iter().filter(|it| is_pending(&it.call_id)).collect();
        let is_answered = |id: &CallId| results.iter().any(|it| it.call_id == *id);
        let mut open = self.state.calls().iter().filter(|call| call.is_open());
        let is_complete = |request: &InputRequest| is_answered(&request.call_id);
        let given = self.run.pending.iter().position(|it| it.call_id == self.last)?;
        let goes_on = self.run.pending[..=given].iter().all(is_complete)
            && open.any(|call| !is_answered(&call.request.call_id))
            // A decision carries no file.
            && results.iter().all(|result| result.files.is_empty());
        let decide = |it: &&ToolResult| {
            CallDecision::new(it.call_id.clone(), Decision::answer(it.output.as_str()))
        };
        goes_on.then(|| results.iter().map(decide).collect())
    }

    /// The run's own messages, with the caller's results in their places.
    fn into_steps(self) -> Vec<Message> {
        let Self { state, mut results, .. } = self;
        let mut steps = steps_of(state);
        for part in steps.iter_mut().flat_map(|step| &mut step.parts) {
            if let PartKind::ToolResult(logged) = &mut part.kind
                && let Some(at) = results.iter().position(|it| it.call_id == logged.call_id)
            {
                *logged = results.remove(at);
            }
        }
        // What is left answers a sub-agent's calls, and reaches the model as text.
        steps.extend(results.into_iter().map(|it| Message::new(Role::Tool, vec![it.into()])));
        steps
    }
}
