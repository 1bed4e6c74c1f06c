//! What a model was given in one step, made again by the fold that gave it.

use runstream_protocol::{DelegationId, Event, EventKind, Message, RunId, api::StepRequest};
use runstream_store::{Result, Store};

use super::{fold, fold_branch, outline, parse};
use crate::blobs::Blobs;

/// The request of the `step_started` with this `seq`, in the run's own log or in a sub-agent's. The
/// inner error says why there is none.
pub(crate) async fn step_request(
    (store, blobs): (&dyn Store, &Blobs),
    run: &RunId,
    delegation: Option<&DelegationId>,
    seq: u64,
) -> Result<Result<StepRequest, String>> {
    let mut events = parse(&outline(store, run).await?)?;
    if let Some(id) = delegation {
        events = events.into_iter().filter_map(|event| unwrap(event, id)).collect();
    }
    events.retain(|event| event.seq <= seq);
    if let Some(EventKind::RunStarted { format: Some(_), .. }) = events.first().map(|it| &it.kind) {
        return Ok(Err(
            "The agent runs elsewhere, and only it knows what its model was given.".into()
        ));
    }
    let last = events.last().filter(|event| event.seq == seq).map(|event| &event.kind);
    let Some(EventKind::StepStarted { settings, left_out, .. }) = last else {
        let log = delegation.map_or("the run's log".into(), |id| format!("the log of `{id}`"));
        return Ok(Err(format!("There is no `step_started` with the `seq` {seq} in {log}.")));
    };
    let history = if delegation.is_none() { history_of(store, run).await? } else { Vec::new() };
    let state = fold(run, history, &events);
    let (given, mut messages) = (state.given(), state.view().to_vec());
    left_out.iter().for_each(|part| part.apply(&mut messages));
    let texts = [given.model, given.instructions, given.tool_definitions].map(String::from);
    let ([model, instructions, tools], settings, messages) =
        blobs.load((texts, settings.clone(), messages)).await?;
    let (tools, mut settings) = (serde_json::from_str(&tools)?, *settings.unwrap_or_default());
    settings.configured = false;
    Ok(Ok(StepRequest::new(given.step, model, instructions, tools, settings, messages)))
}

/// The event of this sub-agent's own log that an event wraps, at any depth.
fn unwrap(event: Event, id: &DelegationId) -> Option<Event> {
    match event.kind {
        EventKind::DelegationEvent { delegation_id, event, .. } if delegation_id == *id => {
            Some(*event)
        }
        EventKind::DelegationEvent { event, .. } => unwrap(*event, id),
        _ => None,
    }
}

/// It saves no snapshot, since reading an old turn must not move those that new turns start from.
async fn history_of(store: &dyn Store, run: &RunId) -> Result<Vec<Message>> {
    let origin = store.origin(run).await?;
    Ok(match (origin.history, origin.parent) {
        (Some(json), _) => serde_json::from_str(&json)?,
        (None, Some(parent)) => fold_branch(store, &parent).await?.snapshot.conversation.history,
        (None, None) => Vec::new(),
    })
}
