//! Setting the loop going, from a request or from a log.

use std::sync::Arc;

use runstream_agent::{Checkpoint, Placement, Run, RunRequest};
use runstream_protocol::{Ending, Event, EventKind, Message, RunOptions, StopReason, TraceContext};
use runstream_store::{Result, StoreError};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Driver, Exit, patiently};
use crate::{
    logs::{self, Past},
    node::Phase,
};

/// What a queued run is to begin with. It is stored in this form.
#[derive(Serialize, Deserialize)]
pub(crate) struct Request {
    pub(crate) input: Vec<Message>,
    pub(crate) options: RunOptions,
    pub(crate) context: Option<Value>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) trace: Option<TraceContext>,
}

impl Driver {
    /// All that was drafted must have been committed.
    pub(super) async fn open(&mut self) -> Result<(Run, Arc<Placement>), Exit> {
        if self.node.phase() != Phase::Serving {
            return Err(Exit::Handover);
        }
        self.mail.forget_deliveries();
        self.fetch_mail().await?;
        // Only a run that was cancelled is claimed without its agent.
        let cancelled = || Exit::Close(Box::new(Ending::because(StopReason::Cancelled)));
        let agent = self.node.agent_in(self.claimed.session.as_ref(), &self.claimed.agent);
        let agent = agent.ok_or_else(cancelled)?;
        let events = self.committed_events().await?;
        let (request, past) = patiently(|| self.beginning()).await?;
        let (workspace, request) = match request {
            Some(mut request) => {
                let is_sessions = past.has_own_workspace || request.options.workspace.is_some();
                request.options.workspace = patiently(|| self.new_workspace(is_sessions)).await?;
                (request.options.workspace.clone(), self.first_request(request, past))
            }
            None => {
                let logged = events.first().and_then(|first| match &first.kind {
                    EventKind::RunStarted { options, .. } => options.workspace.clone(),
                    _ => None,
                });
                (logged, RunRequest::resume(Checkpoint::new(past.history, events)))
            }
        };
        Ok((agent.start(request), self.node.workspaces.place(workspace.as_deref())))
    }

    async fn new_workspace(&self, is_sessions: bool) -> Result<Option<String>, StoreError> {
        let owner = &self.claimed.owner;
        let session = match self.claimed.session.as_ref().filter(|_| is_sessions) {
            Some(id) => Some(self.node.store.session(owner, id).await?),
            None => None,
        };
        Ok(self.node.workspaces.choose(owner, session.as_ref()))
    }

    pub(super) async fn committed_events(&mut self) -> Result<Vec<Event>, Exit> {
        let (store, run) = (&*self.node.store, &self.slot.lease.run);
        let events =
            patiently(|| logs::checkpoint_events(store, run, self.record.last_seq)).await?;
        self.record.refold(&events);
        if let Some(EventKind::RunStarted { trace: Some(parent), .. }) =
            events.first().map(|it| &it.kind)
        {
            self.join_trace((**parent).clone());
        }
        Ok(events)
    }

    fn join_trace(&self, parent: TraceContext) {
        self.slot.label.trace.get_or_init(|| parent);
    }

    /// The request, unless the run has begun, and what came before it.
    async fn beginning(&self) -> Result<(Option<Request>, Past), StoreError> {
        let (store, run) = (&*self.node.store, &self.slot.lease.run);
        let origin = store.origin(run).await?;
        let past = match (&self.claimed.session, origin.history) {
            (Some(session), _) => Past::before(store, &self.claimed.owner, session, run).await?,
            (None, Some(json)) => Past { history: serde_json::from_str(&json)?, ..Past::default() },
            (None, None) => Past::default(),
        };
        Ok((origin.request.as_deref().map(serde_json::from_str).transpose()?, past))
    }

    fn first_request(&self, request: Request, past: Past) -> RunRequest {
        let Request { input, mut options, context, trace } = request;
        if let Some(parent) = trace {
            self.join_trace(parent);
        }
        for rule in past.approved {
            if !options.approved.contains(&rule) {
                options.approved.push(rule);
            }
        }
        let mut request = RunRequest::new(input).history(past.history).options(options);
        if let Some(context) = context {
            request = request.context(context);
        }
        if let Some(session) = &self.claimed.session {
            request = request.session_id(session.clone());
        }
        request.run_id(self.slot.lease.run.clone())
    }
}
