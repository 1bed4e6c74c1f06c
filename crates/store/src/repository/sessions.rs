//! Requests that make, change, fork and delete sessions, and delete their runs.

use std::collections::HashMap;

use runstream_protocol::{
    RunId, SessionId,
    api::{RunInfo, RunQuery, SessionInfo, SessionUpdate},
};

use super::Repository;
use crate::{PathEnd, Refusal, Result, Runs, SessionRow, StoreError, Written, rules::Plan};

impl Repository {
    /// Makes a session, unless one is there with the same id, agent, user and context.
    pub async fn create_session(&self, owner: &str, mut new: SessionInfo) -> Result<SessionRow> {
        new.context.take_if(|context| context.is_null());
        loop {
            self.write(Plan::new_session(owner, new.clone()).finish()).await?;
            let Some(stored) = self.session(owner, &new.id, Runs::None).await? else { continue };
            let SessionInfo { agent, user, context, .. } = &stored.info;
            return match (agent, user, context) == (&new.agent, &new.user, &new.context) {
                true if !stored.deleted => Ok(stored),
                _ => Err(Refusal::SessionExists(new.id).into()),
            };
        }
    }

    /// Moves a session's head, or renames it.
    pub async fn update_session(
        &self,
        owner: &str,
        id: &SessionId,
        update: SessionUpdate,
    ) -> Result<SessionRow> {
        let _lock = self.lock(owner, Some(id)).await;
        loop {
            let mut plan =
                self.plan_at(owner, self.open_session(owner, id).await?, &update.head).await?;
            plan.update(&update);
            if self.write(plan.finish()).await? != Written::Conflict {
                return self.open_session(owner, id).await;
            }
        }
    }

    /// Makes the session `fork`, which shares the runs of the branch that ends at `from`. If the same
    /// user has that session already, this is a repeat, and changes nothing.
    pub async fn fork_session(
        &self,
        owner: &str,
        id: &SessionId,
        from: Option<RunId>,
        fork: &SessionId,
    ) -> Result<SessionRow> {
        let _lock = self.lock(owner, Some(id)).await;
        loop {
            let source = self.open_session(owner, id).await?;
            if let Some(made) = self.session(owner, fork, Runs::None).await? {
                return match !made.deleted && made.info.user == source.info.user {
                    true => Ok(made),
                    false => Err(Refusal::SessionExists(fork.clone()).into()),
                };
            }
            let path = match from.clone().or_else(|| source.info.head.clone()) {
                Some(run)
                    if !self.run_in(owner, &source, &run).await?.info.status.is_finished() =>
                {
                    return Err(Refusal::SessionBusy(run).into());
                }
                Some(run) => self.path(&run, PathEnd::Root).await?,
                None => Vec::new(),
            };
            if self.write(Plan::fork(owner, fork.clone(), source, path).finish()).await?
                != Written::Conflict
            {
                return self.open_session(owner, fork).await;
            }
        }
    }

    /// The run, and then the runs of its session that continue it, the oldest first.
    pub async fn subtree(&self, owner: &str, run: RunInfo) -> Result<Vec<RunInfo>> {
        let (mut query, mut all) = (RunQuery::default(), Vec::new());
        (query.session_id, query.limit) = (run.session_id.clone(), Some(u32::MAX));
        while query.session_id.is_some() && (all.is_empty() || query.cursor.is_some()) {
            let page = self.runs(owner, query.clone()).await?;
            if page.data.is_empty() {
                break;
            }
            all.extend(page.data.into_iter().map(|row| row.info));
            query.cursor = page.next_cursor;
        }
        let mut children = HashMap::<_, Vec<_>>::new();
        all.into_iter()
            .rev()
            .for_each(|run: RunInfo| children.entry(run.parent.clone()).or_default().push(run));
        let (mut subtree, mut next) = (vec![run], 0);
        while let Some(run) = subtree.get(next) {
            subtree.extend(children.remove(&Some(run.id.clone())).unwrap_or_default());
            next += 1;
        }
        Ok(subtree)
    }

    /// Moves a run and its [subtree](Self::subtree) out of `session` and into the deleted session `into`,
    /// for [`Store::purge`](crate::Store::purge). In a session, they must all have ended.
    pub async fn remove_run(
        &self,
        owner: &str,
        id: &RunId,
        session: Option<SessionId>,
        into: &SessionId,
    ) -> Result<()> {
        let _lock = self.lock(owner, session.as_ref()).await;
        loop {
            let row = match &session {
                Some(session) => match self.open_session(owner, session).await {
                    Err(StoreError::Refused(_)) => {
                        return Err(Refusal::UnknownRun(id.clone()).into());
                    }
                    found => Some(found?),
                },
                None => None,
            };
            let mut run = self.run(owner, id).await?.info;
            if let Some(row) = &row
                && !self.has_run(row.key, id).await?
            {
                return Err(Refusal::UnknownRun(id.clone()).into());
            }
            run.session_id.clone_from(&session);
            let runs = self.subtree(owner, run).await?;
            if let Some(busy) = runs.iter().find(|run| row.is_some() && !run.status.is_finished()) {
                return Err(Refusal::SessionBusy(busy.id.clone()).into());
            }
            let title = row.as_ref().and_then(|row| row.info.title.clone());
            let mut plan = match row {
                Some(row) => Plan::in_session(owner, row),
                None => Plan::without_session(owner, None),
            };
            plan.remove(&runs, title.as_deref(), into.clone());
            if self.write(plan.finish()).await? != Written::Conflict {
                return Ok(());
            }
        }
    }

    /// Has a session take nothing more, and cancels its runs. It gives the session as it was. Once
    /// those runs have ended, [`Store::purge`] erases it.
    pub async fn close_session(&self, owner: &str, id: &SessionId) -> Result<SessionRow> {
        let _lock = self.lock(owner, Some(id)).await;
        loop {
            let session = self.session(owner, id, Runs::All).await?;
            let session = session.ok_or_else(|| Refusal::UnknownSession(id.clone()))?;
            let mut plan = Plan::in_session(owner, session.clone());
            plan.delete()?;
            if session.deleted || self.write(plan.finish()).await? != Written::Conflict {
                return Ok(session);
            }
        }
    }
}
