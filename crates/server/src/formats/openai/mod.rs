//! OpenAI's Chat Completions, with an agent as the model.

mod call_id;
mod chunks;
pub(super) mod common;
pub(super) mod errors;
mod history;
mod messages;
mod request;

use std::sync::Arc;

use axum::{
    Json,
    extract::State,
    handler::Handler,
    http::HeaderMap,
    middleware::map_response,
    response::{IntoResponse, Response},
};
use runstream_host::HostError;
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
use errors::{failed_run, in_openai_shape};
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
    let (id, mut follower) = common::start_whole(&caller, start).await?;
    if delivery.streamed {
        return Ok(follower.respond(&app));
    }
    let mut body = Value::Null;
    while let Some(mut frames) = follower.next().await {
        body = frames.pop().unwrap_or(body);
    }
    Ok(match follower.end.as_ref().and_then(chunks::failure) {
        None => {
            ([("runstream-run-id", id.as_str())], caller.expander().json_response(body.to_string()))
                .into_response()
        }
        Some(error) => failed_run(&id, error),
    })
}
