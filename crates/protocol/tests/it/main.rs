//! Tests of the protocol crate's public parts.

mod partial;
