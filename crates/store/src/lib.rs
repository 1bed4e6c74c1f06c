//! Where logs, commands and leases are kept.
//!
//! This crate is internal; use it through `runstream`.

#[cfg(feature = "conformance")]
pub mod conformance;
mod error;
mod lines;
mod records;
pub mod rules;
#[cfg(feature = "sqlite")]
mod sqlite;
mod store;

pub use error::{Refusal, Result, StoreError};
pub use lines::{Line, Lines, LinesWriter};
pub use records::{
    Admission, Append, Appended, Backlog, Chunk, Claim, Claimed, Command, IdempotencyKey, Lease,
    Membership, NodeId, Notice, Origin, Progress, Release, StoredCommand, Submission, Turn,
};
#[cfg(feature = "sqlite")]
pub use sqlite::SqliteStore;
pub use store::Store;
