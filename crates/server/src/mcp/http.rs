//! MCP's Streamable HTTP transport, behind the same access rules and limits as every route.

use std::{pin::Pin, sync::Arc};

use axum::{
    extract::{Request, State},
    http::{HeaderMap, Method, StatusCode, header},
    response::{IntoResponse, Response},
};
use futures_util::{StreamExt, stream};
use rmcp::transport::streamable_http_server::{
    StreamableHttpServerConfig, StreamableHttpService, session::never::NeverSessionManager,
};
use runstream_host::current_trace;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{Agents, Transport, handler::Handler, legacy};
use crate::{
    auth::Scope,
    caller::Caller,
    error::{ApiError, Code},
    extract::{Body, Query, header as header_text},
    openapi::Api,
    server::App,
    sse,
};

/// A message of the Model Context Protocol, in JSON-RPC.
#[derive(Deserialize, JsonSchema)]
#[serde(transparent)]
struct McpMessage(Map<String, Value>);

#[derive(Deserialize, JsonSchema)]
struct McpQuery {
    /// The one agent to offer. By default all that the caller can talk to are offered.
    agent: Option<String>,
    /// The user that a key acts for.
    #[schemars(length(min = 1, max = 128))]
    user: Option<String>,
}

pub(crate) fn add(api: &mut Api) {
    let frames = json!({"description": "Server-sent events, each a JSON-RPC message."});
    api.route("POST /mcp", "sendMcpMessage", "Use the agents as MCP tools", post)
        .query::<McpQuery>()
        .body::<McpMessage>()
        .answers(200, "The response to a request, after any progress.")
        .content(200, "text/event-stream", frames.clone())
        .answers(202, "A notification or a response was taken.");
    let cursor = json!({"type": "string", "description": "The id of the last frame received."});
    api.route("GET /mcp", "resumeMcpCall", "Resume an MCP call's stream", get)
        .query::<McpQuery>()
        .parameter("header", "Last-Event-ID", cursor)
        .answers(200, "The rest of the call's stream.")
        .content(200, "text/event-stream", frames);
}

async fn admit(app: Arc<App>, caller: Caller, query: McpQuery) -> Result<Arc<Agents>, ApiError> {
    let caller = caller.for_user(query.user)?;
    caller.require(Scope::Send)?;
    let known = caller.agent_names(&app.host).await?;
    if let Some(name) = query.agent.clone().filter(|name| !known.contains(name)) {
        return Err(runstream_host::HostError::UnknownAgent { name, known }.into());
    }
    let (only, trace) = (query.agent, current_trace());
    Ok(Arc::new(Agents { app, caller, only, trace, transport: Transport::Http }))
}

async fn get(
    State(app): State<Arc<App>>,
    caller: Caller,
    Query(query): Query<McpQuery>,
    headers: HeaderMap,
) -> Result<Response, ApiError> {
    let agents = admit(app, caller, query).await?;
    let Some(cursor) = header_text(&headers, "last-event-id")? else {
        let why = "This server sends nothing unasked. POST each MCP message to this address.";
        let refusal = ApiError::new(Code::MethodNotAllowed, why);
        return Ok(([(header::ALLOW, "POST")], refusal).into_response());
    };
    legacy::resume(&agents, cursor).await
}

async fn post(
    State(app): State<Arc<App>>,
    caller: Caller,
    Query(query): Query<McpQuery>,
    headers: HeaderMap,
    Body(McpMessage(message)): Body<McpMessage>,
) -> Result<Response, ApiError> {
    let (agents, message) = (admit(app, caller, query).await?, Value::Object(message));
    if !legacy::is_spoken(&headers, &message) {
        return forward(agents, headers, message).await;
    }
    match (message["method"].as_str(), message.get("id")) {
        (Some("tools/call"), Some(_)) => return legacy::call(&agents, &headers, message).await,
        (Some("notifications/cancelled"), None) => {
            legacy::cancel(&agents, &headers, &message["params"]["requestId"]).await?;
        }
        (None, Some(Value::String(id))) => legacy::answer(&agents, id, &message["result"]).await?,
        (Some("initialize"), _) => {
            let session = legacy::new_session(&message["params"]["capabilities"]);
            return Ok((session, forward(agents, headers, message).await?).into_response());
        }
        _ => return forward(agents, headers, message).await,
    }
    Ok(StatusCode::ACCEPTED.into_response())
}

/// Has `rmcp` answer. To drop the response cancels the call, as 2026-07-28 specifies.
async fn forward(
    agents: Arc<Agents>,
    headers: HeaderMap,
    message: Value,
) -> Result<Response, ApiError> {
    let mut request = Request::new(axum::body::Body::from(message.to_string()));
    drop(message);
    (*request.method_mut(), *request.headers_mut()) = (Method::POST, headers);
    request.headers_mut().remove(header::CONTENT_LENGTH);
    // The server's own guard and limits have been passed, and its own heartbeats are added.
    let config = StreamableHttpServerConfig::default()
        .with_legacy_session_mode(false)
        .disable_allowed_hosts()
        .disable_allowed_origins()
        .with_max_request_body_bytes(usize::MAX)
        .with_sse_keep_alive(None);
    let handler = Handler::new(agents.clone());
    let has_run = handler.has_run.clone();
    let sessions = Arc::new(NeverSessionManager::default());
    let service = StreamableHttpService::new(move || Ok(handler.clone()), sessions, config);
    let mut response: Pin<Box<dyn Future<Output = Response> + Send>> =
        Box::pin(async move { service.handle(request).await.map(axum::body::Body::new) });

    // `rmcp` holds the headers back until a first message, which may be the result of a long run.
    tokio::select! {
        biased;
        () = has_run.cancelled() => {}
        response = &mut response => return refuse_in_json(response).await,
    }
    let body = stream::once(response).flat_map(|it| it.into_body().into_data_stream());
    let frames = body.filter_map(async |frame| frame.ok());
    Ok(sse::respond(&agents.app, agents.caller.expander(), None, frames))
}

/// `rmcp` refuses a request's headers in bare text. Its JSON-RPC errors stay as they are.
async fn refuse_in_json(response: Response) -> Result<Response, ApiError> {
    let status = response.status();
    if status.is_success() || response.headers().contains_key(header::CONTENT_TYPE) {
        return Ok(response);
    }
    let why = axum::body::to_bytes(response.into_body(), usize::MAX).await.unwrap_or_default();
    let mut refusal = ApiError::new(Code::InvalidRequest, String::from_utf8_lossy(&why));
    refusal.status = status;
    Err(refusal)
}
