//! What must be the same in a request that repeats an idempotency key.

use runstream_agent::{NewRun, Stored};
use runstream_protocol::{
    Message, RunId, RunOptions, SessionId,
    api::{OnBusy, Parent},
};
use serde::Serialize;
use serde_json::{Map, Value};

/// Stores keep a hash of its JSON. So the fields keep their names and order, and a new one is left out
/// while it has its default.
#[derive(Serialize)]
pub(super) struct Fingerprint<'a> {
    agent: Option<&'a str>,
    session: Option<&'a SessionId>,
    input: &'a [Message],
    history: &'a [Message],
    options: &'a RunOptions,
    context: Option<&'a Value>,
    on_busy: &'a OnBusy,
    #[serde(skip_serializing_if = "Parent::is_head")]
    parent: &'a Parent,
    #[serde(skip_serializing_if = "Option::is_none")]
    regenerates: Option<&'a RunId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    user: Option<&'a str>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    files: &'a [String],
    /// Sorted, since the order of the other options does not count either.
    #[serde(skip_serializing_if = "Map::is_empty")]
    default_options: Map<String, Value>,
}

impl<'a> Fingerprint<'a> {
    pub(super) fn of(request: &'a NewRun) -> Self {
        let Stored { agent, on_busy, files, .. } = &request.target;
        let mut default_options = request.default_options.clone();
        default_options.sort_keys();
        default_options.values_mut().for_each(Value::sort_all_objects);
        Self {
            agent: agent.as_deref(),
            session: request.session.as_ref(),
            input: &request.input,
            history: &request.history,
            options: &request.options,
            context: request.context.as_ref(),
            on_busy,
            parent: &request.parent,
            regenerates: request.regenerates.as_ref(),
            user: request.user.as_deref(),
            files,
            default_options,
        }
    }
}
