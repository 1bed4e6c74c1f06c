//! What is known of the run being shown, as finished rows and an unfinished tail.

mod calls;
mod ending;
mod live;
mod notes;
mod recent;
mod sources;
mod speech;
mod tools;
mod units;

use std::time::Duration;

use calls::Agent;
use runstream_protocol::{Event, EventKind, Status, Timestamp};
use speech::Speech;

use crate::{
    RenderOptions,
    text::{Line, Page, Wrap},
};

/// What each part of the view needs to take in one event.
struct Scene<'a> {
    page: &'a mut Page,
    options: &'a RenderOptions,
    time: Timestamp,
    /// The sub-agents that the event came through, outermost first.
    path: Vec<String>,
}

pub(crate) struct View {
    options: RenderOptions,
    speech: Speech,
    agent: Agent,
    /// The totals from `run_summary`, kept for `run_completed`.
    totals: Vec<String>,
    /// The last event's time.
    time: Timestamp,
    /// The run is paused, so nothing of it is moving.
    resting: bool,
}

impl View {
    pub(crate) fn new(options: RenderOptions) -> Self {
        Self {
            speech: Speech::new(options.show_reasoning),
            options,
            agent: Agent::default(),
            totals: Vec::new(),
            time: Timestamp::default(),
            resting: false,
        }
    }

    pub(crate) fn withhold_answers(&mut self) {
        self.speech.withhold = true;
    }

    pub(crate) fn apply(&mut self, event: &Event, page: &mut Page) {
        if let EventKind::AssistantMessage { message, .. } = &event.kind
            && self.speech.is_untouched()
            && !self.agent.has_provider_calls
        {
            for kind in sources::as_streamed(message) {
                self.apply(&Event::new(event.seq, event.run_id.clone(), event.time, kind), page);
            }
        }
        self.time = event.time;
        match &event.kind {
            EventKind::RunStarted { input, .. } => {
                self.abandon(page);
                if self.options.show_input {
                    input.iter().for_each(|message| notes::draw_input(message, page));
                }
            }
            EventKind::RunSummary { steps, tool_calls, usage, duration_ms, .. } => {
                if self.options.show_summary {
                    self.totals = ending::totals(*steps, *tool_calls, usage, *duration_ms);
                }
            }
            EventKind::RunCompleted { status, stop_reason, error, .. } => {
                if *status == Status::Completed {
                    self.speech.forget_withheld();
                }
                let totals = std::mem::take(&mut self.totals);
                self.abandon(page);
                self.resting = false;
                return ending::draw(*status, *stop_reason, error.as_ref(), &totals, page);
            }
            kind => self.speech.apply(kind, page),
        }
        self.resting =
            matches!(event.kind, EventKind::RunPaused { .. } | EventKind::RunSuspended { .. });
        let mut scene = Scene { page, options: &self.options, time: self.time, path: Vec::new() };
        self.agent.apply(&event.kind, &mut scene);
    }

    /// No more events are expected. A paused run keeps its open calls, since it may be resumed.
    pub(crate) fn close(&mut self, page: &mut Page) {
        if self.resting { self.speech.release(page) } else { self.abandon(page) }
    }

    /// Makes everything unfinished final as it stands, ready for another run.
    fn abandon(&mut self, page: &mut Page) {
        self.speech.release(page);
        let agent = std::mem::take(&mut self.agent);
        if !self.resting {
            let (options, time) = (&self.options, self.time);
            agent.abandon(&mut Scene { page, options, time, path: Vec::new() });
        }
        self.totals.clear();
        page.gap();
    }

    /// At most `height` rows, to go below `page`, when the last event is `age` old.
    pub(crate) fn tail(&self, page: &Page, height: usize, age: Duration) -> Vec<Line> {
        if self.resting {
            return Vec::new();
        }
        let age = i64::try_from(age.as_millis()).unwrap_or(i64::MAX);
        let now = Timestamp::from_unix_millis(self.time.unix_millis().saturating_add(age));
        let mut draft = page.draft();
        self.speech.preview(&mut draft);
        let for_speech = draft.len().min(height / 3);
        live::draw(&self.agent, now, height - for_speech, self.speech.withhold, &mut draft);
        // The cursor must find its way back, so here the terminal is left nothing to wrap.
        let fit = |row: &Line| row.wrap(page.width, Wrap::Anywhere);
        let mut rows: Vec<_> = draft.take().iter().flat_map(fit).collect();
        rows.drain(..rows.len().saturating_sub(height));
        rows
    }
}
