//! Reads an event that differs from an earlier one only in its text, without parsing it. In a long
//! answer, nearly every event is such a one.
//!
//! A pattern is an event with holes in it. A hole takes only what leaves the JSON's structure as it
//! is, so whatever fits means the same as the event that was parsed.

const LONGEST: usize = 1024;
/// How many patterns may be learnt with none of them coming again.
const PATIENCE: u8 = 3;

/// The fields that vendors change from one event to the next.
const VARYING: [(&str, Hole); 5] = [
    ("\"obfuscation\":", Hole::UnreadString),
    ("\"created\":", Hole::UnreadNumber),
    ("\"sequence_number\":", Hole::UnreadNumber),
    ("\"totalTokenCount\":", Hole::UnreadNumber),
    ("\"candidatesTokenCount\":", Hole::Tokens),
];

#[derive(Clone, Copy, PartialEq)]
enum Hole {
    Text,
    Tokens,
    UnreadString,
    UnreadNumber,
}

/// `M` is what a decoder must know besides the text, such as the block that it belongs to.
pub(super) struct Pattern<M> {
    meaning: Option<M>,
    /// The event without what was in its holes.
    literal: Vec<u8>,
    /// Each with its place in `literal`. They are inline, since a run's memory is cold at each event.
    holes: [Option<(u16, Hole)>; VARYING.len() + 1],
    tokens: u64,
    misses: u8,
}

/// An event that fits the pattern.
pub(super) struct Match<M> {
    pub(super) meaning: M,
    pub(super) text: String,
    /// How far its running count of output tokens is past that of the event that was parsed.
    pub(super) more_tokens: u64,
}

impl<M> Default for Pattern<M> {
    fn default() -> Self {
        Self { meaning: None, literal: Vec::new(), holes: Default::default(), tokens: 0, misses: 0 }
    }
}

impl<M: Copy> Pattern<M> {
    pub(super) fn read(&mut self, event: &[u8]) -> Option<Match<M>> {
        let (meaning, mut rest) = (self.meaning?, without_end(event)?);
        let (mut compared, mut text, mut tokens) = (0, &[][..], self.tokens);
        for (at, hole) in self.holes.into_iter().map_while(|hole| hole) {
            rest = rest.strip_prefix(&self.literal[compared..at.into()])?;
            compared = at.into();
            let value;
            (value, rest) = rest.split_at(hole.length_in(rest)?);
            match hole {
                Hole::Text => text = value,
                Hole::Tokens => tokens = number(value)?,
                Hole::UnreadString | Hole::UnreadNumber => {}
            }
        }
        if rest != &self.literal[compared..] {
            return None;
        }
        let (text, more_tokens) = (unquote(text)?, tokens.checked_sub(self.tokens)?);
        self.misses = 0;
        Some(Match { meaning, text, more_tokens })
    }

    /// `event` has been parsed, and says nothing but `meaning` and `text`. Nothing is learnt unless
    /// the text is borrowed from the event, as a string with no escapes is.
    pub(super) fn learn(&mut self, event: &str, text: &str, meaning: M) {
        let Some(event) = without_end(event.as_bytes()) else { return };
        let start = text.as_bytes().first().and_then(|first| event.element_offset(first));
        let Some(start) = start.filter(|_| event.len() - text.len() <= LONGEST) else { return };
        if self.misses == PATIENCE {
            return;
        }
        let mut holes = vec![(start - 1..start + text.len() + 1, Hole::Text)];
        for (key, hole) in VARYING {
            let mut places = memchr::memmem::find_iter(event, key);
            let (Some(place), None) = (places.next(), places.next()) else { continue };
            let value = event[place + key.len()..].trim_ascii_start();
            let start = event.len() - value.len();
            holes.extend(hole.length_in(value).map(|length| (start..start + length, hole)));
        }
        holes.sort_by_key(|(range, _)| range.start);

        *self = Self { meaning: Some(meaning), misses: self.misses + 1, ..Self::default() };
        self.literal.reserve_exact(event.len() - text.len());
        let mut copied = 0;
        for (slot, (range, hole)) in self.holes.iter_mut().zip(holes) {
            self.literal.extend_from_slice(&event[copied..range.start]);
            (*slot, copied) = (Some((self.literal.len() as u16, hole)), range.end);
            if hole == Hole::Tokens {
                self.tokens = number(&event[range]).unwrap_or(u64::MAX);
            }
        }
        self.literal.extend_from_slice(&event[copied..]);
    }
}

impl Hole {
    /// The length of the value that `json` starts with, if it is of this hole's kind.
    fn length_in(self, json: &[u8]) -> Option<usize> {
        if matches!(self, Self::Tokens | Self::UnreadNumber) {
            return json
                .iter()
                .position(|byte| !byte.is_ascii_digit())
                .or(Some(json.len()))
                .filter(|length| *length > 0);
        }
        let mut at = 1;
        while json.starts_with(b"\"") {
            match json.get(at)? {
                b'"' => return Some(at + 1),
                b'\\' if self == Self::Text => at += 2,
                b'\\' | ..b' ' => return None,
                _ => at += 1,
            }
        }
        None
    }
}

/// An object up to its closing brace, before which Anthropic puts any number of spaces.
fn without_end(event: &[u8]) -> Option<&[u8]> {
    event.strip_suffix(b"}").map(<[u8]>::trim_ascii_end)
}

fn number(digits: &[u8]) -> Option<u64> {
    str::from_utf8(digits).ok()?.parse().ok()
}

fn unquote(string: &[u8]) -> Option<String> {
    match string {
        [b'"', plain @ .., b'"'] if !plain.contains(&b'\\') => {
            str::from_utf8(plain).ok().map(Into::into)
        }
        _ => serde_json::from_slice(string).ok(),
    }
}
