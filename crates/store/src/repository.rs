//! Requests that change runs and sessions. Each reads its rows, has the rules plan a write, and
//! starts again if the rows have changed before that is made.

use std::{
    collections::HashMap,
    ops::Deref,
    sync::{Arc, Weak},
};

use runstream_protocol::{
    RunId, SessionId,
    api::{Parent, SessionUpdate},
};
use serde_json::Value;
use tokio::sync::{Mutex, OwnedMutexGuard};

use crate::{
    Commands, IdempotencyKey, PathEnd, Refusal, Result, RunRow, SessionRow, Store, StoreError,
    Submission, Written, rules::Plan,
};

/// A store, with the rules applied to it. It gives the store's own methods too.
#[derive(Clone)]
pub struct Repository {
    store: Arc<dyn Store>,
    /// Requests to one session take turns in this process, or most of their writes would conflict.
    locks: Arc<parking_lot::Mutex<Locks>>,
}

type Locks = HashMap<(String, SessionId), Weak<Mutex<()>>>;

/// The run that took a request.
#[derive(Clone, Debug, PartialEq)]
pub struct Admission {
    /// The run, as it stands.
    pub run: RunRow,
    /// The key had been used, and nothing has changed.
    pub repeated: bool,
    /// The input became a command for a run that was already there.
    pub steered: bool,
}

impl Deref for Repository {
    type Target = dyn Store;

    fn deref(&self) -> &Self::Target {
        &*self.store
    }
}

impl Repository {
    /// Applies the rules to this store.
    pub fn new(store: Arc<dyn Store>) -> Self {
        Self { store, locks: Arc::default() }
    }

    /// A session that is not being deleted.
    pub async fn open_session(&self, owner: &str, id: &SessionId) -> Result<SessionRow> {
        let found = self.session(owner, id).await?.filter(|session| !session.deleted);
        found.ok_or_else(|| Refusal::UnknownSession(id.clone()).into())
    }

    /// A run that is on one of the session's branches.
    pub async fn run_in(&self, owner: &str, session: &SessionRow, id: &RunId) -> Result<RunRow> {
        let run = self.run(owner, id).await?;
        match !run.info.withdrawn && self.has_run(session.key, id).await? {
            true => Ok(run),
            false => Err(Refusal::UnknownRun(id.clone()).into()),
        }
    }

    /// Queues a run, or steers the active run of its session.
    pub async fn submit(&self, submission: Submission) -> Result<Admission> {
        let owner = &submission.owner;
        let _lock = self.lock(owner, submission.session.as_ref()).await;
        loop {
            let planned = self.plan_submission(&submission).await;
            // The key is read last, so that a repeat is never refused for what the first one did.
            if let Some(first) = self.first_use(owner, submission.key.as_ref()).await? {
                return Ok(first);
            }
            if let Written::Applied(Some(run)) = self.write(planned?.finish()).await? {
                let steered = run.info.id != submission.id;
                return Ok(Admission { run: *run, repeated: false, steered });
            }
        }
    }

    /// Gives a run commands, and wakes it if it is paused.
    pub async fn command(&self, owner: &str, id: &RunId, commands: Commands) -> Result<RunRow> {
        let mut run = self.run(owner, id).await?;
        let _lock = self.lock(owner, run.info.session_id.as_ref()).await;
        loop {
            let session = match &run.info.session_id {
                Some(session) => self.session(owner, session).await?,
                None => None,
            };
            let mut plan = match session {
                Some(session) => Plan::in_session(owner, session),
                None => Plan::without_session(owner, Some(run)),
            };
            let planned = plan.command(id, &commands);
            if let Some(first) = self.first_use(owner, commands.key.as_ref()).await? {
                return Ok(first.run);
            }
            planned?;
            if !plan.changes_runs() {
                return self.run(owner, id).await;
            }
            if let Written::Applied(Some(run)) = self.write(plan.finish()).await? {
                return Ok(*run);
            }
            run = self.run(owner, id).await?;
        }
    }

