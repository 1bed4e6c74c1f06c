//! Finds a `<think>` block at the start of the content, however the deltas divide it.

use std::mem::take;

const OPEN: &str = "<think>";
const CLOSE: &str = "</think>";
/// Content that opens with more white space than this is not held back to see what follows.
const LONGEST_INDENT: usize = 64;

pub(super) enum Span {
    Text(String),
    Thought(String),
}

#[derive(Default)]
pub(super) struct ThinkTags {
    state: State,
    /// What may yet turn out to be a tag.
    held: String,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum State {
    #[default]
    Start,
    Inside,
    /// In the white space that parts the block from the answer.
    After,
    Answer,
}

impl ThinkTags {
    /// Passes on what is now certain. No span is empty.
    pub(super) fn push(&mut self, delta: String, mut emit: impl FnMut(Span)) {
        if self.state == State::Answer {
            return emit(Span::Text(delta));
        }
        let all = take(&mut self.held) + &delta;
        let mut rest = all.as_str();
        if self.state == State::Start {
            let start = rest.trim_start();
            let is_near = rest.len() - start.len() <= LONGEST_INDENT;
            match start.strip_prefix(OPEN) {
                Some(inside) if is_near => (self.state, rest) = (State::Inside, inside),
                None if is_near && OPEN.starts_with(start) => return self.held = all,
                _ => self.state = State::Answer,
            }
        }
        if self.state == State::Inside {
            let thought;
            if let Some(parts) = rest.split_once(CLOSE) {
                ((thought, rest), self.state) = (parts, State::After);
            } else {
                let tag = rest.rfind('<').filter(|start| CLOSE.starts_with(&rest[*start..]));
                let (certain, held) = rest.split_at(tag.unwrap_or(rest.len()));
                (thought, rest, self.held) = (certain, "", held.into());
            }
            if !thought.is_empty() {
                emit(Span::Thought(thought.into()));
            }
        }
        if self.state == State::After {
            rest = rest.trim_start();
        }
        if !rest.is_empty() {
            self.state = State::Answer;
            emit(Span::Text(rest.into()));
        }
    }

    /// What was held back, which no tag can now complete.
    pub(super) fn flush(&mut self) -> Option<Span> {
        let held = Some(take(&mut self.held)).filter(|held| !held.is_empty())?;
        if self.state == State::Inside {
            return Some(Span::Thought(held));
        }
        self.state = State::Answer;
        Some(Span::Text(held))
    }
}
