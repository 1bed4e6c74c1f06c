//! A run's events, as a stream or in pages, and a session's stream.

use std::{num::NonZeroUsize, sync::Arc, time::Duration};

use axum::{
    Json,
    extract::{FromRequestParts, State},
    http::{HeaderMap, StatusCode, header::ACCEPT, request::Parts},
    response::{IntoResponse, Response},
};
use runstream_host::Reader;
use runstream_protocol::{Event, RunId, SessionId, api::RunInfo};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    auth::Scope,
    caller::Caller,
    error::ApiError,
    extract::{Named, Query, header},
    openapi::{Api, Operation},
    server::App,
    sse,
};

const USUAL_PAGE: usize = 1_000;
const LONGEST_PAGE: usize = 10_000;
/// Half of what proxies usually wait for a response.
const LONGEST_WAIT: f64 = 30.0;

#[derive(Deserialize, JsonSchema)]
struct Cursor {
    /// Only events after this `seq`.
    after: Option<u64>,
    /// `false` leaves out the deltas that a later event has replaced.
    deltas: Option<bool>,
}

#[derive(Deserialize, JsonSchema)]
struct SessionCursor {
    /// Only entries after this cursor, which the stream gave as an `id`. `current` begins with the
    /// active run, or else the next. By default the stream begins with the first turn.
    after: Option<String>,
    /// `false` leaves out the deltas that a later event has replaced.
    deltas: Option<bool>,
}

#[derive(Deserialize, JsonSchema)]
struct Paging {
    /// The most events on a page: 1,000 by default, and never more than 10,000 or about 1 MB.
    limit: Option<NonZeroUsize>,
    /// Seconds to wait for an event if there is none yet: 0 by default, and never more than 30.
    #[schemars(range(min = 0))]
    wait: Option<f64>,
}

/// Some of a run's events.
#[derive(JsonSchema)]
#[expect(dead_code, reason = "it describes what `page` joins from JSON that is encoded already")]
struct EventPage {
    /// In order.
    events: Vec<Event>,
    /// The run has ended, and has no later event.
    done: bool,
}

pub(super) fn add(api: &mut Api) {
    api.route("GET /v1/runs/{id}/events", "getEvents", "Stream or poll a run's events", events)
        .query::<Cursor>()
        .query::<Paging>()
        .json::<EventPage>(200, "")
        .event_stream();
    let path = "GET /v1/sessions/{id}/events";
    api.route(path, "getSessionEvents", "Stream all that happens in a session", session_events)
        .query::<SessionCursor>()
        .session_stream();
}

fn last_event_id(headers: &HeaderMap) -> Result<Option<&str>, ApiError> {
    Ok(header(headers, "last-event-id")?.filter(|id| !id.is_empty()))
}

/// Where a request wants to read from, and whether as a stream.
struct ReadParameters {
    app: Arc<App>,
    after: u64,
    deltas: bool,
    streamed: bool,
}

impl FromRequestParts<Arc<App>> for ReadParameters {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self, ApiError> {
        let Query(Cursor { after, deltas }) = Query::from_request_parts(parts, app).await?;
        let last = last_event_id(&parts.headers)?.map(str::parse).transpose();
        let last =
            last.map_err(|_| ApiError::invalid("`Last-Event-ID` must be an event's `seq`."))?;
        let mut accepted = parts.headers.get_all(ACCEPT).iter().filter_map(|it| it.to_str().ok());
        Ok(Self {
            app: app.clone(),
            after: last.or(after).unwrap_or(0),
            deltas: deltas.unwrap_or(true),
            streamed: accepted.any(|list| list.to_ascii_lowercase().contains("text/event-stream")),
        })
    }
}

impl ReadParameters {
    async fn stream(&self, caller: &Caller, id: &RunId) -> Result<Response, ApiError> {
        Ok(match caller.read(id, self.after, self.deltas).await? {
            reader if reader.is_done() => StatusCode::NO_CONTENT.into_response(),
            reader => sse::run_events(&self.app, caller, reader),
        })
    }
}

