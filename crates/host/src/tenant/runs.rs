//! Finding runs, reading them and giving them commands.

use runstream_protocol::{
    CallId, Decision, Input, RunId,
    api::{CallDecision, Page, RunInfo, RunQuery, RunStatus, StepQuery, StepRequest, WaitingFor},
};
use runstream_store::{Command, Commands, Encoded, IdempotencyKey, RunRow, StoreError};

use super::{
    Tenant,
    checks::{encode, invalid, steering},
};
use crate::{HostError, Reader, backoff::retry_briefly, history};

impl Tenant {
    /// One run.
    pub async fn run(&self, id: &RunId) -> Result<RunInfo, HostError> {
        self.describe(self.checked(self.view.run(id).await)?).await
    }

    /// The run that was started with this idempotency key, if there is one.
    pub async fn run_with_key(&self, key: &str) -> Result<Option<RunInfo>, HostError> {
        let Some(key) = self.idempotency_key(Some(key.into()), &())? else { return Ok(None) };
        match self.checked(self.store().key_use(self.owner(), &key.key).await)? {
            Some(used) => self.run(&used.run).await.map(Some),
            None => Ok(None),
        }
    }

    /// Has [`Tenant::run_with_key`] find the run by this key too.
    #[doc(hidden)]
    pub async fn add_key(&self, id: &RunId, key: String) -> Result<RunInfo, HostError> {
        self.command(id, Vec::new(), self.idempotency_key(Some(key), id)?).await
    }

    /// A page of runs, newest first.
    pub async fn runs(&self, mut query: RunQuery) -> Result<Page<RunInfo>, HostError> {
        query.user = self.user_for(query.user)?;
        query.agent = query.agent.or_else(|| self.view.only_agent());
        let mut page = self.checked(self.store().runs(self.owner(), query).await)?;
        page.data.retain(|run| self.view.reaches_run(&run.info));
        let offered = self.offered_elsewhere(&page.data).await;
        let runs = page.data.into_iter().map(|row| with_waiting_for(row, offered.as_deref()));
        self.view.show(Ok(Page::new(runs.collect(), page.next_cursor)))
    }

    /// A reader of the events that follow `after`; 0 is the start.
    pub async fn read(&self, id: &RunId, after: u64) -> Result<Reader, HostError> {
        Reader::open(self.view.clone(), id, after).await
    }

    /// What the model was given in the attempt whose `step_started` event has this `seq`. A
    /// [redacted](Tenant::redacted) tenant is refused, since this holds the instructions.
    pub async fn step_request(
        &self,
        id: &RunId,
        seq: u64,
        query: StepQuery,
    ) -> Result<StepRequest, HostError> {
        self.checked(self.view.run(id).await)?;
        if self.view.redacts {
            return Err(invalid("What a model was given is not shown to end users."));
        }
        let source = (&**self.store(), &self.view.source.blobs);
        let found = history::step_request(source, id, query.delegation_id.as_ref(), seq);
        self.checked(Box::pin(found).await)?.map_err(invalid)
    }

    /// Waits until the run has ended or paused.
    pub async fn wait(&self, id: &RunId) -> Result<RunInfo, HostError> {
        self.wait_until(id, |status| status.is_finished() || status == RunStatus::Paused).await
    }

    /// Tells the run to stop, and returns before it has. A run that has ended stays as it is. One
    /// that waits for its turn in a session is withdrawn from it.
    pub async fn cancel(&self, id: &RunId) -> Result<RunInfo, HostError> {
        self.command(id, vec![Command::Cancel], None).await
    }

    /// Decides some or all of the pending calls. If one decision is refused, none is taken.
    pub async fn decide(
        &self,
        id: &RunId,
        decisions: Vec<CallDecision>,
    ) -> Result<RunInfo, HostError> {
        if decisions.is_empty() {
            return Err(invalid("There are no decisions. Give one for at least one pending call."));
        }
        self.check_edits(id, &decisions).await?;
        self.check_forms(id, &decisions).await?;
        self.command(id, decisions.into_iter().map(Command::Decide).collect(), None).await
    }

    /// Denies these calls and cancels the run, in one write, so that it takes no step in between. If
    /// one of them has been decided already, nothing is done.
    #[doc(hidden)]
    pub async fn deny_and_cancel(
        &self,
        id: &RunId,
        calls: Vec<CallId>,
        reason: &str,
    ) -> Result<RunInfo, HostError> {
        let deny = |call| Command::Decide(CallDecision::new(call, Decision::deny(reason)));
        self.command(id, calls.into_iter().map(deny).chain([Command::Cancel]).collect(), None).await
    }

    /// Sends a message into the run, to join at its next step. Several become one.
    pub async fn steer(&self, id: &RunId, input: impl Into<Input>) -> Result<RunInfo, HostError> {
        self.steer_once(id, input, None).await
    }

    /// As [`Tenant::steer`], and a repeat with the same idempotency key sends nothing, even after the
    /// run has ended. These keys and those of [`NewRun`](crate::NewRun) are one set.
    pub async fn steer_once(
        &self,
        id: &RunId,
        input: impl Into<Input>,
        key: Option<String>,
    ) -> Result<RunInfo, HostError> {
        let message = steering(input.into().into_messages())?;
        let key = self.idempotency_key(key, &(id, &message))?;
        self.command(id, vec![Command::Steer(message)], key).await
    }

    /// Takes back a steering message that still waits, by its `steering_id`. If the run takes it up
    /// at this very moment, it stays, and the log says that this came too late.
    pub async fn withdraw(&self, id: &RunId, steering_id: u64) -> Result<RunInfo, HostError> {
        self.command(id, vec![Command::Withdraw(steering_id)], None).await
    }

