//! Logging what an outside agent says of its calls.

use std::time::Duration;

use runstream_protocol::{
    AskMode, Call, CallPhase, Decision, ErrorInfo, EventKind, FailureKind, InputReason,
    InputRequest,
};

use super::{Failure, Response};
use crate::{CallOutcome, UpstreamEvent, endpoint_id, engine::Engine, upstream_code::REPORTED};

/// No format says when a call starts. One that the agent has not asked about by then is running.
const START_DELAY: Duration = Duration::from_millis(200);

impl Engine {
    /// The open call that has this id of the agent's.
    pub(super) fn open_call_named(&self, id: &str) -> Option<&Call> {
        let mut open = self.state.calls().iter().filter(|call| call.is_open());
        open.find(|call| endpoint_id(&call.request.call_id) == id)
    }

    /// Takes up the calls of a message that has just been logged.
    pub(super) async fn follow_new_calls(
        &mut self,
        response: &mut Response,
    ) -> Result<(), Failure> {
        if !self.state.calls().is_empty() && response.start_timer.is_none() {
            response.start_timer = Some(Box::pin(tokio::time::sleep(START_DELAY)));
        }
        while let Some(report) = response.held.pop_front() {
            self.take_report(response, report).await?;
        }
        Ok(())
    }

    /// Takes a call's progress, its result, or its request for input.
    pub(super) async fn take_report(
        &mut self,
        response: &mut Response,
        report: UpstreamEvent,
    ) -> Result<(), Failure> {
        let (UpstreamEvent::Progress { id, .. }
        | UpstreamEvent::Result { id, .. }
        | UpstreamEvent::Ask { id, .. }) = &report
        else {
            return Ok(());
        };
        let Some(call) = self.open_call_named(id).cloned() else {
            if response.is_unlogged(id) {
                response.held.push_back(report);
            }
            return Ok(());
        };
        match report {
            UpstreamEvent::Ask { reason, caution, .. } => self.ask(&call, reason, caution).await,
            UpstreamEvent::Result { outcome, .. } => self.settle(&call, outcome).await?,
            UpstreamEvent::Progress { text, .. } => {
                self.start_if_new(&call).await;
                if self.guards.tool_output(&call.request.tool).is_empty() {
                    let text = self.resources.secrets.mask(&text);
                    self.emit(EventKind::new_tool_output_delta(call.request.call_id, text, None))
                        .await;
                }
            }
            _ => {}
        }
        Ok(())
    }

    async fn ask(&mut self, call: &Call, reason: InputReason, caution: Option<String>) {
        if matches!(call.phase, CallPhase::Waiting(_)) {
            return;
        }
        let (call_id, arguments) = (call.request.call_id.clone(), call.arguments().clone());
        let mut request = InputRequest::new(call_id, &call.request.tool, arguments, reason);
        request.caution = caution.map(|text| self.resources.secrets.mask(&text).into_owned());
        self.inbox.open(&request);
        if self.config.ask == AskMode::Deny && reason != InputReason::ClientTool {
            self.inbox.decide(&request.call_id, Decision::deny("There is nobody to ask.")).ok();
        }
        self.emit(request.clone().into()).await;
        self.inbox.ask_handler(request);
    }

    async fn settle(&mut self, call: &Call, outcome: CallOutcome) -> Result<(), Failure> {
        let (call_id, tool) = (call.request.call_id.clone(), &call.request.tool);
        let duration_ms = self.now().millis_since(call.since);
        if !matches!(outcome, CallOutcome::Denied(_)) {
            self.start_if_new(call).await;
        }
        let result = match self.screen_outcome(tool, outcome).await? {
            CallOutcome::Output(output) => {
                EventKind::new_tool_completed(call_id, tool, output, Vec::new(), duration_ms)
            }
            CallOutcome::Error(why) => {
                let (kind, error) = (FailureKind::Error, ErrorInfo::new(REPORTED, why));
                EventKind::new_tool_failed(call_id, tool, kind, error, duration_ms)
            }
            CallOutcome::Denied(why) => EventKind::new_tool_denied(call_id, tool, why),
        };
        self.end_call_with(call, result).await;
        Ok(())
    }

    /// A call that has its result waits for no decision, whether or not one has come.
    async fn end_call_with(&mut self, call: &Call, result: EventKind) {
        self.inbox.withdraw(&call.pending());
        self.inbox.settle_decision(&call.request.call_id);
        self.emit(result).await;
    }

    async fn start_if_new(&mut self, call: &Call) {
        let call_id = &call.request.call_id;
        self.start_calls(|it| it.request.call_id == *call_id && matches!(it.phase, CallPhase::New))
            .await;
    }

    pub(super) async fn start_unasked_calls(&mut self) {
        let of_client = self.state.options().client_tools.iter().map(|tool| tool.name.clone());
        let of_client: Vec<_> = of_client.collect();
        self.start_calls(|it| {
            matches!(it.phase, CallPhase::New) && !of_client.contains(&it.request.tool)
        })
        .await;
    }

    /// True if any was chosen.
    pub(super) async fn start_calls(&mut self, is_chosen: impl Fn(&Call) -> bool) -> bool {
        let chosen = self.state.calls().iter().filter(|call| is_chosen(call)).map(|call| {
            let (call_id, arguments) = (call.request.call_id.clone(), call.arguments().clone());
            EventKind::new_tool_called(call_id, &call.request.tool, arguments, false)
        });
        let chosen: Vec<_> = chosen.collect();
        let any = !chosen.is_empty();
        for kind in chosen {
            self.emit(kind).await;
        }
        any
    }

    /// Before a lost request is sent again. The calls whose approval it brings stay open.
    pub(super) async fn give_up_open_calls(&mut self) {
        let decided: Vec<_> =
            self.state.decided().iter().map(|it| it.call.call_id.clone()).collect();
        self.fail_calls(|call| !decided.contains(&call.request.call_id)).await;
    }

    /// Fails open calls, as ones of which nothing more will be heard.
    pub(super) async fn fail_calls(&mut self, is_chosen: impl Fn(&Call) -> bool) {
        let chosen = self.state.calls().iter().filter(|call| call.is_open() && is_chosen(call));
        for call in chosen.cloned().collect::<Vec<_>>() {
            self.end_call_with(&call, call.unreported()).await;
        }
    }
}
