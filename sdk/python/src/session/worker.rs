//! Running stored turns in this process, while other processes share the store.
//!
//! The host takes a turn only while its [queue](super::queue) is offered. A worker offers it from
//! the moment that it starts or continues the turn until the turn pauses or ends, whether or not
//! anybody reads it.

use std::{collections::HashSet, sync::Arc, time::Duration};

use runstream::{
    Agent, CallDecision, HostError, Message, NewRun, OnBusy, RunId, RunInfo, RunQuery, RunStatus,
    Tenant,
};
use runstream_store::RunRow;
use tokio::time::{Instant, sleep, timeout_at};

use super::{
    BUSY_TIMEOUT,
    queue::{Queues, is_python},
    session_busy,
    store::{Connection, OWNER},
};
use crate::{
    calls::CallerGuard,
    outcome::{Failure, Outcome},
};

/// How often the store is searched for turns that have lost their process.
const RECOVERY_INTERVAL: Duration = Duration::from_secs(1);

/// One agent, on one store, on behalf of one Python caller.
#[derive(Clone)]
pub(crate) struct Worker {
    connection: Connection,
    agent: Agent,
    queues: Queues,
    caller: Arc<CallerGuard>,
}

impl Worker {
    pub(super) fn new(connection: Connection, agent: Agent, caller: CallerGuard) -> Self {
        Self { connection, queues: Queues::of(&agent), agent, caller: Arc::new(caller) }
    }

    pub(super) fn tenant(&self) -> &Tenant {
        &self.connection.tenant
    }

    /// Starts a turn. A paused turn is cancelled to make way for it, and a live one never is.
    pub(super) async fn start(&self, request: NewRun) -> Outcome<RunInfo> {
        let deadline = Instant::now() + BUSY_TIMEOUT;
        loop {
            let request = request.clone().on_busy(OnBusy::Reject);
            let start = async move |tenant: Tenant| Ok(tenant.start(request).await?.run);
            let active = match self.drive(Some(self.queues.new_queue()), start).await {
                Err(HostError::SessionBusy(active)) => active,
                started => return Ok(started?),
            };
            let rested = timeout_at(deadline, self.tenant().wait(&active)).await;
            match rested.map_err(|_| session_busy())? {
                Ok(run) if run.status == RunStatus::Paused => self.cancel_paused(run).await?,
                Ok(_) | Err(HostError::UnknownRun(_)) => {}
                Err(error) => return Err(error.into()),
            }
        }
    }

    /// Another process may approve one of the turn's calls at any moment. Only the first decision
    /// on a call counts, so once all are denied here, the cancel can stop no approved call.
    async fn cancel_paused(&self, run: RunInfo) -> Outcome<()> {
        let calls = run.pending.into_iter().map(|it| it.call_id).collect();
        let tenant = self.tenant().clone();
        let cancelled = self.connection.tasks.spawn(async move {
            tenant.deny_and_cancel(&run.id, calls, "The user sent a new message instead.").await?;
            tenant.wait(&run.id).await
        });
        match cancelled.await.unwrap_or(Err(HostError::ShuttingDown)).map_err(Failure::from) {
            Err(failure) if !failure.is("not_pending") && !failure.is("run_closed") => Err(failure),
            _ => Ok(()),
        }
    }

    /// Continues a turn here, unless another process is working on it.
    pub(super) async fn adopt(&self, id: &RunId) -> Outcome<RunInfo> {
        let (queue, id) = (self.queue_of(&self.row(id).await?), id.clone());
        Ok(self.drive(queue, async move |tenant: Tenant| tenant.adopt(&id).await).await?)
    }

    pub(crate) async fn decide(
        &self,
        id: &RunId,
        decisions: Vec<CallDecision>,
    ) -> Outcome<RunInfo> {
        let (queue, id) = (self.queue_of(&self.row(id).await?), id.clone());
        let decide = async move |tenant: Tenant| tenant.decide(&id, decisions).await;
        Ok(self.drive(queue, decide).await?)
    }

    pub(crate) async fn steer(&self, id: &RunId, messages: Vec<Message>) -> Outcome<RunInfo> {
        let (queue, id) = (self.queue_if_woken(&self.row(id).await?), id.clone());
        let steer = async move |tenant: Tenant| tenant.steer(&id, messages).await;
        Ok(self.drive(queue, steer).await?)
    }

