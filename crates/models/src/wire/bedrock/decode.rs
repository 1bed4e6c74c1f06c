use runstream_agent::ModelErrorKind;
use runstream_protocol::{Finish, Usage};
use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};

use super::system_tools::{Whole, cite};
use crate::wire::{
    Decoder, Fault, Flow, Output,
    json::{Str, count, list, string, value},
};

/// One field is there, named for the event's type.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Event<'a> {
    #[serde(borrow)]
    content_block_start: Option<Step<'a>>,
    content_block_delta: Option<Step<'a>>,
    content_block_stop: Option<Step<'a>>,
    message_stop: Option<&'a RawValue>,
    metadata: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Step<'a> {
    content_block_index: u64,
    #[serde(borrow)]
    start: Option<&'a RawValue>,
    delta: Delta<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Delta<'a> {
    #[serde(borrow)]
    text: Str<'a>,
    tool_use: Input<'a>,
    reasoning_content: Option<Thought<'a>>,
    citation: Option<Box<Value>>,
    tool_result: Option<Box<Value>>,
    image: Option<Box<Value>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Input<'a> {
    #[serde(borrow)]
    input: Str<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Thought<'a> {
    #[serde(borrow)]
    text: Str<'a>,
    signature: Str<'a>,
    redacted_content: Str<'a>,
}

struct Reasoning {
    index: u64,
    block: usize,
    signature: String,
    redacted: String,
}

/// Only a call has an opening event. Text and reasoning begin with their first delta.
#[derive(Default)]
pub(crate) struct BedrockDecoder {
    /// Text that only citations divide is one block.
    text: Option<usize>,
    reasoning: Option<Reasoning>,
    /// The index and block of each open call.
    calls: Vec<(u64, usize)>,
    /// A call that was cut off is closed too, so only a later block shows that it is whole.
    closed_call: Option<usize>,
    /// The open blocks of Bedrock's own tools and images, each with its index.
    wholes: Vec<(u64, Whole)>,
    /// The byte of the text at which the block in progress began, and its citations.
    cited_from: usize,
    citations: Vec<Value>,
}

impl Decoder for BedrockDecoder {
    fn event(&mut self, data: &str, output: &mut Output) -> Result<Flow, Fault> {
        let event: Event<'_> = serde_json::from_str(data)?;
        if let Some(step) = event.content_block_delta {
            self.delta(step.content_block_index, step.delta, output);
        } else if let Some(step) = event.content_block_start {
            self.start(step.content_block_index, &value(step.start)?, output);
        } else if let Some(step) = event.content_block_stop {
            self.stop(step.content_block_index, output);
        } else if event.message_stop.is_some() {
            output.finish = Some(finish(string(&value(event.message_stop)?["stopReason"]))?);
        } else if event.metadata.is_some() {
            usage(&value(event.metadata)?["usage"], output);
            if output.finish.is_some() {
                return Ok(Flow::End);
            }
        }
        Ok(Flow::More)
    }

    fn document(&mut self, body: &str, output: &mut Output) -> Result<(), Fault> {
        let response: Value = serde_json::from_str(body)?;
        let Some(reason) = response["stopReason"].as_str() else {
            let is_error = ["message", "error"].iter().any(|field| !response[field].is_null());
            return if is_error { Err(Fault::Reported(body.to_owned())) } else { Ok(()) };
        };
        usage(&response["usage"], output);
        let (finish, blocks) = (finish(reason)?, list(&response["output"]["message"]["content"]));
        for (index, block) in (0..).zip(blocks) {
            let (call, thought) = (&block["toolUse"], &block["reasoningContent"]);
            let cited = list(&block["citationsContent"]["content"]);
            for text in [block].into_iter().chain(cited).filter_map(|it| it["text"].as_str()) {
                self.say(text.to_owned(), output);
            }
            self.citations.extend_from_slice(list(&block["citationsContent"]["citations"]));
            if thought.is_object() {
                let thought =
                    Thought::deserialize(thought.get("reasoningText").unwrap_or(thought))?;
                self.think(index, thought, output);
            }
            // The input of a call that was cut off is what could be parsed of it, and must not run.
            let is_cut = finish == Finish::Length && index + 1 == blocks.len() as u64;
            if let Some(block) = self.start(index, block, output).filter(|_| !is_cut) {
                output.input(block, call["input"].to_string());
            }
            self.stop(index, output);
        }
        output.finish = Some(finish);
        Ok(())
    }

    fn flush(&mut self, output: &mut Output) {
        self.release_citations(output);
        if output.finish == Some(Finish::Stop) {
            self.end_reasoning(output);
        }
    }
}

