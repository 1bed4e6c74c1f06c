//! From what was logged of an endpoint's answer back to its chunks.

use std::collections::{BTreeMap, BTreeSet};

use runstream_protocol::{Data, Decision, Part, PartKind};
use serde_json::{Value, json};

use super::{BlockKind, data_chunk, is_own, tool_output, type_of};

/// Begins the id of a part for text that came outside any of the endpoint's.
const OWN_ID: &str = "runstream-";

/// Takes an answer's data and text in the order that they came. To the endpoint's own chunks it
/// adds only decisions, and what an answer that was cut short lacks.
#[derive(Default)]
pub struct Encoder {
    open: BTreeSet<(BlockKind, String)>,
    /// For each kind, the id of the part that deltas go to.
    current: [Option<String>; 2],
    /// How many parts it has had to begin itself.
    begun: usize,
    /// Those with no result yet, by the endpoint's id.
    calls: BTreeMap<String, Call>,
    /// How many steps have begun.
    step: usize,
    has_finished: bool,
}

#[derive(Default)]
struct Call {
    step: usize,
    /// Its `tool-input-available`, once it has one.
    input: Option<Value>,
    approval_id: Option<Value>,
    /// Why it has no output, in case the endpoint never says.
    failure: Option<String>,
}

impl Encoder {
    /// A part of one of the answer's messages. Calls and results are told by their echoes.
    pub fn part(&mut self, part: &Part, chunks: &mut Vec<Value>) {
        match &part.kind {
            PartKind::Text { text, .. } => self.delta(BlockKind::Text, text, chunks),
            PartKind::Reasoning { text, .. } => self.delta(BlockKind::Reasoning, text, chunks),
            PartKind::Data(data) => self.data(data, chunks),
            PartKind::ToolResult(result) if result.is_error => {
                self.failure(result.call_id.as_str(), &result.output);
            }
            // A client that keeps its own history gives a result there, with no decision.
            PartKind::ToolResult(result) if self.calls.contains_key(result.call_id.as_str()) => {
                let answer = Decision::answer(tool_output(&result.output));
                self.decision(result.call_id.as_str(), &answer, chunks);
            }
            _ => {}
        }
    }

    /// A piece of text or reasoning.
    pub fn delta(&mut self, kind: BlockKind, text: &str, chunks: &mut Vec<Value>) {
        if text.is_empty() {
            return;
        }
        let id = self.current[kind as usize].get_or_insert_with(|| {
            self.begun += 1;
            let id = format!("{OWN_ID}{}", self.begun);
            self.open.insert((kind, id.clone()));
            chunks.push(kind.chunk("start", &id));
            id
        });
        let mut chunk = kind.chunk("delta", id);
        chunk["delta"] = text.into();
        chunks.push(chunk);
    }

    /// A piece of a call's input, which shows only while that is being written.
    pub fn arguments(&self, id: &str, text: &str, chunks: &mut Vec<Value>) {
        if self.calls.get(id).is_some_and(|call| call.input.is_none()) {
            chunks.push(
                json!({"type": "tool-input-delta", "toolCallId": id, "inputTextDelta": text}),
            );
        }
    }

    /// Takes account of chunks that the caller has sent itself, to take back an attempt.
    pub fn reset(&mut self, sent: &[Value]) {
        sent.iter().for_each(|chunk| self.follow(chunk));
    }

    /// A data part, a chunk that was kept whole, or a decision.
    pub fn data(&mut self, data: &Data, chunks: &mut Vec<Value>) {
        if let (Some(decision), Some(id)) = (data.decision(), &data.call_id) {
            self.decision(id.as_str(), &decision, chunks);
        } else if is_own(data) {
            self.follow(&data.value);
            chunks.push(data.value.clone());
        } else {
            chunks.extend(data_chunk(data));
        }
    }

