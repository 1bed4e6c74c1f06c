//! Finding secrets in a text or a stream, in the forms in which they are usually echoed.

use std::{borrow::Cow, ops::Range};

use base64::{
    Engine,
    prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD},
};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

use super::Secrets;

const MARKER: &str = "[redacted]";
/// Like [`Secrets::MIN_BYTES`], for a word or an encoding of a secret.
const SHORTEST_PART: usize = 8;
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

/// The texts to hide.
#[derive(Clone)]
pub(super) struct Mask(Vec<String>);

impl Mask {
    pub(super) fn new<'a>(secrets: impl Iterator<Item = &'a String>) -> Self {
        let mut forms = Vec::new();
        for secret in secrets.map(|it| it.trim()).filter(|it| it.len() >= Secrets::MIN_BYTES) {
            // `Bearer TOKEN` may be echoed without its scheme.
            let token = secret.split_once(' ').map(|(_, rest)| rest.trim_start());
            for text in [secret].into_iter().chain(token.filter(|it| it.len() >= SHORTEST_PART)) {
                forms.extend(escaped(text));
                forms.extend(in_base64(text).filter(|form| form.len() >= SHORTEST_PART));
            }
        }
        forms.sort_unstable();
        forms.dedup();
        Self(forms)
    }

    /// Where they are, in order. Those that overlap are joined.
    pub(super) fn find(&self, text: &str) -> Vec<Range<usize>> {
        let found = self.0.iter().flat_map(|form| text.match_indices(form.as_str()));
        joined(found.map(|(at, form)| at..at + form.len()).collect())
    }

    pub(super) fn apply<'a>(&self, text: &'a str) -> Cow<'a, str> {
        match &*self.find(text) {
            [] => Cow::Borrowed(text),
            found => Cow::Owned(replace(text, 0..text.len(), found)),
        }
    }

    /// The first place from which the rest of the text may be the start of a secret.
    fn unsettled(&self, text: &str) -> usize {
        let starts = self.0.iter().filter_map(|form| {
            let (form, text) = (form.as_bytes(), text.as_bytes());
            let mut places = text.len().saturating_sub(form.len() - 1)..text.len();
            places.find(|at| text[*at] == form[0] && form.starts_with(&text[*at..]))
        });
        starts.min().unwrap_or(text.len())
    }
}

fn escaped(text: &str) -> [String; 8] {
    let quoted = Value::from(text).to_string();
    let json = &quoted[1..quoted.len() - 1];
    let as_ascii = |unit| match u8::try_from(unit) {
        Ok(byte @ ..0x80) => char::from(byte).to_string(),
        _ => format!("\\u{unit:04x}"),
    };
    let url = utf8_percent_encode(text, RESERVED).to_string();
    [
        text.to_owned(),
        json.to_owned(),
        json.replace('/', "\\/"),
        json.encode_utf16().map(as_ascii).collect(),
        // JSON within JSON.
        json.replace('\\', "\\\\").replace('"', "\\\""),
        url.replace("%20", "+"),
        url.replace("%2F", "/"),
        url,
    ]
}

/// Inside longer base64, a secret starts at one of three offsets, and the digits at its two ends
/// depend on its neighbours.
fn in_base64(text: &str) -> impl Iterator<Item = String> {
    let inside = (0..3).map(move |offset: usize| {
        let bytes = [&[0, 0][..offset], text.as_bytes()].concat();
        let (first, end) = ((offset * 4).div_ceil(3), bytes.len() * 4 / 3);
        BASE64_STANDARD_NO_PAD.encode(bytes)[first..end].to_owned()
    });
    let forms = inside.chain([BASE64_STANDARD.encode(text)]);
    forms.flat_map(|form| [form.replace('+', "-").replace('/', "_"), form])
}

fn joined(mut ranges: Vec<Range<usize>>) -> Vec<Range<usize>> {
    ranges.sort_unstable_by_key(|range| range.start);
    ranges.dedup_by(|next, earlier| {
        let overlaps = next.start < earlier.end;
        earlier.end = if overlaps { earlier.end.max(next.end) } else { earlier.end };
        overlaps
    });
    ranges
}

/// A part of the text, with a marker for each range that starts in it.
fn replace(text: &str, part: Range<usize>, found: &[Range<usize>]) -> String {
    let (mut masked, mut from) = (String::new(), part.start);
    for range in found.iter().take_while(|range| range.start < part.end) {
        if range.start >= part.start {
            masked.extend([&text[from..range.start], MARKER]);
        }
        from = from.max(range.end);
    }
    masked + text.get(from..part.end).unwrap_or_default()
}

/// Masks text that comes in pieces. It holds back only what may be the start of a secret.
pub(crate) struct MaskedStream {
    secrets: Secrets,
    held: String,
    /// How much of `held` is the end of a secret whose marker has been given out.
    hidden: usize,
}

impl MaskedStream {
    pub(crate) fn new(secrets: &Secrets) -> Self {
        Self { secrets: secrets.clone(), held: String::new(), hidden: 0 }
    }

    pub(crate) fn push<'a>(&mut self, piece: &'a str) -> Cow<'a, str> {
        let Some(mask) = self.secrets.masker() else { return Cow::Borrowed(piece) };
        self.held.push_str(piece);
        let (found, settled) = (mask.find(&self.held), mask.unsettled(&self.held));
        let masked = replace(&self.held, self.hidden..settled, &found);
        let begun = found.iter().filter(|range| range.start < settled.max(self.hidden));
        let hidden_to = begun.map(|range| range.end).fold(self.hidden, usize::max);
        self.hidden = hidden_to.saturating_sub(settled);
        self.held.drain(..settled);
        Cow::Owned(masked)
    }

    /// What was held back, now that the text is whole.
    pub(crate) fn finish(&mut self) -> String {
        let (held, hidden) = (std::mem::take(&mut self.held), std::mem::take(&mut self.hidden));
        let found = self.secrets.masker().map(|mask| mask.find(&held)).unwrap_or_default();
        replace(&held, hidden..held.len(), &found)
    }
}
