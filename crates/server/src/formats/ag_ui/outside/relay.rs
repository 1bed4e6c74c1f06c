//! An outside agent's run as the frames that it sent. Our events give them back their content.

use std::collections::HashMap;

use runstream_protocol::{
    Data, Decision, ErrorInfo, Event, EventKind, Message, PartKind, RunId, SessionId, StopReason,
    api::RunInfo,
};
use runstream_upstream::ag_ui::{
    CHECKPOINTED, EXTRAS, Span, Transcript, arguments_of, frame_of, result_frame, text,
};
use runstream_upstream::endpoint_id;
use serde_json::{Map, Value, json};

use crate::formats::{
    ag_ui::{
        load::Earlier,
        request::{AgUiRequest, Held},
    },
    follow::{End, Format},
    thread::HistoryMessage,
};

pub(super) struct Relay {
    run: RunId,
    thread_id: SessionId,
    /// The client's name for this response.
    run_id: String,
    /// The messages and the state that the client sent, until the response begins.
    held: Option<(Vec<Held>, Value)>,
    /// The earlier turns, until the run's input has joined them.
    history: Option<Earlier>,
    /// The client may have missed frames, and is to get snapshots.
    is_late: bool,
    /// For such a client, the custom events since the last decision. No snapshot holds those.
    missed: Vec<Value>,
    /// What a client holds that has read every frame.
    shown: Transcript,
    /// What it held before the step in flight, which may yet be taken back.
    before_step: Option<Transcript>,
    /// The frames that opened what is open, in order.
    open: Vec<(Span, Value)>,
    /// More fields for the next frame.
    extras: Map<String, Value>,
    /// The calls that a frame has opened, and whose arguments our events give.
    writing: Vec<String>,
    /// By their calls, the results whose content is still to come.
    unfilled: HashMap<String, Value>,
    /// The results that we gave calls ourselves. The agent may still give its own.
    unframed: Vec<Value>,
    /// The agent's `RUN_FINISHED` or `RUN_ERROR`, until it is asked again.
    last: Option<Value>,
}

impl Relay {
    /// Without `history`, the client has all that comes before the response.
    pub(super) fn new(run: &RunInfo, request: AgUiRequest, history: Option<Earlier>) -> Self {
        Self {
            run: run.id.clone(),
            thread_id: request.thread_id,
            run_id: request.run_id,
            held: Some((request.messages, request.state)),
            is_late: history.is_some(),
            history,
            missed: Vec::new(),
            shown: Transcript::default(),
            before_step: None,
            open: Vec::new(),
            extras: Map::new(),
            writing: Vec::new(),
            unfilled: HashMap::new(),
            unframed: Vec::new(),
            last: None,
        }
    }

    fn snapshots(&self, frames: &mut Vec<Value>) {
        let messages: Vec<_> = self.shown.messages().collect();
        frames.push(json!({"type": "MESSAGES_SNAPSHOT", "messages": messages}));
        frames
            .extend(self.shown.state().map(|it| json!({"type": "STATE_SNAPSHOT", "snapshot": it})));
    }

    fn with_extras(&mut self, mut frame: Value) -> Value {
        frame.as_object_mut().into_iter().for_each(|fields| fields.append(&mut self.extras));
        frame
    }

    fn place(&self, span: Span, frame: &Value) -> Option<usize> {
        self.open.iter().rposition(|(open, start)| {
            *open == span
                && start[span.id] == frame[span.id]
                && (span.id != "stepName" || start["subagentRunId"] == frame["subagentRunId"])
        })
    }

    /// Keeps the stream legal, though guardrails may have held text back or dropped frames.
    fn send(&mut self, frame: Value, frames: &mut Vec<Value>) {
        let kind = text(&frame, "type");
        match Span::of(kind).map(|span| (span, self.place(span, &frame))) {
            Some((span, None)) if kind == span.start => self.open.push((span, frame.clone())),
            Some((span, None)) if kind == span.content => {
                let mut start = json!({"type": span.start, span.id: frame[span.id]});
                match span {
                    Span::TEXT => start["role"] = "assistant".into(),
                    Span::REASONING => start["role"] = "reasoning".into(),
                    _ => return,
                }
                let end = span.closing(&start);
                return [start, frame, end].into_iter().for_each(|frame| self.send(frame, frames));
            }
            Some((_, None)) => return,
            Some((span, Some(_))) if kind == span.start => return,
            Some((span, Some(at))) if kind != span.content => drop(self.open.remove(at)),
            _ => {}
        }
        self.shown.apply(&frame);
        frames.push(frame);
    }

