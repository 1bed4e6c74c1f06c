//! The history that a run began with, which its checkpoint needs.

use runstream_protocol::{Message, RunState};

/// Most runs only add to the model's view, and so need no second copy of its start.
pub(crate) enum InitialHistory {
    /// It is the first this many messages of the view.
    InView(usize),
    Copied(Vec<Message>),
}

impl InitialHistory {
    /// Call it before the view is rewritten.
    pub(crate) fn copy_from(&mut self, state: &RunState) {
        if let Self::InView(len) = *self {
            *self = Self::Copied(state.view()[..len].to_vec());
        }
    }

    pub(crate) fn into_messages(self, state: &RunState) -> Vec<Message> {
        match self {
            Self::InView(len) => state.view()[..len].to_vec(),
            Self::Copied(messages) => messages,
        }
    }
}
