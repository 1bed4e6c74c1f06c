//! The Vercel AI SDK's UI message stream, which `useChat` reads. A chat is a session, and an
//! assistant message is a run.

mod answer;
mod chunks;
mod rejoin;
mod relay;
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
    Part, RunId, RunOptions, SessionId,
    api::{CallDecision, MessageQuery, Parent, RunInfo, RunStatus},
};
use runstream_upstream::ai_sdk::FORMAT;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{
    streams,
    thread::{Coverage, DisconnectQuery, Thread, UiClient, UserQuery, run_of},
};
use crate::{
    error::ApiError,
    extract::{Body, Named, Query},
    openapi::Api,
};
use answer::{Answer, Opening};
use rejoin::Logged;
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
        .answers(
            200,
            "UI messages as `data`, oldest first: all, or with `limit` a page and `next_cursor`.",
        )
        .content(200, "application/json", json!({"type": "object"}));
}

async fn stream(
    thread: &Thread<'_>,
    run: &RunId,
    after: u64,
    opening: Opening,
) -> Result<Response, ApiError> {
    let response = thread.stream(run, after, |run| Answer::new(run, opening)).await?;
    Ok(([("x-vercel-ai-ui-message-stream", "v1")], response).into_response())
}

/// Streams from its start the answer that this run writes.
async fn replay(thread: &Thread<'_>, run: &RunInfo) -> Result<Response, ApiError> {
    let opening = match thread.format {
        Some(FORMAT) => Logged::read(thread, run).await?.opening(None),
        _ => Opening::new(&run.id),
    };
    stream(thread, &run.id, 0, opening).await
}

async fn send(
    client: UiClient,
    Named(agent): Named<String>,
    Body(mut request): Body<UiChatRequest>,
) -> Result<Response, ApiError> {
    let (id, has_no_history) = (request.id.clone(), request.has_no_history());
    let mut thread = Thread::open(&client, &agent, &id).await?;
    let mut messages = request.take_messages(thread.format);
    let (options, context) = request.take_options(thread.format)?;
    if let Some(answer) = messages.pop_if(|last| last.role == "assistant") {
        return match thread.format {
            Some(FORMAT) => go_on_relayed(&mut thread, answer, options).await,
            _ => go_on(&mut thread, answer, options.fields, context).await,
        };
    }
    if let Some(sent) = messages.last_mut().and_then(|last| last.sent.as_mut()) {
        (sent.trigger, sent.is_alone) = (request.trigger.clone(), has_no_history);
        sent.message_id = endpoints_id(&thread, request.message_id.as_deref()).await?;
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
        && let first = first_run(&thread, run).await?
        && request.message_id.as_ref().is_none_or(|id| id == first.id.as_str())
        && turn.parent == Parent::from(first.parent)
        && !is_being_cancelled(&thread, &run.id).await
    {
        return replay(&thread, run).await;
    }
    let run = thread.send(turn, context, options).await?;
    stream(&thread, &run, 0, Opening::new(&run)).await
}

/// The run that began the answer which `run` writes.
async fn first_run(thread: &Thread<'_>, run: &RunInfo) -> Result<RunInfo, HostError> {
    Ok(thread.continued_by(run).await?.into_iter().next().unwrap_or_else(|| run.clone()))
}

/// The id by which an outside agent knows the message that a page knows by this one.
async fn endpoints_id(thread: &Thread<'_>, id: Option<&str>) -> Result<Option<String>, HostError> {
    let given = match id.and_then(run_of) {
        Some(run) if thread.has_run(&run).await? => {
            stored::replay(thread.tenant, &run, |_, _| {}).await?.endpoints_id()
        }
        _ => None,
    };
    Ok(given.or(id.map(str::to_owned)))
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
        Some(latest) if request.message_id.is_none() => {
            Ok(first_run(thread, latest).await?.parent.into())
        }
        Some(_) => Err(ApiError::invalid(
            "`messageId` is an id that only the page knows. To edit that message, send the ones \
             before it too, as `messages`.",
        )),
    }
}

fn not_the_latest() -> ApiError {
    ApiError::invalid("The last message must be the user's, or the chat's latest answer.")
}

/// The decisions in an answer. The first brings the page's fields, if they are to change.
fn decisions(
    answer: &UiMessage,
    run: &RunInfo,
    fields: Option<Map<String, Value>>,
) -> Vec<CallDecision> {
    let mut decisions = answer.decisions(&run.pending);
    if let (Some(first), Some(fields)) = (decisions.first_mut(), fields) {
        first.decision = first.decision.clone().with_fields(fields);
    }
    decisions
}

/// Takes the approvals and tool results that the client has put in an answer, and continues it.
async fn go_on(
    thread: &mut Thread<'_>,
    answer: UiMessage,
    fields: Map<String, Value>,
    context: Option<Part>,
) -> Result<Response, ApiError> {
    let run = thread.latest.clone().filter(|run| run.id.as_str() == answer.id);
    let run = run.ok_or_else(not_the_latest)?;
    let fields = Some(fields).filter(|fields| !fields.is_empty());
    thread.resume(decisions(&answer, &run, fields), Vec::new(), context).await?;
    let after = answer.metadata["seq"].as_u64().unwrap_or(run.last_seq);
    stream(thread, &run.id, after, Opening::new(&run.id)).await
}

/// As [`go_on`], for an agent that speaks this format. A page that another tab has overtaken
/// starts nothing, and is sent what it has missed.
async fn go_on_relayed(
    thread: &mut Thread<'_>,
    answer: UiMessage,
    options: RunOptions,
) -> Result<Response, ApiError> {
    let run = thread.latest.clone().ok_or_else(not_the_latest)?;
    let logged = Logged::read(thread, &run).await?;
    let is_behind = answer.has_responded() && run.status != RunStatus::Paused;
    let boundary = logged.boundary(answer.parts.len(), is_behind);
    let opening = logged.opening(boundary);
    let after =
        boundary.filter(|_| opening.id.as_str() == answer.id).ok_or_else(not_the_latest)?.after;
    if after >= run.last_seq && run.status.is_finished() {
        let next = thread.continue_answer(&run.id, options).await?;
        return stream(thread, &next, 0, Opening::new(&opening.id)).await;
    }
    if after >= run.last_seq {
        thread.resume(decisions(&answer, &run, Some(options.fields)), Vec::new(), None).await?;
    }
    stream(thread, &run.id, after, opening).await
}

async fn resume(
    client: UiClient,
    Named((agent, id)): Named<(String, SessionId)>,
    Query(query): Query<ResumeQuery>,
) -> Result<Response, ApiError> {
    let thread = Thread::open(&client, &agent, &id).await?;
    match &thread.latest {
        Some(run) if !run.status.is_finished() || query.replay_finished == Some(true) => {
            replay(&thread, run).await
        }
        _ => Ok(StatusCode::NO_CONTENT.into_response()),
    }
}

async fn messages(
    client: UiClient,
    Named((agent, id)): Named<(String, SessionId)>,
    Query(query): Query<MessageQuery>,
) -> Result<Response, ApiError> {
    let thread = Thread::open(&client, &agent, &id).await?;
    Ok(client.caller.expander().json_response(stored::list(&thread, &id, query).await?))
}
