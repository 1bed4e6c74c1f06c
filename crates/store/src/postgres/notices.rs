//! Hearing what other nodes commit.
//!
//! A notification is words with spaces between them, each a letter and a name: `q` for a run to
//! claim, `c` for a command, and `a` and `r` for a run that was added to or released by the node
//! that `n` names. `b` names the bulletin that holds them instead.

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
use crate::{Append, Notice, Result};

/// Each renewal notifies, so a connection that is silent for this many of them does not work.
const SILENT_BEATS: u32 = 4;
const CONNECT_PATIENCE: Duration = Duration::from_secs(10);

type Stream = <MakeRustlsConnect as MakeTlsConnect<Socket>>::Stream;

/// A connection that listens. It closes without its client.
pub(super) struct Line(Connection<Socket, Stream>, #[expect(dead_code)] Client);

pub(super) struct Ear {
    db: Arc<Database>,
    node: String,
    hears: AtomicBool,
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

impl Ear {
    pub(super) fn new(
        db: Arc<Database>,
        node: i64,
        member: broadcast::Sender<Vec<Notice>>,
    ) -> Self {
        Self { db, node: node.to_string(), hears: AtomicBool::new(true), member }
    }

    pub(super) fn hears(&self) -> bool {
        self.hears.load(Relaxed)
    }

    pub(super) fn tell(&self, notices: Vec<Notice>) {
        if !notices.is_empty() {
            self.member.send(notices).ok();
        }
    }

    pub(super) async fn connect(&self) -> Result<Line> {
        let connecting = async {
            let (client, mut connection) = self.db.config.connect(self.db.tls.clone()).await?;
            tokio::select! {
                listening = client.batch_execute("LISTEN runstream") => listening?,
                closed = &mut connection => closed.map_err(Into::into).and(Err(silent()))?,
            }
            Ok(Line(connection, client))
        };
        timeout(CONNECT_PATIENCE, connecting).await.map_err(|_| silent())?
    }

    /// Passes notifications on for ever, on a new connection whenever one stops giving them.
    pub(super) async fn listen(&self, mut line: Line) {
        loop {
            let silence = self.db.beat() * SILENT_BEATS;
            while let Ok(Some(Ok(message))) =
                timeout(silence, poll_fn(|cx| line.0.poll_message(cx))).await
            {
                if let AsyncMessage::Notification(notification) = message {
                    self.hear(notification.payload()).await;
                }
            }
            if self.hears.swap(false, Relaxed) {
                tracing::warn!(
                    "No notifications come from PostgreSQL. This node polls until they do."
                );
            }
            drop(line);
            line = loop {
                sleep(self.db.beat() / 4).await;
                if let Ok(line) = self.connect().await {
                    break line;
                }
            };
        }
    }

    async fn hear(&self, words: &str) {
        if !self.hears.swap(true, Relaxed) {
            tracing::info!("Notifications come from PostgreSQL again.");
            self.tell(vec![Notice::Unheard]);
        }
        let notices = match words.strip_prefix('b').and_then(|id| id.parse().ok()) {
            Some(id) => self.bulletin(id).await.unwrap_or_else(|| vec![Notice::Unheard]),
            None => self.read(words),
        };
        self.tell(notices);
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
                ("a", run) if !is_own => notices.push(Notice::Appended(decode(run).into())),
                ("r", run) if !is_own => notices.push(Notice::Released(decode(run).into())),
                _ => {}
            }
        }
        notices
    }
}
