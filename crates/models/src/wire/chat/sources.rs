//! What vendors add to Chat Completions for citations, images and tools of their own.

use runstream_agent::Span;
use runstream_protocol::{File, ProviderToolResult, Source};
use serde_json::{Value, json};

use crate::wire::{
    Output,
    json::{count, list, string},
    openai,
    output::{Prose, findings, provider_call, unsent},
};

/// Citations may come before their text, so they wait for the end of the response.
#[derive(Default)]
pub(super) struct Sources {
    annotations: Vec<Value>,
    /// Perplexity's latest lists: the addresses that `[1]`, `[2]`… stand for, and what it found.
    numbered: Value,
    found: Vec<Source>,
    /// Groq's calls that have been given out, by index, and whether their results have too.
    executed: Vec<(Option<u64>, bool)>,
}

fn pages(found: &Value) -> Vec<Source> {
    list(found).iter().map(|it| Source::new(string(&it["url"]), string(&it["title"]), "")).collect()
}

fn arguments(call: &Value) -> Value {
    let written = string(&call["arguments"]);
    serde_json::from_str(written).ok().filter(Value::is_object).unwrap_or(json!({"input": written}))
}

impl Sources {
    pub(super) fn annotate(&mut self, annotations: &Value) {
        let cited = list(annotations).iter().filter(|it| it["type"] == "url_citation");
        self.annotations.extend(cited.cloned());
    }

    pub(super) fn number(&mut self, citations: Value) {
        self.numbered = citations;
    }

    /// The list comes again with every chunk.
    pub(super) fn search_results(&mut self, results: &Value, output: &mut Output) {
        let found = pages(results);
        if self.found.is_empty() && !found.is_empty() {
            output.ran(Value::Null, findings("", "web_search", found.clone()), unsent());
        }
        if !found.is_empty() {
            self.found = found;
        }
    }

    /// Groq sends a call as it begins, and again with its output.
    pub(super) fn executed_tool(&mut self, call: &Value, output: &mut Output) {
        let tool = match string(&call["type"]) {
            "search" | "browser_search" | "browser.search" => "web_search",
            "visit" | "browser.open" => "web_fetch",
            "python" | "code_interpreter" => "code_execution",
            other => other,
        };
        let index = count(&call["index"]);
        let known =
            self.executed.iter().rposition(|it| it.0 == index && (index.is_some() || !it.1));
        let place = known.unwrap_or_else(|| {
            output.extras.web_searches += u64::from(tool == "web_search");
            output.extras.containers |= u64::from(tool == "code_execution");
            output.part(provider_call("", tool, arguments(call)), Value::Null);
            self.executed.push((index, false));
            self.executed.len() - 1
        });
        let Some(said) = call["output"].as_str() else { return };
        if !std::mem::replace(&mut self.executed[place].1, true) {
            let mut result = ProviderToolResult::new("", tool, said, false);
            result.sources =
                [&call["search_results"]["results"], &call["browser_results"]].map(pages).concat();
            output.part(result, unsent());
            let charts = list(&call["code_results"]).iter().filter_map(|it| it["png"].as_str());
            charts.for_each(|chart| output.part(File::new("image/png", chart), Value::Null));
        }
    }

    pub(super) fn flush(self, output: &mut Output) {
        for (source, span) in self.annotations.iter().filter_map(|it| openai::citation(it, 0)) {
            output.cite(source, span);
        }
        for (url, number) in list(&self.numbered).iter().map(string).zip(1..) {
            let found = self.found.iter().find(|page| page.url.as_deref() == Some(url));
            let source = found.cloned().unwrap_or_else(|| Source::new(url, "", ""));
            output.cite(source, Span::Marks(format!("[{number}]")));
        }
    }
}

/// OpenRouter tells of a call among the details of reasoning, which take it back too.
pub(super) fn call_in_detail(detail: &Value, prose: &mut Prose, output: &mut Output) {
    if detail["type"] == "reasoning.server_tool_call" {
        prose.close(output);
        let tool = string(&detail["tool_name"]).trim_start_matches("openrouter:");
        let result = ProviderToolResult::new("", tool, string(&detail["result"]), false);
        output.ran(arguments(detail), result, unsent());
    }
}

pub(super) fn image(image: &Value, output: &mut Output) {
    if let Some(file) = File::from_data_url(string(&image["image_url"]["url"])) {
        output.part(file, Value::Null);
    }
}
