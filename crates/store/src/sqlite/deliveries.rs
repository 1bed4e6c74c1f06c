//! Webhooks that wait to be delivered.

use std::time::Duration;

use rusqlite::{Connection, params};

use super::sql::{Sql, now_micros};
use crate::{Delivery, Result};

const DUE: &str = "SELECT key FROM deliveries WHERE owner = ?1 AND due_at <= ?2 ORDER BY due_at";

fn after(delay: Duration) -> i64 {
    now_micros().saturating_add(delay.as_micros().try_into().unwrap_or(i64::MAX))
}

pub(super) fn add(db: &Connection, run: i64, owner: &str, bodies: &[String]) -> Result<()> {
    let sql = "INSERT INTO deliveries (run, owner, body, due_at) VALUES (?, ?, ?, ?)";
    bodies
        .iter()
        .try_for_each(|body| db.change(sql, params![run, owner, body, now_micros()]).map(drop))
}

pub(super) fn has_due(db: &Connection, owner: &str) -> Result<bool> {
    Ok(db.number(DUE, params![owner, now_micros()])? > 0)
}

pub(super) fn take(
    db: &Connection,
    owner: &str,
    most: usize,
    lease: Duration,
) -> Result<Vec<Delivery>> {
    let sql = format!(
        "UPDATE deliveries SET attempts = attempts + 1, due_at = ?4 WHERE key IN ({DUE} LIMIT ?3)
         RETURNING key, body, attempts"
    );
    db.all(&sql, params![owner, now_micros(), most as i64, after(lease)], |row| {
        Ok(Delivery { key: row.get(0)?, body: row.get(1)?, attempts: row.get(2)? })
    })
}

pub(super) fn settle(db: &Connection, key: i64, retry_in: Option<Duration>) -> Result<()> {
    let changed = match retry_in {
        Some(delay) => {
            db.change("UPDATE deliveries SET due_at = ? WHERE key = ?", [after(delay), key])
        }
        None => db.change("DELETE FROM deliveries WHERE key = ?", [key]),
    };
    changed.map(drop)
}
