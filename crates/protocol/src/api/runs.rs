//! Stored runs, and the agents that make them.

use derive_new::new;
use serde::{Deserialize, Serialize};

use crate::{
    CallId, Decision, ErrorInfo, InputRequest, RunId, SessionId, Status, StopReason, Summary,
    Timestamp, is_default,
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
            Status::Suspended => Self::Queued,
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
    /// The user that it is for.
    #[new(default)]
    #[serde(default)]
    pub user: Option<String>,
    /// The conversation that it belongs to.
    pub session_id: Option<SessionId>,
    /// The run whose conversation it continues, or null if it is the first on its branch.
    #[new(default)]
    #[serde(default)]
    pub parent: Option<RunId>,
    /// Where it stands.
    pub status: RunStatus,
    /// Why it is queued, if it is.
    #[new(default)]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub waiting_for: Option<WaitingFor>,
    /// It was cancelled before its turn came, and is on no branch of its session.
    #[new(default)]
    #[serde(default, skip_serializing_if = "is_default")]
    pub withdrawn: bool,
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

/// Why a run is queued.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum WaitingFor {
    /// An earlier run of its session has not ended.
    Turn,
    /// No process that uses the store has its agent.
    Agent,
    /// A process that has its agent will take it as soon as it has room.
    Capacity,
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
    /// Present if it runs elsewhere: the format that it speaks, such as `ai-sdk`.
    #[new(default)]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub format: Option<String>,
}
