use runstream_agent::ModelErrorKind;
use runstream_protocol::Finish;
use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};

use super::{
    calls::{Calls, Fragment},
    place,
    sources::{self, Sources},
    think::{Span, ThinkTags},
};
use crate::wire::{
    Decoder, Fault, Flow, Output,
    json::{Alternative, Content, First, Str, count, list, string, value},
    openai,
    output::Prose,
    pattern::{Match, Pattern},
};

/// A field that most chunks lack. Serde moves a chunk many times, which is cheap only if it is small.
type Rare<T> = Option<Box<T>>;

#[derive(Deserialize)]
struct Chunk<'a> {
    #[serde(default, borrow)]
    choices: First<Choice<'a>>,
    usage: Rare<&'a RawValue>,
    x_groq: Rare<&'a RawValue>,
    citations: Rare<&'a RawValue>,
    search_results: Rare<&'a RawValue>,
    error: Rare<&'a RawValue>,
}

/// The field of a delta that holds its text.
#[derive(Clone, Copy)]
enum Field {
    Content,
    Reasoning { place: &'static str },
    Arguments { index: Option<i64> },
}

impl Chunk<'_> {
    /// Its text, if it says nothing else.
    fn only_text(&self) -> Option<(&str, Field)> {
        let Self {
            choices,
            usage: None,
            x_groq: None,
            citations: None,
            search_results: None,
            error: None,
        } = self
        else {
            return None;
        };
        let Choice { delta: Some(delta), finish_reason: None, error: None, .. } =
            choices.0.as_ref()?
        else {
            return None;
        };
        let Delta {
            content: Content::Text(content),
            refusal: None,
            reasoning_content,
            reasoning,
            reasoning_details: None,
            tool_calls,
            annotations: None,
            images: None,
            executed_tools: None,
        } = delta
        else {
            return None;
        };
        match (reasoning_content, reasoning, tool_calls.as_deref().map(Vec::as_slice)) {
            (None, None, None) => Some((content, Field::Content)),
            _ if !content.is_empty() => None,
            (Some(text), None, None) => {
                Some((text, Field::Reasoning { place: place::REASONING_CONTENT }))
            }
            (None, Some(text), None) => Some((text, Field::Reasoning { place: place::REASONING })),
            (None, None, Some([call])) => {
                Some((call.only_arguments()?, Field::Arguments { index: call.index }))
            }
            _ => None,
        }
    }
}

/// Has a `delta` in a stream. The `message` of a whole response is read apart, since some streams
/// repeat all their text in it.
#[derive(Deserialize)]
struct Choice<'a> {
    index: Option<u64>,
    #[serde(borrow)]
    delta: Option<Delta<'a>>,
    message: Rare<&'a RawValue>,
    finish_reason: Rare<Str<'a>>,
    native_finish_reason: Rare<Str<'a>>,
    error: Rare<&'a RawValue>,
}

impl Alternative for Choice<'_> {
    fn index(&self) -> Option<u64> {
        self.index
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Delta<'a> {
    #[serde(borrow)]
    content: Content<'a, Value>,
    refusal: Rare<Str<'a>>,
    reasoning_content: Rare<Str<'a>>,
    reasoning: Rare<Str<'a>>,
    reasoning_details: Rare<Vec<Value>>,
    tool_calls: Rare<Vec<Fragment<'a>>>,
    annotations: Rare<Value>,
    images: Rare<Value>,
    executed_tools: Rare<Value>,
}

fn filled(text: Rare<Str<'_>>) -> Option<String> {
    text?.filled()
}

#[derive(Default)]
pub(crate) struct ChatDecoder {
    pattern: Pattern<Field>,
    prose: Prose,
    tags: ThinkTags,
    calls: Calls,
    /// OpenRouter's signed and encrypted reasoning, and the block that carries it.
    details: Option<(usize, Vec<Value>)>,
    sources: Option<Box<Sources>>,
    refused: bool,
}

impl Decoder for ChatDecoder {
    fn familiar_event(&mut self, data: &[u8], output: &mut Output) -> bool {
        let Some(Match { meaning, text, .. }) = self.pattern.read(data) else { return false };
        match meaning {
            Field::Content => self.content(text, output),
            Field::Reasoning { .. } if text.is_empty() => {}
            Field::Reasoning { place } => drop(think(&mut self.prose, text, place, output)),
            Field::Arguments { index } => self.call(Fragment::at(index), text, output),
        }
        true
    }

