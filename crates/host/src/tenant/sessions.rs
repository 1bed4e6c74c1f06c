//! Making, changing, forking and deleting sessions.

use std::time::Duration;

use runstream_agent::new_session_id;
use runstream_protocol::{
    RunId, SessionId,
    api::{Page, RunInfo, RunStatus, SessionInfo, SessionQuery, SessionUpdate},
};

use super::{
    NewSession, Tenant,
    checks::{check_session_id, check_title, encode},
};
use crate::{HostError, SessionReader};

/// How long the runs of a deleted session have to end, so that their readers see that they were
/// cancelled. None can end on a full disk, or on a node that has frozen.
const CANCEL_TIMEOUT: Duration = Duration::from_secs(2);

impl Tenant {
    /// Makes a session.
    pub async fn create_session(&self, session: NewSession) -> Result<SessionInfo, HostError> {
        let NewSession { agent, id, context } = session;
        if self.host.services().queues.producer(self.queue.as_deref().unwrap_or(&agent)).is_none() {
            return Err(self.host.unknown_agent(&agent));
        }
        let id = id.unwrap_or_else(new_session_id);
        check_session_id(&id)?;
        encode(&context)?;
        let made =
            self.wrote(self.store().create_session(self.owner(), &id, &agent, context).await)?;
        self.view.show(Ok(made.info))
    }

    /// One session.
    pub async fn session(&self, id: &SessionId) -> Result<SessionInfo, HostError> {
        self.view.show(self.store().open_session(self.owner(), id).await.map(|row| row.info))
    }

    /// A page of sessions, the most recently used first.
    pub async fn sessions(&self, query: SessionQuery) -> Result<Page<SessionInfo>, HostError> {
        self.view.show(self.store().sessions(self.owner(), query).await)
    }

    /// Switches the session to another branch, or renames it. A run that is under way goes on.
    pub async fn update_session(
        &self,
        id: &SessionId,
        update: SessionUpdate,
    ) -> Result<SessionInfo, HostError> {
        update.title.as_deref().map_or(Ok(()), check_title)?;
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
        let fork = self.store().fork_session(self.owner(), id, from, &new_session_id()).await;
        self.view.show(Ok(self.wrote(fork)?.info))
    }

    /// Whether the run is the session's own, or one that it has inherited as a fork.
    pub async fn session_has_run(&self, id: &SessionId, run: &RunId) -> Result<bool, HostError> {
        let session = self.checked(self.store().open_session(self.owner(), id).await)?;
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

    /// Closes the session at once, cancels its unfinished runs, and erases it when they have ended, or
    /// after two seconds. If the wait is abandoned, the host finishes the work by itself.
    pub async fn delete_session(&self, id: &SessionId) -> Result<(), HostError> {
        let session = self.wrote(self.store().close_session(self.owner(), id).await)?;
        session.unfinished.iter().for_each(|run| self.adopt_unfinished(run));
        let endings = async {
            for run in &session.unfinished {
                self.wait_until(&run.info.id, RunStatus::is_finished).await.ok();
            }
        };
        tokio::time::timeout(CANCEL_TIMEOUT, endings).await.ok();
        while self.wrote(self.store().purge(Some(session.key)).await)? {}
        // The rows are gone either way, and the store tries a scrub that fails again.
        self.store().scrub().await.ok();
        self.host.services().workspaces.tidy_session(&**self.store(), self.owner(), id).await;
        Ok(())
    }
}
