//! Letting go of a run. The events that say so are committed with the release, or not at all.

use runstream_agent::Run;
use runstream_protocol::{Ending, Event, EventKind, StopReason};
use runstream_store::{Appended, Release};

use super::{Driver, Exit, pull};
use crate::{commit::now, logs};

/// What becomes of the run whose own event this is, if the loop stops with it.
pub(super) fn release_for(kind: &EventKind) -> Option<Release> {
    match kind {
        EventKind::RunPaused { .. } => Some(Release::Pause),
        EventKind::RunSuspended { .. } => Some(Release::Handover),
        EventKind::RunSummary { stop_reason, .. } | EventKind::RunCompleted { stop_reason, .. } => {
            Some(Release::End(Ending::because(*stop_reason).status().into()))
        }
        _ => None,
    }
}

impl Driver {
    /// Releases the run with the loop's last events, of which this is the first.
    pub(super) async fn conclude(&mut self, first: Event, mut run: Run) -> Result<(), Exit> {
        let release = release_for(&first.kind).unwrap_or(Release::Handover);
        let mut events = vec![first];
        if matches!(events[0].kind, EventKind::RunSummary { .. }) {
            events.push(pull(&mut run).await?);
        }
        drop(run);
        self.release(events, release).await
    }

    /// Ends the log with no loop. Of one that cannot be read, only the ending is written.
    pub(super) async fn close(&mut self, ending: Ending) -> Result<(), Exit> {
        self.flush().await?;
        let committed = match self.committed_events().await {
            Err(Exit::Close(_)) => Vec::new(),
            events => events?,
        };
        self.record.refold(&committed);
        let mut state = logs::fold(&self.slot.lease.run, Vec::new(), &committed);
        let (time, mut events) = (now().max(state.last_time()), Vec::new());
        if self.record.last_seq == 0 {
            // The input is left out, because no guardrail has seen it.
            let (agent, session) = (&self.claimed.agent, self.claimed.session.clone());
            let start =
                EventKind::new_run_started(agent, Vec::new(), Box::default(), None, session);
            events.push(state.append(start, time));
        }
        events.extend(state.close(ending, time));
        let release = Release::End(state.status().into());
        // A command cannot save it now, and one that is damaged must not keep it open.
        self.mail.is_final = true;
        self.release(events, release).await
    }

    pub(super) async fn release(
        &mut self,
        events: Vec<Event>,
        release: Release,
    ) -> Result<(), Exit> {
        loop {
            self.flush().await?;
            if self.must_go_on(&events, release) {
                return Err(Exit::Rewind);
            }
            let (mut record, read) = (self.record.clone(), self.mail.read);
            let (consumed, late) = match release {
                Release::Handover => Default::default(),
                _ => self.late_mail().await,
            };
            let events = before_release(events.clone(), late);
            let committed = self.node.outbox.commit(&self.slot, record.last_seq, |draft| {
                events.into_iter().for_each(|event| record.write(event, draft));
                (draft.release, draft.commands_read) = (Some(release), read);
                draft.consumed.extend(consumed);
            });
            match committed.await {
                Appended::Committed { .. } => break,
                Appended::Overtaken => match self.fetch_mail().await {
                    Err(Exit::Close(_)) if self.mail.is_final => self.mail.read = u64::MAX,
                    fetched => fetched?,
                },
                Appended::Fenced => return Err(Exit::Lost),
            }
        }
        if matches!(release, Release::End(_)) {
            self.node.disown(&self.slot.lease.run);
        }
        Ok(())
    }

    /// A pause gives way to any command that can be acted on. An ending gives way only to steering
    /// that the loop never heard of, and only if the model had simply finished.
    fn must_go_on(&mut self, events: &[Event], release: Release) -> bool {
        let answered = events.iter().any(|event| {
            use StopReason::{Answer, Length, Refusal};
            matches!(
                event.kind,
                EventKind::RunSummary { stop_reason: Answer | Length | Refusal, .. }
            )
        });
        match release {
            Release::Handover => false,
            Release::Pause => self.mail.has_work(&self.record.state),
            Release::End(_) => answered && !self.mail.is_final && self.mail.has_unheard_steering(),
        }
    }
}

/// Puts more events before the first of those with which the loop stops.
fn before_release(mut events: Vec<Event>, more: Vec<EventKind>) -> Vec<Event> {
    if let Some(index) = events.iter().position(|event| release_for(&event.kind).is_some()) {
        let Event { seq, run_id, time, .. } = events[index].clone();
        let more = more.into_iter().map(|kind| Event::new(seq, run_id.clone(), time, kind));
        events.splice(index..index, more);
    }
    events
}
