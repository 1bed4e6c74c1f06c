//! Gemini's own tools and images, and the metadata that says what its text rests on.

use runstream_agent::Span;
use runstream_protocol::{File, ProviderToolResult, Source};
use serde_json::{Value, json};

use crate::wire::{
    Output,
    json::{count, list, string},
    output::{UNSENT, findings, provider_call, unsent},
};

/// The metadata comes in pieces, mostly after the text, so it waits for the end of the response.
#[derive(Default)]
pub(super) struct Grounding {
    chunks: Vec<Value>,
    supports: Vec<Value>,
    queries: Vec<Value>,
    recitations: Vec<Value>,
    /// The HTML of the search suggestions that Google asks to have shown.
    suggestions: Value,
    fetched: Vec<Value>,
    /// The tools whose calls have come as parts, and need not be worked out from the metadata.
    shown: Vec<String>,
}

/// A later list may repeat the earlier ones, or hold only what is new.
fn add(all: &mut Vec<Value>, more: &Value) {
    let more = list(more);
    all.extend_from_slice(more.strip_prefix(all.as_slice()).unwrap_or(more));
}

fn tool_of(call: &Value) -> String {
    match string(&call["toolType"]) {
        "URL_CONTEXT" => "web_fetch".into(),
        kind if kind.starts_with("GOOGLE_SEARCH") => "web_search".into(),
        kind => kind.to_ascii_lowercase(),
    }
}

fn source_of(chunk: &Value) -> Source {
    let fields = chunk.as_object().and_then(|kinds| kinds.values().next()).unwrap_or(chunk);
    let url = fields["uri"].as_str().unwrap_or(string(&fields["sourceUri"]));
    Source::new(url, string(&fields["title"]), string(&fields["text"]))
}

/// Places are bytes, and a 0 is left out. They do not always count from the start of the response,
/// so the words themselves decide where those are given.
fn span_of(segment: &Value) -> Span {
    let at = |field: &str| count(&segment[field]).unwrap_or(0) as usize;
    match (segment["text"].as_str(), at("startIndex"), at("endIndex")) {
        (Some(text), near, _) => Span::Words { text: text.into(), near },
        (None, _, 0) => Span::All,
        (None, start, end) => Span::Bytes(start..end),
    }
}

impl Grounding {
    /// Gives out a part that is no text and no call of the agent's.
    pub(super) fn part(&mut self, part: &Value, output: &mut Output) {
        let (id, whole) = (|it: &Value| string(&it["id"]).to_owned(), || part.clone());
        if let Some(code) = part.get("executableCode") {
            let arguments = json!({"code": code["code"]});
            output.part(provider_call(&id(code), "code_execution", arguments), whole());
        } else if let Some(ran) = part.get("codeExecutionResult") {
            let (said, failed) = (string(&ran["output"]), ran["outcome"] != "OUTCOME_OK");
            output.part(ProviderToolResult::new(id(ran), "code_execution", said, failed), whole());
        } else if let Some(call) = part.get("toolCall") {
            self.shown.push(tool_of(call));
            output.part(provider_call(&id(call), &tool_of(call), call["args"].clone()), whole());
        } else if let Some(response) = part.get("toolResponse") {
            output.part(findings(&id(response), &tool_of(response), Vec::new()), whole());
        } else if let Some(blob) = part.get("inlineData").filter(|_| part["thought"] != true) {
            let file = File::new(string(&blob["mimeType"]), string(&blob["data"]));
            output.part(file, json!({"thoughtSignature": part["thoughtSignature"]}));
        } else {
            output.opaque(whole());
        }
    }

    pub(super) fn pages_read(&mut self, metadata: &Value, output: &mut Output) {
        for page in list(&metadata["urlMetadata"]) {
            if self.fetched.contains(page) || self.shown.iter().any(|tool| tool == "web_fetch") {
                continue;
            }
            self.fetched.push(page.clone());
            let (url, status) =
                (string(&page["retrievedUrl"]), string(&page["urlRetrievalStatus"]));
            let result = match status.ends_with("SUCCESS") {
                true => findings("", "web_fetch", vec![Source::new(url, "", "")]),
                false => ProviderToolResult::new("", "web_fetch", status, true),
            };
            output.ran(json!({"url": url}), result, unsent());
        }
    }

    pub(super) fn grounded(&mut self, mut metadata: Value, output: &mut Output) {
        add(&mut self.chunks, &metadata["groundingChunks"]);
        add(&mut self.supports, &metadata["groundingSupports"]);
        add(&mut self.queries, &metadata["webSearchQueries"]);
        if let Some(suggestions) = metadata.get_mut("searchEntryPoint") {
            self.suggestions = suggestions.take();
        }
        output.extras.web_searches = self.queries.len() as u64;
    }

    /// Vertex AI has another name for the list.
    pub(super) fn recited(&mut self, metadata: &Value) {
        add(
            &mut self.recitations,
            metadata.get("citations").unwrap_or(&metadata["citationSources"]),
        );
    }

    pub(super) fn flush(self, output: &mut Output) {
        let sources: Vec<_> = self.chunks.iter().map(source_of).collect();
        for support in &self.supports {
            let numbers = list(&support["groundingChunkIndices"]).iter().filter_map(count);
            for source in numbers.filter_map(|number| sources.get(number as usize)) {
                output.cite(source.clone(), span_of(&support["segment"]));
            }
        }
        if self.supports.is_empty() {
            sources.iter().for_each(|source| output.cite(source.clone(), Span::All));
        }
        for recited in &self.recitations {
            let source = Source::new(string(&recited["uri"]), string(&recited["title"]), "");
            output.cite(source, span_of(recited));
        }
        if !self.queries.is_empty() && !self.shown.iter().any(|tool| tool == "web_search") {
            let kept = json!({UNSENT: true, "searchEntryPoint": self.suggestions});
            output.ran(json!({"queries": self.queries}), findings("", "web_search", sources), kept);
        }
    }
}
