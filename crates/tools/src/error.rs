/// A workspace, an attachment, an HTTP tool or an MCP server cannot be used as it was given. The
/// message names which, and why.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct SetupError(pub(crate) String);
