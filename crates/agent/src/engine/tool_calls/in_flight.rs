//! The tools and sub-agents that one step has under way. Dropping it stops them all.

use std::{
    collections::{HashMap, VecDeque},
    task::{Context, Poll},
};

use futures_util::future::BoxFuture;
use runstream_protocol::{CallId, EventKind};
use serde_json::Value;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use super::{
    asking::HeldRequest,
    before_tool::PermissionCheck,
    delegation::SubAgent,
    task::{TaskEvent, ToolTask},
};
use crate::{NeedsInput, engine::GeneratorState};

pub(super) struct InFlight {
    /// Hooks before a call that have not answered. The other calls go on meanwhile.
    pub(super) callbacks: HashMap<CallId, BoxFuture<'static, PermissionCheck>>,
    /// Their answers, until they are acted on.
    pub(super) checked: HashMap<CallId, PermissionCheck>,
    /// Calls that have passed the gate and wait for their turn, with what was said of each.
    pub(super) admitted: HashMap<CallId, PermissionCheck>,
    /// What tools have ended their tasks to ask, until it is logged.
    pub(super) asking: HashMap<CallId, NeedsInput>,
    pub(super) held: Vec<HeldRequest>,
    pub(super) stop: CancellationToken,
    pub(super) events: UnboundedSender<TaskEvent>,
    received: UnboundedReceiver<TaskEvent>,
    tools: HashMap<CallId, AbortOnDropHandle<()>>,
    sub_agents: VecDeque<SubAgent>,
    tools_first: bool,
}

impl InFlight {
    pub(super) fn new(cancelled: &CancellationToken) -> Self {
        let (events, received) = unbounded_channel();
        Self {
            callbacks: HashMap::new(),
            checked: HashMap::new(),
            admitted: HashMap::new(),
            asking: HashMap::new(),
            held: Vec::new(),
            stop: cancelled.child_token(),
            events,
            received,
            tools: HashMap::new(),
            sub_agents: VecDeque::new(),
            tools_first: false,
        }
    }

    /// How many tools and sub-agents are running.
    pub(super) fn count(&self) -> usize {
        self.tools.len() + self.sub_agents.len()
    }

    pub(super) fn is_idle(&self) -> bool {
        self.count() == 0
            && self.callbacks.is_empty()
            && !self.held.iter().any(|it| it.forbids_pause)
    }

    /// Moves the answers that have come to `checked`.
    pub(super) fn poll_callbacks(&mut self, cx: &mut Context<'_>) {
        self.callbacks.retain(|call_id, callback| {
            let Poll::Ready(check) = callback.as_mut().poll(cx) else { return true };
            self.checked.insert(call_id.clone(), check);
            false
        });
    }

    pub(super) fn has_sub_agent(&self, call_id: &CallId) -> bool {
        self.sub_agents.iter().any(|sub_agent| sub_agent.call_id == *call_id)
    }

    pub(super) fn start_tool(&mut self, task: ToolTask, arguments: Value) {
        let call_id = task.call_id.clone();
        self.tools
            .insert(call_id, AbortOnDropHandle::new(crate::caller::spawn(task.run(arguments))));
    }

    pub(super) fn start_sub_agent(&mut self, sub_agent: SubAgent) {
        self.sub_agents.push_back(sub_agent);
    }

    pub(super) fn suspend_sub_agents(&self) {
        self.sub_agents.iter().for_each(|sub_agent| sub_agent.signals.suspend());
    }

    /// The next event to log, or `None` when a tool asks or a sub-agent's stream has ended. Sources
    /// take turns, so that a busy one cannot starve the others.
    pub(super) fn poll_event(&mut self, cx: &mut Context<'_>) -> Poll<Option<EventKind>> {
        self.tools_first = !self.tools_first;
        for tools in [self.tools_first, !self.tools_first] {
            let polled = if tools { self.poll_tools(cx) } else { self.poll_sub_agents(cx) };
            if polled.is_ready() {
                return polled;
            }
        }
        Poll::Pending
    }

    fn poll_tools(&mut self, cx: &mut Context<'_>) -> Poll<Option<EventKind>> {
        self.received.poll_recv(cx).map(|event| match event? {
            TaskEvent::Live(kind) => Some(kind),
            TaskEvent::Result(call_id, kind) => {
                self.tools.remove(&call_id);
                Some(kind)
            }
            TaskEvent::Asks(call_id, needs) => {
                self.tools.remove(&call_id);
                self.asking.insert(call_id, needs);
                None
            }
        })
    }

    fn poll_sub_agents(&mut self, cx: &mut Context<'_>) -> Poll<Option<EventKind>> {
        for _ in 0..self.sub_agents.len() {
            self.sub_agents.rotate_left(1);
            let Some(sub_agent) = self.sub_agents.back_mut() else { break };
            match sub_agent.run.poll_resume(cx) {
                Poll::Ready(GeneratorState::Yielded(event)) => {
                    let wrapped =
                        EventKind::new_delegation_event(sub_agent.id.clone(), Box::new(event));
                    return Poll::Ready(Some(wrapped));
                }
                Poll::Ready(GeneratorState::Complete(_)) => {
                    self.sub_agents.pop_back();
                    return Poll::Ready(None);
                }
                Poll::Pending => {}
            }
        }
        Poll::Pending
    }
}
