//! Adapts JSON Schemas to what providers accept. A schema may come out looser than it went in,
//! since the loop checks arguments and answers against the original.

use serde_json::{Map, Value, json};

use super::json::list;
use crate::Dialect;

type Object = Map<String, Value>;

const MAPS_OF_SCHEMAS: &[&str] = &["properties", "patternProperties", "$defs", "definitions"];
const SCHEMAS: &[&str] =
    &["items", "prefixItems", "additionalProperties", "anyOf", "oneOf", "allOf", "not"];
const UNIONS: [&str; 3] = ["allOf", "anyOf", "oneOf"];

/// A tool's parameters. Every provider wants a plain object at the top.
pub(super) fn parameters(dialect: Dialect, schema: &Value) -> Value {
    let mut root = schema.as_object().cloned().unwrap_or_default();
    let mut properties = Object::new();
    let mut required = Vec::new();
    gather(schema, schema, &mut properties, Some(&mut required), &mut 256);
    for keyword in UNIONS.iter().chain(&["$ref", "not", "enum", "const", "required"]) {
        root.shift_remove(*keyword);
    }
    root.insert("type".into(), "object".into());
    root.insert("properties".into(), properties.into());
    if !required.is_empty() {
        root.insert("required".into(), required.into());
    }
    adapted(dialect, &root.into())
}

/// Collects the properties of an object and of its branches. `visits` ends cycles of references.
fn gather(
    root: &Value,
    node: &Value,
    all: &mut Object,
    mut required: Option<&mut Vec<Value>>,
    visits: &mut u32,
) {
    let Some(left) = visits.checked_sub(1) else { return };
    *visits = left;
    for (name, schema) in node["properties"].as_object().into_iter().flatten() {
        match all.get_mut(name) {
            None => drop(all.insert(name.clone(), schema.clone())),
            Some(known) if known == schema => {}
            Some(known) => match known.get_mut("anyOf").and_then(Value::as_array_mut) {
                Some(choices) => choices.push(schema.clone()),
                None => *known = json!({"anyOf": [known.take(), schema]}),
            },
        }
    }
    if let Some(required) = &mut required {
        let new: Vec<_> =
            list(&node["required"]).iter().filter(|name| !required.contains(name)).collect();
        required.extend(new.into_iter().cloned());
    }
    let referred = node["$ref"].as_str().and_then(|path| root.pointer(path.strip_prefix('#')?));
    for branch in referred.into_iter().chain(list(&node["allOf"])) {
        gather(root, branch, all, required.as_deref_mut(), visits);
    }
    for branch in list(&node["anyOf"]).iter().chain(list(&node["oneOf"])) {
        gather(root, branch, all, None, visits);
    }
}

/// Any schema, without the forms that the dialect refuses.
pub(super) fn adapted(dialect: Dialect, schema: &Value) -> Value {
    let mut schema = schema.clone();
    walk(&mut schema, &mut |node| {
        node.shift_remove("$schema");
        // The old way to write a tuple.
        if let Some(items) = node.get_mut("items").filter(|items| items.is_array()) {
            let items = std::mem::replace(items, json!({}));
            node.insert("prefixItems".into(), items);
        }
        if node
            .get("type")
            .is_some_and(|kind| kind == "array" || list(kind).contains(&"array".into()))
        {
            node.entry("items").or_insert(json!({}));
        }
        if dialect == Dialect::Gemini {
            for_gemini(node);
        }
    });
    schema
}

fn for_gemini(node: &mut Object) {
    if let Some(only) = node.shift_remove("const") {
        if only.is_string() {
            node.entry("type").or_insert("string".into());
        }
        node.insert("enum".into(), json!([only]));
    }
    for keyword in ["discriminator", "examples", "exclusiveMinimum", "exclusiveMaximum"] {
        node.shift_remove(keyword);
    }
    // Gemini allows nothing beside a reference.
    if node.len() > 1
        && !node.contains_key("anyOf")
        && let Some(reference) = node.shift_remove("$ref")
    {
        node.insert("anyOf".into(), json!([{"$ref": reference}]));
    }
}

/// Whether Anthropic can enforce the schema as it is: objects are closed, and nothing is bounded
/// or referred to. `most_optional` limits the properties that are not required, unless it is 0.
pub(super) fn is_plain(schema: &Value, most_optional: usize) -> bool {
    const KEYWORDS: &[&str] = &[
        "$schema",
        "type",
        "title",
        "description",
        "properties",
        "required",
        "additionalProperties",
        "items",
        "enum",
    ];
    let (mut plain, mut optional) = (true, 0);
    walk(&mut schema.clone(), &mut |node| {
        let properties = node.get("properties").and_then(Value::as_object).map_or(0, Map::len);
        optional += properties.saturating_sub(node.get("required").map_or(0, |it| list(it).len()));
        let is_closed = node.get("additionalProperties") == Some(&false.into());
        plain &= node.keys().all(|keyword| KEYWORDS.contains(&keyword.as_str()))
            && match node.get("type").and_then(Value::as_str) {
                Some("object") => is_closed,
                Some("array") => node.contains_key("items"),
                kind => kind.is_some(),
            };
    });
    plain && (most_optional == 0 || optional <= most_optional)
}

/// Visits each schema within a schema, and never a property's name or a value such as a default.
pub(super) fn walk(schema: &mut Value, visit: &mut impl FnMut(&mut Object)) {
    match schema {
        // Several servers cannot read `true` as a schema.
        Value::Bool(true) => {
            *schema = json!({});
            walk(schema, visit);
        }
        Value::Array(schemas) => schemas.iter_mut().for_each(|schema| walk(schema, visit)),
        Value::Object(node) => {
            visit(node);
            for (keyword, value) in node {
                match value {
                    Value::Object(schemas) if MAPS_OF_SCHEMAS.contains(&keyword.as_str()) => {
                        schemas.values_mut().for_each(|schema| walk(schema, visit));
                    }
                    value if SCHEMAS.contains(&keyword.as_str()) => walk(value, visit),
                    _ => {}
                }
            }
        }
        _ => {}
    }
}
