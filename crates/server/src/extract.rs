//! Reads the parts of a request, within limits, and says what is wrong with them.

mod body;
mod query;

use std::{borrow::Cow, sync::Arc};

use axum::{
    extract::{FromRequest, FromRequestParts, Path, Request},
    http::{HeaderMap, header::CONTENT_TYPE, request::Parts},
};
use serde::de::DeserializeOwned;

use crate::{
    error::{ApiError, Code},
    server::App,
};
pub(crate) use body::{Chunks, MAX_BODY, Pace};
pub(crate) use query::refuse_unknown_parameters;

/// Half of what a parser takes, to leave room for the events that will wrap the caller's JSON.
const MAX_DEPTH: usize = 64;
/// A parsed value takes some tens of times the memory of a short one's text.
const MAX_VALUES: usize = 1_000_000;

/// A JSON request body.
pub(crate) struct Body<T>(pub(crate) T);

impl<T: DeserializeOwned> FromRequest<Arc<App>> for Body<T> {
    type Rejection = ApiError;

    async fn from_request(request: Request, app: &Arc<App>) -> Result<Self, ApiError> {
        require_json(request.headers())?;
        decode(&body::read(request, app.limits.client_timeout).await?).map(Self)
    }
}

/// A JSON request body, or its default if there is none.
pub(crate) struct OptionalBody<T>(pub(crate) T);

impl<T: DeserializeOwned + Default> FromRequest<Arc<App>> for OptionalBody<T> {
    type Rejection = ApiError;

    async fn from_request(request: Request, app: &Arc<App>) -> Result<Self, ApiError> {
        let is_json = require_json(request.headers());
        let bytes = body::read(request, app.limits.client_timeout).await?;
        if bytes.is_empty() {
            return Ok(Self(T::default()));
        }
        is_json?;
        decode(&bytes).map(Self)
    }
}

fn require_json(headers: &HeaderMap) -> Result<(), ApiError> {
    let media_type = header(headers, CONTENT_TYPE.as_str())?.unwrap_or_default();
    let media_type = media_type.split(';').next().unwrap_or_default().trim();
    if media_type.eq_ignore_ascii_case("application/json") {
        return Ok(());
    }
    let message = "Send JSON, with the header `Content-Type: application/json`.";
    Err(ApiError::new(Code::UnsupportedMediaType, message))
}

fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, ApiError> {
    match encoding_rs::UTF_8.decode(bytes) {
        (text, _, false) => parse(&text),
        _ => Err(ApiError::new(Code::InvalidJson, "The body is not UTF-8.")),
    }
}

/// Parses a request's JSON, naming the field at fault.
pub(crate) fn parse<T: DeserializeOwned>(json: &str) -> Result<T, ApiError> {
    check_shape(json)?;
    let not_json = |error: &serde_json::Error| {
        ApiError::new(Code::InvalidJson, format!("The request is not JSON: {error}."))
    };
    let json = without_lone_surrogates(json);
    let mut parser = serde_json::Deserializer::from_str(&json);
    let value = serde_path_to_error::deserialize(&mut parser).map_err(|error| {
        if error.inner().is_data() { wrong_field(error) } else { not_json(error.inner()) }
    })?;
    parser.end().map_err(|error| not_json(&error))?;
    Ok(value)
}

/// JavaScript cuts strings between the halves of a character, and writes the half that is left as
/// an escape. No UTF-8 text can hold it, so it becomes U+FFFD, as in JavaScript's own encoder.
pub(crate) fn without_lone_surrogates(json: &str) -> Cow<'_, str> {
    const ESCAPE: usize = r"\uD83D".len();
    let unit = |at: usize| {
        let digits = json.get(at..at + ESCAPE)?.strip_prefix(r"\u")?;
        u16::from_str_radix(digits, 16).ok()
    };
    let (mut whole, mut copied, mut from) = (String::new(), 0, 0);
    while let Some(at) = json.get(from..).and_then(|rest| Some(from + rest.find('\\')?)) {
        from = match (unit(at), unit(at + ESCAPE)) {
            (Some(0xD800..=0xDBFF), Some(0xDC00..=0xDFFF)) => at + 2 * ESCAPE,
            (Some(0xD800..=0xDFFF), _) => {
                whole.extend([&json[copied..at], r"\uFFFD"]);
                copied = at + ESCAPE;
                copied
            }
            _ => at + 2,
        };
    }
    if copied == 0 { json.into() } else { (whole + &json[copied..]).into() }
}

pub(crate) fn wrong_field(error: serde_path_to_error::Error<impl std::fmt::Display>) -> ApiError {
    // The parser quotes what it did not expect, which may be most of the body.
    let problem = format!("{:.500}", error.inner().to_string());
    ApiError::invalid(match format!("{:.200}", error.path().to_string()).as_str() {
        "." | "?" => format!("The request is not valid: {problem}."),
        field => format!("`{field}` is not valid: {problem}."),
    })
}

fn check_shape(json: &str) -> Result<(), ApiError> {
    if json.trim_start().starts_with('[') {
        // Serde would take an array for a struct's fields in order.
        return Err(ApiError::invalid("The request must be a JSON object, not an array."));
    }
    let (mut depth, mut values, mut in_string, mut bytes) = (0_usize, 0, false, json.bytes());
    while let Some(byte) = bytes.next() {
        match (in_string, byte) {
            (true, b'\\') => drop(bytes.next()),
            (_, b'"') => in_string = !in_string,
            (false, b'[' | b'{') => (depth, values) = (depth + 1, values + 1),
            (false, b']' | b'}') => depth = depth.saturating_sub(1),
            (false, b',') => values += 1,
            _ => {}
        }
        if depth > MAX_DEPTH {
            let message = format!("The JSON is nested more than {MAX_DEPTH} deep.");
            return Err(ApiError::new(Code::JsonTooDeep, message));
        }
    }
    if values > MAX_VALUES {
        return Err(ApiError::new(Code::BodyTooLarge, "The JSON has over a million values."));
    }
    Ok(())
}

/// The query parameters that `T` has. The route must describe them, or they are refused.
pub(crate) struct Query<T>(pub(crate) T);

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Query<T> {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, ApiError> {
        let pairs = form_urlencoded::parse(parts.uri.query().unwrap_or_default().as_bytes());
        let parser = serde_urlencoded::Deserializer::new(pairs);
        serde_path_to_error::deserialize(parser).map(Self).map_err(wrong_field)
    }
}

/// The parameter in a route's path, or a tuple of them.
pub(crate) struct Named<T>(pub(crate) T);

impl<T: DeserializeOwned + Send, S: Send + Sync> FromRequestParts<S> for Named<T> {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, ApiError> {
        match Path::from_request_parts(parts, state).await {
            Ok(Path(names)) => Ok(Self(names)),
            Err(rejection) => Err(ApiError::invalid(rejection.body_text())),
        }
    }
}

pub(crate) fn header<'a>(headers: &'a HeaderMap, name: &str) -> Result<Option<&'a str>, ApiError> {
    let text = headers.get(name).map(|value| str::from_utf8(value.as_bytes())).transpose();
    text.map_err(|_| ApiError::invalid(format!("The header `{name}` is not UTF-8.")))
}
