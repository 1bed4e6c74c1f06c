//! A run's messages: those in its log, and those that still wait.

use runstream_protocol::{
    Event, EventKind, Finish, Message, MessageSource, PartKind, Role, RunId, RunOptions, Status,
    StopReason, TraceContext, api::SessionMessage, legal_history,
};
use runstream_store::{Command, Result, Store, words};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::fold;
use crate::uploads::WorkspaceFile;

/// What a queued run is to begin with. It is stored in this form.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Request {
    pub(crate) input: Vec<Message>,
    pub(crate) options: RunOptions,
    pub(crate) context: Option<Value>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) trace: Option<TraceContext>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) copies: Vec<WorkspaceFile>,
}

/// A turn's input and its whole steps. Compaction takes nothing from these.
pub(crate) fn logged_messages(run: &RunId, events: &[Event]) -> Vec<SessionMessage> {
    let (mut messages, mut joined, mut answered) = (Vec::new(), Vec::new(), 0);
    for event in events {
        match &event.kind {
            EventKind::RunStarted { input, .. } => messages = legal_history(input.clone()),
            EventKind::UserMessage { message, source, .. } => joined.push((message, *source)),
            EventKind::AssistantMessage { finish: Finish::Error | Finish::Cancelled, .. } => {}
            EventKind::AssistantMessage { synthetic: false, .. } => answered = joined.len(),
            _ => {}
        }
    }
    let state = fold(run, Vec::new(), events);
    let has_ended = state.ending().is_some();
    let was_cut_short = state.ending().is_some_and(|ending| {
        ending.status() != Status::Completed || ending.stop_reason == StopReason::Length
    });
    let label = |message| SessionMessage::new(run.clone(), message, false);
    let mut messages: Vec<_> = messages.into_iter().map(label).collect();
    let input = messages.len();
    let mut joined = joined.into_iter().enumerate().peekable();
    for mut entry in state.into_messages().1.into_iter().map(label) {
        if let Some((place, (_, source))) = joined.next_if(|(_, (next, _))| **next == entry.message)
        {
            entry.notice = source == MessageSource::Runtime;
            entry.unanswered = has_ended && !entry.notice && place >= answered;
        }
        messages.push(entry);
    }
    if let Some(last) = messages[input..].iter_mut().rfind(|it| it.message.role == Role::Assistant)
    {
        last.incomplete = was_cut_short;
    }
    // Steering that came while calls are open joins the conversation once they have their results.
    let deferred = joined.filter(|(_, (_, source))| !has_ended && *source == MessageSource::User);
    messages.extend(deferred.map(|(_, (message, _))| label(message.clone())));
    messages
}

/// The run's input, or `None` once it has begun.
pub(crate) async fn waiting_input(store: &dyn Store, run: &RunId) -> Result<Option<Vec<Message>>> {
    let request = store.origin(run).await?.request;
    Ok(request.map(|json| serde_json::from_str::<Request>(&json)).transpose()?.map(|it| it.input))
}

/// The steering that the run has not logged, with its numbers.
pub(crate) async fn waiting_steering(
    store: &dyn Store,
    run: &RunId,
) -> Result<Vec<(u64, Message)>> {
    let steering = store.commands(run, 0).await?.into_iter().filter_map(|it| match it.command {
        Command::Steer(message) => Some((it.number, message)),
        _ => None,
    });
    Ok(steering.collect())
}

/// What a search finds an event by: the words that the user or the model says in it.
pub(crate) fn words_of(event: &EventKind) -> Option<String> {
    let messages = match event {
        EventKind::RunStarted { input, .. } => input,
        EventKind::UserMessage { message, source: MessageSource::User, .. }
        | EventKind::AssistantMessage { message, .. } => std::slice::from_ref(message),
        _ => return None,
    };
    let said = messages.iter().filter(|message| message.role != Role::System);
    let texts = said.flat_map(|message| &message.parts).filter_map(|part| match &part.kind {
        PartKind::Text { text, .. } => {
            Some(&text[..text.floor_char_boundary(words::INDEXED_BYTES)])
        }
        _ => None,
    });
    words::index(&texts.collect::<Vec<_>>().join("\n"))
}