impl BedrockDecoder {
    /// Opens a block, and gives its number if it is a call of the agent's.
    fn start(&mut self, index: u64, start: &Value, output: &mut Output) -> Option<usize> {
        if let Some(whole) = Whole::begin(start) {
            self.end_earlier(output);
            self.wholes.push((index, whole));
            return None;
        }
        let call = start.get("toolUse").filter(|call| call.is_object())?;
        self.end_earlier(output);
        let block = output.call(string(&call["name"]).to_owned());
        output.data(block, json!({"id": call["toolUseId"]}));
        self.calls.push((index, block));
        Some(block)
    }

    fn delta(&mut self, index: u64, delta: Delta<'_>, output: &mut Output) {
        if let Some(thought) = delta.reasoning_content {
            self.think(index, thought, output);
        }
        self.say(delta.text.into_string(), output);
        self.citations.extend(delta.citation.map(|citation| *citation));
        if let Some((_, whole)) = self.wholes.iter_mut().rfind(|open| open.0 == index) {
            let (content, image) =
                (delta.tool_result.unwrap_or_default(), delta.image.unwrap_or_default());
            whole.add(&delta.tool_use.input, &content, &image);
        } else if let Some(place) = self.place(index) {
            output.input(self.calls[place].1, delta.tool_use.input.into_string());
        }
    }

    fn say(&mut self, text: String, output: &mut Output) {
        if text.is_empty() {
            return;
        }
        let block = self.text.unwrap_or_else(|| {
            self.end_earlier(output);
            output.new_block()
        });
        self.text = Some(block);
        output.text(block, text);
    }

    fn think(&mut self, index: u64, thought: Thought<'_>, output: &mut Output) {
        let open = self.reasoning.take_if(|open| open.index == index);
        let is_new = open.is_none();
        let mut open = open.unwrap_or_else(|| {
            self.end_earlier(output);
            let block = output.new_block();
            Reasoning { index, block, signature: String::new(), redacted: String::new() }
        });
        open.signature.push_str(&thought.signature);
        open.redacted.push_str(&thought.redacted_content);
        if is_new || !thought.text.is_empty() {
            output.reasoning(open.block, thought.text.into_string());
        }
        self.reasoning = Some(open);
    }

    fn release_citations(&mut self, output: &mut Output) {
        let from = std::mem::replace(&mut self.cited_from, output.said);
        cite(&std::mem::take(&mut self.citations), from, output);
    }

    fn stop(&mut self, index: u64, output: &mut Output) {
        self.release_citations(output);
        self.wholes.extract_if(.., |open| open.0 == index).for_each(|open| open.1.end(output));
        if self.reasoning.as_ref().is_some_and(|open| open.index == index) {
            self.end_reasoning(output);
        }
        if let Some(place) = self.place(index)
            && let Some(earlier) = self.closed_call.replace(self.calls.remove(place).1)
        {
            output.end(earlier);
        }
    }

    fn place(&self, index: u64) -> Option<usize> {
        self.calls.iter().rposition(|(known, _)| *known == index)
    }

    fn end_earlier(&mut self, output: &mut Output) {
        self.text = None;
        self.end_reasoning(output);
        if let Some(block) = self.closed_call.take() {
            output.end(block);
        }
    }

    fn end_reasoning(&mut self, output: &mut Output) {
        if let Some(Reasoning { block, signature, redacted, .. }) = self.reasoning.take() {
            let filled = |text: String| Some(text).filter(|text| !text.is_empty());
            output
                .data(block, json!({"signature": filled(signature), "redacted": filled(redacted)}));
            output.end(block);
        }
    }
}

/// `inputTokens` leaves out what the cache had a part in.
fn usage(report: &Value, output: &mut Output) {
    let tokens = |field: &str| count(&report[field]).unwrap_or(0);
    let (read, written) = (tokens("cacheReadInputTokens"), tokens("cacheWriteInputTokens"));
    let input = tokens("inputTokens").saturating_add(read).saturating_add(written);
    let mut usage = Usage::new(input, tokens("outputTokens"));
    (usage.cache_read_tokens, usage.cache_write_tokens) = (read, written);
    let for_an_hour = list(&report["cacheDetails"]).iter().find(|detail| detail["ttl"] == "1h");
    output.extras.one_hour_writes =
        for_an_hour.and_then(|it| count(&it["inputTokens"])).unwrap_or(0);
    output.usage(usage);
}

fn finish(reason: &str) -> Result<Finish, Fault> {
    Ok(match reason {
        "max_tokens" | "model_context_window_exceeded" => Finish::Length,
        "guardrail_intervened" | "content_filtered" | "refusal" => Finish::Refusal,
        "malformed_model_output" | "malformed_tool_use" => {
            return Err(Fault::GaveUp(ModelErrorKind::InvalidResponse, reason.into()));
        }
        _ => Finish::Stop,
    })
}
