//! Reads a run's log through a format, as far as one response goes.

use std::time::Duration;

use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures_util::stream;
use runstream_host::{HostError, Reader, Tenant};
use runstream_protocol::{
    ErrorInfo, Event, EventKind, InputRequest, RunId, StopReason, Timestamp, api::RunStatus,
};
use serde_json::Value;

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
}

/// Cancels a run when its response is dropped before the end.
pub(super) struct Leash(Option<(Tenant, RunId)>);

impl Leash {
    pub(super) fn new(tenant: &Tenant, run: &RunId) -> Self {
        Self(Some((tenant.clone(), run.clone())))
    }
}

impl Drop for Leash {
    fn drop(&mut self) {
        if let (Some((tenant, run)), Ok(runtime)) =
            (self.0.take(), tokio::runtime::Handle::try_current())
        {
            runtime.spawn(async move {
                if let Err(error) = tenant.cancel(&run).await {
                    tracing::warn!(run_id = run.as_str(), %error, "abandoned run not cancelled");
                }
            });
        }
    }
}

/// One response's way through a log.
pub(super) struct Follower<F> {
    reader: Reader,
    format: F,
    /// The client has the frames of the events up to this one.
    pub(super) after: u64,
    /// The response ends at the first pause from this `seq` on. Earlier ones have been answered.
    pub(super) pauses_from: u64,
    pub(super) expires: Option<Timestamp>,
    pub(super) leash: Option<Leash>,
    /// The client cannot come back, so the leash holds even when the response ends first.
    pub(super) is_only_response: bool,
    has_begun: bool,
    pub(super) end: Option<End>,
}

impl<F: Format> Follower<F> {
    /// `reader` is at the start of the log.
    pub(super) fn new(reader: Reader, format: F) -> Self {
        let run = reader.run();
        Self {
            pauses_from: run.last_seq + u64::from(run.status != RunStatus::Paused),
            reader,
            format,
            after: 0,
            expires: None,
            leash: None,
            is_only_response: false,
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
            let has_ended = self.reader.is_done();
            if let Some(leash) = self.leash.as_mut().filter(|_| has_ended || !self.is_only_response)
            {
                leash.0 = None;
            }
            (self.end, self.leash) = (Some(end), None);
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
                EventKind::RunPaused { pending, .. } if event.seq >= self.pauses_from => {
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
        let batch = match self.expires.map(|expires| expires.millis_since(now())) {
            None => Some(self.reader.next().await),
            Some(0) => None,
            Some(left) => {
                tokio::time::timeout(Duration::from_millis(left), self.reader.next()).await.ok()
            }
        };
        let batch = batch.ok_or_else(ApiError::token_expired)??.ok_or(HostError::RunClosed)?;
        let events = batch.iter().map(|(_, json)| serde_json::from_slice(json));
        let damaged = |error| HostError::Store(format!("The run's log cannot be read: {error}."));
        Ok(events.collect::<Result<_, _>>().map_err(damaged)?)
    }

    pub(super) fn respond(self, app: &App) -> Response {
        let named = [("runstream-run-id", self.reader.run().id.to_string())];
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
        (named, sse::respond(app, None, chunks)).into_response()
    }
}
