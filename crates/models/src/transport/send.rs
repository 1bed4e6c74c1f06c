//! From a request to the body of a response that was accepted.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use reqwest::{Body, Response, header::HeaderMap};
use runstream_agent::{ModelErrorKind, ModelRequest, ModelSettings};
use runstream_protocol::{Message, ToolDefinition};
use serde_json::Value;
use tokio::time::timeout;

use super::{client, explain::Trouble};
use crate::{
    HttpModel,
    failure::{self, Sent},
    images,
    profile::{Correction, corrections},
    window::{PromptSize, Server},
    wire::{Aliases, Target},
};

const LONGEST_ERROR_BODY: usize = 64 * 1024;
const ERROR_BODY_WAIT: Duration = Duration::from_secs(5);
/// How often one request is sent again without a setting that was refused.
const MOST_CORRECTIONS: usize = 6;

/// A copy of a request, which can be changed and encoded again.
pub(super) struct Prompt {
    instructions: String,
    messages: Arc<Vec<Message>>,
    tools: Arc<Vec<ToolDefinition>>,
    settings: ModelSettings,
    output_schema: Option<Value>,
    cache_key: Option<String>,
    /// In place of the endpoint's, if the agent adds to them.
    headers: Option<Box<HeaderMap>>,
    aliases: Aliases,
}

pub(super) struct Accepted {
    pub(super) body: Body,
    pub(super) aliases: Aliases,
    /// Measured only for a server that cuts prompts.
    pub(super) size: Option<PromptSize>,
}

impl Prompt {
    pub(super) fn new(
        model: &HttpModel,
        request: ModelRequest<'_>,
        headers: Option<Box<HeaderMap>>,
    ) -> Self {
        Self {
            instructions: request.instructions.to_owned(),
            messages: request.shared_messages(),
            tools: model.tools.copy_of(request.tools),
            settings: request.settings.clone(),
            output_schema: request.output_schema.cloned(),
            cache_key: request.cache_key.map(str::to_owned),
            headers,
            aliases: Aliases::default(),
        }
    }

    fn request(&self) -> ModelRequest<'_> {
        let mut request = ModelRequest::new(&self.messages, &self.settings);
        request.instructions = &self.instructions;
        request.tools = &self.tools;
        request.output_schema = self.output_schema.as_ref();
        request.cache_key = self.cache_key.as_deref();
        request
    }

    fn encode(&mut self, model: &HttpModel, target: &Target) -> (HeaderMap, Bytes) {
        if target.traits.plain_property_names {
            let tools: &mut Vec<_> = Arc::make_mut(&mut self.tools);
            self.aliases.rename(tools, &mut self.messages);
        }
        let mut headers = self.headers.as_deref().unwrap_or(&model.endpoint.headers).clone();
        target.add_betas(&mut headers);
        (headers, target.encode(self.request()).into())
    }
}

/// Every run waits in this future until its response begins, so it holds little beside the prompt:
/// rare waits are boxed, and so is the sending, which is freed before the body is read.
pub(super) async fn send(
    model: &HttpModel,
    mut prompt: Box<Prompt>,
    credentials: &mut Vec<String>,
) -> Result<Accepted, Trouble> {
    let (endpoint, window) = (&*model.endpoint, &model.learnt.window);
    let traits = &endpoint.target.traits;
    let size = traits.cuts_prompts.then(|| PromptSize::of(prompt.request()));
    let check_size = || match size.and_then(|size| window.too_small_for(size)) {
        Some(window) => Err(Trouble::Cut(window)),
        None => Ok(()),
    };
    if check_size().is_err() {
        // The window may have been raised since it was learnt.
        Box::pin(window.probe(Server::Ollama, endpoint)).await;
        check_size()?;
    }
    Box::pin(images::fit(traits, &mut prompt.messages)).await;

    let mut made: Vec<Correction> = Vec::new();
    let mut target = model.target(&[]);
    loop {
        let sending = {
            let (mut headers, body) = prompt.encode(model, &target);
            // A header of the user's own takes the place of the cloud's credentials.
            if let Some(signer) = &endpoint.signer
                && !["authorization", "api-key"].iter().any(|name| headers.contains_key(*name))
            {
                let signed = signer.sign(&endpoint.url, &mut headers, &body).await;
                credentials.extend(signed.map_err(Trouble::NoCredentials)?);
            }
            Box::pin(client::send(endpoint, move |client| {
                client.post(endpoint.url.clone()).headers(headers.clone()).body(body.clone())
            }))
        };
        let response = sending.await.map_err(|error| match error.is_builder() {
            true => Trouble::NoClient(error),
            false => Trouble::Unreachable(error),
        })?;
        let server = Server::of(endpoint, response.headers());
        let (status, body, retry_after) = match Box::pin(accept(response)).await {
            Ok(body) => {
                let lasting = made.into_iter().filter(|correction| correction.lasts);
                lasting.for_each(|correction| model.learnt.correct(correction.profile));
                // Only now is the model sure to be loaded, and its window settled.
                if let Some(server) = server {
                    Box::pin(window.probe(server, endpoint)).await;
                }
                check_size()?;
                return Ok(Accepted { body, aliases: prompt.aliases, size });
            }
            Err(Trouble::Refused { status, body, retry_after, .. }) => (status, body, retry_after),
            Err(trouble) => return Err(trouble),
        };
        let tokens = size.unwrap_or_else(|| PromptSize::of(prompt.request())).likely;
        let sent = Sent { tokens, window: model.real_window() };
        let failure = failure::sort(status, &body, sent);
        if let Some(signer) =
            endpoint.signer.as_ref().filter(|_| failure.kind == ModelErrorKind::Auth)
        {
            signer.forget();
        }
        let may_correct =
            failure.kind == ModelErrorKind::InvalidRequest && made.len() < MOST_CORRECTIONS;
        let guesses = corrections(&target.traits, &failure.words).into_iter();
        let mut guesses = guesses.filter(|guess| may_correct && !made.contains(guess)).peekable();
        let refused = guesses.peek().map(|_| prompt.encode(model, &target));
        let next = guesses.find_map(|guess| {
            let profiles: Vec<_> = made.iter().chain([&guess]).map(|it| &it.profile).collect();
            let corrected = model.target(&profiles);
            (Some(prompt.encode(model, &corrected)) != refused).then_some((guess, corrected))
        });
        let correction;
        (correction, target) = next.ok_or(Trouble::Refused { status, body, retry_after, sent })?;
        made.push(correction);
    }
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
    let mut body = String::from_utf8_lossy(&body).into_owned();
    // AWS names the error in a header, and in a stream beside its message.
    if let Some(name) = response.headers().get("x-amzn-errortype").and_then(|it| it.to_str().ok()) {
        body = failure::named(name.split(':').next().unwrap_or(name), &body);
    }
    let status = Some(status.as_u16());
    Err(Trouble::Refused { status, body, retry_after, sent: Sent::default() })
}
