//! Stored conversations. Each is a tree of runs, and a branch is the path from its root to one run.

use derive_new::new;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{Map, Value};

use super::RunInfo;
use crate::{Event, Message, RunId, SessionId, Timestamp, is_default};

/// A stored conversation.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, new)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct SessionInfo {
    /// Names the session, among those of its owner.
    pub id: SessionId,
    /// The agent that answers in it.
    pub agent: String,
    /// The user whose it is, as are all its runs.
    #[new(default)]
    #[serde(default)]
    pub user: Option<String>,
    /// The application's own notes on it. Tokens see them, and no run does.
    #[new(default)]
    #[serde(default)]
    pub metadata: Map<String, Value>,
    /// The caller's data, for each run that brings none of its own.
    pub context: Option<Value>,
    /// The start of its first message, until it is renamed.
    #[new(default)]
    pub title: Option<String>,
    /// The run that the next message continues, or null for the start.
    #[new(default)]
    #[serde(default)]
    pub head: Option<RunId>,
    /// The unfinished run whose turn it is.
    #[new(default)]
    pub active_run_id: Option<RunId>,
    /// A call of that run waits for a decision. A session's stream tells of a new request with
    /// `input_requested`, and sends no `session_updated` for it.
    #[new(default)]
    #[serde(default)]
    pub pending: bool,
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
    /// It is the model's last message in a run that failed, was cancelled or reached the output limit.
    #[new(default)]
    #[serde(default, skip_serializing_if = "is_default")]
    pub incomplete: bool,
    /// It has been acknowledged, and waits for its run's turn or next step.
    #[new(default)]
    #[serde(default, skip_serializing_if = "is_default")]
    pub waiting: bool,
    /// If it is steering that waits, its number within the run, by which it can be withdrawn.
    #[new(default)]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub steering_id: Option<u64>,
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
    /// Join the unfinished run at its next step, or queue if that run takes no more input or is on
    /// another branch.
    Steer,
    /// Cancel the unfinished run and go next, ahead of any queued ones.
    Interrupt,
}

/// A place in a session's tree, from which the conversation goes on.
///
/// In JSON it is a run's id, `null` for the start, or left out for the head.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Parent {
    /// Wherever the session's head is.
    #[default]
    Head,
    /// Before the first message.
    Start,
    /// After this run.
    Run(RunId),
}

impl Parent {
    /// Whether it is [`Parent::Head`], which JSON leaves out.
    pub fn is_head(&self) -> bool {
        *self == Self::Head
    }

    /// The run that it names in a session with this head, or `None` for the start.
    pub fn resolve(&self, head: Option<&RunId>) -> Option<RunId> {
        match self {
            Self::Head => head.cloned(),
            Self::Start => None,
            Self::Run(id) => Some(id.clone()),
        }
    }
}

impl From<RunId> for Parent {
    fn from(id: RunId) -> Self {
        Self::Run(id)
    }
}

/// `None` is the start, as in [`RunInfo::parent`].
impl From<Option<RunId>> for Parent {
    fn from(id: Option<RunId>) -> Self {
        id.map_or(Self::Start, Self::Run)
    }
}

impl Serialize for Parent {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.resolve(None).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Parent {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Option::<RunId>::deserialize(deserializer).map(Self::from)
    }
}

/// Changes to a session. What is left out stays as it is.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
#[must_use]
pub struct SessionUpdate {
    /// The run that the next message continues, or null for the start.
    #[serde(skip_serializing_if = "Parent::is_head")]
    #[cfg_attr(feature = "schema", schemars(with = "Option<RunId>"))]
    pub head: Parent,
    /// Its new title, of 1 to 200 characters.
    #[serde(skip_serializing_if = "Option::is_none", deserialize_with = "not_null")]
    #[cfg_attr(feature = "schema", schemars(with = "String", length(min = 1, max = 200)))]
    pub title: Option<String>,
    /// Takes the place of all its metadata, so `{}` erases it. It can be 16 KiB of JSON.
    #[serde(skip_serializing_if = "Option::is_none", deserialize_with = "not_null")]
    #[cfg_attr(feature = "schema", schemars(with = "Map<String, Value>"))]
    pub metadata: Option<Map<String, Value>>,
}

/// For a field where `null` looks as if it erased something, and would do nothing.
fn not_null<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    from: D,
) -> Result<Option<T>, D::Error> {
    T::deserialize(from).map(Some)
}

impl SessionUpdate {
    /// Changes nothing yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Switches to the branch that ends here.
    pub fn head(self, head: impl Into<Parent>) -> Self {
        Self { head: head.into(), ..self }
    }

    /// Renames the session.
    pub fn title(self, title: impl Into<String>) -> Self {
        Self { title: Some(title.into()), ..self }
    }

    /// Replaces the session's metadata.
    pub fn metadata(self, metadata: Map<String, Value>) -> Self {
        Self { metadata: Some(metadata), ..self }
    }
}

/// A message that has been acknowledged, and is not yet in a log.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, new)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct WaitingMessage {
    /// The queued run whose input it is, or the run that it steers.
    pub run_id: RunId,
    /// That run's parent.
    pub parent: Option<RunId>,
    /// If it steers, its number within the run, by which it can be withdrawn.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub steering_id: Option<u64>,
    /// Its text, up to 1,000 characters. The session's messages have all of it.
    pub text: String,
}

/// One entry of a session's stream.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(tag = "type", rename_all = "snake_case")]
#[non_exhaustive]
pub enum SessionEvent {
    /// The session as it stands. It comes first, and again after each change.
    SessionUpdated {
        /// Its head, its title and its active run.
        session: Box<SessionInfo>,
        /// The messages that wait, on any branch, in the order in which they will be taken.
        waiting: Vec<WaitingMessage>,
    },
    /// A run's turn has come. All of its events follow, before the next turn.
    TurnStarted {
        /// The run, as it stands when this is read.
        run: Box<RunInfo>,
    },
    /// The session has been deleted. Nothing follows.
    SessionDeleted {},
    /// An event of the run whose turn it is, exactly as in its own stream.
    #[serde(untagged)]
    Run(Box<Event>),
}