async fn events(
    caller: Caller,
    Named(id): Named<RunId>,
    reading: ReadParameters,
    Query(paging): Query<Paging>,
) -> Result<Response, ApiError> {
    if reading.streamed {
        return reading.stream(&caller, &id).await;
    }
    let reader = caller.read(&id, reading.after, reading.deltas).await?;
    page(reader, paging, &caller).await
}

async fn session_events(
    State(app): State<Arc<App>>,
    caller: Caller,
    Named(id): Named<SessionId>,
    Query(cursor): Query<SessionCursor>,
    headers: HeaderMap,
) -> Result<Response, ApiError> {
    let after = last_event_id(&headers)?.or(cursor.after.as_deref());
    let reader = caller.read_session(&id, after, cursor.deltas.unwrap_or(true)).await?;
    Ok(sse::session_events(&app, &caller, reader))
}

async fn page(mut reader: Reader, paging: Paging, caller: &Caller) -> Result<Response, ApiError> {
    let wait = Duration::try_from_secs_f64(paging.wait.unwrap_or(0.0).clamp(-1.0, LONGEST_WAIT));
    let wait = wait.map_err(|_| ApiError::invalid("`wait` must be 0 or more seconds."))?;
    let limit = paging.limit.map_or(USUAL_PAGE, usize::from).min(LONGEST_PAGE);
    if !wait.is_zero() {
        caller.admission.leave();
    }
    let (batch, expander) = (reader.page(limit, wait).await?, caller.expander());
    let events: Vec<_> = batch.iter().collect();
    let page = expander.groups(&events).next().unwrap_or_default();
    let done = reader.is_done() && page.len() == events.len();
    Ok(expander.json_response(with_events(&format!(r#""done":{done}"#), page)))
}

/// A JSON object of these fields and `events`, which come with their cursors.
pub(super) fn with_events<C>(fields: &str, events: &[(C, &[u8])]) -> Vec<u8> {
    let mut object = format!(r#"{{{fields},"events":["#).into_bytes();
    object.reserve(events.iter().map(|(_, json)| json.len() + 1).sum::<usize>() + 2);
    for (index, (_, json)) in events.iter().enumerate() {
        object.extend((index > 0).then_some(b','));
        object.extend_from_slice(json);
    }
    object.extend_from_slice(b"]}");
    object
}

/// Describes the header `Idempotency-Key`.
pub(super) fn key_schema(description: &str) -> Value {
    json!({"type": "string", "minLength": 1, "maxLength": 255, "description": description})
}

/// The headers and query of a request that starts a run, which is answered with the run or with its events.
pub(super) struct StartParameters {
    reading: ReadParameters,
    pub(super) idempotency_key: Option<String>,
}

impl FromRequestParts<Arc<App>> for StartParameters {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self, ApiError> {
        let idempotency_key = header(&parts.headers, "idempotency-key")?.map(str::to_owned);
        Ok(Self { reading: ReadParameters::from_request_parts(parts, app).await?, idempotency_key })
    }
}

impl StartParameters {
    /// Refuses, before anything starts, a caller who may not have the answer that it asks for.
    pub(super) fn admit(&self, caller: &Caller) -> Result<(), ApiError> {
        if self.reading.streamed { caller.require(Scope::Read) } else { Ok(()) }
    }

    pub(super) fn describe(operation: Operation<'_>) {
        let key =
            key_schema("A repeat of the request with this key attaches to the first one's run.");
        operation
            .parameter("header", "Idempotency-Key", key)
            .query::<Cursor>()
            .json::<RunInfo>(202, "The run is stored, and will go on whoever reads it.")
            .event_stream();
    }

    pub(super) async fn answer(&self, caller: &Caller, run: RunInfo) -> Result<Response, ApiError> {
        let named = [("runstream-run-id", run.id.to_string())];
        Ok(if self.reading.streamed {
            (named, self.reading.stream(caller, &run.id).await?).into_response()
        } else {
            (StatusCode::ACCEPTED, named, Json(run)).into_response()
        })
    }
}
