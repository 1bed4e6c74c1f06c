//! The blocks of tools that Anthropic runs, and the citations of what they found.

use runstream_agent::Span;
use runstream_protocol::{ProviderToolResult, Source};
use serde_json::Value;

use crate::wire::{
    Output,
    json::{list, string},
    output::provider_call,
};

#[derive(Default)]
pub(super) struct ServerTools {
    /// The id and tool of each call so far.
    calls: Vec<(String, String)>,
    /// The pages that have been read. A citation names one only by its title.
    fetched: Vec<Source>,
}

fn common_name(tool: &str) -> &str {
    if tool.ends_with("code_execution") { "code_execution" } else { tool }
}

impl ServerTools {
    /// Gives out a whole block that is no text, thinking or call of the agent's.
    pub(super) fn block(&mut self, block: Value, output: &mut Output) {
        let kind = string(&block["type"]);
        if kind.ends_with("_tool_use") {
            let (id, tool) = (string(&block["id"]), common_name(string(&block["name"])));
            self.calls.push((id.into(), tool.into()));
            output.part(provider_call(id, tool, block["input"].clone()), block);
        } else if let Some(tool) = kind.strip_suffix("_tool_result") {
            let id = string(&block["tool_use_id"]);
            let called = self.calls.iter().rfind(|call| call.0 == id);
            let result = result(id, called.map_or(common_name(tool), |call| &call.1), &block);
            if tool == "web_fetch" {
                self.fetched.extend_from_slice(&result.sources);
            }
            output.part(result, block);
        } else {
            output.opaque(block);
        }
    }

    /// Cites these for the text since the byte `from`, and gives those that go back with it. Any
    /// other counts the documents of a request, and the next may have other ones.
    pub(super) fn cite(&self, from: usize, mut all: Vec<Value>, output: &mut Output) -> Vec<Value> {
        for citation in &all {
            let first = |fields: [&str; 2]| fields.iter().find_map(|it| citation[it].as_str());
            let title = first(["title", "document_title"]);
            let mut pages = self.fetched.iter().filter(|page| page.title.as_deref() == title);
            let page = pages.next().filter(|page| pages.all(|other| other.url == page.url));
            let url = first(["url", "source"]).or(page.and_then(|page| page.url.as_deref()));
            let (url, title) = (url.unwrap_or_default(), title.unwrap_or_default());
            let source = Source::new(url, title, string(&citation["cited_text"]));
            output.cite(source, Span::Bytes(from..output.said));
        }
        all.retain(|citation| citation["encrypted_index"].is_string() && from < output.said);
        all
    }
}

fn result(id: &str, tool: &str, block: &Value) -> ProviderToolResult {
    let (content, page) = (&block["content"], &block["content"]["content"]);
    let page_text = Some(&page["source"]).filter(|it| it["type"] == "text").map(|it| &it["data"]);
    let texts = ["error_code", "error_message", "stdout", "stderr"].map(|field| &content[field]);
    let texts = texts.into_iter().chain([content, page]).chain(page_text);
    let texts = texts.chain(list(content).iter().map(|item| &item["text"])).map(string);
    let output = texts.filter(|text| !text.is_empty()).collect::<Vec<_>>().join("\n");
    let is_error = block["is_error"] == true
        || string(&content["type"]).ends_with("_error")
        || content["return_code"].as_i64().is_some_and(|code| code != 0);
    let mut result = ProviderToolResult::new(id, tool, output, is_error);
    let found = list(content).iter().map(|item| (item, item)).chain([(content, page)]);
    result.sources.extend(found.filter_map(|(item, titled)| {
        Some(Source::new(item["url"].as_str()?, string(&titled["title"]), ""))
    }));
    result
}
