//! The AI SDK's UI message stream.
//!
//! A UI message holds more than our events do: the order and ids of its parts, provider metadata,
//! the signatures of approvals. So each chunk that is not a delta is also logged as it came, and
//! the [`Encoder`] gives the same chunks back, to a page or for the endpoint's next request.

mod decode;
mod encode;
mod fold;
mod input;
mod request;
mod sources;

use runstream_protocol::Data;
use serde_json::{Value, json};

pub(crate) use decode::decoder;
pub use encode::Encoder;
pub use fold::MessageFold;
pub use input::{Sent, from_ui_message, to_ui_message, ui_parts};
pub(crate) use request::request;
pub use sources::{citation, source_chunk};

/// The format's name, in a configuration and in a log.
pub const FORMAT: &str = "ai-sdk";

/// The parts whose text comes in deltas.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum BlockKind {
    /// A part of the answer.
    Text,
    /// A part of the thinking.
    Reasoning,
}

impl BlockKind {
    /// The kind and the phase (`start`, `delta` or `end`) that a chunk's type names.
    fn of_chunk(kind: &str) -> Option<(Self, &str)> {
        match kind.split_once('-')? {
            ("text", phase @ ("start" | "delta" | "end")) => Some((Self::Text, phase)),
            ("reasoning", phase @ ("start" | "delta" | "end")) => Some((Self::Reasoning, phase)),
            _ => None,
        }
    }

    fn name(self) -> &'static str {
        match self {
            Self::Text => "text",
            Self::Reasoning => "reasoning",
        }
    }

    fn chunk(self, phase: &str, id: &str) -> Value {
        json!({"type": format!("{}-{phase}", self.name()), "id": id})
    }
}

/// Data as a `data-NAME` chunk, which is also its part. An echo has none.
pub fn data_chunk(data: &Data) -> Option<Value> {
    if data.echo {
        return None;
    }
    let mut chunk = json!({"type": format!("data-{}", data.name), "data": data.value});
    if let Some(id) = &data.id {
        chunk["id"] = id.as_str().into();
    }
    if data.transient {
        chunk["transient"] = true.into();
    }
    Some(chunk)
}

/// A chunk or part that has no event of ours. A `data-NAME` is one that every format has.
fn to_data(mut chunk: Value) -> Data {
    let kind = type_of(&chunk).to_owned();
    let Some(name) = kind.strip_prefix("data-") else {
        let mut data = Data::new(kind, chunk);
        data.format = Some(FORMAT.into());
        return data;
    };
    let mut data = Data::new(name, chunk["data"].take());
    data.id = chunk["id"].as_str().map(str::to_owned);
    data.transient = chunk["transient"] == true;
    data
}

/// A chunk that only this format reads, because our own events say what it means.
fn to_echo(chunk: Value) -> Data {
    let mut data = to_data(chunk);
    data.echo = true;
    data
}

fn is_own(data: &Data) -> bool {
    data.format.as_deref() == Some(FORMAT)
}

fn type_of(chunk: &Value) -> &str {
    chunk["type"].as_str().unwrap_or_default()
}

/// A tool's output as a UI part holds it: parsed, if it is a JSON object or array.
pub fn tool_output(text: &str) -> Value {
    let parsed = serde_json::from_str::<Value>(text).ok();
    parsed.filter(|it| it.is_object() || it.is_array()).unwrap_or_else(|| text.into())
}
