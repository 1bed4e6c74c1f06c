//! From stored logs to checkpoints, histories and messages.

use runstream_protocol::{
    Event, EventKind, Finish, Message, MessageSource, RunId, RunState, SessionId,
    api::{MessageQuery, SessionMessage},
    legal_history,
};
use runstream_store::{Lines, Result, Store, StoreError, Turn};

use crate::workspaces::is_of_session;

/// Whether this event replaces, or voids, every provisional event of its run before it.
pub(crate) fn replaces_all(kind: &EventKind) -> bool {
    matches!(
        kind,
        EventKind::StepStarted { .. }
            | EventKind::StepDiscarded { .. }
            | EventKind::AssistantMessage { .. }
            | EventKind::RunResumed { .. }
    )
}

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
pub(crate) async fn checkpoint_events(
    store: &dyn Store,
    run: &RunId,
    last: u64,
) -> Result<Vec<Event>> {
    let (mut events, mut unsettled, mut floor) = (Vec::new(), Vec::new(), 0);
    scan(store, run, 0, last, |lines| {
        for line in lines.iter().filter(|line| !line.provisional) {
            let event = line.parse()?;
            if replaces_all(&event.kind) {
                (unsettled, floor) = (Vec::new(), line.seq);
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

fn events_of(turn: &Turn) -> Result<Vec<Event>> {
    turn.outline.iter().flat_map(Lines::iter).map(|line| line.parse()).collect()
}

/// What the earlier turns of a session leave to the next.
#[derive(Default)]
pub(crate) struct Past {
    pub(crate) history: Vec<Message>,
    /// The rules that a decision approved for good.
    pub(crate) approved: Vec<String>,
    /// One of them worked in the session's own workspace.
    pub(crate) has_own_workspace: bool,
}

impl Past {
    pub(crate) async fn before(
        store: &dyn Store,
        owner: &str,
        session: &SessionId,
        run: &RunId,
    ) -> Result<Self> {
        let (mut past, mut query) = (Self::default(), MessageQuery::default());
        query.limit = Some(u32::MAX);
        loop {
            let page = store.turns(owner, session, query.clone()).await?;
            for turn in &page.data {
                if turn.run == *run {
                    return Ok(past);
                }
                past.add(&turn.run, &events_of(turn)?);
            }
            query.cursor = page.next_cursor;
            if query.cursor.is_none() {
                return Ok(past);
            }
        }
    }

    /// Only a turn that changed the history is folded with it, which keeps the whole linear.
    fn add(&mut self, run: &RunId, events: &[Event]) {
        use EventKind::{ContextCompacted, ContextSetAside};
        let changes =
            |one: &Event| matches!(one.kind, ContextCompacted { .. } | ContextSetAside { .. });
        let history =
            if events.iter().any(changes) { std::mem::take(&mut self.history) } else { Vec::new() };
        let state = fold(run, history, events);
        self.has_own_workspace |= state.options().workspace.as_deref().is_some_and(is_of_session);
        self.approved.extend_from_slice(&state.approved()[state.options().approved.len()..]);
        self.history.extend(state.into_messages().0);
    }
}

/// A turn's input and its whole steps. Compaction takes nothing from these.
pub(crate) fn messages_of(turn: &Turn) -> Result<Vec<SessionMessage>> {
    let events = events_of(turn)?;
    let (mut messages, mut joined, mut answered) = (Vec::new(), Vec::new(), 0);
    for event in &events {
        match &event.kind {
            EventKind::RunStarted { input, .. } => messages = legal_history(input.clone()),
            EventKind::UserMessage { message, source, .. } => joined.push((message, *source)),
            EventKind::AssistantMessage { finish: Finish::Error | Finish::Cancelled, .. } => {}
            EventKind::AssistantMessage { synthetic: false, .. } => answered = joined.len(),
            _ => {}
        }
    }
    let state = fold(&turn.run, Vec::new(), &events);
    let has_ended = state.ending().is_some();
    let label = |message| SessionMessage::new(turn.run.clone(), message, false);
    let mut messages: Vec<_> = messages.into_iter().map(label).collect();
    let mut joined = joined.into_iter().enumerate().peekable();
    for mut entry in state.into_messages().1.into_iter().map(label) {
        if let Some((place, (_, source))) = joined.next_if(|(_, (next, _))| **next == entry.message)
        {
            entry.notice = source == MessageSource::Runtime;
            entry.unanswered = has_ended && !entry.notice && place >= answered;
        }
        messages.push(entry);
    }
    Ok(messages)
}
