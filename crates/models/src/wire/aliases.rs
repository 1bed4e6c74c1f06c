//! Other names for tool parameters whose own a provider refuses, such as `$filter` or `page[size]`.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
};

use runstream_agent::ModelEvent;
use runstream_protocol::{Message, PartKind, ToolDefinition};
use serde_json::{Map, Value};

use super::schema;

const LONGEST_NAME: usize = 64;

/// The names that one request was given, and what is needed to take them out of its response.
#[derive(Default)]
pub(crate) struct Aliases {
    /// From each real name to its alias.
    names: BTreeMap<String, String>,
    /// For each call, the end of its arguments so far, which may be the start of an alias.
    held: BTreeMap<usize, String>,
}

fn is_plain(character: char) -> bool {
    character.is_ascii_alphanumeric() || "_.-".contains(character)
}

/// The hash makes an alias unlike any other name or text, and the same in every request.
fn alias(name: &str) -> Option<String> {
    if (1..=LONGEST_NAME).contains(&name.len()) && name.chars().all(is_plain) {
        return None;
    }
    let stem: String = name.chars().take(48).map(|c| if is_plain(c) { c } else { '_' }).collect();
    let fnv = |hash: u32, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193);
    Some(format!("{stem}_{:08x}", name.bytes().fold(0x811c_9dc5, fnv)))
}

impl Aliases {
    pub(crate) fn is_empty(&self) -> bool {
        self.names.is_empty()
    }

    /// Renames parameters in the tools' schemas and in earlier calls.
    pub(crate) fn rename(
        &mut self,
        tools: &mut [ToolDefinition],
        messages: &mut Arc<Vec<Message>>,
    ) {
        for tool in &mut *tools {
            schema::walk(&mut tool.parameters, &mut |node| {
                let properties = node.get("properties").and_then(Value::as_object);
                let names = properties.into_iter().flat_map(Map::keys);
                self.names.extend(names.filter_map(|name| Some((name.clone(), alias(name)?))));
            });
        }
        if self.is_empty() {
            return;
        }
        for tool in tools {
            schema::walk(&mut tool.parameters, &mut |node| self.rename_in_schema(node));
        }
        for part in Arc::make_mut(messages).iter_mut().flat_map(|message| &mut message.parts) {
            if let PartKind::ToolCall(call) = &mut part.kind {
                self.rename_in_arguments(&mut call.arguments);
            }
        }
    }

    fn rename_in_schema(&self, node: &mut Map<String, Value>) {
        if let Some(Value::Object(properties)) = node.get_mut("properties") {
            for (name, property) in properties.iter_mut() {
                if self.names.contains_key(name) && property.is_object() {
                    let said = property["description"].as_str().unwrap_or_default();
                    property["description"] = format!("This is `{name}`. {said}").trim().into();
                }
            }
            self.rename_keys(properties);
        }
        for name in node.get_mut("required").and_then(Value::as_array_mut).into_iter().flatten() {
            if let Some(alias) = name.as_str().and_then(|name| self.names.get(name)) {
                *name = alias.as_str().into();
            }
        }
        if let Some(Value::String(path)) = node.get_mut("$ref") {
            for (name, alias) in &self.names {
                let (old, new) = (format!("/properties/{name}/"), format!("/properties/{alias}/"));
                *path = format!("{path}/").replace(&old, &new);
                path.pop();
            }
        }
    }

    fn rename_in_arguments(&self, value: &mut Value) {
        match value {
            Value::Object(fields) => {
                fields.values_mut().for_each(|field| self.rename_in_arguments(field));
                self.rename_keys(fields);
            }
            Value::Array(items) => items.iter_mut().for_each(|item| self.rename_in_arguments(item)),
            _ => {}
        }
    }

    fn rename_keys(&self, fields: &mut Map<String, Value>) {
        let renamed = |name: String| self.names.get(&name).cloned().unwrap_or(name);
        *fields = std::mem::take(fields).into_iter().map(|(k, v)| (renamed(k), v)).collect();
    }

    /// Adds an event to `ready`, with the real names in a call's arguments.
    pub(crate) fn restore(&mut self, event: ModelEvent, ready: &mut VecDeque<ModelEvent>) {
        let mut released = Vec::new();
        match &event {
            ModelEvent::ToolInput { block, text } => {
                let held = self.held.entry(*block).or_default();
                held.push_str(text);
                let word = held.trim_end_matches(is_plain).len();
                let end = if held.len() - word > LONGEST_NAME { held.len() } else { word };
                released.push((*block, held.drain(..end).collect()));
            }
            ModelEvent::BlockEnd { block } => released.extend(self.held.remove_entry(block)),
            ModelEvent::Finish(_) => released.extend(std::mem::take(&mut self.held)),
            _ => {}
        }
        for (block, mut text) in released.into_iter().filter(|(_, text)| !text.is_empty()) {
            for (name, alias) in &self.names {
                if text.contains(alias) {
                    let quoted = Value::from(name.as_str()).to_string();
                    text = text.replace(alias, &quoted[1..quoted.len() - 1]);
                }
            }
            ready.push_back(ModelEvent::ToolInput { block, text });
        }
        if !matches!(event, ModelEvent::ToolInput { .. }) {
            ready.push_back(event);
        }
    }
}
