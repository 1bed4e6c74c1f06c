//! The stores, on real files and real databases.

#![allow(clippy::unwrap_used, clippy::panic)]

mod connecting;
mod copying;
mod postgres;
mod search;
mod sqlite;