    fn close_all(&mut self, frames: &mut Vec<Value>) {
        frames.extend(self.open.drain(..).rev().map(|(span, start)| span.closing(&start)));
    }

    fn data(&mut self, data: &Data, frames: &mut Vec<Value>) {
        let Some(frame) = frame_of(data) else {
            let frame =
                self.with_extras(json!({"type": "CUSTOM", "name": data.name, "value": data.value}));
            self.missed.extend(self.is_late.then(|| frame.clone()).filter(|_| self.held.is_some()));
            return frames.push(frame);
        };
        match data.name.as_str() {
            EXTRAS if data.echo => {
                return self.extras = frame.as_object().cloned().unwrap_or_default();
            }
            CHECKPOINTED if data.echo => return,
            _ => {}
        }
        let is_whole = self.extras.contains_key("messages");
        let mut frame = self.with_extras(frame.clone());
        let call_id = text(&frame, "toolCallId").to_owned();
        match data.name.as_str() {
            "RUN_STARTED" => {
                self.close_all(frames);
                self.last = None;
                // The state that another tab sent.
                if self.is_late && self.shown.apply(&frame).is_some() {
                    frames.push(json!({"type": "STATE_SNAPSHOT", "snapshot": frame["state"]}));
                }
            }
            "RUN_FINISHED" | "RUN_ERROR" => self.last = Some(frame),
            "TOOL_CALL_RESULT" if frame["content"].is_null() => {
                drop(self.unfilled.insert(call_id, frame))
            }
            "MESSAGES_SNAPSHOT" if !is_whole => {
                self.shown.apply(&frame);
                frame["messages"] = self.shown.messages().cloned().collect();
                frames.push(frame);
            }
            kind => {
                if kind == Span::CALL.start && frame["subagentRunId"].is_null() {
                    self.writing.push(call_id);
                }
                self.send(frame, frames);
            }
        }
    }

    fn delta(&mut self, span: Span, id: Option<&str>, delta: &str, frames: &mut Vec<Value>) {
        if let Some(frame) = id.or(self.shown.writing(span)).map(|id| span.delta(id, delta)) {
            let frame = self.with_extras(frame);
            self.send(frame, frames);
        }
    }

    /// A reader may leave out the deltas of arguments, which the message then has.
    fn complete_calls(&mut self, message: &Message, frames: &mut Vec<Value>) {
        for part in &message.parts {
            let PartKind::ToolCall(call) = &part.kind else { continue };
            let (id, arguments) = (endpoint_id(&call.call_id), arguments_of(part, call));
            if !self.writing.iter().any(|it| it == id)
                || self.shown.arguments(id) == Some(&arguments)
            {
                continue;
            }
            let start =
                json!({"type": Span::CALL.start, "toolCallId": id, "toolCallName": call.tool});
            let end = Span::CALL.closing(&start);
            let is_open = self.place(Span::CALL, &start).is_some();
            let again = [end.clone(), start, Span::CALL.delta(id, &arguments)];
            again
                .into_iter()
                .chain((!is_open).then_some(end))
                .for_each(|frame| self.send(frame, frames));
        }
        self.writing.clear();
    }

    /// The result that another tab gave a call keeps the id that it has there.
    fn name_result(&mut self, call_id: &str, decision: &Decision) -> Option<()> {
        let id = decision.fields()?.get("result")?.get("id").filter(|id| id.is_string())?;
        let mut frame = result_frame(call_id, "");
        frame["messageId"] = id.clone();
        self.shown.lacks_result(call_id).then(|| drop(self.unfilled.insert(call_id.into(), frame)))
    }

    fn result(&mut self, call_id: &str, content: &str, is_final: bool, frames: &mut Vec<Value>) {
        match self.unfilled.remove(call_id) {
            Some(mut frame) => {
                frame["content"] = content.into();
                self.send(frame, frames);
            }
            None if !self.shown.lacks_result(call_id) => {}
            None if is_final => self.send(result_frame(call_id, content), frames),
            None => self.unframed.push(result_frame(call_id, content)),
        }
    }
}

impl Format for Relay {
    const TRAILER: &[u8] = b"";

