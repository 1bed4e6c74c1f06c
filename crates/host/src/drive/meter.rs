//! What each event adds to the totals of usage. There is no I/O here.

use runstream_protocol::{Event, EventKind, RunId, Status, Timestamp, Usage};
use runstream_store::Spending;

#[derive(Clone, Default)]
pub(super) struct Meter {
    /// The latest model call of the run, and of each sub-agent that has not ended.
    calls: Vec<Call>,
}

#[derive(Clone)]
struct Call {
    run: RunId,
    model: Box<str>,
    first_token: FirstToken,
}

#[derive(Clone, Copy, Default)]
enum FirstToken {
    AwaitedSince(Timestamp),
    CameAfterMs(u32),
    #[default]
    NotTimed,
}

fn innermost(mut event: &Event) -> &Event {
    while let EventKind::DelegationEvent { event: inner, .. } = &event.kind {
        event = inner;
    }
    event
}

impl Meter {
    /// Whether [`Meter::read_delta`] could learn anything.
    pub(super) fn awaits_token(&self) -> bool {
        self.calls.iter().any(|call| matches!(call.first_token, FirstToken::AwaitedSince(_)))
    }

    pub(super) fn read_delta(&mut self, outer: &Event) {
        let event = innermost(outer);
        let is_token = matches!(
            event.kind,
            EventKind::TextDelta { .. }
                | EventKind::ReasoningDelta { .. }
                | EventKind::ToolInputDelta { .. }
                | EventKind::ProviderToolCalled { .. }
        );
        if let Some(call) = self.calls.iter_mut().find(|call| is_token && call.run == event.run_id)
            && let FirstToken::AwaitedSince(start) = call.first_token
        {
            let ms = event.time.millis_since(start).try_into().unwrap_or(u32::MAX);
            call.first_token = FirstToken::CameAfterMs(ms);
        }
    }

    /// Is given each event of a log that is not provisional, in order. The run itself counts with its
    /// first model, or as it ends if it has called none. A call's time goes with its usage, so that it
    /// needs no write of its own.
    pub(super) fn read(&mut self, outer: &Event) -> Option<Spending> {
        let event = innermost(outer);
        let is_first = self.calls.is_empty();
        let spent =
            |model: &str, usage, counts_run| Spending::new(model, outer.time, usage, counts_run);
        let latest = self.calls.iter().position(|call| call.run == event.run_id);
        let spent = match &event.kind {
            EventKind::StepStarted { model, continues, .. } => {
                latest.map(|place| self.calls.swap_remove(place));
                let first_token = match continues {
                    true => FirstToken::NotTimed,
                    false => FirstToken::AwaitedSince(event.time),
                };
                self.calls.reserve_exact(1);
                self.calls.push(Call {
                    run: event.run_id.clone(),
                    model: (**model).into(),
                    first_token,
                });
                is_first.then(|| spent(model, Usage::default(), true))?
            }
            EventKind::RunCompleted { status, .. } => {
                let model = latest.map(|place| self.calls.swap_remove(place).model);
                let has_failed = *status == Status::Failed && std::ptr::eq(event, outer);
                let spent = spent(&model.unwrap_or_default(), Usage::default(), is_first);
                Spending { failed_runs: has_failed.into(), ..spent }
            }
            EventKind::ContextCompacted { model, usage, .. }
            | EventKind::CompactionFailed { model, usage, .. } => spent(model, *usage, false),
            EventKind::AssistantMessage { usage, .. }
            | EventKind::StepDiscarded { usage, .. }
            | EventKind::RunResumed { usage: Some(usage), .. } => {
                let call = latest.map(|place| &mut self.calls[place]);
                let mut spent = spent(call.as_ref().map_or("", |call| &call.model), *usage, false);
                if let Some(FirstToken::CameAfterMs(ms)) =
                    call.map(|call| std::mem::take(&mut call.first_token))
                {
                    (spent.timed_calls, spent.first_token_ms) = (1, ms.into());
                }
                spent
            }
            _ => return None,
        };
        let counts = spent.runs + spent.failed_runs + spent.input_tokens + spent.output_tokens;
        (counts > 0 || spent.cost_usd > 0.0).then_some(spent)
    }
}
