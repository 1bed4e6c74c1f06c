//! A run as AG-UI events.

mod ending;

use runstream_protocol::{
    CallId, DelegationId, ErrorInfo, Event, EventKind, MessageSource, RunId, SessionId, StopReason,
    Usage, api::RunInfo,
};
use runstream_upstream::ag_ui::{file_activity, sources_activity};
use serde_json::{Value, json};

use super::{
    agent::{AgentState, block_events, custom, data_event},
    load::Earlier,
    request::{AgUiRequest, Held, field},
};
use crate::formats::{
    content::without_nulls,
    context,
    follow::{End, Format},
    step::{Block, BlockKind, Piece},
    thread::HistoryMessage,
};

pub(super) struct Events {
    run: RunId,
    thread_id: SessionId,
    /// The client's name for this response.
    run_id: String,
    /// The client's messages that are not from this run.
    held: Vec<Held>,
    /// This run's messages, as a client has them that has read every frame.
    shown: Vec<Value>,
    /// The top agent, then each sub-agent at work, after the one that started it.
    agents: Vec<AgentState>,
    time: i64,
    has_events: bool,
    /// Since the response began.
    usage: Usage,
    output: Option<String>,
    /// The earlier turns for a page that holds none, until the run's input has joined them.
    history: Option<Earlier>,
    /// For a client that joins late, the data since the last decision. No snapshot holds that.
    missed: Option<Vec<Value>>,
}

impl Events {
    pub(super) fn new(
        run: &RunInfo,
        request: AgUiRequest,
        history: Option<Earlier>,
        may_be_late: bool,
    ) -> Self {
        let AgUiRequest { thread_id, run_id, messages: mut held, .. } = request;
        held.retain(|message| !field(message, "id").starts_with(run.id.as_str()));
        Self {
            run: run.id.clone(),
            thread_id,
            run_id,
            held,
            shown: Vec::new(),
            agents: vec![AgentState::default()],
            time: run.created_at.unix_millis(),
            has_events: false,
            usage: Usage::default(),
            output: None,
            history,
            missed: may_be_late.then(Vec::new),
        }
    }

    fn stamp(&self, frames: &mut [Value]) {
        frames.iter_mut().for_each(|frame| frame["timestamp"] = self.time.into());
    }

    fn snapshot(&self) -> Value {
        let held = self.held.iter().cloned().map(Value::Object);
        let messages: Value = held.chain(self.shown.iter().cloned()).collect();
        json!({"type": "MESSAGES_SNAPSHOT", "messages": messages})
    }

    fn message(&mut self, id: &str) -> Option<&mut Value> {
        self.shown.iter_mut().rfind(|message| message["id"] == id)
    }

    /// Begins a message of the step in flight.
    fn draft(&mut self, at: usize, id: &str, kind: BlockKind) {
        let agent = &mut self.agents[at];
        let role = if kind == BlockKind::Text { "assistant" } else { "reasoning" };
        self.shown.push(agent.attribute(json!({"id": id, "role": role, "content": ""})));
        agent.drafts.push(id.to_owned());
        if kind == BlockKind::Text {
            agent.parent_message = Some(id.to_owned());
        }
    }

