//! Ending a log from any state, with no loop running.

use super::{Call, CallPhase, RunState};
use crate::{
    Ending, Event, EventKind, FailureKind, Finish, Message, Role, RunOptions, Status, StopReason,
    Timestamp, Usage,
};

/// The cost in US dollars of some usage of the model with this name, if that is known.
type Price<'a> = &'a dyn Fn(&str, &Usage) -> Option<f64>;

impl RunState {
    /// The events that end the log: the step in flight gets its message, sub-agents are cancelled,
    /// and every open call gets a truthful result. They are applied, and empty if it has ended.
    ///
    /// A call still running is reported as `outcome_unknown`: whoever has stopped a tool, and so
    /// knows better, logs its result first. An ending that the log has already decided stands.
    pub fn close(&mut self, ending: Ending, time: Timestamp) -> Vec<Event> {
        let ending = self.decided_ending().unwrap_or(ending);
        let mut events = self.close_step(ending.clone(), time);
        while let Some(kind) = self.next_closing(&ending, time, &|_, _| None) {
            events.push(self.append(kind, time));
        }
        events
    }

    /// The events of [`RunState::close`] that come before the summary. A log has no prices, so a
    /// model call in flight is estimated at what the run has paid for a token so far.
    pub fn close_step(&mut self, ending: Ending, time: Timestamp) -> Vec<Event> {
        let so_far = self.summary.usage;
        let paid = so_far.cost_usd.filter(|_| so_far.total_tokens() > 0);
        let per_token = paid.map(|paid| paid / so_far.total_tokens() as f64);
        self.close_step_priced(ending, time, &|_, usage| {
            Some(per_token? * usage.total_tokens() as f64)
        })
    }

    /// As [`RunState::close_step`], for a caller that knows the price of each model by its name.
    pub fn close_step_priced(
        &mut self,
        ending: Ending,
        time: Timestamp,
        price: Price<'_>,
    ) -> Vec<Event> {
        let ending = self.decided_ending().unwrap_or(ending);
        let mut events = Vec::new();
        while let Some(kind) = self.next_closing(&ending, time, price)
            && !matches!(kind, EventKind::RunSummary { .. } | EventKind::RunCompleted { .. })
        {
            events.push(self.append(kind, time));
        }
        events
    }

    fn next_closing(
        &self,
        ending: &Ending,
        time: Timestamp,
        price: Price<'_>,
    ) -> Option<EventKind> {
        if self.ending.is_some() {
            return None;
        }
        if self.step.in_flight || !self.step.text.is_empty() {
            return Some(self.unfinished_response(ending, price));
        }
        if let Some(call) = self.calls.iter().find(|call| call.is_open()) {
            let may_have_run = matches!(
                call.phase,
                CallPhase::New | CallPhase::Running { .. } | CallPhase::Interrupted { .. }
            );
            return Some(match self.is_outside() && may_have_run {
                true => call.unreported(),
                false => close_call(call, ending, time, price),
            });
        }
        let (reason, error) = (ending.stop_reason, ending.error.clone());
        if self.summarised.is_some() {
            return Some(EventKind::new_run_completed(
                ending.status(),
                reason,
                &self.output,
                error,
            ));
        }
        let total = self.summary;
        let (steps, calls) = (total.steps, total.tool_calls);
        Some(EventKind::new_run_summary(steps, calls, total.usage, total.duration_ms, reason))
    }

    fn unfinished_response(&self, ending: &Ending, price: Price<'_>) -> EventKind {
        let priced = |usage| Usage { cost_usd: price(&self.step.model, &usage), ..usage };
        let failed = ending.status() == Status::Failed;
        EventKind::AssistantMessage {
            message: Message::new(Role::Assistant, self.said()),
            finish: if failed { Finish::Error } else { Finish::Cancelled },
            usage: self.usage_in_flight().map(priced).unwrap_or_default(),
            synthetic: false,
            cut_off: Vec::new(),
            error: ending.error.clone(),
        }
    }
}

fn close_call(call: &Call, ending: &Ending, time: Timestamp, price: Price<'_>) -> EventKind {
    let (tool, why) = (&call.request.tool, ending.stop_reason);
    if let Some(result) = call.decided_result(time) {
        return result;
    }
    match &call.phase {
        CallPhase::Delegated(delegation) => {
            let child = &delegation.state;
            let cancelled = Ending::because(StopReason::Cancelled);
            let inner = if child.last_seq == 0 {
                let options = Box::<RunOptions>::default();
                Some(EventKind::new_run_started(tool, Vec::new(), options, None, None))
            } else {
                child.next_closing(&child.decided_ending().unwrap_or(cancelled), time, price)
            };
            if let Some(kind) = inner {
                let event =
                    Event::new(child.last_seq.saturating_add(1), child.run_id.clone(), time, kind);
                return EventKind::new_delegation_event(delegation.id.clone(), Box::new(event));
            }
            // The text of a finished sub-agent is left out: no guardrail can check it here.
            delegation.report().unwrap_or_else(|| {
                let message =
                    format!("The run ended ({why}) before the sub-agent's result was in.");
                call.failure(FailureKind::Cancelled, message, time)
            })
        }
        _ => call.unfinished(why),
    }
}
