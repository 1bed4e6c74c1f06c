use runstream_protocol::{CallId, DelegationId, RunId, SessionId};
use uuid::Uuid;

/// A new run id. Ids made later sort later.
pub fn new_run_id() -> RunId {
    format!("run_{}", Uuid::now_v7().simple()).into()
}

/// A new session id. Ids made later sort later.
pub fn new_session_id() -> SessionId {
    format!("ses_{}", Uuid::now_v7().simple()).into()
}

/// At most 40 characters, the longest id that OpenAI takes.
pub(crate) fn new_call_id() -> CallId {
    format!("call_{}", Uuid::new_v4().simple()).into()
}

pub(crate) fn new_delegation_id() -> DelegationId {
    format!("dlg_{}", Uuid::new_v4().simple()).into()
}

pub(crate) fn new_request_id() -> String {
    format!("req_{}", Uuid::new_v4().simple())
}
