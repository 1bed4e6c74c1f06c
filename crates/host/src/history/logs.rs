//! Reading the parts of a stored log that a fold needs.

use runstream_protocol::{Event, EventKind, Message, RunId, RunState};
use runstream_store::{Line, Lines, Result, Store, StoreError};

/// Shows `take` the events that follow `after`, up to and including `last`.
pub(crate) async fn scan(
    store: &dyn Store,
    run: &RunId,
    mut after: u64,
    last: u64,
    mut take: impl FnMut(Lines) -> Result<()>,
) -> Result<()> {
    while after < last {
        let lines = following(store, run, after).await?.slice(after, last);
        after = lines.last();
        take(lines)?;
    }
    Ok(())
}

/// The events that follow `after`, of which there are known to be some.
pub(crate) async fn following(store: &dyn Store, run: &RunId, after: u64) -> Result<Lines> {
    let lines = store.read(run, after).await?.lines;
    match lines.after() == after && !lines.is_empty() {
        true => Ok(lines),
        false => Err(StoreError::Damaged(format!("event {} of `{run}` is missing", after + 1))),
    }
}

/// What a new owner needs of a log: all but the deltas of earlier steps, which are never parsed.
/// Those of a sub-agent that is still at work stay even if they are void, since it numbers on from them.
pub(crate) async fn checkpoint(store: &dyn Store, run: &RunId, last: u64) -> Result<Vec<Event>> {
    let (mut events, mut unsettled, mut floor) = (Vec::new(), Vec::new(), 0);
    let mut sub_agents = 0;
    scan(store, run, 0, last, |lines| {
        for line in lines.iter().filter(|line| !line.provisional) {
            let event = line.parse()?;
            match &event.kind {
                EventKind::DelegationStarted { .. } => sub_agents += 1,
                EventKind::DelegationCompleted { .. } => sub_agents -= 1,
                kind if kind.supersedes_all() && sub_agents == 0 => {
                    (unsettled, floor) = (Vec::new(), line.seq)
                }
                _ => {}
            }
            events.push(event);
        }
        unsettled.push(lines.slice(floor, last));
        Ok(())
    })
    .await?;
    for line in unsettled.iter().flat_map(Lines::iter).filter(|line| line.provisional) {
        events.push(line.parse()?);
    }
    events.sort_by_key(|event| event.seq);
    Ok(events)
}

pub(crate) fn fold(run: &RunId, history: Vec<Message>, events: &[Event]) -> RunState {
    let mut state = RunState::new(run.clone(), history);
    events.iter().for_each(|event| state.apply(event));
    state
}

/// Tells transient data by the end of its line, without parsing it. An outside agent may send a
/// kilobyte of it with each delta, and every later turn reads the log.
fn is_transient(json: &[u8]) -> bool {
    const FLAG: &[u8] = br#","transient":true"#;
    let end = &json[json.len().saturating_sub(64)..json.len().saturating_sub(1)];
    let own_fields = end.rsplit(|byte| *byte == b'}').next().unwrap_or_default();
    own_fields.windows(FLAG.len()).any(|field| field == FLAG)
}

/// The run's events that are neither provisional nor transient, as far as they go now.
pub(crate) async fn outline(store: &dyn Store, run: &RunId) -> Result<Vec<Lines>> {
    let is_kept = |line: &Line<'_>| !line.provisional && !is_transient(line.json);
    let first = store.read(run, 0).await?;
    let mut outline = first.lines.filter(is_kept);
    scan(store, run, first.lines.last(), first.last_seq, |lines| {
        outline.extend(lines.filter(is_kept));
        Ok(())
    })
    .await?;
    Ok(outline)
}

pub(crate) fn parse(lines: &[Lines]) -> Result<Vec<Event>> {
    lines.iter().flat_map(Lines::iter).map(|line| line.parse()).collect()
}