    /// Has a host that does not [`recover`](crate::HostBuilder::recover) continue this run.
    pub async fn adopt(&self, id: &RunId) -> Result<RunInfo, HostError> {
        let run = self.checked(self.view.run(id).await)?;
        if run.queue.is_none() {
            // A command gives it this tenant's queue.
            return self.command(id, Vec::new(), None).await;
        }
        self.adopt_unfinished(&run);
        self.describe(run).await
    }

    pub(super) fn adopt_unfinished(&self, run: &RunRow) {
        if !run.info.status.is_finished() {
            self.host.scheduler().adopt(&run.info.id);
        }
    }

    pub(super) async fn describe(&self, row: RunRow) -> Result<RunInfo, HostError> {
        let offered = self.offered_elsewhere(std::slice::from_ref(&row)).await;
        self.view.show(Ok(with_waiting_for(row, offered.as_deref())))
    }

    pub(super) fn encode_command(&self, command: Command) -> Result<Encoded<Command>, HostError> {
        let Encoded { value, blobs, size } = self.view.source.blobs.extract(encode(&command)?);
        let value = match blobs.is_empty() {
            true => command,
            false => serde_json::from_str(&value).map_err(StoreError::from)?,
        };
        Ok(Encoded { value, blobs, size })
    }

    pub(super) async fn wait_until(
        &self,
        id: &RunId,
        is_at_rest: fn(RunStatus) -> bool,
    ) -> Result<RunInfo, HostError> {
        let feed = self.view.source.feeds.of_run(id);
        loop {
            let (releases, closed) = feed.wait_for(|it| Some((it.releases, it.closed))).await;
            let run = retry_briefly(|| self.view.run(id)).await;
            let run = self.view.show(run.map(|row| row.info))?;
            if is_at_rest(run.status) {
                return Ok(run);
            }
            if closed {
                return Err(HostError::ShuttingDown);
            }
            feed.wait_for(|it| (it.releases != releases || it.closed).then_some(())).await;
        }
    }

    /// Every queue on offer, if one of the runs could be claimed, but not by this host. It is also
    /// `None` if the store does not say.
    async fn offered_elsewhere(&self, runs: &[RunRow]) -> Option<Vec<String>> {
        let queues = &self.host.services().queues;
        runs.iter().find(|run| run.claimable && queues.producer(queue_of(run)).is_none())?;
        let mut offered = self.store().offered_queues().await.ok()?;
        offered.extend_from_slice(&queues.names());
        Some(offered)
    }

    async fn command(
        &self,
        id: &RunId,
        commands: Vec<Command>,
        key: Option<IdempotencyKey>,
    ) -> Result<RunInfo, HostError> {
        if self.view.is_limited() {
            self.checked(self.view.run(id).await)?;
        }
        let list = commands.into_iter().map(|command| self.encode_command(command));
        let queue = self.queue.as_deref().map(String::from);
        let commands = Commands { list: list.collect::<Result<_, _>>()?, key, queue };
        let run = self.wrote(self.store().command(self.owner(), id, commands).await)?;
        self.adopt_unfinished(&run);
        self.describe(run).await
    }

    /// An approval whose arguments the tool would refuse must not use up the request.
    async fn check_edits(&self, id: &RunId, decisions: &[CallDecision]) -> Result<(), HostError> {
        let edits = decisions.iter().filter_map(|one| match &one.decision {
            Decision::Approve { arguments, .. } => Some((&one.call_id, arguments.as_ref()?)),
            _ => None,
        });
        let mut edits: Vec<_> = edits.collect();
        if edits.is_empty() {
            return Ok(());
        }
        let run = self.checked(self.view.run(id).await)?;
        edits.retain(|(call, _)| run.info.pending.iter().any(|request| request.call_id == **call));
        let queue = run.queue.as_deref().or(self.queue.as_deref()).unwrap_or(&run.info.agent);
        let Some(producer) = self.host.services().queues.producer(queue) else { return Ok(()) };
        let events =
            self.checked(history::checkpoint(&**self.store(), id, run.info.last_seq).await)?;
        let state = history::fold(id, Vec::new(), &events);
        edits.into_iter().try_for_each(|(call, arguments)| {
            producer.check_arguments(&state, call, arguments).map_err(|why| {
                invalid(format!("The `arguments` for call `{call}` do not fit its tool: {why}."))
            })
        })
    }

    async fn check_forms(&self, id: &RunId, decisions: &[CallDecision]) -> Result<(), HostError> {
        let pending = self.checked(self.view.run(id).await)?.info.pending;
        for CallDecision { call_id, decision, .. } in decisions {
            for request in pending.iter().filter(|request| request.call_id == *call_id) {
                runstream_agent::check_answer(request, decision).map_err(|why| {
                    invalid(format!(
                        "The answer for call `{call_id}` does not fit its form: {why}."
                    ))
                })?;
            }
        }
        Ok(())
    }
}

fn queue_of(run: &RunRow) -> &str {
    run.queue.as_deref().unwrap_or(&run.info.agent)
}

/// With no list of the queues on offer, the run's is taken to be one of them.
fn with_waiting_for(row: RunRow, offered: Option<&[String]>) -> RunInfo {
    let is_offered = offered.is_none_or(|queues| queues.iter().any(|it| it == queue_of(&row)));
    let mut run = row.info;
    run.waiting_for = (run.status == RunStatus::Queued).then_some(match row.claimable {
        false => WaitingFor::Turn,
        true if is_offered || row.cancelled => WaitingFor::Capacity,
        true => WaitingFor::Agent,
    });
    run
}
