//! Takes what a running tool streams, within the limits on memory and on the live stream.

use std::time::Duration;

use parking_lot::Mutex;
use runstream_protocol::{CallId, Data, EventKind, Level};
use serde_json::{Value, json};
use tokio::{sync::mpsc::UnboundedSender, time::Instant};

use super::task::{TaskEvent, ToolTask};
use crate::{
    excerpt::Ends,
    nesting::{MAX_NESTING, nests_too_deep},
    secrets::MaskedStream,
    tool::ToolSink,
};

/// What an event costs against the live limit beside its text, so that their number is bounded.
const EVENT_OVERHEAD: usize = 64;
/// Data has a limit of its own, so that a call with much output can still give some.
const MAX_DATA: usize = 4 << 20;
/// How much more of each end of a stream guardrails see than the model will, so that a match which
/// the gap cuts in two lies in text that is dropped anyway.
const GUARDED_MARGIN: usize = 1 << 20;

/// What waits for the call's result to pass its checks.
pub(super) enum Held {
    /// A `log` event's level, title and content.
    Log(Level, String, String),
    Data(Data),
}

/// What a call has streamed, with its secrets masked.
pub(super) struct Streamed {
    pub(super) text: String,
    /// How many bytes were dropped from the middle of the text.
    pub(super) missing: u64,
    /// What follows it. If the stream was broken off, this may be the start of a secret.
    pub(super) held_back: String,
}

pub(super) struct LiveOutput {
    call_id: CallId,
    live_limit: usize,
    /// A hook or a guardrail must see the whole output first, so nothing goes out live.
    guarded: bool,
    events: UnboundedSender<TaskEvent>,
    state: Mutex<State>,
}

struct State {
    mask: MaskedStream,
    streamed: Ends,
    held: Vec<Held>,
    /// `None` once the live limit is passed.
    live_left: Option<usize>,
    /// `None` once the limit on data is passed.
    data_left: Option<usize>,
    last_output: Instant,
    closed: bool,
}

impl LiveOutput {
    pub(super) fn new(task: &ToolTask) -> Self {
        let guarded = task.review.has_hooks();
        let side = task.result_limit.saturating_add(if guarded { GUARDED_MARGIN } else { 0 });
        let state = State {
            mask: MaskedStream::new(task.run.secrets()),
            streamed: Ends::new(side),
            held: Vec::new(),
            live_left: Some(task.live_limit),
            data_left: Some(MAX_DATA),
            last_output: Instant::now(),
            closed: false,
        };
        let (call_id, events) = (task.call_id.clone(), task.events.clone());
        Self { call_id, live_limit: task.live_limit, guarded, events, state: Mutex::new(state) }
    }

    pub(super) fn idle_time(&self) -> Duration {
        self.state.lock().last_output.elapsed()
    }

    /// Takes nothing more, even from a context that outlives its call.
    pub(super) fn close(&self) -> (Streamed, Vec<Held>) {
        let mut state = self.state.lock();
        state.closed = true;
        let (text, missing) = std::mem::take(&mut state.streamed).into_text();
        (
            Streamed { text, missing, held_back: state.mask.finish() },
            std::mem::take(&mut state.held),
        )
    }

    /// Whether an event of this size is within the live limit. The first that is not says so.
    fn admit(&self, state: &mut State, bytes: usize) -> bool {
        let Some(left) = state.live_left else { return false };
        state.live_left = left.checked_sub(bytes + EVENT_OVERHEAD);
        if state.live_left.is_none() {
            let content = format!(
                "The call passed its limit of {} KiB of live output. It is still running, and its \
                 result will have the start and the end.",
                self.live_limit >> 10
            );
            self.send_log(Level::Warn, "Further output is not shown".into(), content);
        }
        state.live_left.is_some()
    }

    fn send_log(&self, level: Level, title: String, content: String) {
        let log = EventKind::new_log(level, title, content, Some(self.call_id.clone()));
        self.events.send(TaskEvent::Live(log)).ok();
    }
}

impl ToolSink for LiveOutput {
    fn output(&self, text: &str, metadata: Option<Value>) {
        let metadata = metadata.filter(|metadata| !nests_too_deep(metadata));
        let mut state = self.state.lock();
        if state.closed || (text.is_empty() && metadata.is_none()) {
            return;
        }
        state.last_output = Instant::now();
        let text = &*state.mask.push(text);
        state.streamed.push(text);
        let is_shown = !(self.guarded || text.is_empty() && metadata.is_none());
        let extra = || metadata.as_ref().map_or(0, |metadata| metadata.to_string().len());
        if is_shown && self.admit(&mut state, text.len() + extra()) {
            let delta = EventKind::new_tool_output_delta(self.call_id.clone(), text, metadata);
            self.events.send(TaskEvent::Live(delta)).ok();
        }
    }

    fn data(&self, data: Data) {
        let size = (!nests_too_deep(&data.value)).then(|| json!(data).to_string().len());
        let mut state = self.state.lock();
        let (false, Some(left)) = (state.closed, state.data_left) else { return };
        state.last_output = Instant::now();
        state.data_left = size.and_then(|size| left.checked_sub(size + EVENT_OVERHEAD));
        if state.data_left.is_none() {
            let content = format!(
                "A call's data can have {} MiB in all, and {MAX_NESTING} levels of JSON.",
                MAX_DATA >> 20
            );
            self.send_log(Level::Warn, "Further data is left out".into(), content);
        } else if self.guarded {
            state.held.push(Held::Data(data));
        } else {
            self.events.send(TaskEvent::Live(data.into())).ok();
        }
    }

    fn log(&self, level: Level, title: String, content: String) {
        let mut state = self.state.lock();
        if state.closed || !self.admit(&mut state, title.len() + content.len()) {
            return;
        }
        match self.guarded {
            true => state.held.push(Held::Log(level, title, content)),
            false => self.send_log(level, title, content),
        }
    }
}
