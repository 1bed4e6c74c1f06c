//! The server and its client, on real sockets and a real store. Only the model is scripted.

#![allow(clippy::unwrap_used, clippy::panic, reason = "a test helper fails by panicking")]

mod access;
mod agents;
mod branches;
mod client;
mod data;
mod fairness;
mod json;
mod large;
mod limits;
mod lists;
mod matrix;
mod openapi;
mod opening;
mod operating;
mod queries;
mod runs;
mod schemas;
mod session_stream;
mod sessions;
mod support;
#[cfg(feature = "otel")]
mod traces;
mod ui_data;
mod users;
mod web_socket;
