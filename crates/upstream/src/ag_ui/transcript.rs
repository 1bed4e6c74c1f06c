//! The messages and state that a client holds, and what each frame does to them.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use serde_json::{Value, json};

use super::{
    frame::{Span, text},
    patch::Patcher,
};

/// What a client holds. A clone shares the messages and the state until they change.
#[derive(Clone, Default)]
pub struct Transcript {
    /// Each is an object.
    messages: Vec<Arc<Value>>,
    ids: HashSet<String>,
    /// For each call, the id of the message that has it.
    owners: HashMap<String, String>,
    state: Option<Arc<Value>>,
    patcher: Patcher,
    /// The messages that our `text_delta` and `reasoning_delta` belong to, since those name none.
    writing: HashMap<Span, String>,
    /// Calls that were opened again. Their next delta takes the place of their arguments.
    reopened: HashSet<String>,
}

/// Copies those of `names` that the frame has, and merges its metadata.
fn describe(target: &mut Value, frame: &Value, names: &[&str]) {
    for name in names.iter().filter(|name| !frame[**name].is_null()) {
        target[*name] = frame[*name].clone();
    }
    match (&frame["metadata"], target.get_mut("metadata")) {
        (Value::Object(more), Some(Value::Object(metadata))) => metadata.extend(more.clone()),
        (Value::Object(_), _) => target["metadata"] = frame["metadata"].clone(),
        _ => {}
    }
}

fn append(target: &mut Value, delta: &str) {
    match target {
        Value::String(text) => text.push_str(delta),
        _ => *target = delta.into(),
    }
}

pub(super) fn calls_of(message: &Value) -> impl Iterator<Item = &Value> {
    message["toolCalls"].as_array().into_iter().flatten()
}

/// Whether the text of the message that this frame opens is the agent's own answer or reasoning.
pub(super) fn is_own(start: &Value) -> bool {
    start["subagentRunId"].is_null()
        && matches!(text(start, "role"), "" | "assistant" | "reasoning")
}

impl Transcript {
    /// The messages, in order.
    pub fn messages(&self) -> impl DoubleEndedIterator<Item = &Value> {
        self.messages.iter().map(|message| &**message)
    }

    /// The state, if any has been set.
    pub fn state(&self) -> Option<&Value> {
        self.state.as_deref()
    }

    /// The message that a delta of ours belongs to.
    pub fn writing(&self, span: Span) -> Option<&str> {
        self.writing.get(&span).map(String::as_str)
    }

    /// Takes these messages in place of its own.
    pub fn set_messages(&mut self, messages: impl IntoIterator<Item = Value>) {
        (self.messages, self.ids, self.owners) = Default::default();
        messages.into_iter().for_each(|message| self.push(message));
    }

    /// Adds a message at the end.
    pub fn push(&mut self, message: Value) {
        self.insert(self.messages.len(), Arc::new(message));
    }

    fn insert(&mut self, at: usize, message: Arc<Value>) {
        if message.is_object() {
            let id = text(&message, "id");
            self.owners.extend(calls_of(&message).map(|call| (text(call, "id").into(), id.into())));
            self.ids.insert(id.into());
            self.messages.insert(at, message);
        }
    }

    /// Whether it has a message with this id.
    pub fn has(&self, id: &str) -> bool {
        self.ids.contains(id)
    }

    fn place(&self, id: &str) -> Option<usize> {
        self.has(id).then(|| self.messages.iter().rposition(|message| message["id"] == id))?
    }

    pub(super) fn message_mut(&mut self, id: &str) -> Option<&mut Value> {
        self.place(id).map(|at| Arc::make_mut(&mut self.messages[at]))
    }

    fn owner(&self, call_id: &str) -> Option<usize> {
        self.place(self.owners.get(call_id)?)
    }

    /// A call's arguments, if it has the call.
    pub fn arguments(&self, call_id: &str) -> Option<&str> {
        let call = calls_of(&self.messages[self.owner(call_id)?]).find(|it| it["id"] == call_id)?;
        Some(text(&call["function"], "arguments"))
    }

