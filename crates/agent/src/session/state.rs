//! What the clones of a session share: its tree, its head, and the one turn that has not ended.

use runstream_protocol::{
    Ending, Event, EventKind, Message, Role, RunId, RunState, StopReason, Usage,
    api::{Parent, RunInfo, RunStatus},
    title_of,
};

use super::{
    SessionError,
    tree::{Tree, json_len},
};
use crate::{
    Agent, Checkpoint, ConversationScope, Request, RunRequest,
    run::{Resources, status_at_stop},
};

const DEFAULT_MAX_BYTES: usize = 64 << 20;

pub(super) struct State {
    pub(super) tree: Tree,
    pub(super) head: Option<RunId>,
    pub(super) title: Option<String>,
    /// Of the first turn that named one.
    pub(super) user: Option<String>,
    pub(super) max_bytes: usize,
    /// Of the turns that have ended.
    pub(super) usage: Usage,
    pub(super) open: Option<OpenTurn>,
    /// Made for the first turn that needs one.
    pub(super) scope: Option<ConversationScope>,
}

/// A turn that is live, paused or suspended.
pub(super) struct OpenTurn {
    /// As of its last stop.
    pub(super) info: RunInfo,
    /// Its log, except while it is live.
    events: Option<Vec<Event>>,
    /// How many of the approved rules in its options are its own. The rest are its branch's.
    own_rules: usize,
    /// Where the head goes back to if the run is dropped before its first event.
    previous_head: Option<RunId>,
    /// Kept for when the turn is continued.
    resources: Resources,
}

impl State {
    pub(super) fn new(tree: Tree) -> Self {
        Self {
            tree,
            head: None,
            title: None,
            user: None,
            max_bytes: DEFAULT_MAX_BYTES,
            usage: Usage::default(),
            open: None,
            scope: None,
        }
    }

    pub(super) fn is_live(&self) -> bool {
        self.open.as_ref().is_some_and(|open| open.events.is_none())
    }

    fn open_turn(&self, id: Option<&RunId>) -> Option<&OpenTurn> {
        self.open.as_ref().filter(|open| Some(&open.info.id) == id)
    }

    pub(super) fn has_run(&self, id: &RunId) -> bool {
        self.tree.contains(id) || self.open_turn(Some(id)).is_some()
    }

    pub(super) fn resolve(&self, place: &Parent) -> Result<Option<RunId>, SessionError> {
        match place.resolve(self.head.as_ref()) {
            Some(id) if !self.has_run(&id) => Err(SessionError::RunNotFound(id)),
            found => Ok(found),
        }
    }

    /// The head, or its parent if the head has not ended.
    pub(super) fn last_finished(&self) -> Option<RunId> {
        self.open_turn(self.head.as_ref()).map_or(&self.head, |open| &open.info.parent).clone()
    }

    pub(super) fn fork(&self, from: &Parent) -> Result<Self, SessionError> {
        let head = self.resolve(from)?;
        if let Some(open) = self.open_turn(head.as_ref()) {
            return Err(SessionError::Unfinished(open.info.id.clone()));
        }
        let empty = Self::new(self.tree.fork(head.as_ref()));
        Ok(Self {
            head,
            title: self.title.clone(),
            user: self.user.clone(),
            max_bytes: self.max_bytes,
            ..empty
        })
    }

    /// What run `id` was asked.
    pub(super) fn request_of(&self, id: &RunId) -> Result<Request<()>, SessionError> {
        let open = self.open_turn(Some(id));
        let logged = open.and_then(|open| Some((&open.info, open.events.as_ref()?)));
        let logged = logged.or_else(|| self.tree.get(id).map(|run| (&run.info, &run.events)));
        let (info, events) = logged.ok_or_else(|| SessionError::RunNotFound(id.clone()))?;
        let mut request = Request { user: self.user.clone(), ..Request::default() };
        if let Some(EventKind::RunStarted { input, options, context, .. }) =
            events.first().map(|event| &event.kind)
        {
            request =
                request.input(input.clone()).options(*options.clone()).context(context.clone());
        }
        if let Some(open) = open {
            request.options.approved.truncate(open.own_rules);
        }
        Ok(request.parent(info.parent.clone()))
    }

