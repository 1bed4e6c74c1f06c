//! Reads JSON in pieces, and looks at each character once.

use std::mem::take;

use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

/// `serde_json` reads no deeper, so no deeper answer is accepted.
const MAX_DEPTH: usize = 127;
/// To copy this many bytes of text costs about as much as to make one value.
const BYTES_PER_VALUE: usize = 64;

/// An unfinished string, array or object, with what is finished of it.
struct Frame {
    value: Value,
    /// In an object, the key of the value that is being written.
    key: String,
}

impl Frame {
    fn add(&mut self, inner: Value) {
        match &mut self.value {
            Value::Array(items) => items.push(inner),
            Value::Object(fields) => drop(fields.insert(self.key.clone(), inner)),
            _ => {}
        }
    }

    fn take_latest(&mut self) -> Option<Value> {
        match &mut self.value {
            Value::Array(items) => items.pop(),
            Value::Object(fields) => fields.shift_remove(&self.key),
            _ => None,
        }
    }
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Expecting {
    #[default]
    Value,
    ValueOrClose,
    Key,
    KeyOrClose,
    Colon,
    CommaOrClose,
    KeyText,
    ValueText,
    Word,
    End,
    /// The text is no JSON, but may have some in a Markdown code fence.
    Fence,
    Language,
    Nothing,
}

/// JSON text that is still being written. Each of its values is a prefix of the next: strings
/// grow, a number, `true`, `false` or `null` comes whole, and a key comes with its value.
#[derive(Default)]
pub(super) struct PartialJson {
    expecting: Expecting,
    frames: Vec<Frame>,
    whole: Option<Value>,
    /// An unfinished word, or an unfinished escape from its backslash.
    token: String,
    /// The first half of a surrogate pair, which waits for the second.
    half: Option<u16>,
    backticks: u8,
    values: usize,
    bytes: usize,
    pub(super) has_changed: bool,
}

impl PartialJson {
    pub(super) fn of(whole: Option<Value>) -> Self {
        Self { expecting: Expecting::Nothing, whole, has_changed: true, ..Self::default() }
    }

    pub(super) fn push(&mut self, text: &str) {
        self.bytes += text.len();
        text.chars().for_each(|c| self.read(c));
    }

    /// Says that no text follows, which ends a number that stands alone.
    pub(super) fn end(&mut self) {
        if self.expecting == Expecting::Word && self.frames.is_empty() {
            self.end_word();
        }
    }

    pub(super) fn is_open(&self) -> bool {
        !self.frames.is_empty()
    }

    /// About how many values it takes to copy it.
    pub(super) fn size(&self) -> usize {
        self.values + self.bytes / BYTES_PER_VALUE
    }

    /// The most of it that `T` accepts, leaving out unfinished parts from the innermost outwards.
    /// It also gives the number of tries.
    pub(super) fn fit<T: DeserializeOwned>(&mut self) -> (Option<T>, usize) {
        let depth = self.frames.len();
        for kept in (1..=depth).rev() {
            if let (Some(typed), _) = deserialize(&mut self.frames[..kept], None) {
                return (Some(typed), depth + 1 - kept);
            }
        }
        (self.whole.as_ref().and_then(|whole| T::deserialize(whole).ok()), depth)
    }

    fn read(&mut self, c: char) {
        use Expecting as E;
        let is_array = self.frames.last().is_some_and(|frame| frame.value.is_array());
        match (self.expecting, c) {
            (E::Nothing, _) => {}
            (E::KeyText | E::ValueText, _) => self.read_string(c),
            (E::Word, '+' | '-' | '.' | '0'..='9' | 'a'..='z' | 'E') => self.token.push(c),
            (E::Word, _) => {
                self.end_word();
                self.read(c);
            }
            (E::Fence, '`') if self.backticks == 2 => {
                (self.backticks, self.expecting) = (3, E::Language)
            }
            (E::Fence, _) => self.backticks = if c == '`' { self.backticks + 1 } else { 0 },
            (E::Language, '`' | 'a'..='z' | 'A'..='Z') => {}
            (E::Language, _) => {
                self.expecting = E::Value;
                self.read(c);
            }
            (_, ' ' | '\t' | '\r' | '\n') => {}
            (E::ValueOrClose | E::CommaOrClose, ']') if is_array => self.close(),
            (E::KeyOrClose | E::CommaOrClose, '}') if !is_array => self.close(),
            (E::CommaOrClose, ',') => self.expecting = if is_array { E::Value } else { E::Key },
            (E::Colon, ':') => self.expecting = E::Value,
            (E::Key | E::KeyOrClose, '"') => {
                self.expecting = E::KeyText;
                self.text().into_iter().for_each(String::clear);
            }
            (E::Value | E::ValueOrClose, _) => self.begin_value(c),
            _ => {
                self.fail();
                self.read(c);
            }
        }
    }

