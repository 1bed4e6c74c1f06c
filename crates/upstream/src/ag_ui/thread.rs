//! Which thread id the agent is sent.
//!
//! It is the session's id, with one exception. LangGraph keeps a checkpoint of each thread, and adds
//! a request's messages to those in it. That goes wrong once the two disagree: an answer that is
//! regenerated would reach the model, an interrupt that was abandoned would hold up every later
//! message, and a call that was cut off could get a second result. Such a turn starts a new thread,
//! which is filled from the request.

use runstream_agent::UpstreamRequest;
use serde_json::Value;

use super::{
    frame::{CHECKPOINTED, data_in, frame_of},
    interrupt::{Interrupt, ON_INTERRUPT},
};

/// Whether a frame shows that the agent is LangGraph's.
pub(super) fn is_from_langgraph(frame: &Value) -> bool {
    frame["event"]["metadata"].get("langgraph_node").is_some()
        || frame["snapshot"]["messages"][0].get("additional_kwargs").is_some()
}

/// The run that began the thread for this request, unless that is the session's own. The decoder
/// keeps it in `RUN_STARTED`.
pub(super) fn branch<'a>(request: &UpstreamRequest<'a>) -> Option<&'a str> {
    let (mut branch, mut is_interrupted) = (None, false);
    for message in request.messages {
        // The format has no failed result, so this is one that we gave.
        is_interrupted |= message.tool_results().any(|result| result.is_error);
        for data in data_in(message) {
            match (data.name.as_str(), frame_of(data)) {
                ("RUN_STARTED", Some(frame)) => {
                    (branch, is_interrupted) = (frame["branch"].as_str(), false)
                }
                ("RUN_FINISHED", Some(frame)) => {
                    is_interrupted |= Interrupt::all(frame).next().is_some()
                }
                (ON_INTERRUPT, None) => is_interrupted = true,
                _ => {}
            }
        }
    }
    let is_astray = !request.left.is_empty() || is_interrupted && request.decisions.is_empty();
    let mut data = request.left.iter().chain(request.messages).flat_map(data_in);
    match is_astray && data.any(|data| data.name == CHECKPOINTED && frame_of(data).is_some()) {
        true => Some(request.run_id),
        false => branch,
    }
}

/// No session's id has a `~`, so a branch is never taken for another session.
pub(super) fn thread_id(request: &UpstreamRequest<'_>) -> String {
    let session = request.thread_id();
    branch(request).map_or_else(|| session.into(), |branch| format!("{session}~{branch}"))
}
