//! Owning runs: their queue, their commits, their readers, their sessions and their recovery.
//!
//! This crate is internal; use it through `runstream` and `runstream-server`.

mod batch;
mod builder;
mod checks;
mod commit;
mod driver;
mod error;
mod feed;
mod guest;
mod host;
mod joining;
mod logs;
mod node;
mod observe;
mod patience;
mod reader;
mod redact;
mod replaced;
mod request;
mod tenant;
mod trace;
mod workspaces;

pub use batch::Batch;
pub use builder::HostBuilder;
pub use error::{ErrorClass, HostError};
pub use guest::Guest;
pub use host::Host;
pub use observe::{Health, Observer, RunLabel, Stats};
pub use reader::{Events, Reader};
pub use request::{NewSession, Started};
pub use runstream_protocol::api::NewRun;
#[cfg(feature = "postgres")]
pub use runstream_store::PostgresStore;
#[cfg(feature = "sqlite")]
pub use runstream_store::SqliteStore;
pub use runstream_store::{Store, StoreError, open_store};
pub use tenant::Tenant;
pub use trace::{current_trace, in_trace};
