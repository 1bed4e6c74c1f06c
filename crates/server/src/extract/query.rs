//! Refuses a query parameter that its route does not have. Passed over, a misspelt filter would
//! give an unfiltered list.

use std::sync::Arc;

use axum::{
    extract::{MatchedPath, NestedPath, Request, State},
    http::Method,
    middleware::Next,
    response::Response,
};
use serde_json::Value;

use crate::{error::ApiError, routes::CALLBACK};

/// Every route takes a credential by this name.
const TOKEN: &str = "token";

/// `paths` is that part of the OpenAPI document, so a route takes exactly what it describes.
pub(crate) async fn refuse_unknown_parameters(
    State(paths): State<Arc<Value>>,
    route: MatchedPath,
    request: Request,
    next: Next,
) -> Result<Response, ApiError> {
    // An OAuth server adds parameters of its own choosing.
    if let Some(query) = request.uri().query().filter(|_| !route.as_str().ends_with(CALLBACK)) {
        let prefix = request.extensions().get::<NestedPath>().map_or("", NestedPath::as_str);
        let route = route.as_str().strip_prefix(prefix.trim_end_matches('/')).unwrap_or_default();
        let method = if request.method() == Method::HEAD { &Method::GET } else { request.method() };
        if let Some(described) = paths[route][method.as_str().to_lowercase()].get("parameters") {
            check(query, described)?;
        }
    }
    Ok(next.run(request).await)
}

fn check(query: &str, described: &Value) -> Result<(), ApiError> {
    let in_query = described.as_array().into_iter().flatten().filter(|it| it["in"] == "query");
    let known: Vec<_> = in_query.filter_map(|parameter| parameter["name"].as_str()).collect();
    let mut names = form_urlencoded::parse(query.as_bytes()).map(|(name, _)| name);
    let Some(name) = names.find(|name| name != TOKEN && !known.contains(&&**name)) else {
        return Ok(());
    };
    let known = if known.is_empty() { "none".into() } else { format!("`{}`", known.join("`, `")) };
    Err(ApiError::invalid(format!(
        "Unknown query parameter `{name:.80}`. This route takes {known}."
    )))
}
