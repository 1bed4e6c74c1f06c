//! What load balancers and monitors ask for.

use std::sync::Arc;

use axum::{Json, extract::State, http::header::CONTENT_TYPE, response::IntoResponse};
use runstream_host::{Health, HostError};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::json;

use super::Reply;
use crate::{caller::Caller, error::ApiError, openapi::Api, server::App};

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
        .answers(200, "Metrics for the whole server.")
        .content(200, "application/openmetrics-text", json!({"type": "string"}));
}

async fn health(State(app): State<Arc<App>>) -> Reply<Healthy> {
    match app.host.health() {
        Health::Ready => Ok(Json(Healthy { status: "ok", version: env!("CARGO_PKG_VERSION") })),
        Health::StoreFailing(why) => Err(HostError::Store(why).into()),
        Health::ShuttingDown => Err(HostError::ShuttingDown.into()),
    }
}

async fn metrics(
    State(app): State<Arc<App>>,
    caller: Caller,
) -> Result<impl IntoResponse, ApiError> {
    caller.key()?;
    let text = app.telemetry.metrics.encode(app.host.stats().await, &app.host.health());
    Ok(([(CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], text))
}
