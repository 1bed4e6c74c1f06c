//! AG-UI 1.0. A thread is a session, and one of its runs is a run of ours as far as its next pause.

mod events;
mod request;

use axum::response::Response;
use runstream_host::HostError;
use runstream_protocol::api::{RunInfo, RunStatus};

use super::thread::{Leaving, Thread, Visitor};
use crate::{
    bodies::{InputBody, ResumeRequest, SteerRequest},
    error::ApiError,
    extract::{Body, Named},
    openapi::Api,
};
use events::Events;
use request::AgUiRequest;

pub(super) fn add(api: &mut Api) {
    let route = api.route("POST /v1/agents/{agent}/ag-ui", "runAgUi", "AG-UI: run an agent", run);
    super::streams(route.body::<AgUiRequest>().query::<Leaving>(), "AG-UI events.");
}

async fn run(
    visitor: Visitor,
    Named(agent): Named<String>,
    Body(mut request): Body<AgUiRequest>,
) -> Result<Response, ApiError> {
    let id = request.thread_id.clone();
    let thread = Thread::open(&visitor, &agent, &id).await?;
    let input = request.input(&thread)?;
    let decisions = request.decisions(thread.latest.as_ref().map_or(&[], |run| &run.pending))?;
    let going_on = thread.latest.as_ref().filter(|_| input.is_empty() || !decisions.is_empty());
    let (run, after) = match going_on {
        None => (thread.send(input, request.take_tools()).await?, 0),
        Some(run) => {
            if let Some(unknown) = request.unknown_interrupt(&run.pending)
                && run.status == RunStatus::Paused
            {
                return Err(HostError::NotPending(unknown.into()).into());
            }
            // A message that comes with results joins the run, so that neither is lost.
            if !input.is_empty() {
                let input = InputBody::Messages(input);
                visitor.caller.steer(&run.id, SteerRequest { input }).await?;
            }
            if !decisions.is_empty() {
                visitor.caller.resume(&run.id, ResumeRequest { decisions }).await?;
            }
            (run.id.clone(), run.last_seq)
        }
    };
    let events = |run: &RunInfo| Events::new(run, id.clone(), request.run_id, request.messages);
    thread.stream(&run, after, events).await
}