    fn piece(&mut self, at: usize, piece: Piece<'_>, frames: &mut Vec<Value>) {
        let agent = &mut self.agents[at];
        let events = match piece {
            // A call that is logged after the text of its step still belongs to that message.
            Piece::Continue => {
                agent.drafts.clear();
                vec![agent.step_event("STEP_STARTED")]
            }
            Piece::Begin => {
                (agent.steps, agent.drafts, agent.parent_message) =
                    (agent.steps + 1, Vec::new(), None);
                vec![agent.step_event("STEP_STARTED")]
            }
            Piece::Open(block) => {
                self.draft(at, &block.id, block.kind);
                block_events(&block, true)
            }
            Piece::Delta(Block { kind, id }, text) => {
                if let Some(Value::String(all)) = self.message(&id).map(|it| &mut it["content"]) {
                    all.push_str(text);
                }
                let kind = match kind {
                    BlockKind::Text => "TEXT_MESSAGE_CONTENT",
                    BlockKind::Reasoning => "REASONING_MESSAGE_CONTENT",
                };
                vec![json!({"type": kind, "messageId": id, "delta": text})]
            }
            Piece::Close(block) => block_events(&block, false),
            Piece::Cited(cited) => {
                let id = agent.activity_id();
                return self.activity(
                    at,
                    sources_activity(&id, cited.block.as_deref(), &cited.sources),
                    frames,
                );
            }
            Piece::File(file) => {
                let id = agent.activity_id();
                return self.activity(at, file_activity(&id, file), frames);
            }
            Piece::ProviderResult(call, result) => {
                let id = &call.call_id;
                agent.drafts.push(format!("{}-{id}", self.run));
                frames.extend(self.send_call(at, (id, &call.tool, &call.arguments), id.as_str()));
                let content =
                    if result.is_error { result.output } else { result.to_json().to_string() };
                return frames.extend(self.result(at, id, &content));
            }
            // A client may act on a call as soon as it ends, so only whole ones are sent, and a
            // provider's only with its result.
            Piece::Arguments { .. } | Piece::ProviderCall(_) | Piece::Sources(_) => return,
            Piece::Void => return frames.extend(self.take_back(at)),
            Piece::Call(call) => return agent.unsent.push(call.clone()),
            Piece::End => vec![agent.step_event("STEP_FINISHED")],
        };
        frames.extend(events.into_iter().map(|event| self.agents[at].attribute(event)));
    }

    fn activity(&mut self, at: usize, message: Value, frames: &mut Vec<Value>) {
        let agent = &self.agents[at];
        frames.push(agent.attribute(json!({
            "type": "ACTIVITY_SNAPSHOT",
            "messageId": message["id"],
            "activityType": message["activityType"],
            "content": message["content"],
        })));
        self.shown.push(agent.attribute(message));
    }

    /// A snapshot without the step's messages. Clients keep their reasoning if a snapshot has
    /// none, so void reasoning stays in it, emptied, unless there is other reasoning.
    fn take_back(&mut self, at: usize) -> Option<Value> {
        self.agents[at].parent_message = None;
        let drafts = std::mem::take(&mut self.agents[at].drafts);
        let is_void = |message: &mut Value| drafts.iter().any(|id| message["id"] == **id);
        let void: Vec<_> = self.shown.extract_if(.., is_void).collect();
        let has_reasoning = self.held.iter().any(|it| field(it, "role") == "reasoning")
            || self.shown.iter().any(|it| it["role"] == "reasoning");
        if !has_reasoning
            && let Some(mut thought) = void.into_iter().find(|it| it["role"] == "reasoning")
        {
            thought["content"] = "".into();
            self.shown.push(thought);
        }
        (!drafts.is_empty()).then(|| self.snapshot())
    }

    /// Sends a call when its turn has come, which is at the first event about it.
    fn call(&mut self, at: usize, event: &Event) -> Option<Vec<Value>> {
        let (EventKind::InputRequested { call_id, .. }
        | EventKind::ToolCalled { call_id, .. }
        | EventKind::ToolCompleted { call_id, .. }
        | EventKind::ToolFailed { call_id, .. }
        | EventKind::ToolDenied { call_id, .. }) = &event.kind
        else {
            return None;
        };
        let agent = &mut self.agents[at];
        let call = agent.unsent.remove(agent.unsent.iter().position(|it| it.call_id == *call_id)?);
        Some(self.send_call(
            at,
            (&call.call_id, &call.tool, &call.arguments),
            &event.seq.to_string(),
        ))
    }

