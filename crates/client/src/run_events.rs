//! Gets each event of a run once and in order, whatever the network does.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use futures_util::{FutureExt, future::BoxFuture};
use reqwest::{Method, RequestBuilder};
use runstream_protocol::{Event, RunId};
use serde::Deserialize;
use tokio::time::sleep;

use crate::{
    ClientError, Connection,
    event_source::{EventSource, Listener, Received},
    transport::Transport,
};

/// The events asked for in one poll. A full page is followed by the next at once.
const PAGE: usize = 1_000;

#[derive(Deserialize)]
struct EventPage {
    events: Vec<Event>,
    done: bool,
}

pub(crate) struct RunEvents {
    transport: Arc<Transport>,
    run: RunId,
    source: EventSource,
    /// The next page, while the stream keeps failing.
    poll: Option<BoxFuture<'static, Result<EventPage, ClientError>>>,
    /// Received, and not yet given.
    ready: VecDeque<Event>,
    /// The `seq` of the last event received.
    cursor: u64,
    is_finished: bool,
}

fn stream_request(transport: &Transport, run: &RunId, after: u64) -> RequestBuilder {
    let request = transport.request(Method::GET, &["runs", run.as_str(), "events"], &());
    request.header("last-event-id", after)
}

impl RunEvents {
    pub(crate) fn new(transport: Arc<Transport>, run: RunId, after: u64, to: Listener) -> Self {
        let request = stream_request(&transport, &run, after);
        Self {
            source: EventSource::new(transport.clone(), request, to),
            transport,
            run,
            poll: None,
            ready: VecDeque::new(),
            cursor: after,
            is_finished: false,
        }
    }

    /// The next event, or an error that trying again would not mend.
    pub(crate) async fn next(&mut self) -> Result<Option<Event>, ClientError> {
        while self.ready.is_empty() && !self.is_finished {
            let received = match &mut self.poll {
                None => self.source.next().await,
                Some(poll) => tokio::select! {
                    received = self.source.next() => received,
                    page = poll => {
                        self.take_page(page)?;
                        continue;
                    }
                },
            };
            if let Err(error) = received.and_then(|received| self.take(received)) {
                self.stream_failed(error)?;
            }
        }
        Ok(self.ready.pop_front())
    }

    fn take(&mut self, received: Received) -> Result<(), ClientError> {
        match received {
            Received::Opened => self.poll = None,
            Received::Finished => self.is_finished = true,
            Received::Frame { data, .. } => {
                let event: Event = serde_json::from_str(&data).map_err(ClientError::unreadable)?;
                if event.seq > self.cursor.saturating_add(1) {
                    return Err(ClientError::lost("the stream skipped an event"));
                }
                if self.keep_if_new(event) {
                    self.source.note_progress();
                }
            }
        }
        Ok(())
    }

    fn keep_if_new(&mut self, event: Event) -> bool {
        let is_new = event.seq > self.cursor;
        if is_new {
            self.cursor = event.seq;
            self.ready.push_back(event);
        }
        is_new
    }

    /// While pages are polled, it is they that say how the connection stands.
    fn stream_failed(&mut self, error: ClientError) -> Result<(), ClientError> {
        let is_polling = self.poll.is_some();
        if !is_polling && !error.is_transient() {
            return Err(error);
        }
        let request = stream_request(&self.transport, &self.run, self.cursor);
        let mut retry_in = self.source.reconnect(request);
        if !is_polling {
            if self.source.keeps_failing() {
                retry_in = Duration::ZERO;
                self.poll_after(retry_in);
            }
            self.source.report(Connection::Lost { error, retry_in });
        }
        Ok(())
    }

    fn poll_after(&mut self, delay: Duration) {
        let transport = self.transport.clone();
        let query = [("after", self.cursor), ("limit", PAGE as u64)];
        let request =
            transport.request(Method::GET, &["runs", self.run.as_str(), "events"], &query);
        let poll = async move {
            sleep(delay).await;
            transport.once(request).await
        };
        self.poll = Some(poll.boxed());
    }

    fn take_page(&mut self, page: Result<EventPage, ClientError>) -> Result<(), ClientError> {
        let mut delay = self.transport.timing.poll_interval;
        match page {
            Ok(page) => {
                self.source.report(Connection::Polling);
                if page.events.len() == PAGE {
                    delay = Duration::ZERO;
                }
                for event in page.events {
                    self.keep_if_new(event);
                }
                self.is_finished = page.done;
            }
            Err(error) if error.is_transient() => {
                self.source.report(Connection::Lost { error, retry_in: delay });
            }
            Err(error) => return Err(error),
        }
        self.poll_after(delay);
        Ok(())
    }
}
