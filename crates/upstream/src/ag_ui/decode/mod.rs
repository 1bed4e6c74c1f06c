//! Turns the frames of one response into events.

mod calls;
mod messages;

use std::collections::{HashMap, HashSet};

use runstream_agent::{UpstreamEvent, UpstreamRequest};
use runstream_protocol::{Data, Finish, Usage};
use serde_json::{Map, Value, json};

use super::{
    frame::{CHECKPOINTED, EXTRAS, Span, echo, kept, remove, required, text},
    interrupt::ON_INTERRUPT,
    request::Sent,
    shorthand::Shorthand,
    snapshot::{Known, without_conversation},
    thread::{branch, is_from_langgraph},
};
use crate::decode::{Decoder, Fault};
use calls::Calls;
use messages::{Step, Writing};

/// The most messages, calls, steps and sub-agents that can be open together.
const MAX_OPEN: usize = 1024;

type Out = Vec<UpstreamEvent>;

struct Frames {
    shorthand: Shorthand,
    /// What is logged for `RUN_STARTED`, until that comes.
    start: Option<Value>,
    /// The fields of the frame in hand that only a page needs.
    extras: Map<String, Value>,
    /// What is open, and whether its deltas become events of ours.
    open: HashMap<(Span, String), bool>,
    blocks: usize,
    /// Where our text and reasoning deltas go.
    writing: HashMap<Span, Writing>,
    step: Step,
    known: Known,
    /// The ids of the messages whose text has been given.
    spoken: HashSet<String>,
    calls: Calls,
    /// The value of the first `on_interrupt` event.
    legacy_interrupt: Option<Value>,
    is_checkpointed: bool,
}

pub(crate) fn decoder(request: &UpstreamRequest<'_>) -> Box<dyn Decoder> {
    let Sent { transcript, new_state, .. } = Sent::new(request);
    let mut start = json!({"type": "RUN_STARTED"});
    // The history has no other record of what the page did to the state.
    let state = new_state.map(|state| without_conversation(&state).unwrap_or(state));
    if let Some(state) = state.filter(|state| Some(state) != transcript.state()) {
        start["state"] = state;
    }
    if let Some(branch) = branch(request) {
        start["branch"] = branch.into();
    }
    Box::new(Frames {
        shorthand: Shorthand::new(request.id),
        start: Some(start),
        extras: Map::new(),
        open: HashMap::new(),
        blocks: 0,
        writing: HashMap::new(),
        step: Step::default(),
        known: Known::new(transcript.messages()),
        spoken: HashSet::new(),
        calls: Calls::new(request),
        legacy_interrupt: None,
        is_checkpointed: false,
    })
}

impl Decoder for Frames {
    fn frame(&mut self, data: &str, out: &mut Out) -> Result<(), Fault> {
        let mut frame: Value = serde_json::from_str(data)?;
        let kind = required(&frame, "type")?;
        match self.start.take() {
            Some(start) if kind == "RUN_STARTED" => {
                out.push(UpstreamEvent::Data(echo(start)));
                return Ok(());
            }
            Some(_) if kind != "RUN_ERROR" => {
                return Err(Fault::Malformed("the first frame is not `RUN_STARTED`".into()));
            }
            None if kind == "RUN_STARTED" => {
                return Err(Fault::Malformed("the run has already started".into()));
            }
            _ => {}
        }
        if !self.is_checkpointed && is_from_langgraph(&frame) {
            self.is_checkpointed = true;
            out.push(UpstreamEvent::Data(echo(json!({"type": CHECKPOINTED}))));
        }
        if data.contains("runstream") {
            hide_caller(&mut frame);
        }
        self.shorthand.expand(frame)?.into_iter().try_for_each(|frame| self.take(frame, out))
    }
}

/// LangGraph's raw events quote the request. A page must not learn the run's `context` from that.
fn hide_caller(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|name, field| name != "runstream" || field.get("run_id").is_none());
            fields.values_mut().for_each(hide_caller);
        }
        Value::Array(items) => items.iter_mut().for_each(hide_caller),
        _ => {}
    }
}

