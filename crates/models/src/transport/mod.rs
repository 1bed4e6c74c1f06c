//! One HTTP exchange, as a stream of model events.

pub(crate) mod client;
mod deadline;
#[cfg(feature = "bedrock")]
mod event_stream;
mod explain;
#[cfg(feature = "fuzzing")]
mod play;
mod reader;
mod send;
mod shared_tools;
pub mod sse;

use std::{
    collections::VecDeque,
    future::poll_fn,
    pin::Pin,
    task::{Context, Poll},
    time::Duration,
};

use bytes::Bytes;
use futures_util::{FutureExt, Stream, stream};
use http_body::Body as _;
use reqwest::{Body, header::HeaderMap};
use runstream_agent::{ModelError, ModelErrorKind, ModelEvent, ModelRequest, ModelStream};
use tokio::time::timeout;

pub(crate) use self::{deadline::Deadlines, shared_tools::SharedTools};
use self::{
    deadline::Watch,
    explain::{Explainer, Trouble},
    reader::Reader,
    send::{Accepted, Prompt, send},
};
use crate::{
    HttpModel,
    endpoint::{Endpoint, SecretHeader, set_header},
    secrets::Secrets,
    window::PromptSize,
    wire::Aliases,
};

/// How long the end of a body may follow the end marker, for its connection to be used again.
const DRAIN_WAIT: Duration = Duration::from_secs(1);

pub(crate) fn exchange(model: HttpModel, request: ModelRequest<'_>) -> ModelStream {
    let (headers, secrets) = match own_headers(&model.endpoint, request) {
        Ok(own) => own.unzip(),
        Err(error) => return Box::pin(stream::iter([Err(error)])),
    };
    let prompt = Box::new(Prompt::new(&model, request, headers));
    Box::pin(Exchange::open(model, prompt, secrets).flatten_stream())
}

/// The headers to send and the values to hide, if the request adds to those of the endpoint.
fn own_headers(
    endpoint: &Endpoint,
    request: ModelRequest<'_>,
) -> Result<Option<(Box<HeaderMap>, Secrets)>, ModelError> {
    let (extra, body) = (&request.settings.extra_headers, &request.settings.extra_body);
    if extra.is_empty() && body.is_empty() && endpoint.secret_headers.is_empty() {
        return Ok(None);
    }
    let (mut headers, mut secrets) = (Box::new(endpoint.headers.clone()), endpoint.secrets.clone());
    secrets.add_fields(body);
    let mut set = |name: &str, value: &str| {
        secrets.add_named(name, value);
        set_header(&mut headers, name, value)
            .map_err(|error| ModelError::new(ModelErrorKind::InvalidRequest, error.to_string()))
    };
    extra.iter().try_for_each(|(name, value)| set(name, value))?;
    for SecretHeader { name, prefix, secret } in &endpoint.secret_headers {
        let value = request.secrets.header_value(secret).map_err(|why| {
            let message = format!("{why} The model {} needs it.", endpoint.name);
            ModelError::new(ModelErrorKind::MissingSecret, message)
        })?;
        set(name, &format!("{prefix}{value}"))?;
    }
    secrets.add_users(request.secrets);
    Ok(Some((headers, secrets)))
}

struct Exchange {
    phase: Phase,
    reader: Reader,
    watch: Watch,
    model: HttpModel,
    /// In place of the endpoint's, if the request added to them.
    secrets: Option<Secrets>,
    aliases: Aliases,
    /// Events whose aliases have been taken out.
    restored: VecDeque<ModelEvent>,
    /// Known only for a server that cuts prompts.
    size: Option<PromptSize>,
}

enum Phase {
    Reading(Body),
    /// Only the reader's last events are left, and then perhaps an error.
    Over(Option<ModelError>),
}

impl Stream for Exchange {
    type Item = Result<ModelEvent, ModelError>;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let this = self.get_mut();
        loop {
            if let Some(event) = this.restored.pop_front() {
                return Poll::Ready(Some(Ok(event)));
            }
            if let Some(mut event) = this.reader.next_event() {
                this.note(&mut event);
                if this.aliases.is_empty() {
                    return Poll::Ready(Some(Ok(event)));
                }
                this.aliases.restore(event, &mut this.restored);
                continue;
            }
            let progress = match &mut this.phase {
                Phase::Over(error) => return Poll::Ready(error.take().map(Err)),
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
    /// Sends the request, and waits for the response to begin. Nothing that reads it is made before then.
    async fn open(model: HttpModel, prompt: Box<Prompt>, secrets: Option<Secrets>) -> Self {
        let (mut watch, mut credentials) = (Watch::new(model.endpoint.deadlines), Vec::new());
        let opened = tokio::select! {
            biased;
            opened = send(&model, prompt, &mut credentials) => opened,
            late = poll_fn(|cx| watch.poll(cx, false)) => Err(late),
        };
        let mut this = Self { secrets, watch, ..Self::new(model, Phase::Over(None)) };
        // The credentials that the request was signed with must not be shown.
        for credential in &credentials {
            this.secrets.get_or_insert_with(|| this.model.endpoint.secrets.clone()).add(credential);
        }
        match opened {
            Ok(Accepted { body, aliases, size }) => {
                (this.phase, this.aliases, this.size) = (Phase::Reading(body), aliases, size);
            }
            Err(trouble) => this.end(Err(trouble)),
        }
        this
    }

    fn new(model: HttpModel, phase: Phase) -> Self {
        Self {
            phase,
            reader: Reader::new(&model.endpoint.target),
            watch: Watch::new(model.endpoint.deadlines),
            model,
            secrets: None,
            aliases: Aliases::default(),
            restored: VecDeque::new(),
            size: None,
        }
    }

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
                let HttpModel { endpoint, listing, .. } = &self.model;
                let (tokens, extras) = self.reader.billed();
                let extras = extras.as_billed(endpoint.target.traits.search_fee);
                // Gemini reports with every chunk. Should one of those stay the last, the loop prices it.
                let is_interim =
                    matches!(self.phase, Phase::Reading(_)) && !self.reader.has_finish();
                let can_wait = is_interim && tokens.is_none() && extras == Default::default();
                if usage.cost_usd.map_or(!can_wait, |_| listing.price.is_some()) {
                    usage.cost_usd = listing.cost_usd(endpoint, &tokens.unwrap_or(*usage), extras);
                    if usage.cost_usd.is_none() && extras != Default::default() {
                        self.restored.push_back(ModelEvent::Unpriced);
                    }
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
        let outcome = outcome.and_then(|()| self.check_usage());
        let HttpModel { endpoint, learnt, .. } = &self.model;
        let secrets = self.secrets.as_ref().unwrap_or(&endpoint.secrets);
        let explainer = Explainer { endpoint, secrets, window: &learnt.window };
        self.phase =
            Phase::Over(self.reader.close(outcome).err().map(|trouble| explainer.explain(trouble)));
    }

    /// An answer to a prompt that was cut is no answer.
    fn check_usage(&self) -> Result<(), Trouble> {
        let (window, usage) = (&self.model.learnt.window, self.reader.usage());
        if usage.input_tokens == 0 {
            return Ok(());
        }
        window.confirm(&usage);
        let cut = self.size.and_then(|size| window.cut(size, &usage));
        cut.map_or(Ok(()), |window| Err(Trouble::Cut(window)))
    }
}

fn poll_chunk(body: &mut Body, cx: &mut Context<'_>) -> Poll<Option<reqwest::Result<Bytes>>> {
    Pin::new(body).poll_frame(cx).map_ok(|frame| frame.into_data().unwrap_or_default())
}
