//! Tool calls, their results, and what the agent asks for when it stops.

use std::collections::HashSet;

use runstream_agent::{CallOutcome, UpstreamEvent, UpstreamRequest};
use runstream_protocol::{InputReason, Message, Role};
use serde_json::{Value, json};

use super::{Frames, Out};
use crate::{
    ag_ui::{
        frame::{Span, echo, kept, remove, required, text},
        interrupt::{Interrupt, ON_INTERRUPT, TOOL, legacy_question},
    },
    decode::Fault,
};

pub(super) struct Calls {
    /// The agent's own calls that have no result. The engine limits their number.
    open: Vec<Call>,
    /// Those of the step that paused, which the agent may send again.
    paused: HashSet<String>,
    /// Those that have had an event of ours in this response.
    seen: HashSet<String>,
    /// The names of the page's tools.
    of_page: HashSet<String>,
}

struct Call {
    id: String,
    tool: String,
    /// Its block and its arguments so far, until it is whole.
    draft: Option<(usize, String)>,
    /// The agent has said more since, so it does not wait for a result.
    is_passed: bool,
}

impl Calls {
    pub(super) fn new(request: &UpstreamRequest<'_>) -> Self {
        let is_answer = |message: &Message| message.role == Role::Assistant;
        let last =
            request.messages.iter().rposition(is_answer).filter(|_| !request.decisions.is_empty());
        let step = last.map_or(&[][..], |at| &request.messages[at..]);
        let calls = step.iter().flat_map(Message::tool_calls);
        let settled: HashSet<_> =
            step.iter().flat_map(Message::tool_results).map(|it| &it.call_id).collect();
        let open = calls.clone().filter(|call| !settled.contains(&call.call_id)).map(|call| Call {
            id: call.call_id.to_string(),
            tool: call.tool.clone(),
            draft: None,
            is_passed: false,
        });
        let sent =
            request.options.fields.get("tools").and_then(Value::as_array).into_iter().flatten();
        let declared = request.options.client_tools.iter().map(|tool| tool.name.as_str());
        Self {
            open: open.collect(),
            paused: calls.map(|call| call.call_id.to_string()).collect(),
            seen: HashSet::new(),
            of_page: sent
                .map(|tool| text(tool, "name"))
                .chain(declared)
                .map(str::to_owned)
                .collect(),
        }
    }

    pub(super) fn note_text(&mut self) {
        self.open.iter_mut().for_each(|call| call.is_passed = true);
    }

    fn find(&mut self, id: &str) -> Option<&mut Call> {
        self.open.iter_mut().find(|call| call.id == id)
    }

    fn write(&mut self, id: &str, delta: &str, out: &mut Out) {
        if let Some((block, arguments)) = self.find(id).and_then(|call| call.draft.as_mut()) {
            arguments.push_str(delta);
            out.push(UpstreamEvent::Arguments { block: *block, text: delta.into() });
        }
    }

    fn end(&mut self, id: &str, out: &mut Out) {
        let Some((block, written)) = self.find(id).and_then(|call| call.draft.take()) else {
            return;
        };
        let parsed = written.parse().ok().filter(Value::is_object);
        if parsed.is_none_or(|parsed| parsed.to_string().as_str() != written) {
            out.push(UpstreamEvent::Provider { block, data: json!({"arguments": written}) });
        }
        out.push(UpstreamEvent::CallEnd { block, arguments: None });
    }
}

impl Frames {
    fn begin_call(&mut self, id: &str, tool: &str, out: &mut Out) {
        let (block, id, tool) = (self.new_block(), id.to_owned(), tool.to_owned());
        self.calls.seen.insert(id.clone());
        out.push(UpstreamEvent::Call { block, id: id.clone(), tool: tool.clone() });
        self.calls.open.push(Call {
            id,
            tool,
            draft: Some((block, String::new())),
            is_passed: false,
        });
    }

    pub(super) fn take_call(
        &mut self,
        kind: &str,
        mut frame: Value,
        out: &mut Out,
    ) -> Result<(), Fault> {
        let key = (Span::CALL, required(&frame, "toolCallId")?.to_owned());
        let id = key.1.clone();
        let keep = if frame["subagentRunId"].is_null() { echo } else { kept };
        if kind == Span::CALL.start {
            let tool = required(&frame, "toolCallName")?.to_owned();
            let is_known = self.calls.find(&id).is_some() || self.calls.paused.remove(&id);
            let is_ours = !is_known && frame["subagentRunId"].is_null();
            self.open(key, is_ours)?;
            self.known.forget(text(&frame, "parentMessageId"));
            self.calls.seen.insert(id.clone());
            if is_ours {
                self.step.make_room(Span::CALL, out);
            }
            self.log(keep(frame), out);
            if is_ours {
                self.begin_call(&id, &tool, out);
            }
            return Ok(());
        }
        let is_ours = self.is_ours(&key)?;
        if kind == Span::CALL.end {
            self.open.remove(&key);
            self.calls.end(&id, out);
            self.log(keep(frame), out);
            return Ok(());
        }
        let delta = required(&frame, "delta")?.to_owned();
        if !is_ours {
            self.log(keep(frame), out);
            return Ok(());
        }
        if !frame["metadata"].is_null() {
            frame["delta"] = "".into();
            out.push(UpstreamEvent::Data(echo(frame)));
        }
        if !delta.is_empty() {
            self.log_extras(out);
            self.calls.write(&id, &delta, out);
        }
        Ok(())
    }

