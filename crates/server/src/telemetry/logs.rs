//! One structured line for each request, and for each turn in the life of a run.

use std::time::Duration;

use axum::{http::Method, response::Response};
use runstream_host::{Observer, RunLabel};
use runstream_protocol::{ErrorInfo, Event, EventKind, SessionId};
use tracing::{debug, info, warn};

pub(super) fn request(method: &Method, path: &str, response: &Response, took: Duration) {
    let (method, status) = (method.as_str(), response.status().as_u16());
    let ms = took.as_micros() as f64 / 1e3;
    match response.extensions().get::<ErrorInfo>() {
        // Only the server's own failures are quoted, for a refusal may quote the request.
        Some(ErrorInfo { code, message, .. }) if status >= 500 => {
            warn!(method, path, status, ms, code, cause = message, "request failed");
        }
        Some(ErrorInfo { code, .. }) => info!(method, path, status, ms, code, "request refused"),
        None if matches!(path, "/healthz" | "/metrics") => {
            debug!(method, path, status, ms, "request")
        }
        None => info!(method, path, status, ms, "request"),
    }
}

pub(super) struct RunLog;

impl Observer for RunLog {
    fn event(&self, label: &RunLabel, event: &Event) {
        let (run_id, agent) = (label.id.as_str(), label.agent.as_str());
        match &event.kind {
            EventKind::RunStarted { .. } => {
                let session_id = label.session_id.as_ref().map(SessionId::as_str);
                info!(run_id, agent, session_id, "run started");
            }
            EventKind::StepDiscarded { error, retry_in_ms, .. } => {
                warn!(run_id, agent, code = error.code, retry_in_ms, "step will be tried again");
            }
            EventKind::RunPaused { pending, .. } => {
                info!(run_id, agent, pending = pending.len(), "run paused");
            }
            EventKind::RunSuspended { .. } => info!(run_id, agent, "run suspended"),
            EventKind::RunResumed { reason, .. } => info!(run_id, agent, %reason, "run resumed"),
            EventKind::RunCompleted { error: Some(error), .. } => {
                warn!(run_id, agent, code = error.code, cause = error.message, "run failed");
            }
            EventKind::RunCompleted { status, stop_reason, .. } => {
                info!(run_id, agent, %status, %stop_reason, "run ended");
            }
            _ => {}
        }
    }
}
