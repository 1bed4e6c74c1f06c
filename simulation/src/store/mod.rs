//! A store in memory that behaves as the PostgreSQL store does, behind a network that fails.
//!
//! The [`Database`] does at one instant what a statement does in one transaction. The [`Server`] holds
//! it and sends its notices. A [`Link`] is one node's way to the server, and is the node's `Store`.

mod database;
mod link;
mod member;
mod methods;
mod server;

pub use database::{Commit, Counts, Database, Run, Session};
pub use link::{Cut, Link, Network};
pub use server::{Outage, Server};

/// The time at which a history begins, in milliseconds since the Unix epoch.
pub const EPOCH_MILLIS: i64 = 1_800_000_000_000;
