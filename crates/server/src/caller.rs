//! What a caller may do. Every transport reaches the host through here.

use runstream_host::{Host, HostError, NewRun, NewSession, Reader, SessionReader, Tenant};
use runstream_protocol::{
    Decision, Input, Message, PartKind, Role, RunId, RunOptions, SessionId, Timestamp,
    api::{AgentInfo, OnBusy, RunInfo, SessionInfo, SessionUpdate},
};
use sha2::{Digest, Sha256};

use crate::{
    auth::{Grant, Key, Scope, Subject, now},
    bodies::{
        ForkRequest, InputBody, RegenerateRequest, ResumeRequest, SendRequest, StartRequest,
        SteerRequest,
    },
    error::{ApiError, Code},
    fairness::Admission,
    references::Expander,
};

type Result<T> = std::result::Result<T, ApiError>;

/// The holder of an API key, or of a token that one minted.
pub(crate) struct Caller {
    /// For a token it is redacted, which keeps the owner's data out of every route and format.
    /// For a user's token, it also reaches nothing but that user's sessions.
    tenant: Tenant,
    key: Key,
    grant: Option<Grant>,
    pub(crate) admission: Admission,
}

impl Caller {
    pub(crate) fn new(host: &Host, key: Key, grant: Option<Grant>, admission: Admission) -> Self {
        let mut tenant = host.tenant(key.owner.clone());
        if let Some(Grant { subject, user, .. }) = &grant {
            tenant = user.iter().cloned().fold(tenant.redacted(), Tenant::for_user);
            if let Subject::User { agents, .. } = subject {
                tenant = tenant.only_sessions_of(agents.clone());
            }
        }
        Self { tenant, key, grant, admission }
    }

    /// Has a key act for the user that its request names, if any. A token can name only its own.
    pub(crate) fn for_user(mut self, user: Option<String>) -> Result<Self> {
        match user {
            Some(user) if self.grant.is_none() => self.tenant = self.tenant.for_user(user),
            Some(user) if self.tenant.user() != Some(&user) => {
                return Err(ApiError::invalid("`user` is not the token's user. Leave it out."));
            }
            _ => {}
        }
        Ok(self)
    }

    /// Refuses the token of a user who has been erased since it was minted.
    pub(crate) async fn check_user(&self) -> Result<()> {
        match (self.subject(), self.tenant.user()) {
            (Some(Subject::User { since, .. }), Some(user))
                if self.tenant.user_since(user).await? != Some(*since) =>
            {
                Err(ApiError::new(Code::Unauthorized, "The token's user has been erased."))
            }
            _ => Ok(()),
        }
    }

    fn subject(&self) -> Option<&Subject> {
        self.grant.as_ref().map(|grant| &grant.subject)
    }

    pub(crate) fn expires(&self) -> Option<Timestamp> {
        self.grant.as_ref().map(|grant| grant.expires)
    }

    pub(crate) fn has_expired(&self) -> bool {
        self.expires().is_some_and(|expires| expires <= now())
    }

    pub(crate) fn expander(&self) -> Expander {
        Expander::new(&self.tenant)
    }

    pub(crate) fn key(&self) -> Result<&Key> {
        match self.grant {
            None => Ok(&self.key),
            Some(_) => Err(ApiError::needs_key()),
        }
    }

    /// All that the owner has, which only a key may reach.
    pub(crate) fn everything(&self) -> Result<&Tenant> {
        self.key().map(|_| &self.tenant)
    }

    /// Whether it is a key or a user's token, and so is not bound to one run or session.
    pub(crate) fn has_many_sessions(&self) -> bool {
        matches!(self.subject(), None | Some(Subject::User { .. }))
    }

    /// The way to the host, for making, listing and deleting the caller's sessions and runs.
    pub(crate) fn on_all(&self, scope: Scope) -> Result<&Tenant> {
        self.require(scope)?;
        let refusal = || ApiError::forbidden("This needs an API key or a user's token.");
        self.has_many_sessions().then_some(&self.tenant).ok_or_else(refusal)
    }

