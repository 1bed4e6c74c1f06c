//! Sources, files and calls that a model's provider ran, in the shapes of OpenAI's hosted tools.

use runstream_protocol::{File, ProviderToolCall, ProviderToolResult, Source};
use serde_json::{Value, json};

use crate::formats::openai::common::{place, url_citation};

/// The counts are as for [`url_citation`].
pub(super) fn annotation(source: &Source, said: usize, whole: usize) -> Value {
    let Some(mut citation) = url_citation(source, said, whole) else {
        let (_, index) = place(source, said, whole);
        return json!({"type": "file_citation", "file_id": "", "filename": source.label(), "index": index});
    };
    citation["type"] = "url_citation".into();
    citation
}

/// The item for a call, without its id, if the format has a kind for it.
pub(super) fn item(call: &ProviderToolCall, result: &ProviderToolResult) -> Option<Value> {
    let given = &call.arguments;
    let first = |names: &[&str]| names.iter().find_map(|name| given.pointer(name)?.as_str());
    let mut item = match call.tool.as_str() {
        "web_search" | "web_fetch" => {
            let links = result.sources.iter().filter_map(Source::link);
            let sources: Vec<_> = links.map(|url| json!({"type": "url", "url": url})).collect();
            let action = match (first(&["/query", "/queries/0"]), first(&["/url", "/urls/0"])) {
                (None, Some(url)) => json!({"type": "open_page", "url": url}),
                (query, _) => {
                    json!({"type": "search", "query": query.unwrap_or(""), "sources": sources})
                }
            };
            json!({"type": "web_search_call", "action": action})
        }
        "code_execution" => json!({
            "type": "code_interpreter_call",
            "container_id": "",
            "code": first(&["/code", "/command", "/snippet", "/input"]),
            "outputs": [{"type": "logs", "logs": result.output}],
        }),
        "image_generation" if result.is_error => {
            json!({"type": "image_generation_call", "result": null})
        }
        _ => return None,
    };
    item["status"] = if result.is_error { "failed" } else { "completed" }.into();
    Some(item)
}

/// Only an image has a place in a response.
pub(super) fn image_item(file: &File) -> Option<Value> {
    let format = file.media_type.strip_prefix("image/")?.trim_end_matches("+xml");
    Some(json!({
        "type": "image_generation_call", "status": "completed", "output_format": format, "result": file.data,
    }))
}
