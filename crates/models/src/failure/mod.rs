//! Sorts what a provider says went wrong, be it an HTTP error or an event in a stream.

pub(crate) mod phrases;
mod wait;
mod words;

use std::time::Duration;

use runstream_agent::ModelErrorKind as Kind;
use serde_json::{Value, json};

use self::phrases::*;
pub(crate) use self::{wait::retry_after, words::Words};
use crate::window::SMALLEST_WINDOW;

const MINUTE: Duration = Duration::from_secs(60);

pub(crate) struct Failure {
    pub(crate) kind: Kind,
    /// The provider's own words, which may echo a key.
    pub(crate) said: String,
    /// Those words, the error's codes and the parameter that it names.
    pub(crate) words: Words,
    pub(crate) retry_after: Option<Duration>,
    /// The most tokens that a request may have, if it was refused for having more.
    pub(crate) window: Option<u64>,
}

/// What is known of the request that failed.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Sent {
    /// An estimate.
    pub(crate) tokens: u64,
    pub(crate) window: Option<u64>,
}

impl Failure {
    pub(crate) fn names_no_model(&self) -> bool {
        self.words.has(NO_SUCH_MODEL)
    }
}

/// An error of AWS's, whose name travels apart from its body, as one document.
pub(crate) fn named(name: &str, body: &str) -> String {
    let parsed: Value = serde_json::from_str(body).unwrap_or_default();
    let said =
        ["message", "Message", "originalMessage"].into_iter().find_map(|it| parsed[it].as_str());
    json!({"__type": name, "message": said.unwrap_or(body)}).to_string()
}

pub(crate) fn sort(status: Option<u16>, body: &str, sent: Sent) -> Failure {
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
    let codes = [&error["type"], &error["code"], &error["status"], &error["innererror"]["code"]];
    let codes = codes
        .into_iter()
        .chain([&error["__type"]])
        .chain(details.iter().map(|detail| &detail["reason"]));
    let codes = Words::new(&codes.filter_map(Value::as_str).collect::<Vec<_>>().join(" "));
    let parameter = error["param"].as_str().unwrap_or_default();
    let words = Words::new(&format!("{} {parameter} {said}", codes.as_str()));
    let message = Words::new(&said);

    let stated = ["code", "status_code", "status"].into_iter().find_map(|field| {
        let number = error[field].as_u64().or_else(|| error[field].as_str()?.parse().ok())?;
        u16::try_from(number).ok().filter(|number| (400..600).contains(number))
    });
    let twin = TWINS.iter().find(|(names, _)| codes.has(names));
    let status = status.or(stated).or(twin.map(|(_, status)| *status)).unwrap_or(500);

    let delay = details.iter().find_map(|detail| wait::span(detail["retryDelay"].as_str()?));
    let retry_after = delay.max(wait::named_in(&message));
    // Gemini words a limit for the minute and one for the day alike; only the quota's id differs.
    let spent_for_the_day =
        details.iter().any(|detail| detail["violations"].to_string().contains("PerDay"))
            || status == 429
                && message.has(&["per day", "per-day"])
                && retry_after.is_none_or(|wait| wait > MINUTE);
    let allowance = allowance_exceeded(&message, sent);
    let is_over_window = sent.window.is_some_and(|window| sent.tokens > window);
    let is_about_a_file = message.has(FILE);

    let kind = match status {
        402 => Kind::Quota,
        413 | 429 if allowance.is_some() => Kind::ContextTooLong,
        _ if words.has(OUT_OF_CREDIT) || spent_for_the_day => Kind::Quota,
        _ if codes.has(MODEL_SLIPPED) => Kind::InvalidResponse,
        400 | 403 | 422 | 451 | 500 if words.has(FILTERED) => Kind::ContentFilter,
        401 | 403 | 407 => Kind::Auth,
        _ if words.has(BAD_KEY) => Kind::Auth,
        429 if message.number_after(&["limit:"]) == Some(0) => Kind::Quota,
        429 if is_over_window => Kind::ContextTooLong,
        429 => Kind::RateLimited,
        413 => Kind::ContextTooLong,
        _ if words.has(TOO_LONG) => Kind::ContextTooLong,
        400 | 422 | 500 if !is_about_a_file && describes_overflow(&message) => Kind::ContextTooLong,
        400 | 422 if words.has(NO_SUCH_MODEL) || is_about_a_file => Kind::InvalidRequest,
        400 | 422 if is_over_window || compares_sizes(&message, sent) => Kind::ContextTooLong,
        408 | 504 => Kind::Timeout,
        500 if message.has(UNSUPPORTED) || message.has(MISCONFIGURED) => Kind::InvalidRequest,
        500.. if is_about_a_file && (message.has(UNSUPPORTED) || message.has(UNUSABLE)) => {
            Kind::InvalidRequest
        }
        409 | 424 | 425 | 498 | 499 | 500 | 502.. => Kind::Server,
        _ => Kind::InvalidRequest,
    };
    let window = (error["n_ctx"].as_u64().or(allowance))
        .or_else(|| message.number_after(BEFORE_WINDOW))
        .filter(|tokens| kind == Kind::ContextTooLong && *tokens >= SMALLEST_WINDOW);
    Failure { kind, said, words, retry_after, window }
}

/// The tokens allowed in a period, if this one request has more, so that no wait can help.
fn allowance_exceeded(message: &Words, sent: Sent) -> Option<u64> {
    let limit = message.number_after(&["limit:", "limit"])?;
    // Gemini gives only the limit.
    let counts_input = message.has(&["input_token_count"]);
    let requested = message.number_after(&["requested:", "requested"]);
    let requested = requested.or(counts_input.then_some(sent.tokens))?;
    (message.has(&["token"]) && (1..requested).contains(&limit)).then_some(limit)
}

fn describes_overflow(message: &Words) -> bool {
    [PROMPT, SIZE, EXCESS].iter().all(|phrases| message.has(phrases))
        && !message.has(NOT_THE_PROMPT)
}

/// Whether a message, in any language, has a number near the prompt's size and a smaller one.
fn compares_sizes(message: &Words, sent: Sent) -> bool {
    let near = sent.tokens / 2..sent.tokens.saturating_mul(2);
    let size = message.numbers().filter(|number| near.contains(number)).max();
    size.is_some_and(|size| message.numbers().any(|limit| (1_000..size).contains(&limit)))
        && !message.has(NOT_THE_PROMPT)
}
