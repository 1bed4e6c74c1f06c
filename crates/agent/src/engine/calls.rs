//! Takes each call of a response from where the log left it to its result.

use std::{future::poll_fn, pin::pin, sync::Arc, task::Poll};

use runstream_protocol::{
    AskMode, Call, CallPhase, Decision, Delegation, EventKind, FailureKind, Message, RunOptions,
    Status,
};

use super::{
    Engine, InitialHistory, Lineage, Opening, RunConfig, Signals, Stop,
    order::Overlap,
    work::{Child, Work},
    worker::Job,
};
use crate::{
    Tool,
    agent::{Entry, Runner},
    builder::MIN_TOOL_OUTPUT,
    excerpt::clip,
    ids,
};

const LIVE_OUTPUT_PER_CALL: usize = 1 << 20;
/// The calls of one step share this many times what one call may have.
const SHARES_PER_STEP: usize = 4;

impl Engine {
    pub(super) async fn run_tools(&mut self) -> Result<(), Stop> {
        let mut work = Work::new(&self.signals.cancelled);
        let outcome = self.settle_calls(&mut work).await;
        if let Err(Stop::End(_)) = outcome {
            work.stop.cancel();
            work.callbacks.clear();
            self.wind_up(&mut work).await;
        }
        outcome
    }

    async fn settle_calls(&mut self, work: &mut Work) -> Result<(), Stop> {
        while !self.state.calls().is_empty() {
            let suspending = match self.check_may_go_on() {
                Err(Stop::Suspend) => true,
                checked => checked.map(|()| false)?,
            };
            if suspending {
                work.suspend_children();
            }
            if let Some(call) = self.movable_call(work, suspending) {
                self.advance(&call.clone(), work).await?;
            } else if work.count() == 0 && suspending {
                return Err(Stop::Suspend);
            } else if work.is_idle() && self.may_pause() {
                self.join_steering().await?;
                if !self.is_top || self.inbox.close_if_empty() {
                    return Err(Stop::Pause);
                }
            } else if let Some(kind) = self.wait_for_news(work, suspending).await? {
                self.emit(kind).await;
            }
        }
        Ok(())
    }

    fn may_pause(&self) -> bool {
        self.config.ask != AskMode::Wait && !self.inbox.expects_decision(&self.state.pending())
    }

    /// The first call for which there is something to do now. Every call goes through the gate at
    /// once, so that approvals are asked for together, and then waits for its turn.
    fn movable_call(&self, work: &Work, suspending: bool) -> Option<&Call> {
        let has_room = !suspending && work.count() < self.agent.setup.max_parallel_tools;
        let mut earlier: Option<Overlap> = None;
        self.state.calls().iter().filter(|call| call.is_open()).find(|call| {
            let call_id = &call.request.call_id;
            let entry = self.toolbox().get(&call.request.tool).map(|entry| &**entry);
            let awaits_callback = work.callbacks.contains_key(call_id);
            let own = Overlap::of(call, entry, awaits_callback);
            let is_its_turn = earlier.is_none_or(|earlier| earlier.and(own).is_possible());
            earlier = Some(earlier.map_or(own, |earlier| earlier.and(own)));
            match &call.phase {
                CallPhase::Done(_) | CallPhase::Running { .. } => false,
                CallPhase::Waiting(_) => self.inbox.has_decision(call_id),
                CallPhase::Delegated(_) if work.has_child(call_id) => false,
                CallPhase::Delegated(delegation) => match delegation.state.status() {
                    Status::Running => has_room,
                    Status::Paused => {
                        let pending = delegation.state.pending();
                        has_room && pending.iter().any(|one| self.inbox.has_decision(&one.call_id))
                    }
                    _ => true,
                },
                _ if work.admitted.contains_key(call_id) => has_room && is_its_turn,
                _ => !suspending && !awaits_callback,
            }
        })
    }

    /// Waits for an event to log, or for a change that calls for another look.
    async fn wait_for_news(
        &self,
        work: &mut Work,
        suspending: bool,
    ) -> Result<Option<EventKind>, Stop> {
        let mut interruption = pin!(self.interruption());
        let mut termination = pin!(self.termination());
        let news = poll_fn(|cx| {
            self.inbox.watch(cx.waker());
            work.poll_callbacks(cx);
            if self.movable_call(work, suspending).is_some() || work.is_idle() && self.may_pause() {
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
                Poll::Pending => work.poll_event(cx).map(Ok),
            }
        });
        news.await
    }

    async fn advance(&mut self, call: &Call, work: &mut Work) -> Result<(), Stop> {
        let call_id = &call.request.call_id;
        let still_retry_safe =
            self.toolbox().get(&call.request.tool).is_some_and(|tool| tool.spec.retry_safe);
        match &call.phase {
            CallPhase::Waiting(request) => self.receive_input(request).await?,
            CallPhase::Delegated(delegation) => {
                self.advance_delegation(call, delegation, work).await?
            }
            CallPhase::Interrupted { retry_safe } if !(*retry_safe && still_retry_safe) => {
                self.emit(call.outcome_unknown()).await;
            }
            CallPhase::Decided(Decision::Deny { .. } | Decision::Answer { .. }) => {
                let result = call.decided_result(self.now());
                self.emit(result.unwrap_or_else(|| call.outcome_unknown())).await;
            }
            _ => match work.admitted.remove(call_id) {
                Some(by_rules) if self.is_judged_alike(call, &by_rules) => {
                    self.start_call(call, work).await;
                }
                _ => self.admit(call, work).await,
            },
        }
        Ok(())
    }

