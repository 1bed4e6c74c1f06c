//! Which statements each method of a store sends.

use std::{ops::Range, sync::Arc, time::Duration};

use bytes::Bytes;
use runstream_protocol::{
    RunId, SessionId,
    api::{Page, RunQuery, SessionInfo, SessionQuery, UsageTotal},
};
use runstream_store::{
    Amount, Append, Appended, Backlog, Chunk, Claim, Claimed, Delivery, KeyUse, Lease, Membership,
    NodeId, Origin, PathEnd, Result, RunRow, Runs, SecretId, SecretRow, SecretWrite, SessionKey,
    SessionRow, Store, StoreError, StoredCommand, UploadRow, Uploads, UsageFilter, UserRow,
    Waiting, Write, Written,
};

use super::{Link, server::Access};

/// A method in `statements` is the database's method of the same name. Its borrowed arguments are
/// copied for the way there. One in `constants` is about something that no history has.
macro_rules! store {
    (
        statements { $($access:ident $method:ident($($name:ident: $type:ty),*) -> $output:ty;)* }
        constants { $($constant:ident($($unused:ty),*) -> $kind:ty = $value:expr;)* }
        $($other:tt)*
    ) => {
        #[async_trait::async_trait]
        impl Store for Link {
            $(async fn $method(&self, $($name: $type),*) -> Result<$output> {
                $(let $name = $name.to_owned();)*
                self.call(stringify!($method), Access::$access, move |db| db.$method($($name),*)).await
            })*

            $(async fn $constant(&self, $(_: $unused),*) -> Result<$kind> {
                $value
            })*

            $($other)*
        }
    };
}

store! {
    statements {
        Write write(write: Write) -> Written;
        Write commit(appends: Arc<[Append]>) -> Vec<Appended>;
        Write save_snapshot(run: &RunId, snapshot: Vec<u8>, replaces: Option<RunId>) -> ();
        Write expire(age: Duration) -> usize;
        Write purge(session: Option<SessionKey>) -> bool;
        Write erase_user(owner: &str, user: &str) -> ();
        Write take_deliveries(owner: &str, most: usize, lease: Duration) -> Vec<Delivery>;
        Write settle_delivery(key: i64, retry_in: Option<Duration>) -> ();
        Read origin(run: &RunId) -> Origin;
        Read commands(run: &RunId, after: u64) -> Vec<StoredCommand>;
        Read read(run: &RunId, after: u64) -> Chunk;
        Read blob(id: &str, parts: Range<u32>) -> Vec<u8>;
        Read run(owner: &str, run: &RunId) -> RunRow;
        Read runs(owner: &str, query: RunQuery) -> Page<RunRow>;
        Read key_use(owner: &str, key: &str) -> Option<KeyUse>;
        Read sessions(owner: &str, query: SessionQuery) -> Page<SessionInfo>;
        Read has_run(session: SessionKey, run: &RunId) -> bool;
        Read turn(session: SessionKey, from: u64) -> Option<(u64, RunId)>;
        Read path(run: &RunId, end: PathEnd) -> Vec<RunId>;
        Read snapshot(run: &RunId) -> Option<Vec<u8>>;
        Read offered_queues() -> Vec<String>;
        Read backlog() -> Backlog;
        Read waiting(queues: Arc<[String]>, each: usize) -> Vec<Waiting>;
        Read usage(owner: &str, filter: UsageFilter) -> Page<UsageTotal>;
        Read user(owner: &str, user: &str) -> Option<UserRow>;
    }

    constants {
        scrub() -> () = Ok(());
        unindexed() -> Vec<RunId> = Ok(Vec::new());
        unfinished_by_agent() -> Vec<(String, u32)> = Ok(Vec::new());
        secrets(&str, &str) -> Vec<SecretRow> = Ok(Vec::new());
        secrets_after(SecretId) -> Vec<SecretRow> = Ok(Vec::new());
        upload(&str) -> Option<UploadRow> = Ok(None);
        uploaded(&str, Option<&str>) -> Amount = Ok(Amount::default());
        erase_uploads(Uploads) -> bool = Ok(false);
        index(Vec<(RunId, Vec<String>)>) -> () = not_simulated("logs of an older format");
        compare_workspaces(NodeId, &str) -> bool = not_simulated("workspaces");
        write_secret(SecretId, SecretWrite) -> bool = not_simulated("secrets");
        write_upload(UploadRow) -> bool = not_simulated("uploads");
        write_upload_parts(&str, u32, Bytes) -> () = not_simulated("uploads");
    }

    async fn join(&self, capacity: usize) -> Result<Membership> {
        self.admit_member(capacity).await
    }

    async fn confirm(&self, lease: &Lease) -> Result<bool> {
        self.check_lease(lease.clone()).await
    }

    async fn claim(&self, claim: Claim) -> Result<Vec<Claimed>> {
        let ticket = self.server.database().next_ticket();
        self.call("claim", Access::Write, move |db| db.claim(&claim, ticket)).await
    }

    /// Two statements, between which anything can happen.
    async fn session(&self, owner: &str, id: &SessionId, runs: Runs) -> Result<Option<SessionRow>> {
        let (owner, id) = (owner.to_owned(), id.clone());
        let found = self.call("session", Access::Read, move |db| Ok(db.session(&owner, &id)));
        match found.await? {
            Some((row, true)) if runs != Runs::None => {
                self.call("session", Access::Read, move |db| Ok(Some(db.with_runs(row, runs)))).await
            }
            found => Ok(found.map(|(row, _)| row)),
        }
    }

    async fn queued(&self, owner: &str, share: Option<&str>, most: usize) -> Result<Amount> {
        let (owner, share) = (owner.to_owned(), share.map(String::from));
        self.call("queued", Access::Read, move |db| Ok(db.queued(&owner, share, most))).await
    }
}

fn not_simulated<T>(what: &str) -> Result<T> {
    Err(StoreError::Damaged(format!("the simulated store has no {what}")))
}
