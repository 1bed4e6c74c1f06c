//! The connections to one server: one that all calls share, or one for each user's credential.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError, Weak},
    time::Duration,
};

use futures_util::future::join_all;
use rmcp::model::Tool;
use runstream_agent::{ToolContext, ToolError};
use tokio::time::Instant;

use super::{Address, McpServer, session::Link};

/// Past this, the connection that was used longest ago is closed, once its calls have ended.
const MAX_USERS: usize = 256;
const IDLE_TIMEOUT: Duration = Duration::from_secs(300);
const SWEEP_INTERVAL: Duration = Duration::from_secs(30);

pub(super) struct Pool {
    /// For a server that takes users' secrets, it has only listed the tools, and is closed.
    pub(super) shared: Arc<Link>,
    /// `None` after a shutdown.
    by_user: Mutex<Option<HashMap<Credential, Pooled>>>,
}

/// Calls share a connection only if all of this is the same.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Credential {
    holder: String,
    user: Option<String>,
    headers: Vec<(String, String)>,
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
    pub(super) async fn open(server: McpServer) -> Result<(Arc<Self>, Vec<Tool>), String> {
        let is_by_user = !server.secret_headers.0.is_empty();
        let fault = match server.address {
            Address::Command(_) if is_by_user => Err("it has a command, so it takes no headers"),
            _ => server.secret_headers.check(),
        };
        fault.map_err(|why| format!("Cannot set up the MCP server {:?}: {why}.", server.name))?;
        let (link, tools) = Link::open(server).await.map_err(|why| match is_by_user {
            true => format!(
                "{why} Its tools are listed once, at the start, with no user's secret. If that \
                 needs a credential, give one of your own in a header of the same name. No call \
                 is made with it."
            ),
            false => why,
        })?;
        let pool =
            Arc::new(Self { shared: Arc::new(link), by_user: Mutex::new(Some(HashMap::new())) });
        if is_by_user {
            pool.shared.shutdown().await;
            tokio::spawn(close_idle(Arc::downgrade(&pool)));
        }
        Ok((pool, tools))
    }

    /// The link that this call is to use. One that is new connects when it is first used.
    pub(super) fn link_for(&self, call: &ToolContext) -> Result<Arc<Link>, ToolError> {
        let server = &self.shared.server;
        if server.secret_headers.0.is_empty() {
            return Ok(self.shared.clone());
        }
        let credential = Credential {
            holder: call.run().secrets().holder().to_owned(),
            user: call.user().map(String::from),
            headers: server.secret_headers.values(call.run().secrets())?,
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
                Pooled { link: Arc::new(Link::unopened(server)), last_used: Instant::now() }
            });
        pooled.last_used = Instant::now();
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
