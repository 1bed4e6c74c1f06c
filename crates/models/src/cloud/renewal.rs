//! Credentials that expire: fetched once for all runs, and again before they run out.

use std::{
    sync::{Arc, Mutex, MutexGuard, PoisonError, Weak},
    time::{Duration, SystemTime},
};

use runstream_agent::ModelErrorKind;
use tokio::time::{Instant, timeout};

use super::NoCredentials;

/// How long before their end credentials are renewed, unless that is over half of their life.
const MARGIN: Duration = Duration::from_secs(240);
/// The wait after a failed renewal, while the old credentials still hold.
const RETRY_WAIT: Duration = Duration::from_secs(10);
const FETCH_TIMEOUT: Duration = Duration::from_secs(30);

/// Where credentials come from. Equal sources share theirs.
pub(super) trait Source: PartialEq + Send + Sync + 'static {
    type Credentials: Clone + Send;

    /// New credentials, and how long they hold.
    fn fetch(
        &self,
    ) -> impl Future<Output = Result<(Self::Credentials, Duration), NoCredentials>> + Send;
}

/// The sources of one kind that some model uses.
pub(super) struct InUse<S: Source>(Mutex<Vec<Weak<Renewing<S>>>>);

impl<S: Source> InUse<S> {
    pub(super) const fn new() -> Self {
        Self(Mutex::new(Vec::new()))
    }

    pub(super) fn share(&self, source: S) -> Arc<Renewing<S>> {
        let mut all = lock(&self.0);
        all.retain(|known| known.strong_count() > 0);
        let known = all.iter().filter_map(Weak::upgrade).find(|known| known.source == source);
        known.unwrap_or_else(|| {
            let state = Mutex::new(State { held: None, fetches: 0, failure: None });
            let new = Arc::new(Renewing { source, state, fetching: Default::default() });
            all.push(Arc::downgrade(&new));
            new
        })
    }
}

pub(super) struct Renewing<S: Source> {
    source: S,
    state: Mutex<State<S::Credentials>>,
    fetching: tokio::sync::Mutex<()>,
}

struct State<C> {
    held: Option<Held<C>>,
    /// How many fetches have ended.
    fetches: u64,
    /// That of the last fetch.
    failure: Option<NoCredentials>,
}

struct Held<C> {
    credentials: C,
    /// By both clocks: one stops while the machine sleeps, and the other can be set back.
    since: (Instant, SystemTime),
    life: Duration,
    renew_at: Duration,
}

impl<C> Held<C> {
    fn age(&self) -> Duration {
        self.since.0.elapsed().max(self.since.1.elapsed().unwrap_or_default())
    }
}

impl<S: Source> Renewing<S> {
    /// One caller fetches. The others go on with the old credentials while those hold, and
    /// otherwise wait and share its outcome.
    pub(super) async fn get(&self) -> Result<S::Credentials, NoCredentials> {
        let (valid, fetches) = {
            let state = lock(&self.state);
            let valid = state.held.as_ref().filter(|held| held.age() < held.life);
            if let Some(held) = valid.filter(|held| held.age() < held.renew_at) {
                return Ok(held.credentials.clone());
            }
            (valid.map(|held| held.credentials.clone()), state.fetches)
        };
        let _turn = match (self.fetching.try_lock(), valid) {
            (Ok(turn), _) => turn,
            (Err(_), Some(credentials)) => return Ok(credentials),
            (Err(_), None) => self.fetching.lock().await,
        };
        if let Some(outcome) = self.outcome_after(fetches) {
            return outcome;
        }
        let since = (Instant::now(), SystemTime::now());
        let fetched = timeout(FETCH_TIMEOUT, self.source.fetch()).await.unwrap_or_else(|_| {
            let why = format!("none came within {FETCH_TIMEOUT:?}");
            Err(NoCredentials { kind: ModelErrorKind::Timeout, why })
        });
        let mut state = lock(&self.state);
        state.fetches += 1;
        state.failure = fetched.as_ref().err().cloned();
        match (fetched, &mut state.held) {
            (Ok((credentials, life)), held) => {
                let renew_at = life - MARGIN.min(life / 2);
                *held = Some(Held { credentials: credentials.clone(), since, life, renew_at });
                Ok(credentials)
            }
            (Err(_), Some(held)) if held.age() < held.life => {
                held.renew_at = held.age() + RETRY_WAIT;
                Ok(held.credentials.clone())
            }
            (Err(failure), _) => Err(failure),
        }
    }

    /// The outcome of a fetch that ended while the caller waited.
    fn outcome_after(&self, fetches: u64) -> Option<Result<S::Credentials, NoCredentials>> {
        let state = lock(&self.state);
        match (&state.held, &state.failure) {
            _ if state.fetches == fetches => None,
            (Some(held), _) if held.age() < held.life => Some(Ok(held.credentials.clone())),
            (_, failure) => failure.clone().map(Err),
        }
    }

    pub(super) fn forget(&self) {
        lock(&self.state).held = None;
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
