//! The Vercel AI SDK's UI message stream, which `useChat` reads. A chat is a session, and an
//! assistant message is a run.

mod chunks;
mod replay;
mod request;
mod stored;

use axum::{
    Json,
    extract::{Path, rejection::PathRejection},
    http::StatusCode,
    response::{IntoResponse, Response},
};
use runstream_host::HostError;
use runstream_protocol::{
    Part, RunId, SessionId,
    api::{MessageQuery, Page, RunInfo, RunStatus},
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    streams,
    thread::{Leaving, Thread, Visitor, input_of},
};
use crate::{
    error::{ApiError, Code},
    extract::{Body, Named, Query},
    openapi::Api,
};
use chunks::Chunks;
use request::{UiChatRequest, UiMessage};

#[derive(Deserialize, JsonSchema)]
struct Resuming {
    /// `true` also replays the latest run if it has ended, for a client that may have missed that.
    replay_finished: Option<bool>,
}

type ChatPath = Result<Path<(String, SessionId)>, PathRejection>;

pub(super) fn add(api: &mut Api) {
    const CHUNKS: &str = "A UI message stream.";
    let route = api.route("POST /v1/agents/{agent}/chat", "sendChat", "AI SDK: take a turn", send);
    // The transport has one address, so it sends the query for resuming here too.
    streams(route.body::<UiChatRequest>().query::<Resuming>().query::<Leaving>(), CHUNKS);
    let path = "GET /v1/agents/{agent}/chat/{id}/stream";
    let route = api.route(path, "resumeChat", "AI SDK: replay the unfinished answer", resume);
    streams(route.query::<Resuming>().query::<Leaving>(), CHUNKS).answers(204, "There is none.");
    let path = "GET /v1/agents/{agent}/chat/{id}/messages";
    api.route(path, "listChatMessages", "AI SDK: read a chat", messages)
        .query::<MessageQuery>()
        .answers(200, "A page, oldest first, with UI messages as `data`, and `next_cursor`.")
        .content(200, "application/json", json!({"type": "object"}));
}

fn named(path: ChatPath) -> Result<(String, SessionId), ApiError> {
    Ok(path.map_err(|rejection| ApiError::invalid(rejection.body_text()))?.0)
}

async fn stream(thread: &Thread<'_>, run: &RunId, after: u64) -> Result<Response, ApiError> {
    let response = thread.stream(run, after, Chunks::new).await?;
    Ok(([("x-vercel-ai-ui-message-stream", "v1")], response).into_response())
}

async fn send(
    visitor: Visitor,
    Named(agent): Named<String>,
    Body(mut request): Body<UiChatRequest>,
) -> Result<Response, ApiError> {
    let (mut messages, options) = (request.take_messages(), request.take_options()?);
    let mut thread = Thread::open(&visitor, &agent, &request.id).await?;
    if let Some(answer) = messages.pop_if(|last| last.role == "assistant") {
        return go_on(&mut thread, answer, request.context()).await;
    }
    let is_dropped = |run: &&RunInfo| messages.iter().all(|kept| kept.id != run.id.as_str());
    if let Some(run) = thread.latest.as_ref().filter(is_dropped).filter(|_| request.rewrites()) {
        let is_retry = request.message_id.as_ref().is_none_or(|id| id == run.id.as_str());
        if !is_retry || run.status == RunStatus::Completed {
            return Err(append_only());
        }
        if !run.status.is_finished() {
            return stream(&thread, &run.id, 0).await;
        }
    }
    let mut unseen = thread.unseen(messages, |message| &message.id, |message| &message.role);
    // This client adds one message to a request, so any other without an answer was not accepted.
    let new = unseen.pop();
    while unseen.pop_if(|message| message.role == "user").is_some() {}
    let input = input_of(unseen.into_iter().chain(new).map(UiMessage::into_message))?;
    stream(&thread, &thread.send(input, request.context(), options).await?, 0).await
}

fn append_only() -> ApiError {
    let message = "A chat only grows: a message cannot be edited, and only its last answer can \
                   be regenerated, if that failed or was stopped. Send a new message instead.";
    ApiError::new(Code::AppendOnly, message)
}

/// Takes the approvals and tool results that the client has put in an answer, and continues it.
async fn go_on(
    thread: &mut Thread<'_>,
    answer: UiMessage,
    context: Option<Part>,
) -> Result<Response, ApiError> {
    let run =
        thread.latest.clone().filter(|run| run.id.as_str() == answer.id).ok_or_else(|| {
            ApiError::invalid("The last message must be the user's, or the chat's latest answer.")
        })?;
    thread.resume(answer.decisions(&run.pending), Vec::new(), context).await?;
    stream(thread, &run.id, answer.metadata["seq"].as_u64().unwrap_or(run.last_seq)).await
}

async fn resume(
    visitor: Visitor,
    path: ChatPath,
    Query(resuming): Query<Resuming>,
) -> Result<Response, ApiError> {
    let (agent, id) = named(path)?;
    let thread = Thread::open(&visitor, &agent, &id).await?;
    match &thread.latest {
        Some(run) if !run.status.is_finished() || resuming.replay_finished == Some(true) => {
            stream(&thread, &run.id, 0).await
        }
        _ => Ok(StatusCode::NO_CONTENT.into_response()),
    }
}

/// A chat that has not been used yet is empty.
async fn messages(
    visitor: Visitor,
    path: ChatPath,
    Query(query): Query<MessageQuery>,
) -> Result<Json<Page<Value>>, ApiError> {
    let (agent, id) = named(path)?;
    let tenant = Thread::open(&visitor, &agent, &id).await?.tenant;
    let mut turns = match tenant.messages(&id, query).await {
        Err(HostError::UnknownSession(_)) => Page::new(Vec::new(), None),
        turns => turns?,
    };
    turns.data.dedup_by(|later, earlier| later.run_id == earlier.run_id);
    let mut messages = Vec::new();
    for turn in turns.data {
        messages.extend(stored::messages_of(tenant.read(&turn.run_id, 0).await?).await?);
    }
    Ok(Json(Page::new(messages, turns.next_cursor)))
}
