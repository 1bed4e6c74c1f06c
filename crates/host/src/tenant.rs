use std::sync::Arc;

use runstream_agent::{new_run_id, new_session_id};
use runstream_protocol::{
    AskMode, Decision, Input, RunId, SessionId,
    api::{
        CallDecision, MessageQuery, OnBusy, Page, RunInfo, RunQuery, RunStatus, SessionInfo,
        SessionMessage, SessionQuery,
    },
    legal_history,
};
use runstream_store::{Command, IdempotencyKey, Refusal, Store, StoreError, Submission};

use crate::{
    Host, HostError, NewRun, NewSession, Reader, Started,
    checks::{check_options, check_session_id, encode, idempotency_key, invalid, steering},
    driver::Request,
    joining::may_steer,
    logs,
    node::Phase,
    patience::through_outage,
    redact::Redact,
    workspaces::OF_SESSION,
};

/// One owner's runs and sessions. A change is on disk when its method returns, and one whose wait
/// is abandoned is made whole or not at all.
#[derive(Clone, Debug)]
pub struct Tenant {
    host: Host,
    owner: Arc<str>,
    redacts: bool,
}

impl Tenant {
    pub(crate) fn new(host: Host, owner: Arc<str>) -> Self {
        Self { host, owner, redacts: false }
    }

    /// The same runs and sessions as an end user may see them: without `context`, instructions or
    /// the details of failures. A session that it sends to gets a workspace of its own.
    #[must_use]
    pub fn redacted(self) -> Self {
        Self { redacts: true, ..self }
    }

    /// Whose they are.
    pub fn owner(&self) -> &str {
        &self.owner
    }

    /// Starts a run, or sends a message to a session. The run goes on whether or not it is read.
    pub async fn start(&self, request: NewRun) -> Result<Started, HostError> {
        if request.on_busy != OnBusy::Steer {
            return self.submit(request).await;
        }
        loop {
            match self.submit(request.clone()).await {
                Err(HostError::SessionBusy(_)) => {}
                outcome => return outcome,
            }
        }
    }

    /// Steering for a session that looked idle is refused if a run has begun there since, so that
    /// it can be judged against that run.
    async fn submit(&self, request: NewRun) -> Result<Started, HostError> {
        let node = &self.host.node;
        if node.phase() != Phase::Serving {
            return Err(HostError::ShuttingDown);
        }
        let submission = self.submission(request).await?;
        let id = submission.id.clone();
        node.adopt(&id);
        let admitted = self.wrote(self.store().submit(submission).await);
        if !admitted.as_ref().is_ok_and(|admitted| admitted.run.id == id) {
            node.disown(&id);
        }
        let admitted = admitted?;
        let run = self.shown(Ok(admitted.run.clone()))?;
        if admitted.run.id != id {
            node.adopt_unfinished(&admitted.run);
        }
        Ok(Started { run, repeated: admitted.repeated, steered: admitted.steered })
    }

    /// One run.
    pub async fn run(&self, id: &RunId) -> Result<RunInfo, HostError> {
        self.shown(self.store().run(&self.owner, id).await)
    }

    /// A page of runs, newest first.
    pub async fn runs(&self, query: RunQuery) -> Result<Page<RunInfo>, HostError> {
        self.shown(self.store().runs(&self.owner, query).await)
    }

