//! How deep JSON in a log may be.

use serde_json::Value;

/// JSON readers stop at 128 levels, and an event, its sub-agent wrappers and a page add their own.
/// Anything deeper could be logged, but never read back.
pub(crate) const MAX_NESTING: usize = 100;

pub(crate) fn nests_too_deep(value: &Value) -> bool {
    fn exceeds(value: &Value, levels: usize) -> bool {
        match value {
            Value::Array(items) => levels == 0 || items.iter().any(|it| exceeds(it, levels - 1)),
            Value::Object(map) => levels == 0 || map.values().any(|it| exceeds(it, levels - 1)),
            _ => false,
        }
    }
    exceeds(value, MAX_NESTING)
}
