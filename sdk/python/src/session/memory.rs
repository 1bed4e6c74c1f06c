//! A conversation in this process's memory.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use pyo3::prelude::*;
use runstream::{Parent, Session, SessionId};
use serde_json::{Value, json};

use super::{BUSY_TIMEOUT, Request, SessionCache, cache::Lru, run_not_found, session_busy};
use crate::{
    agent::{Agent, LazyAgent},
    job::{Channel, Job},
    outcome::{Failure, Outcome, read},
    process::Owned,
    turn::{Attachment, Turn, forward_events},
};

#[pyclass(frozen, module = "runstream._native")]
pub(crate) struct MemorySession(Owned<Arc<Shared>>);

/// What a session's jobs and its agent's cache share.
pub(super) struct Shared {
    agent: Arc<LazyAgent>,
    session: Session,
    /// Held for the length of a turn.
    turn: tokio::sync::Mutex<()>,
    /// The cache of its agent, or none if it was given no id or has been deleted.
    cache: Mutex<Weak<Mutex<Lru>>>,
}

#[pymethods]
impl MemorySession {
    /// The session of this id that the cache has, or else a new one.
    #[new]
    fn new(agent: &Agent, cache: &SessionCache, id: Option<&str>, history: &str) -> PyResult<Self> {
        let id = id.map(SessionId::from);
        if let Some(kept) = id.as_ref().and_then(|id| cache.0.lock().get(id)) {
            return Ok(Self(Owned::new(kept)));
        }
        let session = Session::with_history(agent.0.built()?, read(history)?);
        let shared = match id {
            Some(id) => Shared::new(&agent.0, session.named(id), Arc::downgrade(&cache.0)),
            None => Shared::new(&agent.0, session, Weak::new()),
        };
        Ok(Self(Owned::new(shared)))
    }

    #[getter]
    fn id(&self) -> &str {
        self.0.id().as_str()
    }

    fn start(&self, caller: u64, turn: &str, files: Vec<Attachment>) -> PyResult<Job> {
        let (shared, mut turn) = (self.0.clone(), read::<Turn>(turn)?);
        Ok(Job::new(caller, async move |channel: Arc<Channel>| {
            turn.attach(&shared.agent, &files).await?;
            let lock = tokio::time::timeout(BUSY_TIMEOUT, shared.turn.lock()).await;
            let _lock = lock.map_err(|_| session_busy())?;
            let outcome = shared.run(turn, &channel).await;
            shared.note_use();
            outcome
        }))
    }

    fn request(&self, request: &str) -> PyResult<Job> {
        let (shared, request) = (self.0.clone(), read(request)?);
        Ok(Job::once(async move { shared.answer(request) }))
    }

    /// A new session that goes on from this run, or from the head, and which the cache keeps too.
    /// Without one, the job gives the reason.
    fn fork(&self, cache: &SessionCache, run: Option<&str>) -> (Option<Self>, Job) {
        let from = run.map_or(Parent::Head, |run| Parent::Run(run.into()));
        let fork = self.0.session.fork(from).map_err(Failure::from);
        let fork = fork.map(|fork| Shared::new(&self.0.agent, fork, Arc::downgrade(&cache.0)));
        let outcome = fork.as_ref().map(|fork| json!(fork.id())).map_err(Failure::clone);
        (fork.ok().map(|fork| Self(Owned::new(fork))), Job::once(std::future::ready(outcome)))
    }
}

impl Shared {
    fn new(agent: &Arc<LazyAgent>, session: Session, cache: Weak<Mutex<Lru>>) -> Arc<Self> {
        let shared = Arc::new(Self {
            agent: agent.clone(),
            session,
            turn: tokio::sync::Mutex::new(()),
            cache: Mutex::new(cache),
        });
        shared.note_use();
        shared
    }

    pub(super) fn id(&self) -> &SessionId {
        self.session.id()
    }

    fn note_use(self: &Arc<Self>) {
        if let Some(cache) = self.cache.lock().upgrade() {
            let bytes = self.session.byte_len();
            cache.lock().put(self, bytes);
        }
    }

    async fn run(&self, mut turn: Turn, channel: &Channel) -> Outcome {
        if !turn.is_new() {
            return self.resume(turn, channel).await;
        }
        if let Some(id) = &turn.edit {
            let edited = self.session.runs().into_iter().find(|run| run.id == *id);
            turn.parent = edited.ok_or_else(|| run_not_found(id))?.parent.into();
        }
        let run = self.session.try_start(turn.into_direct(channel));
        forward_events(run.map_err(|it| Failure::request(&it.code, it.message))?, channel).await
    }

    async fn resume(&self, turn: Turn, channel: &Channel) -> Outcome {
        let decisions = turn.decisions.into_iter().map(|it| (it.call_id, it.decision));
        let run = self.session.resume(decisions);
        let handle = run.handle();
        let cancelling = async {
            channel.cancelled.cancelled().await;
            handle.cancel();
            std::future::pending().await
        };
        tokio::select! {
            biased;
            never = cancelling => never,
            outcome = forward_events(run, channel) => outcome,
        }
    }

    fn answer(self: &Arc<Self>, request: Request) -> Outcome {
        let session = &self.session;
        match request {
            Request::Info => {
                let active = session.runs().into_iter().find(|run| !run.status.is_finished());
                return Ok(json!({
                    "id": session.id(),
                    "agent": session.agent().name(),
                    "title": session.title(),
                    "head": session.head(),
                    "active_run_id": active.map(|run| run.id),
                }));
            }
            Request::History => return Ok(json!(session.history())),
            Request::Pending => return Ok(json!(session.pending())),
            Request::Runs => return Ok(json!(session.runs())),
            Request::Switch(head) => session.set_head(head)?,
            Request::Rename(title) => session.rename(title)?,
            Request::Delete => {
                if let Some(cache) = std::mem::take(&mut *self.cache.lock()).upgrade() {
                    cache.lock().forget(self);
                }
            }
            Request::SetMetadata(_) => {
                return Err(Failure::config("Only a session with a `store` has metadata."));
            }
            Request::Cancel | Request::Steer(_) | Request::Decide(_) => {
                let why = "This needs a session with a `store`. In memory, use the turn's stream.";
                return Err(Failure::config(why));
            }
        }
        Ok(Value::Null)
    }
}
