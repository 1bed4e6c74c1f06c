mod pattern;
mod upgrade;

use serde_json::Value;

use crate::{Agent, excerpt::clip};

const MISMATCHES_SHOWN: usize = 5;
const MISMATCH_BYTES: usize = 400;

/// A compiled JSON Schema. It never fetches a `$ref` from the network or the disk.
pub(crate) struct Schema {
    /// The schema as it was given, with older and looser forms in their standard spelling.
    pub(crate) json: Value,
    validator: jsonschema::Validator,
}

impl Schema {
    pub(crate) fn compile(mut json: Value) -> Result<Self, String> {
        let mut options = jsonschema::options();
        if upgrade::checks_formats(&json) {
            options = options.should_validate_formats(true);
        }
        upgrade::upgrade(&mut json);
        let validator = options.build(&json).map_err(describe)?;
        Ok(Self { json, validator })
    }

    /// The error lists the first few mismatches, each with its place.
    pub(crate) fn check(&self, value: &Value) -> Result<(), String> {
        let found = self.validator.iter_errors(value).take(MISMATCHES_SHOWN);
        let found: Vec<_> = found.map(describe).collect();
        if found.is_empty() { Ok(()) } else { Err(found.join("; ")) }
    }
}

fn describe(error: jsonschema::ValidationError<'_>) -> String {
    let described = match error.instance_path().to_string() {
        path if path.is_empty() => error.to_string(),
        path => format!("at {path}: {error}"),
    };
    clip(described, MISMATCH_BYTES, 0)
}

impl Agent {
    /// Whether its answers must fit a schema, and so may be asked for again.
    pub fn has_output_schema(&self) -> bool {
        self.0.output_schema.is_some()
    }

    /// The JSON Schema that its answers must fit.
    pub fn output_schema(&self) -> Option<&Value> {
        self.0.output_schema.as_ref().map(|schema| &schema.json)
    }
}

/// Whether this is a valid JSON Schema just as it is written.
pub fn is_valid_schema(schema: &Value) -> bool {
    jsonschema::validator_for(schema).is_ok()
}
