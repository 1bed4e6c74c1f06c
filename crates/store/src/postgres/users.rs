//! Users' rows, secrets and usage.

use runstream_protocol::api::{Page, UsageTotal};

use super::{
    PostgresStore,
    sql::{Fields, decode, name, number, params, time},
};
use crate::{Result, SecretId, SecretRow, SecretWrite, UsageFilter, UserRow, rules::shares};

const SECRETS_PER_READ: i64 = 64;

fn secret(row: &Fields) -> Result<SecretRow> {
    Ok(SecretRow {
        id: SecretId {
            owner: row.name("owner")?,
            user: row.name("user_id")?,
            name: row.name("name")?,
        },
        sealed: row.get("sealed")?,
        updated_at: row.time("updated_at")?,
    })
}

impl PostgresStore {
    pub(super) async fn find_user(&self, owner: &str, user: &str) -> Result<Option<UserRow>> {
        let sql = "SELECT *, (
                SELECT count(*) FROM runstream.runs WHERE owner = $1 AND share = $3
                    AND ended_at IS NULL AND status <> 'paused' AND NOT cancelled
            ) AS running FROM runstream.users WHERE owner = $1 AND user_id = $2";
        let params = params![name(owner), name(user), name(&shares::of_user(user))];
        let Some(row) = self.db.first(sql, params).await? else { return Ok(None) };
        Ok(Some(UserRow {
            created_at: row.time("created_at")?,
            version: row.count("version")?,
            window: row.get::<Option<_>>("window_at")?.map(time),
            runs: row.count("runs")?,
            tokens: row.count("tokens")?,
            cost_usd: row.get("cost_usd")?,
            is_unpriced: row.get("is_unpriced")?,
            running: row.count("running")?,
        }))
    }

    pub(super) async fn total_usage(
        &self,
        owner: &str,
        filter: UsageFilter,
    ) -> Result<Page<UsageTotal>> {
        let UsageFilter { user, agent, model, days, offset, size, .. } = &filter;
        let [user, agent, model] = [user, agent, model].map(|it| it.as_deref().map(name));
        let params =
            params![name(owner), user, agent, days.0, days.1, number(size + 1), *offset, model];
        let rows = self.db.all(&filter.sql("runstream.usage"), params).await?;
        let read = |Fields(row): &Fields| {
            let label = |at: usize| row.try_get::<_, Option<&str>>(at).map(|it| it.map(decode));
            let mut counts = [0; _];
            for (count, column) in counts.iter_mut().zip(4..) {
                *count = row.try_get(column)?;
            }
            let cost = row.try_get(4 + counts.len())?;
            Ok(([label(0)?, label(1)?, label(2)?], row.try_get(3)?, counts, cost))
        };
        Ok(filter.page(rows.iter().map(read).collect::<Result<_>>()?))
    }

    pub(super) async fn find_secrets(&self, owner: &str, user: &str) -> Result<Vec<SecretRow>> {
        let sql = "SELECT * FROM runstream.secrets WHERE owner = $1 AND user_id = $2 ORDER BY name";
        self.db.all(sql, params![name(owner), name(user)]).await?.iter().map(secret).collect()
    }

    pub(super) async fn find_secrets_after(&self, id: SecretId) -> Result<Vec<SecretRow>> {
        let sql = "SELECT * FROM runstream.secrets WHERE (owner, user_id, name) > ($1, $2, $3)
            ORDER BY owner, user_id, name LIMIT $4";
        let params = params![name(&id.owner), name(&id.user), name(&id.name), SECRETS_PER_READ];
        self.db.all(sql, params).await?.iter().map(secret).collect()
    }

    pub(super) async fn change_secret(&self, id: SecretId, write: SecretWrite) -> Result<bool> {
        let mut params = params![name(&id.owner), name(&id.user), name(&id.name)];
        let sql = match write {
            SecretWrite::Set(sealed) => {
                params.extend(params![sealed]);
                "INSERT INTO runstream.secrets VALUES ($1, $2, $3, $4) ON CONFLICT (owner, user_id, name)
                 DO UPDATE SET sealed = $4, updated_at = now() RETURNING name"
            }
            SecretWrite::Reseal(old, new) => {
                params.extend(params![old, new]);
                "UPDATE runstream.secrets SET sealed = $5
                 WHERE owner = $1 AND user_id = $2 AND name = $3 AND sealed = $4 RETURNING name"
            }
            SecretWrite::Erase => {
                "DELETE FROM runstream.secrets WHERE owner = $1 AND user_id = $2 AND name = $3
                 RETURNING name"
            }
        };
        Ok(self.db.first(sql, params).await?.is_some())
    }
}
