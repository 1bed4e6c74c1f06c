//! Takes each call of a response from where the log left it to its result.
//!
//! A call passes [`permission`] and the hooks ([`before_tool`]), perhaps waits for a decision
//! ([`decisions`]), waits for its turn ([`order`]), and then runs as a [`task`] or a sub-agent
//! ([`delegation`]). A task may end by [`asking`] the user, and then runs again. Its result passes [`after_tool`]. Its phase is in the folded state, and what is
//! under way in this process is in [`in_flight`].

mod after_tool;
mod asking;
mod before_tool;
mod decisions;
mod delegation;
mod in_flight;
mod live_output;
mod order;
mod permission;
mod task;

use std::{future::poll_fn, pin::pin, sync::Arc, task::Poll};

use runstream_protocol::{AskMode, Call, CallPhase, Decision, EventKind, Status, StopReason};

use in_flight::InFlight;
use order::Overlap;
use task::ToolTask;

use super::{Engine, Stop};
use crate::{
    Tool,
    agent::{Entry, Runner},
    ids,
    spec::MIN_TOOL_OUTPUT,
};

const LIVE_OUTPUT_PER_CALL: usize = 1 << 20;
/// The calls of one step share this many times what one call may have.
const SHARES_PER_STEP: usize = 4;

impl Engine {
    pub(super) async fn run_tools(&mut self) -> Result<(), Stop> {
        let mut in_flight = InFlight::new(&self.signals.cancelled);
        let outcome = self.settle_calls(&mut in_flight).await;
        if let Err(Stop::End(_)) = outcome {
            in_flight.stop.cancel();
            in_flight.callbacks.clear();
            self.drain(&mut in_flight).await;
            self.abandon_requests(&mut in_flight).await;
        }
        outcome
    }

    async fn settle_calls(&mut self, in_flight: &mut InFlight) -> Result<(), Stop> {
        while !self.state.calls().is_empty() {
            let suspending = match self.check_limits() {
                Err(Stop::Suspend) => true,
                checked => checked.map(|()| false)?,
            };
            if suspending {
                in_flight.suspend_sub_agents();
            }
            if let Some(call) = self.next_ready_call(in_flight, suspending) {
                self.advance(&call.clone(), in_flight).await?;
            } else if in_flight.count() == 0 && suspending {
                return Err(Stop::Suspend);
            } else if in_flight.is_idle() && self.may_pause() {
                self.join_steering().await?;
                if !self.is_top || self.inbox.close_if_empty() {
                    return Err(Stop::Pause);
                }
            } else if let Some(kind) = self.next_event(in_flight, suspending).await? {
                self.emit(kind).await;
            }
        }
        Ok(())
    }

    pub(super) fn may_pause(&self) -> bool {
        self.config.ask != AskMode::Wait && !self.inbox.expects_decision(&self.state.pending())
    }

    /// The first call for which there is something to do now. Every call goes through the gate at
    /// once, so that approvals are asked for together, and then waits for its turn.
    fn next_ready_call(&self, in_flight: &InFlight, suspending: bool) -> Option<&Call> {
        let has_room = !suspending && in_flight.count() < self.agent.spec.max_parallel_tools;
        let mut earlier: Option<Overlap> = None;
        self.state.calls().iter().filter(|call| call.is_open()).find(|call| {
            let call_id = &call.request.call_id;
            let entry = self.toolbox().resolve(&call.request.tool).map(|entry| &**entry);
            let awaits_callback = in_flight.callbacks.contains_key(call_id);
            let own = Overlap::of(call, entry, awaits_callback);
            let is_its_turn = earlier.is_none_or(|earlier| earlier.and(own).is_possible());
            earlier = Some(earlier.map_or(own, |earlier| earlier.and(own)));
            match &call.phase {
                CallPhase::Done(_) => false,
                CallPhase::Running { .. } => in_flight.asking.contains_key(call_id),
                CallPhase::Waiting(_) => self.inbox.has_decision(call_id),
                CallPhase::Delegated(_) if in_flight.has_sub_agent(call_id) => false,
                CallPhase::Delegated(delegation) => match delegation.state.status() {
                    Status::Running => has_room,
                    Status::Paused => {
                        let pending = delegation.state.pending();
                        has_room && pending.iter().any(|one| self.inbox.has_decision(&one.call_id))
                    }
                    _ => true,
                },
                _ if in_flight.admitted.contains_key(call_id) => has_room && is_its_turn,
                _ => !suspending && !awaits_callback,
            }
        })
    }

