//! The queues of Python's turns. Each turn has a queue to itself, so the only process that can take
//! it is one that has chosen to offer that very queue.
//!
//! A queue's name is `python`, the agent's identity and a random part, with tabs between. No
//! agent's name has a tab, so it is never the queue of a server's agent.

use runstream::{Agent, AgentSpec};
use runstream_agent::new_run_id;
use serde_json::json;
use sha2::{Digest, Sha256};

const PREFIX: &str = "python\t";

/// The start that the queues of all of one agent's turns share, in every process.
#[derive(Clone)]
pub(super) struct Queues(String);

impl Queues {
    /// An agent is known by its name. One that has none is known by all that it is made of.
    pub(super) fn of(agent: &Agent) -> Self {
        let spec = agent.spec();
        if spec.name != AgentSpec::default().name {
            return Self(format!("{PREFIX}{}\t\t", spec.name));
        }
        let rules = [&spec.allow, &spec.ask, &spec.deny];
        let parts = json!([agent.model_name(), spec.instructions, agent.tools(), rules]);
        let digest = hex::encode(&Sha256::digest(parts.to_string())[..16]);
        Self(format!("{PREFIX}{}\t{digest}\t", spec.name))
    }

    pub(super) fn new_queue(&self) -> String {
        format!("{}{}", self.0, new_run_id())
    }

    pub(super) fn includes(&self, queue: &str) -> bool {
        queue.starts_with(&self.0)
    }
}

pub(super) fn is_python(queue: &str) -> bool {
    queue.starts_with(PREFIX)
}
