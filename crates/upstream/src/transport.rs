//! One HTTP exchange with an outside agent, as a stream of its events.

use std::{
    future::poll_fn,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
    time::Duration,
};

use bytes::Bytes;
use futures_util::{Stream, future::BoxFuture, stream};
use http_body::Body as _;
use reqwest::{Body, RequestBuilder, StatusCode, header::ACCEPT};
use runstream_agent::{
    MissingSecret, ModelErrorKind, Secrets, Upstream, UpstreamEvent, UpstreamRequest,
    UpstreamStream, upstream_code::INTERRUPTED,
};
use runstream_protocol::ErrorInfo;
use runstream_tools::SignedEndpoint;
use tokio::time::{Instant, Sleep, sleep, timeout};

use crate::{
    Format,
    decode::{Reader, cut_short, failure},
};

/// How long the end of a body may follow its last frame. An agent often saves its chat in between,
/// and would take a closed connection for Stop.
const DRAIN_WAIT: Duration = Duration::from_secs(30);
const DRAIN_READS: usize = 64;

pub(crate) struct Endpoint {
    pub(crate) http: Arc<SignedEndpoint>,
    pub(crate) format: Format,
    /// In place of the default, if the format names one.
    pub(crate) model: Option<String>,
    pub(crate) retry_safe: bool,
    pub(crate) idle_timeout: Duration,
}

impl Upstream for Endpoint {
    fn format(&self) -> &str {
        self.format.name()
    }

    fn is_retry_safe(&self) -> bool {
        self.retry_safe
    }

    fn takes_model_settings(&self) -> bool {
        self.format.names_a_model()
    }

    fn stream(&self, request: UpstreamRequest<'_>) -> UpstreamStream {
        let post = match self.post(&request) {
            Ok(post) => post,
            Err(error) => return Box::pin(stream::iter([Err(error)])),
        };
        let (http, secrets) = (self.http.clone(), request.secrets.clone());
        Box::pin(Exchange {
            phase: Phase::Opening(Box::pin(open(post, http.clone(), secrets.clone()))),
            reader: Reader::new(self.format, &request),
            silence: Box::pin(sleep(self.idle_timeout)),
            idle_timeout: self.idle_timeout,
            is_waiting: false,
            http,
            secrets,
        })
    }
}

impl Endpoint {
    fn post(&self, request: &UpstreamRequest<'_>) -> Result<RequestBuilder, ErrorInfo> {
        let mut body = self.format.request(request).map_err(|why| {
            let message = format!("The conversation cannot be sent as {}: {why}", self.format);
            failure(ModelErrorKind::InvalidRequest, message)
        })?;
        if let Some(model) = &self.model {
            body["model"] = model.as_str().into();
        }
        let post =
            self.http.post(request.id, body.to_string(), request.secrets).map_err(|why| {
                match why.is::<MissingSecret>() {
                    true => {
                        failure(ModelErrorKind::MissingSecret, format!("{why} The agent needs it."))
                    }
                    false => failure(ModelErrorKind::InvalidRequest, why.to_string()),
                }
            })?;
        Ok(post.header(ACCEPT, "text/event-stream"))
    }
}

/// An `interrupted` is shown to end users, so it says nothing of the address.
async fn open(
    post: RequestBuilder,
    http: Arc<SignedEndpoint>,
    secrets: Secrets,
) -> Result<Body, ErrorInfo> {
    let response = post.send().await.map_err(|error| match error.is_connect() {
        true => {
            let advice = " Check the agent's `url`, and that it is running.";
            failure(ModelErrorKind::Connection, http.no_answer(error) + advice)
        }
        false => {
            ErrorInfo::new(INTERRUPTED, "The connection to the agent was lost before it answered.")
        }
    })?;
    let code = match response.status() {
        status if status.is_success() => return Ok(response.into()),
        StatusCode::TOO_MANY_REQUESTS => ModelErrorKind::RateLimited,
        StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => ModelErrorKind::Auth,
        status if status.is_server_error() => ModelErrorKind::Server,
        _ => ModelErrorKind::InvalidRequest,
    };
    Err(failure(code, format!("The agent answered {}", http.describe(response, &secrets).await)))
}

struct Exchange {
    phase: Phase,
    reader: Reader,
    /// It counts only while the run waits for the agent, never while the run's reader is away.
    silence: Pin<Box<Sleep>>,
    idle_timeout: Duration,
    is_waiting: bool,
    http: Arc<SignedEndpoint>,
    secrets: Secrets,
}

enum Phase {
    Opening(BoxFuture<'static, Result<Body, ErrorInfo>>),
    Reading(Body),
    Over,
}

impl Exchange {
    fn poll_event(&mut self, cx: &mut Context<'_>) -> Poll<Result<UpstreamEvent, ErrorInfo>> {
        loop {
            match &mut self.phase {
                Phase::Opening(opening) => {
                    self.phase = Phase::Reading(ready!(opening.as_mut().poll(cx))?)
                }
                Phase::Reading(body) => {
                    let hide = |text: &str| self.http.hide(&self.secrets.mask(text));
                    if let Some(event) = self.reader.next(&hide) {
                        return Poll::Ready(event);
                    }
                    self.reader
                        .push(ready!(poll_read(body, cx)).transpose().map_err(|_| cut_short())?);
                }
                Phase::Over => return Poll::Ready(Err(cut_short())),
            }
            self.is_waiting = false;
        }
    }

    fn poll_silence(&mut self, cx: &mut Context<'_>) -> Poll<ErrorInfo> {
        if !std::mem::replace(&mut self.is_waiting, true) {
            self.silence.as_mut().reset(Instant::now() + self.idle_timeout);
        }
        ready!(self.silence.as_mut().poll(cx));
        let limit = self.idle_timeout;
        let message = format!("The agent sent nothing for {limit:?}, which is its `idle_timeout`.");
        Poll::Ready(ErrorInfo::new(INTERRUPTED, message))
    }
}

impl Stream for Exchange {
    type Item = Result<UpstreamEvent, ErrorInfo>;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let this = self.get_mut();
        if matches!(this.phase, Phase::Over) {
            return Poll::Ready(None);
        }
        let event = match this.poll_event(cx) {
            Poll::Ready(event) => event,
            Poll::Pending => Err(ready!(this.poll_silence(cx))),
        };
        if matches!(event, Ok(UpstreamEvent::Finish(_)) | Err(_))
            && let Phase::Reading(body) = std::mem::replace(&mut this.phase, Phase::Over)
            && event.is_ok()
        {
            tokio::spawn(timeout(DRAIN_WAIT, drain(body)));
        }
        Poll::Ready(Some(event))
    }
}

async fn drain(mut body: Body) {
    for _ in 0..DRAIN_READS {
        let Some(Ok(_)) = poll_fn(|cx| poll_read(&mut body, cx)).await else { break };
    }
}

fn poll_read(body: &mut Body, cx: &mut Context<'_>) -> Poll<Option<reqwest::Result<Bytes>>> {
    Pin::new(body).poll_frame(cx).map_ok(|frame| frame.into_data().unwrap_or_default())
}
