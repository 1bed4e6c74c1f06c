//! Starting, finding and commanding runs.

use std::sync::Arc;

use axum::{
    Json,
    extract::State,
    http::{HeaderMap, StatusCode},
    response::Response,
};
use runstream_protocol::{
    RunId,
    api::{AgentInfo, Page, RunInfo, RunQuery, StepQuery, StepRequest},
};

use super::{
    Reply,
    events::{StartParameters, key_schema},
};
use crate::{
    auth::Scope,
    bodies::{RegenerateRequest, ResumeRequest, StartRequest, SteerRequest},
    caller::Caller,
    error::ApiError,
    extract::{Body, Named, OptionalBody, Query, header},
    openapi::Api,
    server::App,
};

pub(super) fn add(api: &mut Api) {
    const STORED: &str = "The command is stored, and the run will act on it.";
    api.route("GET /v1/agents", "listAgents", "List the agents", agents)
        .json::<Page<AgentInfo>>(200, "All of them, or those of a user's token.");
    let route = api.route("POST /v1/agents/{agent}/runs", "startRun", "Start a run", start);
    StartParameters::describe(route.body::<StartRequest>());
    api.route("GET /v1/runs", "listRuns", "List runs, newest first", list)
        .query::<RunQuery>()
        .json::<Page<RunInfo>>(200, "One page.");
    api.route("GET /v1/runs/{id}", "getRun", "See where a run stands", get)
        .json::<RunInfo>(200, "The run.");
    let path = "GET /v1/runs/{id}/steps/{seq}/request";
    api.route(path, "getStepRequest", "See what the model was given in a step", step_request)
        .numbered_by("seq")
        .query::<StepQuery>()
        .json::<StepRequest>(200, "The request of the `step_started` event with that `seq`.");
    api.route("DELETE /v1/runs/{id}", "deleteRun", "Cancel and delete a run", delete)
        .query::<DeleteQuery>()
        .answers(204, "It is gone, and so are the turns of its session that continued it.");
    api.route(
        "POST /v1/runs/{id}/cancel",
        "cancelRun",
        "Cancel a run, if it has not ended",
        cancel,
    )
    .json::<RunInfo>(200, STORED);
    api.route("POST /v1/runs/{id}/resume", "resumeRun", "Decide pending calls", resume)
        .body::<ResumeRequest>()
        .json::<RunInfo>(200, STORED);
    api.route("POST /v1/runs/{id}/messages", "steerRun", "Steer a live run", steer)
        .parameter("header", "Idempotency-Key", key_schema("A repeat with this key sends nothing."))
        .body::<SteerRequest>()
        .json::<RunInfo>(200, STORED);
    let path = "DELETE /v1/runs/{id}/messages/{steering_id}";
    api.route(path, "withdrawMessage", "Withdraw steering that still waits", withdraw)
        .numbered_by("steering_id")
        .json::<RunInfo>(200, STORED);
    let path = "POST /v1/runs/{id}/regenerate";
    let route = api.route(path, "regenerateRun", "Answer again, on a new branch", regenerate);
    StartParameters::describe(route.optional_body::<RegenerateRequest>());
}

async fn agents(State(app): State<Arc<App>>, caller: Caller) -> Reply<Page<AgentInfo>> {
    Ok(Json(Page::new(caller.agents(&app.host)?, None)))
}

async fn start(
    caller: Caller,
    Named(agent): Named<String>,
    parameters: StartParameters,
    Body(request): Body<StartRequest>,
) -> Result<Response, ApiError> {
    let run = caller.start(&agent, request, parameters.idempotency_key.as_deref()).await?;
    parameters.answer(&caller, run).await
}

async fn regenerate(
    caller: Caller,
    Named(id): Named<RunId>,
    parameters: StartParameters,
    OptionalBody(request): OptionalBody<RegenerateRequest>,
) -> Result<Response, ApiError> {
    parameters.admit(&caller)?;
    let run = caller.regenerate(&id, request, parameters.idempotency_key.as_deref()).await?;
    parameters.answer(&caller, run).await
}

async fn list(caller: Caller, Query(query): Query<RunQuery>) -> Reply<Page<RunInfo>> {
    let tenant = match &query.session_id {
        Some(session) => caller.on_session(session, Scope::Read).await?,
        None => caller.on_all(Scope::Read)?,
    };
    Ok(Json(tenant.runs(query).await?))
}

async fn get(caller: Caller, Named(id): Named<RunId>) -> Reply<RunInfo> {
    Ok(Json(caller.on_run(&id, Scope::Read).await?.run(&id).await?))
}

async fn step_request(
    caller: Caller,
    Named((id, seq)): Named<(RunId, String)>,
    Query(query): Query<StepQuery>,
) -> Reply<StepRequest> {
    let tenant = caller.everything()?;
    let refusal = |_| ApiError::invalid("`seq` must be the number of a `step_started` event.");
    Ok(Json(tenant.step_request(&id, seq.parse().map_err(refusal)?, query).await?))
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct DeleteQuery {
    /// The session to delete it from. A run that a fork shares needs it, and stays in the others.
    session_id: Option<runstream_protocol::SessionId>,
}

async fn delete(
    caller: Caller,
    Named(id): Named<RunId>,
    Query(query): Query<DeleteQuery>,
) -> Result<StatusCode, ApiError> {
    let tenant = caller.on_all(Scope::Send)?;
    match &query.session_id {
        Some(session) => tenant.delete_run_in(session, &id).await?,
        None => tenant.delete_run(&id).await?,
    }
    Ok(StatusCode::NO_CONTENT)
}

async fn cancel(caller: Caller, Named(id): Named<RunId>) -> Reply<RunInfo> {
    caller.cancel(&id).await.map(Json)
}

async fn resume(
    caller: Caller,
    Named(id): Named<RunId>,
    Body(request): Body<ResumeRequest>,
) -> Reply<RunInfo> {
    caller.resume(&id, request).await.map(Json)
}

async fn steer(
    caller: Caller,
    Named(id): Named<RunId>,
    headers: HeaderMap,
    Body(request): Body<SteerRequest>,
) -> Reply<RunInfo> {
    caller.steer(&id, request, header(&headers, "idempotency-key")?).await.map(Json)
}

async fn withdraw(caller: Caller, Named((id, number)): Named<(RunId, String)>) -> Reply<RunInfo> {
    let refusal = |_| ApiError::invalid("`steering_id` must be the number of a waiting message.");
    caller.withdraw(&id, number.parse().map_err(refusal)?).await.map(Json)
}
