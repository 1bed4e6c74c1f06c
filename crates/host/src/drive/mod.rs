//! The task that owns one run, from its claim to its release. It pulls the run's producer, buffers
//! each event for the next commit, and hands over the commands that the store has for it.

mod commands;
mod crash_loop;
mod memory;
mod meter;
mod record;
mod release;
mod start;

use std::{
    collections::HashSet,
    future::poll_fn,
    pin::pin,
    sync::Arc,
    task::{Context, Poll},
};

use futures_util::StreamExt;
use parking_lot::Mutex;
use runstream_protocol::{Ending, ErrorInfo, Event, EventKind, StopReason};
use runstream_store::{
    Appended, Claimed, Command, Quota, Refusal, Release, Repository, StoreError,
};

use commands::Commands;
pub(crate) use crash_loop::Isolation;
pub(crate) use memory::InputLimit;
use record::Record;

use crate::{
    backoff::Backoff,
    blobs::Blobs,
    commit::{Committer, OwnedRun, now},
    observe::Monitor,
    producer::{Producer, Production, Queues},
    scopes::Scopes,
    secrets::Keyring,
    workspaces::Workspaces,
};

/// A run is read this far ahead of its last commit, and then waits for the next.
const READ_AHEAD_BYTES: usize = 64 << 10;

/// What all of a host's drivers use.
pub(crate) struct Services {
    pub(crate) store: Repository,
    pub(crate) blobs: Blobs,
    pub(crate) committer: Arc<Committer>,
    pub(crate) monitor: Arc<Monitor>,
    pub(crate) queues: Arc<Queues>,
    pub(crate) workspaces: Workspaces,
    pub(crate) scopes: Scopes,
    pub(crate) keyring: Arc<Keyring>,
    pub(crate) vaults: crate::vault::Vaults,
    pub(crate) quota: Option<Quota>,
    /// The owners that get webhooks.
    pub(crate) webhook_owners: HashSet<String>,
    pub(crate) max_crashes: u32,
    pub(crate) isolation: Isolation,
    pub(crate) input_limit: InputLimit,
    pub(crate) phase: Mutex<Phase>,
}

/// How far a shutdown has come.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Phase {
    #[default]
    Serving,
    /// Runs start nothing more, and are handed over once their tools have finished.
    Draining,
    /// The grace period is over, and runs are handed over as they are.
    Abandoning,
}

impl Services {
    pub(crate) fn phase(&self) -> Phase {
        *self.phase.lock()
    }

    pub(crate) fn enter(&self, next: Phase) {
        let mut phase = self.phase.lock();
        *phase = next.max(*phase);
    }
}

/// Why a run's producer is left before it has stopped by itself.
enum Exit {
    /// The run is for another host to continue.
    Handover,
    /// Nothing can continue it, so its log is closed.
    Close(Box<Ending>),
    /// It has another owner.
    LeaseLost,
}

impl Exit {
    fn cancelled() -> Self {
        Self::Close(Box::new(Ending::because(StopReason::Cancelled)))
    }

    fn failed(code: &str, message: impl Into<String>) -> Self {
        ErrorInfo::new(code, message).into()
    }
}

impl From<ErrorInfo> for Exit {
    fn from(error: ErrorInfo) -> Self {
        Self::Close(Box::new(Ending::failed(error)))
    }
}

/// Why a driver has stopped buffering provisional events.
enum Pulled {
    /// It is to look at its commands, its lease and whether the host is shutting down.
    Woken,
    FullBuffer,
    /// This one is not provisional.
    Event(Box<Event>),
}

pub(crate) struct Driver {
    services: Arc<Services>,
    run: Arc<OwnedRun>,
    claimed: Claimed,
    /// `None` if the host does not offer the run's queue.
    producer: Option<Arc<dyn Producer>>,
    record: Record,
    commands: Commands,
    /// Where the committed log is known to end.
    flushed_seq: u64,
    /// Held while this is the one run that is suspected of crashes and is going.
    isolated: Option<tokio::sync::OwnedMutexGuard<()>>,
    /// Its part of the [`InputLimit`].
    memory: Option<tokio::sync::OwnedSemaphorePermit>,
}

impl Driver {
    pub(crate) fn new(services: Arc<Services>, run: Arc<OwnedRun>, claimed: Claimed) -> Box<Self> {
        let has_webhook = services.webhook_owners.contains(&claimed.owner);
        Box::new(Self {
            producer: services.queues.producer(&claimed.queue),
            record: Record::new(&claimed, services.monitor.has_observers(), has_webhook),
            commands: Commands::default(),
            flushed_seq: claimed.last_seq,
            isolated: None,
            memory: None,
            services,
            run,
            claimed,
        })
    }

