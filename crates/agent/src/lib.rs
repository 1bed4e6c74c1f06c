//! The agent loop, and the traits that models and tools implement.
//!
//! This crate is internal; use it through `runstream`.

mod model;
mod tool;

pub use model::{
    Model, ModelError, ModelErrorKind, ModelEvent, ModelRequest, ModelSettings, ModelStream,
    ReasoningEffort, ToolChoice,
};
pub use tokio_util::sync::CancellationToken;
pub use tool::{
    FunctionTool, InvalidArguments, Json, Subject, Tool, ToolContext, ToolError, ToolFuture,
    ToolOutput, ToolSpec, dynamic_tool, schema_for, tool, tool_with_context,
};
