//! Serves the toy model as the hub would, with its weights behind a redirect to another origin.

use std::{
    io,
    sync::{Arc, Mutex},
    time::Duration,
};

use axum::{
    Router,
    body::Body,
    extract::{Path, State},
    http::{HeaderMap, Method, StatusCode},
    response::{IntoResponse, Response},
    routing::get,
};
use futures_util::{StreamExt, stream};
use runstream_local::{LoadOptions, LocalModel};
use tempfile::TempDir;
use tokio::net::TcpListener;

use crate::toy::{Toy, WEIGHTS};

pub(crate) const COMMIT: &str = "c0ffee";
/// How many bytes of the weights a faulty response has.
pub(crate) const PIECE: usize = 1000;

#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Store {
    #[default]
    Sound,
    Cuts,
    Stalls,
    IgnoresRanges,
}

#[derive(Default)]
pub(crate) struct Record {
    pub(crate) store: Store,
    /// If set, the hub refuses requests without it.
    pub(crate) token: Option<&'static str>,
    pub(crate) lookups: usize,
    /// The headers of each request for the weights.
    pub(crate) downloads: Vec<HeaderMap>,
}

pub(crate) struct Hub {
    pub(crate) toy: Toy,
    pub(crate) cache: TempDir,
    pub(crate) record: Mutex<Record>,
    url: String,
    store_url: String,
}

impl Hub {
    pub(crate) async fn start(store: Store) -> Arc<Self> {
        let bind = async || TcpListener::bind("127.0.0.1:0").await.unwrap();
        let listeners = [bind().await, bind().await];
        let [url, store_url] =
            listeners.each_ref().map(|one| format!("http://{}", one.local_addr().unwrap()));
        let record = Mutex::new(Record { store, ..Record::default() });
        let cache = tempfile::tempdir().unwrap();
        let hub = Arc::new(Self { toy: Toy::new(), cache, record, url, store_url });
        let routes = Router::new()
            .route("/lab/toy/resolve/{revision}/{file}", get(resolve))
            .route("/weights", get(weights))
            .with_state(hub.clone());
        for listener in listeners {
            tokio::spawn(axum::serve(listener, routes.clone()).into_future());
        }
        hub
    }

    pub(crate) fn options(&self) -> LoadOptions {
        let options = LoadOptions::default().endpoint(&self.url).cache_dir(self.cache.path());
        options.offline(false).token("")
    }

    pub(crate) fn model(&self) -> LocalModel {
        LocalModel::lazy("lab/toy", self.options())
    }

    /// A path in the toy's part of the cache.
    pub(crate) fn cached(&self, path: &str) -> std::path::PathBuf {
        self.cache.path().join("models--lab--toy").join(path)
    }
}

async fn resolve(
    State(hub): State<Arc<Hub>>,
    Path((_, file)): Path<(String, String)>,
    method: Method,
    headers: HeaderMap,
) -> Response {
    let mut record = hub.record.lock().unwrap();
    record.lookups += usize::from(method == Method::HEAD);
    let given = headers.get("authorization").and_then(|value| value.to_str().ok());
    if record.token.is_some_and(|token| given != Some(&format!("Bearer {token}"))) {
        return StatusCode::UNAUTHORIZED.into_response();
    }
    let Ok(content) = std::fs::read(hub.toy.path(&file)) else {
        return StatusCode::NOT_FOUND.into_response();
    };
    let (commit, etag) = ([("x-repo-commit", COMMIT)], format!("\"tag-{file}\""));
    if file != WEIGHTS {
        return (commit, [("etag", etag)], content).into_response();
    }
    let link = [
        ("location", format!("{}/weights?signature=secret", hub.store_url)),
        ("x-linked-etag", etag),
        ("x-linked-size", content.len().to_string()),
    ];
    (StatusCode::FOUND, commit, link).into_response()
}

async fn weights(State(hub): State<Arc<Hub>>, headers: HeaderMap) -> Response {
    let mut record = hub.record.lock().unwrap();
    let store = record.store;
    let from = start(&headers).filter(|_| store != Store::IgnoresRanges);
    record.downloads.push(headers);
    let status = if from.is_some() { StatusCode::PARTIAL_CONTENT } else { StatusCode::OK };
    let mut rest = hub.toy.read(WEIGHTS).split_off(from.unwrap_or(0));
    let silence = match store {
        Store::Cuts => Duration::from_millis(1),
        Store::Stalls => Duration::MAX,
        _ => return (status, rest).into_response(),
    };
    rest.truncate(PIECE);
    let cut = stream::once(tokio::time::sleep(silence)).map(|()| Err(io::Error::other("cut")));
    (status, Body::from_stream(stream::iter([Ok(rest)]).chain(cut))).into_response()
}

/// Where a request's range starts.
pub(crate) fn start(headers: &HeaderMap) -> Option<usize> {
    headers.get("range")?.to_str().ok()?.strip_prefix("bytes=")?.strip_suffix('-')?.parse().ok()
}
