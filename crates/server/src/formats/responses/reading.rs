//! Reads a run's log as a response: as it stands, to its end, or as a stream.

use std::time::Duration;

use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures_util::stream;
use runstream_host::{HostError, Tenant};
use runstream_protocol::{ErrorInfo, Event, RunId, Timestamp, api::RunInfo};

use super::{frames::Frames, output::Output};
use crate::{
    auth::now,
    error::ApiError,
    formats::{
        log::{Load, LogReader},
        openai::errors::{error_body, status_of},
    },
    server::App,
    sse,
};

pub(super) struct Reading {
    reader: LogReader,
    pub(super) output: Output,
    /// When the reader's token expires.
    pub(super) expires: Option<Timestamp>,
    /// Present if this reading is the request that the run works for.
    pub(super) owner: Option<RunGuard>,
}

impl Reading {
    pub(super) async fn open(
        tenant: &Tenant,
        run: &RunId,
        load: Load,
        frames: Frames,
    ) -> Result<Self, HostError> {
        let options = tenant.options_of(run).await?;
        let mut reader = LogReader::open(tenant, run, load).await?;
        let output = Output::new(reader.run(), &options, frames);
        if !output.notes.streamed {
            reader = reader.without_replaced_deltas();
        }
        Ok(Self { reader, output, expires: None, owner: None })
    }

    /// As [`Reading::open`], for any request but the one that made the response.
    pub(super) async fn stored(
        tenant: &Tenant,
        run: &RunId,
        load: Load,
        frames: Frames,
    ) -> Result<Self, HostError> {
        let reading = Self::open(tenant, run, load, frames).await?;
        match reading.output.notes.transient {
            true => Err(HostError::UnknownRun(run.clone())),
            false => Ok(reading),
        }
    }

    /// The run as it stood when the reading began.
    pub(super) fn run(&self) -> &RunInfo {
        self.reader.run()
    }

    pub(super) fn has_ended(&self) -> bool {
        self.output.outcome.is_some()
    }

    /// Reads the events that were there when the reading began, and shows `see` those of the response.
    pub(super) async fn catch_up(&mut self, mut see: impl FnMut(Event)) -> Result<(), HostError> {
        while !self.has_ended() && self.reader.cursor() < self.run().last_seq {
            self.advance(&mut see).await?;
        }
        Ok(())
    }

    pub(super) async fn finish(&mut self) -> Result<(), ErrorInfo> {
        while !self.has_ended() {
            self.wait().await?;
        }
        Ok(())
    }

    async fn advance(&mut self, mut see: impl FnMut(Event)) -> Result<(), HostError> {
        for event in self.reader.next().await?.ok_or(HostError::RunClosed)? {
            self.output.read(&event);
            see(event);
            if self.has_ended() {
                break;
            }
        }
        if let Some(owner) = &mut self.owner {
            owner.has_ended = self.reader.is_done();
        }
        Ok(())
    }

    /// Waits for more events, for as long as the reader's token lasts.
    async fn wait(&mut self) -> Result<(), ErrorInfo> {
        let read = match self.expires.map(|expires| expires.millis_since(now())) {
            None => Some(self.advance(drop).await),
            Some(0) => None,
            Some(left) => {
                tokio::time::timeout(Duration::from_millis(left), self.advance(drop)).await.ok()
            }
        };
        read.ok_or_else(|| ApiError::token_expired().error)?.map_err(|it| ApiError::from(it).error)
    }

    /// The response as it stands, with the content of its images.
    pub(super) fn to_json(&self) -> Response {
        self.reader.expander.json_response(self.output.response().to_string())
    }

    /// A reading that cannot go on ends with an `error` frame, since the response has not failed.
    pub(super) fn respond(self, app: &App) -> Response {
        let named = [("runstream-run-id", self.run().id.to_string())];
        let expander = self.reader.expander.clone();
        let chunks = stream::unfold(Some(Box::new(self)), async |reading| {
            let mut reading = reading?;
            loop {
                let chunk = reading.output.items.frames.take();
                if !chunk.is_empty() {
                    return Some((Bytes::from(chunk), Some(reading)));
                }
                if reading.has_ended() {
                    return None;
                }
                if let Err(error) = reading.wait().await {
                    return Some((reading.break_off(&error), None));
                }
            }
        });
        (named, sse::respond(app, expander, None, chunks)).into_response()
    }

    /// The specification has the error's fields at the top, and the clients look under `error`.
    fn break_off(&mut self, error: &ErrorInfo) -> Bytes {
        let mut frame = error_body(status_of(error), error);
        for field in ["code", "message", "param"] {
            frame[field] = frame["error"][field].clone();
        }
        self.output.items.frames.push_unnumbered("error", frame);
        self.output.items.frames.take().into()
    }
}

/// Ends a run when the request that it works for is over: its client has left, or has been given
/// the calls that the run paused for. A run that is not to be stored is deleted.
pub(super) struct RunGuard {
    tenant: Tenant,
    run: RunId,
    is_transient: bool,
    has_ended: bool,
}

impl RunGuard {
    pub(super) fn new(tenant: &Tenant, run: &RunId, is_transient: bool) -> Self {
        Self { tenant: tenant.clone(), run: run.clone(), is_transient, has_ended: false }
    }
}

impl Drop for RunGuard {
    fn drop(&mut self) {
        let has_work = self.is_transient || !self.has_ended;
        let Some(runtime) = tokio::runtime::Handle::try_current().ok().filter(|_| has_work) else {
            return;
        };
        let (tenant, run, is_transient) =
            (self.tenant.clone(), self.run.clone(), self.is_transient);
        runtime.spawn(async move {
            let ended = match is_transient {
                true => tenant.discard_run(&run).await,
                false => tenant.cancel(&run).await.map(drop),
            };
            match ended {
                Ok(()) | Err(HostError::UnknownRun(_)) => {}
                Err(error) => tracing::warn!(run_id = run.as_str(), %error, "response not ended"),
            }
        });
    }
}
