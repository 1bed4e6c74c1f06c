use runstream_agent::{ModelErrorKind, ModelEvent};
use runstream_protocol::{Finish, Usage};
use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};

use super::server_tools::ServerTools;
use crate::wire::{
    Decoder, Fault, Flow, Output,
    history::PAUSED,
    json::{Str, count, list, string, value},
    openai::reported_cost,
    output::UNSENT,
    pattern::{Match, Pattern},
};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Event<'a> {
    #[serde(rename = "type", borrow)]
    kind: Str<'a>,
    index: Option<u64>,
    delta: Option<Delta<'a>>,
    content_block: Option<&'a RawValue>,
    message: Option<&'a RawValue>,
    usage: Option<&'a RawValue>,
    error: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Delta<'a> {
    #[serde(borrow)]
    text: Str<'a>,
    thinking: Str<'a>,
    signature: Str<'a>,
    partial_json: Str<'a>,
    /// Of a compaction block.
    content: Str<'a>,
    encrypted_content: Str<'a>,
    stop_reason: Str<'a>,
    citation: Option<&'a RawValue>,
    container: Option<&'a RawValue>,
}

/// The field of a delta that holds its text.
#[derive(Clone, Copy)]
enum Field {
    Text,
    Thinking,
    PartialJson,
}

impl Delta<'_> {
    /// Its text, if it adds nothing else to a block.
    fn only_text(&self) -> Option<(&str, Field)> {
        let rare = [&self.signature, &self.content, &self.encrypted_content];
        match (&*self.text, &*self.thinking, &*self.partial_json) {
            _ if self.citation.is_some() || rare.iter().any(|it| !it.is_empty()) => None,
            (text, "", "") => Some((text, Field::Text)),
            ("", text, "") => Some((text, Field::Thinking)),
            ("", "", text) => Some((text, Field::PartialJson)),
            _ => None,
        }
    }
}

enum Block {
    /// It begins at the byte `from` of the response's text.
    Text {
        block: usize,
        from: usize,
        citations: Vec<Value>,
    },
    Thinking {
        block: usize,
        signature: String,
    },
    /// `input` is what the opening event held, which counts unless deltas follow.
    Call {
        block: usize,
        input: Option<String>,
    },
    /// The provider's own, given out only once it is whole.
    Opaque {
        whole: Value,
        input: String,
    },
}

#[derive(Default)]
pub(crate) struct AnthropicDecoder {
    /// With the index of the block.
    pattern: Pattern<(Option<u64>, Field)>,
    open: Vec<(Option<u64>, Block)>,
    /// Other servers close a call that was cut off, so only a later block shows that it is whole.
    closed_call: Option<usize>,
    /// Later reports replace the figures that they have, and leave the others.
    usage: serde_json::Map<String, Value>,
    /// In a whole response, blocks of text that only citations divide are one block.
    joined_text: Option<(usize, Vec<Value>)>,
    server_tools: ServerTools,
}

impl Decoder for AnthropicDecoder {
    fn familiar_event(&mut self, data: &[u8], output: &mut Output) -> bool {
        let Some(Match { meaning: (index, field), text, .. }) = self.pattern.read(data) else {
            return false;
        };
        let mut delta = Delta::default();
        match field {
            Field::Text => delta.text = text.into(),
            Field::Thinking => delta.thinking = text.into(),
            Field::PartialJson => delta.partial_json = text.into(),
        }
        self.delta(index, delta, output);
        true
    }

    fn event(&mut self, data: &str, output: &mut Output) -> Result<Flow, Fault> {
        if data == "[DONE]" {
            return Ok(Flow::End);
        }
        let event: Event<'_> = serde_json::from_str(data)?;
        Fault::check(event.error)?;
        match &*event.kind {
            "content_block_delta" => {
                let delta = event.delta.unwrap_or_default();
                if let Some((text, field)) = delta.only_text() {
                    self.pattern.learn(data, text, (event.index, field));
                }
                self.delta(event.index, delta, output);
            }
            "content_block_start" => self.start(event.index, value(event.content_block)?, output),
            "content_block_stop" => {
                if let Some(place) = self.place(event.index) {
                    let (_, block) = self.open.remove(place);
                    self.stop(block, output);
                }
            }
            "message_start" => self.message(value(event.message)?, output)?,
            "message_delta" => {
                self.count(value(event.usage)?, output);
                let delta = event.delta.unwrap_or_default();
                keep_container(&value(delta.container)?, &delta.stop_reason, output);
                finish(&delta.stop_reason, output)?;
            }
            "message_stop" => {
                output.finish.get_or_insert(Finish::Stop);
                return Ok(Flow::End);
            }
            "error" => return Err(Fault::Reported(data.to_owned())),
            _ => {}
        }
        Ok(Flow::More)
    }