    /// Makes a session, unless the very same one is there.
    pub async fn create_session(
        &self,
        owner: &str,
        id: &SessionId,
        agent: &str,
        context: Option<Value>,
    ) -> Result<SessionRow> {
        let context = context.filter(|context| !context.is_null());
        loop {
            let plan = Plan::new_session(owner, id.clone(), agent.into(), context.clone());
            self.write(plan.finish()).await?;
            let Some(stored) = self.session(owner, id).await? else { continue };
            return match (&*stored.info.agent, &stored.info.context) == (agent, &context) {
                true if !stored.deleted => Ok(stored),
                _ => Err(Refusal::SessionExists(id.clone()).into()),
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
            plan.update(&update.head, update.title.clone());
            if self.write(plan.finish()).await? != Written::Conflict {
                return self.open_session(owner, id).await;
            }
        }
    }

    /// Makes the session `fork`, which shares the runs of the branch that ends at `from`.
    pub async fn fork_session(
        &self,
        owner: &str,
        id: &SessionId,
        from: Option<RunId>,
        fork: &SessionId,
    ) -> Result<SessionRow> {
        let source = self.open_session(owner, id).await?;
        let path = match from.or_else(|| source.info.head.clone()) {
            Some(run) if !self.run_in(owner, &source, &run).await?.info.status.is_finished() => {
                return Err(Refusal::SessionBusy(run).into());
            }
            Some(run) => self.path(&run, PathEnd::Root).await?,
            None => Vec::new(),
        };
        match self.write(Plan::fork(owner, fork.clone(), source, path).finish()).await? {
            Written::Applied(_) => self.open_session(owner, fork).await,
            Written::Conflict => Err(Refusal::UnknownSession(id.clone()).into()),
        }
    }

    /// Has a session take nothing more, and cancels its runs. It gives the session as it was. Once
    /// those runs have ended, [`Store::purge`] erases it.
    pub async fn close_session(&self, owner: &str, id: &SessionId) -> Result<SessionRow> {
        let _lock = self.lock(owner, Some(id)).await;
        loop {
            let session = self.session(owner, id).await?;
            let session = session.ok_or_else(|| Refusal::UnknownSession(id.clone()))?;
            let mut plan = Plan::in_session(owner, session.clone());
            plan.delete()?;
            if session.deleted || self.write(plan.finish()).await? != Written::Conflict {
                return Ok(session);
            }
        }
    }

    async fn plan_submission(&self, submission: &Submission) -> Result<Plan> {
        let Submission { owner, agent, parent, make_session, .. } = submission;
        let mut plan = match &submission.session {
            None => Plan::without_session(owner, None),
            Some(id) => match (self.session(owner, id).await?, parent) {
                (Some(session), _) if !session.deleted => {
                    self.plan_at(owner, session, parent).await?
                }
                (None, Parent::Run(run)) if *make_session => {
                    return Err(Refusal::UnknownRun(run.clone()).into());
                }
                (None, _) if *make_session => {
                    Plan::new_session(owner, id.clone(), agent.clone(), None)
                }
                _ => return Err(Refusal::UnknownSession(id.clone()).into()),
            },
        };
        plan.submit(submission).map(|()| plan)
    }

    /// A plan for a session that has this place.
    async fn plan_at(&self, owner: &str, session: SessionRow, place: &Parent) -> Result<Plan> {
        if let Parent::Run(run) = place {
            self.run_in(owner, &session, run).await?;
        }
        Ok(Plan::in_session(owner, session))
    }

    /// What became of the request that has used the key, if one has. Another's key is refused.
    pub async fn first_use(
        &self,
        owner: &str,
        key: Option<&IdempotencyKey>,
    ) -> Result<Option<Admission>> {
        let Some(key) = key else { return Ok(None) };
        let Some(used) = self.key_use(owner, &key.key).await? else { return Ok(None) };
        if used.fingerprint != key.fingerprint {
            return Err(Refusal::KeyReused.into());
        }
        match self.run(owner, &used.run).await {
            Ok(run) => Ok(Some(Admission { run, repeated: true, steered: used.steered })),
            // It has just been erased, and its key with it.
            Err(StoreError::Refused(Refusal::UnknownRun(_))) => Ok(None),
            Err(error) => Err(error),
        }
    }

    async fn lock(&self, owner: &str, session: Option<&SessionId>) -> Option<OwnedMutexGuard<()>> {
        let name = (owner.to_owned(), session?.clone());
        let lock = {
            let mut locks = self.locks.lock();
            if locks.len() == locks.capacity() {
                locks.retain(|_, lock| lock.strong_count() > 0);
            }
            let lock = locks.get(&name).and_then(Weak::upgrade).unwrap_or_default();
            locks.insert(name, Arc::downgrade(&lock));
            lock
        };
        Some(lock.lock_owned().await)
    }
}
