//! Making and upgrading the schema `runstream`.

use std::sync::Arc;

use super::{
    database::{Database, Lane},
    sql::params,
};
use crate::{Result, StoreError, packing::damaged, rules::new_secret};

/// The format's version is the number of these that have been applied. A released one never
/// changes. Each sets `settings.format`, and raises `oldest_format` only if it breaks older nodes.
const MIGRATIONS: [&str; 1] = [concat!(
    include_str!("migrations/001/tables.sql"),
    include_str!("migrations/001/admit.sql"),
    include_str!("migrations/001/leases.sql"),
    include_str!("migrations/001/logs.sql"),
)];
/// "RnSt".
const MIGRATION_LOCK: i64 = 0x526e_5374;

const RELATIONS: &str = "SELECT FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE n.nspname = 'runstream'";

/// Brings the schema up to date, and gives the store's secret. What is refused is left as it was.
pub(super) async fn prepare(db: &Arc<Database>) -> Result<[u8; 32]> {
    let format = check(db).await?;
    for (done, migration) in MIGRATIONS.iter().enumerate().skip(format) {
        db.connection(Lane::Requests).await?.batch_execute(&once(done, migration)).await?;
    }
    let sql = "UPDATE runstream.settings SET secret = coalesce(secret, $1) RETURNING secret";
    let row = db.one(Lane::Requests, sql, params![new_secret()?.to_vec()]).await?;
    row.get::<&[u8]>("secret")?.try_into().map_err(damaged)
}

/// One message and one transaction. Of the nodes that send it together, the first does the work.
fn once(done: usize, migration: &str) -> String {
    format!(
        "SELECT pg_advisory_xact_lock({MIGRATION_LOCK});
        DO $once$ BEGIN
            IF NOT EXISTS (SELECT FROM pg_namespace WHERE nspname = 'runstream') THEN
                CREATE SCHEMA runstream;
            ELSIF EXISTS ({RELATIONS}) THEN
                IF (SELECT format FROM runstream.settings) > {done} THEN RETURN; END IF;
            END IF;
            SET LOCAL search_path = runstream;
            EXECUTE $migration$ {migration} $migration$;
        END $once$"
    )
}

/// Gives the format that the schema has.
async fn check(db: &Arc<Database>) -> Result<usize> {
    let refuse = |why: &str| Err(StoreError::Failed(why.into()));
    let sql = format!(
        "SELECT EXISTS ({RELATIONS}) AS is_used,
            EXISTS ({RELATIONS} AND c.relname = 'run_states') AS is_ours,
            current_setting('transaction_isolation') AS isolation,
            current_setting('synchronous_commit') AS synchronous_commit"
    );
    let found = db.one(Lane::Requests, &sql, params![]).await?;
    if found.get::<&str>("isolation")? != "read committed" {
        return refuse("Set `default_transaction_isolation` to `read committed` for its role.");
    }
    if found.get::<&str>("synchronous_commit")? == "off" {
        tracing::warn!("`synchronous_commit` is off, so a crash of PostgreSQL can lose events.");
    }
    match (found.get("is_used")?, found.get("is_ours")?) {
        (false, _) => return Ok(0),
        (true, false) => return refuse("Its schema `runstream` holds something else."),
        (true, true) => {}
    }
    let sql = "SELECT format::bigint, oldest_format::bigint FROM runstream.settings";
    let [settings] = &db.all(sql, params![]).await?[..] else {
        return refuse(
            "It is not one whole store, as after a restore over another. Drop the schema \
             `runstream`, and restore the backup again.",
        );
    };
    let (format, known) = (settings.count("format")?, MIGRATIONS.len());
    if settings.count("oldest_format")? > known as u64 {
        return refuse(&format!(
            "It has format {format}, and this Runstream knows formats up to {known}. Upgrade \
             Runstream."
        ));
    }
    Ok(format as usize)
}
