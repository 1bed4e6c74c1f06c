//! The streamable HTTP transport. Each request that is posted gets exactly one answer from here,
//! whatever the server sends.

use std::{borrow::Cow, collections::HashMap, sync::Arc, time::Duration};

use futures_util::{StreamExt, stream::BoxStream};
use reqwest::{
    Client, Response, Url,
    header::{ACCEPT, CONTENT_TYPE, HeaderName, HeaderValue, WWW_AUTHENTICATE},
    redirect::{Action, Attempt, Policy},
};
use rmcp::{
    model::{ClientJsonRpcMessage, GetMeta, JsonRpcMessage, ProtocolVersion, RequestId},
    transport::{
        StreamableHttpClientTransport,
        common::client_side_sse::ExponentialBackoff,
        streamable_http_client::{
            SseError, StreamableHttpClient, StreamableHttpClientTransportConfig,
            StreamableHttpError, StreamableHttpPostResponse,
        },
    },
};
use serde_json::{Value, json};
use sse_stream::Sse;

use super::{
    event_stream::{self, EventStream},
    fault::{Challenge, Fault, MAX_MESSAGE_BYTES},
    message::{self, Incoming, Reply},
    oauth::Bearer,
};
use crate::remote::{Endpoint, Secrets};

const MAX_REQUESTS: usize = 256;
const MAX_ERROR_BODY_BYTES: usize = 64 << 10;
/// How often a broken event stream is picked up again, and how long the first try waits.
pub(super) const STREAM_RETRIES: usize = 3;
pub(super) const FIRST_RETRY: Duration = Duration::from_millis(250);
const SESSION_ID: &str = "mcp-session-id";
const OWN_HEADERS: [&str; 3] = ["accept", "last-event-id", SESSION_ID];

type Headers = HashMap<HeaderName, HeaderValue>;
type Error = StreamableHttpError<reqwest::Error>;
pub(super) type Events = BoxStream<'static, Result<Sse, SseError>>;

pub(super) fn endpoint(url: &str, headers: &[(String, String)]) -> Result<Endpoint, String> {
    let endpoint = Endpoint::new(url, headers, Policy::custom(only_for_a_slash))?;
    match OWN_HEADERS.into_iter().find(|name| endpoint.headers.contains_key(*name)) {
        Some(name) => Err(format!("the header {name} is set by the protocol; leave it out")),
        None => Ok(endpoint),
    }
}

/// Python's SDK has sent `/mcp` on to `/mcp/`, and later the other way. Any other redirect could
/// take the headers to an address that they were not meant for.
fn only_for_a_slash(attempt: Attempt<'_>) -> Action {
    let bare = |url: &Url| (url.origin(), url.path().trim_end_matches('/').to_owned());
    let is_same = matches!(attempt.previous(), [first] if bare(first) == bare(attempt.url()));
    let keeps_body = matches!(attempt.status().as_u16(), 307 | 308);
    if is_same && keeps_body { attempt.follow() } else { attempt.stop() }
}

pub(super) fn transport(
    endpoint: &Endpoint,
    bearer: Option<&Bearer>,
) -> StreamableHttpClientTransport<Http> {
    let headers = endpoint.headers.iter().map(|(name, value)| (name.clone(), value.clone()));
    let mut config = StreamableHttpClientTransportConfig::with_uri(endpoint.url.as_str())
        .custom_headers(headers.collect())
        .max_concurrent_requests(MAX_REQUESTS)
        // Whether a call may be sent again is for its tool to decide.
        .reinit_on_expired_session(false);
    let mut retries = ExponentialBackoff::default();
    (retries.max_times, retries.base_duration) = (Some(STREAM_RETRIES), FIRST_RETRY);
    config.retry_config = Arc::new(retries);
    StreamableHttpClientTransport::with_client(
        Http { client: endpoint.client.clone(), bearer: bearer.cloned() },
        config,
    )
}

/// Whether the server speaks a version of the protocol that has no `initialize`. It is asked for its
/// tools in the way of such a version, which an older server answers or refuses without harm.
pub(super) async fn is_stateless(target: Target, meta: Value) -> Result<bool, Fault> {
    let id = RequestId::Number(0);
    let probe =
        json!({"jsonrpc": "2.0", "id": 0, "method": "tools/list", "params": {"_meta": meta}});
    let Ok(probe) = serde_json::from_value(probe) else { return Ok(false) };
    let mut target = target;
    for (name, value) in
        [("mcp-protocol-version", ProtocolVersion::LATEST.as_str()), ("mcp-method", "tools/list")]
    {
        target
            .headers
            .extend(HeaderValue::try_from(value).map(|it| (HeaderName::from_static(name), it)));
    }
    let answer = match target.request(&id, &probe).await {
        Ok(StreamableHttpPostResponse::Json(answer, _)) => json!(answer),
        Ok(StreamableHttpPostResponse::Sse(mut events, _)) => loop {
            let Some(Ok(event)) = events.next().await else { return Ok(false) };
            let message: Value =
                serde_json::from_str(&event.data.unwrap_or_default()).unwrap_or_default();
            if message.get("method").is_none() {
                break message;
            }
        },
        Err(fault @ Fault::Challenge(_)) => return Err(fault),
        Err(fault) => {
            return Ok(super::handshake::offered(&fault).is_some_and(|it| !it.has_initialize()));
        }
        Ok(_) => return Ok(false),
    };
    Ok(answer["result"].get("resultType").is_some())
}

