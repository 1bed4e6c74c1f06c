//! Reads a request's body when there is room for it, and only while it comes fast enough.

use std::time::Duration;

use axum::{
    body::{BodyDataStream, HttpBody},
    extract::Request,
};
use bytes::Bytes;
use futures_util::StreamExt;
use tokio::time::{Instant, timeout_at};

use crate::{
    error::{ApiError, Code},
    fairness::{Admission, SMALL_BODY},
};

pub(crate) const MAX_BODY: usize = 32 << 20;
/// A body's deadline moves a second on for each such number of bytes that arrive.
const SLOWEST_RATE: usize = 16 << 10;
/// The same, while another share waits for the room that it has.
const SLOWEST_CONTENDED_RATE: usize = 256 << 10;

/// How a body or a WebSocket's message has come so far.
pub(crate) struct Pace {
    began: Instant,
    timeout: Duration,
    pub(crate) received: usize,
}

impl Pace {
    pub(crate) fn new(timeout: Duration) -> Self {
        Self { began: Instant::now(), timeout, received: 0 }
    }

    /// By when more must come. `reserver` is the caller, if it has reserved room for the body.
    pub(crate) fn deadline(&self, reserver: Option<&Admission>) -> Instant {
        let is_in_the_way =
            self.began.elapsed() >= self.timeout && reserver.is_some_and(Admission::is_contended);
        let rate = if is_in_the_way { SLOWEST_CONTENDED_RATE } else { SLOWEST_RATE };
        let earned = self.began + Duration::from_secs((self.received / rate) as u64);
        earned.min(Instant::now()) + self.timeout
    }
}

/// A body as it arrives.
pub(crate) struct Chunks {
    stream: BodyDataStream,
    pace: Pace,
}

impl Chunks {
    pub(crate) fn new(body: axum::body::Body, timeout: Duration) -> Self {
        Self { stream: body.into_data_stream(), pace: Pace::new(timeout) }
    }

    pub(crate) async fn next(
        &mut self,
        reserver: Option<&Admission>,
    ) -> Result<Option<Bytes>, ApiError> {
        let next = timeout_at(self.pace.deadline(reserver), self.stream.next()).await;
        let next =
            next.map_err(|_| ApiError::new(Code::RequestTimeout, "The body came too slowly."));
        let chunk = next?.transpose();
        let chunk =
            chunk.map_err(|why| ApiError::invalid(format!("The body was cut short: {why}.")))?;
        self.pace.received += chunk.as_ref().map_or(0, Bytes::len);
        Ok(chunk)
    }
}

/// The whole body. The caller, which must have been extracted, then has its turn to work on it.
pub(super) async fn read(request: Request, timeout: Duration) -> Result<Vec<u8>, ApiError> {
    let too_large = || ApiError::new(Code::BodyTooLarge, "The body is over the limit of 32 MiB.");
    let admission = request.extensions().get::<Admission>().cloned();
    let admission = admission.ok_or_else(|| ApiError::forbidden("This route has no caller."))?;
    let declared = request.body().size_hint().exact().map(|size| size as usize);
    if declared.is_some_and(|size| size > MAX_BODY) {
        return Err(too_large());
    }
    admission.leave();
    let mut chunks = Chunks::new(request.into_body(), timeout);
    let (mut bytes, mut reserved) = (Vec::new(), None);
    loop {
        if reserved.is_none() && declared.unwrap_or(bytes.len()) > SMALL_BODY {
            reserved = Some(admission.reserve(declared.unwrap_or(MAX_BODY)).await);
            bytes.reserve_exact(declared.unwrap_or(0));
            chunks.pace = Pace::new(timeout);
        }
        match chunks.next(reserved.as_ref().map(|_| &admission)).await? {
            Some(chunk) if bytes.len() + chunk.len() > MAX_BODY => return Err(too_large()),
            Some(chunk) => bytes.extend_from_slice(&chunk),
            None => break,
        }
    }
    admission.enter(bytes.len(), reserved).await;
    Ok(bytes)
}
