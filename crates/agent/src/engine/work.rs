//! The tools and sub-agents that one step has under way. Dropping it stops them all.

use std::{
    collections::{HashMap, VecDeque},
    task::{Context, Poll},
};

use futures_util::future::BoxFuture;
use runstream_protocol::{CallId, DelegationId, EventKind};
use serde_json::Value;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use super::{
    Pulled, Puller, Signals,
    admit::Ruling,
    worker::{Job, Report},
};
use crate::Permission;

pub(super) struct Work {
    /// Permission callbacks that have not answered. The other calls go on meanwhile.
    pub(super) callbacks: HashMap<CallId, BoxFuture<'static, Ruling>>,
    /// Their answers, until they are acted on.
    pub(super) rulings: HashMap<CallId, Ruling>,
    /// Calls that have passed the gate and wait for their turn, with what the rules said of each.
    pub(super) admitted: HashMap<CallId, Permission>,
    pub(super) stop: CancellationToken,
    pub(super) reports: UnboundedSender<Report>,
    received: UnboundedReceiver<Report>,
    tools: HashMap<CallId, AbortOnDropHandle<()>>,
    children: VecDeque<Child>,
    tools_first: bool,
}

/// A sub-agent is pulled by its parent's reader, so its barriers hold at any depth.
pub(super) struct Child {
    pub(super) call_id: CallId,
    pub(super) id: DelegationId,
    pub(super) signals: Signals,
    pub(super) run: Puller,
}

impl Work {
    pub(super) fn new(cancelled: &CancellationToken) -> Self {
        let (reports, received) = unbounded_channel();
        Self {
            callbacks: HashMap::new(),
            rulings: HashMap::new(),
            admitted: HashMap::new(),
            stop: cancelled.child_token(),
            reports,
            received,
            tools: HashMap::new(),
            children: VecDeque::new(),
            tools_first: false,
        }
    }

    /// How many tools and sub-agents are running.
    pub(super) fn count(&self) -> usize {
        self.tools.len() + self.children.len()
    }

    pub(super) fn is_idle(&self) -> bool {
        self.count() == 0 && self.callbacks.is_empty()
    }

    /// Moves the answers that have come to `rulings`.
    pub(super) fn poll_callbacks(&mut self, cx: &mut Context<'_>) {
        self.callbacks.retain(|call_id, callback| {
            let Poll::Ready(ruling) = callback.as_mut().poll(cx) else { return true };
            self.rulings.insert(call_id.clone(), ruling);
            false
        });
    }

    pub(super) fn has_child(&self, call_id: &CallId) -> bool {
        self.children.iter().any(|child| child.call_id == *call_id)
    }

    pub(super) fn start_tool(&mut self, job: Job, arguments: Value) {
        let call_id = job.call_id.clone();
        self.tools
            .insert(call_id, AbortOnDropHandle::new(crate::caller::spawn(job.run(arguments))));
    }

    pub(super) fn start_child(&mut self, child: Child) {
        self.children.push_back(child);
    }

    pub(super) fn suspend_children(&self) {
        self.children.iter().for_each(|child| child.signals.suspend());
    }

    /// The next event to log, or `None` when a sub-agent's stream has ended. Sources take turns,
    /// so that a busy one cannot starve the others.
    pub(super) fn poll_event(&mut self, cx: &mut Context<'_>) -> Poll<Option<EventKind>> {
        self.tools_first = !self.tools_first;
        for tools in [self.tools_first, !self.tools_first] {
            let polled = if tools { self.poll_tools(cx) } else { self.poll_children(cx) };
            if polled.is_ready() {
                return polled;
            }
        }
        Poll::Pending
    }

    fn poll_tools(&mut self, cx: &mut Context<'_>) -> Poll<Option<EventKind>> {
        self.received.poll_recv(cx).map(|report| match report? {
            Report::Live(kind) => Some(kind),
            Report::Result(call_id, kind) => {
                self.tools.remove(&call_id);
                Some(kind)
            }
        })
    }

    fn poll_children(&mut self, cx: &mut Context<'_>) -> Poll<Option<EventKind>> {
        for _ in 0..self.children.len() {
            self.children.rotate_left(1);
            let Some(child) = self.children.back_mut() else { break };
            match child.run.poll_pull(cx) {
                Poll::Ready(Pulled::Event(event)) => {
                    let wrapped =
                        EventKind::new_delegation_event(child.id.clone(), Box::new(event));
                    return Poll::Ready(Some(wrapped));
                }
                Poll::Ready(Pulled::Done(_)) => {
                    self.children.pop_back();
                    return Poll::Ready(None);
                }
                Poll::Pending => {}
            }
        }
        Poll::Pending
    }
}