#[derive(Clone)]
pub(super) struct Http {
    client: Client,
    /// `None` where OAuth is not in use.
    bearer: Option<Bearer>,
}

impl Http {
    fn target(&self, url: Arc<str>, session: Option<Arc<str>>, headers: Headers) -> Target {
        let (client, bearer) = (self.client.clone(), self.bearer.clone());
        Target { client, url, session, headers, bearer, sent_token: None }
    }
}

/// Where the requests of a session go.
#[derive(Clone)]
pub(super) struct Target {
    client: Client,
    pub(super) url: Arc<str>,
    session: Option<Arc<str>>,
    headers: Headers,
    bearer: Option<Bearer>,
    sent_token: Option<String>,
}

impl Target {
    pub(super) fn new(endpoint: &Endpoint, bearer: Option<&Bearer>) -> Self {
        let headers = endpoint.headers.iter().map(|(name, value)| (name.clone(), value.clone()));
        let http = Http { client: endpoint.client.clone(), bearer: bearer.cloned() };
        http.target(endpoint.url.as_str().into(), None, headers.collect())
    }

    /// A server may quote the token that it was sent, which must reach no model or log.
    pub(super) fn without_token<'a>(&self, bytes: &'a [u8]) -> Cow<'a, [u8]> {
        let mut tokens = Secrets::default();
        let current = self.bearer.as_ref().and_then(Bearer::get);
        self.sent_token.iter().chain(&current).for_each(|token| tokens.add(token));
        match current.is_some() || self.sent_token.is_some() {
            true => tokens.hide(&String::from_utf8_lossy(bytes)).into_bytes().into(),
            false => bytes.into(),
        }
    }

    async fn send(&mut self, request: reqwest::RequestBuilder) -> reqwest::Result<Response> {
        self.sent_token = self.bearer.as_ref().and_then(Bearer::get);
        self.sent_token.iter().fold(request, reqwest::RequestBuilder::bearer_auth).send().await
    }

    /// Opens the one stream of the older SSE transport.
    pub(super) async fn listen(&mut self) -> reqwest::Result<Response> {
        let request =
            self.client.get(&*self.url).headers(self.headers.clone().into_iter().collect());
        self.send(request.header(ACCEPT, "text/event-stream")).await
    }

    pub(super) async fn post(
        &mut self,
        message: &ClientJsonRpcMessage,
    ) -> reqwest::Result<Response> {
        let mut headers: reqwest::header::HeaderMap = self.headers.clone().into_iter().collect();
        let mut set = |name, value: Option<&str>| {
            if let Some(value) = value.and_then(|value| HeaderValue::try_from(value).ok()) {
                headers.insert(HeaderName::from_static(name), value);
            }
        };
        set(SESSION_ID, self.session.as_deref());
        if let JsonRpcMessage::Request(sent) = message {
            // For proxies and web frameworks, which do not look into the body.
            set("traceparent", sent.request.get_meta().get_traceparent());
            set("tracestate", sent.request.get_meta().get_tracestate());
        }
        let request = self.client.post(&*self.url).headers(headers).json(message);
        self.send(request.header(ACCEPT, "application/json, text/event-stream")).await
    }

    /// The events that follow `last_event`, or with none those that belong to no request.
    pub(super) async fn events(self, last_event: Option<String>) -> Result<Events, Error> {
        let Self { client, url, session, headers, bearer, .. } = self;
        let (token, limit) = (bearer.as_ref().and_then(Bearer::get), MAX_MESSAGE_BYTES);
        client
            .get_stream_with_max_sse_event_size(url, session, last_event, token, headers, limit)
            .await
    }

    async fn request(
        mut self,
        id: &RequestId,
        message: &ClientJsonRpcMessage,
    ) -> Result<StreamableHttpPostResponse, Fault> {
        let response = self.post(message).await?;
        if !response.status().is_success() {
            return Err(refusal(&self, response).await);
        }
        let header = |name| response.headers().get(name).and_then(|it| it.to_str().ok());
        let session = header(SESSION_ID).map(str::to_owned);
        let content_type = header(CONTENT_TYPE.as_str()).unwrap_or_default().to_ascii_lowercase();
        if content_type.starts_with("text/event-stream") {
            self.session = self.session.or(session.as_deref().map(Arc::from));
            let stream = EventStream::new(id.clone(), event_stream::parse(response), self);
            return Ok(StreamableHttpPostResponse::Sse(stream.into_events().boxed(), session));
        }
        let status = response.status();
        let body = read_past(response, MAX_MESSAGE_BYTES).await?;
        if body.len() > MAX_MESSAGE_BYTES {
            return Err(Fault::too_large());
        }
        let empty = || Fault::Unreadable(format!("it is empty (HTTP {status})"));
        let reply = first_reply(&self.without_token(&body))
            .filter(|_| !body.trim_ascii().is_empty())
            .ok_or_else(empty)?;
        let answer = message::answer(id.clone(), outcome_for(id, reply));
        Ok(StreamableHttpPostResponse::Json(answer, session))
    }
}

