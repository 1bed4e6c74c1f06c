//! A streaming runtime for AI agents. A run is an append-only log of events: you pull it as a
//! stream, and its result, its history and its recovery after a crash are all folds of that log.
//!
//! ```
//! use runstream::prelude::*;
//!
//! #[derive(serde::Deserialize, schemars::JsonSchema)]
//! struct Place {
//!     city: String,
//! }
//!
//! # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let weather = tool("weather", "Today's weather in a city.", |place: Place| async move {
//!     Ok(format!("Sunny in {}", place.city))
//! });
//! // A real model is `runstream::model("anthropic:claude-sonnet-5-5")?`.
//! let model = Script::new().calls("weather", json!({"city": "Oslo"})).says("It is sunny.");
//! let agent = Agent::builder(model).tool(weather).build()?;
//!
//! let mut run = agent.run_stream("How is the weather in Oslo?");
//! while let Some(event) = run.next().await {
//!     match event?.kind {
//!         EventKind::TextDelta { text, .. } => print!("{text}"),
//!         EventKind::ToolCalled { tool, .. } => eprintln!("calling {tool}"),
//!         _ => {}
//!     }
//! }
//! assert_eq!(run.finish().await?.output, "It is sunny.");
//! # Ok(()) }
//! ```
//!
//! | Feature | Default | Adds |
//! | --- | --- | --- |
//! | `tools` | on | `Workspace` with the built-in tools and attachments, `Skills`, `HttpTool` and `OutsideAgent` |
//! | `mcp` | on | `McpServer` |
//! | `config` | on | `Config`: agents from `runstream.toml` and the environment |
//! | `terminal` | on | `StreamRenderer` and `run_live` |
//! | `sqlite` | off | `Host` and `SqliteStore`: runs and sessions that outlast the process |
//! | `postgres` | off | `Host` and `PostgresStore`: the same, shared by many processes |
//! | `client` | off | `client::Client`, for runs on a server |
//! | `bedrock` | off | `bedrock:` models, with AWS's credentials |
//! | `vertex` | off | `vertex:` models, with Google's Application Default Credentials |
//! | `azure` | off | Microsoft Entra ID for `azure:` models |
//! | `local` | off | `LocalModel`, which runs a model in this process |

#[cfg(feature = "config")]
mod config;
#[cfg(feature = "terminal")]
mod terminal;

#[cfg(feature = "config")]
pub use config::{Config, ConfigError};
pub use runstream_agent::{
    AfterRun, AfterTool, Agent, AgentBuilder, AgentSpec, BeforeModel, BeforeTool, BuildError,
    CancellationToken, Checkpoint, Direct, FunctionTool, Guardrail, GuardrailFuture,
    InvalidArguments, Json, Listing, MissingDependency, MissingSecret, Model, ModelError,
    ModelErrorKind, ModelEvent, ModelRequest, ModelSettings, ModelStream, NeedsInput, NewRun,
    PathSegment, Patterns, Permission, PermissionRequest, ProviderTool, ProviderToolName,
    ReasoningEffort, Refused, Reply, Request, Response, Run, RunContext, RunError, RunHandle,
    RunRequest, Scanner, Script, ScriptRequest, Secrets, Session, SessionError, SettingPath, Span,
    Stage, Steering, Stored, Subject, Tool, ToolChoice, ToolContext, ToolError, ToolFuture,
    ToolList, ToolListFuture, ToolOutput, ToolSpec, Toolset, Verdict, dynamic_tool, tool,
    tool_with_context,
};
#[cfg(feature = "postgres")]
pub use runstream_host::PostgresStore;
#[cfg(feature = "sqlite")]
pub use runstream_host::SqliteStore;
#[cfg(any(feature = "postgres", feature = "sqlite"))]
pub use runstream_host::{
    Batch, Events, Health, Host, HostBuilder, HostError, NewSession, Observer, Offer, Quota,
    Reader, RunLabel, SessionBatch, SessionCursor, SessionEvents, SessionReader, Started, Stats,
    StoreError, Tenant, Webhook,
};
#[cfg(feature = "local")]
pub use runstream_local::{LoadError, LoadOptions, LocalModel};
pub use runstream_models::{
    Dialect, HttpModel, Price, Profile, Provider, ProviderError, default_model_name, model,
};
#[cfg(any(feature = "client", feature = "postgres", feature = "sqlite"))]
pub use runstream_protocol::api::{
    AgentInfo, CallDecision, FileInfo, MessageQuery, Page, RunQuery, SecretInfo, SessionEvent,
    SessionInfo, SessionMessage, SessionQuery, SessionUpdate, StepQuery, StepRequest, UsageQuery,
    UsageSort, UsageTotal, WaitingFor, WaitingMessage,
};
pub use runstream_protocol::api::{OnBusy, Parent, RunInfo, RunStatus};
pub use runstream_protocol::{
    Answered, AskMode, Budget, CallId, Data, Decision, DelegationId, ErrorInfo, Event, EventKind,
    FailureKind, File, Finish, Input, InputReason, InputRequest, LOG_VERSION, Level, Message,
    MessageSource, Part, PartKind, PartialOutput, Prompt, ProviderData, ProviderToolCall,
    ProviderToolResult, ResumeReason, Role, RunId, RunOptions, Scope, SessionId, Source, Status,
    StepSettings, StopReason, Summary, Supersedes, Timestamp, ToolCall, ToolDefinition, ToolResult,
    TraceContext, UnknownEvent, Usage,
};
#[cfg(feature = "terminal")]
pub use runstream_render::{
    RenderOptions, StandardStream, StreamRenderer, format_event_line, format_input_request,
    sanitize,
};
#[cfg(feature = "tools")]
pub use runstream_tools::{HttpTool, SetupError, Skills, Workspace, inline_attachment};
#[cfg(feature = "mcp")]
pub use runstream_tools::{McpConnection, McpLogin, McpOAuth, McpServer};
#[cfg(feature = "tools")]
pub use runstream_upstream::{Format, OutsideAgent};
#[cfg(feature = "terminal")]
pub use terminal::{run_live, watch};
pub use {schemars, serde_json};

/// Runs on a server, as the same streams as local ones.
#[cfg(feature = "client")]
pub mod client {
    pub use runstream_client::{
        Client, ClientBuilder, ClientError, Connection, RemoteRun, RemoteSession,
    };
}

/// The names that most programs need.
pub mod prelude {
    pub use serde_json::json;

    pub use crate::{
        Agent, AskMode, Budget, CancellationToken, Checkpoint, Decision, Event, EventKind, Message,
        PartialOutput, Reply, Response, Run, RunContext, RunError, RunRequest, Script, Secrets,
        Session, Status, StopReason, ToolContext, dynamic_tool, tool, tool_with_context,
    };
    #[cfg(feature = "terminal")]
    pub use crate::{RenderOptions, StreamRenderer, run_live};
}

/// What Runstream's own command line and language bindings share. It can change in any release.
#[doc(hidden)]
pub mod internal {
    pub use runstream_agent::{Time, check_rule};

    #[cfg(feature = "config")]
    pub use crate::config::{Briefing, Finding, Sharing, Variable};
    #[cfg(feature = "terminal")]
    pub use crate::terminal::{
        Display, FileSaver, Followed, Watcher, ask_or_refuse, check_files_folder, open_in_browser,
        read_choice,
    };
    #[cfg(feature = "terminal")]
    pub use runstream_render::HtmlRenderer;
    #[cfg(feature = "tools")]
    pub use runstream_tools::Job;
}
