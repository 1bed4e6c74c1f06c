//! Hearing what other nodes commit.
//!
//! A notification is words with spaces between them, each a letter and a name: `q` for a run to
//! claim, `c` for a command, `s` for a session's new version, and `a` and `r` for a run that was
//! added to or released by the node that `n` names. `b` names the bulletin that holds them instead.

use std::{
    future::poll_fn,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use tokio::{
    sync::broadcast,
    time::{sleep, timeout},
};
use tokio_postgres::{AsyncMessage, Client, Connection, Socket, tls::MakeTlsConnect};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::{
    database::{Database, silent},
    sql::{decode, name, params},
};
use crate::{Append, Notice, Result, SessionKey};

/// Each renewal notifies, so a connection that is silent for this many of them does not work.
const SILENT_RENEWALS: u32 = 4;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

type Stream = <MakeRustlsConnect as MakeTlsConnect<Socket>>::Stream;

/// A connection that listens. It closes without its client.
pub(super) struct ListenConnection(Connection<Socket, Stream>, #[expect(dead_code)] Client);

pub(super) struct Listener {
    db: Arc<Database>,
    node: String,
    is_receiving: AtomicBool,
    member: broadcast::Sender<Vec<Notice>>,
}

/// The words for a commit by this node.
pub(super) fn describe(node: i64, appends: &[Append]) -> String {
    let mut words = String::new();
    for append in appends.iter().filter(|one| one.release.is_some() || !one.lines.is_empty()) {
        words += if append.release.is_some() { " r" } else { " a" };
        words += &name(append.lease.run.as_str());
    }
    if words.is_empty() { words } else { format!("n{node}{words}") }
}

impl Listener {
    pub(super) fn new(
        db: Arc<Database>,
        node: i64,
        member: broadcast::Sender<Vec<Notice>>,
    ) -> Self {
        Self { db, node: node.to_string(), is_receiving: AtomicBool::new(true), member }
    }

    pub(super) fn is_receiving(&self) -> bool {
        self.is_receiving.load(Relaxed)
    }

    pub(super) fn notify(&self, notices: Vec<Notice>) {
        if !notices.is_empty() {
            self.member.send(notices).ok();
        }
    }

    pub(super) async fn connect(&self) -> Result<ListenConnection> {
        let connecting = async {
            let (client, mut connection) = self.db.config.connect(self.db.tls.clone()).await?;
            tokio::select! {
                listening = client.batch_execute("LISTEN runstream") => listening?,
                closed = &mut connection => closed.map_err(Into::into).and(Err(silent()))?,
            }
            Ok(ListenConnection(connection, client))
        };
        timeout(CONNECT_TIMEOUT, connecting).await.map_err(|_| silent())?
    }

    /// Passes notifications on for ever, on a new connection whenever one stops giving them.
    pub(super) async fn listen(&self, mut connection: ListenConnection) {
        loop {
            let silence = self.db.renewal_interval() * SILENT_RENEWALS;
            while let Ok(Some(Ok(message))) =
                timeout(silence, poll_fn(|cx| connection.0.poll_message(cx))).await
            {
                if let AsyncMessage::Notification(notification) = message {
                    self.receive(notification.payload()).await;
                }
            }
            if self.is_receiving.swap(false, Relaxed) {
                tracing::warn!(
                    "No notifications come from PostgreSQL. This node polls until they do."
                );
            }
            drop(connection);
            connection = loop {
                sleep(self.db.renewal_interval() / 4).await;
                if let Ok(connection) = self.connect().await {
                    break connection;
                }
            };
        }
    }

    async fn receive(&self, words: &str) {
        if !self.is_receiving.swap(true, Relaxed) {
            tracing::info!("Notifications come from PostgreSQL again.");
            self.notify(vec![Notice::Unheard]);
        }
        let notices = match words.strip_prefix('b').and_then(|id| id.parse().ok()) {
            Some(id) => self.bulletin(id).await.unwrap_or_else(|| vec![Notice::Unheard]),
            None => self.read(words),
        };
        self.notify(notices);
    }

    async fn bulletin(&self, id: i64) -> Option<Vec<Notice>> {
        let sql = "SELECT notices FROM runstream.bulletins WHERE id = $1";
        let row = self.db.first(sql, params![id]).await.ok()??;
        row.get("notices").ok().map(|words| self.read(words))
    }

    fn read(&self, words: &str) -> Vec<Notice> {
        let (mut notices, mut is_own) = (Vec::new(), false);
        for word in words.split(' ').filter_map(|word| word.split_at_checked(1)) {
            match word {
                ("n", node) => is_own = node == self.node,
                ("q", _) => notices.push(Notice::Claimable),
                ("c", run) => notices.push(Notice::Command(decode(run).into())),
                ("s", key) => {
                    notices.extend(key.parse().map(|key| Notice::Session(SessionKey(key))))
                }
                ("a", run) if !is_own => notices.push(Notice::Appended(decode(run).into())),
                ("r", run) if !is_own => notices.push(Notice::Released(decode(run).into())),
                _ => {}
            }
        }
        notices
    }
}