    /// Tells the run to stop, and returns before it has. A run that has ended stays as it is.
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
        self.command(id, decisions.into_iter().map(Command::Decide).collect(), None).await
    }

    /// Sends a message into the run, to join at its next step. Several become one.
    pub async fn steer(&self, id: &RunId, input: impl Into<Input>) -> Result<RunInfo, HostError> {
        self.steer_once(id, input, None).await
    }

    /// As [`Tenant::steer`], and a repeat with the same idempotency key sends nothing, even after the
    /// run has ended. These keys and those of [`NewRun::idempotency_key`] are one set.
    pub async fn steer_once(
        &self,
        id: &RunId,
        input: impl Into<Input>,
        key: Option<String>,
    ) -> Result<RunInfo, HostError> {
        let message = steering(input.into().into_messages())?;
        let key = idempotency_key(key, &(id, &message))?;
        self.command(id, vec![Command::Steer(message)], key).await
    }

    /// Waits until the run has ended or paused.
    pub async fn wait(&self, id: &RunId) -> Result<RunInfo, HostError> {
        self.wait_until(id, |status| status.is_finished() || status == RunStatus::Paused).await
    }

    /// Has a host that does not [`recover`](crate::HostBuilder::recover) continue this run.
    pub async fn adopt(&self, id: &RunId) -> Result<RunInfo, HostError> {
        self.run(id).await.inspect(|run| self.host.node.adopt_unfinished(run))
    }

    /// A reader of the events that follow `after`; 0 is the start.
    pub async fn read(&self, id: &RunId, after: u64) -> Result<Reader, HostError> {
        let feed = self.host.node.feeds.get(id);
        let tip = feed.watch();
        Ok(Reader::new(self.host.clone(), self.run(id).await?, (feed, tip), after, self.redacts))
    }

    /// Makes a session.
    pub async fn create_session(&self, session: NewSession) -> Result<SessionInfo, HostError> {
        let agent = self.host.agent(&session.agent)?.name();
        let id = session.id.unwrap_or_else(new_session_id);
        check_session_id(&id)?;
        encode(&session.context)?;
        let made = self.store().create_session(&self.owner, &id, agent, session.context).await;
        self.shown(Ok(self.wrote(made)?))
    }

    /// One session.
    pub async fn session(&self, id: &SessionId) -> Result<SessionInfo, HostError> {
        self.shown(self.store().session(&self.owner, id).await)
    }

    /// A page of sessions, the most recently used first.
    pub async fn sessions(&self, query: SessionQuery) -> Result<Page<SessionInfo>, HostError> {
        self.shown(self.store().sessions(&self.owner, query).await)
    }

    /// A page of a session's messages, oldest first. An unfinished run gives its whole steps so far.
    pub async fn messages(
        &self,
        id: &SessionId,
        query: MessageQuery,
    ) -> Result<Page<SessionMessage>, HostError> {
        let turns = self.shown(self.store().turns(&self.owner, id, query).await)?;
        let mut messages = Vec::new();
        for turn in &turns.data {
            messages.extend(logs::messages_of(turn)?);
        }
        Ok(Page::new(messages, turns.next_cursor))
    }

    /// Cancels the run whose turn it is, if there is one. Queued runs then take theirs.
    pub async fn cancel_session(&self, id: &SessionId) -> Result<Option<RunInfo>, HostError> {
        match self.session(id).await?.active_run_id {
            Some(run) => self.cancel(&run).await.map(Some),
            None => Ok(None),
        }
    }

    /// Cancels the session's unfinished runs, waits for them to end, and erases it with all its runs.
    /// If the wait is abandoned, they stay cancelled and nothing is erased.
    pub async fn delete_session(&self, id: &SessionId) -> Result<(), HostError> {
        loop {
            let unfinished = self.wrote(self.store().delete_session(&self.owner, id).await)?;
            if unfinished.is_empty() {
                self.host.node.workspaces.tidy_session(self.store(), &self.owner, id).await;
                return Ok(());
            }
            unfinished.iter().for_each(|run| self.host.node.adopt(run));
            for run in &unfinished {
                match self.wait_until(run, RunStatus::is_finished).await {
                    Ok(_) | Err(HostError::UnknownRun(_)) => {}
                    Err(error) => return Err(error),
                }
            }
        }
    }

    fn store(&self) -> &dyn Store {
        &*self.host.node.store
    }

    fn wrote<T>(&self, outcome: Result<T, StoreError>) -> Result<T, HostError> {
        let outcome = outcome.inspect_err(|error| self.host.node.note_failure(error));
        outcome.map_err(|error| self.shown_error(error))
    }

    /// All that is read from the store for the caller goes through here.
    fn shown<T: Redact>(&self, read: Result<T, StoreError>) -> Result<T, HostError> {
        let read = if self.redacts { read.and_then(T::redact) } else { read };
        read.map_err(|error| self.shown_error(error))
    }

    fn shown_error(&self, error: impl Into<HostError>) -> HostError {
        if self.redacts { error.into().redacted() } else { error.into() }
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
        let run = self.run(id).await?;
        edits.retain(|(call, _)| run.pending.iter().any(|request| request.call_id == **call));
        let Some(agent) = self.host.node.agent_in(run.session_id.as_ref(), &run.agent) else {
            return Ok(());
        };
        let events = logs::checkpoint_events(self.store(), id, run.last_seq).await;
        let events = events.map_err(|error| self.shown_error(error))?;
        let state = logs::fold(id, Vec::new(), &events);
        edits.into_iter().try_for_each(|(call, arguments)| {
            agent.check_edit(&state, call, arguments).map_err(|why| {
                invalid(format!("The `arguments` for call `{call}` do not fit its tool: {why}."))
            })
        })
    }

    async fn command(
        &self,
        id: &RunId,
        commands: Vec<Command>,
        key: Option<IdempotencyKey>,
    ) -> Result<RunInfo, HostError> {
        encode(&commands)?;
        let run = self.wrote(self.store().command(&self.owner, id, commands, key).await);
        self.shown(Ok(run.inspect(|run| self.host.node.adopt_unfinished(run))?))
    }

    async fn wait_until(
        &self,
        id: &RunId,
        rests: fn(RunStatus) -> bool,
    ) -> Result<RunInfo, HostError> {
        let feed = self.host.node.feeds.get(id);
        let mut tip = feed.watch();
        loop {
            let (releases, closed) = (tip.borrow().releases, tip.borrow().closed);
            let run = self.shown(through_outage(|| self.store().run(&self.owner, id)).await)?;
            if rests(run.status) {
                return Ok(run);
            }
            if closed || tip.wait_for(|tip| tip.releases != releases || tip.closed).await.is_err() {
                return Err(HostError::ShuttingDown);
            }
        }
    }

    async fn submission(&self, request: NewRun) -> Result<Submission, HostError> {
        let key = idempotency_key(request.idempotency_key.clone(), &request)?;
        let NewRun { agent, session, input, history, mut options, context, on_busy, trace, .. } =
            request;
        if session.is_some() && !history.is_empty() {
            return Err(invalid("A session keeps its own history. Send only the new messages."));
        }
        let make_session = agent.is_some();
        let stored = match &session {
            Some(id) => self.session_for(id, make_session).await?,
            None => None,
        };
        let active = stored.as_ref().and_then(|one| one.active_run_id.clone());
        let (own_agent, own_context) = stored.map(|one| (one.agent, one.context)).unzip();
        let name = agent.or(own_agent).unwrap_or_default();
        let agent = self.host.node.agent_in(session.as_ref(), &name);
        let agent = &agent.map_or_else(|| self.host.agent(&name).cloned(), Ok)?;
        if options.ask == AskMode::Wait {
            options.ask = AskMode::Pause;
        }
        check_options(agent, &options)?;
        options.workspace = self.redacts.then(|| OF_SESSION.into());
        let input = legal_history(input);
        if input.is_empty() && history.is_empty() {
            return Err(invalid("The input is blank. Give the agent a prompt."));
        }
        let steers = session.is_some() && on_busy == OnBusy::Steer;
        let steering = steers.then(|| steering(input.clone())).transpose()?;
        let trace = trace.or_else(crate::current_trace);
        let request = Request { input, options, context: context.or(own_context.flatten()), trace };
        let joins = match (&session, &active) {
            (Some(id), Some(run)) if steers => {
                let joins = may_steer(self.store(), (&self.owner, id), run, &request).await;
                joins.map_err(|error| self.shown_error(error))?
            }
            _ => false,
        };
        Ok(Submission {
            owner: self.owner.clone(),
            id: new_run_id(),
            agent: agent.name().into(),
            session,
            make_session,
            on_busy: if steers && active.is_none() { OnBusy::Reject } else { on_busy },
            steering: steering.filter(|_| joins),
            steers_only: active,
            request: encode(&request)?,
            history: (!history.is_empty()).then(|| encode(&history)).transpose()?,
            key,
            max_queued: self.host.node.limits.queued,
        })
    }

    async fn session_for(
        &self,
        id: &SessionId,
        makes: bool,
    ) -> Result<Option<SessionInfo>, HostError> {
        match self.store().session(&self.owner, id).await {
            Err(StoreError::Refused(Refusal::UnknownSession(_))) if makes => {
                check_session_id(id).map(|()| None)
            }
            found => found.map(Some).map_err(|error| self.shown_error(error)),
        }
    }
}
