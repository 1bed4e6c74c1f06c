use runstream_agent::ModelErrorKind;
use runstream_protocol::{Finish, Usage};
use serde::Deserialize;
use serde_json::{Map, Value, json, value::RawValue};

use super::{NAME_PREFIX, arguments, grounding::Grounding};
use crate::wire::{
    Decoder, Fault, Flow, Output,
    json::{Alternative, First, Str, list, value},
    output::Prose,
    pattern::{Match, Pattern},
};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Chunk<'a> {
    #[serde(borrow)]
    candidates: First<Candidate<'a>>,
    usage_metadata: Option<Counts>,
    prompt_feedback: Option<&'a RawValue>,
    error: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Candidate<'a> {
    index: Option<u64>,
    #[serde(borrow)]
    content: Option<Parts<'a>>,
    finish_reason: Str<'a>,
    finish_message: Str<'a>,
    grounding_metadata: Option<&'a RawValue>,
    url_context_metadata: Option<&'a RawValue>,
    citation_metadata: Option<&'a RawValue>,
}

impl Alternative for Candidate<'_> {
    fn index(&self) -> Option<u64> {
        self.index
    }
}

#[derive(Deserialize)]
struct Parts<'a> {
    #[serde(borrow)]
    parts: Option<Vec<Part<'a>>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Part<'a> {
    #[serde(borrow)]
    text: Option<Str<'a>>,
    thought: Option<bool>,
    thought_signature: Str<'a>,
    function_call: Option<FunctionCall<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct FunctionCall<'a> {
    #[serde(borrow)]
    id: Str<'a>,
    name: Str<'a>,
    args: Option<&'a RawValue>,
    partial_args: Option<Vec<Value>>,
    will_continue: Option<bool>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Counts {
    prompt_token_count: Option<u64>,
    tool_use_prompt_token_count: Option<u64>,
    cached_content_token_count: Option<u64>,
    candidates_token_count: Option<u64>,
    thoughts_token_count: Option<u64>,
    candidates_tokens_details: Option<Vec<Value>>,
}

/// What a chunk of text says besides.
#[derive(Clone, Copy)]
struct Meaning {
    thought: Option<bool>,
    usage: Option<Usage>,
}

impl Chunk<'_> {
    /// Its text, if it says nothing else but its counts of tokens.
    fn only_text(&self) -> Option<(&str, Meaning)> {
        let Self { candidates, usage_metadata: counts, prompt_feedback: None, error: None } = self
        else {
            return None;
        };
        let Candidate {
            content: Some(Parts { parts: Some(parts) }),
            finish_reason,
            grounding_metadata: None,
            url_context_metadata: None,
            citation_metadata: None,
            ..
        } = candidates.0.as_ref()?
        else {
            return None;
        };
        let [Part { text: Some(text), thought, thought_signature, function_call: None }] =
            &parts[..]
        else {
            return None;
        };
        let has_images = counts.as_ref().and_then(Counts::image_tokens).is_some();
        let meaning = Meaning { thought: *thought, usage: counts.as_ref().map(Counts::usage) };
        (finish_reason.is_empty() && thought_signature.is_empty() && !has_images)
            .then_some((text, meaning))
    }
}

/// A call whose arguments are still arriving.
struct OpenCall {
    block: usize,
    id: Option<String>,
    arguments: Value,
}

#[derive(Default)]
pub(crate) struct GeminiDecoder {
    pattern: Pattern<Meaning>,
    prose: Prose,
    call: Option<OpenCall>,
    grounding: Option<Box<Grounding>>,
}

impl Decoder for GeminiDecoder {
    fn familiar_event(&mut self, data: &[u8], output: &mut Output) -> bool {
        let Some(Match { meaning, text, more_tokens }) = self.pattern.read(data) else {
            return false;
        };
        let part = Part { text: Some(text.into()), thought: meaning.thought, ..Part::default() };
        let is_read = self.part(part, &Value::Null, output).is_ok();
        if let Some(mut usage) = meaning.usage {
            usage.output_tokens = usage.output_tokens.saturating_add(more_tokens);
            output.usage(usage);
        }
        is_read
    }

