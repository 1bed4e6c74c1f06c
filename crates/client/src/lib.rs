//! A run on a server as the same stream as a local one.
//!
//! This crate is internal; use it through `runstream`. Its tests are with the server's.

mod client;
mod error;
mod event_source;
mod request;
mod run;
mod run_events;
mod session;
mod transport;
mod users;

pub use client::{Client, ClientBuilder};
pub use error::ClientError;
pub use event_source::Connection;
pub use run::RemoteRun;
pub use session::RemoteSession;
