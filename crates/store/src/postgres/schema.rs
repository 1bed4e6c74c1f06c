//! Making and upgrading the schema `runstream`.

use std::{sync::Arc, time::Duration};

use super::{
    database::{Database, Lane},
    sql::params,
};
use crate::{Result, StoreError, leases::random_bytes, packing::damaged};

/// The format's version is the number of these that have been applied. A released one never
/// changes. Each sets `settings.format`, and raises `oldest_format` only if it breaks older nodes.
const MIGRATIONS: [&str; 2] =
    [include_str!("migrations/001.sql"), include_str!("migrations/002.sql")];
/// The views and functions of the latest format. To change them, add a migration, even an empty one.
const FUNCTIONS: &str = concat!(
    include_str!("functions/common.sql"),
    include_str!("functions/users.sql"),
    include_str!("functions/reads.sql"),
    include_str!("functions/write.sql"),
    include_str!("functions/leases.sql"),
    include_str!("functions/logs.sql"),
    include_str!("functions/erase.sql"),
    include_str!("functions/settings.sql"),
);
/// How often, and how far apart, a node looks whether the leases of older nodes have run out.
const OLDER_NODE_CHECKS: (u32, Duration) = (30, Duration::from_millis(500));
/// "RnSt".
const MIGRATION_LOCK: i64 = 0x526e_5374;

const RELATIONS: &str = "SELECT FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE n.nspname = 'runstream'";

/// Brings the schema up to date, and gives the store's secret. What is refused is left as it was.
pub(super) async fn prepare(db: &Arc<Database>) -> Result<[u8; 32]> {
    let format = check(db).await?;
    if format < MIGRATIONS.len() {
        if format > 0 {
            wait_for_older_nodes(db).await?;
        }
        db.connection(Lane::Requests).await?.batch_execute(&migration_from(format)).await?;
    }
    let sql = "UPDATE runstream.settings SET secret = coalesce(secret, $1) RETURNING secret";
    let row = db.one(Lane::Requests, sql, params![random_bytes::<32>()?.to_vec()]).await?;
    row.get::<&[u8]>("secret")?.try_into().map_err(damaged)
}

/// A node of an older format would fail in mid-run once the schema had changed under it.
async fn wait_for_older_nodes(db: &Arc<Database>) -> Result<()> {
    let sql =
        "SELECT FROM runstream.nodes, runstream.settings WHERE expires_at > now() AND format < $1";
    for _ in 0..OLDER_NODE_CHECKS.0 {
        if db.all(sql, params![MIGRATIONS.len() as i64]).await?.is_empty() {
            return Ok(());
        }
        tokio::time::sleep(OLDER_NODE_CHECKS.1).await;
    }
    let why = "An older Runstream is using it, and could not go on once it is upgraded. Stop every \
        older node and worker, and then start this one. Their runs will be continued.";
    Err(StoreError::Failed(why.into()))
}

/// One message and one transaction, so a migration that is cut short leaves nothing changed. Of the
/// nodes that send it together, the first does the work.
fn migration_from(done: usize) -> String {
    let tables = MIGRATIONS[done..].concat();
    let migration = [include_str!("functions/drop.sql"), &tables, FUNCTIONS].concat();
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
