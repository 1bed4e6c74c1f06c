//! A node's place in the store: its lease, which is renewed until it leaves.

use std::{
    collections::HashSet,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::{Duration, Instant, SystemTime},
};

use futures_util::{StreamExt, stream};
use runstream_protocol::RunId;
use tokio::{
    sync::{broadcast, oneshot},
    time::{sleep, timeout},
};

use super::{
    PostgresStore,
    database::{Database, Lane, silent},
    notices::Listener,
    search::merge_pending_words,
    sql::{decode, lease_is_short, name, number, params},
};
use crate::{Claim, Claimed, Lease, Membership, NodeId, Notice, Result};

/// A member that falls this many commits behind is told that it has missed some.
const NOTICE_BACKLOG: usize = 256;
const RUNS_PER_CLAIM: i64 = 128;
/// Even while notifications arrive, a lost one is made up for after this many renewals.
const RENEWALS_PER_SWEEP: u64 = 10;

struct Member {
    db: Arc<Database>,
    listener: Arc<Listener>,
    node: i64,
    capacity: i64,
    /// A change shows an eviction, even if the answer to the renewal that undid it was lost.
    joined: Option<SystemTime>,
    /// The runs that had commands at the last renewal, and the number of the latest.
    commanded: HashSet<(String, i64)>,
}

impl Database {
    /// The time between renewals.
    pub(super) fn renewal_interval(&self) -> Duration {
        (self.lease / 6).min(Duration::from_secs(1))
    }
}

impl PostgresStore {
    pub(super) async fn admit_member(&self, capacity: usize) -> Result<Membership> {
        let (db, sql) = (self.db.clone(), "SELECT nextval('runstream.node_ids') AS id");
        let node: i64 = db.one(Lane::Renewals, sql, params![]).await?.get("id")?;
        let (sender, notices) = broadcast::channel(NOTICE_BACKLOG);
        let listener = Arc::new(Listener::new(db.clone(), node, self.digest_key.clone(), sender));
        let connection = listener.connect().await?;
        let capacity = number(capacity).min(i32::MAX.into());
        let (joined, commanded) = (None, HashSet::new());
        let mut member =
            Member { db, listener: listener.clone(), node, capacity, joined, commanded };
        member.renew().await?;
        tracing::info!(node, "Joined the store.");

        let (subscription, gone) = oneshot::channel::<()>();
        let leaving = self.leaving.clone();
        let (left, has_left) = oneshot::channel::<()>();
        tokio::spawn(async move {
            tokio::select! {
                _ = gone => {}
                () = listener.listen(connection) => {}
                () = member.keep_renewing() => {}
            }
            // If this fails, the lease runs out.
            member.db.all("SELECT runstream.leave($1)", params![node]).await.ok();
            drop(left);
        });
        let subscription =
            Subscription { notices, _alive: subscription, has_left: Some(has_left), leaving };
        let notices =
            stream::unfold(subscription, Subscription::next).flat_map(stream::iter).boxed();
        // A commit is a round trip, a row for each run, and a notification that every node reads.
        let (node, commit_interval) = (NodeId(node as u64), Duration::from_millis(40));
        let reads_per_caller = self.db.pool_size().div_ceil(2);
        Ok(Membership { node, secret: self.secret, commit_interval, reads_per_caller, notices })
    }

    pub(super) async fn take_runs(&self, claim: Claim) -> Result<Vec<Claimed>> {
        let only =
            |runs: &Vec<RunId>| runs.iter().map(|run| name(run.as_str())).collect::<Vec<_>>();
        let node = number(claim.node.0);
        let params = params![
            node,
            self.db.tickets.fetch_add(1, Relaxed) + 1,
            number(claim.serial),
            number(claim.room),
            RUNS_PER_CLAIM,
            claim.queues.iter().map(|queue| name(queue)).collect::<Vec<_>>(),
            number(claim.log_version),
            claim.only.as_ref().map(only),
            number(claim.attempts_cap),
            claim.chosen.as_ref().map(only),
        ];
        let sql = "SELECT key, id, token, owner, agent, session_id, last_seq, crashes, created_at,
                coalesce(queue, agent) AS queue, user_id, share
            FROM runstream.claim($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)";
        let rows = self.db.all(sql, params).await?;
        let claimed = rows.iter().map(|row| {
            let claimed = Claimed {
                lease: Lease { run: row.name("id")?, token: row.count("token")? },
                owner: row.name("owner")?,
                user: row.name_if_any("user_id")?,
                share: row.name("share")?,
                agent: row.name("agent")?,
                queue: row.name("queue")?,
                session: row.name_if_any("session_id")?,
                last_seq: row.count("last_seq")?,
                crashes: row.count("crashes")? as u32,
                created_at: row.time("created_at")?,
            };
            self.tails.begin(&claimed, row.get("key")?, node);
            Ok(claimed)
        });
        claimed.collect()
    }

