//! A conversation that is kept in memory, as a tree of runs.

mod state;
mod tree;

use std::{fmt, sync::Arc};

use futures_util::FutureExt;
use parking_lot::Mutex;
use runstream_protocol::{
    CallId, Decision, ErrorInfo, Input, InputRequest, Message, RunId, SessionId, Usage,
    api::{Parent, RunInfo, RunStatus},
    has_content,
};

use self::{state::State, tree::Tree};
use crate::{
    Agent, ConversationScope, Response, Run, RunError, RunRequest,
    engine::wall_clock,
    new_run_id, new_session_id,
    run::{BLANK_INPUT, Exit, invalid_run},
};

const MAX_TITLE_CHARS: usize = 200;

/// A conversation with one agent, in memory. Clones share it, and it has one live run at a time.
///
/// Like a stored session, it is a tree of runs. Each run continues its parent's conversation, and
/// the head is the run that the next message continues. A branch takes no message, summary or
/// approval from another. A turn is kept however it ends, also if it fails, is cancelled or is
/// dropped half-way. See [`Session::max_bytes`] for how much is kept.
#[derive(Clone)]
pub struct Session {
    agent: Agent,
    id: SessionId,
    state: Arc<Mutex<State>>,
}

/// Why a [`Session`] did not do what was asked.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum SessionError {
    /// The run is not one of the session's, or has been dropped to save memory.
    #[error("The session has no run `{0}`.")]
    RunNotFound(RunId),
    /// A fork cannot begin at a run that has not ended.
    #[error("Run `{0}` has not ended. Finish it, or fork from an earlier run.")]
    Unfinished(RunId),
    /// The title is blank or too long.
    #[error("A title has 1 to {MAX_TITLE_CHARS} characters.")]
    InvalidTitle,
}

impl SessionError {
    /// The code that a server gives for the same mistake.
    pub fn code(&self) -> &'static str {
        match self {
            Self::RunNotFound(_) => "run_not_found",
            Self::Unfinished(_) => "session_busy",
            Self::InvalidTitle => "invalid_request",
        }
    }
}

impl From<SessionError> for ErrorInfo {
    fn from(error: SessionError) -> Self {
        Self::new(error.code(), error.to_string())
    }
}

impl Session {
    /// Begins a conversation.
    pub fn new(agent: Agent) -> Self {
        Self::with_history(agent, Vec::new())
    }

    /// Goes on from an earlier conversation's [`history`](Self::history). Every branch begins with it.
    pub fn with_history(agent: Agent, history: Vec<Message>) -> Self {
        Self::with_state(agent, State::new(Tree::new(history)))
    }

    fn with_state(agent: Agent, state: State) -> Self {
        Self { agent, id: new_session_id(), state: Arc::new(Mutex::new(state)) }
    }

    /// Gives it an id of the caller's choosing, in place of a random one.
    #[must_use]
    pub fn named(self, id: impl Into<SessionId>) -> Self {
        Self { id: id.into(), ..self }
    }

    /// The same conversation, whose next turns this agent takes.
    #[doc(hidden)]
    #[must_use]
    pub fn with_agent(self, agent: Agent) -> Self {
        Self { agent, ..self }
    }

    /// What its tools keep, once a turn has needed that.
    #[doc(hidden)]
    pub fn scope(&self) -> Option<ConversationScope> {
        self.state.lock().scope.clone()
    }

    /// Limits the logs of its finished runs, to 64 MiB by default. Past that, the oldest runs are
    /// dropped, with the branches that leave the head's at them, until three quarters are left.
    /// They can then no longer be edited, regenerated or switched to.
    ///
    /// The [`history`](Self::history) loses nothing by this: only compaction shortens it. So beside
    /// the logs a session holds up to three histories: the one that it was given, the one before
    /// its oldest run, and the head's.
    #[must_use]
    pub fn max_bytes(self, bytes: usize) -> Self {
        self.state.lock().max_bytes = bytes;
        self
    }

    /// Runs the next turn to its end, or to a pause.
    pub async fn run(&self, input: impl Into<Input>) -> Result<Response, RunError> {
        self.run_stream(input).finish().await
    }

