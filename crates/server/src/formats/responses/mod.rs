//! OpenAI's Responses API, with an agent as the model. A response is a run, read as far as its end
//! or the first calls for the client.

mod conversation;
mod create;
mod earlier;
mod frames;
mod hosted;
mod ids;
mod input_items;
mod items;
mod object;
mod output;
mod reading;
mod request;

use std::{sync::Arc, time::Duration};

use axum::{
    Json,
    extract::{FromRequestParts, State},
    handler::Handler,
    http::{StatusCode, request::Parts},
    middleware::map_response,
    response::Response,
};
use runstream_host::{HostError, Tenant};
use runstream_protocol::{ErrorInfo, RunId};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{log::Load, openai::errors::in_openai_shape};
use crate::{
    auth::Scope,
    caller::Caller,
    error::ApiError,
    extract::{Named, Query},
    openapi::{Api, Operation},
    server::App,
};
use frames::Frames;
use object::Notes;
use reading::Reading;
use request::{CreateResponseRequest, check_include, refuse};

/// How long a cancel waits for the run to end. None can end on a node that has frozen.
const CANCEL_TIMEOUT: Duration = Duration::from_secs(10);
/// How the official clients write the list `include` in a query.
const INCLUDE: &str = "include[]";

pub(super) fn add(api: &mut Api) {
    const EITHER: &str = "The response, or its events.";
    let shaped = || map_response(in_openai_shape);
    let handler = create::create.layer(shaped());
    let route =
        api.route("POST /v1/responses", "createResponse", "OpenAI: start a response", handler);
    let route = route.body::<CreateResponseRequest>();
    gives(super::streams(gives(route, 502, "The agent's model failed."), EITHER), 200, EITHER);

    let (path, handler) = ("GET /v1/responses/{id}", get.layer(shaped()));
    let route = api.route(path, "getResponse", "OpenAI: see or resume a response", handler);
    gives(super::streams(including(route.query::<GetQuery>()), EITHER), 200, EITHER);

    let (path, handler) = ("POST /v1/responses/{id}/cancel", cancel.layer(shaped()));
    let route = api.route(path, "cancelResponse", "OpenAI: cancel a response", handler);
    gives(route, 200, "The response, once it has ended or after ten seconds.");

    let (path, handler) = ("DELETE /v1/responses/{id}", delete.layer(shaped()));
    let route = api.route(path, "deleteResponse", "OpenAI: cancel and delete a response", handler);
    gives(route, 200, "It is gone.");

    let (path, handler) = ("GET /v1/responses/{id}/input_items", input_items::list.layer(shaped()));
    let route = api.route(path, "listInputItems", "OpenAI: list a response's input", handler);
    gives(including(route.query::<input_items::InputItemsQuery>()), 200, "One page.");
}

/// The objects are defined by the format's own specification, so they are not described again.
fn gives<'a>(route: Operation<'a>, status: u16, description: &str) -> Operation<'a> {
    route.answers(status, description).content(
        status,
        "application/json",
        json!({"type": "object"}),
    )
}

fn including(route: Operation<'_>) -> Operation<'_> {
    let about = "As `include` in a request. It can be repeated.";
    route.parameter("query", INCLUDE, json!({"type": "string", "description": about}))
}

/// The response that a request's path names, and who asks.
struct Target {
    caller: Caller,
    id: String,
    run: RunId,
}

impl FromRequestParts<Arc<App>> for Target {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self, ApiError> {
        let caller = Caller::from_request_parts(parts, app).await?;
        let Named(id) = Named::<String>::from_request_parts(parts, app).await?;
        let query = form_urlencoded::parse(parts.uri.query().unwrap_or_default().as_bytes());
        query.filter(|(name, _)| name == INCLUDE).try_for_each(|(_, it)| check_include(&it))?;
        let run = ids::run_of_response(&id).ok_or_else(|| not_found(&id))?;
        Ok(Self { caller, id, run })
    }
}

fn not_found(id: &str) -> ApiError {
    let error = ErrorInfo::new("response_not_found", format!("There is no response `{id:.80}`."));
    ApiError::with_status(StatusCode::NOT_FOUND, error)
}

impl Target {
    /// The way to the host, if the response is stored and the caller may do this to it.
    async fn tenant(&self, scope: Scope) -> Result<&Tenant, ApiError> {
        let tenant = self.caller.on_run(&self.run, scope).await?;
        match tenant.options_of(&self.run).await {
            Ok(options) if !Notes::of(&options).transient => Ok(tenant),
            Ok(_) | Err(HostError::UnknownRun(_)) => Err(not_found(&self.id)),
            Err(error) => Err(error.into()),
        }
    }

    async fn read(&self, frames: Frames) -> Result<Reading, ApiError> {
        let tenant = self.caller.on_run(&self.run, Scope::Read).await?;
        let mut reading = match Reading::stored(tenant, &self.run, Load::AnswerText, frames).await {
            Err(HostError::UnknownRun(_)) => return Err(not_found(&self.id)),
            reading => reading?,
        };
        reading.expires = self.caller.expires();
        Ok(reading)
    }
}

#[derive(Deserialize, JsonSchema)]
struct GetQuery {
    /// `true` gives the response's events, to its end.
    stream: Option<bool>,
    /// Only the events after this `sequence_number`.
    starting_after: Option<u64>,
    /// Only `false`: events are not padded.
    include_obfuscation: Option<bool>,
}

async fn get(
    State(app): State<Arc<App>>,
    target: Target,
    Query(query): Query<GetQuery>,
) -> Result<Response, ApiError> {
    if query.include_obfuscation == Some(true) {
        return Err(refuse("include_obfuscation", "is not supported. Leave it out"));
    }
    if query.stream == Some(true) {
        let first = query.starting_after.map_or(0, |last| last.saturating_add(1));
        return Ok(target.read(Frames::starting_at(first)).await?.respond(&app));
    }
    if query.starting_after.is_some() {
        return Err(refuse("starting_after", "needs `stream=true`"));
    }
    let mut reading = target.read(Frames::none()).await?;
    reading.catch_up(drop).await?;
    Ok(reading.to_json())
}

async fn cancel(target: Target) -> Result<Response, ApiError> {
    target.caller.require(Scope::Cancel)?;
    let mut reading = target.read(Frames::none()).await?;
    target.caller.cancel(&target.run).await?;
    target.caller.admission.leave();
    // If it has not ended by then, the response says so.
    tokio::time::timeout(CANCEL_TIMEOUT, reading.finish()).await.ok();
    Ok(reading.to_json())
}

async fn delete(target: Target) -> Result<Json<Value>, ApiError> {
    target.caller.on_all(Scope::Send)?;
    target.tenant(Scope::Send).await?.delete_run(&target.run).await?;
    Ok(Json(json!({"id": target.id, "object": "response", "deleted": true})))
}
