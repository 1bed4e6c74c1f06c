//! The blocks of tools that Bedrock runs, its images, and its citations.

use base64::{Engine, engine::general_purpose::STANDARD};
use runstream_agent::Span;
use runstream_protocol::{File, ProviderToolResult, Source};
use serde_json::{Value, json};

use crate::wire::{
    Output,
    json::{list, string},
    output::{provider_call, unsent},
};

pub(in crate::wire) const GROUNDING: &str = "nova_grounding";
pub(in crate::wire) const INTERPRETER: &str = "nova_code_interpreter";

/// A block that is given out only once it is whole.
pub(super) enum Whole {
    Call { call: Value, input: String },
    Result(Value),
    Image { format: String, bytes: Vec<u8> },
}

impl Whole {
    /// From the start of a block in a stream, or from a block of a whole response.
    pub(super) fn begin(block: &Value) -> Option<Self> {
        if block["toolUse"]["type"] == "server_tool_use" {
            return Some(Self::Call { call: block["toolUse"].clone(), input: String::new() });
        } else if block["toolResult"].is_object() {
            return Some(Self::Result(block["toolResult"].clone()));
        }
        let format = block["image"]["format"].as_str()?.to_owned();
        let mut image = Self::Image { format, bytes: Vec::new() };
        image.add("", &Value::Null, &block["image"]);
        Some(image)
    }

    /// Takes the fields of a delta.
    pub(super) fn add(&mut self, more_input: &str, content: &Value, image: &Value) {
        match self {
            Self::Call { input, .. } => input.push_str(more_input),
            Self::Result(result) => match &mut result["content"] {
                Value::Array(all) => all.extend_from_slice(list(content)),
                none => *none = list(content).into(),
            },
            Self::Image { bytes, .. } => {
                bytes
                    .extend(STANDARD.decode(string(&image["source"]["bytes"])).unwrap_or_default());
            }
        }
    }

    pub(super) fn end(self, output: &mut Output) {
        match self {
            Self::Call { mut call, input } => {
                if call["input"].is_null() {
                    call["input"] = serde_json::from_str(&input).unwrap_or(json!({}));
                }
                let name = string(&call["name"]);
                output.extras.web_searches += u64::from(name == GROUNDING);
                let (id, arguments) = (string(&call["toolUseId"]), call["input"].clone());
                output.part(
                    provider_call(id, common_name(name), arguments),
                    data(name, "toolUse", &call),
                );
            }
            Self::Result(block) => {
                let name = string(&block["type"]).trim_end_matches("_result");
                output.part(result(common_name(name), &block), data(name, "toolResult", &block));
            }
            Self::Image { bytes, .. } if bytes.is_empty() => {}
            Self::Image { format, bytes } => {
                output.extras.images += 1;
                output.part(
                    File::new(format!("image/{format}"), STANDARD.encode(bytes)),
                    Value::Null,
                );
            }
        }
    }
}

fn common_name(tool: &str) -> &str {
    match tool {
        GROUNDING => "web_search",
        INTERPRETER => "code_execution",
        other => other,
    }
}

/// Only the interpreter's blocks go back. What a search found is hidden from us.
fn data(tool: &str, kind: &str, block: &Value) -> Value {
    if tool == INTERPRETER {
        json!({"type": INTERPRETER, "block": {kind: block}})
    } else {
        unsent()
    }
}

fn result(tool: &str, block: &Value) -> ProviderToolResult {
    let content = || list(&block["content"]).iter();
    let texts =
        content().flat_map(|it| [&it["text"], &it["json"]["stdOut"], &it["json"]["stdErr"]]);
    let texts: Vec<_> = texts.map(string).filter(|it| !["", "[HIDDEN]"].contains(it)).collect();
    let failed = block["status"] == "error" || content().any(|it| it["json"]["isError"] == true);
    ProviderToolResult::new(string(&block["toolUseId"]), tool, texts.join("\n"), failed)
}

/// A citation supports the text of its block. In a block with no text, it marks its place.
pub(super) fn cite(citations: &[Value], from: usize, output: &mut Output) {
    for citation in citations {
        let web = &citation["location"]["web"];
        let url = web["url"].as_str().unwrap_or(string(&citation["source"]));
        let title = citation["title"].as_str().unwrap_or(string(&web["domain"]));
        let quote: String =
            list(&citation["sourceContent"]).iter().map(|it| string(&it["text"])).collect();
        output.cite(Source::new(url, title, &quote), Span::Bytes(from..output.said));
    }
}
