//! The host, on real SQLite files and PostgreSQL databases. Only the model is scripted.

#![allow(clippy::unwrap_used, clippy::panic)]

mod cluster;
mod commands;
mod conversations;
mod failing;
mod faulty;
mod fixture;
mod reading;
mod recovery;
mod runs;
mod sessions;
mod stalling;
mod support;
