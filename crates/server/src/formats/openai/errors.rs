//! Refusals and failures in OpenAI's shape.

use axum::{
    http::{StatusCode, header::CONTENT_LENGTH},
    response::{IntoResponse, Response},
};
use runstream_protocol::{Ending, ErrorInfo, RunId};
use serde_json::{Value, json};

use crate::error::ApiError;

/// The status of a run that failed.
pub(in crate::formats) fn status_of(error: &ErrorInfo) -> StatusCode {
    match error.code.as_str() {
        Ending::BUDGET | Ending::GUARDRAIL | "context_too_long" | "invalid_request" => {
            StatusCode::BAD_REQUEST
        }
        "cancelled" => StatusCode::CONFLICT,
        "rate_limited" | "quota_exceeded" => StatusCode::TOO_MANY_REQUESTS,
        "shutting_down" | "store_unavailable" => StatusCode::SERVICE_UNAVAILABLE,
        _ => StatusCode::BAD_GATEWAY,
    }
}

pub(in crate::formats) fn cancelled() -> ErrorInfo {
    ErrorInfo::new("cancelled", "The run was cancelled before it had answered.")
}

/// The answer to a request whose run gave no answer. The client is told not to repeat it: the run
/// has retried already, and a new one would repeat what its tools did.
pub(in crate::formats) fn failed_run(run: &RunId, error: ErrorInfo) -> Response {
    let headers = [("runstream-run-id", run.as_str()), ("x-should-retry", "false")];
    (headers, ApiError::with_status(status_of(&error), error)).into_response()
}

pub(in crate::formats) fn error_body(status: StatusCode, error: &ErrorInfo) -> Value {
    let kind = match status {
        StatusCode::TOO_MANY_REQUESTS => "rate_limit_error",
        status if status.is_server_error() => "server_error",
        _ => "invalid_request_error",
    };
    let code = match error.code.as_str() {
        "agent_not_found" => "model_not_found",
        "context_too_long" => "context_length_exceeded",
        "unauthorized" => "invalid_api_key",
        code => code,
    };
    // A refusal of one field begins with that field's name.
    let named = error.message.strip_prefix('`').and_then(|rest| Some(rest.split_once('`')?.0));
    let param = named.filter(|_| status.is_client_error());
    json!({"error": {"message": error.message, "type": kind, "param": param, "code": code}})
}

pub(in crate::formats) async fn in_openai_shape(mut response: Response) -> Response {
    if let Some(error) = response.extensions().get::<ErrorInfo>() {
        *response.body_mut() = error_body(response.status(), error).to_string().into();
        response.headers_mut().remove(CONTENT_LENGTH);
    }
    response
}
