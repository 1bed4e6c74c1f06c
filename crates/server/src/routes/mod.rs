//! The HTTP API. Each module adds its routes, with their descriptions, to an [`Api`].

mod events;
mod files;
mod oauth;
mod operations;
mod runs;
mod sessions;
mod tokens;
mod users;
mod web_socket;

use std::sync::Arc;

use axum::{
    Json, Router,
    http::{Method, Uri, header::CONTENT_TYPE},
    middleware::from_fn_with_state,
    routing::get,
};
use bytes::Bytes;

use crate::{
    error::{ApiError, Code},
    extract::refuse_unknown_parameters,
    openapi::Api,
    server::App,
};

pub(crate) use oauth::CALLBACK;

type Reply<T> = Result<Json<T>, ApiError>;

pub(crate) fn all() -> Router<Arc<App>> {
    let mut api = Api::new();
    runs::add(&mut api);
    events::add(&mut api);
    sessions::add(&mut api);
    files::add(&mut api);
    users::add(&mut api);
    oauth::add(&mut api);
    tokens::add(&mut api);
    web_socket::add(&mut api);
    crate::formats::add(&mut api);
    crate::mcp::add(&mut api);
    operations::add(&mut api);
    let (router, document) = api.finish();
    let paths = Arc::new(document["paths"].clone());
    let document = Bytes::from(format!("{document:#}\n"));
    router
        .route_layer(from_fn_with_state(paths, refuse_unknown_parameters))
        .route("/openapi.json", get(([(CONTENT_TYPE, "application/json")], document)))
        .fallback(async |method: Method, uri: Uri| {
            crate::console::page(&method, &uri).ok_or_else(|| {
                let message = format!("There is nothing at {}. See /openapi.json.", uri.path());
                ApiError::new(Code::NotFound, message)
            })
        })
        .method_not_allowed_fallback(async |method: Method, uri: Uri| {
            ApiError::new(Code::MethodNotAllowed, format!("{} does not take {method}.", uri.path()))
        })
}
