//! From an endpoint's chunks to events.

use std::collections::HashMap;

use runstream_agent::{CallOutcome, UpstreamEvent, UpstreamRequest};
use runstream_protocol::{Finish, InputReason, Message, Role, Usage};
use serde_json::Value;

use super::{BlockKind, sources, to_data, to_echo};
use crate::decode::{Decoder, Fault};

type Events = Vec<UpstreamEvent>;

pub(crate) fn decoder(request: &UpstreamRequest<'_>) -> Box<dyn Decoder> {
    // A response that continues an answer may give results to its calls.
    let answer = request.messages.iter().rev().take_while(|it| it.role != Role::User);
    let earlier = answer.flat_map(Message::tool_calls).map(|call| call.call_id.to_string());
    let calls = earlier.map(|id| (id, Call { block: 0, phase: Phase::Ended })).collect();
    Box::new(Chunks { calls, ..Chunks::default() })
}

#[derive(Default)]
struct Chunks {
    /// How many block numbers have been given out.
    blocks: usize,
    /// As many had been when the step began.
    blocks_before_step: usize,
    /// The text and reasoning that has not ended, each with its latest provider metadata.
    open: HashMap<(BlockKind, String), Value>,
    /// For each kind, the part that was last named, which is where deltas go.
    current: [Option<Current>; 2],
    calls: HashMap<String, Call>,
    /// The call of each approval.
    approvals: HashMap<String, String>,
    /// Why the endpoint refused each call that it did.
    denials: HashMap<String, String>,
    /// The reason in the latest `finish`. Data can follow that, and merged streams have several.
    finish: Option<String>,
    /// The bytes of text so far.
    said: usize,
}

struct Current {
    id: String,
    /// Given at its first delta, so that it has its place among the echoes.
    block: Option<usize>,
    /// The byte of the text at which it began, unless it has been broken off before.
    from: Option<usize>,
}

struct Call {
    block: usize,
    phase: Phase,
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Writing,
    /// It is the client's to run, unless the stream goes on to say otherwise.
    Unclaimed,
    /// The model's provider runs it, or it waits for approval.
    Claimed,
    Ended,
}

fn field<'a>(chunk: &'a Value, name: &str) -> Result<&'a str, Fault> {
    chunk[name].as_str().ok_or_else(|| Fault::Malformed(format!("`{name}` must be a string")))
}

fn text_of(output: &Value) -> String {
    output.as_str().map_or_else(|| output.to_string(), str::to_owned)
}

impl Decoder for Chunks {
    fn frame(&mut self, data: &str, out: &mut Events) -> Result<(), Fault> {
        if data == "[DONE]" {
            self.end(out);
            return Ok(());
        }
        let chunk: Value = serde_json::from_str(data)?;
        let kind = field(&chunk, "type")?;
        if let Some((kind, phase)) = BlockKind::of_chunk(kind) {
            return self.block(kind, phase, &chunk, out);
        }
        let mut then = None;
        match kind {
            "tool-input-delta" => return self.arguments(&chunk, out),
            "tool-input-start" | "tool-input-available" | "tool-input-error" => {
                return self.input(kind, &chunk, out);
            }
            "tool-approval-request"
            | "tool-output-available"
            | "tool-output-error"
            | "tool-output-denied" => return self.answer(kind, &chunk, out),
            "tool-approval-response" => {
                let call = self.approvals.get(field(&chunk, "approvalId")?).cloned();
                self.denials.extend(call.zip(chunk["reason"].as_str().map(str::to_owned)));
            }
            "start-step" => self.begin_step(out),
            "reset-step" => self.reset_step(out),
            "start" | "finish-step" | "message-metadata" => {}
            "finish" => self.finish = Some(chunk["finishReason"].as_str().unwrap_or("").into()),
            "abort" => then = Some(UpstreamEvent::Finish(Finish::Cancelled)),
            "error" => return Err(Fault::Reported(field(&chunk, "errorText")?.into())),
            _ => {
                let event = sources::event_of(&chunk);
                let data = if event.is_some() { to_echo(chunk) } else { to_data(chunk) };
                out.extend([UpstreamEvent::Data(data)].into_iter().chain(event));
                return Ok(());
            }
        }
        let metadata = &chunk["messageMetadata"];
        out.extend(usage_in(metadata).map(UpstreamEvent::Usage));
        let has_failed = chunk["finishReason"] == "error";
        let data = if metadata.is_null() { to_echo(chunk) } else { to_data(chunk) };
        out.push(UpstreamEvent::Data(data));
        out.extend(then);
        match has_failed {
            true => Err(Fault::Reported("The agent's answer ended with an error.".into())),
            false => Ok(()),
        }
    }

