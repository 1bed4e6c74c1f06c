//! Conversations that keep their history across runs.

use axum::{Json, http::StatusCode, response::Response};
use runstream_host::NewSession;
use runstream_protocol::{
    SessionId,
    api::{MessageQuery, Page, RunInfo, SessionInfo, SessionMessage, SessionQuery},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Reply, events::Starting};
use crate::{
    auth::Scope,
    bodies::SendRequest,
    caller::Caller,
    error::ApiError,
    extract::{Body, Named, Query},
    openapi::Api,
};

/// A session to make.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct SessionRequest {
    /// The agent that will answer in it.
    agent: String,
    /// Data for the tools of its runs. The model never sees it.
    context: Option<Value>,
    /// An id of your own. Making the same session again changes nothing.
    #[schemars(pattern(r"^[A-Za-z0-9_.:@-]{1,128}$"))]
    id: Option<SessionId>,
}

/// What cancelling a session stopped.
#[derive(Serialize, JsonSchema)]
struct CancelledSession {
    /// The run whose turn it was, if there was one.
    run: Option<RunInfo>,
}

pub(super) fn add(api: &mut Api) {
    api.route("POST /v1/sessions", "createSession", "Make a session", create)
        .body::<SessionRequest>()
        .json::<SessionInfo>(201, "The session.");
    api.route("GET /v1/sessions", "listSessions", "List sessions, the last used first", list)
        .query::<SessionQuery>()
        .json::<Page<SessionInfo>>(200, "One page.");
    api.route("GET /v1/sessions/{id}", "getSession", "See a session", get)
        .json::<SessionInfo>(200, "The session.");
    api.route("DELETE /v1/sessions/{id}", "deleteSession", "Delete a session and its runs", delete)
        .answers(204, "It is gone.");
    api.route("GET /v1/sessions/{id}/messages", "listMessages", "Read a session", messages)
        .query::<MessageQuery>()
        .json::<Page<SessionMessage>>(200, "One page, oldest first.");
    let route = api.route("POST /v1/sessions/{id}/messages", "sendMessage", "Take a turn", send);
    Starting::describe(route.body::<SendRequest>());
    api.route("POST /v1/sessions/{id}/cancel", "cancelSession", "Cancel its live run", cancel)
        .json::<CancelledSession>(200, "The command is stored, if there was a run to cancel.");
}

async fn create(
    caller: Caller,
    Body(request): Body<SessionRequest>,
) -> Result<(StatusCode, Json<SessionInfo>), ApiError> {
    let session = NewSession::new(request.agent).context(request.context);
    let session = request.id.into_iter().fold(session, NewSession::id);
    Ok((StatusCode::CREATED, Json(caller.everything()?.create_session(session).await?)))
}

async fn list(caller: Caller, Query(query): Query<SessionQuery>) -> Reply<Page<SessionInfo>> {
    Ok(Json(caller.everything()?.sessions(query).await?))
}

async fn get(caller: Caller, Named(id): Named<SessionId>) -> Reply<SessionInfo> {
    Ok(Json(caller.on_session(&id, Scope::Read).await?.session(&id).await?))
}

async fn delete(caller: Caller, Named(id): Named<SessionId>) -> Result<StatusCode, ApiError> {
    caller.everything()?.delete_session(&id).await?;
    Ok(StatusCode::NO_CONTENT)
}

async fn messages(
    caller: Caller,
    Named(id): Named<SessionId>,
    Query(query): Query<MessageQuery>,
) -> Reply<Page<SessionMessage>> {
    Ok(Json(caller.on_session(&id, Scope::Read).await?.messages(&id, query).await?))
}

async fn send(
    caller: Caller,
    Named(id): Named<SessionId>,
    starting: Starting,
    Body(request): Body<SendRequest>,
) -> Result<Response, ApiError> {
    starting.admit(&caller)?;
    let run = caller.send(&id, request, starting.idempotency_key.as_deref()).await?;
    starting.answer(&caller, run).await
}

async fn cancel(caller: Caller, Named(id): Named<SessionId>) -> Reply<CancelledSession> {
    Ok(Json(CancelledSession { run: caller.cancel_session(&id).await? }))
}
