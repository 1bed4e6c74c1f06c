//! The streaming formats that existing clients speak. Each is a [`follow::Format`]: a state
//! machine from a run's events to frames, with no I/O.

mod ag_ui;
mod content;
mod context;
mod follow;
mod interleave;
mod log;
mod openai;
mod provider_calls;
mod responses;
mod settings;
mod step;
mod thread;
mod vercel;

use runstream_protocol::{Event, EventKind, Usage};
use serde_json::json;

use crate::openapi::{Api, Operation};

pub(crate) fn add(api: &mut Api) {
    openai::add(api);
    responses::add(api);
    vercel::add(api);
    ag_ui::add(api);
}

/// The frames are defined by the format's own specification, so they are not described again.
fn streams<'a>(operation: Operation<'a>, description: &str) -> Operation<'a> {
    let frames = json!({"description": "Server-sent events."});
    operation.answers(200, description).content(200, "text/event-stream", frames)
}

/// What an event adds to its run's usage, at any depth.
fn usage_of(event: &Event) -> Usage {
    match event.kind.innermost() {
        EventKind::AssistantMessage { usage, .. }
        | EventKind::StepDiscarded { usage, .. }
        | EventKind::ContextCompacted { usage, .. }
        | EventKind::CompactionFailed { usage, .. }
        | EventKind::RunResumed { usage: Some(usage), .. } => *usage,
        _ => Usage::default(),
    }
}
