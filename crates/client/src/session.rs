//! Follows a session's stream, whatever the network does.

use std::{
    fmt,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
};

use futures_util::{
    Stream, StreamExt,
    stream::{self, BoxStream, Fuse, FusedStream},
};
use reqwest::{Method, RequestBuilder};
use runstream_protocol::{SessionId, api::SessionEvent};

use crate::{
    ClientError, Connection,
    event_source::{EventSource, Listener, Received},
    transport::Transport,
};

/// An entry, and the cursor from which a later stream would go on.
type Entry = (String, SessionEvent);

/// A session on a server: a stream of its entries, each once, in order and with its cursor. It
/// reconnects by itself, and ends after `session_deleted`.
///
/// A refusal, such as 401, 403 or 404, is an `Err` that ends the stream. A run that fails is not.
#[must_use = "a stream does nothing until it is read"]
pub struct RemoteSession {
    id: SessionId,
    listener: Listener,
    entries: Fuse<BoxStream<'static, Result<Entry, ClientError>>>,
}

impl RemoteSession {
    pub(crate) fn new(transport: Arc<Transport>, id: SessionId, cursor: Option<String>) -> Self {
        let listener = Listener::default();
        let request = request(&transport, &id, cursor.as_deref());
        let source = EventSource::new(transport.clone(), request, listener.clone());
        let reader = Reader { transport, id: id.clone(), cursor, source, is_deleted: false };
        let entries = stream::try_unfold(Box::new(reader), |mut reader| async {
            Ok(reader.next().await?.map(|entry| (entry, reader)))
        });
        Self { id, listener, entries: entries.boxed().fuse() }
    }

    /// Names the session.
    pub fn id(&self) -> &SessionId {
        &self.id
    }

    /// Has `listener` told of each change in the connection, as the stream is read. A stream has
    /// one listener, the first that it is given.
    pub fn on_connection(self, listener: impl Fn(&Connection) + Send + Sync + 'static) -> Self {
        self.listener.get_or_init(|| Box::new(listener));
        self
    }

    /// The next cursor and entry, as `StreamExt::next` gives them. No entry is lost if the wait is
    /// abandoned.
    pub async fn next(&mut self) -> Option<Result<(String, SessionEvent), ClientError>> {
        self.entries.next().await
    }
}

impl Stream for RemoteSession {
    type Item = Result<(String, SessionEvent), ClientError>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.entries.poll_next_unpin(cx)
    }
}

impl FusedStream for RemoteSession {
    fn is_terminated(&self) -> bool {
        self.entries.is_terminated()
    }
}

impl fmt::Debug for RemoteSession {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RemoteSession").field("id", &self.id).finish_non_exhaustive()
    }
}

/// Cursors are opaque, so repeats could not be told from news. The cursor therefore goes in the
/// query, which no proxy drops.
fn request(transport: &Transport, id: &SessionId, cursor: Option<&str>) -> RequestBuilder {
    transport.request(Method::GET, &["sessions", id.as_str(), "events"], &[("after", cursor)])
}

struct Reader {
    transport: Arc<Transport>,
    id: SessionId,
    cursor: Option<String>,
    source: EventSource,
    is_deleted: bool,
}

impl Reader {
    async fn next(&mut self) -> Result<Option<Entry>, ClientError> {
        while !self.is_deleted {
            match self.source.next().await {
                Ok(Received::Opened) => {}
                Ok(Received::Finished) => break,
                Ok(Received::Frame { id, data }) => {
                    let entry = serde_json::from_str(&data).map_err(ClientError::unreadable)?;
                    self.source.note_progress();
                    self.cursor = id.or(self.cursor.take());
                    self.is_deleted = matches!(entry, SessionEvent::SessionDeleted { .. });
                    return Ok(Some((self.cursor.clone().unwrap_or_default(), entry)));
                }
                Err(error) if error.is_transient() => {
                    let request = request(&self.transport, &self.id, self.cursor.as_deref());
                    let retry_in = self.source.reconnect(request);
                    self.source.report(Connection::Lost { error, retry_in });
                }
                Err(error) => return Err(error),
            }
        }
        Ok(None)
    }
}
