//! Vertex AI streams a call's arguments as values addressed by JSON path.

use serde_json::{Value, json};

use crate::wire::json::string;

/// As deep as `serde_json` parses.
const DEEPEST: usize = 128;

/// Puts one value in its place, or adds to the string there. `None` if the path makes no sense.
pub(super) fn apply(arguments: &mut Value, partial: &Value) -> Option<()> {
    let mut path = string(&partial["jsonPath"]).strip_prefix('$')?;
    let mut place = arguments;
    for _ in 0..DEEPEST {
        if path.is_empty() {
            match (&mut *place, partial["stringValue"].as_str()) {
                (Value::String(text), Some(more)) => text.push_str(more),
                _ => {
                    let fields = ["stringValue", "numberValue", "boolValue"];
                    match fields.into_iter().find_map(|field| partial.get(field)) {
                        Some(value) => *place = value.clone(),
                        None if partial.get("nullValue").is_some() => *place = Value::Null,
                        None => {}
                    }
                }
            }
            return Some(());
        }
        (place, path) = descend(place, path)?;
    }
    None
}

/// Follows the first step of a path, making what is missing.
fn descend<'v, 'p>(value: &'v mut Value, path: &'p str) -> Option<(&'v mut Value, &'p str)> {
    let (name, rest) = if let Some(rest) = path.strip_prefix('.') {
        rest.split_at(rest.find(['.', '[']).unwrap_or(rest.len()))
    } else if let Some(rest) = path.strip_prefix("['") {
        rest.split_once("']")?
    } else if let Some(rest) = path.strip_prefix("[\"") {
        rest.split_once("\"]")?
    } else {
        let (index, rest) = path.strip_prefix('[')?.split_once(']')?;
        let index: usize = index.parse().ok()?;
        if value.is_null() {
            *value = json!([]);
        }
        let items = value.as_array_mut()?;
        if index == items.len() {
            items.push(Value::Null);
        }
        return Some((items.get_mut(index)?, rest));
    };
    if value.is_null() {
        *value = json!({});
    }
    Some((value.as_object_mut()?.entry(name).or_insert(Value::Null), rest))
}
