//! OpenAI's Chat Completions, with an agent as the model.

mod call_id;
mod chunks;
mod history;
mod messages;
mod request;

use std::sync::Arc;

use axum::{
    Json,
    extract::State,
    handler::Handler,
    http::{HeaderMap, StatusCode, header::CONTENT_LENGTH},
    middleware::map_response,
    response::{IntoResponse, Response},
};
use runstream_host::HostError;
use runstream_protocol::{Ending, ErrorInfo};
use serde_json::{Value, json};

use super::{
    follow::{CancelOnDrop, Follower, decided},
    log::{Load, LogReader},
};
use crate::{
    caller::Caller,
    error::ApiError,
    extract::{Body, Named, header},
    openapi::Api,
    server::App,
};
use chunks::Completion;
use history::Plan;
use request::ChatCompletionRequest;

pub(super) fn add(api: &mut Api) {
    let (shaped, object) = (map_response(in_openai_shape), || json!({"type": "object"}));
    let handler = complete.layer(shaped.clone());
    let route = api
        .route("POST /v1/chat/completions", "createChatCompletion", "OpenAI: run an agent", handler)
        .body::<ChatCompletionRequest>()
        .answers(502, "The agent's model failed.")
        .content(502, "application/json", object());
    super::streams(route, "A chat completion, or its chunks.").content(
        200,
        "application/json",
        object(),
    );
    api.route("GET /v1/models", "listModels", "OpenAI: list agents", models.layer(shaped.clone()))
        .answers(200, "Each agent, as a model.")
        .content(200, "application/json", object());
    api.route("GET /v1/models/{agent}", "getModel", "OpenAI: see an agent", model.layer(shaped))
        .answers(200, "The agent, as a model.")
        .content(200, "application/json", object());
}

fn as_model(agent: &str) -> Value {
    json!({"id": agent, "object": "model", "created": 0, "owned_by": "runstream"})
}

async fn models(State(app): State<Arc<App>>, caller: Caller) -> Result<Json<Value>, ApiError> {
    caller.key()?;
    let data: Vec<_> = app.host.agents().iter().map(|agent| as_model(&agent.name)).collect();
    Ok(Json(json!({"object": "list", "data": data})))
}

async fn model(
    State(app): State<Arc<App>>,
    caller: Caller,
    Named(agent): Named<String>,
) -> Result<Json<Value>, ApiError> {
    caller.key()?;
    Ok(Json(as_model(app.host.agent(&agent)?.name())))
}

async fn complete(
    State(app): State<Arc<App>>,
    caller: Caller,
    headers: HeaderMap,
    Body(mut request): Body<ChatCompletionRequest>,
) -> Result<Response, ApiError> {
    caller.key()?;
    let caller = caller.for_user(request.user.take().filter(|user| !user.is_empty()))?;
    let (tenant, chat) = (caller.everything()?.clone(), request.read()?);
    let mut delivery = chat.delivery;
    delivery.only_output |= app.host.agent(&chat.agent)?.has_output_schema();
    let key = header(&headers, "idempotency-key")?.map(str::to_owned);
    let (plan, fingerprint) = history::plan(chat, &tenant, key.is_none()).await?;
    let (shared, trace) = (app.clone(), runstream_host::current_trace());
    let admission = caller.admission.clone();
    let start = async move {
        let (id, after, decided) = match plan {
            Plan::Start(run) => {
                (tenant.start(run.idempotency_key(key).trace(trace)).await?.run.id, 0, Vec::new())
            }
            Plan::Resume(run, decisions) => {
                let decided = decided(&run.pending, &decisions);
                (tenant.decide(&run.id, decisions).await?.id, run.last_seq, decided)
            }
        };
        let on_drop = CancelOnDrop::new(&shared, &tenant, &id);
        let reader = LogReader::open(&tenant, &id, Load::AnswerText).await?;
        let completion = Completion::new(reader.run(), after, fingerprint, delivery);
        let mut follower = Follower::new(reader, completion);
        (follower.after, follower.pauses_from) = (after, after + 1);
        (follower.decided, follower.on_drop) = (decided, Some(on_drop));
        Ok::<_, HostError>((id, follower))
    };
    // In a task, so that a run is cancelled even if its client leaves while it is being stored.
    let starting = tokio::spawn(async move { admission.work(start).await });
    let (id, mut follower) = starting.await.map_err(|_| HostError::ShuttingDown)??;
    caller.admission.leave();
    let named = [("runstream-run-id", id.to_string())];
    if delivery.streamed {
        return Ok(follower.respond(&app));
    }
    let mut body = Value::Null;
    while let Some(mut frames) = follower.next().await {
        body = frames.pop().unwrap_or(body);
    }
    Ok(match follower.end.as_ref().and_then(chunks::failure) {
        None => (named, Json(body)).into_response(),
        // The run has retried already, and a new one would repeat what its tools did.
        Some(error) => {
            let refusal = ApiError::with_status(status_of(&error), error);
            (named, [("x-should-retry", "false")], refusal).into_response()
        }
    })
}

/// The status of a run that failed.
fn status_of(error: &ErrorInfo) -> StatusCode {
    match error.code.as_str() {
        Ending::BUDGET | Ending::GUARDRAIL | "context_too_long" | "invalid_request" => {
            StatusCode::BAD_REQUEST
        }
        "cancelled" => StatusCode::CONFLICT,
        "rate_limited" | "quota_exceeded" => StatusCode::TOO_MANY_REQUESTS,
        "shutting_down" | "store_unavailable" => StatusCode::SERVICE_UNAVAILABLE,
        _ => StatusCode::BAD_GATEWAY,
    }
}

fn error_body(status: StatusCode, error: &ErrorInfo) -> Value {
    let kind = match status {
        StatusCode::TOO_MANY_REQUESTS => "rate_limit_error",
        status if status.is_server_error() => "server_error",
        _ => "invalid_request_error",
    };
    let code = match error.code.as_str() {
        "agent_not_found" => "model_not_found",
        "context_too_long" => "context_length_exceeded",
        "unauthorized" => "invalid_api_key",
        code => code,
    };
    json!({"error": {"message": error.message, "type": kind, "param": null, "code": code}})
}

async fn in_openai_shape(mut response: Response) -> Response {
    if let Some(error) = response.extensions().get::<ErrorInfo>() {
        *response.body_mut() = error_body(response.status(), error).to_string().into();
        response.headers_mut().remove(CONTENT_LENGTH);
    }
    response
}