/// What came in response to a request is its reply. An error need not have its id: servers put
/// `null` or a word there when they refuse a request unread.
pub(super) fn outcome_for(id: &RequestId, reply: Reply) -> Result<Value, Fault> {
    let result = reply.outcome?;
    match reply.id {
        Some(other) if RequestId::Number(other) != *id => {
            Err(Fault::Unreadable("it has the id of another request".into()))
        }
        _ => Ok(result),
    }
}

fn first_reply(body: &[u8]) -> Option<Reply> {
    message::read(body).into_iter().find_map(|incoming| match incoming {
        Incoming::Reply(reply) => Some(reply),
        Incoming::Call(_) => None,
    })
}

pub(super) async fn refusal(target: &Target, response: Response) -> Fault {
    let status = Some(response.status().as_u16());
    let challenges = response.headers().get_all(WWW_AUTHENTICATE).iter();
    let challenges: Vec<_> = challenges.filter_map(|value| value.to_str().ok()).collect();
    let header = Some(challenges.join(", ")).filter(|header| !header.is_empty());
    let lacks_scope =
        status == Some(403) && header.iter().any(|it| it.contains("insufficient_scope"));
    if target.bearer.is_some() && (status == Some(401) || lacks_scope) {
        return Fault::Challenge(Challenge { lacks_scope, header });
    }
    if response.status().is_redirection() {
        let message = "redirects are not followed; give the server's own URL".into();
        return Fault::Error { status, message, data: Value::Null };
    }
    // The status has said enough, so a body that does not end is not waited for.
    let reading = read_past(response, MAX_ERROR_BODY_BYTES);
    let body = tokio::time::timeout(Duration::from_secs(2), reading).await;
    let body = body.ok().and_then(Result::ok).unwrap_or_default();
    let body = target.without_token(&body);
    match first_reply(&body).map(|reply| reply.outcome) {
        Some(Err(Fault::Error { message, data, .. })) => Fault::Error { status, message, data },
        _ => {
            let message = String::from_utf8_lossy(body.trim_ascii()).into_owned();
            Fault::Error { status, message, data: Value::Null }
        }
    }
}

async fn read_past(mut response: Response, limit: usize) -> Result<Vec<u8>, Fault> {
    let body = crate::remote::read_past(&mut response, limit).await;
    body.map_err(|error| Fault::Lost(crate::remote::explain(&error.without_url())))
}

impl StreamableHttpClient for Http {
    type Error = reqwest::Error;

    async fn post_message(
        &self,
        url: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        _token: Option<String>,
        headers: Headers,
    ) -> Result<StreamableHttpPostResponse, Error> {
        let mut target = self.target(url, session, headers);
        let JsonRpcMessage::Request(request) = &message else {
            // If a refusal matters, the next request meets it too.
            target.post(&message).await.map_err(reqwest::Error::without_url)?;
            return Ok(StreamableHttpPostResponse::Accepted);
        };
        Ok(target.request(&request.id, &message).await.unwrap_or_else(|fault| {
            StreamableHttpPostResponse::Json(message::answer(request.id.clone(), Err(fault)), None)
        }))
    }

    async fn get_stream(
        &self,
        url: Arc<str>,
        session: Option<Arc<str>>,
        last_event: Option<String>,
        _token: Option<String>,
        headers: Headers,
    ) -> Result<Events, Error> {
        self.target(url, session, headers).events(last_event).await
    }

    async fn delete_session(
        &self,
        url: Arc<str>,
        session: Arc<str>,
        _token: Option<String>,
        headers: Headers,
    ) -> Result<(), Error> {
        let token = self.bearer.as_ref().and_then(Bearer::get);
        self.client.delete_session(url, session, token, headers).await
    }
}