    fn event(&mut self, data: &str, output: &mut Output) -> Result<Flow, Fault> {
        if data == "[DONE]" {
            output.finish.get_or_insert(Finish::Stop);
            return Ok(Flow::End);
        }
        let chunk: Chunk<'_> = serde_json::from_str(data)?;
        if let Some((text, field)) = chunk.only_text() {
            self.pattern.learn(data, text, field);
        }
        self.chunk(chunk, output).map(|()| Flow::More)
    }

    fn document(&mut self, body: &str, output: &mut Output) -> Result<(), Fault> {
        let mut chunk: Chunk<'_> = serde_json::from_str(body)?;
        if let Some(choice) = &mut chunk.choices.0
            && let Some(message) = choice.message.take()
        {
            let mut message: Delta<'_> = serde_json::from_str(message.get())?;
            for (call, index) in
                message.tool_calls.iter_mut().flat_map(|calls| calls.iter_mut()).zip(0..)
            {
                call.index = Some(index);
            }
            choice.delta = Some(message);
            output.finish = Some(Finish::Stop);
        }
        self.chunk(chunk, output)
    }

    fn flush(&mut self, output: &mut Output) {
        self.release_held_text(output);
        self.sources.take().into_iter().for_each(|sources| sources.flush(output));
        self.calls.flush(output);
        if let Some((block, details)) = self.details.take() {
            output.data(block, json!({"in": place::DETAILS, "details": details}));
        }
        if self.refused && output.finish == Some(Finish::Stop) {
            output.finish = Some(Finish::Refusal);
        }
    }
}

impl ChatDecoder {
    fn chunk(&mut self, chunk: Chunk<'_>, output: &mut Output) -> Result<(), Fault> {
        let mut outcome = Ok(());
        if let Some(results) = chunk.search_results {
            self.sources.get_or_insert_default().search_results(&value(Some(*results))?, output);
        }
        if let Some(citations) = chunk.citations {
            self.sources.get_or_insert_default().number(value(Some(*citations))?);
        }
        if let Some(choice) = chunk.choices.0 {
            if let Some(delta) = choice.delta {
                self.delta(delta, output)?;
            }
            outcome = Fault::check(choice.error.map(|error| *error));
            if let (Ok(()), Some(reason)) = (&outcome, filled(choice.finish_reason)) {
                let native = filled(choice.native_finish_reason).unwrap_or_default();
                outcome = finish(&reason, &native, output);
            }
        }
        if let Some(usage) = chunk.usage {
            let report = value(Some(*usage))?;
            let searches = count(&report["server_tool_use_details"]["web_search_requests"]);
            output.extras.web_searches = searches.unwrap_or(output.extras.web_searches);
            output.usage(openai::usage(&report));
        } else if let Some(groq) = chunk.x_groq {
            output.usage(openai::usage(&value(Some(*groq))?["usage"]));
        }
        Fault::check(chunk.error.map(|error| *error)).and(outcome)
    }

    fn delta(&mut self, delta: Delta<'_>, output: &mut Output) -> Result<(), Fault> {
        // A server may send the same reasoning in several fields.
        let in_field = filled(delta.reasoning_content).map(|text| (text, place::REASONING_CONTENT));
        let reasoning = in_field.or_else(|| Some((filled(delta.reasoning)?, place::REASONING)));
        match delta.reasoning_details.filter(|details| !details.is_empty()) {
            Some(details) => self.details(*details, reasoning.map(|(text, _)| text), output),
            None => {
                if let Some((text, place)) = reasoning {
                    think(&mut self.prose, text, place, output);
                }
            }
        }
        for call in delta.executed_tools.iter().flat_map(|calls| list(calls)) {
            self.release_held_text(output);
            self.prose.close(output);
            self.sources.get_or_insert_default().executed_tool(call, output);
        }
        match delta.content {
            Content::Text(text) => self.content(text.into_string(), output),
            Content::List(parts) => parts.iter().for_each(|part| self.content_part(part, output)),
        }
        if let Some(annotations) = delta.annotations {
            self.sources.get_or_insert_default().annotate(&annotations);
        }
        delta
            .images
            .iter()
            .flat_map(|images| list(images))
            .for_each(|it| sources::image(it, output));
        if let Some(text) = filled(delta.refusal) {
            self.refused = true;
            self.prose.text(text, output);
        }
        for fragment in delta.tool_calls.into_iter().flat_map(|calls| *calls) {
            let arguments = fragment.arguments()?;
            self.call(fragment, arguments, output);
        }
        Ok(())
    }

