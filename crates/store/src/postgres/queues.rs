//! What waits: queued runs by whose they are, and webhooks.

use std::time::Duration;

use super::{
    PostgresStore,
    sql::{Fields, name, number, params},
};
use crate::{Amount, Delivery, Result, Waiting};

impl PostgresStore {
    pub(super) async fn find_waiting(
        &self,
        queues: &[String],
        each: usize,
    ) -> Result<Vec<Waiting>> {
        let sql = "SELECT id, owner, share FROM (
                SELECT key, id, owner, share,
                    row_number() OVER (PARTITION BY owner, share ORDER BY key) AS place
                FROM runstream.runs WHERE claimable AND NOT cancelled AND coalesce(queue, agent) = ANY ($1)
            ) AS waiting WHERE place <= $2 ORDER BY key";
        let queues = Vec::from_iter(queues.iter().map(|queue| name(queue)));
        let read = |row: &Fields| {
            Ok(Waiting {
                run: row.name("id")?,
                owner: row.name("owner")?,
                share: row.name("share")?,
            })
        };
        self.db.all(sql, params![queues, number(each)]).await?.iter().map(read).collect()
    }

    pub(super) async fn total_queued(
        &self,
        owner: &str,
        share: Option<&str>,
        most: usize,
    ) -> Result<Amount> {
        let sql = "SELECT (SELECT size FROM runstream.requests WHERE run = key) FROM runstream.runs
            WHERE owner = $1 AND ($2 IS NULL OR share = $2) AND ended_at IS NULL AND status = 'queued'
            LIMIT $3";
        self.amount(sql, params![name(owner), share.map(name), number(most)]).await
    }

    pub(super) async fn lease_deliveries(
        &self,
        owner: &str,
        most: usize,
        lease: Duration,
    ) -> Result<Vec<Delivery>> {
        let sql = "UPDATE runstream.deliveries
            SET attempts = attempts + 1, due_at = now() + make_interval(secs => $3)
            WHERE key = ANY (ARRAY(
                SELECT key FROM runstream.deliveries WHERE owner = $1 AND due_at <= now()
                ORDER BY due_at, key LIMIT $2 FOR NO KEY UPDATE SKIP LOCKED))
            RETURNING key, body, attempts";
        let read = |row: &Fields| {
            let (body, attempts) =
                (row.text("body")?.unwrap_or_default(), row.count("attempts")? as u32);
            Ok(Delivery { key: row.get("key")?, body, attempts })
        };
        self.db
            .all(sql, params![name(owner), number(most), lease.as_secs_f64()])
            .await?
            .iter()
            .map(read)
            .collect()
    }

    pub(super) async fn settle(&self, key: i64, retry_in: Option<Duration>) -> Result<()> {
        let (sql, params) = match retry_in {
            Some(delay) => (
                "UPDATE runstream.deliveries SET due_at = now() + make_interval(secs => $2) WHERE key = $1",
                params![key, delay.as_secs_f64()],
            ),
            None => ("DELETE FROM runstream.deliveries WHERE key = $1", params![key]),
        };
        self.db.all(sql, params).await.map(drop)
    }
}
