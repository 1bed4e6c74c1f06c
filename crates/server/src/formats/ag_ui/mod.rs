//! AG-UI 1.0. A thread is a session, and one of its runs is a run of ours as far as its next pause.
//!
//! An outside agent that speaks AG-UI itself has its own frames passed on, in [`outside`]. Any other
//! run is mapped to frames, in [`events`].

mod agent;
mod events;
mod load;
mod outside;
mod request;

use axum::response::Response;
use runstream_host::HostError;
use runstream_protocol::api::{RunInfo, RunStatus};
use runstream_upstream::ag_ui::FORMAT;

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
    let id = request.thread_id.clone();
    let mut thread = Thread::open(&client, &agent, &id).await?;
    if thread.format == Some(FORMAT) {
        return Box::pin(outside::run(thread, request)).await;
    }
    let options = request.options(thread.format.is_some())?;
    let pending = thread.latest.as_ref().map_or(&[][..], |run| &run.pending);
    request.drop_results_of_approvals(pending);
    let input = thread.added(&request.messages)?;
    let (mut decisions, mut says) = request.decisions(pending)?;
    // An outside agent takes no message in mid-run.
    if thread.format.is_some() && !input.is_empty() {
        decisions.clear();
    }
    let (is_deciding, mut history) = (!decisions.is_empty(), None);
    let going_on = thread.latest.clone().filter(|_| input.is_empty() || is_deciding);
    let (run, after) = match going_on {
        None if request.messages.is_empty() => return Ok(load::nothing(&request)),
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
            if is_deciding {
                says.extend(input.into_iter().flat_map(|message| message.parts));
                for one in &mut decisions {
                    one.decision = one.decision.clone().with_fields(options.fields.clone());
                }
                thread.resume(decisions, says, request.context()).await?;
                (run.id, run.last_seq)
            } else if request.messages.is_empty() {
                history = Some(load::Earlier::load(thread.tenant, &id, &run).await?);
                (run.id, run.last_seq)
            } else {
                // A client that has gone back to another branch gets its own last run again.
                let run = thread.other_branch(&request.messages).await?.unwrap_or(run);
                (run.id, run.last_seq)
            }
        }
    };
    let events = |run: &RunInfo| Events::new(run, request, history, !is_deciding);
    thread.stream(&run, after, events).await
}
