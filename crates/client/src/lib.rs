//! A run on a server as the same stream as a local one.
//!
//! This crate is internal; use it through `runstream`. Its tests are with the server's.

mod client;
mod error;
mod link;
mod request;
mod run;
mod transport;

pub use client::{Client, ClientBuilder};
pub use error::ClientError;
pub use link::Connection;
pub use request::RemoteRequest;
pub use run::RemoteRun;
