//! The event stream that answers one HTTP request.

use std::{
    collections::VecDeque,
    io,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use futures_util::{Stream, StreamExt, stream};
use reqwest::Response;
use rmcp::{
    model::{RequestId, ServerJsonRpcMessage},
    transport::streamable_http_client::SseError,
};
use serde_json::Value;
use sse_stream::{Sse, SseStream};

use super::{
    fault::{Fault, MAX_MESSAGE_BYTES},
    http::{Events, FIRST_RETRY, STREAM_RETRIES, Target, outcome_for},
    message::{self, Incoming},
};

/// The longest wait before a stream is picked up that a server can ask for.
const LONGEST_RETRY: Duration = Duration::from_secs(30);

/// The events of a response. The parser has no limit of its own.
pub(super) fn parse(response: Response) -> Events {
    let unparsed = Arc::new(AtomicUsize::new(0));
    let count = unparsed.clone();
    // A server may leave out the blank line after its last event.
    let bytes = response.bytes_stream().chain(stream::iter([Ok("\n\n".into())]));
    let bytes = bytes.map(move |piece| {
        let piece = piece.map_err(io::Error::other)?;
        match count.fetch_add(piece.len(), Ordering::Relaxed) + piece.len() {
            ..=MAX_MESSAGE_BYTES => Ok(piece),
            _ => Err(io::Error::from(io::ErrorKind::FileTooLarge)),
        }
    });
    let events = SseStream::from_bytes_stream(bytes);
    events.inspect(move |_| unparsed.store(0, Ordering::Relaxed)).boxed()
}

/// Passes on the server's requests and notifications, and ends with exactly one answer.
pub(super) struct EventStream {
    request: RequestId,
    events: Events,
    target: Target,
    last_event: Option<String>,
    retry_after: Option<Duration>,
    /// Tries to pick the stream up since its last event.
    tries: usize,
    is_resumed: bool,
    is_answered: bool,
    ready: VecDeque<ServerJsonRpcMessage>,
}

impl EventStream {
    pub(super) fn new(request: RequestId, events: Events, target: Target) -> Self {
        Self {
            request,
            events,
            target,
            last_event: None,
            retry_after: None,
            tries: 0,
            is_resumed: false,
            is_answered: false,
            ready: VecDeque::new(),
        }
    }

    /// The events have no ids, so that the MCP client does not pick the stream up as well.
    pub(super) fn into_events(self) -> impl Stream<Item = Result<Sse, SseError>> {
        stream::unfold(self, |mut this| async move {
            let data = serde_json::to_string(&this.next().await?).ok()?;
            Some((Ok(Sse::default().data(data)), this))
        })
    }

    async fn next(&mut self) -> Option<ServerJsonRpcMessage> {
        while self.ready.is_empty() {
            match self.events.next().await {
                // Reading to the end frees the connection for another request.
                Some(Ok(_)) if self.is_answered => {}
                _ if self.is_answered => return None,
                Some(Ok(event)) => self.take(event),
                Some(Err(SseError::Body(cause))) if is_too_large(&*cause) => {
                    self.answer(Err(Fault::too_large()));
                }
                Some(Err(SseError::Body(_))) | None => self.resume().await,
                Some(Err(error)) => {
                    let why = format!("it is not an event stream ({error})");
                    self.answer(Err(Fault::Unreadable(why)));
                }
            }
        }
        self.ready.pop_front()
    }

    fn take(&mut self, event: Sse) {
        self.tries = 0;
        self.last_event = event.id.or(self.last_event.take());
        self.retry_after = event.retry.map(Duration::from_millis).or(self.retry_after);
        let is_message = matches!(event.event.as_deref(), None | Some("" | "message" | "error"));
        let Some(data) = event.data.filter(|data| is_message && !data.trim().is_empty()) else {
            return;
        };
        for incoming in message::read(&self.target.without_token(data.as_bytes())) {
            match incoming {
                Incoming::Call(call) => self.ready.extend(call.map(|call| *call)),
                // Some servers play back the events of all their streams.
                Incoming::Reply(reply)
                    if self.is_resumed
                        && reply.id.is_some_and(|id| RequestId::Number(id) != self.request) => {}
                Incoming::Reply(reply) => return self.answer(outcome_for(&self.request, reply)),
            }
        }
    }

    /// Asks for the events that were missed, which does not run the request again.
    async fn resume(&mut self) {
        while self.last_event.is_some() && self.tries < STREAM_RETRIES {
            let wait = self.retry_after.unwrap_or(FIRST_RETRY * (1 << self.tries));
            tokio::time::sleep(wait.min(LONGEST_RETRY)).await;
            self.tries += 1;
            if let Ok(events) = self.target.clone().events(self.last_event.clone()).await {
                (self.events, self.is_resumed) = (events, true);
                return;
            }
        }
        self.events = stream::empty().boxed();
        self.answer(Err(Fault::Lost("its response ended before the reply".into())));
    }

    fn answer(&mut self, outcome: Result<Value, Fault>) {
        self.is_answered = true;
        self.ready.push_back(message::answer(self.request.clone(), outcome));
    }
}

fn is_too_large(cause: &(dyn std::error::Error + 'static)) -> bool {
    cause.downcast_ref::<io::Error>().is_some_and(|it| it.kind() == io::ErrorKind::FileTooLarge)
}
