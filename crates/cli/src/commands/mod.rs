//! One module for each subcommand.

pub(crate) mod approve;
pub(crate) mod cancel;
pub(crate) mod chat;
pub(crate) mod check;
pub(crate) mod completions;
pub(crate) mod init;
pub(crate) mod mcp;
pub(crate) mod replay;
pub(crate) mod run;
pub(crate) mod runs;
pub(crate) mod serve;
pub(crate) mod store;
pub(crate) mod tail;
pub(crate) mod trust;
