//! Making runs durable: their queue, their commits, their readers, their sessions and their recovery.
//!
//! A run passes through four modules, each of which uses only those after it:
//!
//! - `schedule` claims runs from the store, and starts a driver for each.
//! - `drive` pulls one run's events from its `producer`, and hands it its commands.
//! - `commit` writes the events of all runs to the store in groups, and then publishes them.
//! - `read` gives cursors on what has been committed.
//!
//! `tenant` takes callers' requests, and `history` folds stored logs into conversations.
//!
//! This crate is internal; use it through `runstream` and `runstream-server`.

mod backoff;
mod blobs;
mod builder;
mod commit;
mod drive;
mod error;
mod history;
mod host;
mod maintenance;
mod observe;
mod pacing;
mod producer;
mod read;
mod schedule;
mod scopes;
mod secrets;
mod tenant;
mod trace;
mod uploads;
mod vault;
mod webhooks;
mod workspaces;

pub use builder::HostBuilder;
pub use error::{ErrorClass, HostError};
pub use host::Host;
pub use observe::{Health, Observer, RunLabel, Stats};
pub use producer::Offer;
pub use read::{Batch, Events, Reader, SessionBatch, SessionCursor, SessionEvents, SessionReader};
pub use runstream_agent::NewRun;
#[cfg(feature = "postgres")]
pub use runstream_store::PostgresStore;
#[cfg(feature = "sqlite")]
pub use runstream_store::SqliteStore;
pub use runstream_store::{Quota, Store, StoreError, open_store};
pub use secrets::SECRETS_KEY_VARIABLES;
pub use tenant::{NewSession, Started, Tenant};
pub use trace::{current_trace, in_trace};
#[doc(hidden)]
pub use vault::Audience;
pub use webhooks::Webhook;
