//! Conversations, in memory or in a store.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    sync::{Arc, Weak},
    time::Duration,
};

use pyo3::prelude::*;
use runstream::{
    Host, HostError, Message, MessageQuery, NewRun, OnBusy, RunStatus, SessionId, Tenant,
};
use runstream_agent::new_session_id;
use runstream_store::Location;
use serde_json::{Value, json};
use tokio::sync::{Mutex, OnceCell, OwnedMutexGuard};

use crate::{
    agent::{Agent, Blueprint},
    follow::{Followed, Owner, conclude, conclude_from},
    job::{Feed, Job},
    outcome::{Failure, Outcome, read},
    process::Owned,
    turn::{Attachment, Turn, pump},
};

/// How long a turn waits for the one before it, which may have just been cancelled.
const PATIENCE: Duration = Duration::from_secs(2);
/// The owner that a server with no keys has, so that it can serve these sessions.
const OWNER: &str = "default";

pub(crate) async fn open_store(place: &Path) -> Outcome<Arc<dyn runstream_store::Store>> {
    let location = Location::new(place.as_os_str()).map_err(Failure::config)?;
    location.open().await.map_err(|why| Failure::request("store_unavailable", why))
}

struct Keeper {
    place: PathBuf,
    /// `None` before its first use, and after it is closed.
    host: Mutex<Option<Host>>,
    turns: parking_lot::Mutex<HashMap<SessionId, Weak<Mutex<()>>>>,
}

impl Keeper {
    async fn open(&self) -> Outcome<Host> {
        let mut open = self.host.lock().await;
        if let Some(open) = &*open {
            return Ok(open.clone());
        }
        let store = open_store(&self.place).await?;
        Ok(open.insert(Host::builder(store).recover(false).start().await?).clone())
    }

    async fn tenant(&self) -> Outcome<Tenant> {
        Ok(self.open().await?.tenant(OWNER))
    }

    fn turn_of(&self, id: &SessionId) -> Arc<Mutex<()>> {
        let mut turns = self.turns.lock();
        if turns.len() == turns.capacity() {
            turns.retain(|_, turn| turn.strong_count() > 0);
        }
        let turn = turns.get(id).and_then(Weak::upgrade).unwrap_or_default();
        turns.insert(id.clone(), Arc::downgrade(&turn));
        turn
    }
}

#[pyclass(frozen, module = "runstream._native")]
pub(crate) struct Store(Owned<Arc<Keeper>>);

#[pymethods]
impl Store {
    #[new]
    fn new(place: PathBuf) -> PyResult<Self> {
        Location::new(place.as_os_str()).map_err(Failure::config)?;
        let (host, turns) = Default::default();
        Ok(Self(Owned::new(Arc::new(Keeper { place, host, turns }))))
    }

    /// Lets go of the store until its next use.
    fn close(&self) -> Job {
        let keeper = self.0.clone();
        Job::once(async move {
            let mut open = keeper.host.lock().await;
            if let Some(host) = open.take() {
                host.shutdown(PATIENCE).await;
            }
            Ok(Value::Null)
        })
    }
}

enum Keeping {
    Memory(OnceCell<runstream::Session>, Vec<Message>),
    Store(Arc<Keeper>),
}

struct Conversation {
    agent: Arc<Blueprint>,
    id: SessionId,
    keeping: Keeping,
    turn: Arc<Mutex<()>>,
}

impl Conversation {
    async fn take_turn(&self) -> Outcome<OwnedMutexGuard<()>> {
        let busy = "The session's last turn is still live. Finish, close or steer it.";
        let turn = tokio::time::timeout(PATIENCE, self.turn.clone().lock_owned()).await;
        turn.map_err(|_| Failure::request("session_busy", busy))
    }