    /// A call that has been announced starts even if the run is suspended meanwhile: left
    /// unstarted, it would look to the next owner like one whose outcome is unknown.
    async fn start_call(&mut self, call: &Call, work: &mut Work) {
        let (call_id, name) = (call.request.call_id.clone(), &call.request.tool);
        let Some(entry) = self.toolbox().get(name).cloned() else { return };
        if let Some(reason) = entry.spec.answered_by {
            return self.request_input(call, reason, Default::default()).await;
        }
        let arguments = call.arguments().clone();
        let retry_safe = entry.spec.retry_safe;
        self.emit(EventKind::new_tool_called(call_id.clone(), name, arguments.clone(), retry_safe))
            .await;
        if work.stop.is_cancelled() {
            let message = "The run was cancelled before this call started. It did not run.";
            return self.emit(call.failure(FailureKind::NotStarted, message, call.since)).await;
        }
        match &entry.runner {
            Runner::Tool(tool) => work.start_tool(self.job(call, tool, &entry, work), arguments),
            Runner::Agent(_) => {
                let (id, task) =
                    (ids::new_delegation_id(), arguments["task"].as_str().unwrap_or(""));
                self.emit(EventKind::new_delegation_started(id, call_id, name, task)).await;
            }
        }
    }

    fn job(&self, call: &Call, tool: &Arc<dyn Tool>, entry: &Entry, work: &Work) -> Job {
        let (name, spec, gate) = (call.request.tool.clone(), &entry.spec, &self.agent.gate);
        Job {
            tool: tool.clone(),
            call_id: call.request.call_id.clone(),
            run_id: self.state.run_id().clone(),
            context: self.state.context().cloned().map(Arc::new),
            timeout: spec.timeout.unwrap_or(self.agent.setup.tool_timeout),
            progress_extends_timeout: spec.progress_extends_timeout,
            result_limit: self.result_limit(),
            live_limit: self.share_of(LIVE_OUTPUT_PER_CALL, usize::MAX),
            checks: self.guards.tool_output(&spec.definition.name),
            restrictions: gate.restrictions(entry, call.arguments(), &self.inherited_deny),
            placement: crate::Placement::current(),
            stop: work.stop.clone(),
            reports: work.reports.clone(),
            name,
        }
    }

    /// The bytes that each of this step's results may have. Together they take at most a quarter
    /// of the context window, at four bytes a token.
    pub(super) fn result_limit(&self) -> usize {
        let window = self.context_window().and_then(|tokens| usize::try_from(tokens).ok());
        self.share_of(self.agent.setup.max_tool_output, window.unwrap_or(usize::MAX))
    }

    fn share_of(&self, per_call: usize, at_most_per_step: usize) -> usize {
        let per_step = per_call.saturating_mul(SHARES_PER_STEP).min(at_most_per_step);
        (per_step / self.state.calls().len().max(1)).clamp(MIN_TOOL_OUTPUT, per_call)
    }

    /// Reports a sub-agent that has ended, or sets one going from wherever its own log stands.
    async fn advance_delegation(
        &mut self,
        call: &Call,
        delegation: &Delegation,
        work: &mut Work,
    ) -> Result<(), Stop> {
        let (call_id, name) = (call.request.call_id.clone(), &call.request.tool);
        let Some(result) = delegation.result() else {
            let child = self.start_child(call, delegation, work);
            work.start_child(child.map_err(|why| Stop::failed("invalid_run", why))?);
            return Ok(());
        };
        if let Some(report) = delegation.report() {
            self.emit(report).await;
        }
        let (now, limit) = (self.now(), self.result_limit());
        self.emit(match result {
            Ok(output) => {
                let output = clip(output, limit, 0);
                EventKind::new_tool_completed(
                    call_id,
                    name,
                    output,
                    Vec::new(),
                    call.duration_ms(now),
                )
            }
            Err((kind, message)) => call.failure(kind, clip(message, limit, 0), now),
        })
        .await;
        Ok(())
    }

    pub(super) fn start_child(
        &self,
        call: &Call,
        delegation: &Delegation,
        work: &Work,
    ) -> Result<Child, String> {
        let name = &call.request.tool;
        let Some(Runner::Agent(agent)) = self.toolbox().get(name).map(|entry| &entry.runner) else {
            return Err(format!(
                "The run is delegating to `{name}`, which the agent no longer has."
            ));
        };
        let opening = (delegation.state.last_seq() == 0).then(|| {
            let mut options = RunOptions::default();
            options.ask = self.config.ask;
            let (input, context) =
                (vec![Message::user(&delegation.task)], self.state.context().cloned());
            Opening { input, options, context, session_id: None }
        });
        let deny = self.inherited_deny.iter().chain(&self.agent.gate.deny);
        let root = self.agent.setup.rule_root.as_ref();
        let lineage = Lineage {
            inbox: self.inbox.clone(),
            is_top: false,
            deny: deny.map(|rule| rule.clone().starting_at(root)).collect(),
            guards: self.guards.for_delegate(agent.name()),
        };
        let signals = Signals::under(&work.stop);
        let options = opening.as_ref().map_or(delegation.state.options(), |new| &new.options);
        let config = RunConfig::new(&agent.0, options)?;
        let (state, history) = (delegation.state.clone(), InitialHistory::InView(0));
        let run = Engine::start(agent, config, state, history, opening, signals.clone(), lineage);
        Ok(Child { call_id: call.request.call_id.clone(), id: delegation.id.clone(), signals, run })
    }
}
