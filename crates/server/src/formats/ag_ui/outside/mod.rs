//! A page in front of an outside agent that speaks AG-UI too. Both keep their own message ids.

mod relay;
mod survey;

use axum::response::Response;
use runstream_host::HostError;
use runstream_protocol::{
    Data, Decision, InputReason, InputRequest, Message, Part, RunId, RunOptions,
    api::{CallDecision, RunInfo, RunStatus},
};
use runstream_upstream::ag_ui::{FORMAT, Interrupt, UserDetails, decision_of, legacy_answer, text};
use runstream_upstream::endpoint_id;
use serde_json::{Map, Value, json};

use super::{
    load,
    request::{self, AgUiRequest, Held, ResumeStatus, field},
};
use crate::{
    error::ApiError,
    formats::thread::{Coverage, HistoryMessage, Thread},
};
use relay::Relay;
use survey::{Survey, last_answer};

pub(super) async fn run(
    mut thread: Thread<'_>,
    request: AgUiRequest,
) -> Result<Response, ApiError> {
    if !matches!(request.forwarded_props, Value::Object(_) | Value::Null) {
        return Err(ApiError::invalid("`forwardedProps` must be an object."));
    }
    let latest = match &thread.latest {
        Some(run) => Some(Survey::of(thread.tenant, &run.id).await?),
        None => None,
    };
    let run = thread.latest.clone();
    let last = request
        .messages
        .iter()
        .rfind(|it| matches!(it.role(), "user" | "assistant" | "reasoning" | "tool"));
    let is_given = |message: &Held| latest.as_ref().is_some_and(|run| run.gave(message));
    let written = last.filter(|last| last.role() == "user" && !is_given(last));
    let is_repeated = written.zip(latest.as_ref()).is_some_and(|(last, run)| run.began_with(last));
    let decisions = match run.as_ref().zip(latest.as_ref()) {
        Some((run, survey)) => decisions(&request, run, survey)?,
        None => Vec::new(),
    };
    let is_resuming = request.resume.iter().flatten().next().is_some()
        || legacy_answer(&request.forwarded_props).is_some();
    // A message that is sent again while its answer is being written has only lost its connection.
    let is_answering = run
        .as_ref()
        .is_some_and(|run| matches!(run.status, RunStatus::Queued | RunStatus::Running));
    if written.is_some() && !(is_repeated && (is_resuming || is_answering)) {
        let run = start(&thread, &request, &decisions, latest).await?;
        return thread.stream(&run, 0, |run| Relay::new(run, request, None)).await;
    }
    let Some(run) = run else { return Ok(load::nothing(&request)) };
    let history = match decisions.is_empty() {
        true => Some(load::Earlier::load(thread.tenant, &request.thread_id, &run).await?),
        false => None,
    };
    thread.resume(decisions, Vec::new(), None).await?;
    thread.stream(&run.id, run.last_seq, |run| Relay::new(run, request, history)).await
}

/// The page's tools are passed on as they are, since the agent takes them from any page.
fn fields(request: &AgUiRequest) -> Map<String, Value> {
    let mut fields = request.fields();
    // A state that the page has emptied must not be taken for one that it did not send.
    fields.entry("state").or_insert(json!({}));
    fields.extend(request.tools.clone().map(|tools| ("tools".into(), tools.into())));
    fields
}

