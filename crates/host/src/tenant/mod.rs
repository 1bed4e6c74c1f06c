//! What one owner can ask of a host.

mod checks;
mod deleting;
mod fingerprint;
mod local_turns;
mod messages;
mod origin;
mod requests;
mod runs;
mod sessions;
mod sign_in;
mod start;
mod uploads;
mod users;

use std::{fmt, sync::Arc};

use bytes::Bytes;
use futures_util::{Stream, TryStreamExt};
use runstream_store::{IdempotencyKey, Repository, StoreError};

pub use requests::{NewSession, Started};

use crate::{Host, HostError, producer::Producer, read::View};

/// One owner's runs and sessions. A change is on disk when its method returns, and one whose wait
/// is abandoned is made whole or not at all.
#[derive(Clone)]
pub struct Tenant {
    host: Host,
    view: View,
    queue: Option<Arc<str>>,
}

impl Tenant {
    pub(crate) fn new(host: Host, view: View) -> Self {
        Self { host, view, queue: None }
    }

    /// Whose they are.
    pub fn owner(&self) -> &str {
        &self.view.owner
    }

    /// Only what belongs to one of the owner's users. The sessions, runs and uploads of others are as if
    /// they were not there, what it makes is that user's, and so are its idempotency keys.
    #[must_use]
    pub fn for_user(mut self, user: impl Into<Arc<str>>) -> Self {
        self.view.user = Some(user.into());
        self
    }

    /// The user that it is [for](Tenant::for_user).
    pub fn user(&self) -> Option<&str> {
        self.view.user.as_deref()
    }

    /// Only the sessions of these agents and their runs, and no run outside a session.
    #[must_use]
    pub fn only_sessions_of(mut self, agents: Vec<String>) -> Self {
        self.view.agents = Some(agents.into());
        self
    }

    /// The same runs and sessions as an end user may see them: without `context`, instructions or
    /// the details of failures. A session that it sends to gets a workspace of its own.
    #[must_use]
    pub fn redacted(mut self) -> Self {
        self.view.redacts = true;
        self
    }

    /// Has the runs that it starts go to this queue, so that only a host which
    /// [offers](Host::offer) it takes them. Otherwise a run's queue is its agent's name.
    ///
    /// A run that was stored with no queue goes to this one when it is commanded or adopted.
    #[must_use]
    pub fn in_queue(self, queue: impl Into<String>) -> Self {
        Self { queue: Some(queue.into().into()), ..self }
    }

    /// Has batches and messages hold a short reference in place of each string of over 32 KiB, such
    /// as a file. Pass their bytes through [`Tenant::expand`] before anyone else sees them.
    #[must_use]
    pub fn by_reference(mut self) -> Self {
        self.view.keeps_references = true;
        self
    }

    /// Whether these bytes need [`Tenant::expand`].
    pub fn has_references(&self, bytes: &[u8]) -> bool {
        self.view.source.blobs.has_references(bytes)
    }

    /// How many bytes [`Tenant::expand`] gives for these.
    pub fn expanded_size(&self, bytes: &[u8]) -> usize {
        self.view.source.blobs.expanded_size(bytes)
    }

    /// Any bytes that hold JSON, with the content of each reference in its place. That is read from
    /// the store as the stream is polled, at most 64 KiB at a time.
    pub fn expand(
        &self,
        bytes: Bytes,
    ) -> impl Stream<Item = Result<Bytes, HostError>> + Send + use<> {
        let view = self.view.clone();
        self.view.source.blobs.stream(bytes).map_err(move |error| view.show_error(error))
    }

    fn store(&self) -> &Repository {
        self.view.store()
    }

    /// The user of a request that names this one.
    fn user_for(&self, named: Option<String>) -> Result<Option<String>, HostError> {
        if self.user().is_some_and(|own| named.as_deref().is_some_and(|named| named != own)) {
            return Err(checks::invalid(
                "`user` names another user than the caller. Leave it out.",
            ));
        }
        let user = named.or_else(|| self.user().map(String::from));
        user.as_deref().map_or(Ok(()), checks::check_user).map(|()| user)
    }

    /// The queue for a run of this agent, and its producer.
    fn producer_of(&self, agent: &str) -> Result<(String, Arc<dyn Producer>), HostError> {
        if let Some(known) =
            self.view.agents.as_ref().filter(|it| it.iter().all(|one| one != agent))
        {
            return Err(HostError::UnknownAgent { name: agent.into(), known: known.to_vec() });
        }
        let queue = self.queue.as_deref().unwrap_or(agent);
        let producer = self.host.services().queues.producer(queue);
        Ok((queue.into(), producer.ok_or_else(|| self.host.unknown_agent(agent))?))
    }

    fn idempotency_key(
        &self,
        key: Option<String>,
        request: &impl serde::Serialize,
    ) -> Result<Option<IdempotencyKey>, HostError> {
        let mut key = checks::idempotency_key(key, request)?;
        if let Some((key, user)) = key.as_mut().zip(self.user()) {
            key.key = format!("{user}\n{}", key.key);
        }
        Ok(key)
    }

    /// For the outcome of a read whose value is not itself shown.
    fn checked<T>(&self, outcome: Result<T, StoreError>) -> Result<T, HostError> {
        outcome.map_err(|error| self.view.show_error(error))
    }

    /// For the outcome of a write, whose failure the host's health then shows.
    fn wrote<T>(&self, outcome: Result<T, StoreError>) -> Result<T, HostError> {
        self.checked(
            outcome.inspect_err(|error| self.host.services().committer.note_failure(error)),
        )
    }
}

impl fmt::Debug for Tenant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tenant").field("owner", &self.owner()).finish_non_exhaustive()
    }
}
