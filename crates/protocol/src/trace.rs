//! W3C Trace Context.

use serde::{Deserialize, Serialize};

/// What the standard asks to be passed on at least.
const MAX_STATE_BYTES: usize = 512;
const MAX_STATE_ENTRIES: usize = 32;
/// `sampled` and `random`. Flags that are not known must not be passed on.
const KNOWN_FLAGS: u8 = 0b11;

/// A span of a distributed trace, as the W3C Trace Context headers name it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct TraceContext {
    /// The trace's id, the span's id, and whether the trace is sampled.
    pub traceparent: String,
    /// What tracing vendors add.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tracestate: Option<String>,
}

impl TraceContext {
    /// Reads the values of the two headers. As the standard asks, a `traceparent` that is not valid
    /// gives `None`, and what is not valid in `tracestate`, or past 512 bytes, is left out.
    pub fn parse(traceparent: &str, tracestate: &str) -> Option<Self> {
        let mut fields = traceparent.trim().split('-');
        let is_digit = |byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f');
        let mut hex =
            |size| fields.next().filter(|it| it.len() == size && it.bytes().all(is_digit));
        let (version, trace, span, flags) = (hex(2)?, hex(32)?, hex(16)?, hex(2)?);
        let is_zero = |id: &str| id.bytes().all(|byte| byte == b'0');
        // A later version may add fields.
        let is_too_long = version == "00" && fields.next().is_some();
        if version == "ff" || is_too_long || is_zero(trace) || is_zero(span) {
            return None;
        }
        let flags = u8::from_str_radix(flags, 16).ok()? & KNOWN_FLAGS;
        let traceparent = format!("00-{trace}-{span}-{flags:02x}");
        Some(Self { traceparent, tracestate: state(tracestate) })
    }

    /// The names and values of the headers that pass it on.
    pub fn headers(&self) -> impl Iterator<Item = (&'static str, &str)> {
        let state = self.tracestate.as_deref().map(|state| ("tracestate", state));
        std::iter::once(("traceparent", &*self.traceparent)).chain(state)
    }
}

fn state(header: &str) -> Option<String> {
    let entries = header.split(',').map(str::trim).filter(|entry| is_entry(entry));
    let mut length = 0;
    let kept = entries.take(MAX_STATE_ENTRIES).take_while(|entry| {
        length += entry.len() + 1;
        length <= MAX_STATE_BYTES + 1
    });
    Some(kept.collect::<Vec<_>>().join(",")).filter(|state| !state.is_empty())
}

fn is_entry(entry: &str) -> bool {
    let Some((key, value)) = entry.split_once('=') else { return false };
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    key.starts_with(is_plain)
        && key.chars().all(|c| is_plain(c) || "_-*/@".contains(c))
        && key.len() <= 256
        && (1..=256).contains(&value.len())
        && value.bytes().all(|byte| matches!(byte, b' '..=b'~') && byte != b'=')
}