    /// Takes a call from a snapshot, unless it was streamed.
    pub(super) fn take_whole_call(&mut self, call: &Value, out: &mut Out) {
        let (id, function) = (text(call, "id"), &call["function"]);
        if !self.calls.seen.contains(id) && !self.calls.paused.contains(id) {
            self.add_call(id, text(function, "name"), text(function, "arguments"), out);
        }
    }

    fn add_call(&mut self, id: &str, tool: &str, arguments: &str, out: &mut Out) {
        self.step.make_room(Span::CALL, out);
        self.begin_call(id, tool, out);
        self.calls.write(id, arguments, out);
        self.calls.end(id, out);
    }

    pub(super) fn take_result(&mut self, mut frame: Value, out: &mut Out) -> Result<(), Fault> {
        let id = required(&frame, "toolCallId")?.to_owned();
        self.known.forget(required(&frame, "messageId")?);
        let is_open = self.calls.find(&id).is_some();
        let content = match &frame["content"] {
            Value::String(_) if is_open => remove(&mut frame, "content").unwrap_or_default(),
            content @ (Value::String(_) | Value::Array(_)) => content.clone(),
            _ => return Err(Fault::Malformed("`content` is not a string or a list".into())),
        };
        // Media, and the result of a call that we never saw, have no event of ours.
        let is_told = content.is_string() && (is_open || self.calls.paused.contains(&id));
        self.calls.end(&id, out);
        self.log(if is_told { echo(frame) } else { kept(frame) }, out);
        self.settle(&id, &content, out);
        Ok(())
    }

    pub(super) fn settle(&mut self, id: &str, content: &Value, out: &mut Out) {
        let Some(at) = self.calls.open.iter().position(|call| call.id == id) else { return };
        self.calls.end(id, out);
        self.calls.open.remove(at);
        self.calls.paused.remove(id);
        self.step.has_result = true;
        let output = match content {
            Value::Array(parts) => parts.iter().map(|part| text(part, "text")).collect(),
            content => content.as_str().unwrap_or_default().to_owned(),
        };
        out.push(UpstreamEvent::Result { id: id.into(), outcome: CallOutcome::Output(output) });
    }

    /// Asks for what a `RUN_FINISHED` leaves open: interrupts, and calls for the page to run.
    pub(super) fn ask(&mut self, finished: &Value, out: &mut Out) -> Result<(), Fault> {
        if let Some(call) = self.calls.open.iter().find(|call| call.draft.is_some()) {
            return Err(Fault::Malformed(format!("the call `{}` has not ended", call.id)));
        }
        let mut asks = Vec::new();
        let mut questions = Vec::new();
        for interrupt in Interrupt::all(finished) {
            let id = required(interrupt.0, "id")?;
            match interrupt.approves().filter(|call| self.calls.find(call).is_some()) {
                Some(call) => asks.push((call.to_owned(), InputReason::Approval)),
                None => questions.push((id, interrupt.as_question())),
            }
        }
        if asks.is_empty() && questions.is_empty() {
            if finished["outcome"]["type"] == "interrupt" {
                return Err(Fault::Malformed("its outcome lists no interrupt".into()));
            }
            questions.extend(
                self.legacy_interrupt.take().map(|it| (ON_INTERRUPT, legacy_question(&it))),
            );
        }
        let is_interrupted = !asks.is_empty() || !questions.is_empty();
        let named =
            finished["outcome"]["pendingToolCallIds"].as_array().filter(|ids| !ids.is_empty());
        let is_pending = |call: &&Call| match named {
            Some(named) => named.iter().any(|id| *id == *call.id),
            None => self.calls.of_page.contains(&call.tool) || !is_interrupted && !call.is_passed,
        };
        let pending = self.calls.open.iter().filter(is_pending);
        asks.extend(pending.map(|call| (call.id.clone(), InputReason::ClientTool)));
        for (id, arguments) in questions {
            self.add_call(id, TOOL, &arguments.to_string(), out);
            asks.push((id.into(), InputReason::Question));
        }
        out.extend(asks.into_iter().map(|(id, reason)| UpstreamEvent::Ask {
            id,
            reason,
            caution: None,
        }));
        Ok(())
    }
}
