//! A run's events, translated into the chunks of one UI message.

use std::collections::{BTreeMap, HashSet};

use runstream_protocol::{
    CallId, Decision, Event, EventKind, InputReason, InputRequest, MessageSource, RunId, Source,
    StopReason, api::RunInfo,
};
use runstream_upstream::ai_sdk::{citation, data_chunk, source_chunk, tool_output, ui_parts};
use serde_json::{Value, json};

use super::replay::Replay;
use crate::formats::{
    content::without_nulls,
    context,
    follow::End,
    step::{Block, BlockKind, Piece, Step},
};

pub(super) struct Chunks {
    run: RunId,
    /// Requests up to this `seq` have been decided, except those of the calls in `waiting`.
    settled: u64,
    waiting: HashSet<CallId>,
    step: Step,
    /// A step lasts until the next, so that it holds the results of its calls.
    step_is_open: bool,
    replay: Replay,
    calls: BTreeMap<CallId, Call>,
    /// They follow the step's response, so that their place is the same with or without deltas.
    notices: Vec<Value>,
    /// For the part of text that is about to end.
    citations: Vec<Value>,
    seq: u64,
    /// What the run came to, for the message's metadata.
    outcome: Value,
    /// The ids of the steering messages that came too late.
    unanswered: Vec<String>,
}

/// A call that has no result yet.
#[derive(Default)]
struct Call {
    has_part: bool,
    /// It is in a response that was logged, so no retry takes it back.
    is_whole: bool,
    /// An outside agent has gone on to another step, where its input would make a second part.
    is_of_earlier_step: bool,
    /// The chunk with the model's arguments, until they have been sent whole.
    unsent: Option<Value>,
    asked_approval: bool,
    /// Its tool has asked the user something, so an answer is not its result.
    has_asked: bool,
    /// From its request for approval until it starts: the chunk with its arguments.
    unstarted: Option<Value>,
    /// The client's own result, which it gets back as it gave it.
    answer: Option<Value>,
}

fn block(block: &Block, phase: &str) -> Value {
    let kind = if block.kind == BlockKind::Text { "text" } else { "reasoning" };
    json!({"type": format!("{kind}-{phase}"), "id": block.id})
}

/// `useChat` runs a call, and waits for its result, only if it is not `providerExecuted`.
fn input(call_id: &CallId, tool: &str, arguments: &Value, by_client: bool) -> Value {
    json!({
        "type": "tool-input-available",
        "toolCallId": call_id,
        "toolName": tool,
        "input": arguments,
        "providerExecuted": !by_client,
    })
}

impl Chunks {
    pub(super) fn new(run: &RunInfo) -> Self {
        Self {
            run: run.id.clone(),
            settled: run.last_seq,
            waiting: run.pending.iter().map(|request| request.call_id.clone()).collect(),
            step: Step::default(),
            step_is_open: false,
            replay: Replay::default(),
            calls: BTreeMap::new(),
            notices: Vec::new(),
            citations: Vec::new(),
            seq: 0,
            outcome: json!({}),
            unanswered: Vec::new(),
        }
    }

    /// The client sends `seq` back with its decisions, and the message goes on from there.
    pub(super) fn metadata(&self) -> Value {
        let mut metadata = self.outcome.clone();
        metadata["seq"] = self.seq.into();
        metadata["unanswered"] = json!(Some(&self.unanswered).filter(|ids| !ids.is_empty()));
        json!({"type": "message-metadata", "messageMetadata": without_nulls(metadata)})
    }

    fn finish_step(&mut self, frames: &mut Vec<Value>) {
        if std::mem::take(&mut self.step_is_open) {
            frames.push(json!({"type": "finish-step"}));
        }
    }

    fn show_call(&mut self, id: &CallId, tool: &str, frames: &mut Vec<Value>) -> &mut Call {
        let call = self.calls.entry(id.clone()).or_default();
        if !std::mem::replace(&mut call.has_part, true) {
            frames.push(json!({"type": "tool-input-start", "toolCallId": id, "toolName": tool}));
        }
        call
    }

    /// The SDK sends a decision or a result by itself only when every call of the step is settled.
    /// So calls whose turn has not come lose their parts, until it does.
    fn hide(&mut self, waits: impl Fn(&CallId, &Call) -> bool, frames: &mut Vec<Value>) {
        let mut hidden = Vec::new();
        for (id, call) in &mut self.calls {
            if waits(id, call) && std::mem::take(&mut call.has_part) {
                hidden.push(id.as_str());
            }
        }
        let is_of =
            |chunk: &Value, id: &str| chunk["toolCallId"] == id || chunk["approvalId"] == id;
        if !hidden.is_empty() {
            self.replay.reset(frames, |chunk| !hidden.iter().any(|id| is_of(chunk, id)));
        }
    }

