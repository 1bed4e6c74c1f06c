//! Making, finding, changing and forking sessions.

use runstream_agent::new_session_id;
use runstream_protocol::{
    RunId, SessionId,
    api::{Page, RunInfo, SessionInfo, SessionQuery, SessionUpdate},
};
use runstream_store::Runs;

use super::{
    NewSession, Tenant,
    checks::{check_metadata, check_session_id, check_title, encode},
};
use crate::{HostError, SessionReader, commit::now};

impl Tenant {
    /// Makes a session.
    pub async fn create_session(&self, session: NewSession) -> Result<SessionInfo, HostError> {
        let NewSession { agent, id, context, user, metadata } = session;
        self.producer_of(&agent)?;
        let id = id.unwrap_or_else(new_session_id);
        check_session_id(&id)?;
        encode(&context)?;
        check_metadata(&metadata)?;
        let mut new = SessionInfo::new(id, agent, context, now(), now());
        (new.user, new.metadata) = (self.user_for(user)?, metadata);
        let made = self.wrote(self.store().create_session(self.owner(), new).await)?;
        self.view.show(Ok(made.info))
    }

    /// One session.
    pub async fn session(&self, id: &SessionId) -> Result<SessionInfo, HostError> {
        self.view.show(self.view.open_session(id, Runs::None).await.map(|row| row.info))
    }

    /// A page of sessions, the most recently used first.
    pub async fn sessions(&self, mut query: SessionQuery) -> Result<Page<SessionInfo>, HostError> {
        query.user = self.user_for(query.user)?;
        query.agent = query.agent.or_else(|| self.view.only_agent());
        let mut page = self.view.show(self.store().sessions(self.owner(), query).await)?;
        page.data.retain(|session| self.view.reaches_session(session));
        Ok(page)
    }

    /// Switches the session to another branch, renames it, or replaces its metadata. A run that is under way goes on.
    pub async fn update_session(
        &self,
        id: &SessionId,
        update: SessionUpdate,
    ) -> Result<SessionInfo, HostError> {
        update.title.as_deref().map_or(Ok(()), check_title)?;
        update.metadata.as_ref().map_or(Ok(()), check_metadata)?;
        self.check_session_is_reached(id).await?;
        let updated = self.wrote(self.store().update_session(self.owner(), id, update).await)?;
        self.view.show(Ok(updated.info))
    }

    /// Makes a session that goes on from a finished run of this one, by default its head. The two
    /// share the runs up to there, and deleting either leaves the other whole.
    pub async fn fork_session(
        &self,
        id: &SessionId,
        from: Option<RunId>,
    ) -> Result<SessionInfo, HostError> {
        self.fork_session_once(id, from, None).await
    }

    /// As [`Tenant::fork_session`], and a repeat with the same arguments and idempotency key gives the
    /// first one's session.
    pub async fn fork_session_once(
        &self,
        id: &SessionId,
        from: Option<RunId>,
        key: Option<String>,
    ) -> Result<SessionInfo, HostError> {
        let source = self.checked(self.view.open_session(id, Runs::None).await)?;
        // The fork's id follows from the request, so no key needs to be stored. A session that is made
        // again under the same id is another source.
        let request = (&key.clone(), id, source.key.0, source.info.created_at, &from);
        let new_id = self.idempotency_key(key, &request)?.map_or_else(new_session_id, |key| {
            format!("ses_{}", hex::encode(&key.fingerprint[..16])).into()
        });
        let fork = self.store().fork_session(self.owner(), id, from, &new_id).await;
        self.view.show(Ok(self.wrote(fork)?.info))
    }

    /// Whether the run is the session's own, or one that it has inherited as a fork.
    pub async fn session_has_run(&self, id: &SessionId, run: &RunId) -> Result<bool, HostError> {
        let session = self.checked(self.view.open_session(id, Runs::None).await)?;
        self.checked(self.store().has_run(session.key, run).await)
    }

    /// A reader of all that happens in the session. It begins with the first turn, or `after` a
    /// cursor that an earlier reader gave. After `"current"` it begins with the active run, or else
    /// with the next to come.
    pub async fn read_session(
        &self,
        id: &SessionId,
        after: Option<&str>,
    ) -> Result<SessionReader, HostError> {
        SessionReader::open(self.view.clone(), id, after).await
    }

    /// Cancels the run whose turn it is, if there is one. Queued runs then take theirs.
    pub async fn cancel_session(&self, id: &SessionId) -> Result<Option<RunInfo>, HostError> {
        match self.session(id).await?.active_run_id {
            Some(run) => self.cancel(&run).await.map(Some),
            None => Ok(None),
        }
    }

    async fn check_session_is_reached(&self, id: &SessionId) -> Result<(), HostError> {
        if self.view.is_limited() { self.session(id).await.map(drop) } else { Ok(()) }
    }
}
