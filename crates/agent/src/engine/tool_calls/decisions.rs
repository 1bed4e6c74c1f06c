//! Logging the decisions that have come for a run's requests.

use std::future::poll_fn;

use runstream_protocol::{CallPhase, Decision, EventKind, FailureKind, InputRequest};
use tokio::time::{Instant, timeout_at};

use super::{after_tool::CallResult, in_flight::InFlight};
use crate::{
    engine::{Engine, Stop, UNCHECKED, control::GUARDRAIL_GRACE, unless},
    excerpt::clip,
    permission::value_text,
};

/// A decision as it is logged, and the event that says why a hook failed on it.
type Reviewed = (Decision, Option<Box<EventKind>>);

impl Engine {
    /// Logs the decision that has come for a request.
    pub(crate) async fn receive_input(&mut self, request: &InputRequest) -> Result<(), Stop> {
        let Some(decision) = self.inbox.peek_decision(&request.call_id) else { return Ok(()) };
        let reviewed = unless(self.termination(), self.review_answer(decision, request)).await?;
        self.log_decision(request, reviewed).await;
        Ok(())
    }

    /// Logs the decisions that a run which is stopping has acknowledged. A sub-agent that has one is
    /// taken up for just long enough to do the same.
    pub(crate) async fn flush_decisions(&mut self, is_ending: bool) {
        let (mut in_flight, deadline) =
            (InFlight::new(&self.signals.cancelled), Instant::now() + GUARDRAIL_GRACE);
        if is_ending {
            in_flight.stop.cancel();
        }
        for call in self.state.calls().to_vec() {
            let pending = call.pending();
            let Some(decision) =
                pending.iter().find_map(|it| self.inbox.peek_decision(&it.call_id))
            else {
                continue;
            };
            match &call.phase {
                CallPhase::Waiting(request) => {
                    let checked = timeout_at(deadline, self.review_answer(decision, request)).await;
                    let reviewed = checked.unwrap_or_else(|_| (Decision::deny(UNCHECKED), None));
                    self.log_decision(request, reviewed).await;
                }
                CallPhase::Delegated(delegation) => {
                    self.start_sub_agent(&call, delegation, &in_flight)
                        .into_iter()
                        .for_each(|sub_agent| in_flight.start_sub_agent(sub_agent));
                }
                _ => {}
            }
        }
        in_flight.suspend_sub_agents();
        self.drain(&mut in_flight).await;
    }

    /// Logs the last events of tools and sub-agents that have been told to stop.
    pub(super) async fn drain(&mut self, in_flight: &mut InFlight) {
        while in_flight.count() > 0 {
            if let Some(kind) = poll_fn(|cx| in_flight.poll_event(cx)).await {
                self.emit(kind).await;
            }
        }
    }

    async fn log_decision(&mut self, request: &InputRequest, (decision, failure): Reviewed) {
        let mut edited = None;
        if let Decision::Approve { arguments, always, .. } = &decision {
            edited = arguments.clone().filter(|arguments| *arguments != request.arguments);
            let rule = request.rule.as_ref().filter(|_| *always);
            self.inbox.approve(rule.and_then(|rule| rule.parse().ok()));
        }
        if decision.fields().is_some() {
            self.run_context.take();
        }
        self.inbox.settle_decision(&request.call_id);
        self.emit(EventKind::new_input_received(request.call_id.clone(), decision)).await;
        if let Some(failure) = failure {
            self.emit(*failure).await;
        }
        if let Some(arguments) = edited.filter(|_| !self.state.is_outside()) {
            let arguments = clip(arguments.to_string(), self.result_limit(), 0);
            let tool = &request.tool;
            let notice =
                format!("The user changed the arguments of your `{tool}` call to {arguments}");
            self.add_notice(notice).await;
        }
    }

    /// An answer is a tool's output, so the same checks apply before it is logged.
    /// A form goes to its tool, whose result is checked in turn.
    async fn review_answer(&self, mut decision: Decision, request: &InputRequest) -> Reviewed {
        let call = self.state.calls().iter().find(|it| it.request.call_id == request.call_id);
        let call = call.filter(|_| !request.reason.is_from_tool());
        let (Decision::Answer { output, is_error, .. }, Some(call)) = (&mut decision, call) else {
            return (decision, None);
        };
        let guardrails = self.guards.tool_output(self.toolbox().own_name(&request.tool));
        let given = value_text(output);
        let raw = CallResult::new(is_error.then_some(FailureKind::Error), given.clone());
        match self.review(call, guardrails).apply(raw).await {
            Ok(result) => {
                *is_error = result.failure.is_some();
                if result.text != given {
                    *output = result.text.into();
                }
                (decision, None)
            }
            Err(withheld) => (Decision::deny(withheld.reason), withheld.failure),
        }
    }
}
