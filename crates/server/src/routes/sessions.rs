//! Conversations that keep their history across runs.

use axum::{
    Json,
    http::{HeaderMap, StatusCode},
    response::Response,
};
use runstream_host::NewSession;
use runstream_protocol::{
    SessionId,
    api::{MessageQuery, Page, RunInfo, SessionInfo, SessionMessage, SessionQuery, SessionUpdate},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{
    Reply,
    events::{StartParameters, key_schema},
};
use crate::{
    auth::Scope,
    bodies::{ForkRequest, SendRequest},
    caller::Caller,
    error::ApiError,
    extract::{Body, Named, OptionalBody, Query, header},
    openapi::Api,
};

/// A session to make.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct SessionRequest {
    /// The agent that will answer in it.
    agent: String,
    /// Data for the tools of its runs. The model never sees it. A token cannot set it.
    context: Option<Value>,
    /// An id of your own. Making the same session again changes nothing.
    #[schemars(pattern(r"^[A-Za-z0-9_.:@-]{1,128}$"))]
    id: Option<SessionId>,
    /// The user whose it is, as are all its runs. With a user's token, it is that user's.
    #[schemars(length(min = 1, max = 128))]
    user: Option<String>,
    /// The application's own notes on it, in up to 16 KiB of JSON. Tokens read and change them.
    metadata: Option<Map<String, Value>>,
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
    api.route("PATCH /v1/sessions/{id}", "updateSession", "Change head, title or metadata", update)
        .body::<SessionUpdate>()
        .json::<SessionInfo>(200, "The session.");
    api.route("POST /v1/sessions/{id}/fork", "forkSession", "Continue in a new session", fork)
        .optional_body::<ForkRequest>()
        .parameter(
            "header",
            "Idempotency-Key",
            key_schema("A repeat with this key gives the same fork."),
        )
        .json::<SessionInfo>(201, "The new session.");
    api.route("DELETE /v1/sessions/{id}", "deleteSession", "Delete a session and its runs", delete)
        .answers(204, "It is gone.");
    api.route("GET /v1/sessions/{id}/messages", "listMessages", "Read one branch", messages)
        .query::<MessageQuery>()
        .json::<Page<SessionMessage>>(200, "One page, oldest first.");
    let route = api.route("POST /v1/sessions/{id}/messages", "sendMessage", "Take a turn", send);
    StartParameters::describe(route.body::<SendRequest>());
    api.route("POST /v1/sessions/{id}/cancel", "cancelSession", "Cancel its live run", cancel)
        .json::<CancelledSession>(200, "The command is stored, if there was a run to cancel.");
}

async fn create(
    caller: Caller,
    Body(request): Body<SessionRequest>,
) -> Result<(StatusCode, Json<SessionInfo>), ApiError> {
    if request.context.is_some() && caller.key().is_err() {
        return Err(ApiError::forbidden("A token cannot set `context`."));
    }
    let session = NewSession::new(request.agent).context(request.context);
    let session = request.user.into_iter().fold(session, NewSession::user);
    let session = request.metadata.into_iter().fold(session, NewSession::metadata);
    let session = request.id.into_iter().fold(session, NewSession::id);
    Ok((StatusCode::CREATED, Json(caller.create_session(session).await?)))
}

async fn list(caller: Caller, Query(query): Query<SessionQuery>) -> Reply<Page<SessionInfo>> {
    Ok(Json(caller.on_all(Scope::Read)?.sessions(query).await?))
}

async fn get(caller: Caller, Named(id): Named<SessionId>) -> Reply<SessionInfo> {
    caller.session(&id).await.map(Json)
}

async fn update(
    caller: Caller,
    Named(id): Named<SessionId>,
    Body(update): Body<SessionUpdate>,
) -> Reply<SessionInfo> {
    caller.update_session(&id, update).await.map(Json)
}

async fn fork(
    caller: Caller,
    Named(id): Named<SessionId>,
    headers: HeaderMap,
    OptionalBody(request): OptionalBody<ForkRequest>,
) -> Result<(StatusCode, Json<SessionInfo>), ApiError> {
    let fork = caller.fork(&id, request, header(&headers, "idempotency-key")?).await?;
    Ok((StatusCode::CREATED, Json(fork)))
}

async fn delete(caller: Caller, Named(id): Named<SessionId>) -> Result<StatusCode, ApiError> {
    caller.on_all(Scope::Send)?.delete_session(&id).await?;
    Ok(StatusCode::NO_CONTENT)
}

async fn messages(
    caller: Caller,
    Named(id): Named<SessionId>,
    Query(query): Query<MessageQuery>,
) -> Result<Response, ApiError> {
    let tenant = caller.on_session(&id, Scope::Read).await?.clone().by_reference();
    let page = tenant.messages(&id, query).await?;
    Ok(caller.expander().json_response(serde_json::to_vec(&page).unwrap_or_default()))
}

async fn send(
    caller: Caller,
    Named(id): Named<SessionId>,
    parameters: StartParameters,
    Body(request): Body<SendRequest>,
) -> Result<Response, ApiError> {
    parameters.admit(&caller)?;
    let run = caller.send(&id, request, parameters.idempotency_key.as_deref()).await?;
    parameters.answer(&caller, run).await
}

async fn cancel(caller: Caller, Named(id): Named<SessionId>) -> Reply<CancelledSession> {
    Ok(Json(CancelledSession { run: caller.cancel_session(&id).await? }))
}