    /// An approved call may wait behind another. Left as `approval-responded`, it would have pages
    /// send the approval again without end.
    fn pause(&mut self, pending: &[InputRequest], frames: &mut Vec<Value>) {
        let waits = |call: &Call| call.unstarted.is_some() && !call.asked_approval;
        if pending.iter().all(|request| shows_as_approval(request.reason)) {
            return self.hide(|_, call| waits(call), frames);
        }
        // Hiding would take back the client's own calls too, and a result is sent regardless.
        let shown = self.calls.values().filter(|call| call.has_part && waits(call));
        frames.extend(shown.filter_map(|call| call.unstarted.clone()));
    }

    fn piece(&mut self, piece: Piece<'_>, frames: &mut Vec<Value>) {
        match piece {
            Piece::Begin => {
                for call in self.calls.values_mut().filter(|call| call.has_part) {
                    call.is_of_earlier_step = true;
                    frames.extend(call.unsent.take());
                }
                self.finish_step(frames);
                self.step_is_open = true;
                frames.push(json!({"type": "start-step"}));
            }
            Piece::Open(open) => frames.push(block(&open, "start")),
            Piece::Delta(open, text) => {
                let mut delta = block(&open, "delta");
                delta["delta"] = text.into();
                frames.push(delta);
            }
            Piece::Cited(cited) if cited.block.is_some() => {
                self.citations = cited.in_utf16().map(|source| citation(&source)).collect();
            }
            Piece::Close(open) => {
                let mut end = block(&open, "end");
                if !self.citations.is_empty() {
                    end["citations"] = std::mem::take(&mut self.citations).into();
                }
                frames.push(end);
            }
            Piece::Sources(sources) => frames.extend(Source::distinct(&sources).map(source_chunk)),
            Piece::File(file) => {
                frames.push(
                    json!({"type": "file", "mediaType": file.media_type, "url": file.data_url()}),
                );
            }
            Piece::ProviderCall(call) => {
                frames.push(input(&call.call_id, &call.tool, &call.arguments, false));
            }
            Piece::ProviderResult(_, result) => {
                let mut chunk = match result.is_error {
                    true => json!({"type": "tool-output-error", "errorText": result.output}),
                    false => json!({"type": "tool-output-available", "output": result.to_json()}),
                };
                (chunk["toolCallId"], chunk["providerExecuted"]) =
                    (json!(result.call_id), true.into());
                frames.push(chunk);
            }
            Piece::Arguments { call_id, tool, text } => {
                self.show_call(call_id, tool, frames);
                frames.push(
                    json!({"type": "tool-input-delta", "toolCallId": call_id, "inputTextDelta": text}),
                );
            }
            Piece::Void => {
                self.calls.retain(|_, call| call.is_whole);
                self.replay.void(frames, |chunk| chunk["type"] == "steering-message");
            }
            Piece::Call(call) => {
                let shown = self.show_call(&call.call_id, &call.tool, frames);
                shown.is_whole = true;
                shown.unsent = Some(input(&call.call_id, &call.tool, &call.arguments, false));
            }
            Piece::Cited(_) | Piece::Continue | Piece::End => {}
        }
    }

    /// A sub-agent's call gets a part of its own only if it needs the user.
    fn call_event(&mut self, kind: &EventKind, frames: &mut Vec<Value>) -> Option<()> {
        let (call_id, tool) = match kind {
            EventKind::InputRequested { call_id, tool, arguments, reason, prompt, .. } => {
                let is_open = self.seq > self.settled || self.waiting.contains(call_id);
                self.hide(|id, call| id != call_id && call.unsent.is_some(), frames);
                let call = self.show_call(call_id, tool, frames);
                let is_approval = shows_as_approval(*reason);
                call.has_asked |= reason.is_from_tool();
                if reason.is_from_tool() {
                    let data = json!({"toolCallId": call_id, "reason": reason, "message": prompt.message, "schema": prompt.schema, "url": prompt.url});
                    frames.push(json!({"type": "data-input-request", "id": call_id, "data": data}));
                }
                call.unsent = None;
                call.asked_approval |= is_approval;
                let input = input(call_id, tool, arguments, is_open && !is_approval);
                // Only its input has a client run a call.
                if !is_approval || !call.is_of_earlier_step {
                    call.unstarted = is_approval.then(|| input.clone());
                    frames.push(input);
                }
                frames.extend(is_approval.then(|| {
                    json!({"type": "tool-approval-request", "approvalId": call_id, "toolCallId": call_id})
                }));
                return None;
            }
            EventKind::InputReceived { call_id, decision, .. } => {
                let call = self.calls.get_mut(call_id)?;
                let (approved, reason) = match decision {
                    Decision::Answer { output, .. } if !call.has_asked => {
                        call.answer = Some(output.clone());
                        return None;
                    }
                    Decision::Deny { reason, .. } => (false, reason.as_deref()),
                    _ => (true, None),
                };
                frames.extend(call.asked_approval.then(|| response(call_id, approved, reason)));
                call.asked_approval &= !approved;
                return None;
            }
            EventKind::ToolCalled { call_id, tool, arguments, .. } => {
                self.calls.get(call_id)?;
                let call = self.show_call(call_id, tool, frames);
                (call.unsent, call.unstarted) = (None, None);
                let is_new = !call.is_of_earlier_step;
                frames.extend(is_new.then(|| input(call_id, tool, arguments, false)));
                return None;
            }
            EventKind::ToolCompleted { call_id, tool, .. }
            | EventKind::ToolFailed { call_id, tool, .. }
            | EventKind::ToolDenied { call_id, tool, .. } => (call_id, tool),
            _ => return None,
        };
        let was_hidden = !self.calls.get(call_id)?.has_part;
        self.show_call(call_id, tool, frames);
        let call = self.calls.remove(call_id)?;
        frames.extend(call.unstarted.filter(|_| was_hidden));
        frames.extend(call.unsent);
        let mut result = match kind {
            EventKind::ToolCompleted { output, .. } => {
                let output = call.answer.unwrap_or_else(|| tool_output(output));
                json!({"type": "tool-output-available", "output": output})
            }
            EventKind::ToolFailed { error, .. } => {
                json!({"type": "tool-output-error", "errorText": error.message})
            }
            EventKind::ToolDenied { reason, .. } => {
                // A denied part must have a refused approval, even if no person was asked.
                if !call.asked_approval {
                    frames.push(json!({
                        "type": "tool-approval-request",
                        "approvalId": call_id,
                        "toolCallId": call_id,
                        "isAutomatic": true,
                    }));
                    frames.push(response(call_id, false, Some(reason)));
                }
                json!({"type": "tool-output-denied"})
            }
            _ => return None,
        };
        (result["toolCallId"], result["providerExecuted"]) = (json!(call_id), true.into());
        frames.push(result);
        Some(())
    }
}