    /// The way to the host, for uploading and deleting files.
    pub(crate) async fn on_files(&self) -> Result<&Tenant> {
        match self.subject() {
            Some(Subject::Session(own, _)) => self.on_session(own, Scope::Send).await,
            Some(Subject::Run(_)) => Err(ApiError::forbidden("A token for one run has no files.")),
            _ => self.on_all(Scope::Send),
        }
    }

    /// The agents that it can make sessions with.
    pub(crate) fn agents(&self, host: &Host) -> Result<Vec<AgentInfo>> {
        self.on_all(Scope::Read)?;
        let mut all = host.agents();
        if let Some(Subject::User { agents, .. }) = self.subject() {
            all.retain(|agent| agents.contains(&agent.name));
        }
        Ok(all)
    }

    /// The agents that it can talk to, which for a session's token is that session's.
    pub(crate) async fn agent_names(&self, host: &Host) -> Result<Vec<String>> {
        match self.only_session() {
            Some(id) => Ok(vec![self.session(id).await?.agent]),
            None => Ok(self.agents(host)?.into_iter().map(|agent| agent.name).collect()),
        }
    }

    /// The session that its token is bound to.
    pub(crate) fn only_session(&self) -> Option<&SessionId> {
        match self.subject() {
            Some(Subject::Session(own, _)) => Some(own),
            _ => None,
        }
    }

    /// A token for one session is told of no agent. Its session says which is its own.
    pub(crate) fn check_agent(&self, host: &Host, name: &str) -> Result<()> {
        match self.subject() {
            None => Ok(host.agent(name).map(drop)?),
            Some(Subject::User { agents, .. }) if agents.iter().all(|agent| agent != name) => {
                Err(HostError::UnknownAgent { name: name.into(), known: agents.clone() }.into())
            }
            Some(_) => Ok(()),
        }
    }

    pub(crate) fn require(&self, scope: Scope) -> Result<()> {
        match &self.grant {
            Some(_) if self.has_expired() => Err(ApiError::token_expired()),
            Some(grant) if !grant.scopes.contains(&scope) => {
                let scope = format!("{scope:?}").to_lowercase();
                Err(ApiError::forbidden(format!("The token does not have the scope `{scope}`.")))
            }
            _ => Ok(()),
        }
    }

    /// The way to the host, for doing this to that session.
    pub(crate) async fn on_session(&self, id: &SessionId, scope: Scope) -> Result<&Tenant> {
        self.require(scope)?;
        match self.subject() {
            None | Some(Subject::User { .. }) => Ok(&self.tenant),
            Some(Subject::Session(own, made)) if own == id => {
                let is_same = self.tenant.session(id).await?.created_at == *made;
                is_same
                    .then_some(&self.tenant)
                    .ok_or_else(|| HostError::UnknownSession(id.clone()).into())
            }
            Some(_) => Err(ApiError::forbidden("The token is not for this session.")),
        }
    }

    /// The way to the host, for doing this to that run. A token is not told whether the run exists.
    pub(crate) async fn on_run(&self, id: &RunId, scope: Scope) -> Result<&Tenant> {
        self.require(scope)?;
        let covered = match self.subject() {
            None | Some(Subject::User { .. }) => true,
            Some(Subject::Run(own)) => own == id,
            Some(Subject::Session(own, made)) => match self.tenant.session_has_run(own, id).await {
                Err(HostError::UnknownSession(_) | HostError::UnknownRun(_)) => false,
                has_run => has_run? && self.tenant.session(own).await?.created_at == *made,
            },
        };
        let refusal = || ApiError::forbidden("The token is not for this run.");
        covered.then_some(&self.tenant).ok_or_else(refusal)
    }

    /// Its events hold references, for [`Self::expander`].
    pub(crate) async fn read(&self, id: &RunId, after: u64, deltas: bool) -> Result<Reader> {
        let tenant = self.on_run(id, Scope::Read).await?.clone().by_reference();
        let reader = tenant.read(id, after).await?;
        Ok(if deltas { reader } else { reader.without_replaced_deltas() })
    }

    /// Its entries hold references, for [`Self::expander`].
    pub(crate) async fn read_session(
        &self,
        id: &SessionId,
        after: Option<&str>,
        deltas: bool,
    ) -> Result<SessionReader> {
        let tenant = self.on_session(id, Scope::Read).await?.clone().by_reference();
        let reader = tenant.read_session(id, after).await?;
        Ok(if deltas { reader } else { reader.without_replaced_deltas() })
    }

