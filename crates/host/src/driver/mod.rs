//! The task that owns one run, from its claim to its release.

mod closing;
mod mail;
mod opening;
mod probation;
mod record;

use std::{panic::AssertUnwindSafe, pin::pin, sync::Arc};

use futures_util::FutureExt;
use runstream_agent::{Refused, Run, RunHandle};
use runstream_protocol::{Ending, ErrorInfo, Event, EventKind};
use runstream_store::{Appended, Claimed, Release, StoreError};

pub(crate) use opening::Request;
pub(crate) use probation::Probation;

use crate::{
    commit::Slot,
    node::{Node, Phase},
    patience::Backoff,
};
use mail::Mail;
use record::Record;

/// A run is read this far ahead of its last commit, and then waits for the next.
const AHEAD_BYTES: usize = 64 << 10;

/// Why the loop is left before the run has been released.
enum Exit {
    /// A command came as the run was about to pause or end. It goes on from its committed log.
    Rewind,
    /// It is for another host to continue.
    Handover,
    /// No loop can continue it, so its log is closed.
    Close(Box<Ending>),
    /// It has another owner.
    Lost,
}

impl Exit {
    fn failed(code: &str, message: impl Into<String>) -> Self {
        Self::Close(Box::new(Ending::failed(ErrorInfo::new(code, message))))
    }
}

pub(crate) struct Driver {
    node: Arc<Node>,
    slot: Arc<Slot>,
    claimed: Claimed,
    record: Record,
    mail: Mail,
    /// Held while this is the one run that is suspected of crashes and is going.
    trial: Option<tokio::sync::OwnedMutexGuard<()>>,
}

impl Drop for Driver {
    fn drop(&mut self) {
        self.node.vacate(&self.slot);
    }
}

impl Driver {
    pub(crate) fn new(node: Arc<Node>, slot: Arc<Slot>, claimed: Claimed) -> Box<Self> {
        let record = Record::new(&claimed, &node);
        Box::new(Self { node, slot, claimed, record, mail: Mail::default(), trial: None })
    }

    /// The rarer steps are boxed, so that a run which streams text stays small.
    pub(crate) async fn drive(mut self: Box<Self>) {
        let mut outcome = match Box::pin(self.await_trial()).await {
            Ok(()) => self.follow(false).await,
            Err(exit) => Err(exit),
        };
        while let Err(exit) = outcome {
            outcome = match exit {
                Exit::Rewind => self.follow(true).await,
                Exit::Handover => Box::pin(self.release(Vec::new(), Release::Handover)).await,
                Exit::Close(ending) => Box::pin(self.close(*ending)).await,
                Exit::Lost => {
                    return tracing::warn!(run = %self.slot.lease.run, "The run has another owner.");
                }
            };
        }
    }

    /// Pulls the run to its release. Nothing has happened to a run that is `rewound`, so its
    /// `run_resumed` is left out.
    async fn follow(&mut self, mut rewound: bool) -> Result<(), Exit> {
        let (mut run, placement) = Box::pin(self.open()).await?;
        let (handle, slot) = (run.handle(), self.slot.clone());
        let mut signal = pin!(slot.signal.notified());
        self.obey_phase(&handle)?;
        self.deliver(&handle);
        loop {
            let event = tokio::select! {
                biased;
                () = &mut signal => {
                    signal.set(slot.signal.notified());
                    Box::pin(self.look_around(&handle)).await?;
                    continue;
                }
                event = placement.clone().scope(pull(&mut run)) => event?,
            };
            if event.kind.is_provisional() {
                if self.draft_delta(event) >= AHEAD_BYTES {
                    self.flush().await?;
                }
            } else if closing::release_for(&event.kind).is_some() {
                return Box::pin(self.conclude(event, run)).await;
            } else if !(std::mem::take(&mut rewound) && is_resumption(&event)) {
                Box::pin(self.log(event, &handle)).await?;
            }
        }
    }

    /// Logs an event that is not provisional. What a barrier announces starts on return.
    async fn log(&mut self, event: Event, handle: &RunHandle) -> Result<(), Exit> {
        let is_barrier = event.kind.is_barrier();
        let starts_tool = matches!(event.kind.innermost(), EventKind::ToolCalled { .. });
        if matches!(event.kind, EventKind::StepStarted { .. }) {
            // An empty message is never taken, and the refusal says whether another would be.
            self.record.on_last_step = matches!(handle.steer(Vec::new()), Err(Refused::Stopped));
        }
        let drafted = self.draft_event(event);
        self.deliver(handle);
        let trial_is_over = self.trial.is_some() && self.record.has_progressed;
        if (is_barrier || trial_is_over || drafted >= AHEAD_BYTES) && self.flush().await? {
            self.fetch_mail().await?;
            self.deliver(handle);
        }
        self.trial.take_if(|_| trial_is_over);
        if starts_tool {
            self.confirm_lease().await?;
        }
        Ok(())
    }

    async fn look_around(&mut self, handle: &RunHandle) -> Result<(), Exit> {
        self.obey_phase(handle)?;
        self.confirm_lease().await?;
        self.fetch_mail().await?;
        self.deliver(handle);
        Ok(())
    }

    fn obey_phase(&self, handle: &RunHandle) -> Result<(), Exit> {
        match self.node.phase() {
            Phase::Serving => {}
            Phase::Draining => handle.suspend(),
            Phase::Abandoning => return Err(Exit::Handover),
        }
        Ok(())
    }

    async fn confirm_lease(&self) -> Result<(), Exit> {
        let holds = !self.slot.is_fenced()
            && patiently(|| self.node.store.confirm(&self.slot.lease)).await?;
        holds.then_some(()).ok_or(Exit::Lost)
    }

    /// Waits until all that was drafted is committed. True if a command waits to be read.
    async fn flush(&mut self) -> Result<bool, Exit> {
        let (read, after) = (self.mail.read, self.record.last_seq);
        let committed =
            self.node.outbox.commit(&self.slot, after, |draft| draft.commands_read = read);
        match committed.await {
            Appended::Committed { unread } => Ok(unread),
            Appended::Overtaken | Appended::Fenced => Err(Exit::Lost),
        }
    }
}

fn is_resumption(event: &Event) -> bool {
    matches!(event.kind, EventKind::RunResumed { .. })
}

/// The loop runs a model, guardrails and callbacks on this task. If one panics, only its run fails.
async fn pull(run: &mut Run) -> Result<Event, Exit> {
    match AssertUnwindSafe(run.next()).catch_unwind().await {
        Ok(Some(Ok(event))) => Ok(event),
        Ok(Some(Err(error))) => Err(Exit::failed(error.code(), error.message())),
        Ok(None) => Err(Exit::failed("invalid_run", "The run stopped without an ending.")),
        Err(_) => Err(Exit::failed(
            "panic",
            "The model, a guardrail or a callback panicked. The server's log has the details.",
        )),
    }
}

/// Reads from the store, for as long as it takes the store to answer.
async fn patiently<T, F>(read: impl Fn() -> F) -> Result<T, Exit>
where
    F: Future<Output = Result<T, StoreError>>,
{
    let mut backoff = Backoff::default();
    loop {
        match read().await {
            Ok(value) => return Ok(value),
            Err(StoreError::Failed(error)) => tracing::debug!(error, "A run waits for the store."),
            Err(error @ StoreError::Damaged(_)) => {
                return Err(Exit::failed("damaged_store", error.to_string()));
            }
            Err(StoreError::Refused(_) | StoreError::Closed) => return Err(Exit::Lost),
        }
        backoff.wait().await;
    }
}
