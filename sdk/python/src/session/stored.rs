//! A conversation in a store, which other processes may share.

use std::sync::Arc;

use futures_util::{TryFutureExt, TryStreamExt};
use pyo3::prelude::*;
use runstream::{
    EventKind, HostError, MessageQuery, NewRun, NewSession, ResumeReason, RunId, RunInfo, RunQuery,
    RunStatus, SessionId, SessionInfo, SessionUpdate, Tenant,
};
use runstream_agent::{Caller, new_session_id};
use serde_json::{Map, Value, json};

use super::{
    Request, SessionReader, Store, Worker, queue::Queues, run_not_found, store::Connection,
};
use crate::{
    agent::{Agent, LazyAgent},
    calls::CallerGuard,
    hosted::{Backend, HostedRun, Window, outcome_of_state},
    job::{Channel, Job},
    outcome::{Failure, Outcome, read},
    process::Owned,
    turn::{Attachment, Turn},
};

#[pyclass(frozen, module = "runstream._native")]
#[derive(Clone)]
pub(crate) struct StoredSession {
    agent: Arc<Owned<Arc<LazyAgent>>>,
    store: Store,
    id: SessionId,
    /// With one, a session of this id that is another's cannot be reached.
    user: Option<String>,
    /// What the session is given when it is made.
    metadata: Map<String, Value>,
}

/// Python keeps each `caller` alive until it is told to release it.
#[pymethods]
impl StoredSession {
    #[new]
    fn new(
        agent: &Agent,
        store: &Store,
        id: Option<&str>,
        user: Option<String>,
        metadata: &str,
    ) -> PyResult<Self> {
        Ok(Self {
            agent: Arc::new(Owned::new(agent.0.clone())),
            store: store.clone(),
            id: id.map_or_else(new_session_id, SessionId::from),
            user,
            metadata: read(metadata)?,
        })
    }

    #[getter]
    fn id(&self) -> &str {
        self.id.as_str()
    }

    #[getter]
    fn user(&self) -> Option<&str> {
        self.user.as_deref()
    }

    /// With `detach`, Python only watches the turn that it starts.
    fn start(
        &self,
        caller: u64,
        turn: &str,
        files: Vec<Attachment>,
        detach: bool,
    ) -> PyResult<Job> {
        let (session, mut turn) = (self.clone(), read::<Turn>(turn)?);
        let guard = CallerGuard(Caller(caller));
        let is_new = turn.is_new();
        let is_observer = detach || !is_new && turn.decisions.is_empty();
        let job = Job::new(caller, async move |channel: Arc<Channel>| {
            turn.attach(&session.agent, &files).await?;
            let worker = session.worker(guard).await?;
            if !is_new {
                return session.resume(worker, turn, detach, &channel).await;
            }
            if !session.metadata.is_empty() {
                session.create().await?;
            }
            let run = worker.start(session.new_run(worker.tenant(), turn).await?).await?;
            follow(worker, run.id, Window { after: 0, ends_at_pause: true }, &channel).await
        });
        Ok(if is_observer { job.observing() } else { job })
    }

    /// The events of one of its runs: by default the unfinished one, or else the head.
    fn attach(&self, caller: u64, run: Option<&str>, after: u64) -> Job {
        let (session, run, guard) =
            (self.clone(), run.map(RunId::from), CallerGuard(Caller(caller)));
        let job = Job::new(caller, async move |channel: Arc<Channel>| {
            let worker = session.worker(guard).await?;
            let run = match run {
                Some(run) => session.own_run(worker.tenant(), &run).await?.id,
                None => {
                    let info = session.info(worker.tenant()).await?;
                    let latest = info.and_then(|info| info.active_run_id.or(info.head));
                    latest.ok_or_else(|| {
                        Failure::request("run_not_found", "The session has no turn.")
                    })?
                }
            };
            follow(worker, run, Window { after, ends_at_pause: false }, &channel).await
        });
        job.observing()
    }

    fn follow(&self, after: Option<String>) -> SessionReader {
        let session = self.clone();
        let open = async move {
            // A cursor is of a session that was stored. If that has been deleted, it stays so.
            let tenant = match after.as_deref() {
                None | Some("current") => session.create().await?,
                Some(_) => session.store.connect().await?.tenant,
            };
            let reader = tenant.read_session(&session.id, after.as_deref()).await?;
            let events = reader.into_events().map_ok(|(cursor, event)| (cursor.to_string(), event));
            Outcome::Ok(events.map_err(Failure::from))
        };
        SessionReader::new(open.try_flatten_stream())
    }

