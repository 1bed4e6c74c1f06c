//! What a run is made of: events, messages, and the fold from a log to a state.
//!
//! This crate is internal; use it through `runstream`. It does no I/O and reads no clock.

pub mod api;
mod check;
mod conversation;
mod data;
mod event;
mod fold;
mod history;
mod ids;
mod input;
mod message;
mod newer;
mod options;
mod outcome;
mod partial;
mod set_aside;
mod source;
mod time;
mod trace;
mod usage;

pub use check::{LogFault, check_finished_log, check_log};
pub use conversation::{Conversation, title_of};
pub use data::Data;
pub use event::{Event, EventKind, LOG_VERSION, Scope, Supersedes, UnknownEvent};
pub use fold::{Call, CallPhase, Decided, Delegation, Given, Next, RunState};
pub use history::{has_content, legal_history};
pub use ids::{CallId, DelegationId, RunId, SessionId};
pub use input::{Answered, Decision, InputReason, InputRequest, Prompt};
pub use message::{File, Input, Message, Part, PartKind, ProviderData, Role, ToolCall, ToolResult};
pub use options::{AskMode, Budget, RunOptions, StepSettings, ToolChoice, ToolDefinition};
pub use outcome::{
    Ending, ErrorInfo, FailureKind, Finish, Level, MessageSource, ResumeReason, Status, StopReason,
    Summary,
};
pub use partial::PartialOutput;
pub use set_aside::SetAside;
pub use source::{ProviderToolCall, ProviderToolResult, Source};
pub use time::Timestamp;
pub use trace::TraceContext;
pub use usage::{Usage, estimate_tokens};

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
