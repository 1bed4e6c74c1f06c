//! A request's body, whose messages borrow from the conversation.
//!
//! Every step sends the whole conversation again. As `Value`s, its messages would cost an allocation
//! for each key and a copy of each text and file, at every step.

use std::borrow::Cow;

use serde::{Serialize, Serializer, ser::SerializeMap};
use serde_json::Value;

pub(crate) struct Body<'a> {
    /// An object. A null keeps the place of the messages, unless the user's own fields replace it.
    pub(super) fields: Value,
    pub(super) messages: Vec<Json<'a>>,
    /// The dialect's name for the messages.
    pub(super) name: &'static str,
}

impl Serialize for Body<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        for (name, value) in self.fields.as_object().into_iter().flatten() {
            match name == self.name && value.is_null() {
                true => map.serialize_entry(name, &self.messages)?,
                false => map.serialize_entry(name, value)?,
            }
        }
        map.end()
    }
}

/// A JSON value that borrows what it can.
pub(super) enum Json<'a> {
    Null,
    Bool(bool),
    Text(Cow<'a, str>),
    /// A string that holds this value's JSON.
    Quoted(&'a Value),
    /// A number, array or object, as it is.
    Value(&'a Value),
    Array(Vec<Json<'a>>),
    Object(Vec<(&'a str, Json<'a>)>),
}

/// A [`Json::Object`] with these fields, in this order.
macro_rules! object {
    ($($name:literal: $value:expr),* $(,)?) => {
        Json::Object(vec![$(($name, Json::from($value))),*])
    };
}
pub(super) use object;

impl<'a> Json<'a> {
    pub(super) fn has(&self, field: &str) -> bool {
        match self {
            Self::Object(fields) => fields.iter().any(|(name, _)| *name == field),
            Self::Value(value) => value.get(field).is_some(),
            _ => false,
        }
    }

    /// A field's text. It is empty if there is no such field, or it holds something else.
    pub(super) fn text(&self, field: &str) -> &str {
        match self {
            Self::Object(fields) => match fields.iter().find(|(name, _)| *name == field) {
                Some((_, Self::Text(text))) => text,
                _ => "",
            },
            Self::Value(value) => value[field].as_str().unwrap_or_default(),
            _ => "",
        }
    }

    pub(super) fn get_mut(&mut self, field: &str) -> Option<&mut Self> {
        self.fields()?.iter_mut().find(|(name, _)| *name == field).map(|(_, value)| value)
    }

    /// Sets a field of an object, unless the value is `None` or null.
    pub(super) fn set(&mut self, field: &'a str, value: impl Into<Self>) {
        let value = value.into();
        if matches!(value, Self::Null) {
            return;
        }
        if let Some(old) = self.get_mut(field) {
            *old = value;
        } else if let Some(fields) = self.fields() {
            fields.push((field, value));
        }
    }

    pub(super) fn remove(&mut self, field: &str) {
        if let Some(fields) = self.fields() {
            fields.retain(|(name, _)| *name != field);
        }
    }

    fn fields(&mut self) -> Option<&mut Vec<(&'a str, Self)>> {
        if let Self::Value(Value::Object(fields)) = *self {
            *self = Self::Object(fields.iter().map(|(name, it)| (&**name, it.into())).collect());
        }
        if let Self::Object(fields) = self { Some(fields) } else { None }
    }
}

impl Serialize for Json<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Null => serializer.serialize_unit(),
            Self::Bool(value) => serializer.serialize_bool(*value),
            Self::Text(text) => serializer.serialize_str(text),
            Self::Quoted(value) => serializer.collect_str(value),
            Self::Value(value) => value.serialize(serializer),
            Self::Array(items) => serializer.collect_seq(items),
            Self::Object(fields) => serializer.collect_map(fields.iter().map(|(k, v)| (k, v))),
        }
    }
}

impl From<bool> for Json<'_> {
    fn from(value: bool) -> Self {
        Self::Bool(value)
    }
}

impl<'a> From<&'a str> for Json<'a> {
    fn from(text: &'a str) -> Self {
        Self::Text(text.into())
    }
}

impl From<String> for Json<'_> {
    fn from(text: String) -> Self {
        Self::Text(text.into())
    }
}

impl<'a> From<Cow<'a, str>> for Json<'a> {
    fn from(text: Cow<'a, str>) -> Self {
        Self::Text(text)
    }
}

impl<'a> From<&'a Value> for Json<'a> {
    fn from(value: &'a Value) -> Self {
        match value {
            Value::Null => Self::Null,
            Value::String(text) => text.as_str().into(),
            other => Self::Value(other),
        }
    }
}

impl<T: Into<Self>> From<Option<T>> for Json<'_> {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

impl From<Vec<Self>> for Json<'_> {
    fn from(items: Vec<Self>) -> Self {
        Self::Array(items)
    }
}

impl FromIterator<Self> for Json<'_> {
    fn from_iter<I: IntoIterator<Item = Self>>(items: I) -> Self {
        Self::Array(items.into_iter().collect())
    }
}
