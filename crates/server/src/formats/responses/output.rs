//! A run as a response. It depends on nothing but the run's log, read from the start with all its
//! deltas, so every reading on any node gives the same frames with the same numbers.

use std::collections::HashMap;

use runstream_protocol::{
    CallId, Data, ErrorInfo, Event, EventKind, Finish, InputReason, InputRequest, Message,
    PartKind, RunOptions, Status, StopReason, Usage, api::RunInfo,
};
use serde_json::{Value, json};

use super::{
    frames::{Frames, Items, Kind},
    items::HOSTED_ITEMS,
    object::{self, Notes, Outcome},
};
use crate::formats::{openai::common::annotations, usage_of};

/// What the attempt in flight has sent.
#[derive(Default)]
struct Attempt {
    has_spoken: bool,
    has_thought: bool,
    /// White space, which is not sent until it is known to begin a message.
    blank: String,
}

pub(super) struct Output {
    pub(super) notes: Notes,
    pub(super) items: Items,
    agent: String,
    /// The response, without its items.
    response: Value,
    attempt: Attempt,
    /// The arguments of the calls that have no result.
    calls: HashMap<CallId, Value>,
    usage: Usage,
    /// The calls that the response gave to the client, and those that it kept back.
    pub(super) given: Vec<InputRequest>,
    pub(super) kept_back: Vec<InputRequest>,
    /// No event may be read once this is set.
    pub(super) outcome: Option<Outcome>,
}

impl Output {
    pub(super) fn new(run: &RunInfo, options: &RunOptions, mut frames: Frames) -> Self {
        let notes = Notes::of(options);
        let response = object::initial(run, options, &notes);
        frames.push("response.created", || json!({"response": response}));
        Self {
            items: Items::new(run.id.clone(), !notes.transient, frames),
            notes,
            agent: run.agent.clone(),
            response,
            attempt: Attempt::default(),
            calls: HashMap::new(),
            usage: Usage::default(),
            given: Vec::new(),
            kept_back: Vec::new(),
            outcome: None,
        }
    }

    /// The response as it stands.
    pub(super) fn response(&self) -> Value {
        let mut response = self.response.clone();
        response["output"] = self.items.to_vec().into();
        response
    }

    pub(super) fn read(&mut self, event: &Event) {
        self.usage += usage_of(event);
        let is_live = self.notes.streamed;
        match &event.kind {
            EventKind::StepStarted { continues: true, .. } => {}
            kind if kind.voids_attempt() => self.void(kind),
            EventKind::RunStarted { .. } => {
                self.response["status"] = "in_progress".into();
                let frame = || json!({"response": self.response});
                self.items.frames.push("response.in_progress", frame);
            }
            EventKind::TextDelta { text, .. } if is_live && !self.notes.only_output => {
                self.say(text)
            }
            EventKind::ReasoningDelta { text, .. } if is_live => self.think(text),
            EventKind::ReasoningCompleted { .. } if self.items.is_open(Kind::Reasoning) => {
                self.items.close(true);
            }
            EventKind::AssistantMessage { message, finish, .. } => self.conclude(message, *finish),
            EventKind::Data { data, .. } => self.show(data),
            // A hook or an approval may have changed them.
            EventKind::ToolCalled { call_id, arguments, .. } => {
                self.calls.insert(call_id.clone(), arguments.clone());
            }
            EventKind::ToolCompleted { call_id, tool, output, .. } => {
                self.settle(call_id, tool, Ok(output));
            }
            EventKind::ToolFailed { call_id, tool, error, .. } => {
                self.settle(call_id, tool, Err(&error.message));
            }
            EventKind::ToolDenied { call_id, tool, reason, .. } => {
                self.settle(call_id, tool, Err(&format!("Denied: {reason}")));
            }
            EventKind::RunPaused { pending, .. } => self.pause(pending, event),
            EventKind::RunCompleted { status, stop_reason, output, error, .. } => {
                let outcome = match (error, status, stop_reason) {
                    (Some(error), ..) => return self.end(Outcome::Failed(error.clone())),
                    (_, Status::Cancelled, _) => return self.end(Outcome::Cancelled),
                    (.., StopReason::Length) => Outcome::Incomplete("max_output_tokens"),
                    (.., StopReason::MaxSteps) => Outcome::Incomplete("max_messages"),
                    (.., StopReason::Refusal) => Outcome::Incomplete("content_filter"),
                    _ => Outcome::Completed(event.time),
                };
                if self.notes.only_output {
                    self.say(output);
                }
                self.end(outcome);
            }
            _ => {}
        }
    }

