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
use reqwest::Method;
use runstream_protocol::{
    Event, EventKind, RunId, Status,
    api::{RunInfo, RunStatus},
};

use crate::{
    ClientError, Connection, event_source::Listener, run_events::RunEvents, transport::Transport,
};

/// A run on a server: a stream of its events, each once and in order. It reconnects by itself and
/// stays open through a pause. Dropping it leaves the run going.
///
/// As with a local run, one that fails or is cancelled yields its `run_completed` and then one
/// `Err`. A refusal, such as 401, 403 or 404, is an `Err` that ends the stream.
#[must_use = "the run goes on, but nothing reads it"]
pub struct RemoteRun {
    id: RunId,
    transport: Arc<Transport>,
    listener: Listener,
    events: Fuse<BoxStream<'static, Result<Event, ClientError>>>,
}

enum Phase {
    Reading(Box<RunEvents>),
    Ending(Option<ClientError>),
}

async fn advance(phase: Phase) -> Result<Option<(Event, Phase)>, ClientError> {
    let mut source = match phase {
        Phase::Reading(source) => source,
        Phase::Ending(error) => return error.map_or(Ok(None), Err),
    };
    Ok(source.next().await?.map(|event| {
        let next = match &event.kind {
            EventKind::RunCompleted { status, error, .. } => {
                Phase::Ending(ClientError::of_ending(*status, error.as_ref()))
            }
            _ => Phase::Reading(source),
        };
        (event, next)
    }))
}

impl RemoteRun {
    pub(crate) fn new(transport: Arc<Transport>, id: RunId, after: u64) -> Self {
        let listener = Listener::default();
        let source = RunEvents::new(transport.clone(), id.clone(), after, listener.clone());
        let events = stream::try_unfold(Phase::Reading(Box::new(source)), advance).boxed().fuse();
        Self { id, transport, listener, events }
    }

    /// Names the run.
    pub fn id(&self) -> &RunId {
        &self.id
    }

    /// Has `listener` told of each change in the connection, as the stream is read. A run has one
    /// listener, the first that it is given.
    pub fn on_connection(self, listener: impl Fn(&Connection) + Send + Sync + 'static) -> Self {
        self.listener.get_or_init(|| Box::new(listener));
        self
    }

    /// The next event, as `StreamExt::next` gives it. No event is lost if the wait is abandoned.
    pub async fn next(&mut self) -> Option<Result<Event, ClientError>> {
        self.events.next().await
    }

    /// Reads to the end, through any pauses, and gives the run as it ended. A run that failed or
    /// was cancelled is an error.
    pub async fn wait(mut self) -> Result<RunInfo, ClientError> {
        while self.next().await.transpose()?.is_some() {}
        let run: RunInfo = loop {
            let request = self.transport.request(Method::GET, &["runs", self.id.as_str()], &());
            match self.transport.once(request).await {
                Err(error) if error.is_transient() => {
                    tokio::time::sleep(self.transport.timing.poll_interval).await;
                }
                settled => break settled?,
            }
        };
        let status = match run.status {
            RunStatus::Cancelled => Status::Cancelled,
            RunStatus::Failed => Status::Failed,
            _ => return Ok(run),
        };
        ClientError::of_ending(status, run.error.as_ref()).map_or(Ok(run), Err)
    }
}

impl Stream for RemoteRun {
    type Item = Result<Event, ClientError>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.events.poll_next_unpin(cx)
    }
}

impl FusedStream for RemoteRun {
    fn is_terminated(&self) -> bool {
        self.events.is_terminated()
    }
}

impl fmt::Debug for RemoteRun {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RemoteRun").field("id", &self.id).finish_non_exhaustive()
    }
}
