//! Which provisional events a later event has replaced.

use std::collections::HashMap;

use runstream_protocol::{
    Event, EventKind, Scope, Supersedes,
    api::{RunInfo, RunStatus},
};
use runstream_store::{Line, Result, Store};

use crate::history::scan;

/// As of one moment in a log. Whatever is added later counts as not replaced.
#[derive(Default)]
pub(crate) struct Replaced {
    /// Every provisional event before this `seq` is replaced.
    floor: u64,
    /// For each sub-agent and call, the `seq` of the latest event that replaced its deltas.
    closings: HashMap<String, u64>,
    /// The highest of those.
    ceiling: u64,
}

impl Replaced {
    /// Looks through the events that follow `after`, unless the run is at rest.
    pub(crate) async fn find(store: &dyn Store, run: &RunInfo, after: u64) -> Result<Self> {
        let mut replaced = Self::default();
        if run.status.is_finished() || run.status == RunStatus::Paused {
            return Ok(Self { floor: run.last_seq, ..replaced });
        }
        scan(store, &run.id, after, run.last_seq, |lines| {
            for line in lines.iter().filter(|line| !line.provisional) {
                let event = line.parse()?;
                if event.kind.supersedes_all() {
                    replaced = Self { floor: line.seq, ..Self::default() };
                } else if let Some(source) = source(&event) {
                    replaced.closings.insert(source.to_owned(), line.seq);
                    replaced.ceiling = line.seq;
                }
            }
            Ok(())
        })
        .await?;
        Ok(replaced)
    }

    /// Whether any of the events that follow `after` could be replaced.
    pub(crate) fn reaches_past(&self, after: u64) -> bool {
        after < self.floor.max(self.ceiling)
    }

    pub(crate) fn covers(&self, line: &Line<'_>) -> bool {
        let closed_later = |event: Event| {
            source(&event).and_then(|source| self.closings.get(source)) > Some(&line.seq)
        };
        line.provisional
            && (line.seq < self.floor
                || line.seq < self.ceiling && line.parse().is_ok_and(closed_later))
    }
}

/// The run or call whose deltas this event is one of, or replaces.
fn source(event: &Event) -> Option<&str> {
    if let EventKind::DelegationEvent { event, .. } = &event.kind {
        return source(event);
    }
    match event.kind.provisional_scope().or(event.kind.supersedes().map(Supersedes::scope))? {
        Scope::Call(call) => Some(call.as_str()),
        Scope::Attempt | Scope::Run => Some(event.run_id.as_str()),
    }
}