    fn request(&self, caller: u64, request: &str) -> PyResult<Job> {
        let (session, request, guard) = (self.clone(), read(request)?, CallerGuard(Caller(caller)));
        Ok(Job::once(async move { session.answer(session.worker(guard).await?, request).await }))
    }

    /// Gives the id of a new session that goes on from this run, or from the head.
    fn fork(&self, run: Option<&str>) -> Job {
        let (session, from) = (self.clone(), run.map(RunId::from));
        Job::once(async move {
            Ok(json!(session.create().await?.fork_session(&session.id, from).await?.id))
        })
    }
}

impl StoredSession {
    async fn connect(&self) -> Outcome<Connection> {
        let mut connection = self.store.connect().await?;
        if let Some(user) = self.user.as_deref() {
            connection.tenant = connection.tenant.for_user(user);
        }
        Ok(connection)
    }

    async fn worker(&self, caller: CallerGuard) -> Outcome<Worker> {
        Ok(Worker::new(self.connect().await?, self.agent.built()?, caller))
    }

    /// `None` until something has been stored under its id.
    async fn info(&self, tenant: &Tenant) -> Outcome<Option<SessionInfo>> {
        match tenant.session(&self.id).await {
            Err(HostError::UnknownSession(_)) => Ok(None),
            found => Ok(Some(found?)),
        }
    }

    /// Stores the session, if no turn has yet.
    async fn create(&self) -> Outcome<Tenant> {
        let (connection, agent) = (self.connect().await?, self.agent.built()?);
        if self.info(&connection.tenant).await?.is_none() {
            // A host makes sessions only for an agent that it is offered.
            let queue = Queues::of(&agent).new_queue();
            let new =
                NewSession::new(agent.name()).id(self.id.clone()).metadata(self.metadata.clone());
            let _offer = connection.host.offer(queue.clone(), agent);
            connection.tenant.clone().in_queue(queue).create_session(new).await?;
        }
        Ok(connection.tenant)
    }

    async fn own_run(&self, tenant: &Tenant, id: &RunId) -> Outcome<RunInfo> {
        match tenant.session_has_run(&self.id, id).await {
            Ok(true) => Ok(tenant.run(id).await?),
            Ok(false) | Err(HostError::UnknownSession(_)) => Err(run_not_found(id)),
            Err(error) => Err(error.into()),
        }
    }

    async fn active_run(&self, tenant: &Tenant) -> Outcome<Option<RunId>> {
        Ok(self.info(tenant).await?.and_then(|info| info.active_run_id))
    }

    async fn unfinished_run(&self, tenant: &Tenant) -> Outcome<RunId> {
        let none = || Failure::request("invalid_run", "The session has no unfinished turn.");
        self.active_run(tenant).await?.ok_or_else(none)
    }

    async fn new_run(&self, tenant: &Tenant, mut turn: Turn) -> Outcome<NewRun> {
        if let Some(id) = &turn.edit {
            turn.parent = self.own_run(tenant, id).await?.parent.into();
        }
        let request = turn.into_stored().session(self.id.clone());
        match &request.regenerates {
            Some(id) => self.own_run(tenant, id).await.map(drop).and(Ok(request)),
            None => Ok(request.agent(self.agent.built()?.name())),
        }
    }

    /// Continues the unfinished turn. One that is live elsewhere is only watched.
    async fn resume(&self, worker: Worker, turn: Turn, detach: bool, channel: &Channel) -> Outcome {
        let id = self.unfinished_run(worker.tenant()).await?;
        let RunInfo { status, last_seq, .. } = worker.tenant().run(&id).await?;
        let hosted = HostedRun::new(Backend::Store(worker.clone()), id.clone());
        let mut window = Window { after: last_seq, ends_at_pause: true };
        let mut is_adopted = false;
        if !turn.decisions.is_empty() {
            channel.set_observer(detach || status == RunStatus::Running);
            hosted.decide(turn.decisions).await?;
        } else if status == RunStatus::Paused || status.is_finished() {
            // Its last event says where it stands.
            window.after = last_seq.saturating_sub(1);
        } else {
            is_adopted = worker.adopt(&id).await.map(|_| !detach)?;
        }
        let events = worker.tenant().read(&id, 0).await?.into_events().inspect_ok(|event| {
            // It has lost its process, so it is now this reader's.
            if let EventKind::RunResumed { reason, .. } = event.kind
                && (is_adopted && event.seq > last_seq && reason != ResumeReason::Input)
            {
                channel.set_observer(false);
            }
        });
        outcome_of_state(hosted.forward_events(events, window, channel).await?)
    }

