//! Turns one agent's model events into blocks that open and close, as both UI formats need them.

use runstream_protocol::{
    CallId, Event, EventKind, File, Message, PartKind, ProviderToolCall, ProviderToolResult,
    Source, ToolCall,
};

use super::provider_calls::ProviderCalls;

const NO_RESULT: &str = "The run ended before the provider gave a result.";

#[derive(Clone, Copy, PartialEq)]
pub(super) enum BlockKind {
    Text,
    Reasoning,
}

/// A stretch of text or thinking. Its id begins with that of its run.
#[derive(Clone)]
pub(super) struct Block {
    pub(super) kind: BlockKind,
    pub(super) id: String,
}

/// What a block of text cites, with places counted in that block.
pub(super) struct Citations {
    /// `None` if the response has no text for them.
    pub(super) block: Option<String>,
    pub(super) sources: Vec<Source>,
    wide: Vec<usize>,
}

impl Citations {
    /// The sources, with their places in UTF-16 code units.
    pub(super) fn in_utf16(self) -> impl Iterator<Item = Source> {
        self.sources.into_iter().map(move |source| {
            let units = |at: usize| at + self.wide.partition_point(|wide| *wide < at);
            let span = source.span().map(|span| units(span.start)..units(span.end));
            source.with_span(span)
        })
    }
}

