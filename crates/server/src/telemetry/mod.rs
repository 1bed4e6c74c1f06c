//! Logs, metrics and traces. None of them holds a prompt, an output or a credential.

mod logs;
mod metrics;
#[cfg(feature = "otel")]
mod resource;
#[cfg(feature = "otel")]
mod traces;

use std::{sync::Arc, time::Instant};

use axum::{
    extract::{MatchedPath, Request, State},
    middleware::Next,
    response::Response,
};
use runstream_host::{HostBuilder, in_trace};
use runstream_protocol::TraceContext;

use crate::server::App;
use metrics::Metrics;

pub(crate) struct Telemetry {
    pub(crate) metrics: Metrics,
    #[cfg(feature = "otel")]
    traces: Option<traces::Traces>,
}

impl Telemetry {
    pub(crate) fn new(traces_url: Option<String>) -> Result<Self, String> {
        if traces_url.is_some() && cfg!(not(feature = "otel")) {
            return Err("This build cannot export traces. Build it with the feature `otel`.".into());
        }
        Ok(Self {
            metrics: Metrics::new(),
            #[cfg(feature = "otel")]
            traces: traces_url.map(traces::Traces::new).transpose()?,
        })
    }

    pub(crate) fn observe(&self, host: HostBuilder) -> HostBuilder {
        #[cfg(feature = "otel")]
        let host = self.traces.iter().cloned().fold(host, HostBuilder::observer);
        host.observer(self.metrics.clone()).observer(logs::RunLog)
    }

    /// Sends what is waiting to be exported.
    pub(crate) async fn flush(&self) {
        #[cfg(feature = "otel")]
        if let Some(traces) = self.traces.clone() {
            let _ = tokio::task::spawn_blocking(move || traces.flush()).await;
        }
    }
}

/// Makes the caller's span the parent of any run that the request starts.
pub(crate) async fn continue_trace(request: Request, next: Next) -> Response {
    let headers = request.headers();
    // Two `traceparent` headers make a list, which is not valid.
    let list = |name| {
        let values = headers.get_all(name).iter();
        values.map(|it| String::from_utf8_lossy(it.as_bytes())).collect::<Vec<_>>().join(",")
    };
    let parent = TraceContext::parse(&list("traceparent"), &list("tracestate"));
    in_trace(parent, next.run(request)).await
}

pub(crate) async fn record_request(
    State(app): State<Arc<App>>,
    request: Request,
    next: Next,
) -> Response {
    let route = request.extensions().get::<MatchedPath>().cloned();
    // The query may hold a token.
    let (method, path) = (request.method().clone(), request.uri().path().to_owned());
    let began = Instant::now();
    let response = next.run(request).await;
    let route = route.as_ref().map_or("none", MatchedPath::as_str);
    app.telemetry.metrics.request(route, response.status());
    logs::request(&method, &path, &response, began.elapsed());
    response
}
