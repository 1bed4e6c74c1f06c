//! A stream of server-sent events that connects again on the client's schedule.

use std::{
    mem::discriminant,
    sync::{Arc, OnceLock},
    time::Duration,
};

use futures_util::{
    FutureExt, StreamExt, TryStreamExt,
    future::BoxFuture,
    stream::{self, BoxStream},
};
use reqwest::{
    RequestBuilder, StatusCode,
    header::{ACCEPT, CONTENT_TYPE},
};
use sse_stream::SseByteStream;
use tokio::time::{Instant, sleep};

use crate::{
    ClientError,
    transport::{Transport, within},
};

/// The interval between heartbeats, if a proxy has dropped the header that gives it.
const USUAL_HEARTBEAT: Duration = Duration::from_secs(15);

/// How a [`RemoteRun`](crate::RemoteRun) or a [`RemoteSession`](crate::RemoteSession) is getting
/// its events.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Connection {
    /// As they happen.
    Streaming,
    /// By asking at intervals, because the run's stream keeps failing.
    Polling,
    /// Not at all, for now. Each failed attempt is reported.
    #[non_exhaustive]
    Lost {
        /// Why.
        error: ClientError,
        /// The wait before the next attempt.
        retry_in: Duration,
    },
}

pub(crate) type Listener = Arc<OnceLock<Box<dyn Fn(&Connection) + Send + Sync>>>;

pub(crate) enum Received {
    /// The response has begun.
    Opened,
    Frame {
        id: Option<String>,
        data: String,
    },
    /// The server says that there will be no more.
    Finished,
}

enum State {
    Connecting(BoxFuture<'static, Result<Option<Response>, ClientError>>),
    Open(Response),
}

pub(crate) struct EventSource {
    transport: Arc<Transport>,
    state: State,
    /// Connections that have failed since one last worked.
    failures: usize,
    listener: Listener,
    reported: Option<Connection>,
}

impl EventSource {
    pub(crate) fn new(
        transport: Arc<Transport>,
        request: RequestBuilder,
        listener: Listener,
    ) -> Self {
        let state = connect(transport.clone(), request, Duration::ZERO);
        Self { transport, state, failures: 0, listener, reported: None }
    }

    /// After an error, it must be told to [`reconnect`](Self::reconnect) before it is read again.
    /// Nothing is lost if the wait is abandoned.
    pub(crate) async fn next(&mut self) -> Result<Received, ClientError> {
        match &mut self.state {
            State::Connecting(connecting) => {
                let response = connecting.await?;
                self.report(Connection::Streaming);
                let Some(response) = response else { return Ok(Received::Finished) };
                self.state = State::Open(response);
                Ok(Received::Opened)
            }
            State::Open(response) => {
                let next = response.frames.next().await;
                next.unwrap_or_else(|| Err(ClientError::lost("the stream ended early")))
            }
        }
    }

    /// Starts the schedule of delays afresh. A connection that only repeats frames is no progress.
    pub(crate) fn note_progress(&mut self) {
        self.failures = 0;
    }

    /// Sends `request` after the schedule's next delay, which it gives. Once the schedule is used
    /// up, the last delay is repeated.
    pub(crate) fn reconnect(&mut self, request: RequestBuilder) -> Duration {
        // Only heartbeats could have kept it open for so long.
        if matches!(&self.state, State::Open(open) if open.since.elapsed() > 2 * open.silence) {
            self.note_progress();
        }
        let timing = &self.transport.timing;
        let delay = timing.reconnect_delays.get(self.failures).or(timing.reconnect_delays.last());
        let delay = delay.copied().unwrap_or(timing.poll_interval);
        self.failures += 1;
        self.state = connect(self.transport.clone(), request, delay);
        delay
    }

    /// Whether an attempt has failed after each delay of the schedule.
    pub(crate) fn keeps_failing(&self) -> bool {
        self.failures > self.transport.timing.reconnect_delays.len()
    }

    /// Tells the listener of a change, and of each loss.
    pub(crate) fn report(&mut self, now: Connection) {
        let is_same = self.reported.as_ref().map(discriminant) == Some(discriminant(&now));
        let is_news = !is_same || matches!(now, Connection::Lost { .. });
        if let Some(listener) = self.listener.get().filter(|_| is_news) {
            listener(&now);
        }
        self.reported = Some(now);
    }
}

fn connect(transport: Arc<Transport>, request: RequestBuilder, delay: Duration) -> State {
    let connecting = async move {
        sleep(delay).await;
        Response::open(&transport, request).await
    };
    State::Connecting(connecting.boxed())
}

/// An event stream that has begun to deliver.
struct Response {
    frames: BoxStream<'static, Result<Received, ClientError>>,
    since: Instant,
    /// How long it may be silent before it is taken for dead.
    silence: Duration,
}

impl Response {
    /// Waits for the first bytes too, which the server sends at once and a buffering proxy holds.
    async fn open(
        transport: &Transport,
        request: RequestBuilder,
    ) -> Result<Option<Self>, ClientError> {
        let mut response = transport.open(request.header(ACCEPT, "text/event-stream")).await?;
        if response.status() == StatusCode::NO_CONTENT {
            return Ok(None);
        }
        let header = |name: &str| response.headers().get(name)?.to_str().ok();
        if !header(CONTENT_TYPE.as_str()).is_some_and(|it| it.starts_with("text/event-stream")) {
            return Err(ClientError::lost("the response is not an event stream"));
        }
        let heartbeat = header("runstream-heartbeat-ms").and_then(|ms| ms.parse::<u32>().ok());
        let heartbeat = heartbeat.map_or(USUAL_HEARTBEAT, |ms| Duration::from_millis(ms.into()));
        let silence = heartbeat * 5 / 2;
        let first = within(transport.timing.timeout, response.chunk()).await?;
        let rest = stream::try_unfold(response, move |mut response| async move {
            let chunk = within(silence, response.chunk()).await?;
            Ok::<_, ClientError>(chunk.map(|chunk| (chunk, response)))
        });
        let frames = SseByteStream::new(stream::iter(first.map(Ok)).chain(rest));
        let frames = frames.map_err(|error| match error {
            sse_stream::Error::Body(cause) => {
                cause.downcast().map_or_else(ClientError::lost, |cause| *cause)
            }
            other => ClientError::lost(other),
        });
        let frames = frames.try_filter_map(|frame| async move {
            Ok(frame.data.map(|data| Received::Frame { id: frame.id, data }))
        });
        Ok(Some(Self { frames: frames.boxed(), since: Instant::now(), silence }))
    }
}
