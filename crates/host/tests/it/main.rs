//! The host, on real SQLite files. Only the model is scripted.

#![allow(clippy::unwrap_used, clippy::panic)]

mod commands;
mod failing;
mod faulty;
mod fixture;
mod reading;
mod recovery;
mod runs;
mod sessions;
mod support;
