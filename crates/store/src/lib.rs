//! Where logs, commands and leases are kept.
//!
//! This crate is internal; use it through `runstream`.

#[cfg(feature = "conformance")]
pub mod conformance;
mod error;
mod lines;
mod location;
#[cfg(any(feature = "postgres", feature = "sqlite"))]
mod packing;
#[cfg(feature = "postgres")]
mod postgres;
mod records;
pub mod rules;
#[cfg(feature = "sqlite")]
mod sqlite;
mod store;

pub use error::{Refusal, Result, StoreError};
pub use lines::{Line, Lines, LinesWriter};
pub use location::{Location, open_store};
#[cfg(feature = "postgres")]
pub use postgres::PostgresStore;
#[cfg(all(feature = "postgres", feature = "sqlite"))]
pub use postgres::{Copied, copy};
pub use records::{
    Admission, Append, Appended, Backlog, Chunk, Claim, Claimed, Command, IdempotencyKey, Lease,
    Membership, NodeId, Notice, Origin, Progress, Release, StoredCommand, Submission, Turn,
};
#[cfg(feature = "sqlite")]
pub use sqlite::SqliteStore;
pub use store::Store;
