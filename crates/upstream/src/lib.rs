//! Agents that run elsewhere: a request builder and a decoder for each format, and one transport.
//!
//! This crate is internal; use it through `runstream`.

pub mod ag_ui;
pub mod ai_sdk;
mod decode;
mod format;
mod openai;
mod outside_agent;
mod transport;

pub use format::Format;
pub use outside_agent::OutsideAgent;
pub use runstream_agent::endpoint_id;
