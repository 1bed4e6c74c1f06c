//! Letting go of a run. The events that say so are committed with the release, or not at all.

use std::{panic::AssertUnwindSafe, time::Duration};

use futures_util::{FutureExt, StreamExt};
use runstream_protocol::{Decision, Ending, Event, EventKind, Level};
use runstream_store::{Appended, Command, Release};
use tokio::time::Instant;

use super::{Driver, Exit, event_or_exit};
use crate::{
    commit::now,
    history,
    producer::{Producer, Production},
};

/// How long a run that is ending waits for guardrails to check steering that has come too late.
const LATE_CHECK_TIMEOUT: Duration = Duration::from_secs(5);

/// What becomes of the run whose own event this is, if its producer stops with it.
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
    /// Releases the run with its producer's last events, of which this is the first.
    pub(super) async fn finish(
        &mut self,
        first: Event,
        mut production: Box<dyn Production>,
    ) -> Result<Release, Exit> {
        let release = release_for(&first.kind).unwrap_or(Release::Handover);
        let mut events = vec![first];
        if matches!(events[0].kind, EventKind::RunSummary { .. }) {
            events.push(event_or_exit(production.next().await)?);
        }
        drop(production);
        self.release(events, release).await
    }

    /// Ends the log with no producer. Of one that cannot be read, only the ending is written.
    pub(super) async fn close(&mut self, ending: Ending) -> Result<Release, Exit> {
        self.flush().await?;
        let committed = match self.restore_record().await {
            Err(Exit::Close(_)) => Vec::new(),
            events => events?,
        };
        self.record.restore(&committed, &self.services.blobs);
        let mut state = history::fold(&self.run.lease.run, Vec::new(), &committed);
        let (time, mut events) = (now().max(state.last_time()), Vec::new());
        if self.record.last_seq() == 0 {
            // The input is left out, because no guardrail has seen it.
            let (agent, session) = (&self.claimed.agent, self.claimed.session.clone());
            let mut start =
                EventKind::new_run_started(agent, Vec::new(), Box::default(), None, session);
            if let EventKind::RunStarted { user, .. } = &mut start {
                user.clone_from(&self.claimed.user);
            }
            events.push(state.append(start, time));
        }
        events.extend(state.close(ending, time));
        self.release(events, Release::End(state.status().into())).await
    }

    /// The store lets no run pause or end past a command that its owner has not read. So each is
    /// either logged as late, or has a run that would have paused queued to act on it.
    pub(super) async fn release(
        &mut self,
        events: Vec<Event>,
        wanted: Release,
    ) -> Result<Release, Exit> {
        // An append that is overtaken is dropped whole, so it must hold no earlier events.
        if self.flushed_seq < self.record.last_seq() {
            self.flush().await?;
        }
        loop {
            let resumes = wanted == Release::Pause && self.commands.can_resume(self.record.state());
            let release = if resumes { Release::Handover } else { wanted };
            let (consumed, late) = match release {
                Release::Handover => (Vec::new(), Vec::new()),
                _ => self.commands.leftovers(),
            };
            let notes = late_events(self.producer.as_deref(), late).await;
            let (mut record, blobs) = (self.record.clone(), &self.services.blobs);
            let events = before_release(events.clone(), notes).into_iter();
            let entries: Vec<_> = events.map(|event| record.add(event, blobs)).collect();
            let committed = self.services.committer.commit(&self.run, self.flushed_seq, |buffer| {
                entries.into_iter().for_each(|entry| entry.write_to(buffer));
                buffer.append().release = Some(release);
                self.commands.write_to(buffer.append());
                buffer.append().consumed = consumed;
            });
            match committed.await {
                Appended::Committed { .. } => return Ok(release),
                Appended::Fenced => return Err(Exit::LeaseLost),
                Appended::Overtaken => match self.fetch_commands().await {
                    // A command that is damaged must not keep the run open.
                    Err(Exit::Close(_)) if matches!(release, Release::End(_)) => {
                        self.commands.skip_unread();
                    }
                    fetched => fetched?,
                },
            }
        }
    }
}

/// The events that keep in the log what was acknowledged, and came too late to be acted on.
async fn late_events(producer: Option<&dyn Producer>, commands: Vec<Command>) -> Vec<EventKind> {
    let warning = |title, content: String| EventKind::new_log(Level::Warn, title, content, None);
    let (deadline, mut events) = (Instant::now() + LATE_CHECK_TIMEOUT, Vec::new());
    for command in commands {
        match command {
            Command::Steer(message) => {
                let kept = async { Some(producer?.unanswered(message, deadline).await) };
                let kept = AssertUnwindSafe(kept).catch_unwind().await.ok().flatten();
                let why = "The agent's guardrails could not check it, so its text is left out.";
                let unchecked = || vec![warning("Steering was not answered", why.into())];
                events.extend(kept.unwrap_or_else(unchecked));
            }
            Command::Decide(late) => {
                let action = match late.decision {
                    Decision::Approve { .. } => "approve",
                    Decision::Deny { .. } => "deny",
                    _ => "answer",
                };
                let call = late.call_id;
                let content =
                    format!("Call `{call}` was no longer waiting, so `{action}` had no effect.");
                events.push(warning("A decision came too late", content));
            }
            Command::Withdraw(number) => {
                let content = format!("The run had already taken up steering message {number}.");
                events.push(warning("A message was withdrawn too late", content));
            }
            Command::Cancel => {}
        }
    }
    events
}

/// Puts more events before the first of those with which the producer stops.
fn before_release(mut events: Vec<Event>, more: Vec<EventKind>) -> Vec<Event> {
    if let Some(index) = events.iter().position(|event| release_for(&event.kind).is_some()) {
        let Event { seq, run_id, time, .. } = events[index].clone();
        let more = more.into_iter().map(|kind| Event::new(seq, run_id.clone(), time, kind));
        events.splice(index..index, more);
    }
    events
}