    fn follow(&mut self, chunk: &Value) {
        let field = |name: &str| chunk[name].as_str().unwrap_or_default().to_owned();
        let kind = type_of(chunk);
        if let Some((kind, phase)) = BlockKind::of_chunk(kind) {
            let (id, current) = (field("id"), &mut self.current[kind as usize]);
            if phase == "end" {
                current.take_if(|current| *current == id);
                self.open.remove(&(kind, id));
            } else {
                *current = Some(id.clone());
                self.open.insert((kind, id));
            }
            return;
        }
        let (id, call) = (field("toolCallId"), Call { step: self.step, ..Call::default() });
        match kind {
            "tool-input-start" => drop(self.calls.insert(id, call)),
            "tool-input-available" => {
                self.calls.insert(id, Call { input: Some(chunk.clone()), ..call });
            }
            "tool-approval-request" => {
                self.calls.entry(id).or_insert(call).approval_id =
                    Some(chunk["approvalId"].clone());
            }
            "tool-output-available" if chunk["preliminary"] == true => {}
            "tool-input-error"
            | "tool-output-available"
            | "tool-output-error"
            | "tool-output-denied" => drop(self.calls.remove(&id)),
            "reset-step" => {
                (self.open, self.current) = Default::default();
                self.calls.retain(|_, call| call.step < self.step);
            }
            "start" => self.has_finished = false,
            "start-step" => (self.step, self.has_finished) = (self.step + 1, false),
            "finish" => self.has_finished = true,
            _ => {}
        }
    }

    /// The chunks that change the call's part as the client that decided it did.
    pub fn decision(&mut self, id: &str, decision: &Decision, chunks: &mut Vec<Value>) {
        let Some(mut call) = self.calls.remove(id) else { return };
        match (decision, call.approval_id.take()) {
            (Decision::Approve { arguments, .. }, Some(approval)) => {
                if let (Some(arguments), Some(mut input)) = (arguments, call.input.clone()) {
                    input["input"] = arguments.clone();
                    chunks.push(input);
                }
                chunks.push(response(approval, true));
                self.calls.insert(id.into(), call);
            }
            (Decision::Answer { output, is_error: false, .. }, _) => chunks
                .push(json!({"type": "tool-output-available", "toolCallId": id, "output": output})),
            (Decision::Answer { output, .. }, _) => {
                let text = output.as_str().map_or_else(|| output.to_string(), str::to_owned);
                chunks.push(error(id, &text));
            }
            (Decision::Deny { reason, .. }, Some(approval)) => {
                let mut response = response(approval, false);
                if let Some(reason) = reason {
                    response["reason"] = reason.as_str().into();
                }
                chunks.push(response);
            }
            (Decision::Deny { reason, .. }, None) => {
                chunks.push(error(id, reason.as_deref().unwrap_or("The user refused this call.")));
            }
            _ => {}
        }
    }

    /// The log says that this call has failed. Unless the endpoint does too, [`Self::close`] will.
    pub fn failure(&mut self, id: &str, why: &str) {
        if let Some(call) = self.calls.get_mut(id) {
            call.failure = Some(why.into());
        }
    }

    /// Ends what the endpoint left open. The SDK will not send a model a call with no result, and
    /// would run again one that is still marked as approved.
    pub fn close(&mut self, chunks: &mut Vec<Value>) {
        let open = std::mem::take(&mut self.open).into_iter();
        let open = open.filter(|(_, id)| !self.has_finished || id.starts_with(OWN_ID));
        chunks.extend(open.map(|(kind, id)| kind.chunk("end", &id)));
        self.current = Default::default();
        self.calls.retain(|id, call| {
            let failure = call.failure.as_deref();
            chunks.extend(failure.map(|why| error(id, why)));
            failure.is_none()
        });
    }
}

fn response(approval: Value, approved: bool) -> Value {
    json!({"type": "tool-approval-response", "approvalId": approval, "approved": approved})
}

fn error(id: &str, text: &str) -> Value {
    json!({"type": "tool-output-error", "toolCallId": id, "errorText": text})
}