    fn call(&mut self, fragment: Fragment<'_>, arguments: String, output: &mut Output) {
        self.release_held_text(output);
        self.prose.close(output);
        self.calls.push(fragment, arguments, output);
    }

    fn content(&mut self, text: String, output: &mut Output) {
        if !text.is_empty() {
            self.tags.push(text, |span| say(&mut self.prose, span, output));
        }
    }

    fn content_part(&mut self, part: &Value, output: &mut Output) {
        let thinking = &part["thinking"];
        let pieces = list(thinking).iter().map(|piece| string(&piece["text"]));
        let thought: String = pieces.chain([string(thinking)]).collect();
        if !thought.is_empty() {
            think(&mut self.prose, thought, place::CONTENT, output);
        }
        self.content(string(&part["text"]).to_owned(), output);
    }

    fn details(&mut self, fragments: Vec<Value>, text: Option<String>, output: &mut Output) {
        let text = text.unwrap_or_else(|| {
            fragments
                .iter()
                .flat_map(|detail| [string(&detail["text"]), string(&detail["summary"])])
                .collect()
        });
        if !text.is_empty() || self.details.is_none() {
            let block = think(&mut self.prose, text, place::DETAILS, output);
            self.details.get_or_insert((block, Vec::new()));
        }
        fragments
            .iter()
            .for_each(|fragment| sources::call_in_detail(fragment, &mut self.prose, output));
        if let Some((_, details)) = &mut self.details {
            fragments.into_iter().for_each(|fragment| add_detail(details, fragment));
        }
    }

    fn release_held_text(&mut self, output: &mut Output) {
        if let Some(span) = self.tags.flush() {
            say(&mut self.prose, span, output);
        }
    }
}

fn say(prose: &mut Prose, span: Span, output: &mut Output) {
    match span {
        Span::Text(text) => prose.text(text, output),
        Span::Thought(text) => think(prose, text, place::TAGS, output),
    };
}

fn think(prose: &mut Prose, text: String, place: &str, output: &mut Output) -> usize {
    prose.reasoning(text, || json!({"in": place}), output)
}

/// Readable details stream in fragments and go back whole. A signature ends one.
fn add_detail(details: &mut Vec<Value>, fragment: Value) {
    let open = details.last_mut().filter(|last| {
        let same = last["type"] == fragment["type"] && last["index"] == fragment["index"];
        same && last.get("data").or(last.get("tool_name")).is_none()
            && string(&last["signature"]).is_empty()
    });
    match (open, fragment) {
        (Some(Value::Object(detail)), Value::Object(fields)) => {
            for (name, value) in fields.into_iter().filter(|(_, value)| !value.is_null()) {
                match detail.get_mut(&name) {
                    Some(Value::String(text)) if name == "text" || name == "summary" => {
                        text.push_str(string(&value));
                    }
                    _ => drop(detail.insert(name, value)),
                }
            }
        }
        (_, fragment) => details.push(fragment),
    }
}

fn finish(reason: &str, native: &str, output: &mut Output) -> Result<(), Fault> {
    let is_limit = |reason: &str| {
        let limits = ["length", "model_length", "max_tokens", "max_output_tokens"];
        limits.iter().any(|limit| limit.eq_ignore_ascii_case(reason))
    };
    let finish = match reason {
        "error" | "network_error" | "insufficient_system_resource" | "abort" => {
            return Err(Fault::GaveUp(
                ModelErrorKind::Server,
                format!("its finish reason is {reason}"),
            ));
        }
        // OpenRouter calls a cut call `tool_calls`.
        _ if is_limit(reason) || is_limit(native) => Finish::Length,
        "content_filter" | "refusal" | "sensitive" => Finish::Refusal,
        _ => Finish::Stop,
    };
    // A closing chunk may say `stop` after the real reason.
    output.finish = output.finish.filter(|earlier| *earlier != Finish::Stop).or(Some(finish));
    Ok(())
}
