//! Gets each event of a run once and in order, whatever the network does.

use std::{
    collections::VecDeque,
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
    Method, StatusCode,
    header::{ACCEPT, CONTENT_TYPE},
};
use runstream_protocol::{Event, RunId};
use serde::Deserialize;
use sse_stream::SseByteStream;
use tokio::time::{Instant, sleep};

use crate::{
    ClientError,
    transport::{Transport, within},
};

/// The interval between heartbeats, if a proxy has dropped the header that gives it.
const USUAL_HEARTBEAT: Duration = Duration::from_secs(15);

/// The events asked for in one poll. A full page is followed by the next at once.
const PAGE: usize = 1_000;

/// How a [`RemoteRun`](crate::RemoteRun) is getting its events.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Connection {
    /// As they happen.
    Streaming,
    /// By asking at intervals, because the stream keeps failing.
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

/// An event stream that has begun to deliver.
struct Feed {
    events: BoxStream<'static, Result<Event, ClientError>>,
    opened: Instant,
    silence: Duration,
}

/// `None` says that the run has ended and has no later event.
type Opening = BoxFuture<'static, Result<Option<Feed>, ClientError>>;

type Polled = BoxFuture<'static, Result<EventPage, ClientError>>;

enum Mode {
    Opening(Opening),
    Streaming(Feed),
    Polling { probe: Opening, page: Polled },
    Ended,
}

#[derive(Deserialize)]
struct EventPage {
    events: Vec<Event>,
    done: bool,
}

pub(crate) struct Link {
    transport: Arc<Transport>,
    run: RunId,
    cursor: u64,
    polled: VecDeque<Event>,
    mode: Mode,
    /// Streams that have failed since one last worked.
    failures: usize,
    listener: Listener,
    reported: Option<Connection>,
}

impl Link {
    pub(crate) fn new(transport: Arc<Transport>, run: RunId, cursor: u64, to: Listener) -> Self {
        let (mode, polled) = (Mode::Ended, VecDeque::new());
        let link = Self {
            transport,
            run,
            cursor,
            polled,
            mode,
            failures: 0,
            listener: to,
            reported: None,
        };
        Self { mode: Mode::Opening(link.open(Duration::ZERO)), ..link }
    }

    /// The next event, or an error that trying again would not mend.
    pub(crate) async fn next(&mut self) -> Result<Option<Event>, ClientError> {
        loop {
            let event = match (self.polled.pop_front(), &mut self.mode) {
                (Some(event), _) => Some(event),
                (None, Mode::Ended) => return Ok(None),
                (None, Mode::Opening(opening)) => {
                    match opening.await {
                        Ok(feed) => self.stream_from(feed),
                        Err(error) => self.stream_failed(error)?,
                    }
                    None
                }
                (None, Mode::Streaming(feed)) => match feed.next(self.cursor).await {
                    Ok(event) => {
                        self.failures = 0;
                        Some(event)
                    }
                    Err(error) => {
                        // Only heartbeats could have kept it open for so long.
                        if feed.opened.elapsed() > 2 * feed.silence {
                            self.failures = 0;
                        }
                        self.stream_failed(error)?;
                        None
                    }
                },
                (None, Mode::Polling { probe, page }) => {
                    tokio::select! {
                        page = page => self.take_page(page)?,
                        probed = probe => self.take_probe(probed),
                    }
                    None
                }
            };
            if let Some(event) = event.filter(|event| event.seq > self.cursor) {
                self.cursor = event.seq;
                return Ok(Some(event));
            }
        }
    }

    fn open(&self, delay: Duration) -> Opening {
        let (transport, run, cursor) = (self.transport.clone(), self.run.clone(), self.cursor);
        async move {
            sleep(delay).await;
            Feed::open(&transport, &run, cursor).await
        }
        .boxed()
    }

    fn stream_from(&mut self, feed: Option<Feed>) {
        self.mode = feed.map_or(Mode::Ended, Mode::Streaming);
        self.report(Connection::Streaming);
    }

