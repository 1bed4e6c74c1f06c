//! Built-in, HTTP and MCP tools, and attachments.
//!
//! This crate is internal; use it through `runstream`.

mod attachment;
mod content;
mod environment;
mod error;
mod files;
#[cfg(feature = "http")]
mod http;
#[cfg(feature = "mcp")]
mod mcp;
mod paths;
mod process;
mod protection;
#[cfg(any(feature = "http", feature = "mcp"))]
mod remote;
mod repository;
mod sandbox;
mod shell;
#[cfg(feature = "http")]
mod signed;
mod skills;
mod workspace;

pub use attachment::{create_in_workspace, describe_upload, inline_attachment};
pub use error::SetupError;
#[cfg(feature = "http")]
pub use http::HttpTool;
#[cfg(feature = "mcp")]
pub use mcp::{McpConnection, McpLogin, McpOAuth, McpServer};
pub use repository::{AgentsMd, enclosing_folders};
pub use shell::Job;
#[cfg(feature = "http")]
pub use signed::{Address, SignedEndpoint};
pub use skills::Skills;
pub use workspace::Workspace;