    /// Waits for an event to log, or for a change that calls for another look.
    async fn next_event(
        &self,
        in_flight: &mut InFlight,
        suspending: bool,
    ) -> Result<Option<EventKind>, Stop> {
        let mut interruption = pin!(self.interruption());
        let mut termination = pin!(self.termination());
        let next = poll_fn(|cx| {
            self.inbox.watch(cx.waker());
            in_flight.poll_callbacks(cx);
            self.poll_held(in_flight, cx);
            if self.next_ready_call(in_flight, suspending).is_some()
                || in_flight.is_idle() && self.may_pause()
            {
                return Poll::Ready(Ok(None));
            }
            let stop = if suspending {
                termination.as_mut().poll(cx)
            } else {
                interruption.as_mut().poll(cx)
            };
            match stop {
                Poll::Ready(Stop::Suspend) => Poll::Ready(Ok(None)),
                Poll::Ready(stop) => Poll::Ready(Err(stop)),
                Poll::Pending => in_flight.poll_event(cx).map(Ok),
            }
        });
        next.await
    }

    async fn advance(&mut self, call: &Call, in_flight: &mut InFlight) -> Result<(), Stop> {
        let call_id = &call.request.call_id;
        let still_retry_safe =
            self.toolbox().resolve(&call.request.tool).is_some_and(|tool| tool.spec.retry_safe);
        match &call.phase {
            CallPhase::Running { .. } => self.ask_for_tool(call, in_flight).await,
            CallPhase::Waiting(request) => {
                self.receive_input(request).await?;
                self.after_decision(request, in_flight).await?;
            }
            CallPhase::Delegated(delegation) => {
                self.advance_delegation(call, delegation, in_flight).await?
            }
            CallPhase::Interrupted { retry_safe } if !(*retry_safe && still_retry_safe) => {
                self.emit(call.outcome_unknown()).await;
            }
            CallPhase::Decided(Decision::Deny { .. } | Decision::Answer { .. }) => {
                let result = call.decided_result(self.now());
                self.emit(result.unwrap_or_else(|| call.outcome_unknown())).await;
            }
            _ => {
                let admitted = in_flight.admitted.remove(call_id).map(|admitted| {
                    (permission::with_arguments(call, admitted.arguments), admitted.by_rules)
                });
                match admitted {
                    Some((call, by_rules)) if self.rules_still_say(&call, &by_rules) => {
                        self.start_call(&call, in_flight).await;
                    }
                    _ => self.admit(call, in_flight).await,
                }
            }
        }
        Ok(())
    }

    /// A call that has been announced starts even if the run is suspended meanwhile: left
    /// unstarted, it would look to the next owner like one whose outcome is unknown.
    async fn start_call(&mut self, call: &Call, in_flight: &mut InFlight) {
        let (call_id, name) = (call.request.call_id.clone(), &self.taker_of(call));
        let Some(entry) = self.toolbox().get(name).cloned() else { return };
        if let Some(reason) = entry.spec.answered_by {
            return self.request_input(call, reason, Default::default()).await;
        }
        let arguments = call.arguments().clone();
        let retry_safe = entry.spec.retry_safe;
        self.emit(EventKind::new_tool_called(call_id.clone(), name, arguments.clone(), retry_safe))
            .await;
        if in_flight.stop.is_cancelled() {
            return self.emit(call.unfinished(StopReason::Cancelled)).await;
        }
        match &entry.runner {
            Runner::Tool(tool) => {
                in_flight.start_tool(self.task(call, tool, &entry, in_flight), arguments)
            }
            Runner::Agent(_) => {
                let (id, task) =
                    (ids::new_delegation_id(), arguments["task"].as_str().unwrap_or(""));
                self.emit(EventKind::new_delegation_started(id, call_id, name, task)).await;
            }
        }
    }

    fn task(
        &self,
        call: &Call,
        tool: &Arc<dyn Tool>,
        entry: &Entry,
        in_flight: &InFlight,
    ) -> ToolTask {
        let (name, spec, gate) = (call.request.tool.clone(), &entry.spec, &self.agent.gate);
        ToolTask {
            tool: tool.clone(),
            call_id: call.request.call_id.clone(),
            run: self.run_context(),
            answered: call.answered.clone().map(Arc::from),
            timeout: spec.timeout.unwrap_or(self.agent.spec.tool_timeout),
            progress_extends_timeout: spec.progress_extends_timeout,
            result_limit: self.result_limit(),
            live_limit: self.share_of(LIVE_OUTPUT_PER_CALL, usize::MAX),
            review: self.review(call, self.guards.tool_output(spec.family())),
            restrictions: gate.restrictions(entry, call.arguments(), &self.inherited_deny),
            placement: crate::Placement::current(),
            stop: in_flight.stop.clone(),
            events: in_flight.events.clone(),
            name,
        }
    }

    /// The bytes that each of this step's results may have. Together they take at most a quarter
    /// of the context window, at four bytes a token.
    fn result_limit(&self) -> usize {
        let window = self.context_window().and_then(|tokens| usize::try_from(tokens).ok());
        self.share_of(self.agent.spec.max_tool_output, window.unwrap_or(usize::MAX))
    }

    fn share_of(&self, per_call: usize, at_most_per_step: usize) -> usize {
        let per_step = per_call.saturating_mul(SHARES_PER_STEP).min(at_most_per_step);
        (per_step / self.state.calls().len().max(1)).clamp(MIN_TOOL_OUTPUT, per_call)
    }
}