    /// Reasoning is no part of the answer, so an attempt that sent only that can be followed by another.
    fn void(&mut self, cause: &EventKind) {
        let Attempt { has_spoken, has_thought, .. } = std::mem::take(&mut self.attempt);
        self.items.close(!has_spoken && !has_thought);
        if matches!(cause, EventKind::StepDiscarded { .. }) {
            self.items.annotations.clear();
        }
        if has_spoken {
            self.end(Outcome::Failed(match cause {
                EventKind::StepDiscarded { error, .. } => error.clone(),
                _ => ErrorInfo::new("interrupted", "The answer was cut off by a restart."),
            }));
        }
    }

    fn say(&mut self, text: &str) {
        self.attempt.blank.push_str(text);
        if self.items.is_open(Kind::Message) || !text.trim().is_empty() {
            self.items.append(Kind::Message, &std::mem::take(&mut self.attempt.blank));
            self.attempt.has_spoken = true;
        }
    }

    fn think(&mut self, text: &str) {
        self.items.append(Kind::Reasoning, text);
        self.attempt.has_thought = true;
    }

    /// Sends whatever of the model's response did not go out as deltas.
    fn conclude(&mut self, message: &Message, finish: Finish) {
        let Attempt { has_spoken, has_thought, .. } = std::mem::take(&mut self.attempt);
        for part in &message.parts {
            match &part.kind {
                PartKind::Text { text, .. }
                    if !has_spoken && !self.notes.only_output && !text.is_empty() =>
                {
                    self.say(text);
                }
                PartKind::Reasoning { text, .. } if !has_thought && !text.is_empty() => {
                    self.think(text);
                    self.items.close(true);
                }
                PartKind::ToolCall(call) => {
                    self.calls.insert(call.call_id.clone(), call.arguments.clone());
                }
                _ => {}
            }
        }
        // An outside agent's step may go on, and its message with it.
        if finish != Finish::Continue {
            self.items.close(matches!(finish, Finish::Stop | Finish::ToolCalls));
        }
        self.attempt = Attempt::default();
    }

    /// The format has a place only for sources, and for the calls of OpenAI's hosted tools.
    fn show(&mut self, data: &Data) {
        self.items.annotations.extend(annotations(data));
        let is_done = data.name == "mcp_call" || HOSTED_ITEMS.contains(&data.name.as_str());
        let is_own = data.format.as_deref() == Some("openai-responses");
        if is_own && is_done && data.value["item"].is_object() {
            self.items.relay(data.value["item"].clone());
        }
    }

    fn settle(&mut self, call: &CallId, tool: &str, result: Result<&str, &str>) {
        if let Some(arguments) = self.calls.remove(call) {
            self.items.server_call((&self.agent, tool), &arguments, result);
        }
    }

    /// Only the client's calls end a response. It stays in progress while a person is asked.
    fn pause(&mut self, pending: &[InputRequest], event: &Event) {
        let for_client = pending.iter().filter(|request| request.reason == InputReason::ClientTool);
        self.given = for_client.cloned().collect();
        if self.given.is_empty() {
            return;
        }
        if self.notes.one_call {
            self.kept_back = self.given.split_off(1);
        }
        self.given.iter().for_each(|request| self.items.function_call(request));
        self.end(Outcome::Completed(event.time));
    }

    fn end(&mut self, outcome: Outcome) {
        self.items.close(matches!(outcome, Outcome::Completed(_)));
        outcome.write_to(&mut self.response, &self.usage);
        let frame = json!({"response": self.response()});
        self.items.frames.push(outcome.event(), || frame);
        self.outcome = Some(outcome);
    }
}
