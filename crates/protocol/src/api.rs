//! What a host says about its runs and sessions, in process and over HTTP.

use derive_new::new;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    CallId, Decision, ErrorInfo, InputRequest, Message, RunId, SessionId, Status, StopReason,
    Summary, Timestamp, is_default,
};

/// Where a stored run stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[derive(strum::Display, strum::EnumString, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum RunStatus {
    /// It waits for its turn, to begin or to go on.
    Queued,
    /// A host is working on it.
    Running,
    /// It cannot go on without input.
    Paused,
    /// It ended with an output.
    Completed,
    /// It ended with an error.
    Failed,
    /// It was cancelled.
    Cancelled,
}

impl RunStatus {
    /// Whether the log has its `run_completed`.
    pub fn is_finished(self) -> bool {
        matches!(self, Self::Completed | Self::Failed | Self::Cancelled)
    }
}

impl From<Status> for RunStatus {
    fn from(status: Status) -> Self {
        match status {
            Status::Running => Self::Running,
            Status::Paused => Self::Paused,
            Status::Completed => Self::Completed,
            Status::Failed => Self::Failed,
            Status::Cancelled => Self::Cancelled,
        }
    }
}

/// A stored run, as of its latest committed event.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, new)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct RunInfo {
    /// Names the run.
    pub id: RunId,
    /// The agent's name.
    pub agent: String,
    /// The conversation that it belongs to.
    pub session_id: Option<SessionId>,
    /// Where it stands.
    pub status: RunStatus,
    /// The `seq` of its latest event; 0 before the first.
    #[new(default)]
    pub last_seq: u64,
    /// The calls that wait for a decision, at every depth.
    #[new(default)]
    pub pending: Vec<InputRequest>,
    /// The last step's text, once it has ended.
    #[new(default)]
    pub output: Option<String>,
    /// Why it failed.
    #[new(default)]
    pub error: Option<ErrorInfo>,
    /// What it has used so far.
    #[new(default)]
    pub summary: Summary,
    /// Why it ended.
    #[new(default)]
    pub stop_reason: Option<StopReason>,
    /// The start of its input, once guardrails have passed it.
    #[new(default)]
    pub title: Option<String>,
    /// When it was asked for.
    pub created_at: Timestamp,
    /// When it ended.
    #[new(default)]
    pub ended_at: Option<Timestamp>,
}

/// A stored conversation.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, new)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct SessionInfo {
    /// Names the session, among those of its owner.
    pub id: SessionId,
    /// The agent that answers in it.
    pub agent: String,
    /// The caller's data, for each run that brings none of its own.
    pub context: Option<Value>,
    /// The start of its first message.
    #[new(default)]
    pub title: Option<String>,
    /// The unfinished run whose turn it is.
    #[new(default)]
    pub active_run_id: Option<RunId>,
    /// When it was made.
    pub created_at: Timestamp,
    /// When one of its runs was last asked for, or ended.
    pub updated_at: Timestamp,
}

/// One message of a session.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, new)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct SessionMessage {
    /// The run in whose log it is.
    pub run_id: RunId,
    /// Its role and parts.
    #[serde(flatten, deserialize_with = "crate::newer::message")]
    pub message: Message,
    /// The runtime wrote it to the model, in the user's role.
    #[serde(default, skip_serializing_if = "is_default")]
    pub notice: bool,
    /// It is steering that the run ended without an answer to.
    #[new(default)]
    #[serde(default, skip_serializing_if = "is_default")]
    pub unanswered: bool,
}

/// What a message does when its session has an unfinished run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum OnBusy {
    /// Start a run once the earlier ones have ended.
    #[default]
    Queue,
    /// Refuse the message.
    Reject,
    /// Join the unfinished run at its next step, or queue if that run takes no more input.
    Steer,
    /// Cancel the unfinished run and go next, ahead of any queued ones.
    Interrupt,
}

/// A decision on one pending call.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, new)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct CallDecision {
    /// The call.
    #[new(into)]
    pub call_id: CallId,
    /// The `action` and its fields.
    #[serde(flatten)]
    pub decision: Decision,
}

/// An agent that a host offers.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, new)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct AgentInfo {
    /// Its name.
    pub name: String,
    /// What it is for.
    pub description: String,
    /// The name of its first-choice model.
    pub model: String,
    /// The names of its tools and sub-agents.
    pub tools: Vec<String>,
}

/// One page of a list.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, new)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
#[cfg_attr(feature = "schema", schemars(rename = "{T}Page"))]
pub struct Page<T> {
    /// The entries.
    pub data: Vec<T>,
    /// The `cursor` for the next page, if there is one.
    pub next_cursor: Option<String>,
}

/// Which runs to list, newest first.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
#[non_exhaustive]
pub struct RunQuery {
    /// Only this agent's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent: Option<String>,
    /// Only this session's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session_id: Option<SessionId>,
    /// Only those with this status.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status: Option<RunStatus>,
    /// The most entries on the page: 50 by default, and 200 at most.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "schema", schemars(range(min = 1, max = 200)))]
    pub limit: Option<u32>,
    /// The `next_cursor` of the page before.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cursor: Option<String>,
}

/// Which sessions to list, the most recently used first.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
#[non_exhaustive]
pub struct SessionQuery {
    /// Only this agent's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent: Option<String>,
    /// The most entries on the page: 50 by default, and 200 at most.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "schema", schemars(range(min = 1, max = 200)))]
    pub limit: Option<u32>,
    /// The `next_cursor` of the page before.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cursor: Option<String>,
}

/// Which of a session's messages to read, oldest first. A page holds whole runs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
#[non_exhaustive]
pub struct MessageQuery {
    /// The most runs on the page: 50 by default, and 200 at most.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "schema", schemars(range(min = 1, max = 200)))]
    pub limit: Option<u32>,
    /// The `next_cursor` of the page before.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cursor: Option<String>,
}
