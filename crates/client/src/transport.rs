//! Single requests, and the schedule on which they are tried again.

use std::{fmt, net::IpAddr, time::Duration};

use reqwest::{
    Method, RequestBuilder, Response, Url,
    header::{AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderValue, RETRY_AFTER},
    redirect::Policy,
};
use serde::{Serialize, de::DeserializeOwned};

use crate::ClientError;

/// Less than the 30 seconds after which a server closes an idle connection by default. A request
/// that crossed that closing would be lost, and not every one can be sent again.
const IDLE_CONNECTION: Duration = Duration::from_secs(20);

#[derive(Clone, Debug)]
pub(crate) struct Timing {
    pub(crate) reconnect_delays: Vec<Duration>,
    pub(crate) poll_interval: Duration,
    pub(crate) timeout: Duration,
}

pub(crate) type RetryListener = Box<dyn Fn(&ClientError, Duration) + Send + Sync>;

pub(crate) struct Transport {
    http: reqwest::Client,
    base: Url,
    pub(crate) timing: Timing,
    pub(crate) on_retry: Option<RetryListener>,
}

impl fmt::Debug for Transport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Transport");
        fields.field("base", &self.base).field("timing", &self.timing).finish_non_exhaustive()
    }
}

impl Transport {
    pub(crate) fn new(url: &str, key: Option<&str>, timing: Timing) -> Result<Self, ClientError> {
        let base = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let base = base.ok_or_else(|| {
            let example = "Write it like http://127.0.0.1:7373";
            ClientError::invalid(format!("`{url}` is not the URL of a server. {example}"))
        })?;
        let mut headers = HeaderMap::new();
        if let Some(key) = key {
            let mut value =
                HeaderValue::try_from(format!("Bearer {}", key.trim())).map_err(|_| {
                    ClientError::invalid("The API key has a control character in it.".into())
                })?;
            value.set_sensitive(true);
            headers.insert(AUTHORIZATION, value);
        }
        let mut builder = reqwest::Client::builder()
            .user_agent(concat!("runstream/", env!("CARGO_PKG_VERSION")))
            .default_headers(headers)
            .pool_idle_timeout(IDLE_CONNECTION)
            .redirect(Policy::none());
        #[cfg(target_os = "linux")]
        {
            // A large body may wait unread for its turn, for longer than the default of 30 s.
            builder = builder.tcp_user_timeout(None);
        }
        let host = base.host_str().unwrap_or_default().trim_matches(['[', ']']);
        if host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback()) {
            builder = builder.no_proxy();
        }
        if base.scheme() == "http" {
            // Loading the system's roots is slow, and fails on a machine that has none.
            builder = builder.tls_certs_only([]);
        }
        let http = builder.build().map_err(|error| ClientError::invalid(error.to_string()))?;
        Ok(Self { http, base, timing, on_retry: None })
    }

    /// A request for `/v1/` and these path segments, each of which is escaped.
    pub(crate) fn request(
        &self,
        method: Method,
        path: &[&str],
        query: &impl Serialize,
    ) -> RequestBuilder {
        let mut url = self.base.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().push("v1").extend(path);
        }
        let query = serde_urlencoded::to_string(query).ok().filter(|query| !query.is_empty());
        url.set_query(query.as_deref());
        self.http.request(method, url)
    }

    pub(crate) fn post(&self, path: &[&str], body: &impl Serialize) -> RequestBuilder {
        self.with_body(Method::POST, path, body)
    }

    pub(crate) fn with_body(
        &self,
        method: Method,
        path: &[&str],
        body: &impl Serialize,
    ) -> RequestBuilder {
        let body = serde_json::to_vec(body).unwrap_or_default();
        self.request(method, path, &()).header(CONTENT_TYPE, "application/json").body(body)
    }

    /// Sends the request once, and gives a successful response as soon as its headers come.
    pub(crate) async fn open(&self, request: RequestBuilder) -> Result<Response, ClientError> {
        // A slow link gets a second more for each 64 KiB that it has to carry.
        let (http, request) = request.build_split();
        let request = request.map_err(|error| ClientError::invalid(error.to_string()))?;
        let length = request.body().and_then(|body| body.as_bytes()).map_or(0, <[u8]>::len);
        let timeout = self.timing.timeout + Duration::from_secs(length as u64 >> 16);
        let response = within(timeout, http.execute(request)).await?;
        match response.status() {
            status if status.is_success() => Ok(response),
            status => {
                let wait = response.headers().get(RETRY_AFTER);
                let wait = wait.and_then(|seconds| seconds.to_str().ok()?.parse().ok());
                let body = self.body(response).await.unwrap_or_default();
                Err(ClientError::of_response(status, wait, &body))
            }
        }
    }

    async fn body(&self, mut response: Response) -> Result<Vec<u8>, ClientError> {
        let mut body = Vec::new();
        while let Some(chunk) = within(self.timing.timeout, response.chunk()).await? {
            body.extend_from_slice(&chunk);
        }
        Ok(body)
    }

    /// Sends the request once. An empty body reads as `null`.
    pub(crate) async fn once<T: DeserializeOwned>(
        &self,
        request: RequestBuilder,
    ) -> Result<T, ClientError> {
        let body = self.body(self.open(request).await?).await?;
        let json = if body.is_empty() { b"null" } else { &body[..] };
        serde_json::from_slice(json).map_err(ClientError::unreadable)
    }

    /// Sends a request that is safe to repeat, again after each reconnection delay. A server that
    /// is not there for the first attempt is an error at once.
    pub(crate) async fn retrying<T: DeserializeOwned>(
        &self,
        request: RequestBuilder,
    ) -> Result<T, ClientError> {
        for (attempt, delay) in self.timing.reconnect_delays.iter().enumerate() {
            let Some(copy) = request.try_clone() else { break };
            match self.once(copy).await {
                Err(error) if attempt == 0 && error.never_connected() => return Err(error),
                Err(error) if error.is_transient() => {
                    self.on_retry.iter().for_each(|listener| listener(&error, *delay));
                    tokio::time::sleep(*delay).await;
                }
                settled => return settled,
            }
        }
        self.once(request).await
    }
}

pub(crate) async fn within<T>(
    timeout: Duration,
    work: impl Future<Output = reqwest::Result<T>>,
) -> Result<T, ClientError> {
    match tokio::time::timeout(timeout, work).await {
        Ok(result) => result.map_err(ClientError::of_network),
        Err(_) => Err(ClientError::lost(format_args!("it was silent for {timeout:?}"))),
    }
}
