//! AG-UI 1.0. A thread is a session, and one of its runs is a run of ours as far as its next pause.

mod agent;
mod events;
mod request;

use axum::response::Response;
use runstream_host::HostError;
use runstream_protocol::api::{RunInfo, RunStatus};

use super::thread::{Coverage, DisconnectQuery, Thread, UiClient, UserQuery};
use crate::{
    error::ApiError,
    extract::{Body, Named},
    openapi::Api,
};
use events::Events;
use request::AgUiRequest;

pub(super) fn add(api: &mut Api) {
    let route = api.route("POST /v1/agents/{agent}/ag-ui", "runAgUi", "AG-UI: run an agent", run);
    let route = route.body::<AgUiRequest>().query::<DisconnectQuery>().query::<UserQuery>();
    super::streams(route, "AG-UI events.");
}

async fn run(
    client: UiClient,
    Named(agent): Named<String>,
    Body(mut request): Body<AgUiRequest>,
) -> Result<Response, ApiError> {
    let (id, options) = (request.thread_id.clone(), request.take_options()?);
    let mut thread = Thread::open(&client, &agent, &id).await?;
    let pending = thread.latest.as_ref().map_or(&[][..], |run| &run.pending);
    request.drop_results_of_approvals(pending);
    let input = thread.added(&request.messages)?;
    let (decisions, mut says) = request.decisions(pending)?;
    let going_on = thread.latest.clone().filter(|_| input.is_empty() || !decisions.is_empty());
    let (run, after) = match going_on {
        None => {
            drop(input);
            let turn = thread.next_turn(&request.messages, Coverage::Whole).await?;
            (thread.send(turn, request.context(), options).await?, 0)
        }
        Some(run) => {
            if let Some(unknown) = request.unknown_interrupt(&run.pending)
                && run.status == RunStatus::Paused
            {
                return Err(HostError::NotPending(unknown.into()).into());
            }
            if decisions.is_empty() {
                // A client that has gone back to another branch gets its own last run again.
                let run = thread.other_branch(&request.messages).await?.unwrap_or(run);
                (run.id, run.last_seq)
            } else {
                says.extend(input.into_iter().flat_map(|message| message.parts));
                thread.resume(decisions, says, request.context()).await?;
                (run.id, run.last_seq)
            }
        }
    };
    let events = |run: &RunInfo| Events::new(run, id.clone(), request.run_id, request.messages);
    thread.stream(&run, after, events).await
}