    /// True if the run has ended. The rarer steps are boxed, so that a run which streams text stays
    /// small.
    pub(crate) async fn drive(mut self: Box<Self>) -> bool {
        let mut outcome = self.produce().await;
        loop {
            outcome = match outcome {
                Ok(release) => return matches!(release, Release::End(_)),
                Err(Exit::Handover) => Box::pin(self.release(Vec::new(), Release::Handover)).await,
                Err(Exit::Close(ending)) => Box::pin(self.close(*ending)).await,
                Err(Exit::LeaseLost) => {
                    tracing::warn!(run = %self.run.lease.run, "The run has another owner.");
                    return false;
                }
            };
        }
    }

    /// Pulls the run's events until it pauses, is suspended or ends, and releases it.
    async fn produce(&mut self) -> Result<Release, Exit> {
        Box::pin(self.check_crashes()).await?;
        let mut production = Box::pin(self.start()).await?;
        let run = self.run.clone();
        let mut woken = pin!(run.wake.notified());
        self.follow_shutdown(&mut *production)?;
        self.commands.deliver(&mut *production);
        loop {
            let pulling = poll_fn(|cx| match woken.as_mut().poll(cx) {
                Poll::Ready(()) => Poll::Ready(Ok(Pulled::Woken)),
                Poll::Pending => self.poll_deltas(&mut *production, cx),
            });
            match pulling.await? {
                Pulled::Woken => {
                    woken.set(run.wake.notified());
                    Box::pin(self.handle_wake(&mut *production)).await?;
                }
                Pulled::FullBuffer => drop(self.flush().await?),
                Pulled::Event(event) if release::release_for(&event.kind).is_some() => {
                    return Box::pin(self.finish(*event, production)).await;
                }
                Pulled::Event(event) => Box::pin(self.log(*event, &mut *production)).await?,
            }
        }
    }

    /// The hot path. It buffers provisional events until there is something else to do. It is no `async fn`,
    /// which would copy each event into the run's state, and that is seldom in the processor's cache.
    fn poll_deltas(
        &mut self,
        production: &mut dyn Production,
        cx: &mut Context<'_>,
    ) -> Poll<Result<Pulled, Exit>> {
        loop {
            let mut next = production.poll_next_unpin(cx);
            let event = match &mut next {
                Poll::Ready(Some(Ok(event))) if event.kind.is_provisional() => event,
                _ => return next.map(|next| Ok(Pulled::Event(Box::new(event_or_exit(next)?)))),
            };
            let buffered =
                self.services.committer.buffer(&self.run, self.record.last_seq(), |buffer| {
                    self.record.add_delta(event, buffer);
                    buffer.lines.byte_len()
                });
            if buffered >= READ_AHEAD_BYTES {
                return Poll::Ready(Ok(Pulled::FullBuffer));
            }
        }
    }

    /// Logs an event that is not provisional, in one commit with the commands that it answers.
    ///
    /// Two kinds are on disk by the time this returns: a barrier, whose side effect starts with the
    /// next pull, and one after which the run takes no steering. The store refuses steering from
    /// that commit on, so what it has acknowledged still reaches the producer in time.
    async fn log(&mut self, mut event: Event, production: &mut dyn Production) -> Result<(), Exit> {
        // The request is gone once the run has begun, and a later owner needs this too.
        if let EventKind::RunStarted { trace, .. } = &mut event.kind {
            *trace = self.run.label.trace().cloned().map(Box::new);
        }
        if matches!(event.kind.innermost(), EventKind::StepStarted { continues: false, .. }) {
            self.check_quota().await?;
        }
        let starts_tool = matches!(event.kind.innermost(), EventKind::ToolCalled { .. });
        let (is_barrier, took_steering) = (event.kind.is_barrier(), self.record.takes_steering());
        let after = self.record.last_seq();
        let entry = self.record.add(event, &self.services.blobs);
        let answered = self.commands.take_answered(production, self.record.state());
        let has_blobs = entry.has_blobs();
        let buffered = self.services.committer.buffer(&self.run, after, |buffer| {
            entry.write_to(buffer);
            buffer.append().consumed.extend(answered);
            self.commands.write_to(buffer.append());
            buffer.lines.byte_len()
        });
        self.commands.deliver(production);

        let stops_steering = took_steering && !self.record.takes_steering();
        let is_cleared = self.isolated.is_some() && self.record.has_progressed();
        let is_large = has_blobs || buffered >= READ_AHEAD_BYTES;
        if (is_barrier || stops_steering || is_cleared || is_large) && self.flush().await? {
            self.fetch_commands().await?;
            self.commands.deliver(production);
        }
        self.isolated.take_if(|_| is_cleared);
        if starts_tool {
            self.confirm_lease().await?;
        }
        Ok(())
    }

