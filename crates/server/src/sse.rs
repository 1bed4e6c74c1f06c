//! Server-sent events that reach their reader at once, through any proxy that heeds its headers.

use std::{
    convert::Infallible,
    pin::Pin,
    task::{Context, Poll},
    time::Duration,
};

use axum::{
    body::Body,
    response::{IntoResponse, Response},
};
use bytes::Bytes;
use futures_util::{Stream, StreamExt, stream};
use runstream_host::{Batch, HostError, Reader};
use runstream_protocol::Timestamp;
use tokio::time::{Instant, Interval, MissedTickBehavior, interval_at};

use crate::{auth::now, caller::Caller, server::App};

const HEARTBEAT: Bytes = Bytes::from_static(b": heartbeat\n\n");

/// What a reader gives, up to the end of the run or the first error.
pub(crate) fn batches(reader: Reader) -> impl Stream<Item = Result<Batch, HostError>> + Send {
    stream::try_unfold(Box::new(reader), async |mut reader| {
        Ok(reader.next().await?.map(|batch| (batch, reader)))
    })
}

/// A run's own events. An error ends the stream; the client comes back, and then hears of it.
pub(crate) fn events(app: &App, caller: &Caller, reader: Reader) -> Response {
    let frames = batches(reader).filter_map(async |batch| batch.ok().as_ref().map(frames));
    respond(app, caller.expires(), frames)
}

/// The host has encoded each event already, so a batch costs one copy and one write.
fn frames(batch: &Batch) -> Bytes {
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

/// Streams whole frames in any format, with heartbeats, until the caller's token `expires`.
pub(crate) fn respond(
    app: &App,
    expires: Option<Timestamp>,
    frames: impl Stream<Item = Bytes> + Send + 'static,
) -> Response {
    let period = app.limits.heartbeat;
    let beating = Beating { frames: Box::pin(frames), timer: heartbeats(period), expires };
    // The first goes with the headers, which some proxies and browsers hold until there is a body.
    let body = stream::iter([HEARTBEAT]).chain(beating).map(Ok::<_, Infallible>);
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

/// The timer is never reset, so a frame costs it nothing.
struct Beating<S> {
    frames: Pin<Box<S>>,
    timer: Interval,
    expires: Option<Timestamp>,
}

impl<S: Stream<Item = Bytes>> Stream for Beating<S> {
    type Item = Bytes;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Bytes>> {
        if self.expires.is_some_and(|expires| expires <= now()) {
            return Poll::Ready(None);
        }
        match self.frames.as_mut().poll_next(cx) {
            Poll::Pending => self.timer.poll_tick(cx).map(|_| Some(HEARTBEAT)),
            frames => frames,
        }
    }
}
