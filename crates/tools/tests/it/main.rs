//! The tools as a run uses them: the real loop, with real files, processes and sockets.
#![expect(clippy::unwrap_used, clippy::panic, reason = "helpers fail the test that calls them")]

mod attachments;
#[cfg(target_os = "linux")]
mod background;
mod bash;
mod files;
#[cfg(feature = "http")]
mod http;
#[cfg(feature = "mcp")]
mod mcp;
#[cfg(feature = "mcp")]
mod mcp_asking;
#[cfg(feature = "mcp")]
mod mcp_file;
#[cfg(feature = "mcp")]
mod mcp_fixture;
#[cfg(feature = "mcp")]
mod mcp_python;
#[cfg(feature = "mcp")]
mod mcp_replies;
#[cfg(target_os = "linux")]
mod processes;
mod protection;
#[cfg(target_os = "linux")]
mod sandbox;
mod search;
mod shell_rules;
mod skills;
mod support;
#[cfg(all(feature = "http", feature = "mcp"))]
mod users;
