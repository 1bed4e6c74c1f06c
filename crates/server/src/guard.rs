//! Keeps web pages from driving the server, except those of the origins that it was given.

use std::{net::IpAddr, sync::Arc};

use axum::{
    extract::{Request, State},
    http::{
        HeaderMap, HeaderValue, Method, StatusCode, Uri,
        header::{self, HOST, ORIGIN},
        uri::Authority,
    },
    middleware::Next,
    response::{IntoResponse, Response},
};

use crate::{
    error::{ApiError, Code},
    server::App,
};

pub(crate) struct Guard {
    origins: Vec<String>,
    hosts: Vec<String>,
    /// A page that has rebound its name to this address still has no key.
    any_host: bool,
}

impl Guard {
    pub(crate) fn new(origins: &[String], hosts: &[String], keyed: bool) -> Result<Self, String> {
        let origins = origins.iter().map(|origin| {
            as_browsers_send(origin).ok_or_else(|| {
                format!("`{origin}` is not an origin. Write each like https://app.example.com")
            })
        });
        let names = hosts.iter().map(|host| {
            host_name(host).filter(|name| !name.contains('*')).ok_or_else(|| {
                format!("`{host}` is not a host name. Write each like agents.example.com")
            })
        });
        Ok(Self {
            origins: origins.collect::<Result<_, _>>()?,
            hosts: names.collect::<Result<_, _>>()?,
            any_host: keyed && hosts.is_empty(),
        })
    }

    /// Gives the request's origin if it is another site that may read the response.
    fn admit(&self, request: &Request) -> Result<Option<HeaderValue>, ApiError> {
        let text = |value: &HeaderValue| String::from_utf8_lossy(value.as_bytes()).to_lowercase();
        let host = request.headers().get(HOST).map(text);
        let host = host.or_else(|| Some(request.uri().authority()?.to_string()));
        // Browsers always name a host.
        let is_probe = request.uri().path() == "/healthz";
        if let Some(host) = host.as_ref().filter(|host| !self.accepts_host(host, is_probe)) {
            let message = format!("`{host}` is not among the server's `allowed_hosts`.");
            return Err(ApiError::new(Code::HostNotAllowed, message));
        }
        let Some(value) = request.headers().get(ORIGIN) else { return Ok(None) };
        let origin = text(value);
        if self.origins.contains(&origin) {
            Ok(Some(value.clone()))
        } else if origin.split_once("://").is_some_and(|(_, site)| Some(site) == host.as_deref()) {
            Ok(None)
        } else {
            let message = format!("`{origin}` is not among the server's `allowed_origins`.");
            Err(ApiError::new(Code::OriginNotAllowed, message))
        }
    }

    /// A load balancer probes by address, which no page can have rebound.
    fn accepts_host(&self, host: &str, is_probe: bool) -> bool {
        let known = |name: String| {
            let address = name.trim_matches(['[', ']']).parse::<IpAddr>();
            name == "localhost"
                || name.ends_with(".localhost")
                || address.is_ok_and(|address| is_probe || address.to_canonical().is_loopback())
                || self.hosts.contains(&name)
        };
        self.any_host || host_name(host).is_some_and(known)
    }
}

fn host_name(host: &str) -> Option<String> {
    let authority: Authority = host.parse().ok().filter(|_| !host.contains('@'))?;
    Some(authority.host().to_lowercase())
}

fn as_browsers_send(origin: &str) -> Option<String> {
    let uri: Uri = origin.to_lowercase().parse().ok().filter(|_| !origin.contains(['*', '@']))?;
    let (scheme, host) = (uri.scheme_str()?, uri.host()?);
    (uri.path_and_query()? == "/").then(|| match (scheme, uri.port_u16()) {
        (_, None) | ("http", Some(80)) | ("https", Some(443)) => format!("{scheme}://{host}"),
        (_, Some(port)) => format!("{scheme}://{host}:{port}"),
    })
}

pub(crate) async fn check(State(app): State<Arc<App>>, request: Request, next: Next) -> Response {
    let (origin, mut response) = match app.guard.admit(&request) {
        Err(refusal) => (None, refusal.into_response()),
        Ok(Some(origin)) if request.method() == Method::OPTIONS => {
            (Some(origin), preflight(request.headers()))
        }
        Ok(origin) => (origin, next.run(request).await),
    };
    let (headers, fixed) = (response.headers_mut(), HeaderValue::from_static);
    headers.append(header::VARY, fixed("origin"));
    headers.insert(header::X_CONTENT_TYPE_OPTIONS, fixed("nosniff"));
    headers.entry(header::CACHE_CONTROL).or_insert(fixed("no-store"));
    if let Some(origin) = origin {
        headers.insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, origin);
        headers.insert(header::ACCESS_CONTROL_EXPOSE_HEADERS, fixed("*"));
    }
    response
}

fn preflight(request: &HeaderMap) -> Response {
    let wanted = request.get(header::ACCESS_CONTROL_REQUEST_HEADERS).cloned();
    let wanted = wanted.map(|names| [(header::ACCESS_CONTROL_ALLOW_HEADERS, names)]);
    let always = [
        (header::ACCESS_CONTROL_ALLOW_METHODS, "GET, POST, PUT, PATCH, DELETE"),
        (header::ACCESS_CONTROL_MAX_AGE, "600"),
    ];
    (StatusCode::NO_CONTENT, always, wanted, ()).into_response()
}
