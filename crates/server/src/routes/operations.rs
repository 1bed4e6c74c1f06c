//! What load balancers and monitors ask for.

use std::sync::Arc;

use axum::{
    Json,
    extract::State,
    http::{header::CONTENT_TYPE, request::Parts},
    response::IntoResponse,
};
use runstream_host::{Health, HostError};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::json;

use super::Reply;
use crate::{auth::authenticate, error::ApiError, openapi::Api, server::App};

/// The server can take runs.
#[derive(Serialize, JsonSchema)]
struct Healthy {
    /// Always `ok`.
    status: &'static str,
    /// The server's version.
    version: &'static str,
}

pub(super) fn add(api: &mut Api) {
    api.route("GET /healthz", "getHealth", "See whether the server can take runs", health)
        .public()
        .json::<Healthy>(200, "It can. If not, the answer is 503 and says why.");
    api.route("GET /metrics", "getMetrics", "Read Prometheus metrics", metrics)
        .answers(200, "The owner's figures; for a sole owner or the metrics key, the server's.")
        .content(200, "application/openmetrics-text", json!({"type": "string"}));
}

/// Anyone may ask, so only a key is told why the store fails.
async fn health(State(app): State<Arc<App>>, request: Parts) -> Reply<Healthy> {
    let error = match app.host.health() {
        Health::Ready => {
            return Ok(Json(Healthy { status: "ok", version: env!("CARGO_PKG_VERSION") }));
        }
        Health::StoreFailing(why) => HostError::Store(why),
        Health::ShuttingDown => HostError::ShuttingDown,
    };
    let has_key = matches!(authenticate(&app, &request), Ok((_, None)));
    Err(if has_key { error } else { error.redacted() }.into())
}

/// Like the health check, it waits for no turn, so that it answers while the server is overloaded.
async fn metrics(
    State(app): State<Arc<App>>,
    request: Parts,
) -> Result<impl IntoResponse, ApiError> {
    let owner = match app.keys.is_metrics_key_in(&request) {
        true => None,
        false => match authenticate(&app, &request)? {
            (_, Some(_)) => return Err(ApiError::needs_key()),
            (key, None) => (!app.keys.have_one_owner()).then(|| app.host.tenant(key.owner)),
        },
    };
    let (metrics, health) = (&app.telemetry.metrics, app.host.health());
    let text = match owner {
        Some(owner) => metrics.encode_for(&owner, &health).await,
        None => metrics.encode(app.host.stats().await, &health),
    };
    Ok(([(CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], text))
}