    /// Whether a turn with no message of its own has something to answer: the history that the session
    /// was given, if that ends in a question.
    pub(super) fn awaits_answer(&mut self, parent: Option<&RunId>) -> bool {
        let is_question = |last: &Message| last.role != Role::Assistant;
        parent.is_none() && self.tree.conversation(None).history.last().is_some_and(is_question)
    }

    /// Opens the turn that `info` describes, and gives the request its branch's conversation.
    pub(super) fn begin(&mut self, info: RunInfo, request: RunRequest) -> RunRequest {
        let own_rules = request.options.approved.len();
        let conversation = self.tree.conversation(info.parent.as_ref());
        let request = request.history(conversation.history.clone());
        let request = request.approved(conversation.approved.clone()).run_id(info.id.clone());
        let previous_head = self.head.replace(info.id.clone());
        let resources = request.target.resources.clone();
        self.open = Some(OpenTurn { info, events: None, own_rules, previous_head, resources });
        request
    }

    /// Makes the paused turn live again.
    pub(super) fn resume(&mut self) -> Option<RunRequest> {
        let open = self.open.as_mut()?;
        let events = open.events.take()?;
        (open.info.status, open.info.pending) = (RunStatus::Running, Vec::new());
        let history = self.tree.conversation(open.info.parent.as_ref()).history.clone();
        let mut request = RunRequest::resume(Checkpoint::new(history, events));
        request.target.resources = open.resources.clone();
        Some(request)
    }

    pub(super) fn cancel_paused_turn(&mut self, agent: &Agent) {
        if let Some(events) = self.open.as_mut().and_then(|open| open.events.take()) {
            self.record(cancel(agent, events, Vec::new()));
        }
    }

    /// Takes the log of the open turn, whose run has stopped.
    pub(super) fn record(&mut self, mut events: Vec<Event>) {
        let Some(mut open) = self.open.take() else { return };
        let Some(state) = fold(&events) else {
            if self.head.as_ref() == Some(&open.info.id) {
                self.head = open.previous_head;
            }
            return;
        };
        describe(&mut open.info, &state);
        if let EventKind::RunStarted { input, options, .. } = &mut events[0].kind {
            open.info.title = title_of(input);
            if state.ending().is_some() {
                options.approved.truncate(open.own_rules);
            }
        }
        self.title = self.title.take().or_else(|| open.info.title.clone());
        if state.ending().is_some() {
            self.usage += open.info.summary.usage;
            self.tree.insert(open.info, events);
        } else {
            self.open = Some(OpenTurn { events: Some(events), ..open });
        }
    }

    /// It waits for the open turn to end, since that needs its parent.
    pub(super) fn trim(&mut self) {
        if self.open.is_none() {
            self.tree.trim(self.max_bytes, self.head.as_ref());
        }
    }

    pub(super) fn history(&mut self) -> Vec<Message> {
        self.tree.conversation(self.last_finished().as_ref()).history.clone()
    }

    pub(super) fn byte_len(&self) -> usize {
        self.tree.byte_len() + self.open.as_ref().map_or(0, |open| json_len(&open.events))
    }
}

/// The fold of a log without its history, if it has begun.
fn fold(events: &[Event]) -> Option<RunState> {
    let mut state = RunState::new(events.first()?.run_id.clone(), Vec::new());
    events.iter().for_each(|event| state.apply(event));
    Some(state)
}

/// Ends a log that no loop is writing, after the events for its `unanswered` steering.
pub(super) fn cancel(
    agent: &Agent,
    mut events: Vec<Event>,
    unanswered: Vec<EventKind>,
) -> Vec<Event> {
    if let Some(mut state) = fold(&events) {
        let time = state.last_time();
        events.extend(unanswered.into_iter().map(|kind| state.append(kind, time)));
        let ending = Ending::because(StopReason::Cancelled);
        let price = |model: &str, usage: &Usage| agent.0.price(model, usage);
        events.extend(state.close_step_priced(ending.clone(), time, &price));
        events.extend(state.close(ending, time));
    }
    events
}

fn describe(info: &mut RunInfo, state: &RunState) {
    let ending = state.ending();
    info.status = status_at_stop(state).into();
    info.last_seq = state.last_seq();
    info.pending = state.pending();
    info.summary = state.summary();
    info.output = ending.map(|_| state.output().to_owned());
    info.error = ending.and_then(|ending| ending.error.clone());
    info.stop_reason = ending.map(|ending| ending.stop_reason);
    info.ended_at = ending.map(|_| state.last_time());
}