    /// Runs the next turn as a stream of events.
    pub fn run_stream(&self, input: impl Into<Input>) -> Run {
        self.start(RunRequest::new(input))
    }

    /// Runs the turn that `request` describes, which becomes the head. It follows the request's
    /// [`parent`](RunRequest::parent), by default the head, and the session supplies the history.
    ///
    /// A turn that stands paused is cancelled first. A request that the session refuses changes nothing, and
    /// its run only gives an error: `empty_input` for a blank message, and `invalid_run` while a turn is live.
    pub fn start(&self, request: RunRequest) -> Run {
        self.try_start(request).unwrap_or_else(Run::refused)
    }

    /// As [`Session::start`], for a caller that answers a refusal before it begins to stream.
    pub fn try_start(&self, request: RunRequest) -> Result<Run, ErrorInfo> {
        self.take_turn(|state| self.begin(state, request))
    }

    /// Answers the input of `run` again, with its options, context and user, as a sibling that becomes
    /// the head. The input is as guardrails left it, without any steering. To set more, such as the
    /// user's secrets, give [`RunRequest::regenerate`] to [`Session::start`].
    pub fn regenerate(&self, run: &RunId) -> Run {
        self.start(RunRequest::regenerate(run.clone()))
    }

    /// Continues the paused turn, with decisions for some or all of its [`pending`](Self::pending)
    /// calls. It keeps its secrets and dependencies.
    pub fn resume(&self, decisions: impl IntoIterator<Item = (CallId, Decision)>) -> Run {
        let decisions: Vec<_> = decisions.into_iter().collect();
        let run = self.take_turn(|state| {
            let none = || invalid_run("The session has no paused turn.");
            let mut request = state.resume().ok_or_else(none)?;
            request.target.decisions = decisions;
            Ok(request)
        });
        run.unwrap_or_else(Run::refused)
    }

    fn begin(&self, state: &mut State, mut request: RunRequest) -> Result<RunRequest, ErrorInfo> {
        if request.target.checkpoint.is_some() || !request.history.is_empty() {
            let why = "A session keeps its own history. Use `resume` to continue its turn.";
            return Err(invalid_run(why));
        }
        if request.session.get_or_insert_with(|| self.id.clone()) != &self.id {
            return Err(invalid_run("The request names another `session`. Leave that out."));
        }
        if let Some(original) = &request.regenerates {
            let original = state.request_of(original)?;
            request = request.inherit(original).map_err(invalid_run)?;
        }
        let named_parent = std::mem::take(&mut request.parent);
        let parent = state.resolve(&named_parent)?;
        // Before anything changes, so that a refusal leaves the paused turn and the user as they were.
        request.check().map_err(invalid_run)?;
        // An outside agent may go on from its own answer, as its client has it do after a tool's result.
        let goes_on = matches!(named_parent, Parent::Run(_)) && self.agent.format().is_some();
        let needs_input =
            !goes_on && !request.options.compact && !state.awaits_answer(parent.as_ref());
        if needs_input && !request.input.iter().any(has_content) {
            return Err(ErrorInfo::new("empty_input", BLANK_INPUT));
        }
        let id = request.target.run_id.clone().unwrap_or_else(new_run_id);
        if state.has_run(&id) {
            return Err(invalid_run(format!("The session already has a run `{id}`.")));
        }
        if let Some(user) = &request.user
            && state.user.get_or_insert_with(|| user.clone()) != user
        {
            return Err(invalid_run("The session is another user's. Give each user their own."));
        }
        request.user.clone_from(&state.user);
        let (agent, session) = (self.agent.name().into(), Some(self.id.clone()));
        let mut info = RunInfo::new(id, agent, session, RunStatus::Running, wall_clock());
        info.parent = parent;
        state.cancel_paused_turn(&self.agent);
        Ok(state.begin(info, request))
    }

