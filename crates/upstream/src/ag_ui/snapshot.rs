//! LangGraph sends the whole conversation several times in each run: as messages, and in its state.
//! A branch's history holds each run's data, so only what is new is kept there.

use std::{
    collections::HashMap,
    hash::{DefaultHasher, Hash, Hasher},
};

use serde_json::Value;

use super::frame::text;

/// A state without LangChain's messages, if it has any. The graph never reads them from a request.
pub(super) fn without_conversation(state: &Value) -> Option<Value> {
    state["messages"][0].get("additional_kwargs")?;
    let others = state.as_object()?.iter().filter(|(name, _)| *name != "messages");
    Some(others.map(|(name, value)| (name.clone(), value.clone())).collect())
}

/// The messages that the agent was sent, or has had in a snapshot. Each is kept as a hash.
pub(super) struct Known(HashMap<String, u64>);

fn hash(message: &Value) -> u64 {
    let mut hasher = DefaultHasher::new();
    message.hash(&mut hasher);
    hasher.finish()
}

impl Known {
    pub(super) fn new<'a>(messages: impl Iterator<Item = &'a Value>) -> Self {
        Self(messages.map(|message| (text(message, "id").into(), hash(message))).collect())
    }

    pub(super) fn has(&self, id: &str) -> bool {
        self.0.contains_key(id)
    }

    /// A frame is about to change this message.
    pub(super) fn forget(&mut self, id: &str) {
        self.0.remove(id);
    }

    /// A snapshot's messages, with its id in place of each that has not changed.
    pub(super) fn shorten(&mut self, messages: &[Value]) -> Value {
        let before = std::mem::replace(self, Self::new(messages.iter()));
        let entries = messages.iter().map(|message| {
            let id = text(message, "id");
            if before.0.get(id) == self.0.get(id) { id.into() } else { message.clone() }
        });
        entries.collect()
    }
}
