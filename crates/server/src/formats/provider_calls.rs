//! Pairs the results of calls that a provider ran with those calls, which may be of an earlier step.

use runstream_protocol::{CallId, ProviderToolCall, ProviderToolResult};
use serde_json::json;

#[derive(Default)]
pub(super) struct ProviderCalls {
    /// The open calls of logged responses, and then the calls of the attempt in flight.
    calls: Vec<ProviderToolCall>,
    logged: usize,
    /// Those that the attempt in flight has answered.
    answered: Vec<CallId>,
}

impl ProviderCalls {
    pub(super) fn open(&mut self, call: &ProviderToolCall) {
        self.calls.push(call.clone());
    }

    pub(super) fn knows(&self, id: &CallId) -> bool {
        self.calls.iter().any(|call| call.call_id == *id)
    }

    /// The result's call. One that is not known has no arguments.
    pub(super) fn answer(&mut self, result: &ProviderToolResult) -> ProviderToolCall {
        self.answered.push(result.call_id.clone());
        let known = self.calls.iter().rfind(|call| call.call_id == result.call_id).cloned();
        known.unwrap_or_else(|| {
            ProviderToolCall::new(result.call_id.clone(), &result.tool, json!({}))
        })
    }

    pub(super) fn has_attempt(&self) -> bool {
        self.calls.len() > self.logged || !self.answered.is_empty()
    }

    pub(super) fn void_attempt(&mut self) {
        self.calls.truncate(self.logged);
        self.answered.clear();
    }

    pub(super) fn keep_attempt(&mut self) {
        let answered = std::mem::take(&mut self.answered);
        self.calls.retain(|call| !answered.contains(&call.call_id));
        self.logged = self.calls.len();
    }

    /// The calls that have had no result, once none can come.
    pub(super) fn abandon(&mut self) -> Vec<ProviderToolCall> {
        self.keep_attempt();
        std::mem::take(self).calls
    }
}
