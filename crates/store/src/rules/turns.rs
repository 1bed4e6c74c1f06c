//! Where a new run goes in its session's tree, and when its turn comes.
//!
//! The unfinished run with the lowest turn is the active one, and the others wait. A run's turn is
//! always after its parent's, so its history is whole by the time that it begins. Only a run that
//! waits is ever given another turn or parent.

use runstream_protocol::{RunId, api::OnBusy};

use super::{MAX_SESSION_QUEUE, MAX_SESSION_QUEUE_BYTES, Plan, Submission, check_size};
use crate::{Holder, NewRunRow, Refusal, Result, StoreError};

/// Where a new run goes.
#[derive(Default)]
struct Position {
    parent: Option<RunId>,
    turn: Option<u64>,
    interrupts: bool,
}

impl Plan {
    /// Queues the submission, or has it steer the active run. A `parent` that it names must be on a
    /// branch of the session.
    pub fn submit(&mut self, submission: &Submission) -> Result<()> {
        self.write.key.clone_from(&submission.key);
        let Some(session) = &mut self.write.session else {
            self.insert(submission, Position::default());
            return Ok(());
        };
        if session.agent != submission.agent || session.user != submission.user {
            return Err(Refusal::SessionExists(session.id.clone()).into());
        }
        session.is_used = true;
        let parent = submission.parent.resolve(session.head.as_ref());
        let position = match (self.active(), submission.on_busy) {
            (Some(active), OnBusy::Reject) => return Err(Refusal::SessionBusy(active).into()),
            (Some(_), OnBusy::Steer) if self.steer(submission, parent.clone())? => return Ok(()),
            (Some(_), OnBusy::Interrupt) => self.interrupt(submission, parent)?,
            _ => self.append(&submission.id, parent),
        };
        if self.runs.len() + self.others.count as usize >= MAX_SESSION_QUEUE {
            return Err(Refusal::QueueFull(MAX_SESSION_QUEUE).into());
        }
        let waiting =
            self.runs.iter().filter_map(|run| run.request_bytes).sum::<u64>() + self.others.bytes;
        check_size(waiting, submission.request.size, MAX_SESSION_QUEUE_BYTES)?;
        self.insert(submission, position);
        Ok(())
    }

    /// Takes a run that waits for its turn off its branch. What continued it continues its parent.
    pub(super) fn withdraw_if_waiting(&mut self, place: usize) {
        let run = &self.runs[place];
        if place == 0 || run.turn.is_none() {
            return;
        }
        let (id, parent) = (Some(run.info.id.clone()), run.info.parent.clone());
        self.change(place, |run| run.turn = None);
        for later in place + 1..self.runs.len() {
            if self.runs[later].info.parent == id {
                self.change(later, |child| child.info.parent.clone_from(&parent));
            }
        }
        if let Some(session) = self.write.session.as_mut().filter(|session| session.head == id) {
            session.head = parent;
        }
    }

    fn active(&self) -> Option<RunId> {
        self.runs.first().filter(|run| run.turn.is_some()).map(|run| run.info.id.clone())
    }

    /// The last turn, and the new head.
    fn append(&mut self, id: &RunId, parent: Option<RunId>) -> Position {
        self.set_head(id);
        Position { parent, turn: self.next_turn(), interrupts: false }
    }

    /// False if the active run is on another branch, has other terms, or takes no more input.
    fn steer(&mut self, submission: &Submission, parent: Option<RunId>) -> Result<bool> {
        let continues_active = self.waiting_ancestors(parent, 1).1 == self.active();
        let fits = continues_active && submission.terms.fit(&self.runs[0]);
        let Some(steering) = submission.steering.as_ref().filter(|_| fits) else {
            return Ok(false);
        };
        self.write.subject = self.active();
        match self.add_command(0, steering) {
            Err(StoreError::Refused(Refusal::RunClosed)) => Ok(false),
            added => added.map(|()| true),
        }
    }

    /// Cancels the active run, and goes ahead of the queued ones.
    ///
    /// An earlier interruption that has not begun is cancelled too, but keeps its turn. Its message
    /// so enters the history, as it would have if it had begun a moment sooner.
    fn interrupt(&mut self, submission: &Submission, parent: Option<RunId>) -> Result<Position> {
        let with_turns = self.runs.iter().take_while(|run| run.turn.is_some()).count();
        let earlier = self.runs[1..with_turns].iter().take_while(|run| run.interrupts).count();
        let first_queued = 1 + earlier;
        (0..first_queued).try_for_each(|place| self.cancel(place))?;
        let (overtaken, before_them) = self.waiting_ancestors(parent.clone(), first_queued);
        match overtaken {
            // It was asked to continue a queued run, so it cannot go ahead of that.
            Some(_) if !submission.parent.is_head() => {
                return Ok(self.append(&submission.id, parent));
            }
            Some(place) => {
                self.change(place, |run| run.info.parent = Some(submission.id.clone()));
            }
            None => self.set_head(&submission.id),
        }
        let turn = self.next_turn();
        for place in first_queued..with_turns {
            let later = self.next_turn();
            self.change(place, |run| run.turn = later);
        }
        Ok(Position { parent: before_them, turn, interrupts: true })
    }

    /// Goes up from `run` through the unfinished runs from `first_place` on. It gives the place of
    /// the highest of those, and the first run that is not one of them.
    fn waiting_ancestors(
        &self,
        mut run: Option<RunId>,
        first_place: usize,
    ) -> (Option<usize>, Option<RunId>) {
        let mut highest = None;
        for (place, waiting) in self.runs.iter().enumerate().skip(first_place).rev() {
            if run.as_ref() == Some(&waiting.info.id) {
                (highest, run) = (Some(place), waiting.info.parent.clone());
            }
        }
        (highest, run)
    }

    fn set_head(&mut self, id: &RunId) {
        self.write.session.iter_mut().for_each(|session| session.head = Some(id.clone()));
    }

    fn next_turn(&mut self) -> Option<u64> {
        let session = self.write.session.as_mut()?;
        session.turns += 1;
        Some(session.turns)
    }

    fn insert(&mut self, submission: &Submission, position: Position) {
        let Submission { request, history, max_queued, max_queued_bytes, .. } = submission;
        let blobs = &mut self.write.blobs;
        blobs.extend(request.blobs.iter().map(|blob| (Holder::Request, blob.clone())));
        let of_history = history.iter().flat_map(|history| &history.blobs);
        blobs.extend(of_history.map(|blob| (Holder::Run, blob.clone())));
        let request_bytes = request.size + history.as_ref().map_or(0, |history| history.size);
        // The count alone bounds the small ones, so only a large one has the others added up.
        let is_large = request_bytes > max_queued_bytes / (*max_queued).max(1) as u64;
        self.write.subject = Some(submission.id.clone());
        self.write.new_run = Some(NewRunRow {
            user: submission.user.clone(),
            share: submission.share.clone(),
            agent: submission.agent.clone(),
            queue: submission.queue.clone(),
            terms: submission.terms.stored(),
            parent: position.parent,
            turn: position.turn,
            interrupts: position.interrupts,
            claimable: self.active().is_none(),
            request: request.value.clone(),
            request_bytes,
            history: history.as_ref().map(|history| history.value.clone()),
            max_queued: *max_queued,
            max_queued_bytes: is_large.then_some(*max_queued_bytes),
        });
    }
}
