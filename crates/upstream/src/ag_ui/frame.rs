//! What frames have in common, and how one is kept in the log.

use runstream_protocol::{Data, Message, PartKind};
use serde_json::{Value, json};

use crate::{Format, decode::Fault};

/// The format's name, in data and in provider data.
pub const FORMAT: &str = Format::AgUi.name();

/// The name of transient data that holds more fields of the next frame. They are bulky, and only
/// a page needs them.
pub const EXTRAS: &str = "extras";

/// The name of data which says that the agent keeps a checkpoint of each thread. It is no frame.
pub const CHECKPOINTED: &str = "checkpointed";

/// A field of a frame or a message. It is empty unless it is a string.
pub fn text<'a>(object: &'a Value, name: &str) -> &'a str {
    object[name].as_str().unwrap_or_default()
}

pub(super) fn required<'a>(frame: &'a Value, name: &str) -> Result<&'a str, Fault> {
    frame[name].as_str().ok_or_else(|| Fault::Malformed(format!("`{name}` is not a string")))
}

pub(super) fn remove(object: &mut Value, name: &str) -> Option<Value> {
    object.as_object_mut()?.shift_remove(name).filter(|value| !value.is_null())
}

/// Something that one frame opens and another closes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Span {
    /// The type of the frame that opens it.
    pub start: &'static str,
    /// The type of the frames that carry its deltas, if it has any.
    pub content: &'static str,
    /// The type of the frame that closes it.
    pub end: &'static str,
    /// The field that names it.
    pub id: &'static str,
}

impl Span {
    /// A text message.
    pub const TEXT: Self =
        Self::new("TEXT_MESSAGE_START", "TEXT_MESSAGE_CONTENT", "TEXT_MESSAGE_END", "messageId");
    /// A reasoning message.
    pub const REASONING: Self = Self::new(
        "REASONING_MESSAGE_START",
        "REASONING_MESSAGE_CONTENT",
        "REASONING_MESSAGE_END",
        "messageId",
    );
    /// A tool call.
    pub const CALL: Self =
        Self::new("TOOL_CALL_START", "TOOL_CALL_ARGS", "TOOL_CALL_END", "toolCallId");
    pub(super) const THOUGHT: Self = Self::new("REASONING_START", "", "REASONING_END", "messageId");
    const STEP: Self = Self::new("STEP_STARTED", "", "STEP_FINISHED", "stepName");
    /// A sub-agent's work.
    pub const SUBAGENT: Self =
        Self::new("SUBAGENT_STARTED", "", "SUBAGENT_FINISHED", "subagentRunId");

    const fn new(
        start: &'static str,
        content: &'static str,
        end: &'static str,
        id: &'static str,
    ) -> Self {
        Self { start, content, end, id }
    }

    /// The span that a frame of this type opens, continues or closes.
    pub fn of(kind: &str) -> Option<Self> {
        let kind = if kind == "SUBAGENT_ERROR" { Self::SUBAGENT.end } else { kind };
        let all =
            [Self::TEXT, Self::REASONING, Self::CALL, Self::THOUGHT, Self::STEP, Self::SUBAGENT];
        all.into_iter()
            .find(|it| !kind.is_empty() && [it.start, it.content, it.end].contains(&kind))
    }

    /// The frame that carries a delta.
    pub fn delta(self, id: &str, delta: &str) -> Value {
        json!({"type": self.content, self.id: id, "delta": delta})
    }

    /// The frame that closes what `start` opened.
    pub fn closing(self, start: &Value) -> Value {
        let mut frame = json!({"type": self.end, self.id: start[self.id]});
        if let Some(subagent) = start.get("subagentRunId") {
            frame["subagentRunId"] = subagent.clone();
        }
        frame
    }
}

/// A frame that has no event of ours.
pub(super) fn kept(frame: Value) -> Data {
    let mut data = Data::new(text(&frame, "type").to_owned(), frame);
    data.format = Some(FORMAT.into());
    data
}

/// A frame that readers of other formats do not need.
pub(super) fn echo(frame: Value) -> Data {
    let mut data = kept(frame);
    data.echo = true;
    data
}

/// The frame that some data holds, if it is one of this format.
pub fn frame_of(data: &Data) -> Option<&Value> {
    (data.format.as_deref() == Some(FORMAT) && data.value.is_object()).then_some(&data.value)
}

pub(super) fn data_in(message: &Message) -> impl Iterator<Item = &Data> {
    message.parts.iter().filter_map(|part| match &part.kind {
        PartKind::Data(data) => Some(&**data),
        _ => None,
    })
}
