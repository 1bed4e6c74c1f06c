//! Reading and writing events, those of a newer version included.

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use serde_json::{Map, Value};

use crate::{Decision, EventKind, newer};

/// The raw JSON of an event whose type, or kind of decision, this version does not know.
#[derive(Clone, Debug, PartialEq)]
pub struct UnknownEvent(Map<String, Value>);

impl UnknownEvent {
    /// `type` and the type's fields.
    pub fn fields(&self) -> &Map<String, Value> {
        &self.0
    }
}

impl Serialize for EventKind {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Unknown(unknown) => unknown.0.serialize(serializer),
            known => Self::serialize(known, serializer),
        }
    }
}

impl<'de> Deserialize<'de> for EventKind {
    /// A known type with wrong fields is an error, never an unknown event.
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let fields = Map::deserialize(deserializer)?;
        let name = fields.get("type");
        let is_decision = name.is_some_and(|name| name == "input_received");
        if newer::is_new::<Self>(name)
            || is_decision && newer::is_new::<Decision>(fields.get("action"))
        {
            return Ok(Self::Unknown(UnknownEvent(fields)));
        }
        Self::deserialize(Value::Object(fields)).map_err(de::Error::custom)
    }
}
