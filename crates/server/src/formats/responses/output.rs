//! A run as a response. It depends on nothing but the run's log, read from the start with all its
//! deltas, so every reading on any node gives the same frames with the same numbers.

use std::collections::HashMap;

use runstream_protocol::{
    CallId, Data, ErrorInfo, Event, EventKind, Finish, InputReason, InputRequest, Message,
    PartKind, ProviderToolResult, RunOptions, Source, Status, StopReason, Usage, api::RunInfo,
};
use serde_json::{Value, json};

use super::{
    frames::{Frames, Items, Kind},
    hosted,
    items::HOSTED_ITEMS,
    object::{self, Notes, Outcome},
};
use crate::formats::{provider_calls::ProviderCalls, usage_of};

const FORMAT: &str = "openai-responses";

/// What the attempt in flight has sent.
#[derive(Default)]
struct Attempt {
    has_spoken: bool,
    has_thought: bool,
    /// The code points of its deltas.
    chars: usize,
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
    provider_calls: ProviderCalls,
    /// The agent speaks this format, so its annotations and hosted tools' items go out as they came.
    relays: bool,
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
            provider_calls: ProviderCalls::default(),
            relays: false,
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
            EventKind::RunStarted { format, .. } => {
                self.relays = format.as_deref() == Some(FORMAT);
                self.response["status"] = "in_progress".into();
                let frame = || json!({"response": self.response});
                self.items.frames.push("response.in_progress", frame);
            }
            EventKind::TextDelta { text, .. } if is_live && !self.notes.only_output => {
                self.attempt.chars += text.chars().count();
                self.say(text)
            }
            EventKind::SourceCited { source, .. } if is_live => {
                self.cite(source, self.attempt.chars)
            }
            EventKind::ProviderToolCalled { call, .. } if is_live => self.provider_calls.open(call),
            EventKind::ProviderToolCompleted { result, .. } if is_live => self.hosted_call(result),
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
        self.provider_calls.void_attempt();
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
        let is_live = self.notes.streamed;
        for part in &message.parts {
            match &part.kind {
                PartKind::Text { text, sources, .. } => {
                    if !has_spoken && !self.notes.only_output && !text.is_empty() {
                        self.say(text);
                    }
                    for source in sources.iter().filter(|_| !is_live) {
                        self.cite(source, text.chars().count());
                    }
                }
                PartKind::ProviderToolCall(call) if !is_live => self.provider_calls.open(call),
                PartKind::ProviderToolResult(result) if !is_live => self.hosted_call(result),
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
        self.provider_calls.keep_attempt();
        for item in message.files().filter_map(hosted::image_item) {
            if !self.relays {
                self.items.relay(item);
            }
        }
        // An outside agent's step may go on, and its message with it.
        if finish != Finish::Continue {
            self.items.close(matches!(finish, Finish::Stop | Finish::ToolCalls));
        }
        self.attempt = Attempt::default();
    }

    /// The source's place is in a text of `said` code points, which the open message ends with.
    fn cite(&mut self, source: &Source, said: usize) {
        if !self.relays {
            self.items.annotations.push(hosted::annotation(
                source,
                said,
                self.items.message_chars(),
            ));
        }
    }

    fn hosted_call(&mut self, result: &ProviderToolResult) {
        let call = self.provider_calls.answer(result);
        match hosted::item(&call, result) {
            _ if self.relays => {}
            Some(item) => self.items.relay(item),
            // Its image is its item.
            None if call.tool == "image_generation" => {}
            None => {
                let outcome =
                    if result.is_error { Err(&*result.output) } else { Ok(&*result.output) };
                self.items.server_call((&self.agent, &call.tool), &call.arguments, outcome);
            }
        }
    }

    /// Of an outside agent's data, the format has a place only for its own annotations and items.
    fn show(&mut self, data: &Data) {
        let is_item = data.name == "mcp_call" || HOSTED_ITEMS.contains(&data.name.as_str());
        match (data.value.get("annotation"), data.value.get("item")) {
            _ if data.format.as_deref() != Some(FORMAT) => {}
            (Some(annotation), _) => self.items.annotations.push(annotation.clone()),
            (_, Some(item)) if is_item && item.is_object() => self.items.relay(item.clone()),
            _ => {}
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