    pub(crate) async fn cancel(&self, id: &RunId) -> Outcome<RunInfo> {
        let (queue, id) = (self.queue_if_woken(&self.row(id).await?), id.clone());
        Ok(self.drive(queue, async move |tenant: Tenant| tenant.cancel(&id).await).await?)
    }

    /// Adopts the agent's turns that are found queued twice in a row. A process that starts or
    /// continues a turn takes it at once, so such a turn has none.
    pub(super) async fn recover(self) {
        let mut seen = HashSet::new();
        loop {
            // While the store is out of reach, the host says so and nothing can be continued.
            let queued = self.queued_turns().await.unwrap_or_default();
            for (id, _) in queued.intersection(&seen) {
                self.adopt(id).await.ok();
            }
            seen = queued.difference(&seen).cloned().collect();
            sleep(RECOVERY_INTERVAL).await;
        }
    }

    /// Each with the `seq` that it has reached.
    async fn queued_turns(&self) -> Result<HashSet<(RunId, u64)>, HostError> {
        let (mut turns, mut query) = (HashSet::new(), RunQuery::default());
        query.agent = Some(self.agent.name().into());
        query.status = Some(RunStatus::Queued);
        query.limit = Some(200);
        loop {
            let page = self.connection.rows.runs(OWNER, query.clone()).await?;
            let own = page.data.into_iter().filter(|row| row.claimable && self.is_own(row));
            turns.extend(own.map(|row| (row.info.id, row.info.last_seq)));
            query.cursor = page.next_cursor;
            if query.cursor.is_none() {
                return Ok(turns);
            }
        }
    }

    async fn row(&self, id: &RunId) -> Result<RunRow, HostError> {
        Ok(self.connection.rows.run(OWNER, id).await?)
    }

    fn is_own(&self, row: &RunRow) -> bool {
        row.queue.as_ref().is_some_and(|queue| self.queues.includes(queue))
    }

    /// The queue to offer so as to continue a turn. A server's turn is left to the server, and one
    /// that was stored with no queue is given one.
    fn queue_of(&self, row: &RunRow) -> Option<String> {
        match &row.queue {
            _ if row.info.agent != self.agent.name() => None,
            Some(queue) => is_python(queue).then(|| queue.clone()),
            None => Some(self.queues.new_queue()),
        }
    }

    /// A command wakes a turn that is paused, or that pauses before the command is stored.
    fn queue_if_woken(&self, row: &RunRow) -> Option<String> {
        let status = row.info.status;
        let may_wake =
            status == RunStatus::Paused || status == RunStatus::Running && self.is_own(row);
        self.queue_of(row).filter(|_| may_wake)
    }

    /// Makes a request with `queue` on offer, and keeps the offer until the request's run rests.
    /// All of it is a task of its own, so that a caller who stops waiting strands no turn.
    async fn drive<F>(
        &self,
        queue: Option<String>,
        request: impl FnOnce(Tenant) -> F + Send + 'static,
    ) -> Result<RunInfo, HostError>
    where
        F: Future<Output = Result<RunInfo, HostError>> + Send,
    {
        let Some(queue) = queue else { return request(self.tenant().clone()).await };
        let (worker, (answer, answered)) = (self.clone(), tokio::sync::oneshot::channel());
        self.connection.tasks.spawn(self.caller.0.scope(async move {
            let offer = worker.connection.host.offer(queue.clone(), worker.agent.clone());
            let outcome = request(worker.tenant().clone().in_queue(queue)).await;
            let id = outcome.as_ref().ok().map(|run| run.id.clone());
            answer.send(outcome).ok();
            if let Some(id) = id {
                worker.wait(&id).await;
            }
            // Even if this request was refused, the host may have taken the turn under its offer. The
            // turn's tools then need the caller, which lives as long as `worker`.
            offer.end().await;
        }));
        answered.await.unwrap_or(Err(HostError::ShuttingDown))
    }

    /// Until the run pauses, ends or is deleted, or the store is closed. It outlasts an outage.
    async fn wait(&self, id: &RunId) {
        while let Err(error) = self.tenant().wait(id).await
            && error.code() == "store_unavailable"
            && !self.connection.closing.is_cancelled()
        {
            sleep(RECOVERY_INTERVAL).await;
        }
    }
}
