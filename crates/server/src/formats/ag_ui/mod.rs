//! AG-UI 1.0. A thread is a session, and one of its runs is a run of ours as far as its next pause.

mod events;
mod lane;
mod request;

use axum::response::Response;
use runstream_host::HostError;
use runstream_protocol::api::{RunInfo, RunStatus};

use super::thread::{Leaving, Thread, Visitor};
use crate::{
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
    let (id, options) = (request.thread_id.clone(), request.take_options()?);
    let mut thread = Thread::open(&visitor, &agent, &id).await?;
    let pending = thread.latest.as_ref().map_or(&[][..], |run| &run.pending);
    request.drop_results_of_approvals(pending);
    let (input, (decisions, mut says)) = (request.input(&thread)?, request.decisions(pending)?);
    let going_on = thread.latest.clone().filter(|_| input.is_empty() || !decisions.is_empty());
    let (run, after) = match going_on {
        None => (thread.send(input, request.context(), options).await?, 0),
        Some(run) => {
            if let Some(unknown) = request.unknown_interrupt(&run.pending)
                && run.status == RunStatus::Paused
            {
                return Err(HostError::NotPending(unknown.into()).into());
            }
            says.extend(input.into_iter().flat_map(|message| message.parts));
            thread.resume(decisions, says, request.context()).await?;
            (run.id, run.last_seq)
        }
    };
    let events = |run: &RunInfo| Events::new(run, id.clone(), request.run_id, request.messages);
    thread.stream(&run, after, events).await
}