    fn calls_beside(&mut self, call_id: &str) -> Option<&mut Vec<Value>> {
        let owner = self.owner(call_id)?;
        Arc::make_mut(&mut self.messages[owner]).get_mut("toolCalls")?.as_array_mut()
    }

    fn call_mut(&mut self, call_id: &str) -> Option<&mut Value> {
        let mut calls = self.calls_beside(call_id)?.iter_mut();
        calls.find(|call| call["id"] == call_id && call["function"].is_object())
    }

    pub(super) fn set_arguments(&mut self, call_id: &str, arguments: String) {
        if let Some(call) = self.call_mut(call_id) {
            call["function"]["arguments"] = arguments.into();
        }
    }

    pub(super) fn remove_call(&mut self, call_id: &str) -> Option<()> {
        let owner = self.owner(call_id)?;
        let calls = self.calls_beside(call_id)?;
        calls.retain(|call| call["id"] != call_id);
        if calls.is_empty() {
            Arc::make_mut(&mut self.messages[owner]).as_object_mut()?.shift_remove("toolCalls");
        }
        self.owners.remove(call_id).map(drop)
    }

    /// Whether it has this call, and no result for it.
    pub fn lacks_result(&self, call_id: &str) -> bool {
        let is_result = |message: &Arc<Value>| message["toolCallId"] == call_id;
        self.owner(call_id).is_some_and(|owner| !self.messages[owner..].iter().any(is_result))
    }

    /// Adds a tool message after its call's message, and the results that follow that.
    pub(super) fn add_result(&mut self, message: Value) {
        let at = self.owner(text(&message, "toolCallId")).map_or(self.messages.len(), |owner| {
            let later = self.messages[owner + 1..].iter();
            owner
                + 1
                + later.take_while(|it| matches!(text(it, "role"), "tool" | "activity")).count()
        });
        self.insert(at, Arc::new(message));
    }

    /// Does to the messages and the state what a client does. It takes any JSON.
    pub fn apply(&mut self, frame: &Value) -> Option<()> {
        let (kind, id) = (text(frame, "type"), text(frame, "messageId"));
        match (kind, Span::of(kind)) {
            (_, Some(span @ (Span::TEXT | Span::REASONING))) => self.write(span, kind, frame)?,
            (_, Some(Span::CALL)) => self.write_call(kind, frame)?,
            ("TOOL_CALL_RESULT", _) => {
                let fields = ["toolCallId", "content", "subagentRunId"];
                match self.message_mut(id).filter(|it| it["toolCallId"] == frame["toolCallId"]) {
                    Some(message) => describe(message, frame, &fields),
                    None => {
                        let mut message = json!({"id": id, "role": "tool", "content": ""});
                        describe(&mut message, frame, &fields);
                        self.add_result(message);
                    }
                }
            }
            ("REASONING_ENCRYPTED_VALUE", _) => {
                let entity = match text(frame, "subtype") {
                    "tool-call" => self.call_mut(text(frame, "entityId")),
                    _ => self.message_mut(text(frame, "entityId")),
                };
                entity?["encryptedValue"] = frame["encryptedValue"].clone();
            }
            ("RUN_STARTED", _) => self.state = Some(Arc::new(frame.get("state")?.clone())),
            ("STATE_SNAPSHOT", _) => self.state = Some(Arc::new(frame["snapshot"].clone())),
            ("STATE_DELTA", _) => {
                let state = self.state.get_or_insert_with(|| Arc::new(json!({})));
                self.patcher.apply(Arc::make_mut(state), &frame["delta"])?;
            }
            ("MESSAGES_SNAPSHOT", _) => self.take_snapshot(frame["messages"].as_array()?),
            ("ACTIVITY_SNAPSHOT", _) => {
                let replaces = frame["replace"] != false || !self.has(id);
                if !self.has(id) {
                    self.push(json!({"id": id, "role": "activity"}));
                }
                let fields: &[&str] = &["activityType", "content", "subagentRunId"];
                describe(self.message_mut(id)?, frame, if replaces { fields } else { &[] });
            }
            ("ACTIVITY_DELTA", _) => {
                let at = self.place(id).filter(|at| self.messages[*at]["role"] == "activity")?;
                let message = Arc::make_mut(&mut self.messages[at]);
                self.patcher.apply(&mut message["content"], &frame["patch"])?;
                describe(message, frame, &["activityType"]);
            }
            _ => {}
        }
        Some(())
    }

