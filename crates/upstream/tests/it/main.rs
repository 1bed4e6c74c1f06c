//! The formats of outside agents, and their transport.
#![allow(clippy::unwrap_used, clippy::panic, reason = "test helpers")]

mod ag_ui;
mod ai_sdk;
mod openai;
mod properties;
mod soundness;
mod transport;
