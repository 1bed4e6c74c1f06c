//! The host, on real SQLite files and PostgreSQL databases. Only the model is scripted.

#![allow(clippy::unwrap_used, clippy::panic)]

mod cluster;
mod commands;
mod conversations;
mod failing;
mod faulty;
mod fixture;
mod full_disk;
mod large;
mod reading;
mod recovery;
mod runs;
mod session_stream;
mod sessions;
mod stalling;
mod support;
mod trees;