    /// An answer counts only if the time that it gives had not passed when it was read, as it would
    /// have in a process that was frozen meanwhile.
    pub(super) async fn check_lease(&self, lease: &Lease) -> Result<bool> {
        let sql = "SELECT extract(epoch FROM n.expires_at - clock_timestamp())::float8 AS seconds
            FROM runstream.nodes n
            WHERE n.id = (SELECT node FROM runstream.runs WHERE id = $1 AND token = $2)";
        let (asked, params) =
            (Instant::now(), params![name(lease.run.as_str()), number(lease.token)]);
        let Some(row) = self.db.first(sql, params).await? else {
            self.tails.forget(lease);
            return Ok(false);
        };
        let needed = asked.elapsed() + self.db.lease / 4;
        if row.get::<f64>("seconds")? > needed.as_secs_f64() {
            Ok(true)
        } else {
            Err(lease_is_short())
        }
    }
}

impl Member {
    async fn keep_renewing(&mut self) {
        let (interval, limit) = (self.db.renewal_interval(), self.db.lease / 2);
        let mut pause = interval;
        for round in 1_u64.. {
            sleep(pause).await;
            let renewed = timeout(limit, self.renew()).await.unwrap_or_else(|_| {
                self.db.reset_connections();
                Err(silent())
            });
            pause = renewed.as_ref().map_or(interval / 4, |to_expiry| interval.min(*to_expiry));
            if renewed.is_ok() && round % RENEWALS_PER_SWEEP == 0 {
                tokio::spawn(end_stranded(self.db.clone()));
                tokio::spawn(merge_pending_words(self.db.clone()));
            }
            match renewed {
                Ok(_) if self.listener.is_receiving() && round % RENEWALS_PER_SWEEP != 0 => {}
                Ok(_) => self.listener.notify(vec![Notice::Unheard]),
                Err(error) => self.listener.notify(vec![Notice::Unreachable(error)]),
            }
        }
    }

    /// Gives the time until the next lease runs out, when it is worth looking again.
    async fn renew(&mut self) -> Result<Duration> {
        let (seconds, ticket) = (self.db.lease.as_secs_f64(), self.db.tickets.load(Relaxed));
        let params = params![self.node, self.capacity, seconds, ticket, self.joined.is_none()];
        let sql = "SELECT * FROM runstream.renew($1, $2, $3, $4, $5)";
        let found = self.db.one(Lane::Renewals, sql, params).await?;
        let runs: Vec<String> = found.get("commanded")?;
        let commanded: HashSet<_> =
            runs.into_iter().zip(found.get::<Vec<i64>>("command_numbers")?).collect();
        let new = commanded.difference(&self.commanded);
        let mut notices: Vec<_> = new.map(|(run, _)| Notice::Command(decode(run).into())).collect();
        self.commanded = commanded;
        notices.extend(found.get::<bool>("sees_claimable")?.then_some(Notice::Claimable));
        let joined = found.get("joined")?;
        if self.joined.replace(joined).is_some_and(|before| before != joined) {
            tracing::warn!(
                node = self.node,
                "This node was taken for dead, and has lost its runs."
            );
            notices.push(Notice::Missed);
        }
        self.listener.notify(notices);
        if found.get("sees_expired")? {
            tokio::spawn(evict_expired(self.db.clone()));
        }
        let seconds = found.get::<Option<f64>>("seconds_to_expiry")?;
        Ok(seconds.and_then(|it| Duration::try_from_secs_f64(it).ok()).unwrap_or(Duration::MAX))
    }
}

/// It uses the connection for renewals, since all the others may be waiting for those statements.
async fn end_stranded(db: Arc<Database>) -> Result<()> {
    let params = params![db.lease.as_secs_f64() / 2.0];
    db.all_on(Lane::Renewals, "SELECT runstream.end_stranded($1)", params).await.map(drop)
}

/// It takes longer the more runs they had, so no renewal waits for it. The next one tries again.
async fn evict_expired(db: Arc<Database>) -> Result<()> {
    end_stranded(db.clone()).await.ok();
    let sql = "SELECT runstream.evict_expired() AS nodes";
    for node in db.one(Lane::Requests, sql, params![]).await?.get::<Vec<i64>>("nodes")? {
        tracing::warn!(node, "A node's lease has run out. Its runs are queued for the others.");
    }
    Ok(())
}

/// What tells when each member that has gone has left the database too.
pub(super) type Leaving = Arc<parking_lot::Mutex<Vec<oneshot::Receiver<()>>>>;

/// A node is a member for as long as this lives.
struct Subscription {
    notices: broadcast::Receiver<Vec<Notice>>,
    _alive: oneshot::Sender<()>,
    has_left: Option<oneshot::Receiver<()>>,
    leaving: Leaving,
}

impl Subscription {
    async fn next(mut self) -> Option<(Vec<Notice>, Self)> {
        match self.notices.recv().await {
            Ok(notices) => Some((notices, self)),
            Err(broadcast::error::RecvError::Lagged(_)) => Some((vec![Notice::Missed], self)),
            Err(broadcast::error::RecvError::Closed) => None,
        }
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        self.leaving.lock().extend(self.has_left.take());
    }
}
