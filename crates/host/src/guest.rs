//! Agents that a host runs for one session only, for language bindings.

use std::sync::Arc;

use runstream_agent::{Agent, Caller};
use runstream_protocol::SessionId;

use crate::{Host, node::Node};

/// While this is kept, its agent takes the turns of its session.
pub struct Guest {
    node: Arc<Node>,
    session: SessionId,
}

impl Host {
    /// Has `agent` take the turns of the sessions of this id, whoever owns them, on behalf of the
    /// current caller. A session has one guest at a time. The host must not
    /// [`recover`](crate::HostBuilder::recover), or it would claim other runs of the agent's name.
    #[doc(hidden)]
    pub fn invite(&self, session: SessionId, agent: Agent) -> Guest {
        self.node.guests.lock().insert(session.clone(), (agent, Caller::current()));
        Guest { node: self.node.clone(), session }
    }
}

impl Drop for Guest {
    fn drop(&mut self) {
        self.node.guests.lock().remove(&self.session);
    }
}