    /// A frame with an empty delta says that our deltas go to its message from now on.
    fn write(&mut self, span: Span, kind: &str, frame: &Value) -> Option<()> {
        let (id, delta) = (text(frame, "messageId"), text(frame, "delta"));
        if kind != span.end && delta.is_empty() && is_own(frame) {
            self.writing.insert(span, id.into());
        }
        if kind == span.start && !self.has(id) {
            let role = if span == Span::TEXT { "assistant" } else { "reasoning" };
            let mut message = json!({"id": id, "role": role, "content": ""});
            describe(&mut message, frame, &["role", "name", "subagentRunId"]);
            self.push(message);
        }
        let message = self.message_mut(id).filter(|message| message["role"] != "activity")?;
        if kind == span.content {
            append(&mut message["content"], delta);
        }
        describe(message, frame, &[]);
        Some(())
    }

    fn write_call(&mut self, kind: &str, frame: &Value) -> Option<()> {
        let id = text(frame, "toolCallId");
        if kind == Span::CALL.start && self.arguments(id).is_some() {
            self.reopened.insert(id.into());
        } else if kind == Span::CALL.start {
            let is_assistant = |id: &&str| {
                self.place(id).is_none_or(|at| self.messages[at]["role"] == "assistant")
            };
            let parent = frame["parentMessageId"].as_str().filter(is_assistant).unwrap_or(id);
            if !self.has(parent) {
                let mut message = json!({"id": parent, "role": "assistant"});
                if let Some(subagent) = frame.get("subagentRunId") {
                    message["subagentRunId"] = subagent.clone();
                }
                self.push(message);
            }
            let call = json!({"id": id, "type": "function", "function": {"arguments": ""}});
            match &mut self.message_mut(parent)?["toolCalls"] {
                Value::Array(calls) => calls.push(call),
                none => *none = json!([call]),
            }
            self.owners.insert(id.into(), parent.into());
        } else if self.reopened.remove(id) && kind == Span::CALL.content {
            self.set_arguments(id, String::new());
        }
        let call = self.call_mut(id)?;
        if kind == Span::CALL.start {
            call["function"]["name"] = frame["toolCallName"].clone();
        }
        append(&mut call["function"]["arguments"], text(frame, "delta"));
        describe(call, frame, &[]);
        Some(())
    }

    /// An entry that is a string is the id of a message that stays as it is. Reasoning and activity
    /// stay where the snapshot has none.
    fn take_snapshot(&mut self, entries: &[Value]) {
        let id_of = |entry: &'_ Value| entry.as_str().unwrap_or(text(entry, "id")).to_owned();
        let mut listed: HashMap<_, _> = entries.iter().map(|entry| (id_of(entry), entry)).collect();
        let held = std::mem::take(&mut self.messages);
        let is_listed = |role: &str| {
            entries.iter().any(|entry| entry["role"] == role)
                || held.iter().any(|it| it["role"] == role && listed.contains_key(text(it, "id")))
        };
        let staying: Vec<_> =
            ["reasoning", "activity"].into_iter().filter(|it| !is_listed(it)).collect();
        self.set_messages([]);
        self.writing.clear();
        for message in held {
            match listed.remove(text(&message, "id")) {
                Some(Value::String(_)) => self.insert(self.messages.len(), message),
                Some(entry) => self.push(entry.clone()),
                None if staying.contains(&text(&message, "role")) => {
                    self.insert(self.messages.len(), message);
                }
                None => {}
            }
        }
        for entry in entries.iter().filter(|entry| listed.contains_key(text(entry, "id"))) {
            match entry["role"] == "tool" {
                true => self.add_result(entry.clone()),
                false => self.push(entry.clone()),
            }
        }
    }
}
