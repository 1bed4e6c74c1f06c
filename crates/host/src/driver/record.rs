//! Putting a run's events into drafts, with what the store keeps about them.

use runstream_protocol::{Event, EventKind, FailureKind, Message, Role, RunState, Timestamp};
use runstream_store::{Claimed, Progress};

use super::Driver;
use crate::{commit::Draft, node::Node};

const TITLE_CHARS: usize = 100;

/// The log as far as it has been drafted. Events are numbered here, because a host leaves out or
/// adds one now and then.
#[derive(Clone)]
pub(super) struct Record {
    pub(super) last_seq: u64,
    /// The fold of the events that are not provisional, without the history.
    pub(super) state: RunState,
    pub(super) has_progressed: bool,
    pub(super) on_last_step: bool,
    title: Option<String>,
    awaits_first_delta: Option<Timestamp>,
    is_observed: bool,
}

impl Record {
    pub(super) fn new(claimed: &Claimed, node: &Node) -> Self {
        let is_new = claimed.last_seq == 0;
        Self {
            last_seq: claimed.last_seq,
            state: RunState::new(claimed.lease.run.clone(), Vec::new()),
            has_progressed: false,
            on_last_step: false,
            title: None,
            awaits_first_delta: is_new.then_some(claimed.created_at),
            is_observed: !node.observers.is_empty(),
        }
    }

    /// Takes in the log that has been committed, in place of what was known of it.
    pub(super) fn refold(&mut self, events: &[Event]) {
        self.state = RunState::new(self.state.run_id().clone(), Vec::new());
        events.iter().for_each(|event| self.apply(event));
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
            on_last_step: self.on_last_step,
        }
    }

    /// Adds an event that is not provisional.
    pub(super) fn write(&mut self, mut event: Event, draft: &mut Draft) {
        self.number(&mut event, draft);
        let before = self.state.summary().usage;
        self.apply(&event);
        let (usage, sequel) = (self.state.summary().usage, &mut draft.sequel);
        sequel.input_tokens += usage.input_tokens.saturating_sub(before.input_tokens);
        sequel.output_tokens += usage.output_tokens.saturating_sub(before.output_tokens);
        if is_progress(event.kind.innermost()) {
            (self.has_progressed, draft.attempts) = (true, Some(1));
        }
        sequel.observed.extend(self.is_observed.then_some(event));
        draft.progress = Some(Box::new(self.progress()));
    }

    fn number(&mut self, event: &mut Event, draft: &mut Draft) {
        self.last_seq += 1;
        event.seq = self.last_seq;
        draft.lines.push(event);
    }

    fn apply(&mut self, event: &Event) {
        if let EventKind::RunStarted { input, .. } = &event.kind {
            self.title = title(input);
        }
        self.state.apply(event);
    }
}

impl Driver {
    /// The hot path. It gives the size of the draft.
    pub(super) fn draft_delta(&mut self, mut event: Event) -> usize {
        let record = &mut self.record;
        self.node.outbox.draft(&self.slot, record.last_seq, |draft| {
            record.number(&mut event, draft);
            if let Some(since) = record.awaits_first_delta.take() {
                draft.sequel.first_delta_since = Some(since);
            }
            draft.lines.byte_len()
        })
    }

    /// Drafts the event together with the consumption of the command that caused it.
    pub(super) fn draft_event(&mut self, mut event: Event) -> usize {
        // The request is gone once the run has begun, and a later owner needs this too.
        if let EventKind::RunStarted { trace, .. } = &mut event.kind {
            *trace = self.slot.label.trace().cloned().map(Box::new);
        }
        let (record, mail) = (&mut self.record, &mut self.mail);
        self.node.outbox.draft(&self.slot, record.last_seq, |draft| {
            record.write(event, draft);
            draft.consumed.extend(mail.take_answered(&record.state));
            draft.commands_read = mail.read;
            draft.lines.byte_len()
        })
    }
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

fn title(input: &[Message]) -> Option<String> {
    let text = input.iter().rev().find(|message| message.role == Role::User)?.text();
    let words = text.split_whitespace().flat_map(|word| std::iter::once(' ').chain(word.chars()));
    Some(words.skip(1).take(TITLE_CHARS).collect()).filter(|title: &String| !title.is_empty())
}
