//! Where an OAuth server sends a user's browser after a sign-in to an MCP server.

use std::sync::Arc;

use axum::{
    extract::{RawQuery, State},
    http::{StatusCode, header::REFERRER_POLICY},
    response::IntoResponse,
};
use runstream_host::HostError;
use serde_json::json;

use crate::{error::ApiError, openapi::Api, server::App};

pub(crate) const CALLBACK: &str = "/v1/oauth/callback";

pub(super) fn add(api: &mut Api) {
    let summary = "Finish a user's sign-in to an MCP server";
    api.route("GET /v1/oauth/callback", "finishSignIn", summary, callback)
        .public()
        .answers(200, "A sentence for the user. The runs that waited for the sign-in go on.")
        .content(200, "text/plain", json!({"type": "string"}));
}

/// The query is whatever the OAuth server wrote. Its `state` stands in for a credential.
async fn callback(
    State(app): State<Arc<App>>,
    RawQuery(query): RawQuery,
) -> Result<impl IntoResponse, ApiError> {
    let finished = app.host.finish_sign_in(&query.unwrap_or_default()).await;
    let text = match finished.map_err(HostError::redacted)? {
        true => "Thank you. You can close this page and go back to the conversation.\n",
        false => "You are not signed in. You can close this page.\n",
    };
    Ok((StatusCode::OK, [(REFERRER_POLICY, "no-referrer")], text))
}