    /// Ends the run if its user's quota leaves nothing for another model call.
    async fn check_quota(&mut self) -> Result<(), Exit> {
        let quota = self.services.quota.filter(Quota::limits_spending);
        let Some((quota, user)) = quota.zip(self.claimed.user.clone()) else { return Ok(()) };
        // A command that is found here has woken the driver too.
        self.flush().await?;
        let check = || async {
            match self
                .services
                .store
                .check_spending(&self.claimed.owner, &user, &quota, now())
                .await
            {
                Err(StoreError::Refused(Refusal::QuotaExceeded(why, _))) => Ok(Some(why)),
                other => other.map(|()| None),
            }
        };
        retry(check).await?.map_or(Ok(()), |why| Err(Exit::failed("quota_exceeded", why)))
    }

    /// The next pull may start a tool, so nothing is awaited after the lease has been confirmed.
    async fn handle_wake(&mut self, production: &mut dyn Production) -> Result<(), Exit> {
        self.follow_shutdown(production)?;
        self.fetch_commands().await?;
        self.confirm_lease().await?;
        self.commands.deliver(production);
        Ok(())
    }

    fn follow_shutdown(&self, production: &mut dyn Production) -> Result<(), Exit> {
        match self.services.phase() {
            Phase::Serving => {}
            Phase::Draining => production.suspend(),
            Phase::Abandoning => return Err(Exit::Handover),
        }
        Ok(())
    }

    async fn fetch_commands(&mut self) -> Result<(), Exit> {
        let (Services { store, blobs, .. }, after) = (&*self.services, self.commands.last_read());
        let found = retry(|| store.commands(&self.run.lease.run, after)).await?;
        if after == 0 && found.iter().any(|stored| matches!(stored.command, Command::Withdraw(_))) {
            let run = retry(|| store.run(&self.claimed.owner, &self.run.lease.run)).await?;
            self.commands.note_logged_steering(run.last_steering);
        }
        for mut stored in found {
            let load = || async {
                match blobs.load(stored.command.clone()).await {
                    // It has been withdrawn since it was read, and its blobs have gone with it.
                    Err(StoreError::Refused(Refusal::UnknownBlob)) => {
                        Ok(Command::Withdraw(stored.number))
                    }
                    loaded => loaded,
                }
            };
            if self.producer.is_some() {
                stored.command = retry(load).await?;
            }
            self.commands.add(stored);
        }
        Ok(())
    }

    async fn confirm_lease(&mut self) -> Result<(), Exit> {
        let (store, run) = (&self.services.store, &self.run);
        let holds = !run.is_fenced() && retry(|| store.confirm(&run.lease)).await?;
        holds.then_some(()).ok_or(Exit::LeaseLost)
    }

    /// Waits until all that was buffered is committed. True if a command waits to be read.
    async fn flush(&mut self) -> Result<bool, Exit> {
        let (read, last_seq) = (self.commands.last_read(), self.record.last_seq());
        let committer = &self.services.committer;
        match committer.commit(&self.run, last_seq, |it| it.append().commands_read = read).await {
            Appended::Committed { unread } => {
                self.flushed_seq = last_seq;
                Ok(unread)
            }
            Appended::Overtaken | Appended::Fenced => Err(Exit::LeaseLost),
        }
    }
}

fn event_or_exit(next: Option<Result<Event, ErrorInfo>>) -> Result<Event, Exit> {
    let ended = || Exit::failed("invalid_run", "The run stopped without an ending.");
    Ok(next.ok_or_else(ended)??)
}

/// Reads from the store, for as long as it takes the store to answer.
async fn retry<T, F>(read: impl Fn() -> F) -> Result<T, Exit>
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
            Err(StoreError::Refused(Refusal::UnknownBlob)) => {
                let error = StoreError::Damaged("a file is missing".into());
                return Err(Exit::failed("damaged_store", error.to_string()));
            }
            // Something was erased between two reads. If that was another run, this one's lease still
            // holds, and no other host would ever take it.
            Err(StoreError::Refused(_)) => return Err(Exit::Handover),
            Err(StoreError::Closed) => return Err(Exit::LeaseLost),
        }
        backoff.wait().await;
    }
}
