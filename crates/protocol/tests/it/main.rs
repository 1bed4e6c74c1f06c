//! Tests of the protocol crate's public parts.

#![allow(clippy::unwrap_used, reason = "a test helper fails by panicking")]

mod partial;
