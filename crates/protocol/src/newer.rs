//! Reading what a newer version has written.
//!
//! Only what comes out of a log is read in this way. In a request, a name that is not known is a
//! mistake, and is refused.

use serde::{Deserialize, Deserializer, de};
use serde_json::{Value, json};
use strum::VariantNames;

use crate::{AskMode, Message, PartKind, RunOptions};

/// An enum of names on the wire. One that is `growing` reads any other name as `Other`.
macro_rules! wire_enum {
    ($(#[$doc:meta])* growing $name:ident { $($variants:tt)* }) => {
        wire_enum! {
            $(#[$doc])*
            $name {
                $($variants)*
                /// One that a newer version has added. This version never logs it.
                #[serde(other)]
                #[cfg_attr(feature = "schema", schemars(skip))]
                Other,
            }
        }
    };
    ($(#[$doc:meta])* $name:ident { $($variants:tt)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, strum::Display)]
        #[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
        #[serde(rename_all = "snake_case")]
        #[strum(serialize_all = "snake_case")]
        #[non_exhaustive]
        pub enum $name {
            $($variants)*
        }
    };
}
pub(crate) use wire_enum;

/// Whether `name` is a string that names no variant of `T`.
pub(crate) fn is_new<T: VariantNames>(name: Option<&Value>) -> bool {
    name.and_then(Value::as_str).is_some_and(|name| !T::VARIANTS.contains(&name))
}

/// A part of a new type becomes an empty opaque one, which is neither shown nor sent to a model.
pub(crate) fn message<'de, D: Deserializer<'de>>(from: D) -> Result<Message, D::Error> {
    read_message(Value::deserialize(from)?)
}

pub(crate) fn messages<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<Message>, D::Error> {
    Vec::deserialize(from)?.into_iter().map(read_message).collect()
}

fn read_message<E: de::Error>(mut message: Value) -> Result<Message, E> {
    for part in message.get_mut("parts").and_then(Value::as_array_mut).into_iter().flatten() {
        if is_new::<PartKind>(part.get("type")) {
            *part = json!({"type": "opaque"});
        }
    }
    Message::deserialize(message).map_err(E::custom)
}

/// A new way to ask for input becomes the default, which is to pause.
pub(crate) fn options<'de, D: Deserializer<'de>>(from: D) -> Result<Box<RunOptions>, D::Error> {
    let mut options = serde_json::Map::deserialize(from)?;
    if is_new::<AskMode>(options.get("ask")) {
        options.shift_remove("ask");
    }
    Box::deserialize(Value::Object(options)).map_err(de::Error::custom)
}
