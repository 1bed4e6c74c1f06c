//! Connections, and the limits on waiting for them.

use std::{
    sync::{Arc, atomic::AtomicI64},
    time::Duration,
};

use deadpool_postgres::{Manager, Object, Pool, PoolError};
use futures_util::TryStreamExt;
use tokio::sync::{Notify, oneshot};
use tokio_postgres::{Client, Config};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::{
    Settings,
    sql::{Fields, Params},
};
use crate::{Result, StoreError};

/// The longest that a statement takes, with its wait for a connection.
const STATEMENT_TIMEOUT: Duration = Duration::from_secs(60);

/// Each but the first is one connection, so that no flood of requests holds up a run or a lease.
#[derive(Clone, Copy)]
pub(super) enum Lane {
    Requests,
    Commits,
    Following,
    Renewals,
}

pub(super) struct Database {
    pub(super) config: Config,
    pub(super) tls: MakeRustlsConnect,
    pub(super) lease: Duration,
    /// Numbers the claims in the order in which they are sent.
    pub(super) tickets: AtomicI64,
    pools: Vec<Pool>,
    silence: Notify,
}

pub(super) fn silent() -> StoreError {
    StoreError::Failed("The PostgreSQL store does not answer.".into())
}

impl Database {
    pub(super) fn new(settings: Settings) -> Result<Arc<Self>> {
        let Settings { config, tls, lease, pool_size } = settings;
        let tls = tls.connector()?;
        let pool =
            |size| Pool::builder(Manager::new(config.clone(), tls.clone())).max_size(size).build();
        let pools = [pool_size, 1, 1, 1].into_iter().map(pool).collect::<Result<_, _>>();
        let pools = pools.map_err(|why| StoreError::Failed(why.to_string()))?;
        let (tickets, silence) = (AtomicI64::new(0), Notify::new());
        Ok(Arc::new(Self { config, tls, lease, tickets, pools, silence }))
    }

    /// How many connections requests have.
    pub(super) fn pool_size(&self) -> usize {
        self.pools[Lane::Requests as usize].status().max_size
    }

    /// For work that is not bounded in time.
    pub(super) async fn connection(&self, lane: Lane) -> Result<Object> {
        self.pools[lane as usize].get().await.map_err(|error| match error {
            PoolError::Backend(error) => error.into(),
            other => StoreError::Failed(other.to_string()),
        })
    }

    pub(super) async fn all(self: &Arc<Self>, sql: &str, params: Params) -> Result<Vec<Fields>> {
        self.all_on(Lane::Requests, sql, params).await
    }

    pub(super) async fn first(
        self: &Arc<Self>,
        sql: &str,
        params: Params,
    ) -> Result<Option<Fields>> {
        Ok(self.all(sql, params).await?.pop())
    }

    /// For a statement that always gives a row.
    pub(super) async fn one(
        self: &Arc<Self>,
        lane: Lane,
        sql: &str,
        params: Params,
    ) -> Result<Fields> {
        let row = self.all_on(lane, sql, params).await?.pop();
        row.ok_or_else(|| StoreError::Damaged("a row is missing".into()))
    }

    /// Runs one statement as a transaction. It is a task of its own, so that a caller which is not
    /// polled, such as the reader of a stalled client, keeps no connection from the others.
    pub(super) async fn all_on(
        self: &Arc<Self>,
        lane: Lane,
        sql: &str,
        params: Params,
    ) -> Result<Vec<Fields>> {
        let (database, sql, (mut reply, answer)) =
            (self.clone(), sql.to_owned(), oneshot::channel());
        tokio::spawn(async move {
            let mut held = None;
            let work = async {
                let connection = tokio::select! {
                    connection = database.connection(lane) => connection?,
                    () = reply.closed() => return Err(StoreError::Closed),
                };
                query(held.insert(connection), &sql, params).await
            };
            let outcome = tokio::select! {
                outcome = tokio::time::timeout(STATEMENT_TIMEOUT, work) => outcome.unwrap_or_else(|_| Err(silent())),
                () = database.silence.notified() => Err(silent()),
            };
            if let (Err(StoreError::Failed(_)), Some(suspect)) = (&outcome, held) {
                drop(Object::take(suspect));
            }
            reply.send(outcome).ok();
        });
        answer.await.unwrap_or(Err(StoreError::Closed))
    }

    /// Gives up every connection and statement. After a failover they would hang for minutes.
    pub(super) fn reset_connections(&self) {
        self.pools.iter().for_each(|pool| drop(pool.retain(|_, _| false)));
        self.silence.notify_waiters();
    }
}

async fn query(client: &Client, sql: &str, params: Params) -> Result<Vec<Fields>> {
    Ok(client.query_typed_raw(sql, params).await?.map_ok(Fields).try_collect().await?)
}