    /// Starts the request that `open` gives, and records its log when the run stops.
    fn take_turn(
        &self,
        open: impl FnOnce(&mut State) -> Result<RunRequest, ErrorInfo>,
    ) -> Result<Run, ErrorInfo> {
        let mut state = self.state.lock();
        if state.is_live() {
            let why = "The session's last turn is still live. Finish, drop or steer it.";
            return Err(invalid_run(why));
        }
        let mut request = open(&mut state)?;
        request.ensure_scope(&self.agent, || state.scope.get_or_insert_default().clone());
        drop(state);
        let Self { agent, state, .. } = self.clone();
        let on_exit = move |events, exit| {
            let events = match exit {
                Exit::Stopped => events,
                Exit::Dropped { steering } => {
                    let checked = agent.unanswered(steering, std::future::ready(()));
                    state::cancel(&agent, events, checked.now_or_never().unwrap_or_default())
                }
            };
            let mut state = state.lock();
            state.record(events);
            state.trim();
        };
        Ok(Run::start(&self.agent, request, Some(Box::new(on_exit))))
    }

    /// Switches to the branch that ends here. A turn that has not ended stays on its own branch.
    pub fn set_head(&self, head: impl Into<Parent>) -> Result<(), SessionError> {
        let mut state = self.state.lock();
        state.head = state.resolve(&head.into())?;
        Ok(())
    }

    /// A new session with the same agent and title, which shares the runs on the path to `from`.
    /// From then on, neither changes the other. Its usage starts at zero.
    pub fn fork(&self, from: impl Into<Parent>) -> Result<Self, SessionError> {
        let state = self.state.lock().fork(&from.into())?;
        Ok(Self::with_state(self.agent.clone(), state))
    }

    /// Sets its title, of 1 to 200 characters.
    pub fn rename(&self, title: impl Into<String>) -> Result<(), SessionError> {
        let title = title.into();
        if title.trim().is_empty() || title.chars().count() > MAX_TITLE_CHARS {
            return Err(SessionError::InvalidTitle);
        }
        self.state.lock().title = Some(title);
        Ok(())
    }

    /// The id that its runs carry in `run_started`.
    pub fn id(&self) -> &SessionId {
        &self.id
    }

    /// Its agent.
    pub fn agent(&self) -> &Agent {
        &self.agent
    }

    /// The start of its first message, once that turn has ended or paused, until it is renamed.
    pub fn title(&self) -> Option<String> {
        self.state.lock().title.clone()
    }

    /// The run that the next message continues, or `None` for the start.
    pub fn head(&self) -> Option<RunId> {
        self.state.lock().head.clone()
    }

    /// The runs of every branch, oldest first. Those with the same `parent` are siblings. A live
    /// run is shown as it stood when it began or last paused.
    pub fn runs(&self) -> Vec<RunInfo> {
        let state = self.state.lock();
        let finished = state.tree.runs().map(|run| &run.info);
        finished.chain(state.open.as_ref().map(|open| &open.info)).cloned().collect()
    }

    /// The runs on the path to the head, oldest first.
    pub fn branch(&self) -> Vec<RunId> {
        let state = self.state.lock();
        let last_finished = state.last_finished();
        let finished = state.tree.ancestry(last_finished.as_ref());
        let mut branch: Vec<_> = finished.map(|run| run.info.id.clone()).collect();
        branch.reverse();
        branch.extend(state.head.clone().filter(|_| state.head != last_finished));
        branch
    }

    /// What the next turn starts from: the turns on the path to the head that have ended, as
    /// compaction has left them.
    pub fn history(&self) -> Vec<Message> {
        self.state.lock().history()
    }

    /// Tokens and cost of the turns that have ended or paused, on every branch.
    pub fn usage(&self) -> Usage {
        let state = self.state.lock();
        let mut usage = state.usage;
        usage += state.open.as_ref().map(|open| open.info.summary.usage).unwrap_or_default();
        usage
    }

    /// The calls that the paused turn waits on.
    pub fn pending(&self) -> Vec<InputRequest> {
        self.state.lock().open.as_ref().map(|open| open.info.pending.clone()).unwrap_or_default()
    }

    /// About how much memory it holds, apart from a live run. This reads the whole history.
    pub fn byte_len(&self) -> usize {
        self.state.lock().byte_len()
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Session").field("id", &self.id).finish_non_exhaustive()
    }
}