    /// `name` tells the call's message from the attempt's others, if it needs a new one.
    fn send_call(
        &mut self,
        at: usize,
        (id, tool, arguments): (&CallId, &str, &Value),
        name: &str,
    ) -> Vec<Value> {
        let agent = &self.agents[at];
        let new_message = || format!("{}-calls-{name}", agent.step.attempt());
        let parent = agent.parent_message.clone().unwrap_or_else(new_message);
        if agent.parent_message.is_none() {
            self.draft(at, &parent, BlockKind::Text);
        }
        let arguments = arguments.to_string();
        let function = json!({"name": tool, "arguments": arguments});
        let held = json!({"id": id, "type": "function", "function": function});
        match self.message(&parent).map(|message| &mut message["toolCalls"]) {
            Some(Value::Array(calls)) => calls.push(held),
            Some(none) => *none = json!([held]),
            None => {}
        }
        let events = [
            json!({
                "type": "TOOL_CALL_START",
                "toolCallId": id,
                "toolCallName": tool,
                "parentMessageId": parent,
            }),
            json!({"type": "TOOL_CALL_ARGS", "toolCallId": id, "delta": arguments}),
            json!({"type": "TOOL_CALL_END", "toolCallId": id}),
        ];
        events.map(|event| self.agents[at].attribute(event)).into()
    }

    /// Nothing for a result that the client gave itself.
    fn result(&mut self, at: usize, call_id: &CallId, content: &str) -> Option<Value> {
        if self.held.iter().any(|message| field(message, "toolCallId") == call_id.as_str()) {
            return None;
        }
        let id = format!("{}-{call_id}", self.run);
        let mut fields = self.agents[at]
            .attribute(json!({"role": "tool", "toolCallId": call_id, "content": content}));
        let mut message = fields.clone();
        message["id"] = json!(id);
        self.shown.push(message);
        (fields["type"], fields["messageId"]) = ("TOOL_CALL_RESULT".into(), id.into());
        Some(fields)
    }

    fn index_of(&self, subagent: &DelegationId) -> Option<usize> {
        self.agents.iter().position(|agent| agent.subagent.as_ref() == Some(subagent))
    }

