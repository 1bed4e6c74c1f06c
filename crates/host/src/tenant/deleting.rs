//! Deleting sessions and runs.

use std::time::Duration;

use runstream_agent::new_session_id;
use runstream_protocol::{RunId, SessionId, api::RunStatus};
use runstream_store::{Runs, SessionKey};

use super::Tenant;
use crate::HostError;

/// How long deleted runs have to end, so that their readers see that they were cancelled. None can end
/// on a full disk, or on a node that has frozen.
const CANCEL_TIMEOUT: Duration = Duration::from_secs(2);

impl Tenant {
    /// Closes the session at once, cancels its unfinished runs, and erases it when they have ended, or
    /// after two seconds. If the wait is abandoned, the host finishes the work by itself.
    pub async fn delete_session(&self, id: &SessionId) -> Result<(), HostError> {
        if self.view.is_limited() {
            self.checked(self.view.session(id, Runs::None).await)?;
        }
        self.erase_session(id).await?;
        // The rows are gone either way, and the store tries a scrub that fails again.
        self.store().scrub().await.ok();
        Ok(())
    }

    /// Cancels the run and erases it. In a session, the turns that continue it go with it, and a head
    /// that was among them moves to its parent. A run that a fork shares is refused: see
    /// [`Tenant::delete_run_in`].
    pub async fn delete_run(&self, id: &RunId) -> Result<(), HostError> {
        let session = self.checked(self.view.run(id).await)?.info.session_id;
        if self.checked(self.store().origin(id).await)?.is_shared {
            return Err(HostError::RunShared(id.clone()));
        }
        self.erase_run(id, session).await?;
        self.store().scrub().await.ok();
        Ok(())
    }

    /// As [`Tenant::delete_run`], from this session alone. Any other that shares the run keeps it.
    pub async fn delete_run_in(&self, session: &SessionId, id: &RunId) -> Result<(), HostError> {
        if !self.session_has_run(session, id).await? {
            return Err(HostError::UnknownRun(id.clone()));
        }
        self.erase_run(id, Some(session.clone())).await?;
        self.store().scrub().await.ok();
        Ok(())
    }

    /// Deletes a run that nothing continues, and its session if it is the only turn. It leaves the
    /// store to scrub its files in its own time, so it is cheap enough for every request.
    pub async fn discard_run(&self, id: &RunId) -> Result<(), HostError> {
        let session = self.checked(self.view.run(id).await)?.info.session_id;
        let turns = match &session {
            Some(session) => self.checked(self.view.session(session, Runs::None).await)?.turns,
            None => 0,
        };
        match session {
            Some(session) if turns == 1 => self.erase_session(&session).await,
            _ => self.erase_run(id, session).await,
        }
    }

    pub(super) async fn erase_session(&self, id: &SessionId) -> Result<(), HostError> {
        let session = self.wrote(self.store().close_session(self.owner(), id).await)?;
        session.unfinished.iter().for_each(|run| self.adopt_unfinished(run));
        self.await_endings(session.unfinished.into_iter().map(|run| run.info.id).collect()).await;
        self.host.services().scopes.end_session(self.owner(), id);
        self.purge(session.key).await?;
        self.host.services().workspaces.tidy_session(&**self.store(), self.owner(), id).await;
        Ok(())
    }

    pub(super) async fn erase_run(
        &self,
        id: &RunId,
        session: Option<SessionId>,
    ) -> Result<(), HostError> {
        let mut run = self.checked(self.view.run(id).await)?.info;
        run.session_id.clone_from(&session);
        let runs = self.checked(self.store().subtree(self.owner(), run).await)?.into_iter();
        let unfinished: Vec<_> =
            runs.filter(|run| !run.status.is_finished()).map(|run| run.id).collect();
        // The last first, or each cancel would let the next one begin.
        for run in unfinished.iter().rev() {
            self.cancel(run).await?;
        }
        self.await_endings(unfinished).await;
        let into = SessionId::from(format!("~{}", new_session_id()));
        self.wrote(self.store().remove_run(self.owner(), id, session, &into).await)?;
        match self.checked(self.store().session(self.owner(), &into, Runs::None).await)? {
            Some(session) => self.purge(session.key).await,
            None => Ok(()),
        }
    }

    async fn await_endings(&self, runs: Vec<RunId>) {
        let endings = async {
            for run in &runs {
                self.wait_until(run, RunStatus::is_finished).await.ok();
            }
        };
        tokio::time::timeout(CANCEL_TIMEOUT, endings).await.ok();
    }

    async fn purge(&self, session: SessionKey) -> Result<(), HostError> {
        while self.wrote(self.store().purge(Some(session)).await)? {}
        Ok(())
    }
}
