//! An outside agent's data comes in among its deltas. Where a reader leaves the deltas out, this
//! puts their text back between the data, so that a format sees one order, live or stored.

use std::collections::VecDeque;

use runstream_protocol::{Event, EventKind, Message, PartKind};

pub(super) struct Interleave {
    /// The log's end when the reader was opened. A step in flight there keeps its deltas.
    opened_at: u64,
    /// The `seq` of the last event read, and of the last one given.
    read: u64,
    given: u64,
    /// While a step is in flight whose deltas may be left out: how much of its data has been given.
    data_given: Option<usize>,
    /// What has come since the first delta that was left out.
    held: Option<VecDeque<Event>>,
}

fn is_part(event: &Event) -> bool {
    matches!(&event.kind, EventKind::Data { data, .. } if !data.transient)
}

impl Interleave {
    pub(super) fn new(opened_at: u64) -> Self {
        Self { opened_at, read: 0, given: 0, data_given: None, held: None }
    }

    pub(super) fn push(&mut self, event: Event, out: &mut Vec<Event>) {
        let follows_gap = event.seq > std::mem::replace(&mut self.read, event.seq) + 1;
        if follows_gap && self.data_given.is_some() {
            self.held.get_or_insert_default();
        }
        let is_delta = matches!(
            event.kind,
            EventKind::TextDelta { .. }
                | EventKind::ReasoningDelta { .. }
                | EventKind::SourceCited { .. }
                | EventKind::ProviderToolCalled { .. }
                | EventKind::ProviderToolCompleted { .. }
        );
        if is_delta || event.kind.supersedes_all() || event.seq >= self.opened_at {
            if let EventKind::AssistantMessage { message, .. } = &event.kind {
                self.restore(message, &event, out);
            }
            out.extend(self.held.take().into_iter().flatten());
            self.data_given = matches!(event.kind, EventKind::StepStarted { .. }).then_some(0);
        }
        // Transient data has no place to keep, and there can be as much of it as of deltas.
        let can_overtake =
            matches!(&event.kind, EventKind::Data { data, .. } if data.transient && !data.echo);
        match &mut self.held {
            Some(held) if !can_overtake => held.push_back(event),
            _ => {
                self.data_given = self.data_given.map(|given| given + usize::from(is_part(&event)));
                self.given = event.seq;
                out.push(event);
            }
        }
    }

    /// Gives one delta for each text of the message, after the data that it follows.
    fn restore(&mut self, message: &Message, logged: &Event, out: &mut Vec<Event>) -> Option<()> {
        let (held, mut to_skip) = (self.held.as_mut()?, self.data_given?);
        let made = |kind| Event::new(self.given, logged.run_id.clone(), logged.time, kind);
        let mut sources = message.sources().into_iter();
        for part in &message.parts {
            match &part.kind {
                PartKind::Data(_) if to_skip > 0 => to_skip -= 1,
                PartKind::Data(_) => {
                    let through = held.iter().position(is_part).map_or(0, |place| place + 1);
                    out.extend(held.drain(..through));
                }
                PartKind::Text { text, sources: own, .. } => {
                    out.extend((!text.is_empty()).then(|| made(EventKind::new_text_delta(text))));
                    let cited = sources.by_ref().take(own.len());
                    out.extend(
                        cited.map(|source| made(EventKind::new_source_cited(source.into()))),
                    );
                }
                PartKind::Reasoning { text, .. } if !text.is_empty() => {
                    out.push(made(EventKind::new_reasoning_delta(text)));
                    out.push(made(EventKind::new_reasoning_completed(text)));
                }
                _ => out.extend(part.provider_event().map(made)),
            }
        }
        Some(())
    }
}
