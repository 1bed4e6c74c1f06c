use std::{sync::Arc, time::Duration};

use parking_lot::{Mutex, MutexGuard};
use runstream_store::{NodeId, Notice, Result, StoreError};
use tokio::{
    runtime::Handle,
    sync::{Notify, mpsc::UnboundedSender},
    time::Instant,
};

use super::{Database, Link};

/// Notices, and when they arrive.
pub(super) type Post = (Instant, Vec<Notice>);

/// The database's process. It goes on with a statement whatever becomes of the node that sent it.
pub struct Server {
    pub(super) runtime: Handle,
    pub(super) lease: Duration,
    /// Whether renewals make up for notices that were lost, as on PostgreSQL. On SQLite none is lost and
    /// nothing makes up for one, so a host must not count on it.
    pub(super) reminds: bool,
    pub(super) listeners: Mutex<Vec<(NodeId, Link, UnboundedSender<Post>)>>,
    database: Mutex<Database>,
    outage: Mutex<Option<Outage>>,
    written: Notify,
}

/// A way in which the database fails all nodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outage {
    /// It takes no statement.
    Restart,
    /// It can be read, and leases are renewed, but nothing else can be written.
    FullDisk,
}

/// What a statement needs of the database.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Access {
    Read,
    Write,
}

impl Server {
    /// An empty one on the current runtime, whose members lose their runs after `lease` of silence.
    pub fn new(lease: Duration, reminds: bool) -> Arc<Self> {
        Arc::new(Self {
            runtime: Handle::current(),
            lease,
            reminds,
            listeners: Mutex::default(),
            database: Mutex::new(Database::new(lease)),
            outage: Mutex::default(),
            written: Notify::new(),
        })
    }

    /// All that is stored, and all that ever was.
    pub fn database(&self) -> MutexGuard<'_, Database> {
        self.database.lock()
    }

    /// Returns just after the next write that raises this figure, while its answer is still on the way.
    pub async fn next_rise(&self, figure: impl Fn(&Database) -> u64) {
        let before = figure(&self.database());
        while figure(&self.database()) == before {
            self.written.notified().await;
        }
    }

    /// Begins or ends an outage.
    pub fn set_outage(&self, outage: Option<Outage>) {
        if std::mem::replace(&mut *self.outage.lock(), outage) == Some(Outage::Restart) {
            self.database().note_start();
        }
    }

    pub(super) fn execute<T>(
        &self,
        access: Access,
        statement: impl FnOnce(&mut Database) -> Result<T>,
    ) -> Result<T> {
        match (*self.outage.lock(), access) {
            (Some(Outage::Restart), _) => return Err(failed("The database is down.")),
            (Some(Outage::FullDisk), Access::Write) => return Err(failed("The disk is full.")),
            _ => {}
        }
        let mut database = self.database();
        let outcome = statement(&mut database);
        if access == Access::Write {
            self.written.notify_waiters();
        }
        self.announce(&database.take_notices());
        outcome
    }

    /// A notice that names a node is for all but that one.
    fn announce(&self, notices: &[(Notice, Option<NodeId>)]) {
        if notices.is_empty() {
            return;
        }
        self.listeners.lock().retain(|(node, link, listener)| {
            let heard = notices.iter().filter(|(_, author)| *author != Some(*node));
            let heard = Vec::from_iter(heard.map(|(notice, _)| notice.clone()));
            match link.carry(&heard) {
                Some(arrival) => listener.send((arrival, heard)).is_ok(),
                None => true,
            }
        });
    }
}

pub(super) fn failed(why: &str) -> StoreError {
    StoreError::Failed(why.into())
}
