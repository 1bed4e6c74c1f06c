//! Turns one agent's model events into blocks that open and close, as both UI formats need them.

use runstream_protocol::{CallId, Event, EventKind, Message, PartKind, ToolCall};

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

pub(super) enum Piece<'a> {
    /// A step begins. Its later attempts do not begin it again.
    Begin,
    /// The next piece of an outside agent's step begins, perhaps while calls are open.
    Continue,
    Open(Block),
    Delta(Block, &'a str),
    Close(Block),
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
            EventKind::AssistantMessage { message, .. } => self.conclude(message, &mut pieces),
            // The run ended while it waited to try again.
            EventKind::RunSummary { .. } if std::mem::take(&mut self.in_flight) => {
                self.close(&mut pieces);
                pieces.push(Piece::End);
            }
            _ => {}
        }
        pieces
    }

    fn say<'a>(&mut self, kind: BlockKind, text: &'a str, pieces: &mut Vec<Piece<'a>>) {
        pieces.extend(self.open.take_if(|block| block.kind != kind).map(Piece::Close));
        let block = self.open.get_or_insert_with(|| {
            self.blocks += 1;
            let block = Block { kind, id: format!("{}-{}", self.attempt, self.blocks) };
            pieces.push(Piece::Open(block.clone()));
            block
        });
        pieces.push(Piece::Delta(block.clone(), text));
        self.said += if kind == BlockKind::Text { text.len() } else { 0 };
    }

    fn close(&mut self, pieces: &mut Vec<Piece<'_>>) {
        pieces.extend(self.open.take().map(Piece::Close));
    }

    fn has_shown(&self) -> bool {
        self.blocks > 0 || !self.calls.is_empty()
    }

    fn void(&mut self, pieces: &mut Vec<Piece<'_>>) {
        if self.has_shown() {
            self.close(pieces);
            pieces.push(Piece::Void);
            // No id is given twice, even if the attempt is shown again.
            self.attempt.push('r');
            (self.blocks, self.said, self.calls) = (0, 0, Vec::new());
        }
    }

    fn conclude<'a>(&mut self, message: &'a Message, pieces: &mut Vec<Piece<'a>>) {
        let is_kept = |id: &CallId| message.tool_calls().any(|call| call.call_id == *id);
        if self.said != message.text().len() || !self.calls.iter().all(is_kept) {
            self.void(pieces);
        }
        let was_shown = self.has_shown();
        for part in &message.parts {
            match &part.kind {
                PartKind::Text { text, .. } if !was_shown && !text.is_empty() => {
                    self.say(BlockKind::Text, text, pieces);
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
        pieces.push(Piece::End);
        *self = Self { attempt: std::mem::take(&mut self.attempt), ..Self::default() };
    }
}
