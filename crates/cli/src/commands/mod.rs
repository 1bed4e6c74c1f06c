//! One module for each subcommand.

pub(crate) mod chat;
pub(crate) mod check;
pub(crate) mod completions;
pub(crate) mod init;
pub(crate) mod replay;
pub(crate) mod run;
