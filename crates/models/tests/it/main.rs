//! The providers, tested over real sockets and under the real loop.

#![allow(
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::panic,
    reason = "tests fail by panicking"
)]

mod conformance;
mod failures;
mod growth;
mod live;
mod properties;
mod quirks;
mod recordings;
mod requests;
mod setup;
mod support;
