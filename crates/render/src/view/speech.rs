//! What the top agent says and thinks in one step.

use runstream_protocol::{EventKind, Message, PartKind};

use super::notes::is_shown;
use crate::{
    markdown::Markdown,
    text::{Line, Page, theme::YELLOW},
};

#[derive(Clone, Copy, PartialEq)]
enum Voice {
    Answer,
    Reasoning,
}

/// Enough of a text to recognise it again, in constant space: its length and its FNV-1a hash.
#[derive(Clone, Copy, Default, PartialEq)]
struct Fingerprint {
    bytes: usize,
    hash: u64,
}

impl Fingerprint {
    fn add(mut self, text: &str) -> Self {
        self.bytes += text.len();
        let mix = |hash: u64, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
        self.hash = text.bytes().fold(self.hash, mix);
        self
    }
}

#[derive(Default)]
pub(super) struct Speech {
    show_reasoning: bool,
    /// The answer goes elsewhere, so text shows only once it is known not to be the answer.
    pub(super) withhold: bool,
    withheld: String,
    block: Option<(Voice, Markdown)>,
    /// The text that this step's deltas have shown.
    said: Fingerprint,
    /// A block of reasoning has had deltas and is not yet whole.
    thinking: bool,
    /// This step has shown a whole block of reasoning.
    thought: bool,
    /// The page's row count before this step's first text.
    first_row: Option<usize>,
}

impl Speech {
    pub(super) fn new(show_reasoning: bool) -> Self {
        Self { show_reasoning, ..Self::default() }
    }

    pub(super) fn apply(&mut self, kind: &EventKind, page: &mut Page) {
        if kind.voids_attempt() {
            self.take_back(page);
        }
        match kind {
            EventKind::UserMessage { .. } if !self.withheld.is_empty() => self.release(page),
            EventKind::StepStarted { continues: false, .. } => self.release(page),
            EventKind::Data { data, .. } if is_shown(data) => self.end_block(page),
            EventKind::ContextSetAside { .. }
            | EventKind::ProviderToolCalled { .. }
            | EventKind::ProviderToolCompleted { .. } => self.end_block(page),
            EventKind::TextDelta { .. } if self.withhold => self.end_block(page),
            EventKind::TextDelta { text, .. } => {
                self.said = self.said.add(text);
                self.say(Voice::Answer, text, page);
            }
            EventKind::ReasoningDelta { text, .. } => {
                self.thinking = true;
                self.say(Voice::Reasoning, text, page);
            }
            EventKind::ReasoningCompleted { text, .. } => {
                if !self.thinking {
                    self.say(Voice::Reasoning, text, page);
                }
                self.end_reasoning(page);
            }
            EventKind::AssistantMessage { message, .. } => self.complete(message, page),
            _ => {}
        }
    }

    /// Shows whatever the deltas left out, which is everything if there were none.
    fn complete(&mut self, message: &Message, page: &mut Page) {
        let text = message.text();
        let start = text.get(..self.said.bytes).map(|start| Fingerprint::default().add(start));
        if start != Some(self.said) {
            self.take_back(page);
        }
        let is_answer = message.tool_calls().next().is_none();
        if !is_answer {
            let earlier = std::mem::take(&mut self.withheld);
            self.say(Voice::Answer, &earlier, page);
        }
        let mut shown = self.said.bytes;
        let streamed_reasoning = self.thinking || self.thought;
        for part in &message.parts {
            match &part.kind {
                PartKind::Text { .. } if self.withhold && is_answer => {}
                PartKind::Text { text, .. } => {
                    self.say(Voice::Answer, text.get(shown..).unwrap_or_default(), page);
                    shown = shown.saturating_sub(text.len());
                }
                PartKind::Reasoning { text, .. } if !streamed_reasoning => {
                    self.say(Voice::Reasoning, text, page);
                    self.end_reasoning(page);
                }
                _ => {}
            }
        }
        self.end_step(page);
        if self.withhold && is_answer {
            self.withheld += &text;
        }
    }

    fn say(&mut self, voice: Voice, text: &str, page: &mut Page) {
        if text.is_empty() || (voice == Voice::Reasoning && !self.show_reasoning) {
            return;
        }
        if self.block.as_ref().is_some_and(|(speaking, _)| *speaking != voice) {
            self.end_block(page);
        }
        self.first_row.get_or_insert(page.total_with_gap());
        let begin = || match voice {
            Voice::Answer => (voice, Markdown::default()),
            Voice::Reasoning => (voice, Markdown::aside()),
        };
        self.block.get_or_insert_with(begin).1.push(text, page);
    }

    fn end_reasoning(&mut self, page: &mut Page) {
        (self.thinking, self.thought) = (false, true);
        if matches!(self.block, Some((Voice::Reasoning, _))) {
            self.end_block(page);
        }
    }

    fn end_block(&mut self, page: &mut Page) {
        if let Some((_, markdown)) = self.block.take() {
            markdown.finish(page);
        }
    }

    fn end_step(&mut self, page: &mut Page) {
        self.end_block(page);
        (self.said, self.thinking, self.thought) = (Fingerprint::default(), false, false);
        self.first_row = None;
    }

    /// The unfinished tail just goes. Rows in the scrollback cannot, so they are marked as void.
    fn take_back(&mut self, page: &mut Page) {
        self.block = None;
        let rows = self.first_row.map_or(0, |first| page.total().saturating_sub(first));
        if rows > 0 {
            let lines = if rows == 1 { "line".to_owned() } else { format!("{rows} lines") };
            let note = format!("Discarded the {lines} above");
            page.push_hanging(&Line::new("↑ ", YELLOW), Line::new(&note, YELLOW), usize::MAX);
        }
        self.end_step(page);
    }

    /// Ends the step, and shows any withheld text that has turned out not to be the answer.
    pub(super) fn release(&mut self, page: &mut Page) {
        self.end_step(page);
        let text = std::mem::take(&mut self.withheld);
        self.say(Voice::Answer, &text, page);
        self.end_step(page);
    }

    /// Whether this step has shown neither text nor reasoning.
    pub(super) fn is_untouched(&self) -> bool {
        self.said.bytes == 0 && !self.thinking && !self.thought
    }

    pub(super) fn forget_withheld(&mut self) {
        self.withheld = String::new();
    }

    pub(super) fn preview(&self, page: &mut Page) {
        if let Some((_, markdown)) = &self.block {
            markdown.preview(page);
        }
    }
}
