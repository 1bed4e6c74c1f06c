//! One HTTP exchange, as a stream of model events.

mod client;
mod deadline;
mod explain;
#[cfg(feature = "fuzzing")]
mod play;
mod reader;
mod sse;

use std::{
    future::poll_fn,
    pin::Pin,
    task::{Context, Poll},
    time::Duration,
};

use bytes::Bytes;
use futures_util::{Stream, stream};
use http_body::Body as _;
use reqwest::{Body, Response};
use runstream_agent::{ModelError, ModelErrorKind, ModelEvent, ModelRequest, ModelStream};
use tokio::time::timeout;

pub(crate) use self::deadline::Deadlines;
use self::{
    deadline::Watch,
    explain::{Explainer, Trouble},
    reader::Reader,
};
use crate::{HttpModel, endpoint::set_header, failure, secrets::Secrets};

const LONGEST_ERROR_BODY: usize = 64 * 1024;
const ERROR_BODY_WAIT: Duration = Duration::from_secs(5);
/// How long the end of a body may follow the end marker, for its connection to be used again.
const DRAIN_WAIT: Duration = Duration::from_secs(1);

type Opening = Pin<Box<dyn Future<Output = Result<Body, Trouble>> + Send>>;

pub(crate) fn exchange(model: HttpModel, request: ModelRequest<'_>) -> ModelStream {
    let endpoint = &model.endpoint;
    let mut headers = endpoint.headers.clone();
    let mut secrets = None::<Secrets>;
    let settings = request.settings;
    if !settings.extra_headers.is_empty() || !settings.extra_body.is_empty() {
        let secrets = secrets.insert(endpoint.secrets.clone());
        secrets.add_fields(&settings.extra_body);
        for (name, value) in &settings.extra_headers {
            secrets.add_named(name, value);
            if let Err(error) = set_header(&mut headers, name, value) {
                let error = ModelError::new(ModelErrorKind::InvalidRequest, error.to_string());
                return Box::pin(stream::iter([Err(error)]));
            }
        }
    }
    let body = endpoint.target.encode(request);
    let (url, connect) = (endpoint.url.clone(), endpoint.deadlines.connect);
    let opening = Box::pin(async move {
        let client = client::shared(&url, connect).map_err(Trouble::NoClient)?;
        let sent = client.post(url).headers(headers).body(body).send();
        accept(sent.await.map_err(Trouble::Unreachable)?).await
    });
    Box::pin(Exchange {
        phase: Phase::Opening(opening),
        reader: Reader::new(&endpoint.target),
        watch: Watch::new(endpoint.deadlines),
        model,
        secrets,
    })
}

async fn accept(mut response: Response) -> Result<Body, Trouble> {
    let status = response.status();
    if status.is_success() {
        return Ok(response.into());
    }
    if status.is_redirection() {
        let location = response.headers().get("location").and_then(|value| value.to_str().ok());
        return Err(Trouble::Redirected(
            location.and_then(|to| response.url().join(to).ok()).map(Box::new),
        ));
    }
    let retry_after = failure::retry_after(response.headers());
    let mut body = Vec::new();
    // The status is the news; a body that is slow, endless or cut only adds less to it.
    let _ = timeout(ERROR_BODY_WAIT, async {
        while body.len() < LONGEST_ERROR_BODY
            && let Ok(Some(chunk)) = response.chunk().await
        {
            body.extend_from_slice(&chunk);
        }
    })
    .await;
    let body = String::from_utf8_lossy(&body).into_owned();
    Err(Trouble::Refused { status: Some(status.as_u16()), body, retry_after })
}

struct Exchange {
    phase: Phase,
    reader: Reader,
    watch: Watch,
    model: HttpModel,
    /// In place of the endpoint's, if the request added to them.
    secrets: Option<Secrets>,
}

enum Phase {
    /// The future owns the request, which is freed with it.
    Opening(Opening),
    Reading(Body),
    /// Only the reader's last events are left, and then perhaps an error.
    Over(Option<ModelError>),
}

impl Stream for Exchange {
    type Item = Result<ModelEvent, ModelError>;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let this = self.get_mut();
        loop {
            if let Some(mut event) = this.reader.next_event() {
                this.note(&mut event);
                return Poll::Ready(Some(Ok(event)));
            }
            let progress = match &mut this.phase {
                Phase::Over(error) => return Poll::Ready(error.take().map(Err)),
                Phase::Opening(opening) => opening.as_mut().poll(cx).map(|opened| match opened {
                    Ok(body) => this.phase = Phase::Reading(body),
                    Err(trouble) => this.end(Err(trouble)),
                }),
                Phase::Reading(body) => match this.reader.advance() {
                    Ok(reader::Step::Decoded) => continue,
                    Ok(reader::Step::NeedsBytes) => {
                        poll_chunk(body, cx).map(|chunk| this.take(chunk))
                    }
                    Ok(reader::Step::Ended) => {
                        this.drain();
                        Poll::Ready(())
                    }
                    Err(trouble) => {
                        this.end(Err(trouble));
                        Poll::Ready(())
                    }
                },
            };
            if progress.is_pending() {
                let late = std::task::ready!(this.watch.poll(cx, this.reader.is_whole()));
                this.interrupt(late);
            }
        }
    }
}

impl Exchange {
    fn take(&mut self, chunk: Option<reqwest::Result<Bytes>>) {
        match chunk {
            Some(Ok(chunk)) => {
                self.watch.saw_bytes();
                if let Err(trouble) = self.reader.push(chunk) {
                    self.end(Err(trouble));
                }
            }
            Some(Err(error)) => self.interrupt(Trouble::Broken(error)),
            None => {
                let outcome = self.reader.end_of_body();
                self.end(outcome);
            }
        }
    }

    fn note(&mut self, event: &mut ModelEvent) {
        match event {
            ModelEvent::Text { text, .. } | ModelEvent::Reasoning { text, .. }
                if text.is_empty() => {}
            ModelEvent::Usage(usage) => {
                let HttpModel { endpoint, listing } = &self.model;
                if listing.price.is_some() || usage.cost_usd.is_none() {
                    usage.cost_usd =
                        self.reader.billed().and_then(|all| listing.cost_usd(endpoint, &all));
                }
            }
            _ => self.watch.saw_token(),
        }
    }

    /// What is lost after the finish reason is at most the usage, so the response stands.
    fn interrupt(&mut self, trouble: Trouble) {
        self.end(if self.reader.is_whole() { Ok(()) } else { Err(trouble) });
    }

    fn drain(&mut self) {
        if let Phase::Reading(mut body) = std::mem::replace(&mut self.phase, Phase::Over(None)) {
            tokio::spawn(timeout(DRAIN_WAIT, async move {
                for _ in 0..8 {
                    let Some(Ok(_)) = poll_fn(|cx| poll_chunk(&mut body, cx)).await else { break };
                }
            }));
        }
        self.end(Ok(()));
    }

    fn end(&mut self, outcome: Result<(), Trouble>) {
        let endpoint = &self.model.endpoint;
        let explainer =
            Explainer { endpoint, secrets: self.secrets.as_ref().unwrap_or(&endpoint.secrets) };
        self.phase =
            Phase::Over(self.reader.close(outcome).err().map(|trouble| explainer.explain(trouble)));
    }
}

fn poll_chunk(body: &mut Body, cx: &mut Context<'_>) -> Poll<Option<reqwest::Result<Bytes>>> {
    Pin::new(body).poll_frame(cx).map_ok(|frame| frame.into_data().unwrap_or_default())
}
