//! How long a provider asks to be left alone.

use std::time::{Duration, SystemTime};

use reqwest::header::HeaderMap;

use super::Words;

pub(crate) fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let header = |name: &str| headers.get(name)?.to_str().ok();
    let date = |name: &str| httpdate::parse_http_date(header(name)?).ok();
    let until_date = || {
        // The server's own clock, where it gives it, is right even if ours is not.
        let now = date("date").unwrap_or_else(SystemTime::now);
        Some(date("retry-after")?.duration_since(now).unwrap_or_default())
    };
    // Azure sends zero milliseconds beside a real wait in seconds.
    header("retry-after-ms")
        .and_then(|millis| duration(millis, 1e-3).filter(|wait| !wait.is_zero()))
        .or_else(|| duration(header("retry-after")?, 1.0))
        .or_else(until_date)
}

/// The wait in such words as "try again in 1m26.4s" or "retry after 6 seconds".
pub(super) fn named_in(words: &Words) -> Option<Duration> {
    let leads = ["again in ", "again after ", "retry in ", "retry after ", "wait "];
    leads.iter().find_map(|lead| span(words.as_str().split_once(lead)?.1))
}

/// The sum of the numbers with units at the start of a text.
pub(super) fn span(mut text: &str) -> Option<Duration> {
    let mut total = None::<Duration>;
    loop {
        let rest = text.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
        let number = &text[..text.len() - rest.len()];
        let rest = rest.trim_start();
        let after = rest.trim_start_matches(|c: char| c.is_ascii_alphabetic());
        let seconds = match &rest[..rest.len() - after.len()] {
            "ms" | "millisecond" | "milliseconds" => 1e-3,
            "s" | "sec" | "secs" | "second" | "seconds" => 1.0,
            "m" | "min" | "mins" | "minute" | "minutes" => 60.0,
            "h" | "hour" | "hours" => 3_600.0,
            _ => return total,
        };
        let Some(part) = duration(number, seconds) else { return total };
        total = Some(total.unwrap_or_default().saturating_add(part));
        text = after.trim_start();
    }
}

fn duration(number: &str, seconds_each: f64) -> Option<Duration> {
    Duration::try_from_secs_f64(number.trim().parse::<f64>().ok()? * seconds_each).ok()
}