    /// Maps an event of the agent at index `at`.
    fn read(&mut self, at: usize, event: &Event, frames: &mut Vec<Value>) -> Option<()> {
        let agent = &mut self.agents[at];
        let pieces = match &agent.subagent {
            None => agent.step.read(self.run.as_str(), event),
            Some(subagent) => agent.step.read(&format!("{}-{subagent}", self.run), event),
        };
        pieces.into_iter().for_each(|piece| self.piece(at, piece, frames));
        frames.extend(self.call(at, event).into_iter().flatten());
        match &event.kind {
            EventKind::RunStarted { input, .. } if at == 0 => {
                let loaded = self.history.take()?.with_input(&self.run, input);
                self.held = loaded.messages().filter_map(Value::as_object).cloned().collect();
                frames.push(self.snapshot());
            }
            EventKind::Data { data, .. } if !data.transient => {
                self.missed.iter_mut().for_each(|missed| missed.extend(data_event(data)));
            }
            EventKind::InputReceived { .. } => self.missed.iter_mut().for_each(Vec::clear),
            // Clients look for calls to run only in the messages that are new in a response.
            EventKind::RunPaused { .. } => {
                self.agents.iter_mut().for_each(|it| it.parent_message = None)
            }
            EventKind::ToolCompleted { call_id, output: content, .. }
            | EventKind::ToolFailed {
                call_id, error: ErrorInfo { message: content, .. }, ..
            }
            | EventKind::ToolDenied { call_id, reason: content, .. } => {
                frames.extend(self.result(at, call_id, content));
            }
            EventKind::InputRequested { call_id, .. } => {
                self.agents[at].asked.push(call_id.clone())
            }
            EventKind::UserMessage { message, source: MessageSource::User, .. } => {
                let id = format!("{}-{}", self.run, event.seq);
                let text = context::written(message).text();
                let sent = self.held.iter().rfind(|held| field(held, "role") == "user");
                let sent = sent.and_then(|held| held.read().ok()).map(|sent| sent.text());
                let is_held = sent.is_some_and(|sent| !sent.is_empty() && text.ends_with(&sent));
                if !text.is_empty() && !is_held {
                    self.shown.push(json!({"id": id, "role": "user", "content": text}));
                    frames.extend([
                        json!({"type": "TEXT_MESSAGE_START", "messageId": id, "role": "user"}),
                        json!({"type": "TEXT_MESSAGE_CONTENT", "messageId": id, "delta": text}),
                        json!({"type": "TEXT_MESSAGE_END", "messageId": id}),
                    ]);
                }
            }
            EventKind::DelegationStarted { delegation_id, call_id, agent, task, .. } => {
                let start = without_nulls(json!({
                    "type": "SUBAGENT_STARTED",
                    "subagentRunId": delegation_id,
                    "name": agent,
                    "description": task,
                    "parentToolCallId": call_id,
                    "parentSubagentRunId": self.agents[at].subagent,
                }));
                frames.push(start.clone());
                let subagent = Some(delegation_id.clone());
                self.agents.push(AgentState {
                    subagent,
                    start: Some(start),
                    ..AgentState::default()
                });
            }
            EventKind::DelegationEvent { delegation_id, event, .. } => {
                self.read(self.index_of(delegation_id)?, event, frames);
            }
            EventKind::RunCompleted { output, .. } if at == 0 => self.output = Some(output.clone()),
            EventKind::RunCompleted { output, error, stop_reason, .. } => {
                let agent = self.agents.remove(at);
                frames.push(agent.attribute(match (error, stop_reason) {
                    (Some(ErrorInfo { code, message, .. }), _) => {
                        json!({"type": "SUBAGENT_ERROR", "code": code, "message": message})
                    }
                    (_, StopReason::Cancelled) => {
                        json!({"type": "SUBAGENT_ERROR", "code": "cancelled", "message": "Cancelled."})
                    }
                    _ => json!({"type": "SUBAGENT_FINISHED", "result": output}),
                }));
            }
            _ => {}
        }
        frames
            .extend(custom(event).and_then(|custom| Some(self.agents.get(at)?.attribute(custom))));
        Some(())
    }
}

impl Format for Events {
    const TRAILER: &[u8] = b"";

    /// In the middle of a run, it brings the client up to date and opens again what is unfinished.
    fn begin(&mut self, frames: &mut Vec<Value>) {
        self.usage = Usage::default();
        frames.push(json!({
            "type": "RUN_STARTED",
            "threadId": self.thread_id,
            "runId": self.run_id,
            "protocolVersion": "1.0",
        }));
        frames.extend(self.has_events.then(|| self.snapshot()));
        frames.extend(self.missed.take().into_iter().flatten());
        for agent in &self.agents {
            frames.extend(agent.start.clone());
            let step = agent.step.is_in_flight().then(|| agent.step_event("STEP_STARTED"));
            let block = agent.step.open_block().into_iter().flat_map(|it| block_events(it, true));
            frames.extend(step.into_iter().chain(block).map(|event| agent.attribute(event)));
        }
        self.stamp(frames);
    }

    fn event(&mut self, event: &Event, frames: &mut Vec<Value>) -> Result<(), ErrorInfo> {
        (self.time, self.has_events) = (event.time.unix_millis(), true);
        self.usage += crate::formats::usage_of(event);
        let first = frames.len();
        self.read(0, event, frames);
        self.stamp(&mut frames[first..]);
        Ok(())
    }

    fn end(&mut self, end: &End, frames: &mut Vec<Value>) {
        let first = frames.len();
        let last = self.last_frame(end, frames);
        frames.push(last);
        self.stamp(&mut frames[first..]);
    }
}