/// Each carries the page's fields, and the entry or the message that it came from.
fn decisions(
    request: &AgUiRequest,
    run: &RunInfo,
    survey: &Survey,
) -> Result<Vec<CallDecision>, ApiError> {
    let (interrupts, entries) = (Interrupt::all(&survey.finished), request.resume.iter().flatten());
    if let Some(unknown) =
        entries.clone().find(|entry| interrupts.clone().all(|it| it.id() != entry.interrupt_id))
        && run.status == RunStatus::Paused
    {
        return Err(HostError::NotPending(unknown.interrupt_id.as_str().into()).into());
    }
    // This answer names no interrupt, so it counts only from a page that has seen the latest.
    let asked = run.pending.iter().filter(|it| it.reason != InputReason::ClientTool);
    let legacy = legacy_answer(&request.forwarded_props)
        .filter(|_| asked.count() == 1 && survey.is_held_by(&request.messages));
    let decide = |pending: &InputRequest| {
        let call_id = endpoint_id(&pending.call_id);
        if pending.reason == InputReason::ClientTool {
            let result = request.messages.iter().rfind(|it| field(it, "toolCallId") == call_id)?;
            let decision = match field(result, "error") {
                "" => Decision::answer(Written::Message(result).read().ok()?.text()),
                error => Decision::fail(error),
            };
            return Some((decision, "result", json!(result)));
        }
        let id = Interrupt::of_call(interrupts.clone(), call_id).map_or(call_id, Interrupt::id);
        let entry = match entries.clone().find(|entry| entry.interrupt_id == id) {
            Some(entry) => json!(entry),
            None => json!({"interruptId": id, "status": "resolved", "payload": legacy.as_ref()?}),
        };
        Some((decision_of(&entry, pending.reason), "resume", entry))
    };
    let decisions = run.pending.iter().filter_map(|pending| {
        let ((decision, name, source), mut fields) = (decide(pending)?, fields(request));
        fields.insert(name.into(), source);
        Some(CallDecision::new(pending.call_id.clone(), decision.with_fields(fields)))
    });
    Ok(decisions.collect())
}

/// Starts a turn. It stops a run that waits, so it takes along the results of the page's tools.
async fn start(
    thread: &Thread<'_>,
    request: &AgUiRequest,
    decisions: &[CallDecision],
    latest: Option<Survey>,
) -> Result<RunId, ApiError> {
    let sources = |name| decisions.iter().filter_map(move |one| one.decision.fields()?.get(name));
    if sources("resume").any(|entry| entry["status"] == json!(ResumeStatus::Resolved)) {
        let message =
            "Send a `resume` that resolves an interrupt by itself, and the new message after it.";
        return Err(ApiError::invalid(message));
    }
    let answer = last_answer(thread.tenant, request, latest).await?;
    let from = answer.as_ref().map_or(0, |(_, at)| at + 1);
    let marker = answer.as_ref().map(|(run, _)| Written::Answer(run));
    let messages: Vec<_> =
        marker.into_iter().chain(request.messages[from..].iter().map(Written::Message)).collect();
    let mut turn = thread.next_turn(&messages, Coverage::Whole).await?;
    if let Some(first) = turn.input.first_mut() {
        let results = sources("result").cloned().collect();
        UserDetails { results, ..UserDetails::of(first) }.attach(first);
    }
    let mut options = RunOptions::default();
    options.fields = fields(request);
    thread.send(turn, None, options).await
}

/// A history as [`Thread::next_turn`] reads it, where only the id of an answer counts.
enum Written<'a> {
    /// It stands for the branch that ends in this run.
    Answer(&'a RunId),
    Message(&'a Held),
}

impl HistoryMessage for Written<'_> {
    fn id(&self) -> &str {
        if let Self::Answer(run) = self { run.as_str() } else { "" }
    }

    fn role(&self) -> &str {
        if let Self::Message(message) = self { message.role() } else { "assistant" }
    }

    fn read(&self) -> Result<Message, ApiError> {
        let Self::Message(held) = self else { return Ok(Message::assistant("")) };
        let mut message = request::read(held, part)?;
        let fields = held.iter().filter(|(name, _)| *name != "content");
        let fields = fields.map(|(name, value)| (name.clone(), value.clone())).collect();
        UserDetails { fields, ..UserDetails::default() }.attach(&mut message);
        Ok(message)
    }
}

/// Media that we would not give a model, such as audio or a URL, is the agent's to judge.
fn part(part: Value) -> Result<Part, ApiError> {
    let (source, kind) = (&part["source"], text(&part, "type"));
    let media_type = text(source, "mimeType");
    let is_file = media_type.starts_with("image/") || media_type == "application/pdf";
    if kind == "text" || is_file && source["type"] == "data" {
        return request::part(part);
    }
    let mut data = Data::new(kind.to_owned(), part);
    data.format = Some(FORMAT.into());
    Ok(data.into())
}
