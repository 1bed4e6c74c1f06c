//! Server-sent events that reach their reader at once, through any proxy that heeds its headers.

use std::{
    io::Write,
    pin::Pin,
    task::{Context, Poll, ready},
    time::Duration,
};

use axum::{
    body::Body,
    response::{IntoResponse, Response},
};
use bytes::Bytes;
use futures_util::{Stream, StreamExt, stream};
use runstream_host::{Batch, HostError, Reader, SessionBatch, SessionReader};
use runstream_protocol::Timestamp;
use tokio::time::{Instant, Interval, MissedTickBehavior, interval_at};

use crate::{
    auth::now,
    caller::Caller,
    references::{Expander, Pieces},
    server::App,
};

const HEARTBEAT: Bytes = Bytes::from_static(b": heartbeat\n\n");

/// What a reader gives, up to the end of the run or the first error.
pub(crate) fn batches(reader: Reader) -> impl Stream<Item = Result<Batch, HostError>> + Send {
    stream::try_unfold(Box::new(reader), async |mut reader| {
        Ok(reader.next().await?.map(|batch| (batch, reader)))
    })
}

/// What a reader gives, up to the session's deletion or the first error.
pub(crate) fn session_batches(
    reader: SessionReader,
) -> impl Stream<Item = Result<SessionBatch, HostError>> + Send {
    stream::try_unfold(Box::new(reader), async |mut reader| {
        Ok(reader.next().await?.map(|batch| (batch, reader)))
    })
}

/// A run's own events. An error ends the stream; the client comes back, and then hears of it.
pub(crate) fn run_events(app: &App, caller: &Caller, reader: Reader) -> Response {
    let frames = batches(reader).filter_map(async |batch| batch.ok().as_ref().map(run_frames));
    respond(app, caller.expander(), caller.expires(), frames)
}

/// A session's entries. An error ends the stream, as it does a run's.
pub(crate) fn session_events(app: &App, caller: &Caller, reader: SessionReader) -> Response {
    let frames =
        session_batches(reader).filter_map(async |batch| batch.ok().as_ref().map(session_frames));
    respond(app, caller.expander(), caller.expires(), frames)
}

/// The host has encoded each event already, so a batch costs one copy and one write.
fn run_frames(batch: &Batch) -> Bytes {
    const FRAMING: usize = "id: 18446744073709551615\ndata: \n\n".len();
    let mut frames = Vec::with_capacity(batch.byte_len() + batch.len() * FRAMING);
    for (seq, json) in batch.iter() {
        frames.extend_from_slice(b"id: ");
        frames.extend_from_slice(itoa::Buffer::new().format(seq).as_bytes());
        frames.extend_from_slice(b"\ndata: ");
        frames.extend_from_slice(json);
        frames.extend_from_slice(b"\n\n");
    }
    frames.into()
}

fn session_frames(batch: &SessionBatch) -> Bytes {
    const USUAL_FRAMING: usize = 64;
    let mut frames = Vec::with_capacity(batch.byte_len() + batch.len() * USUAL_FRAMING);
    for (cursor, json) in batch.iter() {
        // Writing to a vector cannot fail.
        let _ = write!(frames, "id: {cursor}\ndata: ");
        frames.extend_from_slice(json);
        frames.extend_from_slice(b"\n\n");
    }
    frames.into()
}

/// Streams whole frames in any format, with heartbeats, until the caller's token `expires`.
pub(crate) fn respond(
    app: &App,
    expander: Expander,
    expires: Option<Timestamp>,
    frames: impl Stream<Item = Bytes> + Send + 'static,
) -> Response {
    let period = app.limits.heartbeat;
    let body = EventStream {
        frames: Box::pin(frames),
        expander,
        pieces: None,
        timer: heartbeats(period),
        expires,
    };
    // The first goes with the headers, which some proxies and browsers hold until there is a body.
    let body = stream::iter([Ok(HEARTBEAT)]).chain(body);
    let headers = [
        ("content-type", "text/event-stream"),
        ("cache-control", "no-store, no-cache, no-transform"),
        ("x-accel-buffering", "no"),
    ];
    let period = [("runstream-heartbeat-ms", period.as_millis().to_string())];
    (headers, period, Body::from_stream(body)).into_response()
}

pub(crate) fn heartbeats(period: Duration) -> Interval {
    let mut timer = interval_at(Instant::now() + period, period);
    timer.set_missed_tick_behavior(MissedTickBehavior::Delay);
    timer
}

/// Frames with their references expanded, and heartbeats between them.
struct EventStream<S> {
    frames: Pin<Box<S>>,
    expander: Expander,
    /// The rest of the frames that are going out. Nothing may come between these.
    pieces: Option<Pieces>,
    /// It is never reset, so a frame costs it nothing.
    timer: Interval,
    expires: Option<Timestamp>,
}

impl<S: Stream<Item = Bytes>> Stream for EventStream<S> {
    type Item = Result<Bytes, HostError>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        if self.expires.is_some_and(|expires| expires <= now()) {
            return Poll::Ready(None);
        }
        loop {
            if let Some(pieces) = &mut self.pieces {
                match ready!(pieces.poll_next_unpin(cx)) {
                    None => self.pieces = None,
                    piece => return Poll::Ready(piece),
                }
            }
            let frames = match self.frames.as_mut().poll_next(cx) {
                Poll::Pending => return self.timer.poll_tick(cx).map(|_| Some(Ok(HEARTBEAT))),
                Poll::Ready(None) => return Poll::Ready(None),
                Poll::Ready(Some(frames)) => frames,
            };
            self.pieces = self.expander.expand(&frames);
            if self.pieces.is_none() {
                return Poll::Ready(Some(Ok(frames)));
            }
        }
    }
}
