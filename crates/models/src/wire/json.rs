//! Lenient, borrowing pieces of JSON for the decoders.

use std::{borrow::Cow, fmt, marker::PhantomData, ops::Deref};

use serde::{
    Deserialize, Deserializer,
    de::{IgnoredAny, MapAccess, SeqAccess, Visitor},
};
use serde_json::{Value, value::RawValue};

/// A string, borrowed if it has no escapes. Any other value counts as empty.
#[derive(Default)]
pub(super) struct Str<'a>(Cow<'a, str>);

impl Str<'_> {
    pub(super) fn into_string(self) -> String {
        self.0.into_owned()
    }

    /// `None` if it is empty.
    pub(super) fn filled(self) -> Option<String> {
        (!self.is_empty()).then(|| self.into_string())
    }
}

impl From<String> for Str<'_> {
    fn from(text: String) -> Self {
        Self(text.into())
    }
}

impl Deref for Str<'_> {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Str<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(match Content::<IgnoredAny>::deserialize(deserializer)? {
            Content::Text(text) => text,
            Content::List(_) => Self::default(),
        })
    }
}

/// A string or a list. Any other value counts as an empty string.
pub(super) enum Content<'a, T> {
    Text(Str<'a>),
    List(Vec<T>),
}

impl<T> Default for Content<'_, T> {
    fn default() -> Self {
        Self::Text(Str::default())
    }
}

impl<'de: 'a, 'a, T: Deserialize<'de>> Deserialize<'de> for Content<'a, T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ContentVisitor(PhantomData))
    }
}

struct ContentVisitor<'a, T>(PhantomData<Content<'a, T>>);

macro_rules! ignore {
    ($($method:ident($($value:ty)?)),*) => {$(
        fn $method<E>(self $(, _: $value)?) -> Result<Self::Value, E> {
            Ok(Default::default())
        }
    )*};
}

impl<'de: 'a, 'a, T: Deserialize<'de>> Visitor<'de> for ContentVisitor<'a, T> {
    type Value = Content<'a, T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("text")
    }

    fn visit_borrowed_str<E>(self, text: &'de str) -> Result<Self::Value, E> {
        Ok(Content::Text(Str(Cow::Borrowed(text))))
    }

    fn visit_str<E>(self, text: &str) -> Result<Self::Value, E> {
        Ok(Content::Text(Str(Cow::Owned(text.to_owned()))))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self::Value, A::Error> {
        std::iter::from_fn(|| items.next_element().transpose())
            .collect::<Result<_, _>>()
            .map(Content::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, fields: A) -> Result<Self::Value, A::Error> {
        IgnoredAny.visit_map(fields).map(|_| Content::default())
    }

    ignore!(visit_unit(), visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_f64(f64));
}

/// One of several answers to the same request.
pub(super) trait Alternative {
    fn index(&self) -> Option<u64>;
}

/// The first alternative in a list of them, found without allocating.
pub(super) struct First<T>(pub(super) Option<T>);

impl<T> Default for First<T> {
    fn default() -> Self {
        Self(None)
    }
}

impl<'de, T: Deserialize<'de> + Alternative> Deserialize<'de> for First<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(FirstVisitor(PhantomData))
    }
}

struct FirstVisitor<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de> + Alternative> Visitor<'de> for FirstVisitor<T> {
    type Value = First<T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self::Value, A::Error> {
        while let Some(item) = items.next_element::<T>()? {
            if item.index().unwrap_or(0) == 0 {
                IgnoredAny.visit_seq(items)?;
                return Ok(First(Some(item)));
            }
        }
        Ok(First(None))
    }

    ignore!(visit_unit());
}

/// Parses a field that is rare enough to be left raw until it is there.
pub(super) fn value(raw: Option<&RawValue>) -> serde_json::Result<Value> {
    raw.map_or(Ok(Value::Null), |raw| serde_json::from_str(raw.get()))
}

/// The items of an array; none for anything else.
pub(super) fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// A string's text; empty for anything else.
pub(super) fn string(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// A count of tokens, which some servers write as a fraction.
pub(super) fn count(value: &Value) -> Option<u64> {
    value.as_u64().or_else(|| value.as_f64().map(|count| count as u64))
}

/// Joins characters whose two UTF-16 escapes a server has put in different events.
#[derive(Default)]
pub(crate) struct Surrogates {
    high: Option<u16>,
}

impl Surrogates {
    /// `json` without half characters; `None` if it has none. A first half at the end of a string
    /// is kept for its second half, and any other becomes U+FFFD.
    pub(crate) fn mend(&mut self, json: &str) -> Option<String> {
        let unit = |text: &str| u16::from_str_radix(text.strip_prefix("\\u")?.get(..4)?, 16).ok();
        let (mut mended, mut copied, mut at) = (String::new(), 0, 0);
        let mut held = None;
        while let Some(found) =
            json.as_bytes().get(at..).and_then(|rest| memchr::memchr(b'\\', rest))
        {
            let escape = at + found;
            let Some(half @ 0xD800..=0xDFFF) = unit(&json[escape..]) else {
                at = escape + 2;
                continue;
            };
            at = escape + 6;
            let is_high = half < 0xDC00;
            if is_high && matches!(unit(&json[at..]), Some(0xDC00..=0xDFFF)) {
                at += 6;
                continue;
            }
            mended.push_str(&json[copied..escape]);
            copied = at;
            match self.high {
                _ if is_high && json[at..].starts_with('"') => held = Some(half),
                Some(high) if !is_high => mended.extend(char::decode_utf16([high, half]).flatten()),
                _ => mended.push(char::REPLACEMENT_CHARACTER),
            }
        }
        (copied > 0).then(|| {
            self.high = held;
            mended + &json[copied..]
        })
    }
}
