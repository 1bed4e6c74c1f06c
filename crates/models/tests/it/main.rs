//! The providers, tested over real sockets and under the real loop.

#![allow(
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::panic,
    reason = "tests fail by panicking"
)]

mod asking;
mod bedrock;
mod conformance;
mod connections;
mod corrections;
mod entra;
mod failures;
mod growth;
mod images;
mod live;
mod prices;
mod profiles;
mod properties;
mod provider_tools;
mod quirks;
mod recordings;
mod refusals;
mod requests;
mod setup;
mod sources;
mod support;
mod tokens;
mod users;
mod vertex;
mod windows;
