//! Refusing rules that no call of their tools could match.

use serde_json::{Map, Value, json};

use super::{Rule, rule::Scope};
use crate::agent::{Entry, Runner, Toolbox};

/// With one of these, a schema may take arguments that its `properties` do not list.
const OPENINGS: &[&str] =
    &["$ref", "allOf", "anyOf", "oneOf", "if", "patternProperties", "additionalProperties"];

/// A rule that names none of these tools, or of their sub-agents', passes.
pub(crate) fn check_reach(rule: &Rule, toolbox: &Toolbox) -> Result<(), String> {
    let mut named = Vec::new();
    collect(rule, toolbox, &mut named);
    let mut known = Vec::new();
    for entry in &named {
        match listed_arguments(entry) {
            Some(arguments) if !can_match(rule, entry, arguments) => known.extend(arguments.keys()),
            _ => return Ok(()),
        }
    }
    known.sort_unstable();
    known.dedup();
    let known: Vec<_> = known.into_iter().map(String::as_str).collect();
    let known = if known.is_empty() { "none".to_owned() } else { known.join(", ") };
    let why = match &rule.scope {
        _ if named.is_empty() => return Ok(()),
        Scope::Argument(name, _) => format!("its tool has no argument `{name}`"),
        _ => "its tool has no required argument, so write `name.argument(pattern)`".to_owned(),
    };
    Err(format!("The rule `{rule}` can never match: {why}. The arguments are: {known}."))
}

fn collect<'a>(rule: &Rule, toolbox: &'a Toolbox, named: &mut Vec<&'a Entry>) {
    let names = toolbox.definitions.iter().map(|tool| &tool.name).filter(|name| rule.names(name));
    named.extend(names.filter_map(|name| toolbox.get(name)).map(|entry| &**entry));
    toolbox.delegates().for_each(|agent| collect(rule, &agent.0.toolbox, named));
}

fn listed_arguments(entry: &Entry) -> Option<&Map<String, Value>> {
    let schema = &entry.schema.json;
    let is_open = OPENINGS.iter().any(|word| schema.get(word).is_some_and(|it| *it != false));
    schema["properties"].as_object().filter(|_| !is_open)
}

fn can_match(rule: &Rule, entry: &Entry, arguments: &Map<String, Value>) -> bool {
    match &rule.scope {
        Scope::EveryCall => true,
        Scope::Argument(name, _) => arguments.contains_key(name),
        Scope::Subject(pattern) => {
            entry.schema.json["required"][0].is_string()
                || pattern.matches("")
                || matches!(&entry.runner, Runner::Tool(tool) if tool.subject(&json!({})).is_some())
        }
    }
}