    fn end(&mut self, out: &mut Events) {
        let finish = match self.finish.as_deref() {
            None => return,
            Some("interrupted") => return out.push(UpstreamEvent::Finish(Finish::Cancelled)),
            Some("length") => Finish::Length,
            Some("content-filter") => Finish::Refusal,
            Some(_) => Finish::Stop,
        };
        for (_, id) in self.calls_where(|call| call.phase == Phase::Unclaimed) {
            out.push(UpstreamEvent::Ask { id, reason: InputReason::ClientTool, caution: None });
        }
        out.push(UpstreamEvent::Finish(finish));
    }
}

impl Chunks {
    fn block(
        &mut self,
        kind: BlockKind,
        phase: &str,
        chunk: &Value,
        out: &mut Events,
    ) -> Result<(), Fault> {
        let (id, metadata) = (field(chunk, "id")?, &chunk["providerMetadata"]);
        let key = (kind, id.to_owned());
        if phase == "start" {
            self.open.insert(key.clone(), metadata.clone());
        }
        let Some(known) = self.open.get_mut(&key) else {
            return Err(Fault::Malformed(format!("no `{}-start` has its `id`", kind.name())));
        };
        let current = &mut self.current[kind as usize];
        let is_current = current.as_ref().is_some_and(|it| it.id == id);
        let from = (phase == "start").then_some(self.said);
        let next = || Some(Current { id: id.into(), block: None, from });
        let ended = match phase {
            "end" => current.take_if(|_| is_current),
            "delta" if is_current => None,
            _ => std::mem::replace(current, next()),
        };
        if phase == "end" {
            out.extend(sources::citations(
                chunk,
                ended.as_ref().and_then(|it| it.from).unwrap_or(usize::MAX),
            ));
        }
        out.extend(ended.and_then(|it| it.block).map(|block| UpstreamEvent::BlockEnd { block }));
        if phase != "delta" {
            if phase == "end" {
                self.open.remove(&key);
            }
            out.push(UpstreamEvent::Data(to_echo(chunk.clone())));
            return Ok(());
        }
        let text = field(chunk, "delta")?.to_owned();
        // Some providers repeat their metadata on every delta.
        let is_news = !metadata.is_null() && metadata != known;
        if is_news {
            known.clone_from(metadata);
        }
        if is_news || !is_current {
            let mut echo = chunk.clone();
            echo["delta"] = "".into();
            out.push(UpstreamEvent::Data(to_echo(echo)));
        }
        if let Some(current) = current.as_mut().filter(|_| !text.is_empty()) {
            let block = *current.block.get_or_insert_with(|| {
                self.blocks += 1;
                self.blocks
            });
            self.said += if kind == BlockKind::Text { text.len() } else { 0 };
            out.push(match kind {
                BlockKind::Text => UpstreamEvent::Text { block, text },
                BlockKind::Reasoning => UpstreamEvent::Reasoning { block, text },
            });
        }
        Ok(())
    }

    fn arguments(&self, chunk: &Value, out: &mut Events) -> Result<(), Fault> {
        let call = self.calls.get(field(chunk, "toolCallId")?);
        let call = call.ok_or_else(no_such_call)?;
        let (block, text) = (call.block, field(chunk, "inputTextDelta")?.into());
        out.extend(
            (call.phase == Phase::Writing).then_some(UpstreamEvent::Arguments { block, text }),
        );
        Ok(())
    }

    fn input(&mut self, kind: &str, chunk: &Value, out: &mut Events) -> Result<(), Fault> {
        let (id, tool) = (field(chunk, "toolCallId")?, field(chunk, "toolName")?);
        let error = (kind == "tool-input-error").then(|| field(chunk, "errorText")).transpose()?;
        let call = self.calls.entry(id.into()).or_insert(Call { block: 0, phase: Phase::Ended });
        if call.phase == Phase::Ended {
            self.blocks += 1;
            *call = Call { block: self.blocks, phase: Phase::Writing };
            out.push(UpstreamEvent::Call { block: call.block, id: id.into(), tool: tool.into() });
        }
        out.push(call_echo(id, chunk));
        if kind != "tool-input-start" && call.phase == Phase::Writing {
            let arguments = Some(chunk["input"].clone());
            out.push(UpstreamEvent::CallEnd { block: call.block, arguments });
            let is_providers = chunk["providerExecuted"] == true;
            call.phase = if is_providers { Phase::Claimed } else { Phase::Unclaimed };
        }
        if let Some(error) = error {
            call.end(id, CallOutcome::Error(error.into()), out);
        }
        Ok(())
    }

