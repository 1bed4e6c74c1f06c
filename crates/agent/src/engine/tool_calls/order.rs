//! Which calls of one response may be under way together.
//!
//! A call sees the effects of every call before it. So it starts only when those have ended, unless
//! it and they are all of one kind that can overlap.

use runstream_protocol::{Call, CallPhase, InputReason};

use crate::agent::{Entry, Runner};

/// The kinds that can overlap, of which a call, or every one of several calls, is.
#[derive(Clone, Copy)]
pub(super) struct Overlap {
    reads: bool,
    /// The model gives sub-agents tasks together because they are independent.
    delegates: bool,
    /// Questions and a client's calls are handed out in order, and their taker keeps to it.
    is_handed_out: bool,
}

impl Overlap {
    /// A call of a tool that does not exist does nothing.
    pub(super) fn of(call: &Call, entry: Option<&Entry>, awaits_callback: bool) -> Self {
        let Some(Entry { spec, runner, .. }) = entry else {
            return Self { reads: true, delegates: true, is_handed_out: true };
        };
        let awaits_approval =
            matches!(&call.phase, CallPhase::Waiting(it) if it.reason == InputReason::Approval);
        Self {
            reads: spec.read_only,
            delegates: matches!(runner, Runner::Agent(_)),
            is_handed_out: spec.answered_by.is_some() && !awaits_approval && !awaits_callback,
        }
    }

    pub(super) fn and(self, other: Self) -> Self {
        Self {
            reads: self.reads && other.reads,
            delegates: self.delegates && other.delegates,
            is_handed_out: self.is_handed_out && other.is_handed_out,
        }
    }

    pub(super) fn is_possible(self) -> bool {
        self.reads || self.delegates || self.is_handed_out
    }
}