    async fn answer(&self, worker: Worker, request: Request) -> Outcome {
        let (tenant, id) = (worker.tenant(), &self.id);
        match request {
            Request::Info => return self.describe(tenant).await,
            Request::History => return self.history(tenant).await,
            Request::Runs => return self.runs(tenant).await,
            Request::Pending => {
                let Some(run) = self.active_run(tenant).await? else { return Ok(json!([])) };
                return Ok(json!(tenant.run(&run).await?.pending));
            }
            Request::Switch(head) => self.update(SessionUpdate::new().head(head)).await?,
            Request::Rename(title) => self.update(SessionUpdate::new().title(title)).await?,
            Request::SetMetadata(all) => self.update(SessionUpdate::new().metadata(all)).await?,
            Request::Delete => match tenant.delete_session(id).await {
                Ok(()) | Err(HostError::UnknownSession(_)) => {}
                Err(error) => return Err(error.into()),
            },
            Request::Cancel => {
                if let Some(run) = self.active_run(tenant).await? {
                    worker.cancel(&run).await?;
                }
            }
            Request::Steer(messages) => {
                worker.steer(&self.unfinished_run(tenant).await?, messages).await?;
            }
            Request::Decide(decisions) => {
                worker.decide(&self.unfinished_run(tenant).await?, decisions).await?;
            }
        }
        Ok(Value::Null)
    }

    async fn update(&self, update: SessionUpdate) -> Outcome<()> {
        self.create().await?.update_session(&self.id, update).await?;
        Ok(())
    }

    async fn describe(&self, tenant: &Tenant) -> Outcome {
        let info = self.info(tenant).await?;
        let info = info.as_ref();
        Ok(json!({
            "id": self.id,
            "agent": info.map_or(self.agent.built()?.name(), |info| &info.agent),
            "user": info.map_or(&self.user, |info| &info.user),
            "metadata": info.map_or(&self.metadata, |info| &info.metadata),
            "title": info.map(|info| &info.title),
            "head": info.map(|info| &info.head),
            "active_run_id": info.map(|info| &info.active_run_id),
        }))
    }

    async fn history(&self, tenant: &Tenant) -> Outcome {
        let (mut history, mut query) = (Vec::new(), MessageQuery::default());
        // The head may move between pages.
        query.head = self.info(tenant).await?.and_then(|info| info.head);
        let mut has_more = query.head.is_some();
        while has_more {
            let page = tenant.messages(&self.id, query.clone()).await?;
            history.extend(page.data.into_iter().filter(|it| !it.waiting).map(|it| it.message));
            (has_more, query.cursor) = (page.next_cursor.is_some(), page.next_cursor);
        }
        Ok(json!(history))
    }

    /// Those of every branch, oldest first.
    async fn runs(&self, tenant: &Tenant) -> Outcome {
        let (mut runs, mut query) = (Vec::new(), RunQuery::default());
        query.session_id = Some(self.id.clone());
        let mut has_more = self.info(tenant).await?.is_some();
        while has_more {
            let page = tenant.runs(query.clone()).await?;
            runs.extend(page.data.into_iter().filter(|run| !run.withdrawn));
            (has_more, query.cursor) = (page.next_cursor.is_some(), page.next_cursor);
        }
        runs.reverse();
        Ok(json!(runs))
    }
}

/// The whole log is read, since the result is its fold.
async fn follow(worker: Worker, id: RunId, window: Window, channel: &Channel) -> Outcome {
    let events = worker.tenant().read(&id, 0).await?.into_events();
    let hosted = HostedRun::new(Backend::Store(worker), id);
    outcome_of_state(hosted.forward_events(events, window, channel).await?)
}
