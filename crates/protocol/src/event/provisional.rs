//! Which events are provisional, and which later event replaces or voids them.
//!
//! The rule is about one agent's own log. A sub-agent's events are judged in the sub-agent's log,
//! which is inside `delegation_event`, except that [`Scope::Run`] covers them too.

use crate::{CallId, EventKind};

/// A group of provisional events that end together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope<'a> {
    /// All that one attempt at a model call streams.
    Attempt,
    /// The live output of one call.
    Call(&'a CallId),
    /// All that are open, at every depth.
    Run,
}

/// What an event does to the provisional events before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Supersedes<'a> {
    /// It holds their final form.
    Replaces(Scope<'a>),
    /// They came to nothing, and a reader takes back what it has shown of them.
    Voids(Scope<'a>),
}

impl<'a> Supersedes<'a> {
    /// The events that it ends, either way.
    pub fn scope(self) -> Scope<'a> {
        let (Self::Replaces(scope) | Self::Voids(scope)) = self;
        scope
    }
}

impl EventKind {
    /// The attempt or call that this event belongs to, if it is provisional and not a sub-agent's.
    pub fn provisional_scope(&self) -> Option<Scope<'_>> {
        match self {
            Self::TextDelta { .. }
            | Self::ReasoningDelta { .. }
            | Self::ReasoningCompleted { .. }
            | Self::SourceCited { .. }
            | Self::ProviderToolCalled { .. }
            | Self::ProviderToolCompleted { .. }
            | Self::ToolInputDelta { .. } => Some(Scope::Attempt),
            Self::ToolOutputDelta { call_id, .. } => Some(Scope::Call(call_id)),
            _ => None,
        }
    }

    /// The provisional events that this event ends, if it is not a sub-agent's.
    pub fn supersedes(&self) -> Option<Supersedes<'_>> {
        use Supersedes::{Replaces, Voids};
        match self {
            Self::AssistantMessage { .. } => Some(Replaces(Scope::Attempt)),
            Self::StepStarted { .. } | Self::StepDiscarded { .. } => Some(Voids(Scope::Attempt)),
            Self::ToolCompleted { call_id, .. }
            | Self::ToolFailed { call_id, .. }
            | Self::ToolDenied { call_id, .. } => Some(Replaces(Scope::Call(call_id))),
            Self::RunResumed { .. } => Some(Voids(Scope::Run)),
            _ => None,
        }
    }

    /// Whether a later event replaces this one, at any depth.
    pub fn is_provisional(&self) -> bool {
        self.innermost().provisional_scope().is_some()
    }

    /// Whether it is data that no fold needs, at any depth.
    pub fn is_transient(&self) -> bool {
        matches!(self.innermost(), Self::Data { data } if data.transient)
    }

    /// Whether no provisional event of its log is left open after this one. That holds for any
    /// event that ends an attempt, since no call of ours is open during one.
    pub fn supersedes_all(&self) -> bool {
        matches!(self.supersedes().map(Supersedes::scope), Some(Scope::Attempt | Scope::Run))
    }

    /// Whether a reader takes back what the attempt in flight has streamed.
    pub fn voids_attempt(&self) -> bool {
        matches!(self.supersedes(), Some(Supersedes::Voids(Scope::Attempt | Scope::Run)))
    }
}