    async fn remembered<'a>(
        &self,
        session: &'a OnceCell<runstream::Session>,
        history: &[Message],
    ) -> Outcome<&'a runstream::Session> {
        let begin = async || {
            let agent = self.agent.agent().await?;
            Ok(runstream::Session::with_history(agent, history.into()).named(self.id.clone()))
        };
        session.get_or_try_init(begin).await
    }

    async fn play(&self, turn: Turn, feed: &Feed) -> Outcome {
        let _turn = self.take_turn().await?;
        let session = match &self.keeping {
            Keeping::Memory(session, history) => self.remembered(session, history).await?,
            Keeping::Store(keeper) => return self.play_stored(keeper, turn, feed).await,
        };
        if turn.input.is_some() {
            return pump(session.start(turn.into_request(feed)), feed).await;
        }
        let run = session.resume(turn.decisions.into_iter().map(|it| (it.call_id, it.decision)));
        let handle = run.handle();
        let cancelling = async {
            feed.cancelled.cancelled().await;
            handle.cancel();
            std::future::pending().await
        };
        tokio::select! {
            biased;
            never = cancelling => never,
            outcome = pump(run, feed) => outcome,
        }
    }

    async fn play_stored(&self, keeper: &Keeper, turn: Turn, feed: &Feed) -> Outcome {
        let host = keeper.open().await?;
        let (agent, tenant) = (self.agent.agent().await?, host.tenant(OWNER));
        let queue = format!("python/{}", self.id);
        let (_offer, tenant) = (host.offer(&queue, agent.clone()), tenant.in_queue(queue));
        let follow = |id| Followed::new(Owner::Here(tenant.clone()), id);
        let (followed, run) = match turn.input {
            Some(input) => {
                let request = NewRun::new(agent.name(), input).session(self.id.clone());
                let request = request.options(turn.options).context(turn.context);
                let mut run = tenant.start(request.on_busy(OnBusy::Interrupt)).await?.run;
                run.last_seq = 0;
                (follow(run.id.clone()), run)
            }
            None => {
                let none =
                    || Failure::request("invalid_run", "The session has no unfinished turn.");
                let id = tenant.session(&self.id).await?.active_run_id.ok_or_else(none)?;
                let (followed, before) = (follow(id.clone()), tenant.run(&id).await?);
                match turn.decisions.is_empty() {
                    true if before.status == RunStatus::Paused => return conclude_from(before),
                    true => tenant.adopt(&id).await?,
                    false => followed.decide(turn.decisions).await?,
                };
                (followed, before)
            }
        };
        let events = tenant.read(&run.id, 0).await?.into_events();
        conclude(followed.pump(events, (run.last_seq, true), feed).await?)
    }

    async fn describe(&self) -> Outcome {
        let tenant = match &self.keeping {
            Keeping::Memory(session, history) => {
                let session = self.remembered(session, history).await?;
                return Ok(json!({"history": session.history(), "pending": session.pending()}));
            }
            Keeping::Store(keeper) => keeper.tenant().await?,
        };
        let (mut history, mut pending, mut query) =
            (Vec::new(), Vec::new(), MessageQuery::default());
        let mut more = match tenant.session(&self.id).await {
            Err(HostError::UnknownSession(_)) => false,
            session => {
                if let Some(id) = session?.active_run_id {
                    pending = tenant.run(&id).await?.pending;
                }
                true
            }
        };
        while more {
            let page = tenant.messages(&self.id, query.clone()).await?;
            history.extend(page.data.into_iter().map(|stored| stored.message));
            (more, query.cursor) = (page.next_cursor.is_some(), page.next_cursor);
        }
        Ok(json!({"history": history, "pending": pending}))
    }
}

#[pyclass(frozen, module = "runstream._native")]
pub(crate) struct Session(Owned<Arc<Conversation>>);

#[pymethods]
impl Session {
    #[new]
    fn new(
        agent: &Agent,
        id: Option<&str>,
        store: Option<&Store>,
        history: &str,
    ) -> PyResult<Self> {
        let id = id.map_or_else(new_session_id, SessionId::from);
        let (keeping, turn) = match store {
            Some(store) => (Keeping::Store(store.0.clone()), store.0.turn_of(&id)),
            None => (Keeping::Memory(OnceCell::new(), read(history)?), Arc::default()),
        };
        Ok(Self(Owned::new(Arc::new(Conversation { agent: agent.0.clone(), id, keeping, turn }))))
    }

    #[getter]
    fn id(&self) -> &str {
        self.0.id.as_str()
    }

    fn start(&self, caller: u64, turn: &str, files: Vec<Attachment>) -> PyResult<Job> {
        let (conversation, mut turn) = (self.0.clone(), read::<Turn>(turn)?);
        Ok(Job::new(caller, async move |feed: Arc<Feed>| {
            turn.attach(&conversation.agent, &files).await?;
            conversation.play(turn, &feed).await
        }))
    }

    /// Its `history` and its `pending` calls.
    fn describe(&self) -> Job {
        let conversation = self.0.clone();
        Job::once(async move { conversation.describe().await })
    }

    /// Erases it from its store, if it is in one.
    fn delete(&self) -> Job {
        let conversation = self.0.clone();
        Job::once(async move {
            let Keeping::Store(keeper) = &conversation.keeping else { return Ok(Value::Null) };
            match keeper.tenant().await?.delete_session(&conversation.id).await {
                Ok(()) | Err(HostError::UnknownSession(_)) => Ok(Value::Null),
                Err(error) => Err(error.into()),
            }
        })
    }
}
