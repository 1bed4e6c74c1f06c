//! Helpers for Runstream's tests: a mock model provider on a real socket, a checker of the
//! requests that it gets, faulty proxies and a throw-away PostgreSQL. It shares no code with the
//! product, so it can judge it.

#![allow(clippy::expect_used, clippy::panic, reason = "a test helper fails by panicking")]

mod frames;
mod legal;
mod postgres;
mod proxy;
mod render;
mod reply;
mod request;
mod server;
mod wire;

use std::io::Write;

pub use frames::sample_frames;
pub use legal::{assert_legal_request, check_request, check_with_headers};
pub use postgres::{Postgres, free_address};
pub use proxy::{Faults, Proxy};
pub use render::bedrock_frame;
pub use reply::{Gate, Reply};
pub use request::{Dialect, Request, Route};
pub use server::MockUpstream;
pub use wire::Wire;

/// Says that a test did not run, past the test harness's capture of output. Panics if `CI` is set.
#[track_caller]
pub fn skip(reason: &str) {
    let in_ci = std::env::var("CI").is_ok_and(|value| !["", "0", "false"].contains(&&*value));
    assert!(!in_ci, "CI may not skip a test: {reason}");
    skip_even_in_ci(reason);
}

/// As [`skip`], for a test that needs what CI cannot provide.
pub fn skip_even_in_ci(reason: &str) {
    let thread = std::thread::current();
    let test = thread.name().unwrap_or("a test");
    let _ = writeln!(std::io::stderr(), "\n*** SKIPPED {test}: {reason} ***");
}