    fn stream_failed(&mut self, error: ClientError) -> Result<(), ClientError> {
        if !error.is_transient() {
            return Err(error);
        }
        let delay = self.transport.timing.reconnect_delays.get(self.failures).copied();
        self.failures += 1;
        match delay {
            Some(delay) => self.mode = Mode::Opening(self.open(delay)),
            None => {
                let page = self.poll(self.cursor, Duration::ZERO);
                self.mode = Mode::Polling { probe: self.probe(), page };
            }
        }
        self.report(Connection::Lost { error, retry_in: delay.unwrap_or_default() });
        Ok(())
    }

    fn probe(&self) -> Opening {
        let timing = &self.transport.timing;
        self.open(timing.reconnect_delays.last().copied().unwrap_or(timing.poll_interval))
    }

    fn take_probe(&mut self, probed: Result<Option<Feed>, ClientError>) {
        let next = self.probe();
        match (probed, &mut self.mode) {
            (Ok(feed), _) => self.stream_from(feed),
            (Err(_), Mode::Polling { probe, .. }) => *probe = next,
            (Err(_), _) => {}
        }
    }

    fn poll(&self, after: u64, pause: Duration) -> Polled {
        let (transport, query) =
            (self.transport.clone(), [("after", after), ("limit", PAGE as u64)]);
        let request =
            transport.request(Method::GET, &["runs", self.run.as_str(), "events"], &query);
        async move {
            sleep(pause).await;
            transport.once(request).await
        }
        .boxed()
    }

    fn take_page(&mut self, page: Result<EventPage, ClientError>) -> Result<(), ClientError> {
        let interval = self.transport.timing.poll_interval;
        let mut behind = false;
        match page {
            Ok(page) => {
                self.report(Connection::Polling);
                behind = page.events.len() == PAGE;
                self.polled = page.events.into();
                if page.done {
                    self.mode = Mode::Ended;
                }
            }
            Err(error) if error.is_transient() => {
                self.report(Connection::Lost { error, retry_in: interval });
            }
            Err(error) => return Err(error),
        }
        let after = self.polled.back().map_or(self.cursor, |event| event.seq);
        let next = self.poll(after, if behind { Duration::ZERO } else { interval });
        if let Mode::Polling { page, .. } = &mut self.mode {
            *page = next;
        }
        Ok(())
    }

    fn report(&mut self, now: Connection) {
        let same = self.reported.as_ref().map(discriminant) == Some(discriminant(&now));
        let news = !same || matches!(now, Connection::Lost { .. });
        if let Some(listener) = self.listener.get().filter(|_| news) {
            listener(&now);
        }
        self.reported = Some(now);
    }
}

impl Feed {
    /// Waits for the first bytes too, which the server sends at once and a buffering proxy holds.
    async fn open(
        transport: &Transport,
        run: &RunId,
        after: u64,
    ) -> Result<Option<Self>, ClientError> {
        let request = transport.request(Method::GET, &["runs", run.as_str(), "events"], &());
        let request = request.header(ACCEPT, "text/event-stream").header("last-event-id", after);
        let mut response = transport.open(request).await?;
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
        let events = frames.try_filter_map(|frame| async move {
            let event = frame.data.map(|data| serde_json::from_str(&data));
            event.transpose().map_err(ClientError::unreadable)
        });
        Ok(Some(Self { events: events.boxed(), opened: Instant::now(), silence }))
    }

    /// The event that follows `cursor`.
    async fn next(&mut self, cursor: u64) -> Result<Event, ClientError> {
        loop {
            match self.events.try_next().await? {
                Some(event) if event.seq <= cursor => {}
                Some(event) if event.seq == cursor + 1 => return Ok(event),
                Some(_) => return Err(ClientError::lost("the stream skipped an event")),
                None => return Err(ClientError::lost("the stream ended before the run")),
            }
        }
    }
}
