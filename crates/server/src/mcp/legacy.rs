//! Tool calls over HTTP in the protocol's versions up to 2025-11-25.
//!
//! There a cancellation, the result of an elicitation and a reconnection are each a request of their
//! own, which may reach another node. `rmcp` joins them in one process's memory. Here each names its
//! run, by the ids that the client was given, and none of those grants any access.

use std::{sync::Arc, time::Duration};

use axum::{
    Json,
    http::HeaderMap,
    response::{IntoResponse, Response},
};
use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use rmcp::{
    ErrorData,
    model::{CallToolRequestParams, ProtocolVersion},
};
use runstream_agent::new_session_id;
use runstream_protocol::{RunId, api::RunInfo};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};

use super::{Agents, input::Modes, results, updates::Update};
use crate::{error::ApiError, extract::header, sse};

const SESSION_HEADER: &str = "mcp-session-id";
const VERSION_HEADER: &str = "mcp-protocol-version";
/// A request's id and its progress token are in the id of every frame.
const MAX_ID_BYTES: usize = 256;
/// A cancellation that has overtaken its call looks for the run again after each of these.
const CANCEL_DELAYS_MS: [u64; 3] = [0, 200, 800];

/// Whether the message is of a known version that has sessions.
pub(super) fn is_spoken(headers: &HeaderMap, message: &Value) -> bool {
    let is_ours = |version: &ProtocolVersion| {
        version.as_str() < ProtocolVersion::V_2026_07_28.as_str()
            && headers.get(VERSION_HEADER).is_none_or(|named| named == version.as_str())
    };
    message["params"]["_meta"].get("io.modelcontextprotocol/protocolVersion").is_none()
        && ProtocolVersion::KNOWN_VERSIONS.iter().any(is_ours)
}