    fn answer(&mut self, kind: &str, chunk: &Value, out: &mut Events) -> Result<(), Fault> {
        let id = field(chunk, "toolCallId")?;
        let call = self.calls.get_mut(id).ok_or_else(no_such_call)?;
        let outcome = match kind {
            "tool-approval-request" => {
                self.approvals.insert(field(chunk, "approvalId")?.into(), id.into());
                out.push(call_echo(id, chunk));
                if chunk["isAutomatic"] != true {
                    call.phase = Phase::Claimed;
                    let caution = chunk["reason"].as_str().map(str::to_owned);
                    let reason = InputReason::Approval;
                    out.push(UpstreamEvent::Ask { id: id.into(), reason, caution });
                }
                return Ok(());
            }
            "tool-output-available" if chunk["preliminary"] == true => {
                // Each takes the place of the last, so the history needs none of them.
                let mut echo = to_echo(chunk.clone());
                (echo.call_id, echo.transient) = (Some(id.into()), true);
                out.push(UpstreamEvent::Data(echo));
                let text = format!("{}\n", text_of(&chunk["output"]));
                out.push(UpstreamEvent::Progress { id: id.into(), text });
                return Ok(());
            }
            "tool-output-available" => CallOutcome::Output(text_of(&chunk["output"])),
            "tool-output-error" => CallOutcome::Error(field(chunk, "errorText")?.into()),
            _ => CallOutcome::Denied(
                self.denials.remove(id).unwrap_or_else(|| "The agent refused this call.".into()),
            ),
        };
        out.push(call_echo(id, chunk));
        call.end(id, outcome, out);
        Ok(())
    }

    fn begin_step(&mut self, out: &mut Events) {
        let blocks = self.current.iter_mut().filter_map(|it| it.as_mut()?.block.take());
        out.extend(blocks.map(|block| UpstreamEvent::BlockEnd { block }));
        out.push(UpstreamEvent::Step);
        self.blocks_before_step = self.blocks;
    }

    /// A log takes nothing back. The step's calls fail, and what follows is a step of its own.
    fn reset_step(&mut self, out: &mut Events) {
        let before = self.blocks_before_step;
        for (_, id) in self.calls_where(|call| call.block > before && call.phase != Phase::Ended) {
            if let Some(mut call) = self.calls.remove(&id) {
                call.end(&id, CallOutcome::Error("The agent took this call back.".into()), out);
            }
        }
        self.begin_step(out);
        self.open.clear();
        self.current = Default::default();
    }

    /// Their blocks and ids, in the order that they were made.
    fn calls_where(&self, is_wanted: impl Fn(&Call) -> bool) -> Vec<(usize, String)> {
        let wanted = self.calls.iter().filter(|(_, call)| is_wanted(call));
        let mut calls: Vec<_> = wanted.map(|(id, call)| (call.block, id.clone())).collect();
        calls.sort();
        calls
    }
}

impl Call {
    fn end(&mut self, id: &str, outcome: CallOutcome, out: &mut Events) {
        if std::mem::replace(&mut self.phase, Phase::Ended) == Phase::Writing {
            out.push(UpstreamEvent::CallEnd { block: self.block, arguments: None });
        }
        out.push(UpstreamEvent::Result { id: id.into(), outcome });
    }
}

fn no_such_call() -> Fault {
    Fault::Malformed("no call has its `toolCallId`".into())
}

fn call_echo(id: &str, chunk: &Value) -> UpstreamEvent {
    let mut echo = to_echo(chunk.clone());
    echo.call_id = Some(id.into());
    UpstreamEvent::Data(echo)
}

/// The format has no place for usage. Apps that report it put the SDK's object in the metadata.
fn usage_in(metadata: &Value) -> Option<Usage> {
    let given = metadata.get("totalUsage").or(metadata.get("usage"))?;
    let mut usage = Usage::new(given["inputTokens"].as_u64()?, given["outputTokens"].as_u64()?);
    let detail = |group: &str, name: &str| given[group][name].as_u64().unwrap_or(0);
    usage.cache_read_tokens = detail("inputTokenDetails", "cacheReadTokens");
    usage.cache_write_tokens = detail("inputTokenDetails", "cacheWriteTokens");
    usage.reasoning_tokens = detail("outputTokenDetails", "reasoningTokens");
    Some(usage)
}