impl Frames {
    fn take(&mut self, mut frame: Value, out: &mut Out) -> Result<(), Fault> {
        self.extras.clear();
        self.extras.extend(remove(&mut frame, "rawEvent").map(|raw| ("rawEvent".into(), raw)));
        if frame["subagentRunId"].is_null() {
            remove(&mut frame, "subagentRunId");
        }
        let kind = text(&frame, "type").to_owned();
        let data = match (kind.as_str(), Span::of(&kind)) {
            (_, Some(span @ (Span::TEXT | Span::REASONING))) => {
                return self.take_text(span, &kind, frame, out);
            }
            (_, Some(Span::CALL)) => return self.take_call(&kind, frame, out),
            ("TOOL_CALL_RESULT", _) => return self.take_result(frame, out),
            ("MESSAGES_SNAPSHOT", _) => return self.take_snapshot(frame, out),
            ("RUN_FINISHED", _) => return self.finish(frame, out),
            ("RUN_ERROR", _) => {
                let why = required(&frame, "message")?.to_owned();
                out.extend(usage(&frame));
                self.log(echo(frame), out);
                return Err(Fault::Reported(why));
            }
            (_, Some(span)) => {
                let key =
                    (span, format!("{}/{}", frame["subagentRunId"], required(&frame, span.id)?));
                match kind == span.start {
                    true => self.open(key, false)?,
                    false => drop(self.open.remove(&key)),
                }
                match span {
                    Span::THOUGHT => echo(frame),
                    Span::SUBAGENT => kept(frame),
                    _ => kept(frame).transient(),
                }
            }
            ("CUSTOM", _) => self.custom(frame)?,
            ("REASONING_ENCRYPTED_VALUE", _) => {
                self.known.forget(required(&frame, "entityId")?);
                echo(frame)
            }
            ("STATE_SNAPSHOT", _) => {
                if let Some(lean) = without_conversation(&frame["snapshot"]) {
                    self.extras
                        .insert("snapshot".into(), std::mem::replace(&mut frame["snapshot"], lean));
                }
                kept(frame).id("state")
            }
            ("ACTIVITY_SNAPSHOT" | "ACTIVITY_DELTA", _) => {
                let id = required(&frame, "messageId")?.to_owned();
                self.known.forget(&id);
                if kind == "ACTIVITY_SNAPSHOT" { kept(frame).id(id) } else { kept(frame) }
            }
            ("RAW", _) => kept(frame).transient(),
            _ => kept(frame),
        };
        self.log(data, out);
        Ok(())
    }

    fn custom(&mut self, mut frame: Value) -> Result<Data, Fault> {
        let name = required(&frame, "name")?.to_owned();
        let data = Data::new(name, remove(&mut frame, "value").unwrap_or_default());
        if data.name == ON_INTERRUPT {
            self.legacy_interrupt.get_or_insert_with(|| data.value.clone());
        }
        if let Value::Object(mut others) = frame {
            others.retain(|name, _| !matches!(name.as_str(), "type" | "name"));
            self.extras.extend(others);
        }
        Ok(data)
    }

    fn open(&mut self, key: (Span, String), is_ours: bool) -> Result<(), Fault> {
        if self.open.insert(key, is_ours).is_some() {
            return Err(Fault::Malformed("what it opens is already open".into()));
        } else if self.open.len() > MAX_OPEN {
            return Err(Fault::Malformed(format!("over {MAX_OPEN} things are open together")));
        }
        Ok(())
    }

    /// Whether the deltas of what a frame continues or closes become events of ours.
    fn is_ours(&self, key: &(Span, String)) -> Result<bool, Fault> {
        let unopened = || Fault::Malformed(format!("no `{}` has opened it", key.0.start));
        self.open.get(key).copied().ok_or_else(unopened)
    }

    fn new_block(&mut self) -> usize {
        self.blocks += 1;
        self.blocks
    }

    fn log_extras(&mut self, out: &mut Out) {
        if !self.extras.is_empty() {
            let mut data = echo(std::mem::take(&mut self.extras).into()).transient();
            data.name = EXTRAS.into();
            out.push(UpstreamEvent::Data(data));
        }
    }

    fn log(&mut self, data: Data, out: &mut Out) {
        self.log_extras(out);
        out.push(UpstreamEvent::Data(data));
    }

    fn finish(&mut self, mut frame: Value, out: &mut Out) -> Result<(), Fault> {
        let is_cancelled = frame["outcome"]["type"] == "cancelled";
        if !is_cancelled {
            self.ask(&frame, out)?;
        }
        out.extend(usage(&frame));
        // These are ours, and a page gets its own.
        for name in ["threadId", "runId"] {
            remove(&mut frame, name);
        }
        // Only a `result` is of use to readers of other formats.
        self.log(if frame["result"].is_null() { echo(frame) } else { kept(frame) }, out);
        out.push(UpstreamEvent::Finish(if is_cancelled {
            Finish::Cancelled
        } else {
            Finish::Stop
        }));
        Ok(())
    }
}

/// The sum over the models that the agent used.
fn usage(frame: &Value) -> Option<UpstreamEvent> {
    let mut total = Usage::default();
    for entry in frame["usage"].as_array().filter(|entries| !entries.is_empty())? {
        let count = |name: &str| entry[name].as_u64().unwrap_or(0);
        let mut usage = Usage::new(count("inputTokens"), count("outputTokens"));
        usage.reasoning_tokens = count("reasoningTokens");
        usage.cache_read_tokens = count("cachedInputTokens");
        usage.cache_write_tokens = count("cacheWriteInputTokens");
        total += usage;
    }
    Some(UpstreamEvent::Usage(total))
}
