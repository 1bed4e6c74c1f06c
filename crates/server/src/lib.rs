//! Serves Runstream agents over HTTP, with runs that outlive the connection and the process.
//!
//! [`Server::builder`] takes a host with your agents. [`ServerBuilder::listen`] then serves it on a
//! socket, and [`ServerBuilder::start`] gives a [`Server`] whose router you mount in your own axum
//! application.

mod account;
mod auth;
mod bodies;
mod builder;
mod caller;
mod console;
mod error;
mod extract;
mod fairness;
mod formats;
mod guard;
mod listen;
mod mcp;
mod openapi;
mod references;
mod routes;
#[cfg(feature = "section")]
#[doc(hidden)]
pub mod section;
mod server;
mod socket;
mod sse;
mod telemetry;
mod webhook;

pub use builder::{ServerBuilder, ServerError};
pub use listen::Listening;
pub use server::Server;
