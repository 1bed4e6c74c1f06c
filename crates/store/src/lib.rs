//! Where sessions, logs, commands and leases are kept.
//!
//! A [`Store`] keeps rows, and knows nothing of what they mean. That is written once, in [`rules`],
//! as decisions with no I/O. A [`Repository`] joins the two: it reads rows, has the rules decide,
//! and writes the result if the rows are still as it read them.
//!
//! This crate is internal; use it through `runstream`.

mod commits;
#[cfg(feature = "conformance")]
pub mod conformance;
mod error;
mod leases;
mod lines;
mod location;
#[cfg(any(feature = "postgres", feature = "sqlite"))]
mod packing;
pub mod paging;
#[cfg(feature = "postgres")]
mod postgres;
mod repository;
mod rows;
pub mod rules;
pub mod search;
#[cfg(feature = "sqlite")]
mod sqlite;
mod store;
mod usage;
mod users;
mod weak_map;
pub mod words;
mod write;

pub use commits::{Append, Appended, Delivery, Progress, Release};
pub use error::{Refusal, Result, StoreError};
pub use leases::{Claim, Claimed, Lease, Membership, NodeId, Notice, Waiting};
pub use lines::{Line, Lines, LinesWriter};
pub use location::{Location, open_store};
#[cfg(feature = "postgres")]
pub use postgres::PostgresStore;
#[cfg(all(feature = "postgres", feature = "sqlite"))]
pub use postgres::{Copied, copy};
pub use repository::{Admission, Repository};
pub use rows::{
    BLOB_PART_BYTES, Backlog, Blob, Chunk, Command, CommandRow, Encoded, IdempotencyKey, KeyUse,
    Origin, PathEnd, RunRow, Runs, SessionKey, SessionRow, StoredCommand,
};
pub use rules::{Commands, Quota, Submission, Terms};
#[cfg(feature = "sqlite")]
pub use sqlite::SqliteStore;
pub use store::Store;
pub use usage::{Spending, UsageFilter, UsageRow};
pub use users::{Amount, SecretId, SecretRow, SecretWrite, UploadRow, Uploads, UserRow};
pub use weak_map::WeakMap;
pub use write::{Holder, NewRunRow, Removal, RunWrite, SessionWrite, UserWrite, Write, Written};
