//! Calls whose tools have broken off to ask the user something.

use std::task::Context;

use futures_util::{FutureExt, future::BoxFuture};
use runstream_protocol::{AskMode, Call, CallId, Decision, FailureKind, InputReason, InputRequest};

use super::in_flight::InFlight;
use crate::{
    Hold, NeedsInput, Placement,
    engine::{Engine, Stop},
};

/// A request for which something waits in this process.
pub(super) struct HeldRequest {
    pub(super) call_id: CallId,
    hold: Hold,
    /// The decision to make once the tool needs none from the user.
    settled: BoxFuture<'static, Decision>,
    /// To pause would let the run move away from what waits.
    pub(super) forbids_pause: bool,
}

impl Engine {
    /// Logs the request with which a call's task has ended.
    pub(super) async fn ask_for_tool(&mut self, call: &Call, in_flight: &mut InFlight) {
        let call_id = call.request.call_id.clone();
        let Some(NeedsInput { reason, prompt, hold }) = in_flight.asking.remove(&call_id) else {
            return;
        };
        let mut request = InputRequest::new(
            call_id.clone(),
            self.taker_of(call),
            call.arguments().clone(),
            reason,
        );
        request.prompt = prompt;
        if let Some(hold) = hold {
            let decision = match reason {
                InputReason::Authorization => Decision::approve(),
                _ => Decision::cancel(),
            };
            let settled = hold.settled.clone().cancelled_owned().map(|()| decision).boxed();
            let forbids_pause = Placement::current().is_some_and(|it| it.may_move);
            in_flight.held.push(HeldRequest {
                call_id: call_id.clone(),
                hold,
                settled,
                forbids_pause,
            });
        }
        self.inbox.open(&request);
        if self.config.ask == AskMode::Deny {
            let refusal = match reason {
                InputReason::Authorization => {
                    Decision::deny("The user must sign in for this, and there is nobody to ask.")
                }
                _ => Decision::cancel(),
            };
            self.inbox.decide(&call_id, refusal).ok();
        }
        self.emit(request.clone().into()).await;
        self.inbox.ask_handler(request);
    }

    /// The name that a call runs under: its own, or that of the tool which stands in.
    pub(super) fn taker_of(&self, call: &Call) -> String {
        let name = &call.request.tool;
        let stand_in = self.toolbox().get(name).is_none().then(|| self.toolbox().stand_in(name));
        stand_in.flatten().map_or(name, |entry| &entry.spec.definition.name).clone()
    }

    /// Decides the requests that their tools have settled.
    pub(super) fn poll_held(&self, in_flight: &mut InFlight, cx: &mut Context<'_>) {
        in_flight.held.retain_mut(|held| {
            let settled = held.settled.as_mut().poll(cx);
            settled.map(|decision| self.inbox.decide(&held.call_id, decision).ok()).is_pending()
        });
    }

    /// A sign-in brings tools that the open calls may be meant for. Hooks that have chosen the
    /// step's tools have not seen those, so then they wait for the next step.
    pub(super) async fn after_decision(
        &mut self,
        request: &InputRequest,
        in_flight: &mut InFlight,
    ) -> Result<(), Stop> {
        in_flight.held.retain(|held| held.call_id != request.call_id);
        if request.reason == InputReason::Authorization
            && self.agent.has_varying_tools
            && self.agent.setup.hooks.before_model.is_empty()
        {
            self.refresh_tools().await?;
            self.offer_search();
        }
        Ok(())
    }

    /// For a run that is ending: lets go of what waits, and fails the calls that were about to ask.
    pub(super) async fn abandon_requests(&mut self, in_flight: &mut InFlight) {
        in_flight.held.drain(..).for_each(|held| held.hold.abandoned.cancel());
        for call in self.state.calls().to_vec() {
            if let Some(needs) = in_flight.asking.remove(&call.request.call_id) {
                needs.hold.inspect(|hold| hold.abandoned.cancel());
                self.emit(call.failure(FailureKind::Cancelled, super::task::STOPPED, self.now()))
                    .await;
            }
        }
    }
}