    pub(crate) async fn start(
        &self,
        agent: &str,
        request: StartRequest,
        idempotency_key: Option<&str>,
    ) -> Result<RunInfo> {
        let run = NewRun::new(agent, request.input)
            .history(request.history.unwrap_or_default())
            .options(request.options.unwrap_or_default())
            .context(request.context)
            .files(request.files.unwrap_or_default())
            .idempotency_key(idempotency_key.map(str::to_owned));
        let run = request.user.into_iter().fold(run, NewRun::user);
        Ok(self.everything()?.start(run).await?.run)
    }

    pub(crate) async fn send(
        &self,
        id: &SessionId,
        request: SendRequest,
        idempotency_key: Option<&str>,
    ) -> Result<RunInfo> {
        let run = NewRun::in_session(id.clone(), self.sendable(request.input)?)
            .parent(request.parent)
            .files(request.files.unwrap_or_default())
            .options(request.options.unwrap_or_default())
            .context(request.context)
            .on_busy(request.on_busy.unwrap_or_default());
        self.start_turn(id, run, idempotency_key).await
    }

    pub(crate) async fn regenerate(
        &self,
        id: &RunId,
        request: RegenerateRequest,
        idempotency_key: Option<&str>,
    ) -> Result<RunInfo> {
        let session = match self.subject() {
            None => request.session_id,
            Some(Subject::Session(own, _)) => request.session_id.or_else(|| Some(own.clone())),
            Some(Subject::User { .. }) => {
                let own = self.on_run(id, Scope::Send).await?.run(id).await?.session_id;
                Some(request.session_id.or(own).ok_or_else(|| HostError::UnknownRun(id.clone()))?)
            }
            Some(Subject::Run(_)) => {
                return Err(ApiError::forbidden("A token for one run cannot start another."));
            }
        };
        let tenant = self.on_run(id, Scope::Send).await?;
        let changes = request.options.unwrap_or_default();
        let mut run = NewRun::regenerate(id.clone())
            .options(changes.options)
            .on_busy(request.on_busy.unwrap_or_default());
        run.default_options = changes.defaults;
        match session {
            Some(session) => self.start_turn(&session, run, idempotency_key).await,
            None => {
                let run = run.idempotency_key(idempotency_key.map(str::to_owned));
                Ok(tenant.start(run).await?.run)
            }
        }
    }

    /// Starts `run` in this session, if the caller may set all that it sets. Its input is taken
    /// as it is, so it must hold nothing from a token but user messages.
    pub(crate) async fn start_turn(
        &self,
        id: &SessionId,
        run: NewRun,
        idempotency_key: Option<&str>,
    ) -> Result<RunInfo> {
        let key = idempotency_key.map(|key| self.own_key(id.as_str(), key));
        self.start_turn_as(id, run, key).await
    }

    /// The run that [`Self::start_turn_as`] was given this key for.
    pub(crate) async fn run_started_as(&self, key: &str) -> Result<Option<RunId>> {
        Ok(self.tenant.run_with_key(key).await?.map(|run| run.id))
    }

    /// As [`Self::start_turn`], with an idempotency key that no other caller can foresee.
    pub(crate) async fn start_turn_as(
        &self,
        id: &SessionId,
        run: NewRun,
        key: Option<String>,
    ) -> Result<RunInfo> {
        let tenant = self.on_session(id, Scope::Send).await?;
        if run.target.on_busy == OnBusy::Interrupt {
            self.require(Scope::Cancel)?;
        }
        let mut only_fields = RunOptions::default();
        only_fields.fields.clone_from(&run.options.fields);
        let sets_others =
            run.options != only_fields || run.default_options.keys().any(|name| name != "fields");
        if self.grant.is_some() && (run.context.is_some() || sets_others) {
            let why = "A token cannot set `context` or `options`, other than `options.fields`.";
            return Err(ApiError::forbidden(why));
        }
        Ok(self.visible(tenant.start(run.session(id.clone()).idempotency_key(key)).await?.run))
    }

