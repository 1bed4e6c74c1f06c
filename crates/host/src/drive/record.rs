//! What the store keeps of each event, and about the run after it. There is no I/O here.

use runstream_protocol::{
    Event, EventKind, FailureKind, Message, Role, RunState, Timestamp, title_of,
};
use runstream_store::{Claimed, Encoded, Progress, Spending};
use serde_json::Value;

use super::meter::Meter;
use crate::{
    blobs::Blobs,
    commit::{Buffer, Details},
    history, webhooks,
};

/// The log as far as it has been buffered. Events are numbered here, because a host adds one now and
/// then.
#[derive(Clone)]
pub(super) struct Record {
    last_seq: u64,
    /// The fold of the events that are not provisional, without the history, and with references in
    /// the events that [`is_bulky`].
    state: RunState,
    has_progressed: bool,
    title: Option<String>,
    /// When the run was asked for, until it has its first delta.
    awaits_first_delta: Option<Timestamp>,
    /// The next delta may be the first of the run or of a model call. No other is looked at.
    times_next_delta: bool,
    is_observed: bool,
    meter: Meter,
    /// What its webhooks say of the run, if its owner gets any.
    subject: Option<Box<Value>>,
}

/// An event that is not provisional, ready for a buffer.
pub(super) struct Entry {
    json: Encoded<String>,
    words: Option<String>,
    progress: Progress,
    is_progress: bool,
    spending: Option<Spending>,
    webhook: Option<String>,
    observed: Option<Event>,
}

impl Record {
    pub(super) fn new(claimed: &Claimed, is_observed: bool, has_webhook: bool) -> Self {
        Self {
            last_seq: claimed.last_seq,
            state: RunState::new(claimed.lease.run.clone(), Vec::new()),
            has_progressed: false,
            title: None,
            awaits_first_delta: (claimed.last_seq == 0).then_some(claimed.created_at),
            times_next_delta: false,
            is_observed,
            meter: Meter::default(),
            subject: has_webhook.then(|| Box::new(webhooks::subject(claimed))),
        }
    }

    pub(super) fn last_seq(&self) -> u64 {
        self.last_seq
    }

    pub(super) fn state(&self) -> &RunState {
        &self.state
    }

    pub(super) fn takes_steering(&self) -> bool {
        self.state.takes_steering()
    }

    /// Whether a call has got a result under this owner.
    pub(super) fn has_progressed(&self) -> bool {
        self.has_progressed
    }

    /// Takes in the log that has been committed, in place of what was known of it.
    pub(super) fn restore(&mut self, events: &[Event], blobs: &Blobs) {
        self.state = RunState::new(self.state.run_id().clone(), Vec::new());
        self.meter = Meter::default();
        for event in events {
            self.apply(event, blobs);
            self.meter.read(event);
        }
    }

    pub(super) fn add_delta(&mut self, event: &mut Event, buffer: &mut Buffer) {
        self.number(event);
        buffer.lines.push(event);
        if self.times_next_delta {
            self.time_delta(event, buffer);
        }
    }

    #[cold]
    fn time_delta(&mut self, event: &Event, buffer: &mut Buffer) {
        if let Some(since) = self.awaits_first_delta.take() {
            buffer.details().report.first_delta_since = Some(since);
        }
        self.meter.read_delta(event);
        self.times_next_delta = self.meter.awaits_token();
    }

    /// Encodes an event that is not provisional. That can take long, so it is done before a buffer
    /// is locked.
    pub(super) fn add(&mut self, mut event: Event, blobs: &Blobs) -> Entry {
        self.number(&mut event);
        let json = serde_json::to_string(&event).unwrap_or_default();
        let json = match event.kind.innermost() {
            EventKind::StepStarted { .. } => blobs.extract_common(json),
            _ => blobs.extract(json),
        };
        let is_stripped = is_bulky(&event.kind) && !json.blobs.is_empty();
        let stripped = is_stripped.then(|| serde_json::from_str(&json.value).ok()).flatten();
        self.apply(stripped.as_ref().unwrap_or(&event), blobs);
        let is_progress = is_progress(event.kind.innermost());
        self.has_progressed |= is_progress;
        let spending = self.meter.read(&event);
        self.times_next_delta = self.awaits_first_delta.is_some() || self.meter.awaits_token();
        Entry {
            json,
            words: history::words_of(&event.kind),
            progress: self.progress(),
            is_progress,
            spending,
            webhook: self.subject.as_ref().and_then(|subject| webhooks::body(subject, &event)),
            observed: self.is_observed.then_some(event),
        }
    }

    fn progress(&self) -> Progress {
        let ending = self.state.ending();
        Progress {
            title: self.title.clone(),
            pending: self.state.pending(),
            summary: self.state.summary(),
            stop_reason: ending.map(|ending| ending.stop_reason),
            error: ending.and_then(|ending| ending.error.clone()),
            output: ending.map(|_| self.state.output().into()),
            refuses_steering: !self.takes_steering(),
            ..Progress::default()
        }
    }

    fn number(&mut self, event: &mut Event) {
        self.last_seq += 1;
        event.seq = self.last_seq;
    }

    fn apply(&mut self, event: &Event, blobs: &Blobs) {
        if let EventKind::RunStarted { input, .. } = &event.kind {
            self.title = title(input, blobs);
        }
        self.state.apply(event);
    }
}

impl Entry {
    pub(super) fn has_blobs(&self) -> bool {
        !self.json.blobs.is_empty()
    }

    pub(super) fn write_to(self, buffer: &mut Buffer) {
        buffer.lines.push_json(&self.json.value);
        let Details { append, report, .. } = buffer.details();
        append.blobs.extend(self.json.blobs);
        append.words.extend(self.words);
        append.progress = Some(Box::new(self.progress));
        if self.is_progress {
            append.attempts = Some(1);
        }
        append.spending.extend(self.spending);
        append.webhooks.extend(self.webhook);
        report.events.extend(self.observed);
    }
}

/// Whether the event brings in files and pastes. Nothing that a host writes quotes those, so it can
/// fold and close a log without reading them.
pub(super) fn is_bulky(kind: &EventKind) -> bool {
    matches!(
        kind.innermost(),
        EventKind::RunStarted { .. }
            | EventKind::UserMessage { .. }
            | EventKind::ToolCompleted { .. }
    )
}

/// A response alone is no progress: the call in it may be what brings the process down, each time
/// the model is told that its outcome is unknown and makes it again.
fn is_progress(kind: &EventKind) -> bool {
    match kind {
        EventKind::ToolCompleted { .. } | EventKind::ToolDenied { .. } => true,
        EventKind::ToolFailed { kind, .. } => *kind != FailureKind::OutcomeUnknown,
        _ => false,
    }
}

/// No part of a reference may be in it.
fn title(input: &[Message], blobs: &Blobs) -> Option<String> {
    let text = input.iter().rev().find(|message| message.role == Role::User)?.typed_text();
    title_of(&[Message::user(blobs.inline_part(&text))])
}
