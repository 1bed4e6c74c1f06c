//! Announcing a request to an outside agent, and putting it together.

use std::borrow::Cow;

use runstream_protocol::{CallId, CallPhase, Decision, Message, PartKind, SessionId};

use super::Response;
use crate::{
    LeftBranch, Upstream, UpstreamRequest, UpstreamStream, endpoint_id,
    engine::{Engine, Stop},
    ids::new_request_id,
};

impl Engine {
    /// Ends with a barrier, so that the log shows the request before it is sent: the start of the
    /// calls that were approved, or else of a step.
    pub(super) async fn announce_request(&mut self, response: &mut Response) -> Result<(), Stop> {
        if self.is_top {
            self.inbox.close_steering();
        }
        self.join_steering().await?;
        let results = self.state.calls().iter().filter_map(|call| call.decided_result(self.now()));
        for result in results.collect::<Vec<_>>() {
            self.emit(result).await;
        }
        let is_approved =
            |phase: &CallPhase| matches!(phase, CallPhase::Decided(Decision::Approve { .. }));
        if !self.start_calls(|call| is_approved(&call.phase)).await {
            self.open_piece(response).await;
        }
        Ok(())
    }

    pub(super) fn send_request(&self, upstream: &dyn Upstream) -> UpstreamStream {
        let state = &self.state;
        let mut messages = Cow::Borrowed(state.view());
        let has_suffix = |message: &Message| {
            message.tool_calls().any(|call| endpoint_id(&call.call_id) != call.call_id.as_str())
        };
        if !state.calls().is_empty() || messages.iter().any(has_suffix) {
            messages.to_mut().extend(state.open_messages());
            messages.to_mut().iter_mut().for_each(restore_ids);
        }
        let mut decisions = state.decided().to_vec();
        decisions.iter_mut().for_each(|decided| restore(&mut decided.call.call_id));
        let left = self.resources.dependencies.get::<LeftBranch>().filter(|_| self.is_top);
        upstream.stream(UpstreamRequest {
            messages: &messages,
            left: left.map_or(&[], |left| &left.0),
            decisions: &decisions,
            options: state.options(),
            run_id: state.run_id().as_str(),
            session_id: state.session_id().map(SessionId::as_str),
            user: state.user(),
            context: state.context(),
            id: &new_request_id(),
            secrets: &self.resources.secrets,
        })
    }
}

fn restore_ids(message: &mut Message) {
    for part in &mut message.parts {
        match &mut part.kind {
            PartKind::ToolCall(call) => restore(&mut call.call_id),
            PartKind::ToolResult(result) => restore(&mut result.call_id),
            PartKind::Data(data) => data.call_id.iter_mut().for_each(restore),
            _ => {}
        }
    }
}

fn restore(call_id: &mut CallId) {
    *call_id = endpoint_id(call_id).into();
}
