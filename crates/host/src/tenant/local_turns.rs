//! Turns of a stored session that a process takes by itself, as `runstream run` does.

use std::sync::Arc;

use runstream_agent::NewRun;
use runstream_protocol::{Conversation, Event, EventKind, SessionId};

use super::Tenant;
use crate::{HostError, history, producer::Recorded};

const QUEUE: &str = "~recorded";

#[doc(hidden)]
impl Tenant {
    /// What the session's next turn begins with. Its head must have ended.
    pub async fn conversation(&self, id: &SessionId) -> Result<Conversation, HostError> {
        let Some(head) = self.session(id).await?.head else { return Ok(Conversation::default()) };
        let conversation =
            self.checked(history::conversation_after(&**self.store(), &head).await)?;
        self.checked(self.view.source.blobs.load(conversation).await)
    }

    /// Makes this log the session's next turn, and closes it if it stops short. A repeat adds nothing.
    /// A host takes one such log at a time.
    pub async fn add_turn(&self, id: &SessionId, mut log: Vec<Event>) -> Result<(), HostError> {
        log.retain(|event| !event.kind.is_provisional());
        let Some(Event { kind: EventKind::RunStarted { agent, input, .. }, run_id, .. }) =
            log.first()
        else {
            return Ok(());
        };
        // A guardrail has blocked it, so the conversation has not changed.
        if input.is_empty() {
            return Ok(());
        }
        let request = NewRun::new(agent, input.clone()).session(id.clone());
        let request = request.idempotency_key(run_id.to_string());
        let queues = &self.host.services().queues;
        let _offer = queues.offer_until(QUEUE.into(), Arc::new(Recorded(log)), Default::default());
        let run = self.clone().in_queue(QUEUE).start(request).await?.run;
        self.wait(&run.id).await.map(drop)
    }
}