    pub(crate) async fn steer(
        &self,
        id: &RunId,
        request: SteerRequest,
        idempotency_key: Option<&str>,
    ) -> Result<RunInfo> {
        let input = self.sendable(request.input)?;
        let key = idempotency_key.map(|key| self.own_key(id.as_str(), key));
        Ok(self.visible(self.on_run(id, Scope::Send).await?.steer_once(id, input, key).await?))
    }

    pub(crate) async fn withdraw(&self, id: &RunId, steering_id: u64) -> Result<RunInfo> {
        Ok(self.visible(self.on_run(id, Scope::Send).await?.withdraw(id, steering_id).await?))
    }

    pub(crate) async fn resume(&self, id: &RunId, request: ResumeRequest) -> Result<RunInfo> {
        let mut decisions = request.decisions.iter().map(|call| &call.decision);
        let only_answers = decisions.all(|decision| matches!(decision, Decision::Answer { .. }));
        let may_send = self.require(Scope::Send).is_ok();
        let scope = if only_answers && may_send { Scope::Send } else { Scope::Approve };
        Ok(self.visible(self.on_run(id, scope).await?.decide(id, request.decisions).await?))
    }

    pub(crate) async fn cancel(&self, id: &RunId) -> Result<RunInfo> {
        Ok(self.visible(self.on_run(id, Scope::Cancel).await?.cancel(id).await?))
    }

    pub(crate) async fn cancel_session(&self, id: &SessionId) -> Result<Option<RunInfo>> {
        let run = self.on_session(id, Scope::Cancel).await?.cancel_session(id).await?;
        Ok(run.map(|run| self.visible(run)))
    }

    pub(crate) async fn session(&self, id: &SessionId) -> Result<SessionInfo> {
        Ok(self.on_session(id, Scope::Read).await?.session(id).await?)
    }

    pub(crate) async fn create_session(&self, session: NewSession) -> Result<SessionInfo> {
        Ok(self.visible_session(self.on_all(Scope::Send)?.create_session(session).await?))
    }

    pub(crate) async fn update_session(
        &self,
        id: &SessionId,
        update: SessionUpdate,
    ) -> Result<SessionInfo> {
        let tenant = self.on_session(id, Scope::Send).await?;
        Ok(self.visible_session(tenant.update_session(id, update).await?))
    }

    pub(crate) async fn fork(
        &self,
        id: &SessionId,
        request: ForkRequest,
        idempotency_key: Option<&str>,
    ) -> Result<SessionInfo> {
        let key = idempotency_key.map(|key| self.own_key(id.as_str(), key));
        let fork = self.on_all(Scope::Send)?.fork_session_once(id, request.from, key).await?;
        Ok(self.visible_session(fork))
    }

    fn may_read(&self) -> bool {
        self.grant.as_ref().is_none_or(|grant| grant.scopes.contains(&Scope::Read))
    }

    /// A token's idempotency key holds only for that run or session, so that one end user cannot
    /// use up the keys of another, or of the owner.
    pub(crate) fn own_key(&self, target: &str, key: &str) -> String {
        if self.grant.is_none() || key.is_empty() {
            return key.to_owned();
        }
        hex::encode(Sha256::digest(format!("{target}\n{key}")))
    }

    /// The run as this caller may see it in the answer to a command.
    fn visible(&self, run: RunInfo) -> RunInfo {
        if self.may_read() {
            return run;
        }
        RunInfo::new(run.id, run.agent, run.session_id, run.status, run.created_at)
    }

    /// The session as this caller may see it in the answer to a command.
    fn visible_session(&self, mut session: SessionInfo) -> SessionInfo {
        if !self.may_read() {
            (session.title, session.head, session.active_run_id) = (None, None, None);
            session.pending = false;
            session.metadata.clear();
        }
        session
    }

    fn sendable(&self, input: InputBody) -> Result<Vec<Message>> {
        let messages = Input::from(input).into_messages();
        let from_user = |message: &Message| {
            message.role == Role::User
                && message.parts.iter().all(|part| {
                    part.provider.is_none()
                        && matches!(part.kind, PartKind::Text { .. } | PartKind::File(_))
                })
        };
        if self.grant.is_some() && !messages.iter().all(from_user) {
            return Err(ApiError::forbidden(
                "A token can send only user messages of text and files.",
            ));
        }
        Ok(messages)
    }
}
