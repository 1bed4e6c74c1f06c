//! Turns the derived JSON Schemas into the shapes that code generators handle well.

use std::collections::BTreeMap;

use schemars::{
    JsonSchema, Schema, SchemaGenerator,
    generate::SchemaSettings,
    transform::{RecursiveTransform, Transform},
};
use serde_json::{Map, Value, json};

const COMPONENTS: &str = "#/components/schemas/";

/// A type that goes both ways is described as it is written, which is the stricter.
pub(super) struct Schemas {
    read: SchemaGenerator,
    written: SchemaGenerator,
}

impl Schemas {
    pub(super) fn new() -> Self {
        let settings = SchemaSettings::draft2020_12()
            .with(|settings| settings.definitions_path = COMPONENTS.into());
        let read = settings.clone().for_deserialize().into_generator();
        Self { read, written: settings.for_serialize().into_generator() }
    }

    pub(super) fn input<T: JsonSchema>(&mut self) -> Value {
        self.read.subschema_for::<T>().into()
    }

    pub(super) fn output<T: JsonSchema>(&mut self) -> Value {
        self.written.subschema_for::<T>().into()
    }

    pub(super) fn fields<T: JsonSchema>(&mut self) -> Map<String, Value> {
        let mut schema = T::json_schema(&mut self.read);
        RecursiveTransform(tidy).transform(&mut schema);
        schema.get("properties").and_then(Value::as_object).cloned().unwrap_or_default()
    }

    pub(super) fn finish(mut self) -> BTreeMap<String, Value> {
        let definitions = self.read.take_definitions(true).into_iter();
        let mut all: BTreeMap<_, _> =
            definitions.chain(self.written.take_definitions(true)).collect();
        for schema in all.values_mut().filter_map(|value| <&mut Schema>::try_from(value).ok()) {
            RecursiveTransform(tidy).transform(schema);
        }
        let unions = all.iter().filter_map(|(name, union)| discriminate(name, union, &all));
        let named: Vec<_> = unions.flatten().collect();
        all.extend(named);
        all
    }
}

fn tidy(schema: &mut Schema) {
    // Generators take a field with a default to be always present.
    schema.remove("default");
    if schema.get("format").and_then(Value::as_str).is_some_and(|it| it.starts_with("uint")) {
        schema.insert("format".into(), "int64".into());
    }
    list_constants(schema);
    let required = schema.get("required").and_then(Value::as_array).cloned().unwrap_or_default();
    let properties = schema.get_mut("properties").and_then(Value::as_object_mut);
    for (name, property) in properties.into_iter().flatten() {
        if !required.contains(&name.as_str().into()) {
            forbid_null(property);
        }
    }
}

/// An optional field is left out, never written as null, unless it says what null means.
fn forbid_null(property: &mut Value) {
    if property["description"].as_str().is_some_and(|about| about.contains("or null for")) {
        return;
    }
    if let Some([kind, null]) = property["type"].as_array().map(Vec::as_slice)
        && null == "null"
    {
        property["type"] = kind.clone();
    }
    if let Some([only, null]) = property["anyOf"].as_array().cloned().as_deref()
        && null["type"] == "null"
    {
        property.as_object_mut().map(|fields| fields.shift_remove("anyOf"));
        merge(property, only);
    }
}

/// A choice of documented strings becomes an `enum`, with their meanings in its description.
fn list_constants(schema: &mut Schema) {
    let Some(choices) = schema.get("oneOf").and_then(Value::as_array) else { return };
    let constants =
        choices.iter().map(|it| Some((it["const"].as_str()?, it["description"].as_str()?)));
    let Some(constants) = constants.collect::<Option<Vec<_>>>() else { return };
    let about = schema.get("description").and_then(Value::as_str).unwrap_or_default();
    let meanings = constants.iter().map(|(name, meaning)| format!("\n- `{name}`: {meaning}"));
    let about = format!("{about}\n{}", meanings.collect::<String>());
    let names: Vec<_> = constants.iter().map(|(name, _)| name).collect();
    *schema = schemars::json_schema!({"description": about, "type": "string", "enum": names});
}

/// Gives each variant of a tagged union a name, such as `TextDeltaEvent`, and the fields that all
/// of them share. The union itself is then only the choice between them.
fn discriminate(
    name: &str,
    union: &Value,
    all: &BTreeMap<String, Value>,
) -> Option<Vec<(String, Value)>> {
    let variants = union["oneOf"].as_array()?;
    let tagged = |tag: &&str| variants.iter().all(|it| it["properties"][tag]["const"].is_string());
    let tag = ["type", "action"].into_iter().find(tagged)?;
    let (mut named, mut mapping) = (Vec::new(), Map::new());
    for variant in variants {
        let value = variant["properties"][tag]["const"].as_str()?;
        let mut whole = union.clone();
        whole.as_object_mut()?.shift_remove("oneOf");
        let inner = variant["$ref"].as_str().and_then(|to| all.get(to.strip_prefix(COMPONENTS)?));
        for part in inner.into_iter().chain([variant]) {
            merge(&mut whole, part);
        }
        whole.as_object_mut()?.shift_remove("$ref");
        let words = value.split('_').map(|word| word[..1].to_uppercase() + &word[1..]);
        let title = words.collect::<String>() + name;
        mapping.insert(value.into(), format!("{COMPONENTS}{title}").into());
        named.push((title, whole));
    }
    let union = json!({
        "description": union["description"],
        "oneOf": mapping.values().map(|to| json!({"$ref": to})).collect::<Vec<_>>(),
        "discriminator": {"propertyName": tag, "mapping": mapping},
    });
    named.push((name.to_owned(), union));
    Some(named)
}

fn merge(into: &mut Value, from: &Value) {
    for (keyword, value) in from.as_object().into_iter().flatten() {
        match (&mut into[keyword], value.clone()) {
            (Value::Object(ours), Value::Object(theirs)) => ours.extend(theirs),
            (Value::Array(ours), Value::Array(theirs)) => ours.extend(theirs),
            (ours, theirs) => *ours = theirs,
        }
    }
}
