//! Users' rows, secrets and usage.

use runstream_protocol::api::{Page, UsageTotal};
use rusqlite::{Connection, Row, params};

use super::{
    runs::{count, time},
    search::micros,
    sql::{Sql, now_micros},
    writer::Change,
};
use crate::{
    Claimed, Result, SecretId, SecretRow, SecretWrite, Spending, UsageFilter, UserRow, UserWrite,
    rules::shares,
};

const SECRETS_PER_READ: u32 = 64;
const ADD_TO_TOTALS: &str = "DO UPDATE SET runs = runs + excluded.runs,
    input_tokens = input_tokens + excluded.input_tokens,
    output_tokens = output_tokens + excluded.output_tokens,
    cache_read_tokens = cache_read_tokens + excluded.cache_read_tokens,
    unpriced_tokens = unpriced_tokens + excluded.unpriced_tokens,
    cost_usd = cost_usd + excluded.cost_usd,
    failed_runs = failed_runs + excluded.failed_runs,
    timed_calls = timed_calls + excluded.timed_calls,
    first_token_ms = first_token_ms + excluded.first_token_ms";

pub(super) fn one(db: &Connection, owner: &str, user: &str) -> Result<Option<UserRow>> {
    let sql = "SELECT *, (
            SELECT count(*) FROM runs INDEXED BY runs_by_share WHERE owner = ?1 AND share = ?3
                AND ended_at IS NULL AND status != 'paused' AND NOT cancelled
        ) AS running FROM users WHERE owner = ?1 AND user_id = ?2";
    db.first(sql, [owner, user, &shares::of_user(user)], |row| {
        Ok(UserRow {
            created_at: time(row.get("created_at")?),
            version: count(row, "version")?,
            window: row.get::<_, Option<i64>>("window_at")?.map(time),
            runs: count(row, "runs")?,
            tokens: count(row, "tokens")?,
            cost_usd: row.get("cost_usd")?,
            is_unpriced: row.get("is_unpriced")?,
            running: count(row, "running")?,
        })
    })
}

pub(super) fn is_as_seen(db: &Connection, owner: &str, user: &UserWrite) -> Result<bool> {
    let sql = "SELECT version FROM users WHERE owner = ? AND user_id = ?";
    Ok(db.first(sql, [owner, &user.id], |row| count(row, "version"))? == user.seen)
}

pub(super) fn write(db: &Connection, owner: &str, user: &UserWrite) -> Result<()> {
    let sql = "INSERT OR IGNORE INTO users (owner, user_id, created_at) VALUES (?, ?, ?)";
    db.change(sql, params![owner, user.id, now_micros()])?;
    let sql = "UPDATE users SET version = version + 1, window_at = coalesce(?3, window_at),
            runs = iif(?3 IS NULL, runs, 0) + ?4, tokens = iif(?3 IS NULL, tokens, 0),
            cost_usd = iif(?3 IS NULL, cost_usd, 0), is_unpriced = ?3 IS NULL AND is_unpriced
        WHERE owner = ?1 AND user_id = ?2";
    let window = user.window.map(|time| micros(Some(time), 0));
    db.change(sql, params![owner, user.id, window, user.counts_run]).map(drop)
}

pub(super) fn spend(db: &Connection, run: &Claimed, spent: &Spending) -> Result<()> {
    db.change(
        &format!(
            "INSERT INTO usage VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)
             ON CONFLICT {ADD_TO_TOTALS}"
        ),
        params![
            run.owner,
            run.user.as_deref().unwrap_or_default(),
            spent.day,
            run.agent,
            spent.model,
            spent.runs,
            spent.input_tokens,
            spent.output_tokens,
            spent.cache_read_tokens,
            spent.unpriced_tokens,
            spent.cost_usd,
            spent.failed_runs,
            spent.timed_calls,
            spent.first_token_ms,
        ],
    )?;
    let Some(user) = &run.user else { return Ok(()) };
    let sql = "UPDATE users SET tokens = tokens + ?, cost_usd = cost_usd + ?,
        is_unpriced = is_unpriced OR ? WHERE owner = ? AND user_id = ? AND window_at IS NOT NULL";
    let tokens = spent.input_tokens + spent.output_tokens;
    db.change(sql, params![tokens, spent.cost_usd, spent.is_unpriced, run.owner, user]).map(drop)
}

