//! Our own agent loop, as a producer.

use std::{
    future::poll_fn,
    panic::{AssertUnwindSafe, catch_unwind},
    pin::{Pin, pin},
    sync::Arc,
    task::{Context, Poll},
};

use futures_util::{FutureExt, Stream, future::BoxFuture};
use runstream_agent::{
    Agent, CallSpans, Caller, Checkpoint, ConversationScope, LeftBranch, Placement, Refused, Run,
    RunHandle, RunRequest, Steering,
};
use runstream_protocol::{CallId, ErrorInfo, Event, EventKind, Message, RunOptions, RunState};
use runstream_store::{Command, StoredCommand};
use serde_json::Value;
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{Job, Producer, Production, Start};

pub(crate) struct AgentProducer {
    agent: Agent,
    /// On whose behalf its tools and callbacks run.
    caller: Caller,
    /// Cancels its token once no offer and no driver has it.
    in_use: DropGuard,
}

impl AgentProducer {
    pub(crate) fn new(agent: Agent) -> Arc<Self> {
        Arc::new(Self {
            agent,
            caller: Caller::current(),
            in_use: CancellationToken::new().drop_guard(),
        })
    }

    /// A token that is cancelled when it is dropped.
    pub(crate) fn dropped(&self) -> CancellationToken {
        self.in_use.token().clone()
    }
}

impl Producer for AgentProducer {
    fn start(&self, job: Job) -> Box<dyn Production> {
        let own_scope = job.scope.clone().filter(|_| job.session.is_none());
        let request = match job.start {
            Start::Resume(events) => RunRequest::resume(Checkpoint::new(job.history, events)),
            Start::New { input, options, context } => {
                let mut request = RunRequest::new(input).history(job.history).run_id(job.run);
                (request.user, request.session) = (job.user, job.session);
                request.options(*options).context(context)
            }
        };
        let request = match job.left.is_empty() {
            true => request,
            false => request.dependency(LeftBranch(job.left)),
        };
        let request = job.scope.into_iter().fold(request, RunRequest::dependency);
        let run = self.agent.start(request.secrets(job.secrets)).without_checkpoint();
        Box::new(AgentRun {
            own_scope,
            handle: run.handle(),
            run,
            caller: self.caller,
            placement: job.placement,
            spans: job.spans,
            accepted: Vec::new(),
        })
    }

    /// A run that cannot start says so before its first event, and this one has no input to work on.
    fn check_options(&self, options: &RunOptions) -> Result<(), String> {
        let mut run = self.agent.start(RunRequest::new(Vec::new()).options(options.clone()));
        match run.next().now_or_never() {
            Some(Some(Err(error))) => Err(error.message().into()),
            _ => Ok(()),
        }
    }

    fn takes_no_input(&self) -> bool {
        self.agent.format().is_some()
    }

    fn follows_branches(&self) -> bool {
        self.agent.format() == Some("ag-ui")
    }

    fn keeps_state(&self) -> bool {
        self.agent.keeps_state()
    }

    fn check_arguments(
        &self,
        state: &RunState,
        call: &CallId,
        arguments: &Value,
    ) -> Result<(), String> {
        self.agent.check_edit(state, call, arguments)
    }

    fn unanswered(&self, message: Message, deadline: Instant) -> BoxFuture<'_, Vec<EventKind>> {
        self.caller.scope(self.agent.unanswered(vec![message], sleep_until(deadline))).boxed()
    }
}

struct AgentRun {
    run: Run,
    handle: RunHandle,
    caller: Caller,
    placement: Arc<Placement>,
    spans: CallSpans,
    /// That of a run with no session, which ends with it.
    own_scope: Option<ConversationScope>,
    /// By their numbers, the commands that no event has answered yet.
    accepted: Vec<(u64, Awaited)>,
}

/// What shows that a command has had its effect.
enum Awaited {
    /// The run's end, with which all its commands are erased.
    End,
    /// The call is no longer pending.
    Decision(CallId),
    /// The loop gives the receipt just before it logs the message, or that a guardrail blocked it.
    Receipt(Steering),
    Nothing,
}

impl Stream for AgentRun {
    type Item = Result<Event, ErrorInfo>;

    /// The loop runs a model and callbacks on this task. If one panics, only its run fails.
    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let Self { run, caller, placement, spans, own_scope, .. } = &mut *self;
        // An event is large, and each scope would copy what is returned through it.
        let mut next = Poll::Pending;
        let poll_once = poll_fn(|cx| {
            next = Pin::new(&mut *run).poll_next(cx);
            Poll::Ready(())
        });
        let scoped = caller.scope(spans.clone().scope(placement.clone().scope(poll_once)));
        if catch_unwind(AssertUnwindSafe(|| pin!(scoped).poll(cx))).is_err() {
            let why = "The model or a callback panicked. The server's log has the details.";
            return Poll::Ready(Some(Err(ErrorInfo::new("panic", why))));
        }
        if let (Some(scope), Poll::Ready(Some(Ok(event)))) = (own_scope, &next)
            && matches!(event.kind, EventKind::RunCompleted { .. })
        {
            scope.end();
        }
        next.map_err(|error| ErrorInfo::new(error.code(), error.message()))
    }
}

impl Production for AgentRun {
    fn command(&mut self, stored: StoredCommand) -> Result<(), StoredCommand> {
        let awaited = match &stored.command {
            Command::Cancel => {
                self.handle.cancel();
                Some(Awaited::End)
            }
            Command::Decide(one) => {
                let decided = self.handle.decide(&one.call_id, one.decision.clone());
                decided.ok().map(|()| Awaited::Decision(one.call_id.clone()))
            }
            Command::Steer(message) => {
                self.handle.steer(message.clone()).ok().map(Awaited::Receipt)
            }
            Command::Withdraw(number) => self.withdraw(*number).then_some(Awaited::Nothing),
        };
        let number = stored.number;
        self.accepted.push((number, awaited.ok_or(stored)?));
        Ok(())
    }

    fn take_answered(&mut self, state: &RunState) -> Vec<u64> {
        let answered = self.accepted.extract_if(.., |(_, awaited)| match awaited {
            Awaited::End => false,
            Awaited::Decision(call) => state.pending().iter().all(|open| open.call_id != *call),
            Awaited::Receipt(steering) => {
                matches!(steering.try_joined(), Some(Ok(()) | Err(Refused::Blocked(_))))
            }
            Awaited::Nothing => true,
        });
        answered.map(|(number, _)| number).collect()
    }

    fn suspend(&mut self) {
        self.handle.suspend();
    }
}

impl AgentRun {
    fn withdraw(&mut self, number: u64) -> bool {
        let found = self.accepted.iter_mut().find(|(accepted, awaited)| {
            *accepted == number
                && matches!(awaited, Awaited::Receipt(steering) if self.handle.withdraw(steering))
        });
        found.map(|(_, awaited)| *awaited = Awaited::Nothing).is_some()
    }
}
