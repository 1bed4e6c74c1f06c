//! Rewrites the forms of older drafts and of OpenAPI 3.0 as those of draft 2020-12.
//!
//! A schema's `$schema` cannot tell which it uses: front ends strip it, and generators mix drafts.

use jsonschema::Draft;
use serde_json::{Map, Value, json};

use super::pattern::strict;

/// Keywords that hold a schema or a list of them, and those that hold schemas by name.
const SCHEMAS: [&str; 16] = [
    "additionalItems",
    "additionalProperties",
    "allOf",
    "anyOf",
    "contains",
    "contentSchema",
    "else",
    "if",
    "items",
    "not",
    "oneOf",
    "prefixItems",
    "propertyNames",
    "then",
    "unevaluatedItems",
    "unevaluatedProperties",
];
const NAMED_SCHEMAS: [&str; 6] =
    ["$defs", "definitions", "dependencies", "dependentSchemas", "patternProperties", "properties"];

/// Whether the schema names a draft in which `format` is a rule, and not only a hint.
pub(super) fn checks_formats(schema: &Value) -> bool {
    matches!(Draft::default().detect(schema), Draft::Draft4 | Draft::Draft6 | Draft::Draft7)
}

/// A schema that needs no change keeps its `$schema`, and is read by the rules of that draft.
pub(super) fn upgrade(schema: &mut Value) {
    let given = schema.clone();
    visit(schema);
    if (*schema != given || Draft::default().detect(schema) == Draft::Unknown)
        && let Some(keywords) = schema.as_object_mut()
    {
        keywords.shift_remove("$schema");
    }
}

fn visit(schema: &mut Value) {
    let keywords = match schema {
        Value::Array(schemas) => return schemas.iter_mut().for_each(visit),
        Value::Object(keywords) => keywords,
        _ => return,
    };
    // Serializers write null for a keyword that is not set.
    keywords.retain(|name, value| !value.is_null() || matches!(&**name, "const" | "default"));
    tuple(keywords);
    exclusive_bounds(keywords);
    required_flags(keywords);
    nullable(keywords);
    patterns(keywords);
    for (name, value) in keywords {
        match value {
            Value::String(reference) if name == "$ref" => *reference = into_tuple(reference),
            Value::Object(named) if NAMED_SCHEMAS.contains(&&**name) => {
                named.values_mut().for_each(visit);
            }
            _ if SCHEMAS.contains(&&**name) => visit(value),
            _ => {}
        }
    }
}

fn tuple(keywords: &mut Map<String, Value>) {
    if keywords.get("items").is_some_and(Value::is_array) {
        for (old, new) in [("items", "prefixItems"), ("additionalItems", "items")] {
            let value = keywords.shift_remove(old).filter(|value| *value != json!([]));
            keywords.extend(value.map(|value| (new.into(), value)));
        }
    }
}

/// Zod writes a type that it has seen before as a reference to it, even inside a tuple.
fn into_tuple(reference: &str) -> String {
    let mut path: Vec<_> = reference.split('/').collect();
    let mut at = 1;
    while let Some(&keyword) = path.get(at) {
        let is_indexed = path.get(at + 1).is_some_and(|next| next.parse::<usize>().is_ok());
        path[at] = match keyword {
            "items" if is_indexed => "prefixItems",
            "additionalItems" => "items",
            _ => keyword,
        };
        at += if NAMED_SCHEMAS.contains(&keyword) { 2 } else { 1 };
    }
    path.join("/")
}

/// Draft 4 has `minimum: 0, exclusiveMinimum: true`.
fn exclusive_bounds(keywords: &mut Map<String, Value>) {
    for (flag, bound) in [("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")] {
        if keywords.get(flag).is_some_and(Value::is_boolean)
            && keywords.shift_remove(flag) == Some(true.into())
            && let Some(bound) = keywords.shift_remove(bound)
        {
            keywords.insert(flag.into(), bound);
        }
    }
}

/// Draft 3 marks the property itself, and people who write schemas by hand still do.
fn required_flags(keywords: &mut Map<String, Value>) {
    let properties = keywords.get("properties").and_then(Value::as_object).into_iter().flatten();
    let marked = properties.filter(|(_, property)| property["required"] == true);
    let marked: Vec<_> = marked.map(|(name, _)| json!(name)).collect();
    keywords.retain(|name, value| name != "required" || !value.is_boolean());
    for name in marked {
        if let Value::Array(required) = keywords.entry("required").or_insert(json!([]))
            && !required.contains(&name)
        {
            required.push(name);
        }
    }
}

/// OpenAPI 3.0 has `nullable: true` beside a type. The top of a tool's schema stays an object.
fn nullable(keywords: &mut Map<String, Value>) {
    let properties = keywords.get_mut("properties").and_then(Value::as_object_mut);
    for property in properties.into_iter().flat_map(Map::values_mut) {
        if property["nullable"] == true
            && property["type"].is_string()
            && property["type"] != "null"
        {
            property["type"] = json!([property["type"], "null"]);
            if let Some(Value::Array(choices)) = property.get_mut("enum")
                && !choices.contains(&Value::Null)
            {
                choices.push(Value::Null);
            }
        }
    }
}

fn patterns(keywords: &mut Map<String, Value>) {
    if let Some(Value::String(pattern)) = keywords.get_mut("pattern") {
        *pattern = strict(pattern);
    }
    if let Some(Value::Object(by_pattern)) = keywords.get_mut("patternProperties") {
        let given = std::mem::take(by_pattern).into_iter();
        *by_pattern = given.map(|(pattern, schema)| (strict(&pattern), schema)).collect();
    }
}
