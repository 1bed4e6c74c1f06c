//! From chunks to the UI message that the AI SDK's client makes of them.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::{BlockKind, type_of};

/// An assistant's UI message, as far as its chunks have been applied. A chunk that the client
/// would refuse changes nothing.
#[derive(Default)]
pub struct MessageFold {
    id: Option<String>,
    metadata: Value,
    parts: Vec<Value>,
    /// Where the current step's parts begin.
    step: usize,
    /// Where the latest part with each kind of id, and each id, is.
    places: HashMap<(String, String), usize>,
}

const CALL: &str = "call";
const APPROVAL: &str = "approval";

impl MessageFold {
    /// How many parts it has.
    pub fn parts(&self) -> usize {
        self.parts.len()
    }

    /// The id that its chunks have given it.
    pub fn id(&self) -> Option<&str> {
        self.id.as_deref()
    }

    /// The message, unless it has no part.
    pub fn into_message(mut self, id: &str) -> Option<Value> {
        // The SDK's validator takes no approval on a call that is running, and on one that has
        // failed only an approval that was granted.
        for part in &mut self.parts {
            let is_refused = part["approval"]["approved"] != true;
            if part["state"] == "input-available" || part["state"] == "output-error" && is_refused {
                remove(part, "approval");
            }
        }
        let mut message = json!({"id": id, "role": "assistant"});
        if !self.metadata.is_null() {
            message["metadata"] = self.metadata;
        }
        let has_parts = !self.parts.is_empty();
        message["parts"] = self.parts.into();
        has_parts.then_some(message)
    }

    /// Takes one more chunk into account.
    pub fn apply(&mut self, mut chunk: Value) {
        let kind = type_of(&chunk).to_owned();
        let chunk = &mut chunk;
        if let Some((kind, phase)) = BlockKind::of_chunk(&kind) {
            self.block(kind, phase, chunk);
            return;
        }
        match kind.as_str() {
            "start" | "finish" | "message-metadata" => {
                self.id = chunk["messageId"].as_str().map(str::to_owned).or(self.id.take());
                let metadata = chunk["messageMetadata"].take();
                if !metadata.is_null() {
                    merge(&mut self.metadata, metadata);
                }
            }
            "start-step" => {
                self.parts.push(json!({"type": "step-start"}));
                self.step = self.parts.len();
            }
            "reset-step" => {
                self.parts.truncate(self.step);
                self.places.retain(|_, place| *place < self.step);
            }
            "file" | "reasoning-file" | "source-url" | "source-document" | "custom"
            | "steering-message" => self.parts.push(chunk.take()),
            "tool-input-start" | "tool-input-available" | "tool-input-error" => {
                self.input(&kind, chunk);
            }
            _ if kind.starts_with("tool-") => drop(self.answer(&kind, chunk)),
            _ if kind.starts_with("data-") && chunk["transient"] != true => {
                let id = chunk["id"].as_str().map(str::to_owned);
                match id.as_ref().and_then(|id| self.find(&kind, id)) {
                    Some(part) => part["data"] = chunk["data"].take(),
                    None => self.push(&kind, id.as_deref(), chunk.take()),
                }
            }
            _ => {}
        }
    }

    fn place(&self, kind: &str, id: &str) -> Option<usize> {
        self.places.get(&(kind.into(), id.into())).copied()
    }

    fn find(&mut self, kind: &str, id: &str) -> Option<&mut Value> {
        self.place(kind, id).and_then(|place| self.parts.get_mut(place))
    }

    fn push(&mut self, kind: &str, id: Option<&str>, part: Value) {
        self.places.extend(id.map(|id| ((kind.into(), id.into()), self.parts.len())));
        self.parts.push(part);
    }

    fn block(&mut self, kind: BlockKind, phase: &str, chunk: &mut Value) -> Option<()> {
        let id = chunk["id"].as_str()?.to_owned();
        if phase == "start" {
            let mut part = json!({"type": kind.name(), "text": "", "state": "streaming"});
            if kind == BlockKind::Reasoning {
                part["id"] = id.as_str().into();
            }
            self.push(kind.name(), Some(&id), part);
        }
        let part = self.find(kind.name(), &id)?;
        if let (Value::String(text), Some(delta)) = (&mut part["text"], chunk["delta"].as_str()) {
            text.push_str(delta);
        }
        if phase == "end" {
            part["state"] = "done".into();
        }
        copy(chunk, part, &["providerMetadata", "citations"]);
        Some(())
    }

