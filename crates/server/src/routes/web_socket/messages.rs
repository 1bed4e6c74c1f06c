//! What goes over the WebSocket, one JSON object in each text message.

use bytes::Bytes;
use runstream_protocol::{
    ErrorInfo, Event, RunId, SessionId,
    api::{RunInfo, SessionEvent, SessionInfo, SessionUpdate},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::bodies::{
    ForkRequest, RegenerateRequest, ResumeRequest, SendRequest, StartRequest, SteerRequest,
};

/// What a client asks over the WebSocket. Each gets one `reply` or `error`, in order.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Command {
    /// Comes back in the answer.
    pub(super) id: Option<CommandId>,
    #[serde(flatten)]
    pub(super) action: Action,
}

/// The client's own name for a command.
#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(untagged)]
pub(super) enum CommandId {
    Number(i64),
    Text(String),
}

#[derive(Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case", deny_unknown_fields)]
// In the schema, the `id` beside these fields would count as unknown.
#[schemars(!deny_unknown_fields)]
pub(super) enum Action {
    /// Follow a run's events, in place of any earlier subscription to it.
    Subscribe {
        run_id: RunId,
        /// Only events after this `seq`.
        after: Option<u64>,
        /// `false` leaves out the deltas that a later event has replaced.
        deltas: Option<bool>,
    },
    /// Stop following a run. The run goes on.
    Unsubscribe { run_id: RunId },
    /// Follow a session's stream, in place of any earlier subscription to it.
    SubscribeSession {
        session_id: SessionId,
        /// Only entries after this cursor. `current` begins with the active run, or else the next.
        after: Option<String>,
        /// `false` leaves out the deltas that a later event has replaced.
        deltas: Option<bool>,
    },
    /// Stop following a session.
    UnsubscribeSession { session_id: SessionId },
    /// Start a run.
    Start {
        agent: String,
        body: StartRequest,
        #[serde(flatten)]
        options: StartOptions,
    },
    /// Take a turn in a session.
    Send {
        session_id: SessionId,
        body: SendRequest,
        #[serde(flatten)]
        options: StartOptions,
    },
    /// Answer a run's input again, on a new branch.
    Regenerate {
        run_id: RunId,
        body: Option<RegenerateRequest>,
        #[serde(flatten)]
        options: StartOptions,
    },
    /// Steer a live run.
    Steer {
        run_id: RunId,
        body: SteerRequest,
        /// A repeat of the command with this key sends nothing.
        idempotency_key: Option<String>,
    },
    /// Withdraw steering that still waits.
    Withdraw { run_id: RunId, steering_id: u64 },
    /// Decide pending calls.
    Resume { run_id: RunId, body: ResumeRequest },
    /// Cancel a run.
    Cancel { run_id: RunId },
    /// Cancel a session's live run.
    CancelSession { session_id: SessionId },
    /// Switch a session's branch, rename it, or replace its metadata.
    UpdateSession { session_id: SessionId, body: SessionUpdate },
    /// Continue a conversation in a new session.
    Fork {
        session_id: SessionId,
        body: Option<ForkRequest>,
        /// A repeat of the command with this key gives the same fork.
        idempotency_key: Option<String>,
    },
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct StartOptions {
    /// A repeat of the command with this key attaches to the first one's run.
    pub(super) idempotency_key: Option<String>,
    /// `false` starts the run without following it.
    pub(super) subscribe: Option<bool>,
}

/// What the server says over the WebSocket.
#[derive(Serialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
// Generated clients name their types after the schema.
#[schemars(rename = "Notice")]
pub(super) enum ServerMessage {
    /// A command was carried out.
    Reply {
        id: Option<CommandId>,
        /// The run that it concerned, if any.
        run: Option<Box<RunInfo>>,
        /// The session that it followed, changed or made.
        #[serde(skip_serializing_if = "Option::is_none")]
        session: Option<Box<SessionInfo>>,
    },
    /// A command was refused.
    Error { id: Option<CommandId>, error: ErrorInfo },
    /// The next events of a run that is followed, in order.
    #[expect(dead_code, reason = "it describes what is joined from JSON that is encoded already")]
    Events { run_id: RunId, events: Vec<Event> },
    /// A subscription to a run is over.
    End {
        run_id: RunId,
        /// Why, if not because the run has no more events.
        #[serde(skip_serializing_if = "Option::is_none")]
        error: Option<ErrorInfo>,
    },
    /// The next entries of a session that is followed, in order.
    #[expect(dead_code, reason = "it describes what is joined from JSON that is encoded already")]
    SessionEvents {
        session_id: SessionId,
        /// That of the last entry, for `after`.
        cursor: String,
        events: Vec<SessionEvent>,
    },
    /// A subscription to a session is over.
    SessionEnd {
        session_id: SessionId,
        /// Why, if not because the session has been deleted.
        #[serde(skip_serializing_if = "Option::is_none")]
        error: Option<ErrorInfo>,
    },
    /// The connection is alive. One comes at once, and then one after each interval.
    Heartbeat { interval_ms: u128 },
}

impl ServerMessage {
    pub(super) fn to_json(&self) -> Bytes {
        serde_json::to_vec(self).unwrap_or_default().into()
    }
}
