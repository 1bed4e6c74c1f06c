//! A conversation that is kept in memory.

use std::{fmt, sync::Arc};

use futures_util::FutureExt;
use parking_lot::Mutex;
use runstream_protocol::{
    CallId, Decision, Ending, EventKind, Input, InputRequest, Message, SessionId, StopReason, Usage,
};

use crate::{Agent, Checkpoint, Response, Run, RunError, RunRequest, new_session_id, run::Report};

/// A conversation with one agent: it keeps the history as compaction leaves it, the approvals given
/// for good, and the total usage. Clones share it, and it has one live run at a time.
///
/// A turn is kept however it ends, also if it fails, is cancelled or is dropped half-way.
#[derive(Clone)]
pub struct Session {
    agent: Agent,
    id: SessionId,
    memory: Arc<Mutex<Memory>>,
}

#[derive(Default)]
struct Memory {
    history: Vec<Message>,
    approved: Vec<String>,
    /// Of the turns that have ended.
    usage: Usage,
    /// The latest turn, if it has paused or been suspended.
    open: Option<Response>,
    is_live: bool,
}

/// Holds the session for one run.
struct Claim(Arc<Mutex<Memory>>);

impl Drop for Claim {
    fn drop(&mut self) {
        self.0.lock().is_live = false;
    }
}

impl Memory {
    fn record(&mut self, report: Report<'_>, agent: &Agent) {
        match report {
            Report::Stopped(response) if response.checkpoint.is_some() => {
                self.open = Some(response.clone());
            }
            Report::Stopped(response) => self.keep(response.clone()),
            Report::Dropped(checkpoint, steering) => {
                let unanswered = agent.unanswered(steering, std::future::ready(())).now_or_never();
                self.abandon(checkpoint, unanswered.unwrap_or_default());
            }
        }
    }

    fn keep(&mut self, ended: Response) {
        self.usage += ended.usage();
        (self.history, self.approved, self.open) = (ended.history, ended.approved, None);
    }

    /// A run that was dropped before its first event leaves nothing to keep.
    fn abandon(&mut self, checkpoint: &Checkpoint, unanswered: Vec<EventKind>) {
        if let Ok(mut state) = checkpoint.fold() {
            let time = state.last_time();
            unanswered.into_iter().for_each(|kind| drop(state.append(kind, time)));
            state.close(Ending::because(StopReason::Cancelled), time);
            self.keep(Response::of(state));
        }
    }
}

impl Session {
    /// Begins a conversation.
    pub fn new(agent: Agent) -> Self {
        Self::with_history(agent, Vec::new())
    }

    /// Goes on from an earlier conversation's [`history`](Self::history).
    pub fn with_history(agent: Agent, history: Vec<Message>) -> Self {
        let memory = Memory { history, ..Memory::default() };
        Self { agent, id: new_session_id(), memory: Arc::new(Mutex::new(memory)) }
    }

    /// Gives it an id of the caller's choosing, in place of a random one.
    #[must_use]
    pub fn named(self, id: impl Into<SessionId>) -> Self {
        Self { id: id.into(), ..self }
    }

    /// Runs the next turn to its end, or to a pause.
    pub async fn run(&self, input: impl Into<Input>) -> Result<Response, RunError> {
        self.run_stream(input).finish().await
    }

    /// Runs the next turn as a stream of events.
    pub fn run_stream(&self, input: impl Into<Input>) -> Run {
        self.start(RunRequest::new(input))
    }

    /// Runs the next turn with options. The session supplies the history. A turn that stands paused
    /// is cancelled first; while one is live, the new run only gives an `invalid_run` error.
    pub fn start(&self, request: RunRequest) -> Run {
        self.take_turn(|memory| {
            if request.checkpoint.is_some() || !request.history.is_empty() {
                return Err("A session keeps its own history. Use `resume` to continue its turn.");
            }
            if let Some(checkpoint) = memory.open.take().and_then(|open| open.checkpoint) {
                memory.abandon(&checkpoint, Vec::new());
            }
            let request = request.history(memory.history.clone());
            Ok(request.approved(memory.approved.clone()).session_id(self.id.clone()))
        })
    }

    /// Continues the paused turn, with decisions for some or all of its [`pending`](Self::pending)
    /// calls.
    pub fn resume(&self, decisions: impl IntoIterator<Item = (CallId, Decision)>) -> Run {
        let decisions: Vec<_> = decisions.into_iter().collect();
        self.take_turn(|memory| {
            let checkpoint = memory.open.as_ref().and_then(|open| open.checkpoint.clone());
            let request = RunRequest::resume(checkpoint.ok_or("The session has no paused turn.")?);
            Ok(RunRequest { decisions, ..request })
        })
    }

    fn take_turn(
        &self,
        prepare: impl FnOnce(&mut Memory) -> Result<RunRequest, &'static str>,
    ) -> Run {
        let mut memory = self.memory.lock();
        let request = match memory.is_live {
            true => Err("The session's last turn is still live. Finish, drop or steer it."),
            false => prepare(&mut memory),
        };
        let request = match request {
            Ok(request) => request,
            Err(why) => return Run::refused(why),
        };
        memory.is_live = true;
        drop(memory);
        let (claim, agent) = (Claim(self.memory.clone()), self.agent.clone());
        self.agent.start(request).witnessed(move |report| {
            let claim = claim;
            claim.0.lock().record(report, &agent);
        })
    }

    /// The id that its runs carry in `run_started`.
    pub fn id(&self) -> &SessionId {
        &self.id
    }

    /// Its agent.
    pub fn agent(&self) -> &Agent {
        &self.agent
    }

    /// What the next turn starts from: the turns that have ended.
    pub fn history(&self) -> Vec<Message> {
        self.memory.lock().history.clone()
    }

    /// Tokens and cost of the turns that have ended or paused.
    pub fn usage(&self) -> Usage {
        let memory = self.memory.lock();
        let mut usage = memory.usage;
        usage += memory.open.as_ref().map(Response::usage).unwrap_or_default();
        usage
    }

    /// The calls that the paused turn waits on.
    pub fn pending(&self) -> Vec<InputRequest> {
        self.memory.lock().open.as_ref().map(|open| open.pending.clone()).unwrap_or_default()
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Session").field("id", &self.id).finish_non_exhaustive()
    }
}
