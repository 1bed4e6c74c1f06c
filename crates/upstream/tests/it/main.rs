//! The formats of outside agents, and their transport.
#![allow(clippy::unwrap_used, clippy::panic, reason = "test helpers")]

mod openai;
mod properties;
mod soundness;
mod transport;
