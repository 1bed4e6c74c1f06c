//! The fold from a run's events to its JSON answer, as far as that is written.

mod json;

use std::fmt;

use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{CallId, Event, EventKind, Finish, Message, MessageSource};
use json::PartialJson;

/// How many values may be deserialised for each new byte. A long answer waits for more text between
/// updates, which keeps the whole cost in line with its length.
const VALUES_PER_BYTE: usize = 16;

/// A run's JSON answer while it is being written, from the events of a local, stored or remote run.
///
/// Strings grow, and a number, a boolean or a null comes whole. An unfinished part that `T` does not
/// accept yet, such as half of an enum's name or an item that lacks a field, is left out. So make
/// the fields that you want early `Option`s, or put `#[serde(default)]` on their struct.
pub struct PartialOutput<T = Value> {
    typed: Option<T>,
    json: PartialJson,
    source: Source,
    /// The start of the attempt in flight was seen, so its deltas are not the middle of something.
    is_streaming: bool,
    /// What the bytes since the last update have paid for, and how often that one had to try.
    credit: usize,
    tries: usize,
}

enum Source {
    Answer {
        /// The latest whole response, with those that it continues.
        said: String,
        /// The bytes of the deltas since then.
        streamed: usize,
    },
    Tool {
        name: String,
        /// The latest whole call, unless it was refused.
        called: Option<(CallId, Value)>,
        /// The calls that the attempt has begun to write.
        begun: Vec<CallId>,
    },
}

impl<T: DeserializeOwned> PartialOutput<T> {
    /// Follows the run's answer. A sub-agent's answers are not part of it.
    pub fn new() -> Self {
        Self::following(Source::Answer { said: String::new(), streamed: 0 })
    }

    /// Follows the arguments of the latest call to this tool, for an agent that answers with one.
    pub fn of_tool(name: impl Into<String>) -> Self {
        Self::following(Source::Tool { name: name.into(), called: None, begun: Vec::new() })
    }

    fn following(source: Source) -> Self {
        let json = PartialJson::default();
        Self { typed: None, json, source, is_streaming: false, credit: 0, tries: 1 }
    }

    /// The value so far. There is none before the JSON begins, and after a retry, a restart or a
    /// failed validation has taken it back. It is not validated until the run has completed.
    pub fn get(&self) -> Option<&T> {
        self.typed.as_ref()
    }

    /// Takes the run's next event, and says whether [`get`](Self::get) has something new.
    pub fn update(&mut self, event: &Event) -> bool {
        let kind = &event.kind;
        let was_open = self.json.is_open();
        let piece = match self.source {
            Source::Answer { .. } => self.follow_answer(kind),
            Source::Tool { .. } => self.follow_tool(kind),
        };
        self.json.push(piece);
        self.credit += piece.len() * VALUES_PER_BYTE;
        if kind.supersedes_all() {
            self.is_streaming = matches!(kind, EventKind::StepStarted { .. });
        }

        let is_open = self.json.is_open();
        let can_wait = is_open && self.is_streaming && self.credit < self.json.size() * self.tries;
        if can_wait || !self.json.has_changed && is_open == was_open {
            return false;
        }
        let had_value = self.typed.is_some();
        (self.typed, self.tries) = self.json.fit();
        (self.credit, self.json.has_changed) = (0, false);
        had_value || self.typed.is_some()
    }

    /// Gives the text to parse next.
    fn follow_answer<'a>(&mut self, kind: &'a EventKind) -> &'a str {
        let Source::Answer { said, streamed } = &mut self.source else { return "" };
        let whole = match kind {
            EventKind::TextDelta { text } if self.is_streaming => {
                *streamed += text.len();
                return text;
            }
            EventKind::StepStarted { continues: true, .. } if *streamed == 0 => return "",
            EventKind::StepStarted { continues: true, .. } => std::mem::take(said),
            EventKind::AssistantMessage { finish: Finish::ToolCalls, .. }
            | EventKind::StepStarted { .. }
            | EventKind::UserMessage { source: MessageSource::Runtime, .. } => String::new(),
            EventKind::AssistantMessage { message, .. } => {
                let text = message.text();
                said.push_str(&text);
                // They differ if deltas were left out, or a code fence was taken off.
                if self.is_streaming && std::mem::take(streamed) == text.len() {
                    self.json.end();
                    return "";
                }
                std::mem::take(said)
            }
            EventKind::RunCompleted { error: Some(error), .. }
                if error.code == "invalid_output" =>
            {
                String::new()
            }
            EventKind::RunCompleted { output, .. } if output != said => output.clone(),
            _ if self.is_streaming && kind.voids_attempt() => String::new(),
            _ => return "",
        };
        self.json = PartialJson::default();
        self.json.has_changed = true;
        if !whole.is_empty() {
            self.json.push(&whole);
            self.json.end();
        }
        (*said, *streamed) = (whole, 0);
        ""
    }

    /// Gives the text to parse next.
    fn follow_tool<'a>(&mut self, kind: &'a EventKind) -> &'a str {
        let Source::Tool { name, called, begun } = &mut self.source else { return "" };
        let is_ours = |id: &CallId| called.as_ref().is_some_and(|(ours, _)| ours == id);
        match kind {
            EventKind::ToolInputDelta { call_id, tool, text } if tool == name => {
                if self.is_streaming && !begun.contains(call_id) {
                    begun.push(call_id.clone());
                    self.json = PartialJson::default();
                    self.json.has_changed = true;
                }
                return if begun.last() == Some(call_id) { text } else { "" };
            }
            EventKind::AssistantMessage { message, .. } => match latest_call(message, name) {
                Some(call) => *called = call,
                None if begun.is_empty() => return "",
                None => {}
            },
            EventKind::ToolCalled { call_id, arguments, .. } if is_ours(call_id) => {
                *called = Some((call_id.clone(), arguments.clone()));
            }
            EventKind::ToolFailed { call_id, .. } | EventKind::ToolDenied { call_id, .. }
                if is_ours(call_id) =>
            {
                *called = None;
            }
            _ if kind.voids_attempt() && !begun.is_empty() => {}
            _ => return "",
        }
        begun.clear();
        self.json = PartialJson::of(called.as_ref().map(|(_, arguments)| arguments.clone()));
        ""
    }
}

/// The inner option is empty if the call's arguments are not JSON.
fn latest_call(message: &Message, tool: &str) -> Option<Option<(CallId, Value)>> {
    let call = message.tool_calls().filter(|call| call.tool == tool).last()?;
    Some(call.unparsed_arguments.is_none().then(|| (call.call_id.clone(), call.arguments.clone())))
}

impl<T: DeserializeOwned> Default for PartialOutput<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T: fmt::Debug> fmt::Debug for PartialOutput<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("PartialOutput").field(&self.typed).finish()
    }
}
