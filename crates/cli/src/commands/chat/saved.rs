//! Conversations that outlast the process, each in a store of its own so that chats never share one.

use std::{
    error::Error,
    fs, io,
    path::{Path, PathBuf},
    time::{Duration, UNIX_EPOCH},
};

use runstream::{
    Agent, CallDecision, CallId, CancellationToken, Decision, Event, Events, Host, HostError,
    Message, NewRun, RunId, SqliteStore, Tenant, Usage,
    internal::{Followed, Watcher},
};

use super::editor::state_folder;
use crate::{
    exit::{Exit, Outcome, note},
    view::Pauses,
};

const SESSION: &str = "chat";

pub(super) struct Saved {
    agent: String,
    host: Host,
    tenant: Tenant,
}

/// Where this agent's conversations in the current folder are kept, named by when they began.
fn folder(agent: &Agent) -> io::Result<PathBuf> {
    let state =
        state_folder().ok_or_else(|| io::Error::other("There is no folder to keep it in."))?;
    let here = std::env::current_dir()?;
    let here = here.strip_prefix("/").unwrap_or(&here);
    Ok(state.join("chats").join(here).join(format!("@{}", agent.name())))
}

impl From<HostError> for Exit {
    fn from(error: HostError) -> Self {
        Self::Failed(error.to_string())
    }
}

impl Saved {
    pub(super) async fn create(agent: Agent) -> Result<Self, Box<dyn Error>> {
        let folder = folder(&agent)?;
        fs::create_dir_all(&folder)?;
        Self::open(&folder.join(format!("{:020}.db", UNIX_EPOCH.elapsed()?.as_micros())), agent)
            .await
    }

    pub(super) async fn latest(agent: Agent) -> Outcome<Self> {
        let files = folder(&agent).and_then(fs::read_dir).into_iter().flatten().flatten();
        let stores =
            files.map(|file| file.path()).filter(|path| path.extension() == Some("db".as_ref()));
        let Some(path) = stores.max() else {
            let name = agent.name();
            return Err(Exit::misused(format!(
                "No conversation with `{name}` was saved in this folder."
            )));
        };
        let saved = Self::open(&path, agent).await.map_err(|why| Exit::Failed(why.to_string()))?;
        let session = saved.tenant.session(&SESSION.into()).await;
        if let Some(title) = session.ok().and_then(|session| session.title) {
            note(format_args!("Continuing: {title}"));
        }
        Ok(saved)
    }

    /// A turn that a crash left unfinished must not go on while nobody watches.
    async fn open(path: &Path, agent: Agent) -> Result<Self, Box<dyn Error>> {
        let name = agent.name().to_owned();
        let host =
            Host::builder(SqliteStore::open(path)?).agent(agent).recover(false).start().await?;
        Ok(Self { agent: name, tenant: host.tenant("default"), host })
    }

    /// Leaves no input in the files that guardrails have not passed.
    pub(super) async fn close(self) {
        self.host.shutdown(Duration::ZERO).await;
    }

    /// The turn that an earlier process left unfinished.
    pub(super) async fn unfinished(&self) -> Outcome<Option<RunId>> {
        match self.tenant.session(&SESSION.into()).await {
            Err(HostError::UnknownSession(_)) => Ok(None),
            session => Ok(session?.active_run_id),
        }
    }

    pub(super) async fn start(&self, message: Message) -> Outcome<RunId> {
        Ok(self.tenant.start(NewRun::new(&self.agent, message).session(SESSION)).await?.run.id)
    }

    /// Gives what the turn used.
    pub(super) async fn follow(
        &self,
        id: RunId,
        watcher: Watcher,
        stop: CancellationToken,
    ) -> Outcome<Usage> {
        self.tenant.adopt(&id).await?;
        let events = self.tenant.read(&id, 0).await?.into_events();
        let cancelling = async {
            stop.cancelled().await;
            self.tenant.cancel(&id).await?;
            std::future::pending::<Outcome>().await
        };
        let mut run = StoredRun {
            tenant: &self.tenant,
            id: &id,
            events,
            pauses: Pauses::Hidden,
            fault: None,
        };
        tokio::select! {
            shown = watcher.follow(&mut run) => shown?,
            refused = cancelling => refused?,
        }
        run.fault.map_or(Ok(()), Err)?;
        Ok(self.tenant.run(&id).await?.summary.usage)
    }
}

struct StoredRun<'a> {
    tenant: &'a Tenant,
    id: &'a RunId,
    events: Events,
    pauses: Pauses,
    fault: Option<HostError>,
}

impl Followed for StoredRun<'_> {
    async fn next_event(&mut self) -> Option<Event> {
        while self.fault.is_none() {
            match self.events.next().await? {
                Ok(event) if self.pauses.hides(&event) => {}
                Ok(event) => return Some(event),
                Err(fault) => self.fault = Some(fault),
            }
        }
        None
    }

    async fn decide(&mut self, call_id: &CallId, decision: Decision) {
        let decisions = vec![CallDecision::new(call_id.clone(), decision)];
        let refusal = self.tenant.decide(self.id, decisions).await.err();
        self.fault = refusal.filter(|refusal| matches!(refusal, HostError::Store(_)));
    }

    async fn cancel(&mut self) {
        self.fault = self.tenant.cancel(self.id).await.err();
    }
}