pub(super) enum Piece<'a> {
    /// A step begins. Its later attempts do not begin it again.
    Begin,
    /// The next piece of an outside agent's step begins, perhaps while calls are open.
    Continue,
    Open(Block),
    Delta(Block, &'a str),
    /// It comes just before its block's `Close`.
    Cited(Citations),
    Close(Block),
    ProviderCall(ProviderToolCall),
    /// It follows the `ProviderCall` of this call, perhaps in a later step.
    ProviderResult(ProviderToolCall, ProviderToolResult),
    /// All that the response cites.
    Sources(Vec<Source>),
    File(&'a File),
    Arguments {
        call_id: &'a CallId,
        tool: &'a str,
        text: &'a str,
    },
    /// Everything since `Begin` or `Continue` is taken back. No block is open.
    Void,
    /// A whole call of the response.
    Call(&'a ToolCall),
    End,
}

/// The step in flight. A response whose deltas were not read gives the same blocks, whole.
#[derive(Default)]
pub(super) struct Step {
    in_flight: bool,
    /// Names the attempt, and is the start of its blocks' ids.
    attempt: String,
    blocks: usize,
    open: Option<Block>,
    /// The bytes of text that the attempt has given.
    said: usize,
    calls: Vec<CallId>,
    provider_calls: ProviderCalls,
    /// The code points of the attempt's text, and those that came before the open block.
    chars: usize,
    chars_before: usize,
    /// The code points of the open block that take two units of UTF-16.
    wide: Vec<usize>,
    /// Those that wait for a block of text to close, with places counted in the attempt's text.
    cited: Vec<Source>,
}

impl Step {
    pub(super) fn attempt(&self) -> &str {
        &self.attempt
    }

    pub(super) fn is_in_flight(&self) -> bool {
        self.in_flight
    }

    pub(super) fn open_block(&self) -> Option<&Block> {
        self.open.as_ref()
    }

    /// `event` is the agent's own, and `run` is the id of the top run.
    pub(super) fn read<'a>(&mut self, run: &str, event: &'a Event) -> Vec<Piece<'a>> {
        let mut pieces = Vec::new();
        let is_response =
            matches!(event.kind, EventKind::TextDelta { .. } | EventKind::AssistantMessage { .. });
        // The answer at the step limit has no `step_started`.
        let begins =
            matches!(event.kind, EventKind::StepStarted { .. }) || is_response && !self.in_flight;
        if event.kind.voids_attempt() {
            self.void(&mut pieces);
        }
        if begins {
            let continues = matches!(event.kind, EventKind::StepStarted { continues: true, .. });
            let piece = if continues { Piece::Continue } else { Piece::Begin };
            pieces.extend((!self.in_flight).then_some(piece));
            let seq = if is_response { 0 } else { event.seq };
            (self.in_flight, self.attempt) = (true, format!("{run}-{seq}"));
        }
        match &event.kind {
            EventKind::TextDelta { text, .. } => self.say(BlockKind::Text, text, &mut pieces),
            EventKind::ReasoningDelta { text, .. } => {
                self.say(BlockKind::Reasoning, text, &mut pieces)
            }
            EventKind::ReasoningCompleted { .. } => {
                let thinking = self.open.take_if(|block| block.kind == BlockKind::Reasoning);
                pieces.extend(thinking.map(Piece::Close));
            }
            EventKind::ToolInputDelta { call_id, tool, text, .. } => {
                self.close(&mut pieces);
                if !self.calls.contains(call_id) {
                    self.calls.push(call_id.clone());
                }
                pieces.push(Piece::Arguments { call_id, tool, text });
            }
            EventKind::SourceCited { source, .. } => self.cited.push(Source::clone(source)),
            EventKind::ProviderToolCalled { call, .. } => self.provider_call(call, &mut pieces),
            EventKind::ProviderToolCompleted { result, .. } => {
                self.provider_result(result, &mut pieces);
            }
            EventKind::AssistantMessage { message, .. } => self.conclude(message, &mut pieces),
            EventKind::RunSummary { .. } => {
                pieces.extend(self.provider_calls.abandon().into_iter().map(|call| {
                    let result =
                        ProviderToolResult::new(call.call_id.clone(), &call.tool, NO_RESULT, true);
                    Piece::ProviderResult(call, result)
                }));
                // The run ended while it waited to try again.
                if std::mem::take(&mut self.in_flight) {
                    self.close(&mut pieces);
                    pieces.push(Piece::End);
                }
            }
            _ => {}
        }
        pieces
    }

    fn say<'a>(&mut self, kind: BlockKind, text: &'a str, pieces: &mut Vec<Piece<'a>>) {
        if self.open.as_ref().is_some_and(|block| block.kind != kind) {
            self.close(pieces);
        }
        let block = self.open.get_or_insert_with(|| {
            self.blocks += 1;
            let block = Block { kind, id: format!("{}-{}", self.attempt, self.blocks) };
            pieces.push(Piece::Open(block.clone()));
            block
        });
        pieces.push(Piece::Delta(block.clone(), text));
        if kind == BlockKind::Text {
            self.said += text.len();
            for character in text.chars() {
                self.wide
                    .extend((character.len_utf16() > 1).then_some(self.chars - self.chars_before));
                self.chars += 1;
            }
        }
    }

    fn close(&mut self, pieces: &mut Vec<Piece<'_>>) {
        let Some(block) = self.open.take() else { return };
        if block.kind == BlockKind::Text {
            self.cite(Some(&block.id), pieces);
        }
        pieces.push(Piece::Close(block));
    }

    /// A source of an earlier block's words, which came too late for that, has no place in this one.
    fn cite(&mut self, block: Option<&str>, pieces: &mut Vec<Piece<'_>>) {
        let before = std::mem::replace(&mut self.chars_before, self.chars);
        let wide = std::mem::take(&mut self.wide);
        let sources = self.cited.drain(..).map(|source| {
            let span = source.span().filter(|span| span.start >= before && block.is_some());
            source.with_span(span.map(|span| span.start - before..span.end - before))
        });
        let cited = Citations { sources: sources.collect(), block: None, wide };
        if !cited.sources.is_empty() {
            pieces.push(Piece::Cited(Citations { block: block.map(str::to_owned), ..cited }));
        }
    }

    fn provider_call(&mut self, call: &ProviderToolCall, pieces: &mut Vec<Piece<'_>>) {
        self.close(pieces);
        self.provider_calls.open(call);
        pieces.push(Piece::ProviderCall(call.clone()));
    }

    fn provider_result(&mut self, result: &ProviderToolResult, pieces: &mut Vec<Piece<'_>>) {
        self.close(pieces);
        let is_known = self.provider_calls.knows(&result.call_id);
        let call = self.provider_calls.answer(result);
        pieces.extend((!is_known).then(|| Piece::ProviderCall(call.clone())));
        pieces.push(Piece::ProviderResult(call, result.clone()));
    }

    fn has_shown(&self) -> bool {
        self.blocks > 0 || !self.calls.is_empty() || self.provider_calls.has_attempt()
    }

    fn void(&mut self, pieces: &mut Vec<Piece<'_>>) {
        self.cited.clear();
        if self.has_shown() {
            self.close(pieces);
            pieces.push(Piece::Void);
            // No id is given twice, even if the attempt is shown again.
            self.attempt.push('r');
            (self.blocks, self.said, self.calls) = (0, 0, Vec::new());
            (self.chars, self.chars_before) = (0, 0);
            self.provider_calls.void_attempt();
        }
    }

    fn conclude<'a>(&mut self, message: &'a Message, pieces: &mut Vec<Piece<'a>>) {
        let is_kept = |id: &CallId| message.tool_calls().any(|call| call.call_id == *id);
        if self.said != message.text().len() || !self.calls.iter().all(is_kept) {
            self.void(pieces);
        }
        let was_shown = self.has_shown();
        self.cited.retain(|_| was_shown);
        for part in &message.parts {
            match &part.kind {
                PartKind::Text { text, sources, .. } if !was_shown => {
                    let before = self.chars;
                    if !text.is_empty() {
                        self.say(BlockKind::Text, text, pieces);
                    }
                    self.cited.extend(sources.iter().map(|source| source.clone().after(before)));
                }
                PartKind::ProviderToolCall(call) if !was_shown => self.provider_call(call, pieces),
                PartKind::ProviderToolResult(result) if !was_shown => {
                    self.provider_result(result, pieces);
                }
                PartKind::Reasoning { text, .. } if !was_shown && !text.is_empty() => {
                    self.say(BlockKind::Reasoning, text, pieces);
                    self.close(pieces);
                }
                PartKind::ToolCall(call) => {
                    self.close(pieces);
                    pieces.push(Piece::Call(call));
                }
                _ => {}
            }
        }
        self.close(pieces);
        self.cite(None, pieces);
        pieces.extend(Some(message.sources()).filter(|all| !all.is_empty()).map(Piece::Sources));
        pieces.extend(message.files().map(Piece::File));
        pieces.push(Piece::End);
        self.provider_calls.keep_attempt();
        let Self { attempt, provider_calls, .. } = std::mem::take(self);
        *self = Self { attempt, provider_calls, ..Self::default() };
    }
}
