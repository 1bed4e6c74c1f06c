//! The connection to one server, made again when it breaks.

use std::{
    sync::{Arc, MutexGuard, PoisonError},
    time::Duration,
};

use tokio::{
    sync::Mutex,
    time::{Instant, timeout},
};
use tokio_util::sync::CancellationToken;

use super::{
    Address, McpServer, catalog::Catalog, fault::Failure, oauth::Bearer, session::Session,
};

/// An HTTP server's notice of a change can be lost, so its tools are listed again after this long.
const CATALOG_LIFE: Duration = Duration::from_secs(60);
const RELIST_TIMEOUT: Duration = Duration::from_secs(10);

/// One connection, which all the tools of a server can use.
pub(super) struct Link {
    pub(super) server: McpServer,
    /// `None` where OAuth is not in use.
    pub(super) bearer: Option<Bearer>,
    session: Mutex<Option<Arc<Session>>>,
    listed: std::sync::Mutex<Listed>,
    /// Held while the tools are listed, so that a step which comes meanwhile gets the new ones.
    listing: Mutex<()>,
    closed: CancellationToken,
}

#[derive(Default)]
struct Listed {
    catalog: Option<Arc<Catalog>>,
    /// When that was last tried, whatever came of it.
    tried_at: Option<Instant>,
}

impl Link {
    /// It connects when it is first used.
    pub(super) fn new(server: McpServer) -> Self {
        Self {
            bearer: server.may_use_oauth().then(Bearer::default),
            server,
            session: Mutex::new(None),
            listed: Default::default(),
            listing: Mutex::new(()),
            closed: CancellationToken::new(),
        }
    }

    /// A session that works, as far as can be known.
    pub(super) async fn session(&self) -> Result<Arc<Session>, Failure> {
        let session = self.current().await?;
        match session.resolve_doubts().await {
            true => Ok(session),
            false => self.current().await,
        }
    }

    /// Only a call starts the server again, so one that keeps crashing does not spin.
    async fn current(&self) -> Result<Arc<Session>, Failure> {
        let current = self.closed.run_until_cancelled(async {
            let mut slot = self.session.lock().await;
            if let Some(session) = slot.as_ref().filter(|session| session.is_usable()) {
                return Ok(session.clone());
            }
            *slot = None;
            let (session, catalog) = Session::start(&self.server, self.bearer.as_ref()).await?;
            *self.listed() = Listed { catalog: Some(catalog), tried_at: Some(Instant::now()) };
            Ok(slot.insert(Arc::new(session)).clone())
        });
        let closed = || format!("The MCP server {:?} has been shut down.", self.server.name);
        current.await.unwrap_or_else(|| Err(closed().into()))
    }

    /// What the server last listed.
    pub(super) fn known(&self) -> Option<Arc<Catalog>> {
        self.listed().catalog.clone()
    }

    /// Connects for the sake of the catalog, unless that is known or has lately failed.
    pub(super) async fn open(&self) -> Result<(), Failure> {
        let _alone = self.listing.lock().await;
        if self.known().is_some() || !self.is_due() {
            return Ok(());
        }
        let opened = self.current().await;
        if opened.as_ref().is_err_and(|failure| failure.challenge.is_none()) {
            self.listed().tried_at = Some(Instant::now());
        }
        opened.map(drop)
    }

    /// What the server offers now. If it cannot say, what it last listed stands.
    pub(super) async fn catalog(&self) -> Option<Arc<Catalog>> {
        let _alone = self.listing.lock().await;
        let session = self.session.try_lock().ok().and_then(|slot| slot.clone());
        let is_old = matches!(self.server.address, Address::Url(_)) && self.is_due();
        if let Some(session) = session.filter(|it| it.is_usable() && (it.take_changes() || is_old))
        {
            // If this fails or is abandoned, the next step tries again.
            let mut relisting = Relisting(Some(&session));
            let read = timeout(RELIST_TIMEOUT, Catalog::read(&session.peer)).await;
            let mut listed = self.listed();
            listed.tried_at = Some(Instant::now());
            if let Ok(Ok(catalog)) = &read {
                listed.catalog = Some(catalog.clone());
            }
            relisting.0.take_if(|_| !matches!(read, Ok(Err(_))));
        }
        self.known()
    }

    fn is_due(&self) -> bool {
        self.listed().tried_at.is_none_or(|time| time.elapsed() > CATALOG_LIFE)
    }

    fn listed(&self) -> MutexGuard<'_, Listed> {
        self.listed.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) async fn shutdown(&self) {
        self.closed.cancel();
        let mut slot = self.session.lock().await;
        if let Some(session) = slot.take() {
            session.close().await;
        }
    }
}

struct Relisting<'a>(Option<&'a Session>);

impl Drop for Relisting<'_> {
    fn drop(&mut self) {
        self.0.inspect(|session| session.note_changes());
    }
}
