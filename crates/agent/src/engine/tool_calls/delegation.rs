//! Calls that a sub-agent answers. Its events are wrapped in its parent's log.

use runstream_protocol::{Call, CallId, Delegation, DelegationId, EventKind, Message, RunOptions};

use super::{after_tool::CallResult, in_flight::InFlight};
use crate::{
    agent::Runner,
    engine::{
        Engine, Generator, Inherited, InitialHistory, RunConfig, RunInput, Signals, Stop, unless,
    },
    guardrail::Checks,
};

/// A sub-agent is pulled by its parent's reader, so its barriers hold at any depth.
pub(super) struct SubAgent {
    pub(super) call_id: CallId,
    pub(super) id: DelegationId,
    pub(super) signals: Signals,
    pub(super) run: Generator,
}

impl Engine {
    /// Reports a sub-agent that has ended, or sets one going from wherever its own log stands.
    pub(super) async fn advance_delegation(
        &mut self,
        call: &Call,
        delegation: &Delegation,
        in_flight: &mut InFlight,
    ) -> Result<(), Stop> {
        let (call_id, name) = (call.request.call_id.clone(), &call.request.tool);
        let Some(result) = delegation.result() else {
            let sub_agent = self.start_sub_agent(call, delegation, in_flight);
            in_flight.start_sub_agent(sub_agent.map_err(|why| Stop::failed("invalid_run", why))?);
            return Ok(());
        };
        if let Some(report) = delegation.report() {
            self.emit(report).await;
        }
        let raw = match result {
            Ok(output) => CallResult::new(None, output),
            Err((kind, message)) => CallResult::new(Some(kind), message),
        };
        // The guardrails have checked the answer as the sub-agent wrote it.
        let review = self.review(call, Checks::default());
        let result = match unless(self.termination(), review.apply(raw)).await? {
            Ok(result) => result.into_event(call_id, name, call.duration_ms(self.now())),
            Err(withheld) => {
                if let Some(failure) = withheld.failure {
                    self.emit(*failure).await;
                }
                EventKind::new_tool_denied(call_id, name, withheld.reason)
            }
        };
        self.emit(result).await;
        Ok(())
    }

    pub(super) fn start_sub_agent(
        &self,
        call: &Call,
        delegation: &Delegation,
        in_flight: &InFlight,
    ) -> Result<SubAgent, String> {
        let name = &call.request.tool;
        let Some(Runner::Agent(agent)) = self.toolbox().get(name).map(|entry| &entry.runner) else {
            return Err(format!(
                "The run is delegating to `{name}`, which the agent no longer has."
            ));
        };
        let run_input = (delegation.state.last_seq() == 0).then(|| {
            let mut options = RunOptions::default();
            options.ask = self.config.ask;
            options.fields.clone_from(&self.state.options().fields);
            let (input, context) =
                (vec![Message::user(&delegation.task)], self.state.context().cloned());
            let user = self.state.user().map(Into::into);
            RunInput { input, options, context, user, session_id: None }
        });
        let deny = self.inherited_deny.iter().chain(&self.agent.gate.deny);
        let root = self.agent.setup.rule_root.as_ref();
        let inherited = Inherited {
            inbox: self.inbox.clone(),
            is_top: false,
            deny: deny.map(|rule| rule.clone().starting_at(root)).collect(),
            guards: self.guards.for_delegate(agent.name()),
            resources: self.resources.clone(),
        };
        let signals = Signals::under(Some(&in_flight.stop));
        let options = run_input.as_ref().map_or(delegation.state.options(), |new| &new.options);
        let config = RunConfig::new(&agent.0, options)?;
        let (state, history) = (delegation.state.clone(), InitialHistory::InView(0));
        let run =
            Engine::start(agent, config, state, history, run_input, signals.clone(), inherited);
        Ok(SubAgent {
            call_id: call.request.call_id.clone(),
            id: delegation.id.clone(),
            signals,
            run,
        })
    }
}
