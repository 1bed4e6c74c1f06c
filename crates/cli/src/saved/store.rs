//! A conversation's store, with a host that takes its turns.

use std::{error::Error, fs, time::Duration};

use runstream::{
    Agent, CallDecision, CallId, CancellationToken, Decision, Event, Events, Host, HostError,
    NewRun, Offer, RunId, RunRequest, SessionInfo, SqliteStore, Tenant, Usage,
    internal::{Followed, Watcher},
};

use super::{Entry, STORE, TURN, TurnLog};
use crate::{
    exit::{Exit, Outcome, note},
    view::Pauses,
};

const SESSION: &str = "chat";

pub(crate) struct Saved {
    pub(crate) entry: Entry,
    pub(crate) tenant: Tenant,
    pub(crate) host: Host,
    /// Of the agent that has taken the first one's place.
    offer: Option<Offer>,
}

impl From<HostError> for Exit {
    fn from(error: HostError) -> Self {
        Self::Failed(error.to_string())
    }
}

impl Saved {
    pub(crate) async fn create(agent: Agent) -> Result<Self, Box<dyn Error>> {
        Self::start(Entry::create(agent.name())?, agent).await
    }

    pub(crate) async fn open(entry: Entry, agent: Agent) -> Outcome<Self> {
        let failed = |why| Exit::Failed(format!("Cannot open the conversation. {why}"));
        Self::start(entry, agent).await.map_err(failed)
    }

    /// A turn that a crash left unfinished must not go on while nobody watches.
    async fn start(entry: Entry, agent: Agent) -> Result<Self, Box<dyn Error>> {
        let store = SqliteStore::open(entry.file(STORE))?;
        let turn = TurnLog::read(&entry)?;
        let host = Host::builder(store).agent(agent).recover(false).start().await?;
        let saved = Self { entry, tenant: host.tenant("default"), host, offer: None };
        if let Some(log) = turn {
            saved.tenant.add_turn(&SESSION.into(), log).await?;
            fs::remove_file(saved.entry.file(TURN))?;
        }
        if saved.entry.title().is_none()
            && let Ok(Some(SessionInfo { title: Some(title), .. })) = saved.session().await
        {
            saved.entry.set_title(&title);
        }
        Ok(saved)
    }

    /// Leaves no input in the files that guardrails have not passed, and no command in the background.
    pub(crate) async fn close(self) {
        self.host.shutdown(Duration::ZERO).await;
    }

    /// Has this agent, of the same name, take the next turns.
    pub(crate) fn hand_to(&mut self, agent: Agent) {
        self.offer = Some(self.host.offer(&self.entry.agent, agent));
    }

    /// A copy, which is another conversation from then on.
    pub(crate) fn fork(&self) -> Result<Entry, Box<dyn Error>> {
        let fork = Entry::create(&self.entry.agent)?;
        SqliteStore::back_up(self.entry.file(STORE), fork.file(STORE))?;
        let title = self.entry.title().unwrap_or_default();
        fork.set_title(&format!("{} (fork)", title.trim_end_matches(" (fork)")));
        Ok(fork)
    }

    /// `None` before its first turn.
    pub(crate) async fn session(&self) -> Outcome<Option<SessionInfo>> {
        match self.tenant.session(&SESSION.into()).await {
            Err(HostError::UnknownSession(_)) => Ok(None),
            session => Ok(Some(session?)),
        }
    }

    /// Closes the store, and readies `request` to be the next turn outside it. A turn that was left
    /// unfinished is cancelled first.
    pub(crate) async fn into_turn(self, request: RunRequest) -> Outcome<(RunRequest, TurnLog)> {
        let prepare = async {
            let mut request = request;
            while let Some(run) = self.session().await?.and_then(|it| it.active_run_id) {
                note("An earlier turn was left unfinished, and is cancelled.");
                self.tenant.cancel(&run).await?;
                self.tenant.adopt(&run).await?;
                let mut events = self.tenant.read(&run, 0).await?.into_events();
                while events.next().await.transpose()?.is_some() {}
            }
            if self.session().await?.is_some() {
                let before = self.tenant.conversation(&SESSION.into()).await?;
                request = request.history(before.history).approved(before.approved);
            }
            let log = TurnLog::create(self.entry.clone());
            Ok((request, log.map_err(|why| Exit::Failed(format!("Cannot save the turn: {why}.")))?))
        };
        let prepared = prepare.await;
        self.close().await;
        prepared
    }

    pub(crate) async fn send(&self, request: NewRun) -> Outcome<RunId> {
        Ok(self.tenant.start(request.agent(&self.entry.agent).session(SESSION)).await?.run.id)
    }

    /// Gives what the turn used.
    pub(crate) async fn follow(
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
            entry: &self.entry,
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
    entry: &'a Entry,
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
                Ok(event) => {
                    self.entry.note(&event);
                    return Some(event);
                }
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
