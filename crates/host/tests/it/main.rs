//! The host, on real SQLite files and PostgreSQL databases. Only the model is scripted.

#![allow(clippy::unwrap_used, clippy::panic)]

#[macro_use]
mod stores;

mod cluster;
mod commands;
mod conversations;
mod failing;
mod fairness;
mod faulty;
mod fixture;
mod full_disk;
mod large;
mod long_sessions;
mod quotas;
mod reading;
mod recovery;
mod runs;
mod secrets;
mod session_stream;
mod sessions;
mod stalling;
mod steps;
mod support;
mod trees;
mod uploads;
mod users;
mod webhooks;