    /// In the middle of a run, it brings the client up to date and opens again what is unfinished.
    fn begin(&mut self, frames: &mut Vec<Value>) {
        let (thread, run) = (&self.thread_id, &self.run_id);
        frames.push(json!({"type": "RUN_STARTED", "threadId": thread, "runId": run, "protocolVersion": "1.0"}));
        let (held, state) = self.held.take().unwrap_or_default();
        if !self.is_late {
            self.shown.set_messages(held.into_iter().map(Value::Object));
            self.shown.apply(&json!({"type": "STATE_SNAPSHOT", "snapshot": state}));
        } else if self.history.is_none() {
            // The log does not have, or does not show, a token's own instructions.
            let is_own =
                |it: &Held| matches!(it.role(), "system" | "developer") && !self.shown.has(it.id());
            let own = held.into_iter().filter(is_own).map(Value::Object);
            self.shown.set_messages(own.chain(self.shown.messages().cloned()).collect::<Vec<_>>());
            self.snapshots(frames);
            frames.append(&mut self.missed);
        }
        for (span, start) in &self.open {
            frames.push(start.clone());
            // A call's first delta takes the place of the arguments that the client holds.
            let id = text(start, span.id);
            let arguments =
                self.shown.arguments(id).filter(|it| *span == Span::CALL && !it.is_empty());
            frames.extend(arguments.map(|arguments| span.delta(id, arguments)));
        }
    }

    fn event(&mut self, event: &Event, frames: &mut Vec<Value>) -> Result<(), ErrorInfo> {
        if event.kind.voids_attempt()
            && let Some(before) = self.before_step.take()
        {
            self.close_all(frames);
            self.shown = before;
            self.snapshots(frames);
        }
        match &event.kind {
            EventKind::RunStarted { input, .. } => {
                if let Some(history) = self.history.take() {
                    self.shown = history.with_input(&self.run, input);
                    self.snapshots(frames);
                }
            }
            EventKind::StepStarted { .. } => self.before_step = Some(self.shown.clone()),
            EventKind::Data { data, .. } => self.data(data, frames),
            EventKind::TextDelta { text, .. } => self.delta(Span::TEXT, None, text, frames),
            EventKind::ReasoningDelta { text, .. } => {
                self.delta(Span::REASONING, None, text, frames)
            }
            EventKind::ToolInputDelta { call_id, text, .. } => {
                self.delta(Span::CALL, Some(endpoint_id(call_id)), text, frames);
            }
            EventKind::AssistantMessage { message, .. } => {
                self.before_step = None;
                self.complete_calls(message, frames);
            }
            EventKind::ToolCompleted { call_id, output, .. } => {
                self.result(endpoint_id(call_id), output, true, frames);
            }
            EventKind::ToolFailed { call_id, error: ErrorInfo { message, .. }, .. }
            | EventKind::ToolDenied { call_id, reason: message, .. } => {
                self.result(endpoint_id(call_id), message, false, frames);
            }
            EventKind::InputReceived { call_id, decision, .. } => {
                self.missed.clear();
                self.name_result(endpoint_id(call_id), decision);
            }
            _ => {}
        }
        Ok(())
    }

    fn end(&mut self, end: &End, frames: &mut Vec<Value>) {
        self.close_all(frames);
        let cancelled = json!({"type": "RUN_FINISHED", "outcome": {"type": "cancelled"}});
        let last = self.last.take();
        let is_whole = matches!(end, End::Paused(_) | End::Stopped(StopReason::Answer));
        for frame in std::mem::take(&mut self.unframed) {
            if !is_whole && self.shown.lacks_result(text(&frame, "toolCallId")) {
                self.send(frame, frames);
            }
        }
        let mut last = match (end, last) {
            (End::Failed(_), Some(last)) if last["type"] == "RUN_ERROR" => {
                return frames.push(last);
            }
            (End::Failed(ErrorInfo { code, message, .. }), _) => {
                return frames.push(json!({"type": "RUN_ERROR", "code": code, "message": message}));
            }
            (End::Stopped(StopReason::Cancelled), last) => {
                last.filter(|last| last["outcome"] == cancelled["outcome"]).unwrap_or(cancelled)
            }
            (_, last) => last.unwrap_or(json!({"type": "RUN_FINISHED"})),
        };
        (last["threadId"], last["runId"]) = (json!(self.thread_id), json!(self.run_id));
        frames.push(last);
    }
}
