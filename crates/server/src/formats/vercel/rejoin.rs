//! Where a page stands in the answer of an outside agent that speaks this format.
//!
//! Such an answer has no metadata of ours to say that. It may also be the work of several runs:
//! when the endpoint stops after a tool's result, pages post the answer again to have it continued.

use runstream_host::HostError;
use runstream_protocol::{EventKind, InputReason, api::RunInfo};
use runstream_upstream::{ai_sdk::MessageFold, endpoint_id};

use super::{answer::Opening, stored::replay};
use crate::formats::thread::Thread;

/// A place where a response to the page ended: a pause, or the end of a run.
#[derive(Clone, Copy)]
pub(super) struct Boundary {
    /// The `seq` of the latest run's last event before it.
    pub(super) after: u64,
    /// How many chunks of the earlier runs come before it.
    chunks: usize,
    /// How many parts the message has there.
    parts: usize,
}

/// An answer as far as it has been logged.
pub(super) struct Logged {
    opening: Opening,
    boundaries: Vec<Boundary>,
}

impl Logged {
    pub(super) async fn read(thread: &Thread<'_>, latest: &RunInfo) -> Result<Self, HostError> {
        let earlier = thread.continued_by(latest).await?;
        let mut opening = Opening::new(&earlier.first().unwrap_or(latest).id);
        let (mut boundaries, mut fold) = (Vec::new(), MessageFold::default());
        for run in earlier.iter().chain([latest]) {
            let is_latest = run.id == latest.id;
            replay(thread.tenant, &run.id, |event, frames| {
                opening.earlier.extend(frames.iter().filter(|_| !is_latest).cloned());
                frames.into_iter().for_each(|frame| fold.apply(frame));
                match &event.kind {
                    EventKind::InputRequested {
                        call_id, reason: InputReason::ClientTool, ..
                    } if !is_latest || event.seq <= latest.last_seq => {
                        opening.settled.insert(endpoint_id(call_id).into());
                    }
                    EventKind::RunPaused { .. } | EventKind::RunCompleted { .. } => {
                        let after = if is_latest { event.seq } else { 0 };
                        let (chunks, parts) = (opening.earlier.len(), fold.parts());
                        boundaries.push(Boundary { after, chunks, parts });
                    }
                    _ => {}
                }
            })
            .await?;
        }
        for request in &latest.pending {
            opening.settled.remove(endpoint_id(&request.call_id));
        }
        Ok(Self { opening, boundaries })
    }

    /// Where the last response ended that a page with this many parts has read. A response may add
    /// no part, so a page that is known to be behind is put at the first place that fits.
    pub(super) fn boundary(&self, parts: usize, is_behind: bool) -> Option<Boundary> {
        let all = || self.boundaries.iter();
        let exact = all().rfind(|it| it.parts == parts).filter(|_| !is_behind);
        exact.or_else(|| all().find(|it| it.parts >= parts)).or(all().next_back()).copied()
    }

    /// For a stream that begins at this boundary, or else at the answer's start.
    pub(super) fn opening(mut self, from: Option<Boundary>) -> Opening {
        self.opening.earlier.drain(..from.map_or(0, |boundary| boundary.chunks));
        self.opening
    }
}
