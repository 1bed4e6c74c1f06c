//! What each event adds to the totals of usage. There is no I/O here.

use runstream_protocol::{Event, EventKind, RunId, Usage};
use runstream_store::Spending;

#[derive(Clone, Default)]
pub(super) struct Meter {
    /// The latest model of the run, and of each sub-agent that has not ended.
    models: Vec<(RunId, String)>,
}

impl Meter {
    /// Is given each event of a log that is not provisional, in order. The run itself counts with its
    /// first model, or as it ends if it has called none.
    pub(super) fn read(&mut self, outer: &Event) -> Option<Spending> {
        let mut event = outer;
        while let EventKind::DelegationEvent { event: inner, .. } = &event.kind {
            event = inner;
        }
        let is_first = self.models.is_empty();
        let spent = |model: &str, usage, counts_run| {
            Some(Spending::new(model, outer.time, usage, counts_run))
        };
        let latest = self.models.iter().position(|(run, _)| *run == event.run_id);
        match &event.kind {
            EventKind::StepStarted { model, .. } => {
                latest.map(|place| self.models.swap_remove(place));
                self.models.reserve_exact(1);
                self.models.push((event.run_id.clone(), model.clone()));
                spent(model, Usage::default(), true).filter(|_| is_first)
            }
            EventKind::RunCompleted { .. } => {
                latest.map(|place| self.models.swap_remove(place));
                spent("", Usage::default(), true).filter(|_| is_first)
            }
            EventKind::ContextCompacted { model, usage, .. }
            | EventKind::CompactionFailed { model, usage, .. } => spent(model, *usage, false),
            EventKind::AssistantMessage { usage, .. }
            | EventKind::StepDiscarded { usage, .. }
            | EventKind::RunResumed { usage: Some(usage), .. } => {
                spent(latest.map_or("", |place| &self.models[place].1), *usage, false)
            }
            _ => None,
        }
        .filter(|spent| {
            spent.runs + spent.input_tokens + spent.output_tokens > 0 || spent.cost_usd > 0.0
        })
    }
}
