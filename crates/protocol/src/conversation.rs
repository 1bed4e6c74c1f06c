//! The fold from the logs of a branch's runs to what its next run begins with.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::{Event, Message, Role, RunState};

const TITLE_CHARS: usize = 100;

/// What the finished runs of one branch leave to the next. Stores keep it in this form.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Conversation {
    /// The messages, as compaction has left them.
    pub history: Vec<Message>,
    /// The permission rules that a decision approved for good.
    pub approved: Vec<String>,
    /// The private workspaces that its runs worked in.
    pub workspaces: BTreeSet<String>,
}

impl Conversation {
    /// Adds the next run's log, which needs no provisional events. True if that run rewrote earlier
    /// messages. Only such a run is folded with the history, which keeps a whole branch linear.
    pub fn add(&mut self, events: &[Event]) -> bool {
        let Some(first) = events.first() else { return false };
        let rewrites = events.iter().any(|event| event.kind.rewrites_history());
        let history = if rewrites { std::mem::take(&mut self.history) } else { Vec::new() };
        let mut state = RunState::new(first.run_id.clone(), history);
        events.iter().for_each(|event| state.apply(event));
        self.workspaces.extend(state.options().workspace.clone());
        self.approved.extend_from_slice(&state.approved()[state.options().approved.len()..]);
        self.history.extend(state.into_messages().0);
        rewrites
    }
}

/// The title of a run with this input: the start of its last user message, on one line.
pub fn title_of(input: &[Message]) -> Option<String> {
    let text = input.iter().rev().find(|message| message.role == Role::User)?.typed_text();
    let words = text.split_whitespace().flat_map(|word| std::iter::once(' ').chain(word.chars()));
    Some(words.skip(1).take(TITLE_CHARS).collect()).filter(|title: &String| !title.is_empty())
}
