//! The agent loop, and the traits that models and tools implement.
//!
//! This crate is internal; use it through `runstream`.

mod agent;
mod builder;
mod call_spans;
mod caller;
mod engine;
mod excerpt;
mod guardrail;
mod hook;
mod ids;
mod model;
mod nesting;
mod permission;
mod request;
mod run;
mod schema;
mod script;
mod secrets;
mod session;
mod spec;
mod template;
mod tool;
mod tool_search;
mod toolbox;
mod toolset;
mod upstream;

pub use agent::{Agent, next_turn};
pub use builder::AgentBuilder;
pub use call_spans::CallSpans;
pub use caller::Caller;
pub use guardrail::{Guardrail, GuardrailFuture, Patterns, Scanner, Stage, Verdict};
pub use hook::{AfterRun, AfterTool, BeforeModel, BeforeTool};
pub use ids::{new_run_id, new_session_id};
pub use model::{
    Model, ModelError, ModelErrorKind, ModelEvent, ModelRequest, ModelSettings, ModelStream,
    ProviderTool, ProviderToolName, ReasoningEffort, Span, ToolChoice,
};
pub use permission::{Permission, PermissionRequest, check_rule};
pub use request::{Direct, NewRun, OptionalKey, Request, RunRequest, Stored};
pub use run::{
    Checkpoint, MissingDependency, Refused, Response, Run, RunContext, RunError, RunHandle,
    Steering,
};
pub use schema::is_valid_schema;
pub use script::{Reply, Script, ScriptRequest};
pub use secrets::{Callback, Change, MissingSecret, Secrets, Vault, VaultFuture};
pub use session::{Session, SessionError};
pub use spec::{AgentSpec, BuildError, PathSegment, SettingPath, Time};
pub use tokio_util::sync::CancellationToken;
pub use tool::{
    ConversationScope, FunctionTool, Hold, InvalidArguments, Json, Listing, NeedsInput, Placement,
    Subject, Tool, ToolContext, ToolError, ToolFuture, ToolOutput, ToolSpec, check_answer,
    dynamic_tool, schema_for, tool, tool_with_context,
};
pub use toolset::{ToolList, ToolListFuture, Toolset};
pub use upstream::{
    CallOutcome, LeftBranch, Upstream, UpstreamEvent, UpstreamRequest, UpstreamStream, endpoint_id,
    upstream_code,
};