    fn begin_value(&mut self, c: char) {
        let has_room = self.frames.len() < MAX_DEPTH;
        let (value, expecting) = match c {
            '"' => (String::new().into(), Expecting::ValueText),
            '[' if has_room => (Value::Array(Vec::new()), Expecting::ValueOrClose),
            '{' if has_room => (Map::new().into(), Expecting::KeyOrClose),
            _ => {
                self.expecting = Expecting::Word;
                return self.read(c);
            }
        };
        self.frames.push(Frame { value, key: String::new() });
        (self.expecting, self.has_changed) = (expecting, true);
    }

    /// The string or the key that is being written.
    fn text(&mut self) -> Option<&mut String> {
        self.frames.last_mut().map(|frame| match &mut frame.value {
            Value::String(text) => text,
            _ => &mut frame.key,
        })
    }

    fn read_string(&mut self, c: char) {
        match c {
            _ if !self.token.is_empty() => self.read_escape(c),
            '\\' => self.token.push(c),
            '"' => {
                self.extend(None);
                match self.expecting {
                    Expecting::KeyText => self.expecting = Expecting::Colon,
                    _ => self.close(),
                }
            }
            '\0'..' ' => self.fail(),
            _ => self.extend(Some(c)),
        }
    }

    fn read_escape(&mut self, c: char) {
        self.token.push(c);
        let meant = match (self.token.len(), c) {
            (2, '"' | '\\' | '/') => Some(c),
            (2, 'b') => Some('\u{8}'),
            (2, 'f') => Some('\u{c}'),
            (2, 'n') => Some('\n'),
            (2, 'r') => Some('\r'),
            (2, 't') => Some('\t'),
            (2, 'u') => return,
            (3..6, _) if c.is_ascii_hexdigit() => return,
            (6, _) if c.is_ascii_hexdigit() => None,
            _ => return self.fail(),
        };
        let unit = u16::from_str_radix(&self.token[2..], 16).unwrap_or_default();
        self.token.clear();
        match (meant, unit) {
            (Some(_), _) => self.extend(meant),
            (None, 0xD800..0xDC00) => {
                self.extend(None);
                self.half = Some(unit);
            }
            (None, _) => {
                for c in char::decode_utf16(self.half.take().into_iter().chain([unit])) {
                    self.extend(Some(c.unwrap_or(char::REPLACEMENT_CHARACTER)));
                }
            }
        }
    }

    /// Half of a surrogate pair that still waits has no second half.
    fn extend(&mut self, c: Option<char>) {
        let lone = self.half.take().map(|_| char::REPLACEMENT_CHARACTER);
        self.has_changed |= self.expecting == Expecting::ValueText && lone.or(c).is_some();
        if let Some(text) = self.text() {
            text.extend(lone.into_iter().chain(c));
        }
    }

    fn end_word(&mut self) {
        match serde_json::from_str(&take(&mut self.token)) {
            Ok(value) => {
                self.has_changed = true;
                self.end_value(value);
            }
            Err(_) => self.fail(),
        }
    }

    fn close(&mut self) {
        if let Some(frame) = self.frames.pop() {
            self.end_value(frame.value);
        }
    }

    fn end_value(&mut self, value: Value) {
        self.values += 1;
        self.expecting = match self.frames.last_mut() {
            Some(frame) => {
                frame.add(value);
                Expecting::CommaOrClose
            }
            None => {
                self.whole = Some(value);
                if self.backticks == 3 { Expecting::Nothing } else { Expecting::End }
            }
        };
    }

    fn fail(&mut self) {
        let expecting = if self.backticks == 3 { Expecting::Nothing } else { Expecting::Fence };
        *self = Self { expecting, ..Self::of(None) };
    }
}

/// Moves `inner` into the last frame and each frame into the one before it, for as long as it takes
/// to deserialise the first. It gives `inner` back.
fn deserialize<T: DeserializeOwned>(
    frames: &mut [Frame],
    inner: Option<Value>,
) -> (Option<T>, Option<Value>) {
    let Some((last, outer)) = frames.split_last_mut() else {
        return (inner.as_ref().and_then(|all| T::deserialize(all).ok()), inner);
    };
    let added = inner.map(|inner| last.add(inner));
    let (typed, value) = deserialize(outer, Some(take(&mut last.value)));
    last.value = value.unwrap_or_default();
    (typed, added.and_then(|()| last.take_latest()))
}
