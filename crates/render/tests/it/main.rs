//! The renderer, seen through a terminal emulator.

#![allow(clippy::unwrap_used, clippy::panic)]

mod growth;
mod markdown;
mod properties;
mod requests;
mod runs;
mod streams;
mod terminal;