    fn event(&mut self, data: &str, output: &mut Output) -> Result<Flow, Fault> {
        if data == "[DONE]" {
            return Ok(Flow::End);
        }
        self.chunk(data, output)?;
        Ok(Flow::More)
    }

    /// A proxy that drops `alt=sse` gets the stream as one array.
    fn document(&mut self, body: &str, output: &mut Output) -> Result<(), Fault> {
        if body.starts_with('[') {
            let chunks: Vec<&RawValue> = serde_json::from_str(body)?;
            return chunks.iter().try_for_each(|chunk| self.chunk(chunk.get(), output).map(drop));
        }
        let has_answer = self.chunk(body, output)?;
        output.finish = output.finish.or(has_answer.then_some(Finish::Stop));
        Ok(())
    }

    fn flush(&mut self, output: &mut Output) {
        self.grounding.take().into_iter().for_each(|grounding| grounding.flush(output));
        if output.finish == Some(Finish::Stop) {
            self.close_call(output);
        }
    }

    /// `STOP` may come in mid-stream; only the end of the body ends a response.
    fn finish_is_final(&self) -> bool {
        false
    }
}

impl GeminiDecoder {
    /// False if the chunk has no candidate.
    fn chunk(&mut self, data: &str, output: &mut Output) -> Result<bool, Fault> {
        let chunk: Chunk<'_> = serde_json::from_str(data)?;
        if let Some((text, meaning)) = chunk.only_text() {
            self.pattern.learn(data, text, meaning);
        }
        let has_candidate = chunk.candidates.0.is_some();
        let candidate = chunk.candidates.0.unwrap_or_default();
        let parts = candidate.content.and_then(|content| content.parts).unwrap_or_default();
        // A part of an unknown kind is kept whole, which is rare enough to parse again for.
        let has_unknown =
            parts.iter().any(|part| part.text.is_none() && part.function_call.is_none());
        let whole = if has_unknown { serde_json::from_str(data)? } else { Value::Null };
        let first = list(&whole["candidates"]).iter().find(|one| one["index"].as_u64() < Some(1));
        let wholes = first.map_or(&Value::Null, |first| &first["content"]["parts"]);
        if let pages @ Some(_) = candidate.url_context_metadata {
            self.grounding.get_or_insert_default().pages_read(&value(pages)?, output);
        }
        for (index, part) in parts.into_iter().enumerate() {
            self.part(part, &wholes[index], output)?;
        }
        if let metadata @ Some(_) = candidate.grounding_metadata {
            self.grounding.get_or_insert_default().grounded(value(metadata)?, output);
        }
        if let metadata @ Some(_) = candidate.citation_metadata {
            self.grounding.get_or_insert_default().recited(&value(metadata)?);
        }
        if let Some(tokens) = chunk.usage_metadata.as_ref().and_then(Counts::image_tokens) {
            output.extras.image_tokens = tokens;
        }
        output.usage(chunk.usage_metadata.map_or(output.usage, |counts| counts.usage()));
        Fault::check(chunk.error)?;
        if value(chunk.prompt_feedback)?["blockReason"].is_string() {
            output.finish = Some(Finish::Refusal);
        }
        output.finish =
            finish(&candidate.finish_reason, &candidate.finish_message)?.or(output.finish);
        Ok(has_candidate)
    }

    fn part(&mut self, part: Part<'_>, whole: &Value, output: &mut Output) -> Result<(), Fault> {
        let signature = part.thought_signature.filled();
        let is_empty_text = part.text.as_ref().is_some_and(|text| text.is_empty())
            || whole.as_object().is_some_and(Map::is_empty);
        if output.finish == Some(Finish::Stop) && (!is_empty_text || part.function_call.is_some()) {
            output.finish = None;
        }
        if let Some(call) = part.function_call {
            return self.call(call, signature, output);
        }
        if is_empty_text && signature.is_none() {
            return Ok(());
        }
        // A signed part must go back as a part of its own.
        if signature.is_some() || part.text.is_none() {
            self.prose.close(output);
        }
        let block = match part.text.map(Str::into_string) {
            Some(text) if part.thought == Some(true) => {
                self.prose.reasoning(text, || json!({}), output)
            }
            Some(text) => self.prose.text(text, output),
            None => {
                self.grounding.get_or_insert_default().part(whole, output);
                return Ok(());
            }
        };
        if let Some(signature) = signature {
            output.data(block, json!({"thoughtSignature": signature}));
            self.prose.close(output);
        }
        Ok(())
    }

