//! The web console: one page, with its script and styles inside, which `build.rs` provides.

use axum::{
    http::{Method, Uri, header},
    response::{Html, IntoResponse, Response},
};

const PAGE: &str = include_str!(concat!(env!("OUT_DIR"), "/console.html"));
/// Names that script and those styles by their hashes.
const POLICY: &str = include_str!(concat!(env!("OUT_DIR"), "/policy.txt"));

/// The page, if this request is for it. It holds no data, so it needs no credential.
///
/// It is no route, since merging with an application that has its own `/` would then panic.
pub(crate) fn page(method: &Method, uri: &Uri) -> Option<Response> {
    let headers = [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_FRAME_OPTIONS, "DENY"),
        (header::X_DNS_PREFETCH_CONTROL, "off"),
        // With `no-referrer`, a browser may send `Origin: null` to its own server.
        (header::REFERRER_POLICY, "same-origin"),
    ];
    let is_wanted = uri.path() == "/" && matches!(*method, Method::GET | Method::HEAD);
    is_wanted.then(|| (headers, Html(PAGE)).into_response())
}
