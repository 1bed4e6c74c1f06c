//! Cursors on what has been committed. A reader holds no queue: it takes the latest commits from a
//! feed in memory, and anything older from the store.

mod batch;
mod events;
mod feed;
mod queue;
mod redact;
mod replaced;
mod run;
mod session;
mod waiting;

use std::{any::Any, sync::Arc};

use runstream_protocol::{
    RunId, SessionId,
    api::{RunInfo, SessionInfo},
};
use runstream_store::{Lines, Refusal, Repository, RunRow, Runs, SessionRow, StoreError};

pub use batch::Batch;
pub use events::Events;
pub(crate) use feed::{Feed, Feeds};
pub(crate) use queue::ReadQueues;
pub(crate) use redact::Redact;
pub use run::Reader;
pub use session::{SessionBatch, SessionCursor, SessionEvents, SessionReader};

use crate::{HostError, blobs::Blobs, observe::Monitor};

/// What all of a host's readers use.
pub(crate) struct Source {
    pub(crate) store: Repository,
    pub(crate) blobs: Blobs,
    pub(crate) feeds: Arc<Feeds>,
    pub(crate) queues: ReadQueues,
    pub(crate) monitor: Arc<Monitor>,
    /// The host's tasks, which go on for as long as it has a reader.
    pub(crate) _tasks: Arc<dyn Any + Send + Sync>,
}

/// Whose data is read, and in what form it is shown.
#[derive(Clone)]
pub(crate) struct View {
    pub(crate) source: Arc<Source>,
    pub(crate) owner: Arc<str>,
    /// See [`Tenant::for_user`](crate::Tenant::for_user).
    pub(crate) user: Option<Arc<str>>,
    /// See [`Tenant::only_sessions_of`](crate::Tenant::only_sessions_of).
    pub(crate) agents: Option<Arc<[String]>>,
    /// See [`Tenant::redacted`](crate::Tenant::redacted).
    pub(crate) redacts: bool,
    /// See [`Tenant::by_reference`](crate::Tenant::by_reference).
    pub(crate) keeps_references: bool,
}

impl View {
    pub(crate) fn store(&self) -> &Repository {
        &self.source.store
    }

    /// Whether some of the owner's runs and sessions are out of its reach.
    pub(crate) fn is_limited(&self) -> bool {
        self.user.is_some() || self.agents.is_some()
    }

    /// The one agent that it reaches, if there is just one.
    pub(crate) fn only_agent(&self) -> Option<String> {
        self.agents.as_ref().filter(|agents| agents.len() == 1).map(|agents| agents[0].clone())
    }

    pub(crate) fn reaches_session(&self, session: &SessionInfo) -> bool {
        self.reaches(session.user.as_deref(), &session.agent)
    }

    pub(crate) fn reaches_run(&self, run: &RunInfo) -> bool {
        self.reaches(run.user.as_deref(), &run.agent)
            && (self.agents.is_none() || run.session_id.is_some())
    }

    fn reaches(&self, user: Option<&str>, agent: &str) -> bool {
        self.user.as_deref().is_none_or(|own| Some(own) == user)
            && self.agents.as_ref().is_none_or(|agents| agents.iter().any(|one| one == agent))
    }

    /// A run that it reaches. Every caller's run is looked up here.
    pub(crate) async fn run(&self, id: &RunId) -> Result<RunRow, StoreError> {
        let found = Some(self.store().run(&self.owner, id).await?);
        found
            .filter(|run| self.reaches_run(&run.info))
            .ok_or_else(|| Refusal::UnknownRun(id.clone()).into())
    }

    /// A session that it reaches, even one that is being deleted.
    pub(crate) async fn session(
        &self,
        id: &SessionId,
        runs: Runs,
    ) -> Result<SessionRow, StoreError> {
        let found = self.store().session(&self.owner, id, runs).await?;
        let found = found.filter(|session| self.reaches_session(&session.info));
        found.ok_or_else(|| Refusal::UnknownSession(id.clone()).into())
    }

    /// A session that it reaches, and that is not being deleted.
    pub(crate) async fn open_session(
        &self,
        id: &SessionId,
        runs: Runs,
    ) -> Result<SessionRow, StoreError> {
        let found = Some(self.session(id, runs).await?).filter(|session| !session.deleted);
        found.ok_or_else(|| Refusal::UnknownSession(id.clone()).into())
    }

    /// All that is read from the store for a caller goes through here.
    pub(crate) fn show<T: Redact>(&self, read: Result<T, StoreError>) -> Result<T, HostError> {
        read.and_then(|read| self.redact(read)).map_err(|error| self.show_error(error))
    }

    fn redact<T: Redact>(&self, read: T) -> Result<T, StoreError> {
        if self.redacts { read.redact() } else { Ok(read) }
    }

    pub(crate) fn show_error(&self, error: impl Into<HostError>) -> HostError {
        if self.redacts { error.into().redacted() } else { error.into() }
    }

    /// Expands only as many of the lines as fit in about `room` bytes, and at least one.
    async fn show_lines(&self, lines: Lines, room: usize) -> Result<Lines, HostError> {
        let (lines, blobs) = (self.show(Ok(lines))?, &self.source.blobs);
        if self.keeps_references || !blobs.has_references(lines.bytes()) {
            return Ok(lines);
        }
        let mut size = 0;
        let is_last = |line: &runstream_store::Line<'_>| {
            size += blobs.expanded_size(line.json);
            size >= room
        };
        let last = lines.iter().find(is_last).map_or(lines.last(), |line| line.seq);
        let lines = lines.slice(lines.after(), last);
        let expand = || blobs.expand_some(lines.bytes(), |_| true);
        match Box::pin(crate::backoff::retry_briefly(expand)).await {
            Ok(whole) => Ok(whole.map(|whole| Lines::new(lines.after(), whole)).unwrap_or(lines)),
            Err(error) => Err(self.show_error(error)),
        }
    }
}
