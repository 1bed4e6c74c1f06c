//! Sorts what a model writes into text and calls, as it arrives.

use encoding_rs::{Decoder, UTF_8};
use runstream_agent::ModelEvent;
use runstream_protocol::ToolDefinition;

use crate::prompt::CallFormat;

pub(crate) struct Reply<'a> {
    format: &'a CallFormat,
    /// How a call to each tool begins, and the tool's name.
    heads: Vec<(String, &'a str)>,
    /// Whether a call may come after text, or only at the start.
    calls_after_text: bool,
    decoder: Decoder,
    /// What may yet turn out to be the beginning or the end of a call.
    held: String,
    block: usize,
    state: State,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Between,
    Text,
    Call,
}

impl<'a> Reply<'a> {
    pub(crate) fn new(
        format: &'a CallFormat,
        tools: &'a [ToolDefinition],
        calls_after_text: bool,
    ) -> Self {
        Self {
            format,
            heads: tools.iter().map(|tool| (format.head(&tool.name), &*tool.name)).collect(),
            calls_after_text,
            decoder: UTF_8.new_decoder_without_bom_handling(),
            held: String::new(),
            block: 0,
            state: State::Between,
        }
    }

    /// If `next` would commit the model to a call, the part of the call that it has written.
    pub(crate) fn call_begun_by(&self, next: &[u8]) -> Option<&str> {
        let text = format!("{}{}", self.held, String::from_utf8_lossy(next));
        let begun = if self.calls_after_text {
            text.contains(self.format.trigger())
        } else {
            self.state == State::Between && text.trim_start().starts_with(self.format.trigger())
        };
        (begun && !self.heads.is_empty()).then_some(&self.held)
    }

    /// Takes a token's bytes. Part of a character waits for the rest.
    pub(crate) fn push(&mut self, bytes: &[u8]) -> Vec<ModelEvent> {
        self.held.reserve(self.decoder.max_utf8_buffer_length(bytes.len()).unwrap_or_default());
        let _ = self.decoder.decode_to_string(bytes, &mut self.held, false);
        let mut events = Vec::new();
        if self.state == State::Between {
            self.held = self.held.trim_start().into();
        }
        if self.state != State::Call {
            events.extend(self.release(self.possible_call().unwrap_or(self.held.len())));
            events.extend(self.open_call());
        }
        if self.state == State::Call {
            let arguments = self.held.len().saturating_sub(self.format.close.len());
            events.extend(self.release(self.held.floor_char_boundary(arguments)));
        }
        events
    }

    /// Ends the open call, if there is one. What is still held is the format's closing text.
    pub(crate) fn end_call(&mut self) -> Option<ModelEvent> {
        (self.state == State::Call).then(|| {
            self.held.clear();
            self.state = State::Between;
            ModelEvent::BlockEnd { block: self.block }
        })
    }

    /// Gives up what was held back. The start of a call that was cut off is not text.
    pub(crate) fn flush(&mut self) -> Option<ModelEvent> {
        let is_cut_call = self.held.starts_with(self.format.trigger());
        if self.state == State::Call || is_cut_call { None } else { self.release(self.held.len()) }
    }

    /// Where in the held text a call may be beginning.
    fn possible_call(&self) -> Option<usize> {
        let may_begin =
            |at: &usize| self.calls_after_text || (*at == 0 && self.state == State::Between);
        self.held.char_indices().map(|(at, _)| at).take_while(may_begin).find(|at| {
            let rest = &self.held[*at..];
            self.heads.iter().any(|(head, _)| head.starts_with(rest) || rest.starts_with(head))
        })
    }

    fn open_call(&mut self) -> Option<ModelEvent> {
        let (head, tool) = self.heads.iter().find(|(head, _)| self.held.starts_with(head))?;
        self.held.drain(..head.len());
        self.block += 1;
        self.state = State::Call;
        Some(ModelEvent::ToolCall { block: self.block, tool: (*tool).into() })
    }

    fn release(&mut self, length: usize) -> Option<ModelEvent> {
        let text: String = self.held.drain(..length).collect();
        if text.is_empty() {
            return None;
        }
        if self.state == State::Between {
            self.block += 1;
            self.state = State::Text;
        }
        Some(match self.state {
            State::Call => ModelEvent::ToolInput { block: self.block, text },
            _ => ModelEvent::Text { block: self.block, text },
        })
    }
}
