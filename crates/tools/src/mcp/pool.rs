//! The connections to one server: one that all calls share, or one for each user's credential.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError, Weak},
    time::Duration,
};

use futures_util::future::join_all;
use runstream_agent::{RunContext, ToolError};
use tokio::time::Instant;

use super::{
    Address, McpServer,
    catalog::Catalog,
    fault::Failure,
    link::Link,
    oauth::{OAuth, Token},
    waiting::WaitingCalls,
};

/// Past this, the connection that was used longest ago is closed, once its calls have ended.
const MAX_USERS: usize = 256;
const IDLE_TIMEOUT: Duration = Duration::from_secs(300);
const SWEEP_INTERVAL: Duration = Duration::from_secs(30);

pub(super) struct Pool {
    /// For a server that takes users' secrets, it has only listed the tools, and is closed.
    pub(super) shared: Arc<Link>,
    /// `None` for a server that gets its credential in some other way.
    pub(super) oauth: Option<Arc<OAuth>>,
    pub(super) waiting: WaitingCalls,
    /// `None` after a shutdown.
    by_user: Mutex<Option<HashMap<Credential, Pooled>>>,
}

/// Calls share a connection only if all of this is the same.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Credential {
    holder: String,
    user: Option<String>,
    headers: Vec<(String, String)>,
    /// Names one OAuth consent, through all its tokens.
    grant: Option<String>,
}

struct Pooled {
    link: Arc<Link>,
    last_used: Instant,
}

impl Pooled {
    fn is_in_use(&self) -> bool {
        Arc::strong_count(&self.link) > 1
    }
}

impl Pool {
    /// A server that wants OAuth consent before it lists its tools is left unconnected.
    pub(super) async fn open(server: McpServer) -> Result<Arc<Self>, String> {
        let is_by_user = !server.secret_headers.0.is_empty();
        let fault = match server.address {
            Address::Command(_) if is_by_user => Err("it has a command, so it takes no headers"),
            _ if server.oauth.is_some() && !server.may_use_oauth() => {
                Err("OAuth needs a URL, with no Authorization header and no user's secret")
            }
            _ => server.secret_headers.check(),
        };
        fault.map_err(|why| format!("Cannot set up the MCP server {:?}: {why}.", server.name))?;
        let (oauth, shared) = (OAuth::of(&server), Arc::new(Link::new(server)));
        match (shared.session().await, &oauth) {
            (Ok(_), _) => {}
            (Err(Failure { challenge: Some(challenge), message }), Some(oauth)) => {
                oauth.confirm(&challenge, message).await?;
            }
            (Err(Failure { message, .. }), _) if is_by_user => {
                return Err(format!(
                    "{message} Its tools are listed once, at the start, with no user's secret. If \
                     that needs a credential, give one of your own in a header of the same name. \
                     No call is made with it."
                ));
            }
            (Err(failure), _) => return Err(failure.message),
        }
        let (waiting, by_user) = (WaitingCalls::default(), Mutex::new(Some(HashMap::new())));
        let pool = Arc::new(Self { shared, oauth, waiting, by_user });
        if is_by_user {
            pool.shared.shutdown().await;
        }
        if is_by_user || pool.oauth.is_some() {
            tokio::spawn(close_idle(Arc::downgrade(&pool)));
        }
        Ok(pool)
    }

    /// What the server offers this run, and whether that is by its user's consent. `None` if it
    /// shows nothing without.
    pub(super) async fn catalog_for(&self, run: &RunContext) -> (Option<Arc<Catalog>>, bool) {
        let mut refused = None;
        while let Some(oauth) = &self.oauth
            && let Ok(Some(token)) = oauth.token(run, refused.as_ref()).await
            && let Ok(link) = self.link_for(run, Some(&token))
        {
            let is_refused =
                link.open().await.is_err_and(|it| it.challenge.is_some_and(|it| !it.lacks_scope));
            if let Some(catalog) = link.catalog().await {
                return (Some(catalog), true);
            }
            if !is_refused || refused.replace(token).is_some() {
                break;
            }
        }
        (self.shared.catalog().await, false)
    }

    /// The link that this run is to use. One that is new connects when it is first used.
    pub(super) fn link_for(
        &self,
        run: &RunContext,
        token: Option<&Token>,
    ) -> Result<Arc<Link>, ToolError> {
        let server = &self.shared.server;
        if server.secret_headers.0.is_empty() && token.is_none() {
            return Ok(self.shared.clone());
        }
        let credential = Credential {
            holder: run.secrets().holder().to_owned(),
            user: run.user().map(String::from),
            headers: server.secret_headers.values(run.secrets())?,
            grant: token.map(|token| token.grant.clone()),
        };
        let mut by_user = self.by_user();
        // The closed link tells the call that the server has been shut down.
        let Some(by_user) = by_user.as_mut() else { return Ok(self.shared.clone()) };
        if by_user.len() >= MAX_USERS && !by_user.contains_key(&credential) {
            let oldest = by_user.iter().min_by_key(|(_, it)| (it.is_in_use(), it.last_used));
            oldest.map(|(key, _)| key.clone()).and_then(|key| by_user.remove(&key));
        }
        let pooled =
            by_user.entry(credential).or_insert_with_key(|Credential { headers, .. }| {
                let mut server = server.clone();
                let is_users =
                    |name: &str| headers.iter().any(|it| it.0.eq_ignore_ascii_case(name));
                server.headers.retain(|(name, _)| !is_users(name));
                server.headers.extend_from_slice(headers);
                Pooled { link: Arc::new(Link::new(server)), last_used: Instant::now() }
            });
        pooled.last_used = Instant::now();
        if let (Some(bearer), Some(token)) = (&pooled.link.bearer, token) {
            bearer.set(token);
        }
        Ok(pooled.link.clone())
    }

    pub(super) async fn shutdown(&self) {
        let by_user = self.by_user().take().unwrap_or_default();
        let links = by_user.values().map(|pooled| &pooled.link).chain([&self.shared]);
        join_all(links.map(|link| link.shutdown())).await;
    }

    fn by_user(&self) -> MutexGuard<'_, Option<HashMap<Credential, Pooled>>> {
        self.by_user.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// To drop a link ends its session.
async fn close_idle(pool: Weak<Pool>) {
    loop {
        tokio::time::sleep(SWEEP_INTERVAL).await;
        let Some(pool) = pool.upgrade() else { return };
        let mut by_user = pool.by_user();
        let Some(by_user) = by_user.as_mut() else { return };
        by_user.retain(|_, pooled| {
            if pooled.is_in_use() {
                pooled.last_used = Instant::now();
            }
            pooled.last_used.elapsed() < IDLE_TIMEOUT
        });
    }
}
