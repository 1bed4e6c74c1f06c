use std::{collections::VecDeque, sync::Arc};

use runstream_agent::{ModelEvent, Span};
use runstream_protocol::{
    Finish, Part, ProviderData, ProviderToolCall, ProviderToolResult, Source, Usage,
};
use serde_json::{Value, json};

use crate::price::Extras;

/// Marks provider data that is kept with a part, and is no block of a later request.
pub(super) const UNSENT: &str = "unsent";

/// The data of a part that its own provider does not want back.
pub(super) fn unsent() -> Value {
    json!({UNSENT: true})
}

/// A call that the provider runs. Arguments that are no object count as none.
pub(super) fn provider_call(id: &str, tool: &str, arguments: Value) -> ProviderToolCall {
    ProviderToolCall::new(id, tool, if arguments.is_object() { arguments } else { json!({}) })
}

/// A result that is a list of what was found.
pub(super) fn findings(id: &str, tool: &str, sources: Vec<Source>) -> ProviderToolResult {
    let mut result = ProviderToolResult::new(id, tool, "", false);
    result.sources = sources;
    result
}

/// What a decoder has made of a response so far.
pub(crate) struct Output {
    pub(crate) events: VecDeque<ModelEvent>,
    /// Becomes an event only at the end, since an error may still follow.
    pub(crate) finish: Option<Finish>,
    /// The tokens to pay for, if they are more than the usage shows.
    pub(crate) billed: Option<Usage>,
    pub(crate) extras: Extras,
    pub(crate) usage: Usage,
    /// The extras when the usage was last given out, with a cost that includes them.
    priced: Extras,
    /// The bytes of answer text so far.
    pub(super) said: usize,
    origin: Arc<str>,
    blocks: usize,
}

impl Output {
    pub(crate) fn new(origin: Arc<str>) -> Self {
        Self {
            events: VecDeque::new(),
            finish: None,
            billed: None,
            extras: Extras::default(),
            priced: Extras::default(),
            said: 0,
            origin,
            blocks: 0,
            usage: Usage::default(),
        }
    }

    pub(super) fn new_block(&mut self) -> usize {
        self.blocks += 1;
        self.blocks - 1
    }

    pub(super) fn text(&mut self, block: usize, text: String) {
        self.said += text.len();
        self.events.push_back(ModelEvent::Text { block, text });
    }

    pub(super) fn reasoning(&mut self, block: usize, text: String) {
        self.events.push_back(ModelEvent::Reasoning { block, text });
    }

    /// Opens a call in a new block.
    pub(super) fn call(&mut self, tool: String) -> usize {
        let block = self.new_block();
        self.events.push_back(ModelEvent::ToolCall { block, tool });
        block
    }

    pub(super) fn input(&mut self, block: usize, text: String) {
        if !text.is_empty() {
            self.events.push_back(ModelEvent::ToolInput { block, text });
        }
    }

    /// Sets a block's provider data, without its null fields.
    pub(super) fn data(&mut self, block: usize, mut data: Value) {
        if let Value::Object(fields) = &mut data {
            fields.retain(|_, value| !value.is_null());
        }
        self.keep(block, data);
    }

    /// Adds a block that only the provider understands.
    pub(super) fn opaque(&mut self, data: Value) {
        let block = self.new_block();
        self.keep(block, data);
    }

    /// Adds a file, a call that the provider runs, or a result, with any data that is not null.
    pub(super) fn part(&mut self, part: impl Into<Part>, data: Value) {
        let mut part = part.into();
        part.provider = (!data.is_null()).then(|| ProviderData::new(&*self.origin, data));
        self.events.push_back(ModelEvent::Part(Box::new(part)));
    }

    /// Adds a call that is known only from its result.
    pub(super) fn ran(&mut self, arguments: Value, result: ProviderToolResult, data: Value) {
        self.part(provider_call(result.call_id.as_str(), &result.tool, arguments), Value::Null);
        self.part(result, data);
    }

    pub(super) fn cite(&mut self, source: Source, span: Span) {
        self.events.push_back(ModelEvent::Source { source: Box::new(source), span });
    }

    fn keep(&mut self, block: usize, data: Value) {
        let data = ProviderData::new(&*self.origin, data);
        self.events.push_back(ModelEvent::ProviderData { block, data });
    }

    pub(super) fn end(&mut self, block: usize) {
        self.events.push_back(ModelEvent::BlockEnd { block });
    }

    /// Nothing but zeros is no report: servers that do not count send them.
    pub(super) fn usage(&mut self, usage: Usage) {
        if (usage, self.extras) != (self.usage, self.priced) && usage.total_tokens() > 0 {
            (self.usage, self.priced) = (usage, self.extras);
            self.events.push_back(ModelEvent::Usage(usage));
        }
    }

    /// Makes one delta of each run of waiting deltas.
    pub(crate) fn join_deltas(&mut self) {
        use ModelEvent::{Reasoning, Text};
        for event in std::mem::take(&mut self.events) {
            match (self.events.back_mut(), &event) {
                (Some(Text { block, text }), Text { block: next, text: more })
                | (Some(Reasoning { block, text }), Reasoning { block: next, text: more })
                    if block == next =>
                {
                    text.push_str(more);
                }
                _ => self.events.push_back(event),
            }
        }
    }
}

/// Gives blocks to text and reasoning in dialects that do not mark where one ends.
#[derive(Default)]
pub(super) enum Prose {
    #[default]
    Closed,
    Text(usize),
    Reasoning(usize),
}

impl Prose {
    /// Adds answer text, and returns its block.
    pub(super) fn text(&mut self, text: String, output: &mut Output) -> usize {
        let block = match *self {
            Self::Text(block) => block,
            _ => self.open(Self::Text, output),
        };
        output.text(block, text);
        block
    }

    /// Adds reasoning, and returns its block. A new block gets `data`.
    pub(super) fn reasoning(
        &mut self,
        text: String,
        data: impl FnOnce() -> Value,
        output: &mut Output,
    ) -> usize {
        if let Self::Reasoning(block) = *self {
            output.reasoning(block, text);
            return block;
        }
        let block = self.open(Self::Reasoning, output);
        output.reasoning(block, text);
        output.data(block, data());
        block
    }

    pub(super) fn close(&mut self, output: &mut Output) {
        if let Self::Text(block) | Self::Reasoning(block) = std::mem::take(self) {
            output.end(block);
        }
    }

    fn open(&mut self, kind: fn(usize) -> Self, output: &mut Output) -> usize {
        self.close(output);
        let block = output.new_block();
        *self = kind(block);
        block
    }
}
