//! The one shape of every refusal.

use std::time::Duration;

use axum::{
    Json,
    http::{
        HeaderValue, StatusCode,
        header::{CONNECTION, RETRY_AFTER, WWW_AUTHENTICATE},
    },
    response::{IntoResponse, Response},
};
use runstream_host::{ErrorClass, HostError};
use runstream_protocol::ErrorInfo;
use schemars::JsonSchema;
use serde::Serialize;

/// The refusals that are the server's own. The host names the others.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Code {
    InvalidRequest,
    InvalidJson,
    JsonTooDeep,
    Unauthorized,
    TokenExpired,
    Forbidden,
    AccountNotAllowed,
    HostNotAllowed,
    OriginNotAllowed,
    NotFound,
    MethodNotAllowed,
    RequestTimeout,
    BodyTooLarge,
    UnsupportedMediaType,
    TooManyConnections,
    TooManySubscriptions,
}

/// Why a request was refused.
#[derive(Debug, Serialize, JsonSchema)]
#[schemars(rename = "ErrorResponse")]
pub(crate) struct ApiError {
    #[serde(skip)]
    pub(crate) status: StatusCode,
    /// How long the caller should wait, if a second is not enough.
    #[serde(skip)]
    retry_after: Option<Duration>,
    /// The cause.
    pub(crate) error: ErrorInfo,
}

impl ApiError {
    pub(crate) fn new(code: Code, message: impl Into<String>) -> Self {
        let (status, code) = match code {
            Code::InvalidRequest => (StatusCode::BAD_REQUEST, "invalid_request"),
            Code::InvalidJson => (StatusCode::BAD_REQUEST, "invalid_json"),
            Code::JsonTooDeep => (StatusCode::BAD_REQUEST, "json_too_deep"),
            Code::Unauthorized => (StatusCode::UNAUTHORIZED, "unauthorized"),
            Code::TokenExpired => (StatusCode::UNAUTHORIZED, "token_expired"),
            Code::Forbidden => (StatusCode::FORBIDDEN, "forbidden"),
            Code::AccountNotAllowed => (StatusCode::FORBIDDEN, "account_not_allowed"),
            Code::HostNotAllowed => (StatusCode::FORBIDDEN, "host_not_allowed"),
            Code::OriginNotAllowed => (StatusCode::FORBIDDEN, "origin_not_allowed"),
            Code::NotFound => (StatusCode::NOT_FOUND, "not_found"),
            Code::MethodNotAllowed => (StatusCode::METHOD_NOT_ALLOWED, "method_not_allowed"),
            Code::RequestTimeout => (StatusCode::REQUEST_TIMEOUT, "request_timeout"),
            Code::BodyTooLarge => (StatusCode::PAYLOAD_TOO_LARGE, "body_too_large"),
            Code::UnsupportedMediaType => {
                (StatusCode::UNSUPPORTED_MEDIA_TYPE, "unsupported_media_type")
            }
            Code::TooManyConnections => (StatusCode::TOO_MANY_REQUESTS, "too_many_connections"),
            Code::TooManySubscriptions => (StatusCode::TOO_MANY_REQUESTS, "too_many_subscriptions"),
        };
        Self::with_status(status, ErrorInfo::new(code, message))
    }

    pub(crate) fn with_status(status: StatusCode, error: ErrorInfo) -> Self {
        Self { status, retry_after: None, error }
    }

    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::new(Code::InvalidRequest, message)
    }

    pub(crate) fn forbidden(message: impl Into<String>) -> Self {
        Self::new(Code::Forbidden, message)
    }

    pub(crate) fn needs_key() -> Self {
        Self::forbidden("This needs an API key. A token cannot do it.")
    }

    pub(crate) fn token_expired() -> Self {
        Self::new(Code::TokenExpired, "The token has expired. Get a new one.")
    }
}

impl From<HostError> for ApiError {
    fn from(error: HostError) -> Self {
        let status = match error.class() {
            ErrorClass::Invalid => StatusCode::BAD_REQUEST,
            ErrorClass::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            ErrorClass::NotFound => StatusCode::NOT_FOUND,
            ErrorClass::Conflict => StatusCode::CONFLICT,
            ErrorClass::Overloaded => StatusCode::TOO_MANY_REQUESTS,
            ErrorClass::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
        };
        let retry_after = error.retry_after();
        Self { status, retry_after, error: ErrorInfo::new(error.code(), error.to_string()) }
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let mut response = (self.status, Json(&self)).into_response();
        let advice = match self.status {
            StatusCode::UNAUTHORIZED => {
                Some((WWW_AUTHENTICATE, HeaderValue::from_static("Bearer")))
            }
            StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => {
                let seconds = self.retry_after.map_or(1.0, |wait| wait.as_secs_f64().ceil());
                Some((RETRY_AFTER, (seconds as u64).max(1).into()))
            }
            _ => None,
        };
        response.headers_mut().extend(advice);
        if self.error.code == "too_many_connections" {
            response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
        }
        // For the request's log line.
        response.extensions_mut().insert(self.error);
        response
    }
}
