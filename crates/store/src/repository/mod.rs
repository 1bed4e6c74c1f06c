//! Requests that change runs and sessions. Each reads its rows, has the rules plan a write, and
//! starts again if the rows have changed before that is made.

mod sessions;

use std::{ops::Deref, sync::Arc};

use runstream_protocol::{
    RunId, SessionId, Timestamp,
    api::{OnBusy, Parent, SessionInfo},
};
use tokio::sync::{Mutex, OwnedMutexGuard};

use crate::{
    Commands, IdempotencyKey, Quota, Refusal, Result, RunRow, Runs, SessionRow, Store, StoreError,
    Submission, UserWrite, WeakMap, Write, Written,
    rules::{Plan, shares},
};

/// A store, with the rules applied to it. It gives the store's own methods too.
#[derive(Clone)]
pub struct Repository {
    store: Arc<dyn Store>,
    /// Requests to one session, and those under one user's quota, take turns in this process, or most of their writes would conflict.
    /// They are by owner and name.
    locks: Arc<WeakMap<(String, String), Mutex<()>>>,
}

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
        let found = self.session(owner, id, Runs::All).await?.filter(|session| !session.deleted);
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
    pub async fn submit(&self, mut submission: Submission) -> Result<Admission> {
        let owner = &submission.owner.clone();
        let _lock = self.lock(owner, submission.session.as_ref()).await;
        let under_quota = submission.quota.and(submission.user.as_deref());
        let _user_lock = self.lock_named(owner, under_quota.map(shares::of_user)).await;
        let usual = (submission.max_queued, submission.max_queued_bytes);
        loop {
            let planned = self.plan_submission(&submission).await;
            // The key is read last, so that a repeat is never refused for what the first one did.
            if let Some(first) = self.first_use(owner, submission.key.as_ref()).await? {
                return Ok(first);
            }
            match self.write(planned?.finish()).await {
                Ok(Written::Applied(Some(run))) => {
                    let steered = run.info.id != submission.id;
                    return Ok(Admission { run: *run, repeated: false, steered });
                }
                Ok(_) => {}
                Err(StoreError::Refused(Refusal::QueueFull(_))) => {
                    let raised = self.raised_limit(&submission, usual.0 as u64, false).await?;
                    let raised =
                        raised.map(|it| it as usize).filter(|it| *it > submission.max_queued);
                    submission.max_queued = raised.ok_or(Refusal::QueueFull(usual.0))?;
                }
                Err(StoreError::Refused(Refusal::QueueTooLarge(_))) => {
                    let raised = self.raised_limit(&submission, usual.1, true).await?;
                    let raised = raised.filter(|raised| *raised > submission.max_queued_bytes);
                    submission.max_queued_bytes = raised.ok_or(Refusal::QueueTooLarge(usual.1))?;
                }
                Err(error) => return Err(error),
            }
        }
    }

    /// The limit of a full queue for a share that has little in it, in runs or in bytes.
    async fn raised_limit(
        &self,
        new: &Submission,
        limit: u64,
        in_bytes: bool,
    ) -> Result<Option<u64>> {
        let held = async |share, most: u64| {
            let most = if in_bytes { usize::MAX } else { most as usize };
            let amount = self.queued(&new.owner, share, most).await?;
            Ok::<_, StoreError>(if in_bytes { amount.bytes } else { amount.count })
        };
        let small = shares::small_part(limit);
        if held(Some(&new.share), small).await? >= small {
            return Ok(None);
        }
        Ok(Some(shares::raised_limit(limit, held(None, limit).await?)))
    }

    /// Refuses a user's next model call if their quota is used up.
    pub async fn check_spending(
        &self,
        owner: &str,
        user: &str,
        quota: &Quota,
        now: Timestamp,
    ) -> Result<()> {
        let row = self.user(owner, user).await?;
        // A user who has no row has been erased, and must not get one again.
        match quota.check((user, row.as_ref()), now, false)?.filter(|_| row.is_some()) {
            // If this conflicts, another has begun the new window.
            Some(change) => self.write_user(owner, change).await,
            None => Ok(()),
        }
    }

    /// Gives a user a row, unless they have one, and says when that was made.
    pub async fn register_user(&self, owner: &str, user: &str) -> Result<Timestamp> {
        loop {
            if let Some(row) = self.user(owner, user).await? {
                return Ok(row.created_at);
            }
            let new = UserWrite { id: user.into(), seen: None, window: None, counts_run: false };
            self.write_user(owner, new).await?;
        }
    }

    async fn write_user(&self, owner: &str, user: UserWrite) -> Result<()> {
        self.write(Write { owner: owner.into(), user: Some(user), ..Write::default() })
            .await
            .map(drop)
    }

    /// Gives a run commands, and wakes it if it is paused.
    pub async fn command(&self, owner: &str, id: &RunId, commands: Commands) -> Result<RunRow> {
        let mut run = self.run(owner, id).await?;
        let _lock = self.lock(owner, run.info.session_id.as_ref()).await;
        loop {
            let session = match &run.info.session_id {
                Some(session) => self.session(owner, session, Runs::All).await?,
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

    async fn plan_submission(&self, submission: &Submission) -> Result<Plan> {
        let Submission { owner, agent, parent, make_session, .. } = submission;
        let only_appends = matches!(submission.on_busy, OnBusy::Queue | OnBusy::Reject);
        let runs = if only_appends { Runs::First } else { Runs::All };
        let mut plan = match &submission.session {
            None => Plan::without_session(owner, None),
            Some(id) => match (self.session(owner, id, runs).await?, parent) {
                (Some(session), _) if !session.deleted => {
                    self.plan_at(owner, session, parent).await?
                }
                (None, Parent::Run(run)) if *make_session => {
                    return Err(Refusal::UnknownRun(run.clone()).into());
                }
                (None, _) if *make_session => {
                    let time = submission.time;
                    let mut new = SessionInfo::new(id.clone(), agent.clone(), None, time, time);
                    new.user.clone_from(&submission.user);
                    Plan::new_session(owner, new)
                }
                _ => return Err(Refusal::UnknownSession(id.clone()).into()),
            },
        };
        plan.submit(submission)?;
        if let Some((quota, user)) = submission.quota.as_ref().zip(submission.user.as_deref()) {
            plan.count_run(quota, (user, self.user(owner, user).await?.as_ref()), submission.time)?;
        }
        Ok(plan)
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
        self.lock_named(owner, session.map(|id| shares::of_session(id.as_str()))).await
    }

    async fn lock_named(&self, owner: &str, name: Option<String>) -> Option<OwnedMutexGuard<()>> {
        let lock = self.locks.get_or_insert_with((owner.to_owned(), name?), Mutex::default);
        Some(lock.lock_owned().await)
    }
}