    fn input(&mut self, kind: &str, chunk: &mut Value) -> Option<()> {
        let (id, tool) = (chunk["toolCallId"].as_str()?.to_owned(), chunk["toolName"].as_str()?);
        // An id that a later step uses again is another call.
        if self.place(CALL, &id).is_none_or(|place| place < self.step) {
            let part = match chunk["dynamic"] == true {
                true => json!({"type": "dynamic-tool", "toolName": tool, "toolCallId": id}),
                false => json!({"type": format!("tool-{tool}"), "toolCallId": id}),
            };
            self.push(CALL, Some(&id), part);
        }
        let part = self.find(CALL, &id)?;
        remove(part, "input");
        let state = match kind {
            "tool-input-start" => "input-streaming",
            "tool-input-available" => "input-available",
            _ => "output-error",
        };
        if state != "output-error" {
            copy(chunk, part, &["title"]);
        }
        advance(part, state, chunk);
        Some(())
    }

    fn answer(&mut self, kind: &str, chunk: &mut Value) -> Option<()> {
        if kind == "tool-approval-response" {
            let part = self.find(APPROVAL, chunk["approvalId"].as_str()?)?;
            part["state"] = "approval-responded".into();
            copy(chunk, &mut part["approval"], &["approved", "reason"]);
            copy(chunk, part, &["providerExecuted"]);
            rename(chunk, "providerMetadata", part, "callProviderMetadata");
            return Some(());
        }
        let place = self.place(CALL, chunk["toolCallId"].as_str()?)?;
        let part = self.parts.get_mut(place)?;
        match kind {
            "tool-approval-request" => {
                let id = chunk["approvalId"].as_str()?.to_owned();
                let mut approval = json!({"id": id});
                copy(chunk, &mut approval, &["inputSchemaInput", "signature"]);
                rename(chunk, "approvalDescriptor", &mut approval, "descriptor");
                rename(chunk, "reason", &mut approval, "requestReason");
                if chunk["isAutomatic"] == true {
                    approval["isAutomatic"] = true.into();
                }
                (part["state"], part["approval"]) = ("approval-requested".into(), approval);
                self.places.insert((APPROVAL.into(), id), place);
            }
            "tool-output-available" => advance(part, "output-available", chunk),
            "tool-output-error" => advance(part, "output-error", chunk),
            "tool-output-denied" => part["state"] = "output-denied".into(),
            _ => {}
        }
        Some(())
    }
}

fn advance(part: &mut Value, state: &str, chunk: &mut Value) {
    part["state"] = state.into();
    let of_state = ["output", "errorText", "preliminary", "inputEncoding"];
    of_state.iter().for_each(|name| remove(part, name));
    copy(chunk, part, &of_state);
    copy(chunk, part, &["input", "providerExecuted", "toolMetadata"]);
    let is_result = state.starts_with("output");
    let metadata = if is_result { "resultProviderMetadata" } else { "callProviderMetadata" };
    rename(chunk, "providerMetadata", part, metadata);
}

fn copy(from: &mut Value, into: &mut Value, names: &[&str]) {
    names.iter().for_each(|name| rename(from, name, into, name));
}

fn rename(from: &mut Value, name: &str, into: &mut Value, new_name: &str) {
    if let (Some(value), Some(into)) = (from.get_mut(name), into.as_object_mut()) {
        into.insert(new_name.into(), value.take());
    }
}

fn remove(part: &mut Value, name: &str) {
    part.as_object_mut().map(|fields| fields.shift_remove(name));
}

/// Objects are merged at every depth, and any other value is replaced.
fn merge(base: &mut Value, new: Value) {
    match (base, new) {
        (Value::Object(base), Value::Object(new)) => {
            for (name, value) in new {
                merge(base.entry(name).or_insert(Value::Null), value);
            }
        }
        (base, new) => *base = new,
    }
}
