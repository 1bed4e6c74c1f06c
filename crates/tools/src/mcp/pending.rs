//! Decides which request a line from a stdio server answers, when all share one pipe with the
//! server's stray output.

use std::collections::{BTreeSet, VecDeque};

use rmcp::model::{
    ClientJsonRpcMessage, ClientNotification, JsonRpcMessage, RequestId, ServerJsonRpcMessage,
};

use super::{
    fault::Fault,
    message::{self, Incoming, Likeness, Reply},
};

#[derive(Default)]
pub(super) struct Pending {
    waiting: BTreeSet<i64>,
    last_id: i64,
    /// Some servers answer a notification, with no id. This is `last_id` as it was at the latest
    /// one, until a later request has its reply.
    notified_after: Option<i64>,
    /// Whether a call has been cancelled. Until then the only notification is `initialized`.
    has_cancelled: bool,
    strays: Option<Strays>,
    /// What the MCP client is to receive next. It holds no more than one line gives.
    pub(super) ready: VecDeque<ServerJsonRpcMessage>,
}

/// Replies that name no request. Each answers one of the `candidates`, which were waiting when it
/// came. They fail once no more of them are left than there are such replies, so that a call whose
/// own reply is still to come is not harmed.
struct Strays {
    count: usize,
    candidates: BTreeSet<i64>,
    fault: Fault,
}

impl Pending {
    pub(super) fn sent(&mut self, message: &ClientJsonRpcMessage) {
        match message {
            JsonRpcMessage::Request(request) => {
                if let RequestId::Number(id) = request.id {
                    self.waiting.insert(id);
                    self.last_id = self.last_id.max(id);
                }
            }
            JsonRpcMessage::Notification(sent) => {
                self.notified_after = Some(self.last_id);
                if let ClientNotification::CancelledNotification(cancelled) = &sent.notification
                    && let Some(RequestId::Number(id)) = cancelled.params.request_id
                {
                    self.has_cancelled = true;
                    self.forget(id);
                }
            }
            _ => {}
        }
    }

    pub(super) fn received(&mut self, incoming: Incoming) {
        let Reply { id, outcome, likeness } = match incoming {
            Incoming::Call(call) => return self.ready.extend(call.map(|call| *call)),
            Incoming::Reply(reply) if reply.likeness == Likeness::None => return,
            Incoming::Reply(reply) => reply,
        };
        match id {
            Some(id) if self.waiting.contains(&id) => {
                self.notified_after.take_if(|earlier| *earlier < id);
                self.ready.push_back(message::answer(RequestId::Number(id), outcome));
                self.forget(id);
            }
            // Its request was cancelled, or has been answered.
            Some(id) if (0..=self.last_id).contains(&id) => {}
            _ if likeness == Likeness::Some => {}
            _ if self.notified_after.is_some()
                && (likeness == Likeness::UnknownMethod || !self.has_cancelled) => {}
            _ => {
                let fault = outcome.err().unwrap_or_else(nameless);
                let count = self.strays.as_ref().map_or(0, |strays| strays.count) + 1;
                self.strays = Some(Strays { count, candidates: self.waiting.clone(), fault });
                self.settle();
            }
        }
    }

    fn forget(&mut self, id: i64) {
        self.waiting.remove(&id);
        if let Some(strays) = &mut self.strays {
            strays.candidates.remove(&id);
        }
        self.settle();
    }

    fn settle(&mut self) {
        let Some(strays) = self.strays.take_if(|it| it.candidates.len() <= it.count) else {
            return;
        };
        for id in strays.candidates {
            self.waiting.remove(&id);
            // Which of several had which reply is not known.
            let fault = match strays.count {
                1 => strays.fault.clone(),
                _ => nameless(),
            };
            self.ready.push_back(message::answer(RequestId::Number(id), Err(fault)));
        }
    }
}

fn nameless() -> Fault {
    Fault::Unreadable("it does not have the request's id".into())
}