    fn document(&mut self, body: &str, output: &mut Output) -> Result<(), Fault> {
        let mut message: Value = serde_json::from_str(body)?;
        if !message["error"].is_null() {
            return Err(Fault::Reported(body.to_owned()));
        }
        let is_cut = finish_of(string(&message["stop_reason"])) == Finish::Length;
        let Some(blocks) = message.get_mut("content").and_then(Value::as_array_mut) else {
            return Ok(());
        };
        // The input of a call that was cut off is what could be parsed of it, and must not run.
        if let Some(call) = blocks.last_mut().filter(|block| is_cut && block["type"] == "tool_use")
        {
            call["input"] = Value::Null;
        }
        output.finish = Some(Finish::Stop);
        self.message(message, output)
    }

    fn flush(&mut self, output: &mut Output) {
        if matches!(output.finish, Some(Finish::Stop | Finish::Continue)) {
            std::mem::take(&mut self.open)
                .into_iter()
                .for_each(|(_, block)| self.stop(block, output));
        }
        for (_, block) in std::mem::take(&mut self.open) {
            if matches!(block, Block::Text { .. }) {
                self.stop(block, output);
            }
        }
        if output.finish == Some(Finish::Continue) {
            output.opaque(json!({PAUSED: true}));
        }
    }
}

impl AnthropicDecoder {
    fn message(&mut self, mut message: Value, output: &mut Output) -> Result<(), Fault> {
        let mut take = |field: &str| message.get_mut(field).map(Value::take).unwrap_or_default();
        let (content, usage, reason) = (take("content"), take("usage"), take("stop_reason"));
        let is_from_code = list(&content).iter().any(|block| caller(block).is_some());
        for whole in if let Value::Array(blocks) = content { blocks } else { Vec::new() } {
            if whole["type"] == "text" {
                let (block, kept) =
                    self.joined_text.get_or_insert_with(|| (output.new_block(), Vec::new()));
                let (from, citations) = (output.said, list(&whole["citations"]).to_vec());
                output.text(*block, string(&whole["text"]).to_owned());
                kept.extend(self.server_tools.cite(from, citations, output));
                continue;
            }
            self.end_joined_text(output);
            let open = self.open.len();
            self.start(None, whole, output);
            self.open.split_off(open).into_iter().for_each(|(_, block)| self.stop(block, output));
        }
        self.end_joined_text(output);
        keep_container(&message["container"], string(&reason), output);
        // A call from code that the provider is running comes whole, and took no sampling.
        if is_from_code && usage["input_tokens"] == 0 && usage["output_tokens"] == 0 {
            output.events.push_back(ModelEvent::Usage(Usage::default()));
        }
        self.count(usage, output);
        finish(string(&reason), output)
    }

    fn end_joined_text(&mut self, output: &mut Output) {
        if let Some((block, citations)) = self.joined_text.take() {
            keep_citations(block, citations, output);
        }
    }

    fn place(&self, index: Option<u64>) -> Option<usize> {
        self.open.iter().rposition(|(known, _)| index.is_none() || *known == index)
    }

    fn start(&mut self, index: Option<u64>, start: Value, output: &mut Output) {
        if let Some(block) = self.closed_call.take() {
            output.end(block);
        }
        let block = match string(&start["type"]) {
            "text" => {
                let (block, from) = (output.new_block(), output.said);
                if !string(&start["text"]).is_empty() {
                    output.text(block, string(&start["text"]).to_owned());
                }
                Block::Text { block, from, citations: list(&start["citations"]).to_vec() }
            }
            "thinking" => {
                let block = output.new_block();
                output.reasoning(block, string(&start["thinking"]).to_owned());
                Block::Thinking { block, signature: string(&start["signature"]).to_owned() }
            }
            "redacted_thinking" => {
                let block = output.new_block();
                output.reasoning(block, String::new());
                output.data(block, json!({"redacted": start["data"]}));
                return output.end(block);
            }
            "tool_use" => {
                let block = output.call(string(&start["name"]).to_owned());
                output.data(block, json!({"id": start["id"], "caller": caller(&start)}));
                let input = &start["input"];
                let is_given = input.as_object().is_some_and(|fields| !fields.is_empty());
                Block::Call { block, input: is_given.then(|| input.to_string()) }
            }
            "" => return,
            _ => Block::Opaque { whole: start, input: String::new() },
        };
        self.open.push((index, block));
    }

