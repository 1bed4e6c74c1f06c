//! The Vercel AI SDK's UI message stream, which `useChat` reads. A chat is a session, and an
//! assistant message is a run.

mod chunks;
mod replay;
mod request;
mod stored;

use std::time::Duration;

use axum::{
    http::StatusCode,
    response::{IntoResponse, Response},
};
use runstream_host::HostError;
use runstream_protocol::{
    Part, RunId, SessionId,
    api::{MessageQuery, Page, Parent, RunStatus},
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::{
    streams,
    thread::{Coverage, DisconnectQuery, Thread, UiClient, UserQuery, run_of},
};
use crate::{
    error::ApiError,
    extract::{Body, Named, Query},
    openapi::Api,
};
use chunks::Chunks;
use request::{UiChatRequest, UiMessage};

#[derive(Deserialize, JsonSchema)]
struct ResumeQuery {
    /// `true` also replays the latest run if it has ended, for a client that may have missed that.
    replay_finished: Option<bool>,
}

pub(super) fn add(api: &mut Api) {
    const CHUNKS: &str = "A UI message stream.";
    let route = api.route("POST /v1/agents/{agent}/chat", "sendChat", "AI SDK: take a turn", send);
    // The transport has one address, so it sends the query for resuming here too.
    streams(
        route
            .body::<UiChatRequest>()
            .query::<ResumeQuery>()
            .query::<DisconnectQuery>()
            .query::<UserQuery>(),
        CHUNKS,
    );
    let path = "GET /v1/agents/{agent}/chat/{id}/stream";
    let route = api.route(path, "resumeChat", "AI SDK: replay the unfinished answer", resume);
    streams(route.query::<ResumeQuery>().query::<DisconnectQuery>().query::<UserQuery>(), CHUNKS)
        .answers(204, "There is none.");
    let path = "GET /v1/agents/{agent}/chat/{id}/messages";
    api.route(path, "listChatMessages", "AI SDK: read a chat", messages)
        .query::<MessageQuery>()
        .query::<UserQuery>()
        .answers(200, "A page, oldest first, with UI messages as `data`, and `next_cursor`.")
        .content(200, "application/json", json!({"type": "object"}));
}

async fn stream(thread: &Thread<'_>, run: &RunId, after: u64) -> Result<Response, ApiError> {
    let response = thread.stream(run, after, Chunks::new).await?;
    Ok(([("x-vercel-ai-ui-message-stream", "v1")], response).into_response())
}

async fn send(
    client: UiClient,
    Named(agent): Named<String>,
    Body(mut request): Body<UiChatRequest>,
) -> Result<Response, ApiError> {
    let has_no_history = request.has_no_history();
    let (mut messages, options) = (request.take_messages(), request.take_options()?);
    let mut thread = Thread::open(&client, &agent, &request.id).await?;
    if let Some(answer) = messages.pop_if(|last| last.role == "assistant") {
        return go_on(&mut thread, answer, request.context()).await;
    }
    // This client adds one message to a request, so any other without an answer was not accepted,
    // unless it was loaded from the session.
    let new = messages.pop();
    let is_refused = |it: &mut UiMessage| it.role == "user" && stored::input_run(&it.id).is_none();
    while messages.pop_if(is_refused).is_some() {}
    messages.extend(new);
    let parent = parent_without_answers(&thread, &request, &messages, has_no_history).await?;
    let turn = thread.next_turn(&messages, Coverage::Recent(parent)).await?;
    // Pages offer `regenerate()` as the retry after a broken connection, which stops no run.
    if let Some(run) = &thread.latest
        && request.regenerates()
        && !run.status.is_finished()
        && request.message_id.as_ref().is_none_or(|id| id == run.id.as_str())
        && turn.parent == Parent::from(run.parent.clone())
        && !is_being_cancelled(&thread, &run.id).await
    {
        return stream(&thread, &run.id, 0).await;
    }
    stream(&thread, &thread.send(turn, request.context(), options).await?, 0).await
}

/// A cancel is acknowledged just before the run ends, and a page may regenerate in between.
async fn is_being_cancelled(thread: &Thread<'_>, run: &RunId) -> bool {
    const TIME_TO_END: Duration = Duration::from_millis(500);
    let rested = tokio::time::timeout(TIME_TO_END, thread.tenant.wait(run)).await;
    matches!(rested, Ok(Ok(run)) if run.status == RunStatus::Cancelled)
}

/// What a request continues if none of its messages is an answer of this chat: it is for the
/// first turn, or its transport leaves the history out.
async fn parent_without_answers(
    thread: &Thread<'_>,
    request: &UiChatRequest,
    messages: &[UiMessage],
    has_no_history: bool,
) -> Result<Parent, ApiError> {
    if !request.regenerates() && request.message_id.is_none() {
        return Ok(Parent::Head);
    }
    let [message] = messages else { return Ok(Parent::Start) };
    let named = request.message_id.as_deref().and_then(run_of);
    if let Some(replaced) = named.or_else(|| stored::input_run(&message.id))
        && thread.has_run(&replaced).await?
    {
        return Ok(thread.tenant.run(&replaced).await?.parent.into());
    }
    match thread.latest.as_ref().filter(|_| has_no_history) {
        None => Ok(Parent::Start),
        Some(latest) if request.message_id.is_none() => Ok(latest.parent.clone().into()),
        Some(_) => Err(ApiError::invalid(
            "`messageId` is an id that only the page knows. To edit that message, send the ones \
             before it too, as `messages`.",
        )),
    }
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
    client: UiClient,
    Named((agent, id)): Named<(String, SessionId)>,
    Query(query): Query<ResumeQuery>,
) -> Result<Response, ApiError> {
    let thread = Thread::open(&client, &agent, &id).await?;
    match &thread.latest {
        Some(run) if !run.status.is_finished() || query.replay_finished == Some(true) => {
            stream(&thread, &run.id, 0).await
        }
        _ => Ok(StatusCode::NO_CONTENT.into_response()),
    }
}

/// A chat that has not been used yet is empty.
async fn messages(
    client: UiClient,
    Named((agent, id)): Named<(String, SessionId)>,
    Query(query): Query<MessageQuery>,
) -> Result<Response, ApiError> {
    let thread = Thread::open(&client, &agent, &id).await?;
    let page = match thread.tenant.clone().by_reference().messages(&id, query).await {
        Err(HostError::UnknownSession(_)) => Page::new(Vec::new(), None),
        page => page?,
    };
    let mut messages = Vec::new();
    for turn in page.data.chunk_by(|one, next| one.run_id == next.run_id) {
        let run = &turn[0].run_id;
        let logged = stored::messages_of(thread.tenant, run).await?;
        // The SDK resumes into its last message, so only the latest run's input may come last.
        if logged.is_empty() && thread.latest.as_ref().is_some_and(|latest| latest.id == *run) {
            messages.extend(stored::waiting_input(thread.tenant, turn).await?);
        }
        messages.extend(logged);
    }
    let page = serde_json::to_vec(&Page::new(messages, page.next_cursor)).unwrap_or_default();
    Ok(client.caller.expander().json_response(page))
}
