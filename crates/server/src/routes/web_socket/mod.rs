//! Many runs and sessions, and the commands for them, on one connection.

mod commands;
mod connection;
mod gate;
mod messages;
mod subscriptions;

use std::sync::Arc;

use axum::{
    body::Body,
    extract::{Request, State},
    http::{HeaderValue, header::SEC_WEBSOCKET_PROTOCOL},
    response::Response,
};
use tokio_tungstenite::tungstenite::handshake::server::create_response_with_body;

use crate::{auth::subprotocols, caller::Caller, error::ApiError, openapi::Api, server::App};
use connection::Connection;
use gate::Gate;
use messages::{Command, ServerMessage};

const SUBPROTOCOL: &str = "runstream.v1";

pub(super) fn add(api: &mut Api) {
    api.route("GET /v1/ws", "openWebSocket", "Follow and command many runs and sessions", upgrade)
        .web_socket::<Command, ServerMessage>();
}

/// Axum's own WebSocket cannot send a message in fragments.
async fn upgrade(
    State(app): State<Arc<App>>,
    caller: Caller,
    mut request: Request,
) -> Result<Response, ApiError> {
    let mut response = create_response_with_body(&request, Body::empty)
        .map_err(|why| ApiError::invalid(format!("This is a WebSocket endpoint. {why}.")))?;
    if subprotocols(request.headers()).any(|offer| offer == SUBPROTOCOL) {
        let accepted = HeaderValue::from_static(SUBPROTOCOL);
        response.headers_mut().insert(SEC_WEBSOCKET_PROTOCOL, accepted);
    }
    caller.admission.leave();
    let upgrade = hyper::upgrade::on(&mut request);
    let trace = runstream_host::current_trace();
    tokio::spawn(async move {
        let Ok(stream) = upgrade.await else { return };
        let gate = Gate::new(stream, caller.admission.clone(), app.limits.client_timeout);
        let serving = Connection::new(gate, caller).await.serve(&app);
        if let Err(error) = runstream_host::in_trace(trace, serving).await {
            tracing::debug!(%error, "WebSocket dropped");
        }
    });
    Ok(response)
}
