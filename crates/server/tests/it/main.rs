//! The server and its client, on real sockets and a real store. Only the model is scripted.

#![allow(clippy::unwrap_used, clippy::panic, reason = "a test helper fails by panicking")]

mod access;
mod agents;
mod client;
mod json;
mod limits;
mod openapi;
mod opening;
mod operating;
mod queries;
mod runs;
mod schemas;
mod sessions;
mod support;
#[cfg(feature = "otel")]
mod traces;
mod web_socket;
