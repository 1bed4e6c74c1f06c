//! A response's output items, and the numbered frames that build them up in a client.

use runstream_protocol::{InputRequest, RunId};
use serde_json::{Value, json};

use super::ids::item_id;

/// The frames that a reader has yet to be sent.
pub(super) struct Frames {
    /// The sequence number of the next frame.
    next: u64,
    /// Frames before this one are counted, and never made.
    wanted_from: u64,
    bytes: Vec<u8>,
}

impl Frames {
    pub(super) fn starting_at(wanted_from: u64) -> Self {
        Self { next: 0, wanted_from, bytes: Vec::new() }
    }

    pub(super) fn none() -> Self {
        Self::starting_at(u64::MAX)
    }

    pub(super) fn push(&mut self, kind: &str, fields: impl FnOnce() -> Value) {
        if self.next >= self.wanted_from {
            self.write(kind, self.next, fields());
        }
        self.next += 1;
    }

    /// A frame about this reading alone. It repeats the latest number, so that a client which
    /// resumes after it misses nothing.
    pub(super) fn push_unnumbered(&mut self, kind: &str, fields: Value) {
        self.write(kind, self.next.max(self.wanted_from).saturating_sub(1), fields);
    }

    pub(super) fn take(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.bytes)
    }

    fn write(&mut self, kind: &str, number: u64, mut frame: Value) {
        (frame["type"], frame["sequence_number"]) = (kind.into(), number.into());
        self.bytes.extend(["event: ", kind, "\ndata: "].into_iter().flat_map(str::bytes));
        // Writing to a vector cannot fail.
        let _ = serde_json::to_writer(&mut self.bytes, &frame);
        self.bytes.extend_from_slice(b"\n\n");
    }
}

/// The two kinds of item whose text comes in pieces.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Message,
    Reasoning,
}

impl Kind {
    fn item(self, id: &str, status: &str, parts: &[Value]) -> Value {
        match self {
            Self::Message => json!({
                "id": id, "type": "message", "status": status, "role": "assistant", "content": parts,
            }),
            Self::Reasoning => {
                json!({"id": id, "type": "reasoning", "status": status, "summary": parts})
            }
        }
    }

    fn part(self, text: &str) -> Value {
        match self {
            Self::Message => {
                json!({"type": "output_text", "text": text, "annotations": [], "logprobs": []})
            }
            Self::Reasoning => json!({"type": "summary_text", "text": text}),
        }
    }

    /// The frames that add its part, extend its text, end its text and end its part.
    fn frames(self) -> [&'static str; 4] {
        match self {
            Self::Message => [
                "response.content_part.added",
                "response.output_text.delta",
                "response.output_text.done",
                "response.content_part.done",
            ],
            Self::Reasoning => [
                "response.reasoning_summary_part.added",
                "response.reasoning_summary_text.delta",
                "response.reasoning_summary_text.done",
                "response.reasoning_summary_part.done",
            ],
        }
    }
}

/// The item whose text is still coming. It has one part.
struct Open {
    kind: Kind,
    id: String,
    index: usize,
    text: String,
}

impl Open {
    fn frame(&self, field: &str, value: Value) -> Value {
        let mut frame = json!({"item_id": self.id, "output_index": self.index});
        frame[if self.kind == Kind::Message { "content_index" } else { "summary_index" }] =
            0.into();
        if self.kind == Kind::Message && matches!(field, "delta" | "text") {
            frame["logprobs"] = json!([]);
        }
        frame[field] = value;
        frame
    }
}

/// Items follow one another: each is done before the next is added.
pub(super) struct Items {
    pub(super) frames: Frames,
    /// They go to the next message that ends, since sources often come before their text.
    pub(super) annotations: Vec<Value>,
    run: RunId,
    is_stored: bool,
    done: Vec<Value>,
    open: Option<Open>,
}

impl Items {
    pub(super) fn new(run: RunId, is_stored: bool, frames: Frames) -> Self {
        Self { frames, annotations: Vec::new(), run, is_stored, done: Vec::new(), open: None }
    }

    /// All of them, as they stand.
    pub(super) fn to_vec(&self) -> Vec<Value> {
        let open = self
            .open
            .as_ref()
            .map(|it| it.kind.item(&it.id, "in_progress", &[it.kind.part(&it.text)]));
        self.done.iter().cloned().chain(open).collect()
    }

    pub(super) fn is_open(&self, kind: Kind) -> bool {
        self.open.as_ref().is_some_and(|open| open.kind == kind)
    }