/// The header with a new session's id: what the client can ask its user, and a random part.
pub(super) fn new_session(capabilities: &Value) -> [(&'static str, String); 1] {
    let Modes { form, url } = Modes::of(capabilities);
    [(SESSION_HEADER, format!("{}{}.{}", u8::from(form), u8::from(url), new_session_id()))]
}

/// The idempotency key of a request's run, by which its cancellation finds it.
fn key_of(headers: &HeaderMap, request: &Value) -> Result<Option<String>, ApiError> {
    Ok(header(headers, SESSION_HEADER)?.map(|session| {
        format!("mcp.{}", URL_SAFE_NO_PAD.encode(Sha256::digest(format!("{session}\n{request}"))))
    }))
}

/// All that a node needs to go on with a call's stream. It is the id of each frame.
#[derive(Serialize, Deserialize)]
struct Cursor {
    run: RunId,
    request: Value,
    progress_token: Value,
    modes: Modes,
    frames: u32,
}

impl Cursor {
    fn frame(&mut self, message: Option<Value>) -> String {
        self.frames = self.frames.saturating_add(1);
        let id = URL_SAFE_NO_PAD.encode(json!(self).to_string());
        match message {
            Some(mut message) => {
                message["jsonrpc"] = "2.0".into();
                format!("id: {id}\ndata: {message}\n\n")
            }
            None => format!("id: {id}\nretry: 2000\ndata:\n\n"),
        }
    }
}

fn reply(id: &Value, outcome: Result<Value, ErrorData>) -> Response {
    let (name, value) = outcome.map_or_else(|error| ("error", json!(error)), |it| ("result", it));
    Json(json!({"jsonrpc": "2.0", "id": id, name: value})).into_response()
}

pub(super) async fn call(
    agents: &Arc<Agents>,
    headers: &HeaderMap,
    mut message: Value,
) -> Result<Response, ApiError> {
    let request = message["id"].take();
    let progress_token = message["params"]["_meta"]["progressToken"].clone();
    if [&request, &progress_token].iter().any(|id| id.to_string().len() > MAX_ID_BYTES) {
        let why =
            format!("A request's id and its progress token have at most {MAX_ID_BYTES} bytes.");
        return Err(ApiError::invalid(why));
    }
    let params: CallToolRequestParams = match serde_json::from_value(message["params"].take()) {
        Ok(params) => params,
        Err(why) => {
            let why = format!("{:.500}", why.to_string());
            return Ok(reply(&request, Err(ErrorData::invalid_params(why, None))));
        }
    };
    if let Err(unknown) = agents.named(&params.name).await {
        return Ok(reply(&request, Err(unknown)));
    }
    let (arguments, key) = (params.arguments.unwrap_or_default(), key_of(headers, &request)?);
    let run = match agents.call(&params.name, arguments, key).await {
        Ok(run) => run,
        Err(refusal) => return Ok(reply(&request, Ok(results::refusal(&refusal)))),
    };
    let has = |at: usize| headers.get(SESSION_HEADER).and_then(|it| it.as_bytes().get(at));
    let modes = Modes { form: has(0) == Some(&b'1'), url: has(1) == Some(&b'1') };
    // Earlier clients take a frame with no message for a fault.
    let primes = headers.get(VERSION_HEADER).is_some_and(|version| version == "2025-11-25");
    let cursor = Cursor { run: run.id.clone(), request, progress_token, modes, frames: 0 };
    Ok(respond(agents, &run, cursor, primes))
}

pub(super) async fn resume(agents: &Arc<Agents>, cursor: &str) -> Result<Response, ApiError> {
    let json = URL_SAFE_NO_PAD.decode(cursor).unwrap_or_default();
    let cursor: Cursor = serde_json::from_slice(&json)
        .map_err(|_| ApiError::invalid("`Last-Event-ID` is not the id of a frame from here."))?;
    let run = agents.run(&cursor.run).await?;
    // A client forgets its last id at each reconnection, so it is given one again at once.
    Ok(respond(agents, &run, cursor, true))
}

pub(super) async fn cancel(
    agents: &Agents,
    headers: &HeaderMap,
    request: &Value,
) -> Result<(), ApiError> {
    let Some(key) = key_of(headers, request)? else { return Ok(()) };
    for delay in CANCEL_DELAYS_MS {
        tokio::time::sleep(Duration::from_millis(delay)).await;
        if let Some(run) = agents.caller.run_started_as(&key).await? {
            return agents.caller.cancel(&run).await.map(drop);
        }
        agents.caller.admission.leave();
    }
    Ok(())
}

/// Takes the client's response to an elicitation. An error has no `result`, and denies the call.
pub(super) async fn answer(agents: &Agents, id: &str, result: &Value) -> Result<(), ApiError> {
    let [run, key, _] = id.split(' ').collect::<Vec<_>>()[..] else {
        return Err(ApiError::invalid("The response's `id` is not that of a request from here."));
    };
    agents
        .take_results(&run.into(), &Map::from_iter([(key.into(), result.clone())]))
        .await
        .map(drop)
}

/// The run goes on if the client leaves, and what it still waits for is asked again after a resume.
fn respond(agents: &Arc<Agents>, run: &RunInfo, mut cursor: Cursor, primes: bool) -> Response {
    agents.caller.admission.leave();
    let first = primes.then(|| cursor.frame(None));
    // The key and the id of the elicitation that the client has open.
    let mut open = None::<(String, String)>;
    let rest = agents.updates(run, cursor.modes, Vec::new()).map(move |update| {
        let still_asked = match &update {
            Update::Ask(all) => all.iter().map(|it| &it.key).collect(),
            Update::Done(_) => Vec::new(),
            _ => open.iter().map(|(key, _)| key).collect::<Vec<_>>(),
        };
        let is_over = open.as_ref().is_some_and(|(key, _)| !still_asked.contains(&key));
        let withdrawal = open.take_if(|_| is_over).map(
            |(_, id)| json!({"method": "notifications/cancelled", "params": {"requestId": id}}),
        );
        let message = match update {
            Update::Progress(doing) if !cursor.progress_token.is_null() => {
                let (token, progress) = (&cursor.progress_token, cursor.frames);
                let params =
                    json!({"progressToken": token, "progress": progress, "message": doing});
                Some(json!({"method": "notifications/progress", "params": params}))
            }
            Update::Ask(all) if open.is_none() => all.into_iter().next().map(|first| {
                let id = format!("{} {} {}", cursor.run, first.key, new_session_id());
                open = Some((first.key, id.clone()));
                json!({"id": id, "method": "elicitation/create", "params": first.params})
            }),
            Update::Done(mut result) => {
                if let Some(fields) = result.as_object_mut() {
                    fields.retain(|name, value| name != "structuredContent" || value.is_object());
                }
                Some(json!({"id": cursor.request, "result": result}))
            }
            Update::Progress(_) | Update::Ask(_) | Update::Interrupted(_) => None,
        };
        withdrawal.into_iter().chain(message).map(|it| cursor.frame(Some(it))).collect::<String>()
    });
    let frames = stream::iter(first).chain(rest).map(Bytes::from);
    let frames = frames.filter(|frames| std::future::ready(!frames.is_empty()));
    sse::respond(&agents.app, agents.caller.expander(), None, frames)
}
