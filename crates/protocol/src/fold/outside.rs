//! What the fold keeps for the run of an agent that runs elsewhere.
//!
//! Such an agent runs its own calls, and may go on writing while they are open. Its data is part of
//! its messages, since it wants that back with the next request.

use super::{CallPhase, RunState};
use crate::{Data, Decision, EventKind, Finish, Message, Part, Role, ToolCall};

#[derive(Clone, Debug, Default)]
pub(super) struct Outside {
    /// A request may have been sent, and its response has not ended.
    pub(super) is_responding: bool,
    /// The attempt in flight goes on with the step before it.
    pub(super) continues: bool,
    /// The data of the attempt in flight, each after the bytes of text that came before it.
    data: Vec<(usize, Part)>,
    decided: Vec<Decided>,
}

/// A call of an outside agent, and the decision on it.
#[derive(Clone, Debug, PartialEq)]
pub struct Decided {
    /// The call as the agent made it.
    pub call: ToolCall,
    /// The decision.
    pub decision: Decision,
}

impl RunState {
    /// Whether the agent runs elsewhere.
    pub fn is_outside(&self) -> bool {
        self.outside.is_some()
    }

    /// Whether an outside agent may have been sent a request whose response has not ended.
    pub fn is_responding(&self) -> bool {
        self.outside.as_ref().is_some_and(|outside| outside.is_responding)
    }

    /// The decisions that an outside agent has not yet replied to.
    pub fn decided(&self) -> &[Decided] {
        self.outside.as_ref().map_or(&[], |outside| &outside.decided)
    }

    /// What is not yet in the view because calls are open: their message, and the results so far.
    pub fn open_messages(&self) -> Vec<Message> {
        let results = self.calls.iter().filter_map(|call| match &call.phase {
            CallPhase::Done(result) => Some(result.clone().into()),
            _ => None,
        });
        let results = Some(Message::new(Role::Tool, results.collect()));
        let results = results.filter(|message| !message.parts.is_empty());
        self.deferred.first().cloned().into_iter().chain(results).collect()
    }

    /// The text of the attempt in flight, with any data in its place.
    pub(super) fn said(&self) -> Vec<Part> {
        let (mut parts, mut from, text) = (Vec::new(), 0, &self.step.text);
        let data = self.outside.iter().flat_map(|outside| &outside.data);
        for (at, part) in data.map(|(at, part)| (*at, Some(part))).chain([(text.len(), None)]) {
            parts.extend(text.get(from..at).filter(|text| !text.is_empty()).map(Part::text));
            parts.extend(part.cloned());
            from = at;
        }
        parts
    }

    /// It sees each event before the rest of the fold does.
    pub(super) fn apply_outside(&mut self, kind: &EventKind) {
        let Some(outside) = &mut self.outside else { return };
        if kind.supersedes_all() {
            outside.data.clear();
        }
        match kind {
            EventKind::StepStarted { continues, .. } => {
                (outside.is_responding, outside.continues) = (true, *continues);
            }
            EventKind::ToolCalled { .. } => outside.is_responding = true,
            EventKind::AssistantMessage { finish, .. } => {
                outside.is_responding = matches!(finish, Finish::Continue | Finish::ToolCalls);
                outside.decided.clear();
            }
            EventKind::InputReceived { call_id, decision } => {
                let mut calls = self.calls.iter().map(|call| &call.request);
                let Some(call) = calls.find(|call| call.call_id == *call_id) else { return };
                outside.decided.push(Decided { call: call.clone(), decision: decision.clone() });
                self.keep(Data::of_decision(call_id, decision).into());
            }
            EventKind::Data { data } if data.transient => {}
            EventKind::Data { data } if self.step.in_flight => {
                outside.data.push((self.step.text.len(), Data::clone(data).into()));
            }
            EventKind::Data { data } => self.keep(Data::clone(data).into()),
            _ => {}
        }
    }

    /// Adds a part to this run's latest response.
    fn keep(&mut self, part: Part) {
        if let Some(response) = self.deferred.first_mut() {
            return response.parts.push(part);
        }
        let is_response = |message: &&mut Message| message.role == Role::Assistant;
        let Some(response) = self.new_messages.iter_mut().rfind(is_response) else {
            return self.add_message(Message::new(Role::Assistant, vec![part]));
        };
        response.parts.push(part.clone());
        if let Some(response) = self.view_mut().iter_mut().rfind(is_response) {
            response.parts.push(part);
        }
    }
}
