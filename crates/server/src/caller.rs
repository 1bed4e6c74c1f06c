//! What a caller may do. Every transport reaches the host through here.

use runstream_host::{Host, HostError, NewRun, Reader, SessionReader, Tenant};
use runstream_protocol::{
    Decision, Input, Message, PartKind, Role, RunId, RunOptions, SessionId, Timestamp,
    api::{OnBusy, RunInfo, SessionInfo, SessionUpdate},
};
use sha2::{Digest, Sha256};

use crate::{
    auth::{Grant, Key, Scope, Subject, now},
    bodies::{
        ForkRequest, InputBody, RegenerateRequest, ResumeRequest, SendRequest, StartRequest,
        SteerRequest,
    },
    error::ApiError,
    fairness::Admission,
    references::Expander,
};

type Result<T> = std::result::Result<T, ApiError>;

/// The holder of an API key, or of a token that one minted.
pub(crate) struct Caller {
    /// For a token it is redacted, which keeps the owner's data out of every route and format.
    tenant: Tenant,
    key: Key,
    grant: Option<Grant>,
    pub(crate) admission: Admission,
}

impl Caller {
    pub(crate) fn new(host: &Host, key: Key, grant: Option<Grant>, admission: Admission) -> Self {
        let tenant = host.tenant(key.owner.clone());
        let tenant = if grant.is_some() { tenant.redacted() } else { tenant };
        Self { tenant, key, grant, admission }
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
        match self.grant.as_ref().map(|grant| &grant.subject) {
            None => Ok(&self.tenant),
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
        let covered = match self.grant.as_ref().map(|grant| &grant.subject) {
            None => true,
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
            .idempotency_key(idempotency_key.map(str::to_owned));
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
        let session = match self.grant.as_ref().map(|grant| &grant.subject) {
            None => request.session_id,
            Some(Subject::Session(own, _)) => request.session_id.or_else(|| Some(own.clone())),
            Some(Subject::Run(_)) => {
                return Err(ApiError::forbidden("A token for one run cannot start another."));
            }
        };
        let tenant = self.on_run(id, Scope::Send).await?;
        let run = NewRun::regenerate(id.clone())
            .options(request.options.unwrap_or_default())
            .on_busy(request.on_busy.unwrap_or_default());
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
        let tenant = self.on_session(id, Scope::Send).await?;
        if run.on_busy == OnBusy::Interrupt {
            self.require(Scope::Cancel)?;
        }
        if self.grant.is_some() && (run.context.is_some() || run.options != RunOptions::default()) {
            return Err(ApiError::forbidden("A token cannot set `context` or `options`."));
        }
        let key = idempotency_key.map(|key| self.own_key(id.as_str(), key));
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

    /// A token that may not read is told neither the title nor the head.
    pub(crate) async fn update_session(
        &self,
        id: &SessionId,
        update: SessionUpdate,
    ) -> Result<SessionInfo> {
        let tenant = self.on_session(id, Scope::Send).await?;
        let mut session = tenant.update_session(id, update).await?;
        if !self.may_read() {
            (session.title, session.head, session.active_run_id) = (None, None, None);
        }
        Ok(session)
    }

    pub(crate) async fn fork(&self, id: &SessionId, request: ForkRequest) -> Result<SessionInfo> {
        Ok(self.everything()?.fork_session(id, request.from).await?)
    }

    fn may_read(&self) -> bool {
        self.grant.as_ref().is_none_or(|grant| grant.scopes.contains(&Scope::Read))
    }

    /// A token's idempotency key holds only for that run or session, so that one end user cannot
    /// use up the keys of another, or of the owner.
    fn own_key(&self, target: &str, key: &str) -> String {
        if self.grant.is_none() || key.is_empty() {
            return key.to_owned();
        }
        let digest = Sha256::digest(format!("{target}\n{key}"));
        digest.iter().map(|byte| format!("{byte:02x}")).collect()
    }

    /// The run as this caller may see it in the answer to a command.
    fn visible(&self, run: RunInfo) -> RunInfo {
        if self.may_read() {
            return run;
        }
        RunInfo::new(run.id, run.agent, run.session_id, run.status, run.created_at)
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