    fn delta(&mut self, index: Option<u64>, delta: Delta<'_>, output: &mut Output) {
        let place = match self.place(index) {
            Some(place) => place,
            None if delta.text.is_empty() && delta.thinking.is_empty() => return,
            // Text whose block was never opened is still text.
            None => {
                let kind = if delta.text.is_empty() { "thinking" } else { "text" };
                self.start(index, json!({"type": kind}), output);
                self.open.len() - 1
            }
        };
        match &mut self.open[place].1 {
            Block::Text { block, citations, .. } => {
                citations.extend(delta.citation.and_then(|raw| value(Some(raw)).ok()));
                if let Some(text) = delta.text.filled() {
                    output.text(*block, text);
                }
            }
            Block::Thinking { block, signature } => {
                signature.push_str(&delta.signature);
                if let Some(text) = delta.thinking.filled() {
                    output.reasoning(*block, text);
                }
            }
            Block::Call { block, input } => {
                if let Some(text) = delta.partial_json.filled() {
                    *input = None;
                    output.input(*block, text);
                }
            }
            Block::Opaque { whole, input } => {
                input.push_str(&delta.partial_json);
                for (field, more) in
                    [("content", delta.content), ("encrypted_content", delta.encrypted_content)]
                {
                    match (more.filled(), whole.get_mut(field)) {
                        (Some(more), Some(Value::String(text))) => text.push_str(&more),
                        (Some(more), _) => whole[field] = more.into(),
                        (None, _) => {}
                    }
                }
            }
        }
    }

    fn stop(&mut self, block: Block, output: &mut Output) {
        match block {
            Block::Text { block, from, citations } => {
                keep_citations(block, self.server_tools.cite(from, citations, output), output);
            }
            Block::Thinking { block, signature } => {
                output.data(block, json!({"signature": signature}));
                output.end(block);
            }
            Block::Call { block, input } => {
                output.input(block, input.unwrap_or_default());
                self.closed_call = Some(block);
            }
            Block::Opaque { whole, input } if input.is_empty() => {
                self.server_tools.block(whole, output)
            }
            Block::Opaque { mut whole, input } => {
                // Input that does not parse was cut off, and the provider never ran it.
                if let Ok(input) = serde_json::from_str(&input) {
                    whole["input"] = input;
                    self.server_tools.block(whole, output);
                }
            }
        }
    }

    fn count(&mut self, report: Value, output: &mut Output) {
        let Value::Object(report) = report else { return };
        self.usage.extend(report.into_iter().filter(|(_, figure)| !figure.is_null()));
        let report = Value::Object(self.usage.clone());
        // The top-level figures leave out a compaction that the provider ran, but the bill does not.
        let iterations = list(&report["iterations"]);
        output.billed = (iterations.len() > 1).then(|| {
            let mut all = Usage::default();
            iterations.iter().for_each(|iteration| all += usage(iteration));
            all
        });
        let figure = |group: &str, field: &str| count(&report[group][field]).unwrap_or(0);
        output.extras.web_searches = figure("server_tool_use", "web_search_requests");
        output.extras.one_hour_writes = figure("cache_creation", "ephemeral_1h_input_tokens");
        output.usage(usage(&report));
    }
}

fn keep_citations(block: usize, citations: Vec<Value>, output: &mut Output) {
    if !citations.is_empty() {
        output.data(block, json!({"citations": citations}));
    }
}

/// A turn that goes on in the next request needs the container that its code has run in.
fn keep_container(container: &Value, reason: &str, output: &mut Output) {
    if container["id"].is_string() && matches!(reason, "pause_turn" | "tool_use") {
        output.opaque(json!({UNSENT: true, "container": container["id"]}));
    }
}

/// What made a call, unless the model itself did.
fn caller(call: &Value) -> Option<&Value> {
    call.get("caller").filter(|caller| caller.is_object() && caller["type"] != "direct")
}

fn usage(report: &Value) -> Usage {
    let tokens = |field: &str| count(&report[field]).unwrap_or(0);
    let (read, written) =
        (tokens("cache_read_input_tokens"), tokens("cache_creation_input_tokens"));
    let input = tokens("input_tokens").saturating_add(read).saturating_add(written);
    let mut usage = Usage::new(input, tokens("output_tokens"));
    (usage.cache_read_tokens, usage.cache_write_tokens) = (read, written);
    usage.reasoning_tokens =
        count(&report["output_tokens_details"]["thinking_tokens"]).unwrap_or(0);
    usage.cost_usd = reported_cost(report);
    usage
}

fn finish(reason: &str, output: &mut Output) -> Result<(), Fault> {
    match reason {
        "" => {}
        "schema_enforcement_failed" => {
            return Err(Fault::GaveUp(
                ModelErrorKind::InvalidResponse,
                "its output did not fit the schema".into(),
            ));
        }
        "server_timeout" => {
            return Err(Fault::GaveUp(
                ModelErrorKind::Timeout,
                "its server ran out of time".into(),
            ));
        }
        reason => output.finish = Some(finish_of(reason)),
    }
    Ok(())
}

fn finish_of(reason: &str) -> Finish {
    match reason {
        "max_tokens" | "model_context_window_exceeded" => Finish::Length,
        "refusal" => Finish::Refusal,
        "pause_turn" | "compaction" => Finish::Continue,
        _ => Finish::Stop,
    }
}
