//! A server's schema for a tool, made fit for the agent and for providers.

use runstream_agent::is_valid_schema;
use serde_json::{Map, Value, json};

/// A schema that is not valid loses the keywords at fault. The server still checks each call.
pub(super) fn usable(mut schema: Map<String, Value>) -> Value {
    schema.insert("type".into(), json!("object"));
    schema.entry("properties").or_insert(json!({}));
    let mut schema = loosen(schema.into());
    if schema.get("properties").is_none() {
        schema["properties"] = json!({});
    }
    if is_valid_schema(&schema) { schema } else { json!({"type": "object", "properties": {}}) }
}

fn loosen(schema: Value) -> Value {
    if is_valid_schema(&schema) {
        return schema;
    }
    let Value::Object(mut keywords) = schema else { return json!({}) };
    keywords.remove("$schema");
    let mut required =
        keywords.get("required").and_then(Value::as_array).cloned().unwrap_or_default();
    if let Some(Value::Object(properties)) = keywords.get_mut("properties") {
        for (name, property) in properties {
            // An early draft marked the property itself.
            if property["required"] == true && !required.contains(&json!(name)) {
                required.push(json!(name));
            }
            *property = loosen(property.take());
        }
    }
    if let Some(items) = keywords.get_mut("items") {
        *items = loosen(items.take());
    }
    if !required.is_empty() {
        keywords.insert("required".into(), required.into());
    }
    keywords.retain(|keyword, value| is_valid_schema(&json!({keyword: value})));
    keywords.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_keywords_at_fault_are_dropped() {
        let sloppy = json!({"properties": {
            "x": {"type": "string", "required": true, "pattern": "("},
            "y": {"type": "array", "items": {"minimum": 0, "exclusiveMinimum": true}},
            "z": {"$ref": "#/definitions/Gone", "description": "Kept."},
        }});
        let fit = json!({"type": "object", "required": ["x"], "properties": {
            "x": {"type": "string"},
            "y": {"type": "array", "items": {"minimum": 0}},
            "z": {"description": "Kept."},
        }});
        assert_eq!(usable(serde_json::from_value(sloppy).unwrap()), fit);
    }
}