pub(super) fn usage(
    db: &Connection,
    owner: &str,
    filter: &UsageFilter,
) -> Result<Page<UsageTotal>> {
    let UsageFilter { user, agent, model, days, offset, size, .. } = filter;
    let params = params![owner, user, agent, days.0, days.1, *size as i64 + 1, offset, model];
    let rows = db.all(&filter.sql("usage").replace('$', "?"), params, |row| {
        let mut counts = [0; _];
        for (count, column) in counts.iter_mut().zip(4..) {
            *count = row.get(column)?;
        }
        let cost = row.get(4 + counts.len())?;
        Ok(([row.get(0)?, row.get(1)?, row.get(2)?], row.get(3)?, counts, cost))
    })?;
    Ok(filter.page(rows))
}

fn secret(row: &Row<'_>) -> rusqlite::Result<SecretRow> {
    Ok(SecretRow {
        id: SecretId {
            owner: row.get("owner")?,
            user: row.get("user_id")?,
            name: row.get("name")?,
        },
        sealed: row.get("sealed")?,
        updated_at: time(row.get("updated_at")?),
    })
}

pub(super) fn secrets(db: &Connection, owner: &str, user: &str) -> Result<Vec<SecretRow>> {
    db.all(
        "SELECT * FROM secrets WHERE owner = ? AND user_id = ? ORDER BY name",
        [owner, user],
        secret,
    )
}

pub(super) fn secrets_after(db: &Connection, id: &SecretId) -> Result<Vec<SecretRow>> {
    let sql = "SELECT * FROM secrets WHERE (owner, user_id, name) > (?, ?, ?)
        ORDER BY owner, user_id, name LIMIT ?";
    db.all(sql, params![id.owner, id.user, id.name, SECRETS_PER_READ], secret)
}

impl Change<'_> {
    pub(super) fn write_secret(&mut self, id: &SecretId, write: &SecretWrite) -> Result<bool> {
        let SecretId { owner, user, name } = id;
        let changed = match write {
            SecretWrite::Set(sealed) => self.db.change(
                "INSERT OR REPLACE INTO secrets VALUES (?, ?, ?, ?, ?)",
                params![owner, user, name, sealed, now_micros()],
            ),
            SecretWrite::Reseal(old, new) => self.db.change(
                "UPDATE secrets SET sealed = ? WHERE owner = ? AND user_id = ? AND name = ? AND sealed = ?",
                params![new, owner, user, name, old],
            ),
            SecretWrite::Erase => self.db.change(
                "DELETE FROM secrets WHERE owner = ? AND user_id = ? AND name = ?",
                [owner, user, name],
            ),
        };
        self.has_erased = true;
        Ok(changed? > 0)
    }

    pub(super) fn erase_user(&mut self, owner: &str, user: &str) -> Result<()> {
        let to_no_user = format!(
            "INSERT INTO usage SELECT owner, '', day, agent, model, runs, input_tokens, output_tokens,
                cache_read_tokens, unpriced_tokens, cost_usd, failed_runs, timed_calls, first_token_ms
             FROM usage WHERE owner = ? AND user_id = ? ON CONFLICT {ADD_TO_TOTALS}"
        );
        self.db.change(&to_no_user, [owner, user])?;
        for table in ["usage", "secrets", "users"] {
            self.db.change(
                &format!("DELETE FROM {table} WHERE owner = ? AND user_id = ?"),
                [owner, user],
            )?;
        }
        self.has_erased = true;
        Ok(())
    }
}
