//! Sorts what a provider says went wrong, be it an HTTP error or an event in a stream.

use std::time::{Duration, SystemTime};

use reqwest::header::HeaderMap;
use runstream_agent::ModelErrorKind as Kind;
use serde_json::Value;

const TOO_LONG: &[&str] = &[
    "context_length_exceeded",
    "exceed_context_size",
    "request_too_large",
    "prompt is too long",
    "prompt too long",
    "input is too long",
    "maximum context length",
    "maximum prompt length",
    "context window",
    "context length",
    "context size",
    "exceed context limit",
    "exceeds the maximum number of tokens",
    "exceeded model token limit",
    "reduce the length of the messages",
];
const OUT_OF_CREDIT: &[&str] = &[
    "insufficient_quota",
    "billing_error",
    "billing_hard_limit",
    "billing_not_active",
    "exceeded_current_quota",
    "credit balance",
    "insufficient balance",
    "insufficient credits",
    "available credits",
    "api usage limits",
];
const BAD_KEY: &[&str] = &[
    "api_key_invalid",
    "invalid_api_key",
    "api key not valid",
    "incorrect api key",
    "api key expired",
];
/// The HTTP status that goes with an error's code, for errors that come without one.
const TWINS: &[(&[&str], u16)] = &[
    (&["authentication", "unauthenticated", "unauthorized"], 401),
    (&["permission"], 403),
    (&["rate_limit", "resource_exhausted", "too_many_requests"], 429),
    (&["timeout", "deadline_exceeded"], 504),
    (&["server_error", "overloaded"], 500),
    (&["not_found"], 404),
    (
        &[
            "invalid",
            "bad_request",
            "badrequest",
            "precondition",
            "policy",
            "content_filter",
            "image",
            "data_residency",
        ],
        400,
    ),
];

pub(crate) struct Failure {
    pub(crate) kind: Kind,
    /// The provider's own words, which may echo a key.
    pub(crate) said: String,
    pub(crate) retry_after: Option<Duration>,
}

pub(crate) fn sort(status: Option<u16>, body: &str) -> Failure {
    let parsed: Value = serde_json::from_str(body).unwrap_or_default();
    let document = parsed.get(0).unwrap_or(&parsed);
    let error = document.get("error").filter(|error| !error.is_null()).unwrap_or(document);
    let details = error["details"].as_array().map_or(&[][..], Vec::as_slice);

    let places = [error, &error["message"], &document["message"], &document["detail"]];
    let mut said = places.into_iter().find_map(Value::as_str).unwrap_or(body).to_owned();
    // OpenRouter keeps the words of the provider behind it here.
    if let Some(raw) = error["metadata"]["raw"].as_str() {
        said = format!("{said}: {raw}");
    }
    let codes = [&error["type"], &error["code"], &error["status"]].into_iter();
    let codes =
        codes.chain(details.iter().map(|detail| &detail["reason"])).filter_map(Value::as_str);
    let codes = codes.collect::<Vec<_>>().join(" ").to_lowercase();
    let words = format!("{codes} {}", said.to_lowercase());
    let mentions = |phrases: &[&str]| phrases.iter().any(|phrase| words.contains(phrase));

    let stated = ["code", "status_code", "status"].into_iter().find_map(|field| {
        let number = error[field].as_u64().or_else(|| error[field].as_str()?.parse().ok())?;
        u16::try_from(number).ok().filter(|number| (400..600).contains(number))
    });
    let twin = TWINS.iter().find(|(names, _)| names.iter().any(|name| codes.contains(name)));
    // Gemini words a limit for the minute and one for the day alike; only the quota's id differs.
    let spent_for_the_day =
        details.iter().any(|detail| detail["violations"].to_string().contains("PerDay"));
    let kind = match status.or(stated).or(twin.map(|(_, status)| *status)).unwrap_or(500) {
        402 => Kind::Quota,
        _ if mentions(OUT_OF_CREDIT) || spent_for_the_day => Kind::Quota,
        401 | 403 | 407 => Kind::Auth,
        _ if mentions(BAD_KEY) => Kind::Auth,
        429 => Kind::RateLimited,
        413 => Kind::ContextTooLong,
        _ if mentions(TOO_LONG) => Kind::ContextTooLong,
        408 | 504 => Kind::Timeout,
        409 | 424 | 425 | 498 | 499 | 500 | 502.. => Kind::Server,
        _ => Kind::InvalidRequest,
    };
    let delay = details.iter().find_map(|detail| detail["retryDelay"].as_str()?.strip_suffix('s'));
    Failure { kind, said, retry_after: delay.and_then(|delay| wait(delay, 1.0)) }
}

pub(crate) fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let header = |name: &str| headers.get(name)?.to_str().ok();
    let date = |name: &str| httpdate::parse_http_date(header(name)?).ok();
    let until_date = || {
        // The server's own clock, where it gives it, is right even if ours is not.
        let now = date("date").unwrap_or_else(SystemTime::now);
        Some(date("retry-after")?.duration_since(now).unwrap_or_default())
    };
    header("retry-after-ms")
        .and_then(|millis| wait(millis, 1e3))
        .or_else(|| wait(header("retry-after")?, 1.0))
        .or_else(until_date)
}

fn wait(number: &str, per_second: f64) -> Option<Duration> {
    Duration::try_from_secs_f64(number.trim().parse::<f64>().ok()? / per_second).ok()
}