    /// The code points of the message that is open.
    pub(super) fn message_chars(&self) -> usize {
        let open = self.open.as_ref().filter(|open| open.kind == Kind::Message);
        open.map_or(0, |open| open.text.chars().count())
    }

    pub(super) fn append(&mut self, kind: Kind, text: &str) {
        let [part_added, delta, ..] = kind.frames();
        if !self.is_open(kind) {
            let id = self.next_id(if kind == Kind::Message { "msg" } else { "rs" });
            self.add(kind.item(&id, "in_progress", &[]));
            let open = Open { kind, id, index: self.done.len(), text: String::new() };
            self.frames.push(part_added, || open.frame("part", kind.part("")));
            self.open = Some(open);
        }
        if let Some(open) = &mut self.open {
            open.text.push_str(text);
            self.frames.push(delta, || open.frame("delta", text.into()));
        }
    }

    pub(super) fn close(&mut self, is_whole: bool) {
        let Some(open) = self.open.take() else { return };
        let [.., text_done, part_done] = open.kind.frames();
        let mut part = open.kind.part(&open.text);
        if open.kind == Kind::Message {
            for (index, annotation) in self.annotations.iter().enumerate() {
                self.frames.push("response.output_text.annotation.added", || {
                    let mut frame = open.frame("annotation", annotation.clone());
                    frame["annotation_index"] = index.into();
                    frame
                });
            }
            part["annotations"] = std::mem::take(&mut self.annotations).into();
        }
        self.frames.push(text_done, || open.frame("text", open.text.as_str().into()));
        self.frames.push(part_done, || open.frame("part", part.clone()));
        let status = if is_whole { "completed" } else { "incomplete" };
        self.finish(open.kind.item(&open.id, status, &[part]));
    }

    /// An item that comes whole.
    pub(super) fn relay(&mut self, mut item: Value) {
        item["id"] = self.next_id("item").into();
        self.add(item.clone());
        self.finish(item);
    }

    /// A call for the client to run.
    pub(super) fn function_call(&mut self, request: &InputRequest) {
        let item = json!({
            "id": self.next_id("fc"),
            "type": "function_call",
            "call_id": request.call_id,
            "name": request.tool,
        });
        let item = self.add_call(item, "function_call", &request.arguments, "completed");
        self.finish(item);
    }

    /// A call that the server has dealt with. The format knows such calls as those of an MCP server.
    pub(super) fn server_call(
        &mut self,
        (agent, tool): (&str, &str),
        arguments: &Value,
        result: Result<&str, &str>,
    ) {
        let item = json!({
            "id": self.next_id("mcp"), "type": "mcp_call", "server_label": agent, "name": tool,
        });
        let status = if result.is_ok() { "completed" } else { "failed" };
        let mut item = self.add_call(item, "mcp_call", arguments, status);
        let error = |why| json!({"type": "mcp_tool_execution_error", "content": why});
        (item["output"], item["error"]) = (result.ok().into(), result.err().map(error).into());
        let place = || json!({"item_id": item["id"], "output_index": self.done.len()});
        self.frames.push(&format!("response.mcp_call.{status}"), place);
        self.finish(item);
    }

    /// Sends the call and its arguments, and gives it with its final `status`.
    fn add_call(&mut self, mut item: Value, kind: &str, arguments: &Value, status: &str) -> Value {
        (item["arguments"], item["status"]) = ("".into(), "in_progress".into());
        self.add(item.clone());
        (item["arguments"], item["status"]) = (arguments.to_string().into(), status.into());
        for (stage, field) in [("delta", "delta"), ("done", "arguments")] {
            self.frames.push(&format!("response.{kind}_arguments.{stage}"), || {
                json!({"item_id": item["id"], "output_index": self.done.len(), field: item["arguments"]})
            });
        }
        item
    }

    /// Ends the open item, as the next one is about to be added.
    fn next_id(&mut self, prefix: &str) -> String {
        self.close(true);
        item_id(prefix, &self.run, self.done.len(), self.is_stored)
    }

    fn add(&mut self, item: Value) {
        let frame = || json!({"output_index": self.done.len(), "item": item});
        self.frames.push("response.output_item.added", frame);
    }

    fn finish(&mut self, item: Value) {
        let frame = || json!({"output_index": self.done.len(), "item": item});
        self.frames.push("response.output_item.done", frame);
        self.done.push(item);
    }
}
