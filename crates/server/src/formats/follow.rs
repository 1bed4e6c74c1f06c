//! Reads a run's log through a format, as far as one response goes.

use std::time::Duration;

use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures_util::stream;
use runstream_host::{HostError, Tenant};
use runstream_protocol::{
    ErrorInfo, Event, EventKind, InputRequest, RunId, StopReason, Timestamp,
    api::{CallDecision, RunStatus},
};
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::log::LogReader;
use crate::{auth::now, error::ApiError, server::App, sse};

/// Why a response ends.
pub(super) enum End {
    Paused(Vec<InputRequest>),
    /// The run completed or was cancelled.
    Stopped(StopReason),
    /// The run failed, or cannot be followed any further.
    Failed(ErrorInfo),
}

/// A mapping from the log. It is given every event from the first, even those whose frames the
/// client already has, so its state never depends on where a response begins.
pub(super) trait Format: Send + 'static {
    /// What follows the last frame of a stream.
    const TRAILER: &[u8] = b"data: [DONE]\n\n";

    /// The response begins here: after the events that the client has, and before the others.
    fn begin(&mut self, frames: &mut Vec<Value>);

    /// An error ends the response.
    fn event(&mut self, event: &Event, frames: &mut Vec<Value>) -> Result<(), ErrorInfo>;

    fn end(&mut self, end: &End, frames: &mut Vec<Value>);

    /// How long the client has to come back to a run that its response left unfinished, if the run
    /// is to be cancelled when it does not.
    fn time_to_return(&self, _end: &End) -> Option<Duration> {
        None
    }
}

/// Cancels a run when its response is dropped before the end.
pub(super) struct CancelOnDrop {
    run: Option<(Tenant, RunId)>,
    closing: CancellationToken,
}

impl CancelOnDrop {
    pub(super) fn new(app: &App, tenant: &Tenant, run: &RunId) -> Self {
        Self { run: Some((tenant.clone(), run.clone())), closing: app.closing.clone() }
    }

    /// Cancels the run after `delay`, unless it has gone on from the event `seq` by then.
    fn postpone(mut self, delay: Duration, seq: u64) {
        if delay.is_zero() {
            return;
        }
        tokio::spawn(async move {
            let Some((tenant, id)) = self.run.take() else { return };
            let waited = self.closing.run_until_cancelled(tokio::time::sleep(delay)).await;
            if waited.is_some() && tenant.run(&id).await.is_ok_and(|run| run.last_seq == seq) {
                self.run = Some((tenant, id));
            }
            drop(self);
        });
    }
}

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        if let (Some((tenant, run)), Ok(runtime)) =
            (self.run.take(), tokio::runtime::Handle::try_current())
        {
            runtime.spawn(async move {
                if let Err(error) = tenant.cancel(&run).await {
                    tracing::warn!(run_id = run.as_str(), %error, "abandoned run not cancelled");
                }
            });
        }
    }
}

/// The requests among `pending` that `decisions` settle.
pub(super) fn decided(pending: &[InputRequest], decisions: &[CallDecision]) -> Vec<InputRequest> {
    let is_decided = |it: &&InputRequest| decisions.iter().any(|one| one.call_id == it.call_id);
    pending.iter().filter(is_decided).cloned().collect()
}

/// One response's way through a log.
pub(super) struct Follower<F> {
    reader: LogReader,
    format: F,
    /// The client has the frames of the events up to this one.
    pub(super) after: u64,
    /// The response ends at the first pause from this `seq` on. Earlier ones have been answered.
    pub(super) pauses_from: u64,
    /// What this request has decided. The run may pause again before it has read that.
    pub(super) decided: Vec<InputRequest>,
    pub(super) expires: Option<Timestamp>,
    pub(super) on_drop: Option<CancelOnDrop>,
    has_begun: bool,
    pub(super) end: Option<End>,
}

impl<F: Format> Follower<F> {
    pub(super) fn new(reader: LogReader, format: F) -> Self {
        let run = reader.run();
        Self {
            pauses_from: run.last_seq + u64::from(run.status != RunStatus::Paused),
            reader,
            format,
            after: 0,
            decided: Vec::new(),
            expires: None,
            on_drop: None,
            has_begun: false,
            end: None,
        }
    }

    /// The frames of the next events, which may have none. `None` after the end.
    pub(super) async fn next(&mut self) -> Option<Vec<Value>> {
        if self.end.is_some() {
            return None;
        }
        let mut frames = Vec::new();
        let end = if !self.has_begun && self.reader.cursor() >= self.after {
            self.begin(&mut frames);
            None
        } else {
            self.read(&mut frames).await.unwrap_or_else(|error| Some(End::Failed(error)))
        };
        if let Some(end) = end {
            self.begin(&mut frames);
            self.format.end(&end, &mut frames);
            if let Some(mut on_drop) = self.on_drop.take() {
                match self.format.time_to_return(&end).filter(|_| !self.reader.is_done()) {
                    Some(delay) => on_drop.postpone(delay, self.reader.cursor()),
                    None => on_drop.run = None,
                }
            }
            self.end = Some(end);
        }
        Some(frames)
    }

    fn begin(&mut self, frames: &mut Vec<Value>) {
        if !std::mem::replace(&mut self.has_begun, true) {
            frames.clear();
            self.format.begin(frames);
        }
    }

    async fn read(&mut self, frames: &mut Vec<Value>) -> Result<Option<End>, ErrorInfo> {
        for event in self.events().await.map_err(|refusal| refusal.error)? {
            if event.seq > self.after {
                self.begin(frames);
            }
            self.format.event(&event, frames)?;
            if !self.has_begun {
                frames.clear();
            }
            match event.kind {
                EventKind::RunPaused { pending, .. }
                    if event.seq >= self.pauses_from
                        && !pending.iter().any(|request| self.decided.contains(request)) =>
                {
                    return Ok(Some(End::Paused(pending)));
                }
                EventKind::RunCompleted { stop_reason, error, .. } => {
                    return Ok(Some(error.map_or(End::Stopped(stop_reason), End::Failed)));
                }
                _ => {}
            }
        }
        Ok(None)
    }

    /// These clients take a stream that just stops for a whole one, so an expiry is an error.
    async fn events(&mut self) -> Result<Vec<Event>, ApiError> {
        let events = match self.expires.map(|expires| expires.millis_since(now())) {
            None => Some(self.reader.next().await),
            Some(0) => None,
            Some(left) => {
                tokio::time::timeout(Duration::from_millis(left), self.reader.next()).await.ok()
            }
        };
        Ok(events.ok_or_else(ApiError::token_expired)??.ok_or(HostError::RunClosed)?)
    }

    pub(super) fn respond(self, app: &App) -> Response {
        let named = [("runstream-run-id", self.reader.run().id.to_string())];
        let expander = self.reader.expander.clone();
        let chunks = stream::unfold(Box::new(self), async |mut follower| {
            let mut chunk = Vec::new();
            while chunk.is_empty() {
                for frame in follower.next().await? {
                    chunk.extend_from_slice(b"data: ");
                    serde_json::to_writer(&mut chunk, &frame).ok()?;
                    chunk.extend_from_slice(b"\n\n");
                }
                if follower.end.is_some() {
                    chunk.extend_from_slice(F::TRAILER);
                }
            }
            Some((Bytes::from(chunk), follower))
        });
        (named, sse::respond(app, expander, None, chunks)).into_response()
    }
}