fn response(call_id: &CallId, approved: bool, reason: Option<&str>) -> Value {
    without_nulls(json!({
        "type": "tool-approval-response",
        "approvalId": call_id,
        "approved": approved,
        "reason": reason,
    }))
}

impl Chunks {
    pub(super) fn event(&mut self, event: &Event, all: &mut Vec<Value>) {
        self.seq = event.seq;
        let frames = &mut Vec::new();
        for piece in self.step.read(self.run.as_str(), event) {
            self.piece(piece, frames);
        }
        self.call_event(event.kind.innermost(), frames);
        // A sub-agent's data is for the page too.
        let kind = event.kind.innermost();
        match if matches!(kind, EventKind::Data { .. }) { kind } else { &event.kind } {
            EventKind::Data { data, .. } => frames.extend(data_chunk(data)),
            EventKind::UserMessage { message, source: MessageSource::User, unanswered, .. } => {
                let id = format!("{}-{}", self.run, event.seq);
                let parts = ui_parts(&context::written(message).parts);
                if !parts.is_empty() {
                    frames.push(json!({"type": "steering-message", "id": id, "parts": parts}));
                    self.unanswered.extend(unanswered.then_some(id));
                }
            }
            EventKind::ContextSetAside { notice, .. } => {
                self.notices.push(json!({"type": "data-notice", "data": {"text": notice}}));
            }
            EventKind::AssistantMessage { .. } => frames.append(&mut self.notices),
            // A part would be sent whole for each delta, so progress goes to `onData` instead.
            EventKind::ToolOutputDelta { .. }
            | EventKind::Log { .. }
            | EventKind::StepDiscarded { .. }
            | EventKind::DelegationStarted { .. }
            | EventKind::DelegationEvent { .. }
            | EventKind::DelegationCompleted { .. } => {
                frames.push(json!({"type": "data-runstream", "transient": true, "data": event}));
            }
            EventKind::RunPaused { pending, .. } => self.pause(pending, frames),
            EventKind::RunSummary { usage, .. } => {
                frames.append(&mut self.notices);
                self.outcome["usage"] = json!(usage);
            }
            EventKind::RunCompleted { status, stop_reason, error, .. } => {
                self.outcome["stop_reason"] = json!(stop_reason);
                (self.outcome["status"], self.outcome["error"]) = (json!(status), json!(error));
            }
            _ => {}
        }
        self.replay.record(frames);
        if matches!(event.kind, EventKind::StepStarted { .. }) {
            self.replay.begin_attempt();
        }
        all.append(frames);
    }

    pub(super) fn end(&mut self, end: &End, frames: &mut Vec<Value>) {
        self.finish_step(frames);
        // First, because `useChat` reads nothing after an error.
        frames.push(self.metadata());
        let reason = match end {
            End::Paused(_) => "tool-calls",
            End::Stopped(StopReason::Length | StopReason::MaxSteps) => "length",
            End::Stopped(StopReason::Refusal) => "content-filter",
            End::Stopped(StopReason::Cancelled) => {
                frames.push(json!({"type": "abort", "reason": "cancelled"}));
                "interrupted"
            }
            End::Stopped(_) => "stop",
            End::Failed(error) => {
                frames.push(json!({"type": "error", "errorText": error.message}));
                "error"
            }
        };
        frames.push(json!({"type": "finish", "finishReason": reason}));
    }
}

/// A page would run any other waiting call as a tool of its own.
fn shows_as_approval(reason: InputReason) -> bool {
    reason == InputReason::Approval || reason.is_from_tool()
}