    fn call(
        &mut self,
        call: FunctionCall<'_>,
        signature: Option<String>,
        output: &mut Output,
    ) -> Result<(), Fault> {
        let goes_on = call.will_continue == Some(true);
        let is_new = !call.name.is_empty();
        if is_new {
            self.prose.close(output);
            self.close_call(output);
            let block =
                output.call(call.name.strip_prefix(NAME_PREFIX).unwrap_or(&call.name).to_owned());
            self.call = Some(OpenCall { block, id: call.id.filled(), arguments: Value::Null });
        }
        let Some(open) = &mut self.call else { return Ok(()) };
        if is_new || signature.is_some() {
            output.data(open.block, json!({"id": open.id, "thoughtSignature": signature}));
        }
        match call.args {
            Some(whole) if !goes_on && call.partial_args.is_none() && open.arguments.is_null() => {
                output.input(open.block, whole.get().to_owned());
            }
            Some(start) => open.arguments = value(Some(start))?,
            None => {}
        }
        for partial in call.partial_args.iter().flatten() {
            arguments::apply(&mut open.arguments, partial).ok_or_else(|| {
                let reason =
                    format!("it put an argument at the impossible path {}", partial["jsonPath"]);
                Fault::GaveUp(ModelErrorKind::InvalidResponse, reason)
            })?;
        }
        if !goes_on {
            self.close_call(output);
        }
        Ok(())
    }

    fn close_call(&mut self, output: &mut Output) {
        if let Some(OpenCall { block, arguments, .. }) = self.call.take() {
            if !arguments.is_null() {
                output.input(block, arguments.to_string());
            }
            output.end(block);
        }
    }
}

impl Counts {
    fn image_tokens(&self) -> Option<u64> {
        let mut details = self.candidates_tokens_details.iter().flatten();
        details.find(|it| it["modality"] == "IMAGE")?["tokenCount"].as_u64()
    }

    fn usage(&self) -> Usage {
        let sum = |a: Option<u64>, b: Option<u64>| a.unwrap_or(0).saturating_add(b.unwrap_or(0));
        let mut usage = Usage::new(
            sum(self.prompt_token_count, self.tool_use_prompt_token_count),
            sum(self.candidates_token_count, self.thoughts_token_count),
        );
        usage.cache_read_tokens = self.cached_content_token_count.unwrap_or(0);
        usage.reasoning_tokens = self.thoughts_token_count.unwrap_or(0);
        usage
    }
}

fn finish(reason: &str, message: &str) -> Result<Option<Finish>, Fault> {
    let gave_up =
        |kind| Err(Fault::GaveUp(kind, format!("its finish reason is {reason}. {message}")));
    Ok(Some(match reason.trim_start_matches("IMAGE_") {
        "" | "FINISH_REASON_UNSPECIFIED" => return Ok(None),
        "MAX_TOKENS" | "CONTINUATION" => Finish::Length,
        "SAFETY"
        | "RECITATION"
        | "LANGUAGE"
        | "BLOCKLIST"
        | "PROHIBITED_CONTENT"
        | "SPII"
        | "MODEL_ARMOR"
        | "ESCALATION"
        | "PUP_LIMITED_DISABLED" => Finish::Refusal,
        "MALFORMED_FUNCTION_CALL"
        | "MALFORMED_RESPONSE"
        | "UNEXPECTED_TOOL_CALL"
        | "TOO_MANY_TOOL_CALLS" => {
            return gave_up(ModelErrorKind::InvalidResponse);
        }
        "MISSING_THOUGHT_SIGNATURE" => return gave_up(ModelErrorKind::InvalidRequest),
        _ => Finish::Stop,
    }))
}
